"""Project features under a problem's own P and ξ."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.arrays import (
    Features,
    Mask,
    Matrix,
    dense,
    precision_of,
    require_finite,
    sparse_or_numbers,
)
from stablerep.exceptions import InputError
from stablerep.linalg.geometry import inner
from stablerep.problems.chunks import RowTotals
from stablerep.problems.problem import Problem
from stablerep.projection.backup import Backup
from stablerep.projection.data import narrow
from stablerep.projection.moments import GramSums
from stablerep.projection.projection import ModelSource, Projection, checked_rank_tol
from stablerep.projection.sparse import SparseSums
from stablerep.projection.svd import FeatureSVD, svd_of_rows
from stablerep.projection.wide import WideSystem
from stablerep.tolerances import rounding

PAIRS_NAMED = 3
SUMMED_COLUMNS = 256  # up to here an SVD of the rows costs little more than what follows it
TOO_MANY_TO_RESOLVE = (
    "some sparse columns are nearly but not exactly dependent, which sums cannot resolve, and "
    "there are too many to make dense. Remove them."
)


def project_model(problem: Problem, phi: ArrayLike, rank_tol: float | None = None) -> Projection:
    """Project features of pairs (n, d), for Q, or of states (S, d), for V."""
    return narrow(project_any_width(problem, phi, rank_tol))


def project_any_width(
    problem: Problem, phi: ArrayLike, rank_tol: float | None
) -> Projection | WideSystem:
    checked_rank_tol(rank_tol)
    features = fit_rows(problem, phi).copy()
    if features.shape[0] == problem.size:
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
    features = dense(model.features, "a trace") if trace else model.features
    source = ModelSource(Backup(problem, trace, emphatic), features, model.of_states)
    return narrow(_project(source, projection.rank_tol, obstacle))


def _project(source: ModelSource, rank_tol: float | None, obstacle: str) -> Projection | WideSystem:
    """Try sums for sparse or many columns, as from data, and otherwise decompose the rows."""
    features, backup, problem = source.features.astype(np.float64), source.backup, source.problem
    next_features, precision = backup.step(features), precision_of(source.features.dtype)
    root = scipy.sparse.diags_array(np.sqrt(backup.emphasis))
    terms = root @ backup.terms(features, next_features)
    sizes, sparse = np.sqrt((terms * terms).sum(axis=0)), scipy.sparse.issparse(features)
    del terms

    def projected(svd: FeatureSVD) -> Projection:
        svd = replace(
            svd, closed=not unvisited_share(problem), next_sizes=sizes[svd.live] / svd.scales
        )
        return Projection(source, svd, problem.discount, rank_tol, obstacle)

    if sparse or features.shape[1] > SUMMED_COLUMNS:
        totals = RowTotals(1.0, problem.size, problem.size, precision)
        rows = root @ features, root @ next_features, root @ backup.reward
        sums = (SparseSums if sparse else GramSums).of(*rows, totals)
        if isinstance(sums, SparseSums) and features.shape[1] > limits.COLUMNS:
            return WideSystem(source, sums, problem.discount, obstacle, sizes)
        if (projection := projected(sums.svd())).sums_suffice():
            return projection
        if sparse and math.prod(features.shape) > limits.DENSIFIED_ENTRIES:
            return (
                projection
                if projection.svd.resolved
                else replace(projection, obstacle=TOO_MANY_TO_RESOLVE)
            )
    rows = dense(features, "phi"), dense(next_features, "phi"), backup.reward
    return projected(svd_of_rows(backup.emphasis, *rows, problem.size, precision))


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


def fit_rows(problem: Problem, phi: ArrayLike) -> Features:
    """Return features as (n, d) or else (S, d), in their dtype, less the rows of dropped states."""
    features = sparse_or_numbers(phi, "phi")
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
    # Features of states have rank S at most, so n columns of them are a mistake.
    mistaken = transposed and given[0] != len(kept) * actions
    if features.ndim != 2 or features.shape[0] not in readings or 0 in given or mistaken:
        hint = " It looks transposed." if transposed else ""
        raise InputError(
            f"phi has shape {given}, but {problem.name} has {problem.size:,} pairs "
            f"({len(problem.states):,} states × {actions} actions). Give it one row per pair, in "
            f"the order s·A + a, or one per state, and at least one column.{hint}"
        )
    if not (rows := readings[features.shape[0]]).all():
        features = features[rows]
    limits.require_columns(features.shape[1], scipy.sparse.issparse(features))
    unavailable = ~problem.available.ravel()
    if isinstance(features, np.ndarray) and len(features) == problem.size and unavailable.any():
        features = features.copy()
        features[unavailable[:, None] & ~np.isfinite(features)] = 0  # nothing reads these rows
    require_finite(features, "phi")
    return features
