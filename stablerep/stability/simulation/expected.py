"""Expected updates that are linear in θ, run from every start at once by repeated squaring."""

import numpy as np

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.geometry import inner
from stablerep.stability.projection.model import iteration_matrix
from stablerep.stability.simulation.trial import Outcome, Trajectory, Trial

# Definition 3.1 asks for some step size that converges. These are tried, in units of 1/‖A‖.
STEP_SIZES = tuple(100.0**-k for k in range(7))
# Once kη‖A‖ passes this, the rounding in A could by itself make the iterates grow.
HORIZON = 1e13
# These are far from 1, since a stable non-normal system can grow by many orders before it decays.
EXPECTED_CONVERGED, EXPECTED_DIVERGED = 1e-10, 1e20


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
