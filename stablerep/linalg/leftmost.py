"""Prove a large matrix unstable from its leftmost eigenvalue alone, which Arnoldi finds."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import ArpackError, eigs

from stablerep.arrays import Complex, Features, Operator
from stablerep.seeds import generator

SAME_VALUE = 1e-6  # the share within which the runs on A and on Aᵀ must agree


class Mode(NamedTuple):
    value: complex
    vector: Complex


def growing_mode(
    matrix: Features, error: Operator, cluster: int, krylov_size: int, restarts: int
) -> Mode | None:
    """Return the eigenpair of least real part, if it is found and its disc is left of the axis.

    `error` multiplies by the entrywise bound on the error in A. To first order λ moves by
    yᵀ(Ex + residual)/yᵀx, and the disc is as wide as if `cluster` others lay around it.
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
