"""Emphatic TD(λ), which reweights the updates (Sutton, Mahmood and White, 2016).

M(I − γλP)⁻¹(I − γP) has no positive entry off its diagonal, its rows have non-negative sums, and
its columns sum to ξ. So it is positive definite on the visited pairs, and any features are stable.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stablerep.algorithms.base import Algorithm, Finding
from stablerep.algorithms.td import trace_parameter
from stablerep.arrays import Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.projection.project import System, reproject
from stablerep.simulation import streams
from stablerep.simulation.trial import Schedule, Trial

EVIDENCE = (
    "emphasis makes A positive definite for any features, though the variance of sampled updates "
    "can be unbounded, which an expected update does not show."
)


@dataclass(frozen=True)
class Emphatic(Algorithm):
    trace: float = trace_parameter()

    name = "emphatic"
    label = "Emphatic TD({trace:g})"
    scope = "expected updates on fixed features; not their variance, Adam or a moving network."

    @property
    def batch(self) -> Literal["streams"]:
        return "streams"

    def judge(self, system: System) -> Finding:
        if (own := reproject(system, self.trace, emphatic=True)).obstacle:
            return Finding(self.name, Verdict.UNDECIDED, own.obstacle)
        return Finding(self.name, Verdict.STABLE, EVIDENCE, own.margin, own.relative_error)

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        return streams.mean_update(trial, self.trace, emphatic=True)

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        return streams.iterates(trial, theta, schedule, rng, self.trace, emphatic=True)
