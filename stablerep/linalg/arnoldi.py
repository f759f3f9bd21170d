"""Orthonormal bases of Krylov spaces."""

from collections.abc import Callable

import numpy as np

from stablerep.linalg.arrays import Array, Matrix, Operator, Vector
from stablerep.linalg.geometry import norm
from stablerep.linalg.tolerances import BREAKDOWN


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
