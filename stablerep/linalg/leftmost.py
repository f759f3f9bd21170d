"""The leftmost eigenvalue of a large matrix, with both of its eigenvectors, by Arnoldi."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import ArpackError, eigs

from stablerep.arrays import Complex, Features
from stablerep.seeds import generator

SAME_VALUE = 1e-6  # the share within which the runs on A and on Aᵀ must agree


class Eigentriple(NamedTuple):
    value: complex
    left: Complex  # yᵀA = λyᵀ
    right: Complex


def leftmost(matrix: Features, krylov_size: int, restarts: int) -> Eigentriple | None:
    """Return the eigentriple of least real part if that is negative, and is found in time."""
    try:
        value, right = _pair(matrix, krylov_size, restarts)
        if value.real >= 0:
            return None
        twin, left = _pair(matrix.T, krylov_size, restarts)
    except ArpackError:
        return None
    if twin.imag * value.imag < 0:
        twin, left = twin.conjugate(), left.conj()
    return Eigentriple(value, left, right) if abs(twin - value) <= SAME_VALUE * abs(value) else None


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
