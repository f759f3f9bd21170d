"""TD(λ): stable for some step size exactly when Spec(A) ⊂ ℂ₊ (Proposition 3.1)."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from stablerep.algorithms.base import Algorithm, Finding, parameter
from stablerep.arrays import Matrix, Vector
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Stability, Verdict, judge
from stablerep.problems.problem import Problem
from stablerep.projection.model import ModelSource, iteration_error, iteration_matrix
from stablerep.projection.operator import given
from stablerep.projection.project import System, project_model, reproject
from stablerep.projection.projection import EVIDENCE
from stablerep.simulation import streams
from stablerep.simulation.batches import Batches
from stablerep.simulation.expected import td_update
from stablerep.simulation.trial import Schedule, Trial

NOISE_RATIO = 10
LARGEST_BATCH = 10**15


def trace_parameter() -> Any:
    return parameter(0.0, lambda trace: 0 <= trace <= 1, "a number λ in [0, 1]")


@dataclass(frozen=True)
class TD(Algorithm):
    trace: float = trace_parameter()

    name = "td"
    label = "TD({trace:g})"
    scope = "expected updates on fixed features; not Adam, max-backups or a moving network."

    @property
    def can_wait(self) -> bool:
        return not self.trace

    @property
    def batch(self) -> Literal["step", "streams"]:
        return "streams" if self.trace else "step"

    @property
    def draws(self) -> int:
        return 1 if self.trace else 8  # which gives the paper's claim over 40 runs

    def judge(self, system: System) -> Finding:
        own = reproject(system, self.trace) if self.trace else system
        error = own.measure(attrgetter("relative_error"))
        return Finding(self.name, own.verdict(given), own.evidence, own.margin, error, own.witness)

    def judge_nested(
        self, problem: Problem, features: Matrix, basis: Matrix, ranks: Iterable[int]
    ) -> dict[int, Finding]:
        if self.trace:
            return super().judge_nested(problem, features, basis, ranks)
        found = nested_stability(problem, features, ranks)
        errors = ModelSource.of(problem, basis).nested_errors(basis, found)
        return {
            k: Finding(self.name, own.verdict, EVIDENCE[own.verdict], own.margin, errors[k])
            for k, own in found.items()
        }

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        return streams.mean_update(trial, self.trace) if self.trace else td_update(trial)

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        if self.trace:
            yield from streams.iterates(trial, theta, schedule, rng, self.trace)
        batches = Batches.of(trial.problem, trial.problem.transitions @ trial.problem.choices)
        while True:
            values, shares = trial.features @ theta, batches.draw(schedule.batch, rng)
            errors = batches.by_pair(shares * batches.td_errors(values, values))
            yield (theta := theta + schedule.step_size * (errors @ trial.features))

    def suited(self, trial: Trial, step_size: float | None) -> tuple[float, int]:
        """η = ½ min(1/max|λ|, Re λ/|λ|²), over the eigenvalues of A and those with Re λ > 0.

        No decaying mode then overshoots, so the step cannot make a stable basis diverge, or save
        an unstable one. Sampling adds at most η²V/B of the squared error to each update, where
        V = 2 E ‖φ‖²(‖φ‖² + ‖φ′‖²). B = 10ηV/|margin| holds that to a tenth of the deciding rate.
        """
        if self.trace:
            return super().suited(trial, step_size)
        problem, features = trial.problem, trial.features
        values = np.linalg.eigvals(iteration_matrix(problem, features))
        decaying, squares = values[values.real > 0], (features**2).sum(axis=1)
        fastest = np.max(np.abs(decaying) / decaying.real * np.abs(decaying), initial=0)
        step_size = step_size or 0.5 / (max(fastest, np.abs(values).max()) or 1.0)
        variance = 2 * problem.xi @ (squares * (squares + problem.step(squares)))
        noise = NOISE_RATIO * step_size * variance
        rate = max(abs(values.real.min()), noise / LARGEST_BATCH)
        return float(step_size), min(int(np.ceil(noise / rate)), LARGEST_BATCH) if noise else 1


def nested_stability(
    problem: Problem, features: Matrix, ranks: Iterable[int]
) -> dict[int, Stability]:
    """Judge TD(0) on the first k columns for each k.

    Their A is the leading block of the whole one, so one product serves every k. As with sums of
    data, the product holds half the digits, and what it leaves undecided is projected in full.
    """
    matrix, error = iteration_matrix(problem, features), iteration_error(problem, features)
    found = {k: judge(matrix[:k, :k], error[:k, :k]) for k in ranks}
    for k in [k for k, stability in found.items() if stability.verdict is Verdict.UNDECIDED]:
        with suppress(InputError):  # columns outside the range of float64 stay undecided
            projection = project_model(problem, features[:, :k])
            if projection.verdict(given) is not Verdict.UNDECIDED:
                found[k] = projection.operator.given
    return found
