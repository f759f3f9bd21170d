"""Leading eigenpairs of large symmetric operators, within a fixed budget of products.

A Krylov method started from one vector sees one copy of each eigenvalue. The solver therefore
locks what it has found, starts again from a fresh vector, and stops when that finds nothing larger.
Budgets count products and not seconds, so that a rerun gives the same bytes.
"""

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from stablerep.exceptions import NoConvergenceError
from stablerep.linalg.arrays import Matrix, Operator, Vector
from stablerep.linalg.tolerances import INVARIANCE, RESIDUAL, TIE

PRODUCTS = 30_000
# A product and its orthogonalisation cost about `size` · `width`. This caps their total.
WORK = 2e11
REMEDY = "Ask for fewer features, or on a small problem set solver to dense."


def _budget(size: int, width: int) -> int:
    return int(max(4 * width, min(PRODUCTS, WORK / (size * width))))


def leading_eigenpairs(
    apply: Operator, size: int, count: int, rng: np.random.Generator
) -> tuple[Vector, Matrix]:
    """Return the `count` largest eigenvalues of a symmetric operator, descending, and vectors."""
    budget = _budget(size, 2 * count + 20)
    values, vectors, used = np.empty(0), np.empty((size, 0)), 0

    def deflated(vector: Vector) -> Vector:
        nonlocal used
        used += 1
        if used > budget:
            raise NoConvergenceError(
                f"Lanczos did not converge in {budget:,} matrix-vector products. {REMEDY}"
            )
        if not len(values):
            return apply(vector)
        # Move the locked eigenvalues to below the smallest of them.
        floor = values[-1] - (np.abs(values).max() or 1.0)
        locked = vectors.T @ vector
        image = apply(vector - vectors @ locked)
        image += vectors @ (floor * locked - vectors.T @ image)
        return image

    def solve(wanted: int, tolerance: float, start: Vector | None = None) -> tuple[Vector, Matrix]:
        operator = LinearOperator((size, size), matvec=deflated, dtype=np.float64)
        width = min(size, max(2 * wanted + 1, 32))
        try:
            found = eigsh(operator, wanted, which="LA", v0=start, ncv=width, tol=tolerance, rng=rng)
        except ArpackError as error:
            raise NoConvergenceError(f"Lanczos stopped: {error}") from error
        return found[0][::-1], found[1][:, ::-1]

    values, vectors = solve(count, RESIDUAL)
    vectors = np.asfortranarray(vectors)
    while True:
        # A Ritz value has twice the digits of its vector, so a loose tolerance finds a missed one.
        (value,), vector = solve(1, RESIDUAL**0.5)
        if value <= values[-1] + max(TIE * abs(value), RESIDUAL * np.abs(values).max()):
            break
        (value,), vector = solve(1, RESIDUAL, vector[:, 0])
        place = int(np.sum(values[:-1] >= value))
        values[place + 1 :], vectors[:, place + 1 :] = values[place:-1], vectors[:, place:-1]
        values[place], vectors[:, place] = value, vector[:, 0]
    # Every verdict and error downstream takes the columns to be orthonormal.
    if np.abs(vectors.T @ vectors - np.eye(count)).max() > INVARIANCE:
        raise NoConvergenceError(f"Lanczos lost orthogonality. {REMEDY}")
    return values, vectors
