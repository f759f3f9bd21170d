"""Transitions drawn from a problem as counts, so that cost does not grow with their number."""

from dataclasses import astuple, replace

import numpy as np
import scipy.sparse

from stablerep.exceptions import NotDefinedError
from stablerep.linalg.arrays import Sparse
from stablerep.problems.matrices import scale_rows
from stablerep.problems.model import Log
from stablerep.problems.planning import with_endings
from stablerep.problems.problem import Problem


def outcomes(problem: Problem, successors: Sparse | None = None) -> Log:
    """Return every possible transition, with its chance ξ(s, a) T(s′ | s, a) as its count.

    Pass P as `successors` to list next pairs in place of next states.
    """
    table = with_endings(problem.transitions if successors is None else successors)
    chances = problem.xi[table.row] * table.data
    pairs, following = (index[chances > 0].astype(np.intp) for index in table.coords)
    return Log(pairs, problem.reward[pairs], following, chances[chances > 0] / chances.sum())


def experience(problem: Problem) -> Log:
    """Return the same, but with a row for each reward, where the source says how they vary."""
    means = outcomes(problem)
    if not (own := problem.log or problem.edges):
        return means
    totals = np.bincount(own.pairs, own.counts, problem.size)
    own = replace(own, counts=own.counts * problem.xi[own.pairs] / totals[own.pairs])
    parts = own.take(own.counts > 0), means.take(totals[means.pairs] == 0)
    return Log(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))


def draw(log: Log, size: int, rng: np.random.Generator) -> Log:
    """Return a log of `size` independent draws from the rows of another."""
    counts = rng.multinomial(size, log.counts / log.counts.sum()).astype(np.float64)
    return replace(log, counts=counts).take(counts > 0)


def empirical(problem: Problem, size: int, known_policy: bool, rng: np.random.Generator) -> Problem:
    """Return the problem with P estimated from `size` transitions (Appendix C.3).

    ξ and r stay the true ones, and an unseen pair stays in its state and then follows π. Unless
    the policy is known, next actions are counted too, so the result is a plain chain over pairs.
    """
    _require_discount(problem)
    available = problem.available.reshape(-1, 1)
    if known_policy:
        log = draw(outcomes(problem), size, rng)
        moves = log.model(problem.states, problem.actions).transitions
        return replace(problem, transitions=scale_rows(moves, available.ravel()))
    pairs, one_action = np.arange(problem.size), np.arange(1)
    log = draw(outcomes(problem, problem.transitions @ problem.choices), size, rng)
    seen = np.isin(pairs, log.pairs).astype(np.float64)
    counted = scipy.sparse.diags_array(seen) @ log.model(pairs, one_action).transitions
    prior = (
        scipy.sparse.diags_array(available.ravel() - seen)
        @ problem.choices[pairs // len(problem.actions)]
    )
    chain = scipy.sparse.csr_array(counted + prior)
    chain.eliminate_zeros()
    policy = np.ones((problem.size, 1))
    estimate = Problem(
        chain, policy, problem.reward, problem.xi, problem.discount, pairs, one_action
    )
    return replace(estimate, available=available)


def estimated(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    """Return the problem with P, r and ξ estimated from a log of `size` transitions, and that log.

    The policy is known. An unseen pair stays in its state, pays 0, and has the weight of half a
    transition, so that no method lacks data.
    """
    _require_discount(problem)
    log, available = draw(experience(problem), size, rng), problem.available.ravel()
    model = log.model(problem.states, problem.actions)
    visits = np.maximum(np.bincount(log.pairs, log.counts, problem.size), 0.5) * available
    parts = scale_rows(model.transitions, available), problem.policy, model.reward
    known = Problem(
        *parts, visits / visits.sum(), problem.discount, problem.states, problem.actions
    )
    kept = {name: getattr(problem, name) for name in ("layout", "available", "observations")}
    return replace(known, log=log, **kept)


def _require_discount(problem: Problem) -> None:
    if problem.discount == 1:
        raise NotDefinedError(
            "estimating P from samples needs a discount below 1, since an episode of the "
            "estimated chain may never end. Lower problem.discount."
        )
