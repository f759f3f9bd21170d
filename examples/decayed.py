"""TD(0) with weight decay w, which is stable exactly when Spec(A + wI) ⊂ ℂ₊."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.inertia import Stability, judge
from stablerep.stability.algorithms.base import Algorithm, Finding, parameter
from stablerep.stability.projection.operator import ProjectedOperator
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.trial import Schedule, Trial


@dataclass(frozen=True)
class Decayed(Algorithm):
    decay: float = parameter(0.0, lambda w: 0 <= w < np.inf, "a number, at least 0")

    name = "decayed"
    label = "Decayed TD({decay:g})"
    scope = "plain SGD with weight decay, on fixed features."

    def judge(self, system: System) -> Finding:
        def stability(operator: ProjectedOperator) -> Stability:
            shifted = operator.given.matrix + self.decay * np.eye(operator.rank)
            return judge(shifted, operator.given_error)

        projection = narrow(system)
        verdict = projection.verdict(lambda operator: stability(operator).verdict)
        margin = projection.measure(lambda own: stability(own.operator).margin)
        evidence = projection.obstacle or "this follows from the eigenvalues of A + wI."
        return Finding(self.name, verdict, evidence, margin)

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        matrix, vector = super().mean_update(trial)  # those of TD(0)
        return matrix + self.decay * np.eye(len(matrix)), vector

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        batches = Batches.of(trial.problem, to_states=False)
        for shares in batches.draws(schedule, rng):
            values = trial.features @ theta
            errors = batches.by_pair(shares * batches.td_errors(values, values))
            theta = theta + schedule.step_size * (errors @ trial.features - self.decay * theta)
            yield theta
