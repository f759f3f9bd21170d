"""An update z ← z + η(b̂ − Âz), whose Â is the mean of independent matrices Aₓ."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from stablerep.linalg.arrays import Features, Matrix, Vector
from stablerep.stability.projection.operator import ProjectedOperator

# From rows φ and φ′ to a (push, probe) for each block of z. A push is itself a list of blocks.
Terms: TypeAlias = Callable[[Features, Features], Sequence[tuple[list[Features], Features]]]


@dataclass(frozen=True, eq=False)
class OneStep:
    """z is θ on the operator's row space, and then any further blocks of that size.

    Each transition has Aₓz = Σᵢ pushᵢ (probeᵢ · zᵢ) + decay · z, and bₓ = push₀ · r.
    """

    operator: ProjectedOperator
    matrix: Matrix  # A, the mean of Aₓ
    error: Matrix  # bounds its rounding
    terms: Terms
    decay: float = 0.0

    @property
    def blocks(self) -> int:
        return len(self.matrix) // self.operator.rank

    @property
    def fixed_point(self) -> Vector:
        """The θ of TD(0) with this decay, or 0 without rewards. The other blocks settle at 0."""
        operator = self.operator
        if operator.projected_reward is None:
            return np.zeros(operator.rank)
        matrix = self.matrix[: operator.rank, : operator.rank]
        return np.asarray(np.linalg.solve(matrix, operator.triangle @ operator.projected_reward))

    @property
    def decay_limit(self) -> float:
        """The step from which decay alone makes the weights outside the row space diverge.

        Each update multiplies them by 1 − η·decay. Rounding puts some there even from θ = 0.
        """
        dimension, rank = self.operator.row_space.shape
        return 2 / self.decay if self.decay and rank < dimension else math.inf

    def decayed(self, decay: float) -> "OneStep":
        """Return the same update with weight decay."""
        return replace(self, matrix=self.matrix + decay * np.eye(len(self.matrix)), decay=decay)
