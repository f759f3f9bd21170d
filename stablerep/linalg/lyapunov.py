"""Lyapunov and Stein equations, solved as well as possible. Callers verify what they get."""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrsyl

from stablerep.arrays import Matrix

# LAPACK's triangular solver works entry by entry. Halving down to this size leaves nearly all of
# the work to matrix products.
LEAF = 64


def lyapunov(matrix: Matrix) -> Matrix:
    """Return X with AᵀX + XA = I (Bartels and Stewart, 1972)."""
    form, vectors = scipy.linalg.schur(matrix)
    solution: Matrix = vectors @ _sylvester(form, form, np.eye(len(form))) @ vectors.T
    return solution


def stein(matrix: Matrix) -> Matrix:
    """Return X with X − MᵀXM = I. The map A = (I − M)(I + M)⁻¹ makes it a Lyapunov equation."""
    inverse = np.linalg.inv(np.eye(len(matrix)) + matrix)
    form, vectors = scipy.linalg.schur(2 * inverse - np.eye(len(matrix)))
    root = inverse @ vectors
    solution: Matrix = vectors @ _sylvester(form, form, 2 * root.T @ root) @ vectors.T
    return solution


def _sylvester(left: Matrix, right: Matrix, side: Matrix) -> Matrix:
    """Solve LᵀX + XR = C for quasi-triangular L and R."""
    if max(side.shape) <= LEAF:
        solution, scale, _ = dtrsyl(left, right, side, trana="T")
        return np.asarray(solution / scale)
    if len(left) < len(right):
        return _sylvester(right, left, side.T).T
    half = len(left) // 2
    half += left[half, half - 1] != 0  # never through a 2 × 2 block
    upper = _sylvester(left[:half, :half], right, side[:half])
    lower = _sylvester(left[half:, half:], right, side[half:] - left[:half, half:].T @ upper)
    return np.vstack([upper, lower])
