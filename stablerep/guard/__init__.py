"""The check of a deep critic's values. It needs no deep learning library."""
