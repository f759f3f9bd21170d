"""Stability of expected TD(0) on features of full rank (Section 3)."""

from collections.abc import Iterable

import numpy as np

from stablerep.arrays import Matrix
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Stability, judge
from stablerep.problems.problem import Problem
from stablerep.tolerances import rounding


def iteration_matrix(problem: Problem, features: Matrix) -> Matrix:
    """Return A = Φᵀ Ξ (I − γP) Φ (Section 3.1), of shape (d, d) for features (n, d)."""
    differences = problem.step(features)
    differences *= -problem.discount
    differences += features
    differences *= problem.xi[:, None]
    return features.T @ differences


def iteration_error(problem: Problem, features: Matrix) -> Matrix:
    """Bound the rounding in each entry of A, by u · |Φ|ᵀ Ξ (I + γP) |Φ|."""
    sizes = np.abs(features)
    terms = problem.step(sizes)
    terms *= problem.discount
    terms += sizes
    return rounding(problem.size) * inner(problem.xi, sizes, terms)


def stability(problem: Problem, features: Matrix) -> Stability:
    """Judge the features as they are (Proposition 3.1)."""
    return judge(iteration_matrix(problem, features), iteration_error(problem, features))


def nested_stability(
    problem: Problem, features: Matrix, ranks: Iterable[int]
) -> dict[int, Stability]:
    """Judge the first k columns for each k. Their A is the leading block of the whole one."""
    matrix, error = iteration_matrix(problem, features), iteration_error(problem, features)
    return {k: judge(matrix[:k, :k], error[:k, :k]) for k in ranks}
