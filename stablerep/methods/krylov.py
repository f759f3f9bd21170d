"""Bases of the Krylov space of the reward, span{r, Pr, …, P^(d−1) r} (Sections 2.3 and 4.2)."""

from dataclasses import replace
from functools import cache

import numpy as np

from stablerep.exceptions import NotDefinedError
from stablerep.linalg.arnoldi import krylov_basis
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.geometry import inner, norm, reject
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.tolerances import BREAKDOWN, EPS, NOISE_SHARE, TIE
from stablerep.methods.basis import Basis, Request, drift
from stablerep.methods.invariant import schur
from stablerep.problems.planning import ending_chances
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.td import nested_stability
from stablerep.stability.analysis.accuracy import span_errors


def orthogonal_krylov(problem: Problem, request: Request) -> Basis:
    """A Ξ-orthonormal basis of the Krylov space, by Arnoldi's method."""
    _require_reward(problem)
    return reward_space(problem, request)


def reward_space(problem: Problem, request: Request, lead: Matrix | None = None) -> Basis:
    """Return Arnoldi's vectors from r, after any Ξ-orthonormal columns that `lead` gives.

    In a symmetric problem the space is small, but rounding errors leave it and grow at each step,
    until they pass for a new direction. A second run, with P perturbed at the level of rounding,
    shows which columns are only noise.
    """
    xi, jitter = problem.xi, 1 + 4 * EPS * request.rng.standard_normal(problem.size)
    columns, lengths = krylov_basis(problem.step, xi, problem.reward, request.size, lead)
    others, echoes = krylov_basis(
        lambda v: jitter * problem.step(v), xi, problem.reward, len(lengths), lead
    )
    agree = np.abs(echoes / lengths[: len(echoes)] - 1) < NOISE_SHARE
    columns = columns[:, : int(np.cumprod(agree).sum())]
    where = "" if xi.all() else " on the visited pairs"
    exhausted = f"the Krylov space stops growing{where}, to working precision"
    return Basis(columns, exhausted, caveats=drift(xi, columns, others))


def krylov(problem: Problem, request: Request) -> Basis:
    """The vectors Pⁱr themselves.

    They soon become dependent to working precision, so their rank and span are taken from Arnoldi.
    """
    basis = orthogonal_krylov(problem, request)
    return replace(basis, raw=reward_powers(problem, basis.columns.shape[1]))


def bebf(problem: Problem, request: Request) -> Basis:
    """Bellman error basis functions: each is the Bellman error of the TD fixed point so far."""
    space = orthogonal_krylov(problem, request)  # to learn where the span stops growing
    xi, reward = problem.xi, problem.reward
    columns = np.empty_like(space.columns)
    differences = np.empty_like(columns)  # (I − γP)Φ
    for k in range(columns.shape[1]):
        known, moved = columns[:, :k], differences[:, :k]
        try:
            theta = np.linalg.solve(inner(xi, known, moved), inner(xi, known, reward))
        except np.linalg.LinAlgError:
            return Basis(known, "these features have no TD fixed point, and so no Bellman error")
        error = reject(xi, known, reward - moved @ theta)
        length = norm(xi, error)
        if length <= BREAKDOWN * (norm(xi, reward) + np.linalg.norm(theta)):
            return Basis(known, "the Bellman error has vanished")
        columns[:, k] = error / length
        differences[:, k] = columns[:, k] - problem.discount * problem.step(columns[:, k])
    return replace(space, columns=columns)


def deflated_krylov(problem: Problem, request: Request) -> Basis:
    """Schur vectors and then Arnoldi vectors from r, on which TD(0) is stable.

    Where episodes end, the first Schur vector is not the constant, and may miss the level of Q.
    The constant and d − 1 Arnoldi vectors are then taken if they are stable too, and if their fixed
    point is nearer the model's Q. The Bellman residual would save a solve, but it often misleads.
    """
    endless = not ending_chances(problem.transitions)[problem.available.ravel()].any()
    found = _least_deflation(problem, request, endless)
    if endless and found.rank(request.size):
        return found
    rival, sizes = reward_space(problem, request, _constant(problem)), found.sizes or ()
    verdicts = nested_stability(problem, rival.columns, range(1, rival.rank(request.size) + 1))
    stable = [k for k, own in verdicts.items() if own.verdict is Verdict.STABLE]
    if stable and not found.rank(request.size):  # the data never see the first Schur vector
        exhausted = "TD(0) is not stable on more" if stable[-1] < len(verdicts) else rival.exhausted
        rival = replace(rival, columns=rival.columns[:, : stable[-1]], exhausted=exhausted)
        return replace(rival, sizes=frozenset({request.size}), variant="constant")

    def wins(d: int) -> bool:
        ours, theirs = (own.columns[:, : own.rank(d)] for own in (rival, found))
        return len(ours.T) in stable and _error(problem, ours) + TIE < _error(problem, theirs)

    chosen = replace(rival, variant="constant") if (won := wins(request.size)) else found
    return replace(chosen, sizes=frozenset(d for d in sizes if wins(d) == won))


def _constant(problem: Problem) -> Matrix:
    return problem.available.reshape(-1, 1).astype(float)


def _error(problem: Problem, basis: Matrix) -> float:
    found = span_errors(problem, basis).relative_td_error if basis.size else None
    return np.inf if found is None else found


def _least_deflation(problem: Problem, request: Request, endless: bool) -> Basis:
    """k Schur vectors, then d − k Arnoldi vectors from r, for the least k on which TD(0) is stable.

    The Schur vectors span an invariant subspace, so ΠPΠ is block triangular and only the Arnoldi
    block can be unstable. Each larger k shortens that block, and k = d is the Schur basis, which is
    stable. The result is for the largest d that is asked for, and any smaller d with the same k.
    """
    schur_basis = cache(lambda: schur(problem, request))
    unsettled = {request.size, *request.smaller}
    for k in range(1, request.size + 1):
        # If no episode ends, P1 = 1. An eigensolver could return a mixture, as 1 may be double.
        lead = Basis(_constant(problem)) if k == 1 and endless else schur_basis()
        if lead.rank(k) < k:
            continue
        basis = reward_space(problem, request, lead.columns[:, :k])
        ranks = {d: basis.rank(d) for d in unsettled if d >= k}
        found = nested_stability(problem, basis.columns, {*ranks.values()})
        stable = frozenset(d for d, rank in ranks.items() if found[rank].verdict is Verdict.STABLE)
        if request.size in stable:
            doubts = {rank: lead.caveats[k] for rank in ranks.values() if k in lead.caveats}
            return replace(basis, caveats=basis.caveats | doubts, sizes=stable, variant=f"k={k}")
        unsettled -= stable
    return replace(schur_basis(), sizes=frozenset({request.size}), variant="k=rank")


def reward_powers(problem: Problem, count: int) -> Matrix:
    """Return [r, Pr, …, P^(count−1) r], of shape (n, count)."""
    powers = np.empty((problem.size, count), order="F")
    powers[:, 0] = problem.reward
    for k in range(1, count):
        powers[:, k] = problem.step(powers[:, k - 1])
    return powers


def _require_reward(problem: Problem) -> None:
    if not problem.reward.any():
        raise NotDefinedError("starts from the reward, but the reward is zero everywhere.")
    if not problem.reward[problem.xi > 0].any():
        raise NotDefinedError(
            "starts from the reward, but the reward is zero on every visited pair. "
            "Raise problem.data.horizon, or set problem.data.uniform_mix."
        )
