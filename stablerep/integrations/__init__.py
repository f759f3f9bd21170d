"""`Guard` inside PyTorch, Stable-Baselines3 and d3rlpy. Each needs its own extra."""
