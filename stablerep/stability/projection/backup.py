"""What the expected update of a TD method bootstraps from, and how it weights each pair.

In expectation, traces and emphasis are TD(0) with other weights M, next features Φ′ and rewards r̄.
The update is b − Aθ, for A = ΦᵀM(Φ − γΦ′) and b = ΦᵀMr̄ (Sutton, Mahmood and White, 2016).

A pair's update includes the TD error k steps later, with the weight wₖ(γλC)ᵏ. Here C is P unless
the ratios are truncated, and wₖ is the share of the pair's updates whose episode has k more steps
to go. If the episodes are not known, we assume that traces are never cut, so every wₖ is 1.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Mask, Matrix, Vector, numbers
from stablerep.linalg.stationary import perron_root
from stablerep.linalg.tolerances import EPS, TIE
from stablerep.problems.planning import choice_matrix
from stablerep.problems.problem import Problem
from stablerep.problems.value import value_bounds

PAIRS_NAMED = 3


@dataclass(frozen=True, eq=False)
class Behaviour:
    """The policy μ that collects the data, and its episodes if they are known."""

    pairs: Problem
    of_states: bool = False  # the features have a row for each state, and predict V
    _growths: dict[bool, float] = field(default_factory=dict, init=False)

    @cached_property
    def problem(self) -> Problem:
        """The problem on the rows of the features: `pairs`, or its chain of states under π."""
        return self._under(self.pairs.policy, self.pairs.discount) if self.of_states else self.pairs

    def carrier(self, truncated: bool) -> Problem:
        """Return that problem with P replaced by C, the moves along which a trace is carried."""
        return self._under(self._carried(truncated), 0.0) if truncated else self.problem

    def variance_growth(self, truncated: bool) -> float:
        """Return g, the spectral radius of Σₐ c(a|s)²/μ(a|s) · T(s′|s, a).

        In the long run, each step multiplies the second moment of a product of ratios by g.
        """
        if truncated not in self._growths:
            chance, taken = self._carried(truncated), self._taken
            squares = np.divide(chance**2, taken, out=np.zeros_like(taken), where=taken > 0)
            self._growths[truncated] = perron_root(choice_matrix(squares) @ self.pairs.transitions)
        return self._growths[truncated]

    @cached_property
    def steps(self) -> int | None:
        """The length of the episodes, or None if it is unknown or they do not produce this ξ."""
        if self.pairs.horizon is None:
            return None
        total = sum(self._masses(), np.zeros(self.pairs.size))
        same = np.allclose(total / total.sum(), self.pairs.xi, rtol=TIE, atol=EPS**2)
        return self.pairs.horizon if same else None

    @property
    def uncut(self) -> bool:
        """Whether μ can produce ξ without its episodes being cut short: ξ − P_μᵀξ ≥ 0."""
        return bool((self._following(self.pairs.xi) <= (1 + TIE) * self.pairs.xi).all())

    @cached_property
    def visits(self) -> Matrix:
        """Row k is Σₜ ξₜ over all but the last k steps of an episode, where ξₜ is step t's mass."""
        return self._last_sums(map(self._on_rows, self._masses()))

    @cached_property
    def follow_ons(self) -> Matrix:
        """The same sums of the mean follow-on trace, fₜ = ξₜ + γPᵀfₜ₋₁."""
        problem = self.problem

        def follow(before: Vector, mass: Vector) -> Vector:
            arriving: Vector = before @ problem.transitions @ problem.choices
            return mass + problem.discount * arriving

        return self._last_sums(accumulate(map(self._on_rows, self._masses()), follow))

    @cached_property
    def unlogged_shift(self) -> Vector:
        """The most by which the pairs that a log lacks can move each row's true value."""
        pairs = self.pairs
        if not (log := pairs.log) or np.bincount(log.pairs, minlength=pairs.size).all():
            return np.zeros(self.problem.size)
        bounds = value_bounds(pairs, log, log.counts, pairs.choices if self.of_states else None)
        return np.asarray(np.abs(bounds - self.problem.values).max(axis=0))

    @property
    def untaken(self) -> Mask:
        """The pairs in visited states that π takes and the data do not, which have no ratio."""
        visits = self.pairs.xi.reshape(self.pairs.policy.shape)
        untaken = (visits == 0) & (self.pairs.policy > 0) & visits.any(axis=1, keepdims=True)
        return np.asarray(untaken.ravel())

    def _masses(self) -> Iterator[Vector]:
        pairs = self.pairs
        start = np.full(len(pairs.states), 1.0) if pairs.start is None else pairs.start
        mass = (start[:, None] * self._taken).ravel()
        for _ in range(pairs.horizon or 0):
            yield mass
            mass = self._following(mass)

    def _last_sums(self, masses: Iterator[Vector]) -> Matrix:
        """Return the running sums, the last first, as far back as a trace can reach."""
        depth = _reach(self.pairs.discount, self.pairs.horizon or 0)
        what, remedy = "steps of a trace × rows", "Shorten problem.data.horizon."
        limits.require(what, depth * self.problem.size, limits.TRACED_ENTRIES, remedy)
        return np.array(deque(accumulate(masses), depth))[::-1]

    def _following(self, mass: Vector) -> Vector:
        return np.asarray((mass @ self.pairs.transitions)[:, None] * self.pairs.behaviour).ravel()

    def _on_rows(self, mass: Vector) -> Vector:
        return np.asarray(mass.reshape(self.problem.size, -1).sum(axis=1))

    @cached_property
    def _taken(self) -> Matrix:
        """The policy μ (S, A), set to zero on the pairs that the data never visit."""
        return self.pairs.behaviour * (self.pairs.xi > 0).reshape(self.pairs.policy.shape)

    def _carried(self, truncated: bool) -> Matrix:
        """Return c = μ times the ratio: π for importance sampling, and min(π, μ) for Retrace."""
        return np.minimum(self.pairs.policy, self._taken) if truncated else self.pairs.policy

    def _under(self, policy: Matrix, discount: float) -> Problem:
        pairs, choices = self.pairs, choice_matrix(policy)
        if not self.of_states:
            return replace(pairs, policy=policy, discount=discount)
        return Problem(
            choices @ pairs.transitions,
            np.ones((len(policy), 1)),
            choices @ pairs.reward,
            pairs.xi.reshape(policy.shape).sum(axis=1),
            discount,
            pairs.states,
            np.arange(1),
            pairs.name,
        )


