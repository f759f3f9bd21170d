"""The leading eigenvalue of a non-negative matrix, and the stationary distribution of a chain."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from stablerep.linalg.arrays import Matrix, Sparse, Vector
from stablerep.linalg.tolerances import RESIDUAL

DENSE_SIZE = 300
STEPS, WORK = (300, 20_000), 10**9  # the least and most steps, and the entries read between them


def log_stationary(chain: Matrix) -> Vector:
    """Return log μ (S,), for μ the stationary distribution of each communicating class on its own.

    Mass that leaves a class counts as staying put. Each class is scaled to max μ = 1. A class whose
    μ has a wider range than float64 is given μ = 1.
    """
    count, labels = connected_components(csr_array(chain), connection="strong")
    result = np.zeros(chain.shape[0])
    for label in np.flatnonzero(np.bincount(labels, minlength=count) > 1):
        members = np.flatnonzero(labels == label)
        with np.errstate(all="ignore"):
            logs = np.log(_gth(chain[np.ix_(members, members)]))
        if np.isfinite(logs).all():
            result[members] = logs - logs.max()
    return result


def _gth(chain: Matrix) -> Vector:
    """Solve μᵀP = μᵀ by Grassmann–Taksar–Heyman elimination, which never subtracts.

    So μ is accurate even in its smallest entries.
    """
    size = len(chain)
    for k in range(size - 1, 0, -1):
        row, column = chain[k, :k], chain[:k, k]
        column /= row.sum()
        first = (column > 0).argmax()  # a grid's chain is banded, and stays so
        chain[first:k, :k] += column[first:, None] * row
    law = np.ones(size)
    for k in range(1, size):
        law[k] = law[:k] @ chain[:k, k]
    return law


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
