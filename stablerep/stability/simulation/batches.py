"""Fresh batches, drawn as a count for each distinct transition, so that large ones are cheap."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import outcomes
from stablerep.stability.simulation.trial import Schedule

SORTED = 8  # up to so many draws per transition, sorting them is faster than a multinomial draw


@dataclass(frozen=True, eq=False)
class Batches:
    problem: Problem
    table: Log  # every possible transition, with its chance

    @classmethod
    def of(cls, problem: Problem, to_states: bool) -> "Batches":
        """Transitions lead to states, or else to pairs whose action is drawn from π."""
        successors = problem.transitions if to_states else problem.transitions @ problem.choices
        return cls(problem, outcomes(problem, successors))

    def draws(self, schedule: Schedule, rng: np.random.Generator) -> Iterator[Vector]:
        """Yield each transition's share of one batch after another."""
        size, chances = schedule.batch, self.table.counts
        while size > SORTED * len(chances):
            yield rng.multinomial(size, chances) / size
        edges = np.concatenate([[0.0], chances.cumsum()[:-1], [1.0]])
        while True:
            passed = np.sort(rng.random(size)).searchsorted(edges)
            yield (passed[1:] - passed[:-1]) / size

    def features(self, features: Matrix) -> tuple[Matrix, Matrix]:
        """Return φ and φ′ of transitions to states. φ′ is the mean under π, and at an end 0."""
        following = np.vstack([self.problem.choices @ features, np.zeros(features.shape[1])])
        return features[self.table.pairs], following[self.table.next_states]

    def td_errors(self, values: Vector, next_values: Vector) -> Vector:
        """Return each transition's r + γv′ − v, given the values v of pairs and v′ after them."""
        targets = self.problem.discount * np.append(next_values, 0.0)[self.table.next_states]
        return np.asarray(self.table.rewards + targets - values[self.table.pairs])

    def by_pair(self, terms: Vector) -> Vector:
        """Sum one term for each transition over the pairs that they leave."""
        return np.asarray(np.bincount(self.table.pairs, terms, self.problem.size))
