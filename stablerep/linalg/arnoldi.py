"""Arnoldi's method: bases of Krylov spaces, and the leftmost eigenvalues of a large matrix."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs
from scipy.sparse.linalg import ArpackError, eigs

from stablerep.linalg.arrays import Array, Complex, Features, Matrix, Operator, Vector
from stablerep.linalg.geometry import norm
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import BREAKDOWN

SAME_VALUE = 1e-6  # the share within which the runs on A and on Aᵀ must agree
STEPS = 30  # of Arnoldi for an estimate: few are needed, since outer eigenvalues converge first


def arnoldi(
    apply: Callable[[Array], Array],
    basis: Array,
    form: Array,
    last: int = 0,
    xi: Vector | None = None,
    scale: Callable[[Array], float] = lambda _: 1.0,
) -> int:
    """Extend the orthonormal rows of `basis` (m + 1, n) past row `last`, and return their number.

    It works in place, on real or complex arrays, so that apply(basis[k]) = form[:, k] @ basis. The
    Hessenberg matrix `form` (m + 1, m) must start as zero. It stops early if the space is
    invariant, which is when the new part of apply(v) is negligible beside scale(v). `xi` weights
    the inner product.
    """
    for k in range(last, form.shape[1]):
        vector, overlap = _reject(basis[: k + 1], apply(basis[k]), xi)
        form[: k + 1, k] = overlap
        length = np.linalg.norm(vector) if xi is None else norm(xi, vector)
        if length <= BREAKDOWN * scale(basis[k]):
            return k + 1
        basis[k + 1], form[k + 1, k] = vector / length, length
    return len(basis)


def krylov_basis(
    apply: Operator, xi: Vector, start: Vector, count: int, lead: Matrix | None = None
) -> tuple[Matrix, Vector]:
    """Return a Ξ-orthonormal basis (n, count) of span{v, Pv, …, P^(count−1) v}, and its lengths.

    Length k is the norm of column k before it was normalised. The basis is nested by degree, and
    has fewer columns if the space becomes invariant first. It begins with any Ξ-orthonormal
    columns `lead` (n, k), and then has k fewer powers, each made orthogonal to them.
    """
    basis, form = np.empty((count, len(start))), np.zeros((count, count - 1))
    k, fresh = 0 if lead is None else lead.shape[1], start
    if lead is not None:
        basis[:k] = lead.T
        fresh = _reject(basis[:k], start, xi)[0]
    if k == count or (length := norm(xi, fresh)) <= BREAKDOWN * norm(xi, start):
        return basis[:k].T, np.ones(k)
    basis[k] = fresh / length
    # Pv can be pure cancellation, so measure it against P|v| and not against itself.
    found = arnoldi(apply, basis, form, k, xi, scale=lambda v: norm(xi, apply(np.abs(v))))
    return basis[:found].T, np.r_[np.ones(k), length, form.diagonal(-1)[k:]][:found]


def fresh_row(known: Matrix, rng: np.random.Generator) -> Vector:
    """Return a random unit vector that is orthogonal to some orthonormal rows."""
    vector = _reject(known, rng.standard_normal(len(known.T)), None)[0]
    return vector / float(np.linalg.norm(vector))


def _reject(known: Array, vector: Array, xi: Vector | None) -> tuple[Array, Array]:
    """Return the part of a vector orthogonal to the rows, and its coordinates along them."""
    overlaps = np.zeros(len(known), known.dtype)
    for _ in range(2):  # the second pass removes the rounding of the first
        overlap = (known @ (vector if xi is None else xi * vector).conj()).conj()
        vector, overlaps = vector - overlap @ known, overlaps + overlap
    return vector, overlaps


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
    scale = np.abs(matrix).max()
    with np.errstate(all="ignore"):
        ritz = ritz_values(lambda v: dgetrs(factors, pivots, scale * v)[0], len(matrix))
        return float((scale / ritz).real.min())


def ritz_values(apply: Operator, size: int) -> Array:
    """Estimate the outer eigenvalues of an operator whose norm is not far under 1."""
    basis, form = np.zeros((STEPS + 1, size)), np.zeros((STEPS + 1, STEPS))
    basis[0] = fresh_row(basis[:0], generator(0, "leftmost"))
    found = arnoldi(apply, basis, form)
    return np.linalg.eigvals(np.nan_to_num(form[:-1][:found, :found]))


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
