"""Fresh batches, drawn as counts of the distinct transitions, so that their size costs nothing."""

from dataclasses import dataclass

import numpy as np

from stablerep.arrays import Sparse, Vector
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import outcomes


@dataclass(frozen=True, eq=False)
class Batches:
    problem: Problem
    table: Log  # every possible transition, with its chance

    @classmethod
    def of(cls, problem: Problem, successors: Sparse | None = None) -> "Batches":
        """Transitions lead to states or, with P as `successors`, to pairs."""
        return cls(problem, outcomes(problem, successors))

    def draw(self, size: int, rng: np.random.Generator) -> Vector:
        """Return each transition's share of a new batch."""
        return rng.multinomial(size, self.table.counts) / size

    def td_errors(self, values: Vector, next_values: Vector) -> Vector:
        """Return each transition's r + γv′ − v. After an episode ends, v′ is 0."""
        targets = self.problem.discount * np.append(next_values, 0.0)[self.table.next_states]
        return np.asarray(self.table.rewards + targets - values[self.table.pairs])

    def by_pair(self, terms: Vector) -> Vector:
        """Sum one term for each transition over the pairs that they leave."""
        return np.asarray(np.bincount(self.table.pairs, terms, self.problem.size))
