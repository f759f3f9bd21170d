"""The leftmost eigenvalues of a large matrix, by Arnoldi. One is enough to show instability."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse.linalg import ArpackError, eigs

from stablerep.linalg.arnoldi import arnoldi, fresh_row
from stablerep.linalg.arrays import Complex, Features, Matrix, Operator
from stablerep.linalg.seeds import generator

SAME_VALUE = 1e-6  # the share within which the runs on A and on Aᵀ must agree
STEPS = 30  # of Arnoldi on A⁻¹: few are needed, since its outer eigenvalues lie far apart


class Mode(NamedTuple):
    value: complex
    vector: Complex


def growing_mode(
    matrix: Features, error: Operator, cluster: int, krylov_size: int, restarts: int
) -> Mode | None:
    """Return the eigenpair of least real part, if it is found and its disc is left of the axis.

    `error` multiplies a vector by the entrywise bound on the error in A. The disc is a first-order
    estimate: λ moves by yᵀ(Ex + residual)/yᵀx, which is doubled, and multiplied by `cluster` to
    allow for that many unknown eigenvalues nearby.
    """
    try:
        value, right = _pair(matrix, krylov_size, restarts)
        if value.real >= 0:
            return None
        twin, left = _pair(matrix.T, krylov_size, restarts)
    except ArpackError:
        return None
    if twin.imag * value.imag < 0:
        twin, left = twin.conjugate(), left.conj()
    push = error(np.abs(right)) + np.abs(matrix @ right - value * right)
    clear = value.real * abs(left @ right) < -2 * cluster * (np.abs(left) @ push)
    return Mode(value, right) if clear and abs(twin - value) <= SAME_VALUE * abs(value) else None


def slow_rate(matrix: Matrix) -> float:
    """Estimate the least real part among the eigenvalues nearest zero, by Arnoldi on A⁻¹."""
    factors, pivots, singular = dgetrf(matrix)
    if singular:
        return 0.0
    basis, form = np.zeros((STEPS + 1, len(matrix))), np.zeros((STEPS + 1, STEPS))
    basis[0], scale = fresh_row(basis[:0], generator(0, "leftmost")), np.abs(matrix).max()
    with np.errstate(all="ignore"):
        found = arnoldi(lambda v: dgetrs(factors, pivots, scale * v)[0], basis, form)
        ritz = np.linalg.eigvals(np.nan_to_num(form[:-1][:found, :found]))
        return float((scale / ritz).real.min())


def _pair(matrix: Features, krylov_size: int, restarts: int) -> tuple[complex, Complex]:
    if (size := matrix.shape[0]) <= krylov_size:
        values, vectors = np.linalg.eig(matrix @ np.eye(size))
    else:
        start = generator(0, "leftmost").standard_normal(size)
        values, vectors = eigs(
            matrix, 1, which="SR", v0=start, ncv=krylov_size, maxiter=restarts, tol=1e-10
        )
    first = int(values.real.argmin())
    return complex(values[first]), vectors[:, first].astype(np.complex128)
