"""The spectral radius of a non-negative matrix."""

import numpy as np

from stablerep.arrays import Sparse
from stablerep.tolerances import RESIDUAL

DENSE_SIZE = 300
STEPS, WORK = (300, 20_000), 10**9  # the least and the most steps; between, this many products


def perron_root(matrix: Sparse) -> float:
    """Return it to rounding for a small matrix, and as a power iteration's estimate for others.

    The iteration is on M + I, whose largest eigenvalue stands alone even if M is periodic.
    """
    if matrix.shape[0] <= DENSE_SIZE:
        return float(np.abs(np.linalg.eigvals(matrix.toarray())).max())
    vector, root = np.full(matrix.shape[0], 1 / matrix.shape[0]), np.inf
    for _ in range(int(np.clip(WORK // (matrix.nnz + len(vector)), *STEPS))):
        image = matrix @ vector
        before, root = root, float(image.sum())
        if abs(root - before) <= RESIDUAL * root:
            break
        vector = (vector + image) / (1 + root)
    return root
