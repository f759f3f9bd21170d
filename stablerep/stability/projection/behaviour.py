"""How a problem's data were collected, on which the expected traces and emphasis depend."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from stablerep import limits
from stablerep.linalg.arrays import Mask, Matrix, Vector
from stablerep.linalg.perron import perron_root
from stablerep.linalg.tolerances import EPS, TIE
from stablerep.problems.planning import choice_matrix
from stablerep.problems.problem import Problem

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
        depth = reach(self.pairs.discount, self.pairs.horizon or 0)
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


def reach(decay: float, most: int) -> int:
    """Return how many terms of Σ decayᵏ matter to rounding, up to `most`."""
    if not 0 < decay < 1:
        return most if decay else 1
    return min(most, 1 + int(np.ceil(np.log(EPS * (1 - decay)) / np.log(decay))))


def unreached(problem: Problem) -> Mask:
    """Return the pairs that π leads to from the data, but that the data never visit."""
    visited = problem.xi > 0
    return np.asarray((visited @ problem.transitions @ problem.choices > 0) & ~visited)


def lacking(problem: Problem, missing: Mask, needs: str) -> str:
    """Return a message that names the missing pairs, or "" if there are none."""
    if not len(pairs := np.flatnonzero(missing)):
        return ""
    named = "; ".join(problem.describe(int(pair)) for pair in pairs[:PAIRS_NAMED])
    more = f"; and {len(pairs) - PAIRS_NAMED:,} more" if len(pairs) > PAIRS_NAMED else ""
    return f"{needs} whatever the target policy leads to, but the data miss {named}{more}."
