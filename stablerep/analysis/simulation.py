"""Run TD(0), and say what happened from the iterates alone. No eigenvalue is computed here."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from stablerep.arrays import Matrix, Vector
from stablerep.linalg.geometry import inner, norm
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import outcomes
from stablerep.projection.model import iteration_matrix


class Outcome(StrEnum):
    CONVERGED = "converged"
    DIVERGED = "diverged"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    step_size: float
    updates: Vector  # how many had been made at each point of the curve
    distances: Vector  # to the fixed point, relative to the start


# Definition 3.1 asks for some step size that converges. These are tried, in units of 1/‖A‖.
STEP_SIZES = tuple(100.0**-k for k in range(7))
# Past this many units of 1/‖A‖, the rounding in A could by itself make the iterates grow.
HORIZON = 1e13
# A stable non-normal system can grow by orders of magnitude before it decays, but not by these.
EXPECTED_CONVERGED, EXPECTED_DIVERGED = 1e-10, 1e20
# A constant step leaves sampled TD a noise floor, so "converged" is a large and lasting fall.
SAMPLED_CONVERGED, SAMPLED_DIVERGED = 0.05, 1e12
CURVE_POINTS = 200


def expected_td(matrix: Matrix) -> Run:
    """Run Equation 1 from every start at once: θ_k − θ* = (I − ηA)ᵏ (θ₀ − θ*).

    It has converged if some step size does, and diverged if even the smallest does. The run that
    is returned has the largest step size with that outcome.
    """
    scale = float(np.linalg.norm(matrix, 2)) or 1.0
    runs = []
    for step in STEP_SIZES:
        runs.append(_by_squaring(matrix, step / scale, HORIZON / step))
        if runs[-1].outcome is Outcome.CONVERGED:
            break
    return next(run for run in runs if run.outcome is runs[-1].outcome)


def _by_squaring(matrix: Matrix, step_size: float, most: float) -> Run:
    # Holding E = (I − ηA)ᵏ − I, and squaring it as 2E + E², keeps the digits of a tiny ηA.
    change, identity = -step_size * matrix, np.eye(len(matrix))
    distances, outcome = [], Outcome.INCONCLUSIVE
    for _ in range(int(np.log2(most)) + 1):
        distances.append(float(np.linalg.norm(identity + change) / np.sqrt(len(matrix))))
        if not EXPECTED_CONVERGED < distances[-1] < EXPECTED_DIVERGED:
            outcome = Outcome.CONVERGED if distances[-1] < 1 else Outcome.DIVERGED
            break
        change = 2 * change + change @ change
    return Run(outcome, step_size, np.exp2(np.arange(len(distances))), np.array(distances))


def sampled_td(
    problem: Problem,
    features: Matrix,
    start: Vector,
    step_size: float,
    batch: int,
    updates: int,
    rng: np.random.Generator,
) -> Run:
    """Run TD(0) on fresh batches of (s, a, r, s′, a′), tracking ‖Φθ − Φθ*‖_Ξ.

    A batch is drawn as counts of the distinct transitions, so its size costs nothing.
    """
    weights, size = problem.xi, problem.size
    table = outcomes(problem, problem.transitions @ problem.choices)
    matrix, target = iteration_matrix(problem, features), inner(weights, features, problem.reward)
    solution = features @ np.linalg.lstsq(matrix, target)[0]
    padded = np.vstack([features, np.zeros(features.shape[1])])  # the value after an episode ends
    theta, initial = start.copy(), norm(weights, features @ start - solution) or 1.0
    distances = [1.0]
    while len(distances) <= updates and distances[-1] < SAMPLED_DIVERGED:
        values = padded @ theta
        errors = table.rewards + problem.discount * values[table.next_states] - values[table.pairs]
        shares = rng.multinomial(batch, table.counts) / batch
        theta += step_size * (np.bincount(table.pairs, shares * errors, size) @ features)
        distances.append(norm(weights, features @ theta - solution) / initial)

    outcome = Outcome.INCONCLUSIVE
    if not distances[-1] < SAMPLED_DIVERGED:
        outcome = Outcome.DIVERGED
    elif max(distances[-(updates // 10 + 1) :]) < SAMPLED_CONVERGED:
        outcome = Outcome.CONVERGED
    points = np.unique(np.geomspace(1, len(distances) - 1, CURVE_POINTS).round().astype(np.intp))
    return Run(outcome, step_size, points.astype(np.float64), np.array(distances)[points])
