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
    to_states: bool  # a transition leads to a state, and not to a pair whose action is drawn from π

    @classmethod
    def of(cls, problem: Problem, to_states: bool) -> "Batches":
        successors = problem.transitions if to_states else problem.transitions @ problem.choices
        return cls(problem, outcomes(problem, successors), to_states)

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
        """Return each transition's φ and φ′. In a state φ′ is the mean under π, and at an end 0."""
        following = self.problem.choices @ features if self.to_states else features
        following = np.vstack([following, np.zeros(features.shape[1])])
        return features[self.table.pairs], following[self.table.next_states]

    def td_errors(self, values: Vector, next_values: Vector) -> Vector:
        """Return each transition's r + γv′ − v, given the values v of pairs and v′ after them."""
        targets = self.problem.discount * np.append(next_values, 0.0)[self.table.next_states]
        return np.asarray(self.table.rewards + targets - values[self.table.pairs])

    def by_pair(self, terms: Vector) -> Vector:
        """Sum one term for each transition over the pairs that they leave."""
        return np.asarray(np.bincount(self.table.pairs, terms, self.problem.size))