def _reach(decay: float, most: int) -> int:
    """Return how many terms of Σ decayᵏ matter to rounding, up to `most`."""
    if not 0 < decay < 1:
        return most if decay else 1
    return min(most, 1 + int(np.ceil(np.log(EPS * (1 - decay)) / np.log(decay))))


def _lacking(problem: Problem, missing: Mask, needs: str) -> str:
    """Return a message that names the missing pairs, or "" if there are none."""
    if not len(pairs := np.flatnonzero(missing)):
        return ""
    named = "; ".join(problem.describe(int(pair)) for pair in pairs[:PAIRS_NAMED])
    more = f"; and {len(pairs) - PAIRS_NAMED:,} more" if len(pairs) > PAIRS_NAMED else ""
    return f"{needs} whatever the target policy leads to, but the data miss {named}{more}."


@dataclass(frozen=True, eq=False)
class Backup:
    behaviour: Behaviour
    trace: float = 0.0  # λ
    emphatic: bool = False
    truncated: bool = False  # ratios are cut at 1, as in Retrace (Munos et al., 2016)

    @property
    def problem(self) -> Problem:
        return self.behaviour.problem

    @property
    def obstacle(self) -> str:
        """Why the formulas do not describe a real run, if they do not."""
        behaviour, what = self.behaviour, "emphasis needs" if self.emphatic else "traces need"
        untaken = behaviour.untaken
        if behaviour.of_states and untaken.any():
            return _lacking(behaviour.pairs, untaken, "importance ratios need the data to take")
        if self.truncated or not (self.trace or self.emphatic):
            return ""
        visited = self.problem.xi > 0
        missing = (visited @ self.problem.transitions @ self.problem.choices > 0) & ~visited
        if behaviour.steps:  # then a trace ends before a state that no episode acts in
            missing &= untaken.reshape(len(missing), -1).any(axis=1)
        return _lacking(self.problem, missing, f"{what} the data to visit")

    @cached_property
    def variance_growth(self) -> float:
        """The factor by which each step multiplies the second moment of the trace or emphasis."""
        decay = self.problem.discount * (1.0 if self.emphatic else self.trace)
        return decay**2 * self.behaviour.variance_growth(self.truncated)

    @cached_property
    def emphasis(self) -> Vector:
        """The diagonal of M: ξ or, if emphatic, λξ + (1 − λ) times the mean follow-on trace."""
        xi = self.problem.xi
        if not self.emphatic:
            return xi
        if self.behaviour.steps:
            follow_on = self.behaviour.follow_ons[0] / self.behaviour.visits[0].sum()
        else:
            follow_on = self.problem.solve(xi, self.problem.discount, transpose=True)
        # The follow-on trace is at least ξ, and only visited pairs are ever updated.
        return np.asarray(xi + (1 - self.trace) * np.maximum(follow_on - xi, 0.0) * (xi > 0))

    @cached_property
    def reward(self) -> Vector:
        reward = self.problem.reward
        return reward + self.problem.discount * self._ahead(reward) if self.trace else reward

    def step(self, features: Matrix) -> Matrix:
        """Return Φ′."""
        following = self.problem.step(features)
        if self.trace:
            following -= self._ahead(features - self.problem.discount * following)
        return following

    def terms(self, features: Matrix, next_features: Matrix) -> Matrix:
        """Return magnitudes that, times the rounding unit, bound the error in Φ′.

        For PΦ they are P|Φ|, which exceeds |PΦ| where terms cancel. With a trace, the rounding in
        the sum over later steps is treated as a backward error in its right side.
        """
        terms = self.problem.step(abs(features))
        if self.trace:
            later = 2 * (terms + np.abs(next_features))
            sides = np.abs(features) + terms + later
            terms += later + np.sqrt(self._depth or 1) * self._ahead(sides)
        return terms

    @cached_property
    def _depth(self) -> int | None:
        steps = self.behaviour.steps
        return steps and _reach(self.problem.discount * self.trace, steps)

    @cached_property
    def _carrier(self) -> Problem:
        return self.behaviour.carrier(self.truncated)

    def _ahead(self, functions: Array) -> Array:
        """Return λ Σₖ wₖ₊₁ (γλC)ᵏ C f, for functions f of shape (n,) or (n, d)."""
        carrier, decay = self._carrier, self.problem.discount * self.trace
        term = self.trace * carrier.step(functions)
        if self._depth is None:
            return carrier.solve(term, decay)
        total, whole = np.zeros_like(term), self._mass(0)
        for k in range(1, self._depth):
            share = np.divide(self._mass(k), whole, out=np.zeros_like(whole), where=whole > 0)
            total += (share * term.T).T
            term = decay * carrier.step(term)
        return total

    def _mass(self, steps_left: int) -> Vector:
        """Return the weight of the updates whose episode has at least so many steps to go."""
        visits: Vector = self.behaviour.visits[steps_left]
        if not self.emphatic:
            return visits
        follow_on: Vector = self.behaviour.follow_ons[steps_left]
        return self.trace * visits + (1 - self.trace) * follow_on


