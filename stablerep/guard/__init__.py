"""Checks of a deep critic's values and last layer. They need no deep learning library."""
