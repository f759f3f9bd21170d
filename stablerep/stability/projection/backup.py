"""What the expected update of a TD method bootstraps from, and how it weights each pair.

In expectation, traces and emphasis are TD(0) with other weights M, next features Φ′ and rewards r̄.
The update is b − Aθ, for A = ΦᵀM(Φ − γΦ′) and b = ΦᵀMr̄ (Sutton, Mahmood and White, 2016).

A pair's update includes the TD error k steps later, with the weight wₖ(γλC)ᵏ. Here C is P unless
the ratios are truncated, and wₖ is the share of the pair's updates whose episode has k more steps
to go. If the episodes are not known, we assume that traces are never cut, so every wₖ is 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.problems.problem import Problem
from stablerep.stability.projection.behaviour import Behaviour, lacking, reach, unreached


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
            return lacking(behaviour.pairs, untaken, "importance ratios need the data to take")
        if self.truncated or not (self.trace or self.emphatic):
            return ""
        missing = unreached(self.problem)
        if behaviour.steps:  # then a trace ends before a state that no episode acts in
            missing &= untaken.reshape(len(missing), -1).any(axis=1)
        return lacking(self.problem, missing, f"{what} the data to visit")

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
        return steps and reach(self.problem.discount * self.trace, steps)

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
