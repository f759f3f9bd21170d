"""Invariant subspaces of P: the Schur basis, and orthogonal iteration toward it (Section 4.1).

Let T (n, S) be the transitions. If V is invariant for the S × S state chain, then T·V is invariant
for P. Any space that contains the range of T is invariant too, which extends the basis to d = n.
"""

from dataclasses import replace

import numpy as np

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.geometry import (
    complement,
    graded_qr,
    inner,
    invariance_errors,
    orthonormalise,
    reject,
)
from stablerep.linalg.krylov_schur import invariant_subspace
from stablerep.linalg.schur import SchurForm, ordered_schur, perturbed
from stablerep.linalg.stationary import log_stationary
from stablerep.linalg.tolerances import BREAKDOWN, EPS, INVARIANCE
from stablerep.methods.basis import UNSEEN, Basis, Request, drift, ties
from stablerep.problems.problem import Problem

# A policy that drifts toward a goal makes the chain highly non-normal. Scaling by μ^½, for its
# stationary distribution μ, would nearly cure that, but undoing it magnifies rounding by the range
# of μ^½. So these smaller powers of μ are tried in turn, until the result is invariant.
POWERS = (0.2, 0.1, 0.05, 0.0)
WIDEST_SCALING = 1e12
EXAGGERATION = 10.0  # of the perturbation in the first-order test of the span's conditioning
SURELY_NONZERO = 0.1  # rounding moves a defective zero eigenvalue far, so this is generous

LEAKY = "not invariant to working precision"

ITERATIONS = 2_000
ITERATION_WORK = 1e11  # caps iterations · n · d² on large problems


def schur(problem: Problem, request: Request) -> Basis:
    """The leading Schur vectors of P, by modulus and then real part (Definition 4.2).

    Where ξ has zeros, the basis stops at the first vector that the data cannot tell from the
    earlier ones, since the span of the rest need not be invariant without it.
    """
    if request.sparse and request.size + 4 < len(problem.states):
        return _sparse_schur(problem, request)

    chain = problem.chain.toarray()
    logs = log_stationary(chain)
    powers = [
        p for p in POWERS if -p * logs.min() < np.log(WIDEST_SCALING) and (logs.any() or not p)
    ]
    for power in powers:
        scale = np.exp(power * logs)
        balanced = scale[:, None] * chain / scale
        found = ordered_schur(balanced, request.size + 1)
        basis = _lift(problem, found, scale, request.size)
        if _total_leak(problem, basis) <= INVARIANCE:
            break
    else:
        basis = _with_caveats(basis, _leaks(problem, basis.columns, LEAKY))
    if not request.audit:
        return basis

    def moves(other: SchurForm) -> dict[int, str]:
        return drift(problem.xi, basis.columns, _lift(problem, other, scale, request.size).columns)

    # Perturb the matrix as rounding would, and see which spans move. If a dense and larger
    # perturbation moves none to first order, the second Schur form is not needed.
    noise = 4 * EPS * request.rng.standard_normal(chain.shape)
    turned = perturbed(found, EXAGGERATION * balanced.max() * noise, request.size + 1)
    if turned and not moves(turned):
        return basis
    return _with_caveats(basis, moves(ordered_schur(balanced * (1 + noise), request.size + 1)))


def _sparse_schur(problem: Problem, request: Request) -> Basis:
    """The most nearly invariant subspace that Krylov–Schur finds, with a caveat for each rank."""
    found, near_one = invariant_subspace(problem.chain, request.size + 1, request.rng)
    basis = _lift(problem, found, np.ones(len(problem.states)), request.size)
    doubt = (
        "the leading span did not converge, so this one is for the eigenvalues found nearest 1"
        if near_one
        else "an iterative solver cannot promise the leading span"
    )
    caveats = {}
    for rank, error in enumerate(_errors(problem, basis.columns), 1):
        state = "invariant as measured" if error <= INVARIANCE else f"{LEAKY} (error {error:.1g})"
        caveats[rank] = "; ".join(filter(None, [state, doubt, basis.caveats.get(rank)]))
    return replace(basis, caveats=caveats)


