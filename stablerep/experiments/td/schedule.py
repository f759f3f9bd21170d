"""A step and a batch for sampled TD(0) that suit the features, whatever their scale."""

import numpy as np

from stablerep.arrays import Matrix
from stablerep.problems.problem import Problem
from stablerep.projection.model import iteration_matrix

NOISE_RATIO = 10
LARGEST_BATCH = 10**15


def suited(problem: Problem, features: Matrix, step_size: float | None) -> tuple[float, int]:
    """Return a step η, unless one is given, and a batch B for it.

    η = ½ min(1/max|λ|, Re λ/|λ|²), over the eigenvalues of A and those with Re λ > 0. No decaying
    mode then overshoots, so the step cannot make a stable basis diverge, or save an unstable one.

    Sampling adds at most η²V/B of the squared error to each update, where
    V = 2 E ‖φ‖²(‖φ‖² + ‖φ′‖²) ≥ E ‖φ(φ − γφ′)ᵀ‖². B = 10ηV/|margin| holds that to a tenth of
    η|margin|, the rate of the deciding mode.
    """
    values = np.linalg.eigvals(iteration_matrix(problem, features))
    decaying, squares = values[values.real > 0], (features**2).sum(axis=1)
    fastest = np.max(np.abs(decaying) / decaying.real * np.abs(decaying), initial=0)
    step_size = step_size or 0.5 / (max(fastest, np.abs(values).max()) or 1.0)
    noise = NOISE_RATIO * step_size * 2 * problem.xi @ (squares * (squares + problem.step(squares)))
    rate = max(abs(values.real.min()), noise / LARGEST_BATCH)
    return float(step_size), min(int(np.ceil(noise / rate)), LARGEST_BATCH) if noise else 1
