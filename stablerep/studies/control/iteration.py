"""Approximate policy iteration: find π's TD fixed point, make π ε-greedy for it, and repeat."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablerep.exceptions import InputError, NotDefinedError
from stablerep.linalg.arrays import Mask, Matrix, Vector
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Stability, fixed_point
from stablerep.linalg.tolerances import TIE
from stablerep.methods.basis import Basis
from stablerep.problems.matrices import scale_rows
from stablerep.problems.planning import (
    best,
    choice_matrix,
    distances,
    epsilon_greedy,
    optimal_values,
    uniform,
)
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.td import nested_stability
from stablerep.stability.analysis.accuracy import Ranking
from stablerep.stability.projection.model import iteration_matrix


class Evaluation(NamedTuple):
    stability: Stability  # of TD(0), for the policy that was evaluated
    greedy: Mask | None  # (S, A), the greedy actions at the fixed point; None if there is none


def policy_iteration(
    problem: Problem, build: Callable[[Problem], Basis], d: int, epsilon: float, refresh: bool
) -> Iterator[Evaluation]:
    """Yield the evaluation of each policy in turn, from the uniform one and with ξ fixed.

    The fixed point is solved for, so the iteration goes on where TD(0) itself would diverge. Where
    it cannot go on, it raises `InputError`, or whatever `build` does.
    """
    problem = replace(problem, policy=uniform(problem.known))
    basis = build(problem)
    while True:
        yield (found := evaluate(problem, basis, d))
        if found.greedy is None:
            raise NotDefinedError("TD(0) has no unique fixed point to improve on.")
        problem = replace(problem, policy=epsilon_greedy(found.greedy, problem.known, epsilon))
        basis = build(problem) if refresh else basis


def evaluate(problem: Problem, basis: Basis, d: int) -> Evaluation:
    """Judge the features as they are, and solve for the fixed point in a basis of their span."""
    width = basis.width(d)
    stability = nested_stability(problem, basis.features[:, :width], [width])[width]
    span = basis.columns[:, : basis.rank(d)]
    theta = fixed_point(iteration_matrix(problem, span), inner(problem.xi, span, problem.reward))
    if theta is None:
        return Evaluation(stability, None)
    estimate = (span @ theta).reshape(problem.policy.shape)
    return Evaluation(stability, Ranking.of(problem).greedy(estimate))


def policy_return(problem: Problem, policy: Matrix) -> float | None:
    """Return a policy's value at the start distribution; None if γ = 1 leaves it none.

    A state counts only if the policy reaches it and can still earn a reward from it. So at γ = 1
    a policy that idles for ever without reward has a value, though its episodes do not end.
    """
    choices, start = choice_matrix(policy), _start(problem)
    chain, paid = choices @ problem.transitions, choices @ np.abs(problem.reward) > 0
    steps = distances(chain, start) + distances(chain.T, 1.0 * paid)
    counted = np.repeat(steps < np.inf, len(problem.actions))
    moves, reward = scale_rows(problem.transitions, counted), problem.reward * counted
    try:
        values = replace(problem, policy=policy, transitions=moves, reward=reward).values
    except InputError:
        return None
    return float(start @ (choices @ values))


def optimal_return(problem: Problem) -> float:
    """Return V* at the start distribution, or 0 if it is within rounding error of 0."""
    model = problem.transitions, problem.reward, problem.discount, problem.known, problem.states
    terms = _start(problem) * best(np.where(problem.known, optimal_values(*model), -np.inf))
    return float(terms.sum()) if abs(terms.sum()) > TIE * np.abs(terms).sum() else 0.0


def _start(problem: Problem) -> Vector:
    states = len(problem.states)
    return np.full(states, 1 / states) if problem.start is None else problem.start
