"""How good a span is: the three errors of Appendix C.2, and ε-invariance."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stablerep.arrays import Mask, Matrix
from stablerep.linalg.geometry import inner, invariance_errors, norm, reject
from stablerep.linalg.inertia import fixed_point
from stablerep.problems.planning import best
from stablerep.problems.problem import Problem
from stablerep.tolerances import NULL_ESTIMATE, TIE


@dataclass(frozen=True)
class Errors:
    """Errors of a span. One that does not exist is None."""

    policy_error: float | None  # share of greedy actions that are not greedy for Q; needs A > 1
    projection_error: float  # ‖Q − ΠQ‖_Ξ
    td_error: float | None  # ‖Q − Φθ*‖_Ξ; needs a TD fixed point θ*, stable or not
    invariance_error: float  # ε of Definition 4.3
    relative_td_error: float | None  # td_error / ‖Q‖_Ξ; needs Q ≠ 0


def span_errors(problem: Problem, basis: Matrix) -> Errors:
    """Score a Ξ-orthonormal basis."""
    return nested_errors(problem, basis, [basis.shape[1]])[basis.shape[1]]


def nested_errors(problem: Problem, basis: Matrix, ranks: Iterable[int]) -> dict[int, Errors]:
    """Score the first k columns of a Ξ-orthonormal basis for each k, sharing the work."""
    xi, values, ranks = problem.xi, problem.values, list(ranks)
    image = problem.step(basis)
    induced = inner(xi, basis, image)
    invariance = invariance_errors(xi, basis, image, ranks)
    del image
    matrix = np.eye(len(induced)) - problem.discount * induced
    projected_reward, projection = inner(xi, basis, problem.reward), inner(xi, basis, values)
    outside, scale = norm(xi, reject(xi, basis, values)), norm(xi, values)
    truth, peak = greedy_actions(values.reshape(problem.policy.shape)), np.abs(values).max()

    scores = {}
    for k, epsilon in zip(ranks, invariance.tolist(), strict=True):
        distance = float(np.hypot(outside, np.linalg.norm(projection[k:])))
        theta = fixed_point(matrix[:k, :k], projected_reward[:k])
        policy = td = None
        if theta is not None:
            td = float(np.hypot(distance, np.linalg.norm(theta - projection[:k])))
            if len(problem.actions) > 1:
                estimate = (basis[:, :k] @ theta).reshape(truth.shape)
                policy = policy_error(estimate, truth, peak)
        relative = td / scale if td is not None and scale else None
        scores[k] = Errors(policy, distance, td, epsilon, relative)
    return scores


def greedy_actions(values: Matrix) -> Mask:
    """Return which actions tie for the best in each state, on the scale of the whole function."""
    greedy: Mask = values >= (best(values) - TIE * np.abs(values).max())[:, None]
    return greedy


def policy_error(estimate: Matrix, truth: Mask, peak: float) -> float:
    """Return the mean over states of the share of greedy actions that are not truly greedy.

    `peak` is max|Q|. A bare argmax would score rounding noise wherever the estimate ties.
    """
    chosen = np.ones(estimate.shape)
    if np.abs(estimate).max() >= NULL_ESTIMATE * peak:
        chosen *= greedy_actions(estimate)
    ones = np.ones(estimate.shape[1])
    return float(((chosen * ~truth) @ ones / (chosen @ ones)).sum()) / len(estimate)
