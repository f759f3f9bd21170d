"""Project features under a problem's own P and ξ."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.arrays import Array, Mask, Matrix, numbers, precision_of, require_finite
from stablerep.exceptions import InputError
from stablerep.linalg.geometry import inner
from stablerep.problems.problem import Problem
from stablerep.projection.backup import Backup
from stablerep.projection.projection import ModelSource, Projection
from stablerep.projection.svd import svd_of_rows
from stablerep.tolerances import rounding

PAIRS_NAMED = 3


def project_model(problem: Problem, phi: ArrayLike, rank_tol: float | None = None) -> Projection:
    """Project features of pairs (n, d), for Q, or of states (S, d), for V."""
    features = fit_rows(problem, phi).copy()
    if len(features) == problem.size:
        return _project(ModelSource(Backup(problem), features), rank_tol, "")
    # With importance ratios, TD for V is TD on the chain of states, if every ratio exists.
    visits = problem.xi.reshape(problem.policy.shape)
    untaken = (visits == 0) & (problem.policy > 0) & visits.any(axis=1, keepdims=True)
    obstacle = _obstacle(problem, untaken.ravel(), "importance ratios need the data to take")
    chain = Problem(
        problem.chain,
        np.ones((len(visits), 1)),
        problem.choices @ problem.reward,
        visits.sum(axis=1),
        problem.discount,
        problem.states,
        np.arange(1),
        problem.name,
    )
    return _project(ModelSource(Backup(chain), features, of_states=True), rank_tol, obstacle)


def reproject(projection: Projection, trace: float, emphatic: bool = False) -> Projection:
    """Return the projection of the same features for TD(λ), or for emphatic TD(λ)."""
    if not (trace or emphatic):
        return projection
    model, what = projection.modelled, "emphasis needs" if emphatic else "traces need"
    problem, visited = model.problem, model.problem.xi > 0
    reached = (visited @ problem.transitions @ problem.choices > 0) & ~visited
    obstacle = projection.obstacle or _obstacle(problem, reached, f"{what} the data to visit")
    source = replace(model, backup=Backup(problem, trace, emphatic))
    return _project(source, projection.rank_tol, obstacle)


def _project(source: ModelSource, rank_tol: float | None, obstacle: str) -> Projection:
    features, backup, problem = source.features.astype(np.float64), source.backup, source.problem
    parts = backup.emphasis, features, backup.step(features), backup.reward
    svd = svd_of_rows(*parts, problem.size, precision_of(source.features.dtype))
    terms = backup.terms(*parts[1:3])[:, svd.live] / svd.scales
    sizes = np.sqrt(backup.emphasis @ terms**2)
    svd = replace(svd, closed=not unvisited_share(problem), next_sizes=sizes)
    return Projection(source, svd, problem.discount, rank_tol, obstacle)


def _obstacle(problem: Problem, missing: Mask, needs: str) -> str:
    """Name the pairs without which the formulas would weight updates that no sample makes."""
    if not len(pairs := np.flatnonzero(missing)):
        return ""
    named = "; ".join(problem.describe(int(pair)) for pair in pairs[:PAIRS_NAMED])
    more = f"; and {len(pairs) - PAIRS_NAMED:,} more" if len(pairs) > PAIRS_NAMED else ""
    return f"{needs} whatever the target policy leads to, but there are none on {named}{more}."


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
    """Return features as (n, d) or else (S, d), in their dtype, less the rows of dropped states."""
    features = numbers(phi, "phi")
    given, actions = features.shape, len(problem.actions)
    if features.ndim == 1:
        features = features[:, None]
    elif features.ndim == 3 and given[1] == actions:
        features = features.reshape(given[0] * actions, given[2])
    everywhere = np.ones(len(problem.states), dtype=bool)
    kept = everywhere if problem.kept is None else problem.kept
    # By their number of rows. Where two are as long, the later reading wins.
    readings = {len(kept): kept, len(everywhere): everywhere} if len(given) < 3 else {}
    readings |= {len(k) * actions: np.repeat(k, actions) for k in (kept, everywhere)}
    transposed = len(given) == 2 and given[1] == problem.size != given[0]
    if features.ndim != 2 or len(features) not in readings or not features.size:
        hint = " It looks transposed." if transposed else ""
        raise InputError(
            f"phi has shape {given}, but {problem.name} has {problem.size:,} pairs "
            f"({len(problem.states):,} states × {actions} actions). Give it one row per pair, in "
            f"the order s·A + a, or one per state, and at least one column.{hint}"
        )
    if not (rows := readings[len(features)]).all():
        features = features[rows]
    limits.require("columns of phi", features.shape[1], limits.COLUMNS, "Use fewer features.")
    require_finite(features, "phi")
    return features
