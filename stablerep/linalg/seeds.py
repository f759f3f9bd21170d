"""Randomness follows the name of the work, so no result depends on what else is run."""

import hashlib

import numpy as np


def generator(seed: int, *name: str | int) -> np.random.Generator:
    """Return the random stream of one seed for the unit of work with this name."""
    digest = hashlib.sha256("/".join(map(str, name)).encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest[:16])])
