"""What a run is given, and how its outcome is read: from sampled iterates, or by squaring."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

import numpy as np

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.geometry import inner
from stablerep.problems.problem import Problem
from stablerep.stability.projection.model import iteration_matrix

# A constant step leaves sampled TD a noise floor, so "converged" is a large and lasting fall. A run
# of the predicted length ends near 0.15 of its first distance, in root mean square.
SAMPLED_CONVERGED, SAMPLED_DIVERGED = 0.25, 1e12
CURVE_POINTS = 200

# Definition 3.1 asks for some step size that converges. These are tried, in units of 1/‖A‖.
STEP_SIZES = tuple(100.0**-k for k in range(7))
# Once kη‖A‖ passes this, the rounding in A could by itself make the iterates grow.
HORIZON = 1e13
# These are far from 1, since a stable non-normal system can grow by many orders before it decays.
EXPECTED_CONVERGED, EXPECTED_DIVERGED = 1e-10, 1e20


class Outcome(StrEnum):
    CONVERGED = "converged"
    DIVERGED = "diverged"
    INCONCLUSIVE = "inconclusive"
    OVER_BUDGET = "over-budget"  # not run: it would need more updates than are allowed
    NO_STEP = "no-step"  # not run: because of rounding, no step size could be proved safe


NOT_RUN = Outcome.OVER_BUDGET, Outcome.NO_STEP
PREDICTED = {"stable": Outcome.CONVERGED, "unstable": Outcome.DIVERGED}  # by verdict


@dataclass(frozen=True)
class Trajectory:
    outcome: Outcome
    step_size: float
    updates: Vector  # how many had been made at each point of the curve
    distances: Vector  # to the fixed point, relative to the start

    @classmethod
    def of(cls, outcome: Outcome, step_size: float, distances: list[float]) -> "Trajectory":
        """Keep log-spaced points of the distances after 0, 1, 2, … updates."""
        spaced = np.geomspace(1, len(distances) - 1, CURVE_POINTS)
        points = np.unique(spaced.round().astype(np.intp))
        return cls(outcome, step_size, points.astype(np.float64), np.array(distances)[points])


@dataclass(frozen=True, eq=False)
class Trial:
    """Features to run an algorithm on. For an expected run, their columns are independent."""

    problem: Problem
    features: Matrix  # Φ, (n, d)
    witness: Vector | None = None  # starting weights from which the verdict predicts divergence

    def within(self, space: Matrix) -> "Trial":
        """Restrict the weights to the span of orthonormal columns (d, k), in their coordinates."""
        witness = None if self.witness is None else self.witness @ space
        return Trial(self.problem, self.features @ space, witness)


class Schedule(NamedTuple):
    step_size: float
    batch: int
    updates: int


def watch(
    trial: Trial, start: Vector, fixed: Array, iterates: Iterator[Vector], schedule: Schedule
) -> Trajectory:
    """Follow sampled iterates θ by ‖Φθ − Φθ*‖_Ξ, for the fixed point θ* of the expected update."""
    metric = np.linalg.qr(np.sqrt(trial.problem.xi)[:, None] * trial.features, mode="r")
    distances, initial = [1.0], math.hypot(*(metric @ (start - fixed)).tolist()) or 1.0
    for theta in islice(iterates, schedule.updates):
        distances.append(math.hypot(*(metric @ (theta - fixed)).tolist()) / initial)
        if not distances[-1] < SAMPLED_DIVERGED:
            return Trajectory.of(Outcome.DIVERGED, schedule.step_size, distances)
    last = np.array(distances[-(schedule.updates // 10 + 1) :])
    fallen = np.sqrt(np.mean(last**2)) < SAMPLED_CONVERGED
    outcome = Outcome.CONVERGED if fallen else Outcome.INCONCLUSIVE
    return Trajectory.of(outcome, schedule.step_size, distances)


def expected_td(matrix: Matrix) -> Trajectory:
    """Run Equation 1 from every start at once: θ_k − θ* = (I − ηA)ᵏ (θ₀ − θ*).

    It has converged if some step size does, and diverged if even the smallest does. The run that
    is returned has the largest step size with that outcome.
    """
    scale = float(np.linalg.norm(matrix, 2)) or 1.0
    runs = []
    for step in STEP_SIZES:
        runs.append(by_squaring(matrix, step / scale, HORIZON / step))
        if runs[-1].outcome is Outcome.CONVERGED:
            break
    return next(run for run in runs if run.outcome is runs[-1].outcome)


def td_update(trial: Trial) -> tuple[Matrix, Vector]:
    """Return the A and b of TD(0)."""
    problem, features = trial.problem, trial.features
    return iteration_matrix(problem, features), inner(problem.xi, features, problem.reward)


def by_squaring(matrix: Matrix, step_size: float, most: float) -> Trajectory:
    # Holding E = (I − ηA)ᵏ − I, and squaring it as 2E + E², keeps the digits of a tiny ηA.
    change, identity = -step_size * matrix, np.eye(len(matrix))
    distances, outcome = [], Outcome.INCONCLUSIVE
    for _ in range(int(np.log2(most)) + 1):
        distances.append(float(np.linalg.norm(identity + change) / np.sqrt(len(matrix))))
        if not EXPECTED_CONVERGED < distances[-1] < EXPECTED_DIVERGED:
            outcome = Outcome.CONVERGED if distances[-1] < 1 else Outcome.DIVERGED
            break
        change = 2 * change + change @ change
    return Trajectory(outcome, step_size, np.exp2(np.arange(len(distances))), np.array(distances))
