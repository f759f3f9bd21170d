"""These tests need PyTorch, Stable-Baselines3, d3rlpy and Minari: `make test-deep`."""

import torch

torch.set_num_threads(1)
