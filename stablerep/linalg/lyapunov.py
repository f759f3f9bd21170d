"""Solvers for Lyapunov and Stein equations. They promise no accuracy, so callers check X."""

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import get_lapack_funcs

from stablerep.linalg.arrays import Matrix
from stablerep.linalg.schur import SchurForm

# LAPACK's triangular solver works entry by entry. Halving down to this size leaves nearly all of
# the work to matrix products.
LEAF = 64


def lyapunov(schur: SchurForm) -> Matrix:
    """Return X with AᵀX + XA = I, in the precision of A's form (Bartels and Stewart, 1972)."""
    form, vectors = schur.form, schur.vectors
    identity = np.eye(len(form), dtype=form.dtype)
    solution: Matrix = vectors @ triangular_lyapunov(form, identity) @ vectors.T
    return solution


def stein(matrix: Matrix) -> Matrix:
    """Return X with X − MᵀXM = I. The map A = (I − M)(I + M)⁻¹ makes it a Lyapunov equation."""
    inverse = np.linalg.inv(np.eye(len(matrix)) + matrix)
    form, vectors = scipy.linalg.schur(2 * inverse - np.eye(len(matrix)))
    root = inverse @ vectors
    solution: Matrix = vectors @ triangular_lyapunov(form, 2 * root.T @ root) @ vectors.T
    return solution


def triangular_lyapunov(form: Matrix, side: Matrix) -> Matrix:
    """Solve TᵀX + XT = C for a quasi-triangular T and a symmetric C, in half of the work."""
    if len(form) <= LEAF:
        solution = _sylvester(form, form, side)
        return (solution + solution.T) / 2
    top, rest = slice(_half(form)), slice(_half(form), None)
    first = triangular_lyapunov(form[top, top], side[top, top])
    corner = _sylvester(form[top, top], form[rest, rest], side[top, rest] - first @ form[top, rest])
    known = form[top, rest].T @ corner
    last = triangular_lyapunov(form[rest, rest], side[rest, rest] - known - known.T)
    return np.block([[first, corner], [corner.T, last]])


def _sylvester(left: Matrix, right: Matrix, side: Matrix) -> Matrix:
    """Solve LᵀX + XR = C for quasi-triangular L and R."""
    if max(side.shape) <= LEAF:
        solution, scale, _ = get_lapack_funcs("trsyl", [side])(left, right, side, trana="T")
        return np.asarray(solution / scale)
    if len(left) < len(right):
        return _sylvester(right, left, side.T).T
    half = _half(left)
    upper = _sylvester(left[:half, :half], right, side[:half])
    lower = _sylvester(left[half:, half:], right, side[half:] - left[:half, half:].T @ upper)
    return np.vstack([upper, lower])


def _half(form: Matrix) -> int:
    half = len(form) // 2
    return half + int(form[half, half - 1] != 0)  # never through a 2 × 2 block
