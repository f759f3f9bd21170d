"""Features from the lists of active tiles that tile coders return."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from stablerep import limits
from stablerep.exceptions import InputError, whole
from stablerep.linalg.arrays import Sparse, numbers

DISTINCT_ROWS = 0.9  # hashed tiles collide now and then, so a few rows may repeat an index
ROWS = 4_096  # looked at in one go


def one_hot(indices: ArrayLike, size: int) -> Sparse:
    """Return sparse features (N, size), with a 1 at each of a row's active tiles.

    `indices` is (N, k), or (N,) for one tile in each row, and holds whole numbers from 0 to
    size − 1. An index that a row repeats adds up. Indices (N, A, k), with a list for each next
    action, give (N, A, size). A pandas Series of lists is read as its rows. Anything else raises
    `InputError`.
    """
    size = whole("size", size)
    if getattr(indices, "dtype", None) == np.dtype(object):  # such as a pandas Series of lists
        indices = np.asarray(indices).tolist()
    tiles = numbers(indices, "indices")
    if tiles.dtype == bool or not 1 <= tiles.ndim <= 3 or not tiles.size:
        raise InputError(
            f"indices has shape {tiles.shape} and holds {tiles.dtype} values. Give it shape "
            "(N, k), with the numbers of each row's k active tiles."
        )
    rows = tiles.reshape(-1, tiles.shape[-1] if tiles.ndim > 1 else 1)
    most = np.iinfo(np.int64).max // len(rows)  # SciPy numbers the entries in 64 bits
    limits.require("size", size, most, "Give the number of tiles, or hash them into fewer.")
    if len(bad := np.argwhere(~((rows >= 0) & (rows < size) & (rows == rows.round())))):
        raise InputError(
            f"indices has {rows[tuple(bad[0])]} in row {bad[0, 0]}. Each must be a whole number "
            f"from 0 to {size - 1}."
        )
    parts = (
        np.ones(rows.size),
        rows.ravel().astype(np.intp),
        np.arange(len(rows) + 1) * rows.shape[1],
    )
    features = csr_array(parts, shape=(len(rows), size))
    features.sum_duplicates()
    return features.reshape(*tiles.shape[:2], size) if tiles.ndim == 3 else features


def refuse_indices(phi: Any) -> None:
    """Refuse integers (N, ..., k), in memory or on disk, that look like lists of k active tiles.

    A constant column, such as a bias, shows that they are values.
    """
    if issparse(phi) or phi.dtype.kind not in "iu" or len(phi.shape) < 2 or 0 in phi.shape:
        return
    size, width = phi.shape[0], phi.shape[-1]
    rows = phi[:ROWS].reshape(-1, width)
    if rows.min() < 0 or not 1 < width <= rows.max():
        return
    if np.diff(np.sort(rows, axis=1)).all(axis=1).mean() < DISTINCT_ROWS:
        return
    varies = np.zeros(width, dtype=bool)
    for first in range(0, size, ROWS):
        varies |= (phi[first : first + ROWS].reshape(-1, width) != rows[0]).any(axis=0)
        if varies.all():
            raise InputError(
                "phi holds integers that look like lists of active tiles. If they are, pass "
                "stablerep.one_hot(indices, size). If they are values, give them as floats: "
                "phi.astype(float) or, in a table, with a decimal point."
            )
