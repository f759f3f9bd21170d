"""What the expected update of a TD method bootstraps from, and how it weights each pair.

With importance ratios the update is b − Aθ, for A = ΦᵀM(I − γλP)⁻¹(I − γP)Φ = ΦᵀM(Φ − γΦ′) and
b = ΦᵀM(I − γλP)⁻¹r. So traces and emphasis are TD(0) with other next features,
Φ′ = (1 − λ)(I − γλP)⁻¹PΦ, and other weights M (Sutton, Mahmood and White, 2016).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stablerep.arrays import Array, Matrix, Vector
from stablerep.problems.problem import Problem
from stablerep.tolerances import rounding


@dataclass(frozen=True, eq=False)
class Backup:
    problem: Problem
    trace: float = 0.0  # λ
    emphatic: bool = False

    @cached_property
    def emphasis(self) -> Vector:
        """The diagonal of M: ξ or, if emphatic, λξ + (1 − λ)(I − γPᵀ)⁻¹ξ."""
        xi = self.problem.xi
        if not self.emphatic:
            return xi
        follow_on = self.problem.solve(xi, self.problem.discount, transpose=True)
        # The follow-on trace is at least ξ, and only visited pairs are ever updated.
        return xi + (1 - self.trace) * np.maximum(follow_on - xi, 0.0) * (xi > 0)

    @cached_property
    def reward(self) -> Vector:
        return self._traced(self.problem.reward)

    def step(self, features: Matrix) -> Matrix:
        """Return Φ′."""
        return self._traced((1 - self.trace) * self.problem.step(features))

    def terms(self, features: Matrix, next_features: Matrix) -> Matrix:
        """Return sizes to which the error in each entry of Φ′ is what rounding is to a sum.

        For PΦ they are P|Φ|, which is the larger where terms cancel. The error of a solve is
        (I − γλP)⁻¹ times its residual, whichever solver was used.
        """
        problem, decay = self.problem, self.problem.discount * self.trace
        terms = (1 - self.trace) * problem.step(abs(features))
        if decay:
            residual = problem.step((1 - self.trace) * features + decay * next_features)
            terms += np.abs(residual - next_features) / rounding(problem.size)
            terms += np.abs(next_features) + decay * problem.step(np.abs(next_features))
        return self._traced(terms)

    def _traced(self, functions: Array) -> Array:
        decay = self.problem.discount * self.trace
        return self.problem.solve(functions, decay) if decay else functions