def priorities(problem: Problem, *, of_states: bool = False) -> Vector:
    """Return a priority for each pair, (n,), under which TD(0) is stable for any features.

    Replay each transition in proportion to its pair's priority m/ξ, for m = (I − γPᵀ)⁻¹ξ, and do
    not correct for that with importance weights. The fixed point is that of emphatic TD. A pair
    without data has the priority 0. The matrix diag(m)(I − γP) has no positive entry off its
    diagonal, its rows have non-negative sums, and its columns sum to ξ, so A is positive definite.

    For features of states, set `of_states`. Then m is over states, all of a state's actions share
    one priority, and the ratios π/μ stay as they are.

    Raises `InputError` if the target policy leads to a pair that the data never visit.
    """
    if not isinstance(problem, Problem):
        raise InputError("priorities need a model or a tabular log. Give load_problem's result.")
    backup = Backup(Behaviour(replace(problem, horizon=None), of_states), emphatic=True)
    if backup.obstacle:
        raise InputError(f"no priorities: {backup.obstacle} More data is needed there.")
    xi = backup.problem.xi
    ratios = np.divide(backup.emphasis, xi, out=np.zeros_like(xi), where=xi > 0)
    return np.repeat(ratios, problem.size // len(ratios))


def prioritised(problem: Problem, priority: ArrayLike) -> Problem:
    """Return the problem whose ξ is in proportion to the old one times the priorities."""
    given = numbers(priority, "priority").astype(np.float64)
    if given.shape not in ((problem.size,), problem.policy.shape):
        raise InputError(
            f"priority has shape {given.shape}, but {problem.name} has {problem.size:,} pairs. "
            "Give one number for each."
        )
    if len(bad := np.flatnonzero(~(np.isfinite(given) & (given >= 0)))):
        raise InputError(
            f"priority is {given.flat[bad[0]]} at {problem.describe(int(bad[0]))}. It must be "
            "finite and not negative."
        )
    if not (weights := problem.xi * given.ravel()).any():
        raise InputError("priority is 0 on every visited pair, so nothing would be replayed.")
    return replace(problem, xi=weights / weights.sum(), horizon=None)
