"""`health` inside PyTorch, Stable-Baselines3 and d3rlpy. Each module needs its own extra."""
