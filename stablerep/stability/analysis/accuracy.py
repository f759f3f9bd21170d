"""How good a span is: the three errors of Appendix C.2, and ε-invariance."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stablerep.linalg.arrays import Mask, Matrix
from stablerep.linalg.geometry import inner, invariance_errors, norm, reject, spread
from stablerep.linalg.inertia import fixed_point
from stablerep.linalg.tolerances import NULL_ESTIMATE, PENALTY, TIE
from stablerep.problems.planning import best
from stablerep.problems.problem import Problem


@dataclass(frozen=True)
class Errors:
    """Errors of a span. One that does not exist is None."""

    policy_error: float | None  # share of greedy actions that are not greedy for Q; needs A > 1
    projection_error: float  # ‖Q − ΠQ‖_Ξ
    td_error: float | None  # ‖Q − Φθ*‖_Ξ; needs a TD fixed point θ*, stable or not
    invariance_error: float  # ε of Definition 4.3
    relative_td_error: float | None  # td_error / ‖Q‖_Ξ; needs Q ≠ 0
    normalised_error: float | None = None  # td_error over the error of the best constant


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
    ranking, deviation = Ranking.of(problem), spread(xi, values)

    scores = {}
    for k, epsilon in zip(ranks, invariance.tolist(), strict=True):
        distance = float(np.hypot(outside, np.linalg.norm(projection[k:])))
        theta = fixed_point(matrix[:k, :k], projected_reward[:k])
        policy = td = None
        if theta is not None:
            td = float(np.hypot(distance, np.linalg.norm(theta - projection[:k])))
            if len(problem.actions) > 1:
                policy = ranking.error((basis[:, :k] @ theta).reshape(problem.policy.shape))
        relative = td / scale if td is not None and scale else None
        normalised = td / deviation if td is not None and scale else None
        scores[k] = Errors(policy, distance, td, epsilon, relative, normalised)
    return scores


@dataclass(frozen=True, eq=False)
class Ranking:
    """The greedy actions of an estimate (S, A), and how often they differ from those of Q.

    Actions tie on the scale of the whole function, since a bare argmax would score rounding noise.
    Pairs that Q penalises heavily are left out of that scale, or all the others would tie.
    """

    values: Matrix  # Q
    known: Mask  # the actions to rank
    ordinary: Mask  # those of them that set the scale

    @classmethod
    def of(cls, problem: Problem) -> "Ranking":
        values, known = problem.values.reshape(problem.policy.shape), problem.known
        top = best(np.where(known, values, -np.inf))
        typical = np.quantile(np.abs(top[top != 0]), 0.5, method="lower") if top.any() else 0.0
        return cls(values, known, known & (values >= -PENALTY * max(top.max(), typical)))

    def greedy(self, estimate: Matrix) -> Mask:
        """Return which actions tie for the best. If the estimate is all noise, all do."""
        scale = np.abs(estimate * self.ordinary).max()
        if scale < NULL_ESTIMATE * self._peak:
            return self.known
        estimate = np.where(self.known, estimate, -np.inf)
        top = best(estimate)
        greedy: Mask = estimate >= (top - TIE * np.maximum(scale, np.abs(top)))[:, None]
        return greedy

    def error(self, estimate: Matrix) -> float:
        """Return the mean over states of the share of greedy actions that are not greedy for Q."""
        chosen, ones = self.greedy(estimate), np.ones(estimate.shape[1])
        return float(((chosen & ~self._truth) @ ones / (chosen @ ones)).sum()) / len(estimate)

    @cached_property
    def _peak(self) -> float:
        return float(np.abs(self.values * self.ordinary).max())

    @cached_property
    def _truth(self) -> Mask:
        return self.greedy(self.values)
