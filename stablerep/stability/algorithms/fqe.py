"""Fitted Q evaluation, which a target network approximates: stable exactly when ρ(γΠP) < 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stablerep.linalg.arrays import Vector
from stablerep.linalg.geometry import inner, weighted_qr
from stablerep.linalg.inertia import Verdict
from stablerep.stability.algorithms.base import Algorithm, Finding
from stablerep.stability.projection.operator import contracts
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.trial import HORIZON, Schedule, Trajectory, Trial, by_squaring


@dataclass(frozen=True)
class FittedQ(Algorithm):
    name = "fqe"
    label = "Fitted Q"
    scope = "exact least-squares fits on fixed features; not max-backups or a moving network."

    @property
    def batch(self) -> Literal["fit"]:
        return "fit"

    def judge(self, system: System) -> Finding:
        """The margin is 1 − ρ(γΠP). The fixed point is that of TD(0)."""
        if (projection := narrow(system)).obstacle:
            return Finding(self.name, Verdict.UNDECIDED, projection.obstacle)
        verdict, operator, witness = projection.verdict(contracts), projection.operator, None
        radius = float(np.abs(1 - operator.whitened.eigenvalues).max())
        if verdict is Verdict.UNSTABLE:
            values, vectors = np.linalg.eig(operator.induced)
            witness = (operator.transform @ vectors[:, np.abs(values).argmax()]).real
            witness /= np.linalg.norm(witness)
        evidence = f"each fit multiplies the slowest error by ρ(γΠP) = {radius:.6g}"
        evidence += ", but rounding could move that across 1." if verdict == "undecided" else "."
        return Finding(self.name, verdict, evidence, 1 - radius, projection.relative_error, witness)

    def expected(self, trial: Trial) -> Trajectory:
        """A fit depends on the span alone, so it is made and measured in an orthonormal basis."""
        problem = trial.problem
        basis = weighted_qr(problem.xi, trial.features)
        fit = inner(problem.xi, basis, problem.discount * problem.step(basis))
        return by_squaring(np.eye(len(fit)) - fit, 1.0, HORIZON)

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        """Each update is a whole least-squares fit. What a batch leaves open keeps its value."""
        batches = Batches.of(trial.problem, to_states=False)
        for shares in batches.draws(schedule, rng):
            values = trial.features @ theta
            errors = batches.by_pair(shares * batches.td_errors(values, values))
            seen = (visits := batches.by_pair(shares)) > 0
            root = np.sqrt(visits[seen])
            fit = np.linalg.lstsq(root[:, None] * trial.features[seen], errors[seen] / root)[0]
            yield (theta := theta + fit)

    def sampled(
        self, trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Trajectory:
        return super().sampled(trial, start, schedule._replace(step_size=1.0), rng)