def orthogonal_iteration(problem: Problem, request: Request) -> Basis:
    """Proposition 4.1 from random features. One run serves every d, since QR keeps spans nested."""
    steps = int(np.clip(ITERATION_WORK / (problem.size * request.size**2), 20, ITERATIONS))
    start = request.rng.standard_normal((request.size, problem.size)).T
    columns = iterate(problem, start, steps)
    caveats = _leaks(problem, columns, f"not invariant after {steps:,} iterations")
    return Basis(columns, UNSEEN, caveats=caveats)


def iterate(problem: Problem, start: Matrix, steps: int) -> Matrix:
    """Return Φ_steps, for Φ_k = Orthog(P Φ_{k−1}). Only the last needs to be Ξ-orthonormal."""
    for _ in range(steps):
        start = np.linalg.qr(problem.step(start))[0]
    return orthonormalise(problem.xi, start)


def _lift(problem: Problem, found: SchurForm, scale: Vector, size: int) -> Basis:
    """Turn Schur vectors of the scaled state chain into `size` Ξ-orthonormal ones of P."""
    vectors = graded_qr(found.vectors[:, : size + 1] / scale[:, None])[0]
    sources, moduli = list(range(vectors.shape[1])), np.abs(found.eigenvalues)
    if len(problem.actions) > 1:
        vectors = problem.transitions @ vectors
        # T can send a state function to zero, but only along with an eigenvalue of zero.
        if moduli[sources].min() < SURELY_NONZERO:
            vectors, sources = _independent(vectors)
        if len(sources) <= size and found.vectors.shape[1] > size + 1:
            whole = _lift(problem, found, scale, found.vectors.shape[1])
            return replace(whole, columns=whole.columns[:, :size])
    moduli = np.r_[moduli[sources], moduli[sources[-1] + 1 if sources else 0 :]]
    split = frozenset(k + 1 for k, source in enumerate(sources) if found.splits_pair(source + 1))
    pairs = np.flatnonzero(problem.available)
    if len(moduli) < len(pairs) and found.vectors.shape[1] == len(problem.states):
        if extra := max(min(size, len(pairs)) - len(sources), 0):
            rest = np.zeros((problem.size, extra))
            rest[pairs] = complement(vectors[pairs], extra)
            vectors = np.hstack([vectors, rest])
        moduli = np.r_[moduli, np.zeros(min(extra + 1, len(pairs) - len(moduli)))]
    columns = orthonormalise(problem.xi, vectors[:, :size])
    return Basis(columns, UNSEEN, split, ties(moduli, "eigenvalue moduli", 1.0))


def _independent(columns: Matrix) -> tuple[Matrix, list[int]]:
    """Return an orthonormal basis of nested spans, and the columns that added to them."""
    basis = np.empty_like(columns, order="F")
    ones, sources = np.ones(len(columns)), list[int]()
    for source, column in enumerate(columns.T):
        fresh = reject(ones, basis[:, : len(sources)], column)
        if (length := np.linalg.norm(fresh)) > BREAKDOWN:
            basis[:, len(sources)] = fresh / length
            sources.append(source)
    return basis[:, : len(sources)], sources


def _leaks(problem: Problem, columns: Matrix, caveat: str) -> dict[int, str]:
    """Return the caveat for each rank whose span is not invariant."""
    leaky = np.flatnonzero(_errors(problem, columns) > INVARIANCE) + 1
    return dict.fromkeys(leaky.tolist(), caveat)


def _errors(problem: Problem, columns: Matrix) -> Vector:
    ranks = range(1, columns.shape[1] + 1)
    return invariance_errors(problem.xi, columns, problem.step(columns), ranks)


def _total_leak(problem: Problem, basis: Basis) -> float:
    """Bound the invariance error of all the nested spans at once, by a Frobenius norm."""
    columns = basis.columns[:, : basis.rank(basis.columns.shape[1])]
    image = problem.step(columns)
    induced = np.triu(inner(problem.xi, columns, image), -1)
    whole = [k for k in range(1, columns.shape[1]) if k not in basis.split_pairs]
    induced[whole, [k - 1 for k in whole]] = 0.0
    return float(np.sqrt((problem.xi @ (image - columns @ induced) ** 2).sum()))


def _with_caveats(basis: Basis, more: dict[int, str]) -> Basis:
    return replace(basis, caveats=more | basis.caveats)
