"""Q-learning: unstable with a verified witness, stable with a proof, and otherwise undecided."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stablerep.linalg.arrays import Vector
from stablerep.linalg.inertia import Verdict
from stablerep.stability.algorithms.base import Algorithm, Finding, Observed
from stablerep.stability.algorithms.q_learning import updates
from stablerep.stability.algorithms.q_learning.proofs import prove
from stablerep.stability.algorithms.q_learning.witness import search
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.simulation.trial import Schedule, Trajectory, Trial, watch


@dataclass(frozen=True)
class QLearning(Algorithm):
    name = "q-learning"
    label = "Q-learning"
    scope = "expected max-backups on fixed features and fixed data; not a target network or Adam."
    per_action = True

    def judge(self, system: System) -> Finding:
        """The margin is −c, for a witness θ with F(θ) = cθ. The target policy plays no part."""
        projection = narrow(system)
        if proof := prove(choices := projection.source.choices(), projection):
            return Finding(self.name, Verdict.STABLE, f"for every greedy policy, {proof}.")
        ray, growth, tried = search(choices, projection.operator)
        if ray is None:
            grown = int(np.sum(growth > 0))
            observed: Observed = (
                "mixed" if 0 < grown < len(growth) else "grew" if grown else "shrank"
            )
            evidence = (
                f"no proof applies, and no diverging ray was found (greedy policies tried: "
                f"{tried}). Of {len(growth)} expected runs from random starts, "
                f"{len(growth) - grown} shrank and {grown} grew, which is no proof."
            )
            return Finding(self.name, Verdict.UNDECIDED, evidence, observed=observed)
        far = "whatever the rewards" if ray.strict else "with no reward (some greedy actions tie)"
        evidence = (
            f"weights along the witness grow at rate {ray.rate:.6g}, so a start far enough along "
            f"it diverges {far}; a run from zero may still converge."
        )
        return Finding(self.name, Verdict.UNSTABLE, evidence, -ray.rate, None, ray.theta)

    def expected(self, trial: Trial) -> Trajectory:
        return updates.expected(trial)

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        return updates.iterates(trial, theta, schedule, rng)

    def sampled(
        self, trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Trajectory:
        """Start from the witness, if there is one."""
        start = start if trial.witness is None else trial.witness
        return watch(trial, start, 0 * start, self.iterates(trial, start, schedule, rng), schedule)
