"""Project features under a problem's own P and ξ."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.arrays import Array, Matrix, numbers, precision_of, require_finite
from stablerep.exceptions import InputError
from stablerep.linalg.geometry import inner
from stablerep.problems.problem import Problem
from stablerep.projection.projection import ModelSource, Projection
from stablerep.projection.svd import svd_of_rows
from stablerep.tolerances import rounding


def project_model(problem: Problem, phi: ArrayLike, rank_tol: float | None = None) -> Projection:
    given = fit_rows(problem, phi)
    features, xi = given.astype(np.float64, copy=False), problem.xi
    parts = features, problem.step(features), problem.reward
    svd = svd_of_rows(xi, *parts, problem.size, precision_of(given.dtype))
    # PΦ is rounded relative to P|Φ|, which is the larger where its terms cancel.
    terms = problem.step(np.abs(features[:, svd.live]) / svd.scales)
    svd = replace(svd, closed=not unvisited_share(problem), next_sizes=np.sqrt(xi @ terms**2))
    return Projection(ModelSource(problem, given.copy()), svd, problem.discount, rank_tol)


def unvisited_share(problem: Problem) -> float:
    """Return the chance that the next pair is one that the data never visit."""
    return float(problem.xi @ problem.step(np.where(problem.xi > 0, 0.0, 1.0)))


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


def fit_rows(problem: Problem, phi: ArrayLike) -> Array:
    """Return features as (n, d), in their own dtype, without the rows of any dropped states."""
    features = numbers(phi, "phi")
    given, actions = features.shape, len(problem.actions)
    if features.ndim == 1:
        features = features[:, None]
    elif features.ndim == 3 and given[1] == actions:
        features = features.reshape(given[0] * actions, given[2])
    if (
        features.ndim == 2
        and problem.kept is not None
        and len(features) == problem.kept.size * actions
    ):
        features = features[np.repeat(problem.kept, actions)]
    if features.ndim != 2 or len(features) != problem.size or not features.size:
        hint = " It looks transposed." if given[-1:] == (problem.size,) else ""
        raise InputError(
            f"phi has shape {given}, but {problem.name} has {problem.size:,} pairs "
            f"({len(problem.states):,} states × {actions} actions). Give it one row per pair, in "
            f"the order s·A + a, and at least one column.{hint}"
        )
    limits.require("columns of phi", features.shape[1], limits.COLUMNS, "Use fewer features.")
    require_finite(features, "phi")
    return features
