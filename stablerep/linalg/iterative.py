"""Leading invariant subspaces of large operators, within a fixed budget of products.

A Krylov method started from one vector sees one copy of each eigenvalue. Both solvers therefore
lock what they have found, start again from a fresh vector, and stop when that finds nothing larger.
Budgets count products and not seconds, so that a rerun gives the same bytes.
"""

import numpy as np
from scipy.linalg.lapack import dtrexc
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from stablerep.arrays import Matrix, Operator, Vector
from stablerep.exceptions import NoConvergenceError
from stablerep.linalg.schur import SchurForm, ordered_schur
from stablerep.tolerances import BREAKDOWN, INVARIANCE, RESIDUAL, SETTLED, TIE

PRODUCTS = 30_000
# A product and its orthogonalisation cost about `size` · `width`. This caps their total.
WORK = 2e11
PATIENCE = 100
REMEDY = "Ask for fewer features, or on a small problem set solver to dense."


def _budget(size: int, width: int) -> int:
    return int(max(4 * width, min(PRODUCTS, WORK / (size * width))))


def _gave_up(solver: str, budget: int) -> NoConvergenceError:
    return NoConvergenceError(
        f"{solver} did not converge in {budget:,} matrix-vector products. {REMEDY}"
    )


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
            raise _gave_up("Lanczos", budget)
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
        # A Ritz value has twice the digits of its vector, so looking needs only half of them.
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


def partial_schur(apply: Operator, size: int, count: int, rng: np.random.Generator) -> SchurForm:
    """Return at least `count` Schur vectors, the leading ones if they settle, by Krylov–Schur.

    SciPy's `eigs` returns eigenvectors only, and rebuilding Schur vectors from those of a
    non-normal matrix costs most of the digits of invariance. Hence this, after Stewart (2001).

    For a strongly non-normal matrix the largest Ritz values are rounding artefacts that never stop
    moving. After PATIENCE restarts, the largest ones that have converged are taken instead.
    """
    width = min(size, max(3 * count, 64))
    budget = _budget(size, width)
    basis = np.zeros((width + 1, size))  # one vector per row
    projected = np.zeros((width + 1, width))
    basis[0] = _fresh(basis[:0], rng)
    found: SchurForm | None = None
    kept, used, restarts, strength = 0, 0, 0, -np.inf
    while used < budget and (found is None or restarts < PATIENCE):
        _extend(apply, basis, projected, kept, rng)
        used, restarts = used + width - kept, restarts + 1
        ritz = ordered_schur(projected[:width], (count + width) // 2 + 1)
        residuals = projected[width] @ ritz.vectors
        locked, kept = (k + ritz.splits_pair(k) for k in (count, (count + width) // 2))
        # One more than is locked must converge, or a fresh start would have proved nothing.
        converged = np.linalg.norm(residuals[: locked + 2]) <= RESIDUAL
        if not converged and found is None and restarts >= PATIENCE:
            settled = _settled(ritz, projected[width], kept)
            if len(settled.form) >= count:
                return SchurForm(settled.form, basis[:width].T @ settled.vectors)
        kept = locked if converged else kept
        basis[:kept] = ritz.vectors[:, :kept].T @ basis[:width]
        projected[:] = 0.0
        projected[:kept, :kept] = ritz.form[:kept, :kept]
        if converged:
            found = SchurForm(ritz.form[:kept, :kept], basis[:kept].T.copy())
            previous, strength = strength, np.abs(found.eigenvalues[:count]).sum()
            if width == size or strength <= previous + TIE * count:
                break
            basis[kept], restarts = _fresh(basis[:kept], rng), 0
        else:
            basis[kept], projected[kept, :kept] = basis[width], residuals[:kept]
    if found is None:
        raise _gave_up("Krylov–Schur", budget)
    return found


def _settled(ritz: SchurForm, residual_row: Vector, among: int) -> SchurForm:
    """Return the part of a Ritz form that is invariant, by moving each converged block forward."""
    form, vectors, count, place = ritz.form, ritz.vectors, 0, 0
    while place < among:
        block = 1 + SchurForm(form, vectors).splits_pair(place + 1)
        moved, turned, info = dtrexc(form, vectors, place + 1, count + 1)
        if not info and np.linalg.norm(residual_row @ turned[:, count : count + block]) <= SETTLED:
            form, vectors, count = moved, turned, count + block
        place += block
    return SchurForm(form[:count, :count], vectors[:, :count])


def _extend(
    apply: Operator, basis: Matrix, projected: Matrix, start: int, rng: np.random.Generator
) -> None:
    """Take Arnoldi steps in place, from row `start` until the basis is full."""
    for j in range(start, projected.shape[1]):
        known, vector = basis[: j + 1], apply(basis[j])
        for _ in range(2):
            overlap = known @ vector
            vector = vector - overlap @ known
            projected[: j + 1, j] += overlap
        length = np.linalg.norm(vector)
        if length > BREAKDOWN:
            basis[j + 1], projected[j + 1, j] = vector / length, length
        elif j + 1 < basis.shape[1]:
            basis[j + 1] = _fresh(known, rng)


def _fresh(known: Matrix, rng: np.random.Generator) -> Vector:
    vector: Vector = rng.standard_normal(len(known.T))
    for _ in range(2):
        vector -= (known @ vector) @ known
    return vector / float(np.linalg.norm(vector))
