"""The spectral radius of a non-negative matrix."""

import numpy as np

from stablerep.linalg.arrays import Sparse
from stablerep.linalg.tolerances import RESIDUAL

DENSE_SIZE = 300
STEPS, WORK = (300, 20_000), 10**9  # the least and most steps, and the entries read between them


def perron_root(matrix: Sparse) -> float:
    """Return ρ(M), to rounding for a small matrix, and otherwise as estimated by power iteration.

    The iteration is on M + I, which has one eigenvalue of largest modulus even if M is periodic.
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
