"""Invariant subspaces of a large chain, by Krylov–Schur on the chain or on a function of it.

SciPy's `eigs` returns eigenvectors only, and rebuilding Schur vectors from those of a non-normal
matrix costs most of the digits of invariance. Hence this solver, after Stewart (2001).
Budgets count products and not seconds, so that a rerun gives the same bytes.
"""

import numpy as np

from stablerep.linalg.arnoldi import arnoldi, fresh_row
from stablerep.linalg.arrays import Operator, Sparse, Vector
from stablerep.linalg.resolvent import Resolvent
from stablerep.linalg.schur import SchurForm, ordered_schur
from stablerep.linalg.tolerances import RESIDUAL, TIE

# Budgets for the runs on C and on a function of it, in array entries read: about 10⁹ a second.
PLAIN_WORK = 1e10
FILTERED_WORK = 1e11
RESTARTS = 1_000
PATIENCE = 25  # restarts in which the residual must halve

POLE = 1 - 1e-4  # the discount of the resolvent: it spreads out eigenvalues this near to 1
SOLVE_COST = 20  # of a solve by LU factors, in products with the chain
# A power of the chain may shrink the last wanted eigenvalue to this, at the cost of three digits.
SHRINKAGE = 1e-3
HIGHEST_POWER = 31


def invariant_subspace(
    chain: Sparse, count: int, rng: np.random.Generator
) -> tuple[SchurForm, bool]:
    """Return `count` Schur vectors, or one more to keep a pair whole, and whether they lie near 1.

    They are the leading ones if Krylov–Schur converges on the chain C. If it stalls, it runs on a
    function of C that has the same invariant subspaces and wider gaps. That is the resolvent if its
    factors are cheap, which finds the eigenvalues nearest 1. Otherwise it is a power, which keeps
    the order by modulus. The more nearly invariant of the two runs' subspaces is returned.
    """
    size = chain.shape[0]
    plain, converged = _krylov_schur(chain.dot, size, count, rng, chain.nnz, PLAIN_WORK)
    if converged:
        return plain, False
    resolvent = Resolvent(chain, POLE)
    near_one = resolvent.prefers_factors()
    apply, products = (
        (resolvent.solve, SOLVE_COST)
        if near_one
        else _power(chain, float(np.abs(plain.eigenvalues).min()))
    )
    span = _krylov_schur(apply, size, count, rng, products * chain.nnz, FILTERED_WORK)[0].vectors
    inside = ordered_schur(span.T @ (chain @ span), span.shape[1])
    filtered = SchurForm(inside.form, span @ inside.vectors)
    if _residual(chain, plain) < _residual(chain, filtered):
        return plain, False
    return filtered, near_one


def _power(chain: Sparse, modulus: float) -> tuple[Operator, int]:
    """Return (C / modulus)^m, and m. It is odd, so that λ and −λ stay apart."""
    modulus = max(modulus, SHRINKAGE)
    degree = max(m for m in range(1, HIGHEST_POWER + 1, 2) if modulus**m >= SHRINKAGE)
    scaled = chain / modulus

    def apply(vector: Vector) -> Vector:
        for _ in range(degree):
            vector = scaled @ vector
        return vector

    return apply, degree


def _residual(chain: Sparse, found: SchurForm) -> float:
    return float(np.linalg.norm(chain @ found.vectors - found.vectors @ found.form))


def _krylov_schur(
    apply: Operator, size: int, count: int, rng: np.random.Generator, cost: int, work: float
) -> tuple[SchurForm, bool]:
    """Return the leading Schur vectors and True, or those of least residual and False.

    A Krylov space holds one copy of each eigenvalue. So what has converged is locked, and the
    search starts again from a fresh vector, until that finds nothing larger.
    """
    width = min(size, max(3 * count, 64))
    basis = np.zeros((width + 1, size))  # one vector per row
    projected = np.zeros((width + 1, width))
    basis[0] = fresh_row(basis[:0], rng)
    restarts = int(np.clip(work / ((size * width + cost) * (width - count) / 2), 4, RESTARTS))
    kept, stalled, least, milestone, strength = 0, 0, np.inf, np.inf, -np.inf
    for _ in range(restarts):
        while (kept := arnoldi(apply, basis, projected, kept)) < min(size, width + 1):
            basis[kept] = fresh_row(basis[:kept], rng)  # the space so far is invariant
        ritz = ordered_schur(projected[:width], (count + width) // 2 + 1)
        residuals = projected[width] @ ritz.vectors
        locked, kept = (k + ritz.splits_pair(k) for k in (count, (count + width) // 2))
        # The next vector must converge too, or a fresh start would not show that none is larger.
        residual = float(np.linalg.norm(residuals[: locked + 2]))
        converged = residual <= RESIDUAL
        kept = locked if converged else kept
        basis[:kept] = ritz.vectors[:, :kept].T @ basis[:width]
        projected[:] = 0.0
        projected[:kept, :kept] = ritz.form[:kept, :kept]
        if converged or residual < least:
            best, least = SchurForm(ritz.form[:locked, :locked], basis[:locked].T.copy()), residual
        if converged:
            previous, strength = strength, np.abs(best.eigenvalues[:count]).sum()
            if width == size or strength <= previous + TIE * max(count, strength):
                break
            basis[kept], milestone = fresh_row(basis[:kept], rng), np.inf
            continue
        basis[kept], projected[kept, :kept] = basis[width], residuals[:kept]
        stalled, milestone = (0, residual) if residual < milestone / 2 else (stalled + 1, milestone)
        if stalled >= PATIENCE:
            break
    return best, least <= RESIDUAL
