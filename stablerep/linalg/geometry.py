"""Norms, bases and distances in the inner product ⟨u, v⟩ = uᵀΞv (Appendix A.1)."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dnrm2
from scipy.linalg.lapack import dgemqrt, dgeqrt, dpstrf

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.tolerances import INVISIBLE, TIE

BLOCKED_COLUMNS = 256  # past this many, pivoting is most of the cost of a QR
QR_BLOCK = 96
SQUARABLE = 1e5  # a condition number whose square leaves five digits


def norm(xi: Vector, vector: Vector) -> float:
    """Return ‖v‖_Ξ."""
    return float(dnrm2(np.sqrt(xi) * vector))


def spread(xi: Vector, values: Vector) -> float:
    """Return the error of the best constant, min ‖v − c‖_Ξ, or ‖v‖_Ξ if v is itself constant."""
    size, deviation = norm(xi, values), norm(xi, values - xi @ values)
    return deviation if deviation >= TIE * size else size


def inner(xi: Vector, left: Matrix, right: Matrix) -> Matrix:
    """Return Lᵀ Ξ R, for R a vector or a matrix."""
    return left.T @ (xi * right.T).T


def reject(xi: Vector, basis: Matrix, vector: Vector) -> Vector:
    """Return (I − Π)v for a Ξ-orthonormal basis. The second pass removes the first's rounding."""
    for _ in range(2):
        vector = vector - basis @ inner(xi, basis, vector)
    return vector


def graded_qr(columns: Matrix) -> tuple[Matrix, Matrix]:
    """Return a thin QR factorisation with diag(R) ≥ 0 that stays accurate in small rows.

    Householder reflections keep the small rows' relative accuracy if the large rows come first.
    """
    order = np.argsort(-np.einsum("ij,ij->i", columns, columns), kind="stable")
    q, r = scipy.linalg.qr(columns[order], mode="economic", check_finite=False)
    signs = np.where(r.diagonal() < 0, -1.0, 1.0)
    unsorted = np.empty(q.shape)
    unsorted[order] = q
    unsorted *= signs
    return unsorted, signs[:, None] * r


def pivoted_qr(columns: Matrix, condition: float) -> tuple[Matrix, Matrix, Array]:
    """Return the full Q, R and the order of the columns, with the rows sorted as in `graded_qr`.

    `condition` bounds the condition number of the columns, once each is suitably scaled. If that is
    small enough to square, a pivoted Cholesky factorisation of the Gram matrix finds the same
    pivots far more quickly, and the QR can then work in blocks.
    """
    order = np.argsort(-np.abs(columns).max(axis=1), kind="stable")
    if columns.shape[1] > BLOCKED_COLUMNS and condition < SQUARABLE:
        pivots = dpstrf(columns.T @ columns, tol=0.0)[1] - 1
        reflectors, blocks, _ = dgeqrt(QR_BLOCK, columns[order].T[pivots].T)
        q, r = dgemqrt(reflectors, blocks, np.eye(len(order)).T)[0], np.triu(reflectors)
    else:
        q, r, pivots = scipy.linalg.qr(columns[order], pivoting=True, check_finite=False)
    return q[np.argsort(order)], r, pivots


def orthonormalise(xi: Vector, columns: Matrix) -> Matrix:
    """Return Q with QᵀΞQ = I whose first k columns span the first k of `columns`, for every k.

    The columns must be independent. Where ξ has zeros they may not be so on the visited rows;
    Q then stops before the first column that the data cannot tell from the earlier ones.
    """
    visited = xi > 0
    if not visited.all():
        columns = graded_qr(columns)[0]
        visible = np.diag(graded_qr(columns[visited])[1]) > INVISIBLE
        columns = columns[:, : int(np.cumprod(visible).sum())]
    return weighted_qr(xi, columns)


def weighted_qr(xi: Vector, columns: Matrix) -> Matrix:
    """Return Q of Φ = QR with QᵀΞQ = I, for columns known to be independent on the visited rows."""
    visited = xi > 0
    root = np.sqrt(xi[visited])[:, None]
    if visited.all():
        return graded_qr(root * columns)[0] / root
    q, r = graded_qr(root * columns[visited])
    basis = np.empty_like(columns)
    basis[visited] = q / root
    basis[~visited] = scipy.linalg.solve_triangular(r, columns[~visited].T, trans="T").T
    return basis


def complement(columns: Matrix, count: int) -> Matrix:
    """Return `count` orthonormal vectors that are orthogonal to the columns (Euclidean sense)."""
    # A zero column gets no reflection of its own, so its column of Q completes the earlier ones.
    padded = np.hstack([columns, np.zeros((len(columns), count))])
    return np.linalg.qr(padded)[0][:, columns.shape[1] :]


def subspace_distance(xi: Vector, first: Matrix, second: Matrix) -> float:
    """Return ‖Ξ^½ (Π₁ − Π₂) Ξ^−½‖_F (Appendix C.3) for two Ξ-orthonormal bases of any widths.

    Its square is ‖(I − Π₁)Φ₂‖² + ‖(I − Π₂)Φ₁‖². The shorter d₁ + d₂ − 2‖Φ₁ᵀΞΦ₂‖² would lose half
    the digits to cancellation.
    """
    overlap = inner(xi, first, second)
    outside = np.hstack([second - first @ overlap, first - second @ overlap.T])
    return float(np.sqrt((xi @ outside**2).sum()))


def invariance_errors(xi: Vector, basis: Matrix, image: Matrix, ranks: Iterable[int]) -> Vector:
    """Return ε = ‖(I − Π)PΠ‖_Ξ (Definition 4.3) of the first k columns, for each k in `ranks`.

    `basis` (n, d) is Ξ-orthonormal and `image` is P·basis. The part of the image outside the first
    k columns is the sum of two orthogonal parts: that outside all d, and that along the later
    columns.
    """
    induced = inner(xi, basis, image)
    outside = basis @ induced
    outside -= image
    outside *= np.sqrt(xi)[:, None]
    leak = outside.T @ outside
    squares = [
        np.linalg.eigvalsh(leak[:k, :k] + induced[k:, :k].T @ induced[k:, :k])[-1] for k in ranks
    ]
    return np.sqrt(np.maximum(squares, 0.0))
