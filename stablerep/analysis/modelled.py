"""Verdicts and errors for a user's features, on a problem with a model."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.analysis.accuracy import Errors, span_errors
from stablerep.analysis.diagnosis import Check, checked_rank_tol, diagnose, with_coverage
from stablerep.analysis.rowspace import Reduced, Summary, precision_of, summarise_rows
from stablerep.arrays import Array, Matrix, numbers, require_finite
from stablerep.exceptions import InputError
from stablerep.linalg.geometry import inner, weighted_qr
from stablerep.linalg.inertia import Verdict, judge
from stablerep.problems.problem import Problem

PAIRS_NAMED = 3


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


def summarise(problem: Problem, features: Array) -> Summary:
    exact = features.astype(np.float64, copy=False)
    following, precision = problem.step(exact), precision_of(features.dtype)
    return summarise_rows(problem.xi, exact, following, problem.reward, problem.size, precision)


def reduce(problem: Problem, features: Array, rank_tol: float | None = None) -> Reduced:
    """Return the TD(0) system of the features on their row space."""
    summary = summarise(problem, features)
    return summary.reduce(summary.rank(summary.cut(checked_rank_tol(rank_tol))), problem.discount)


def whiten(problem: Problem, features: Array, system: Reduced) -> Matrix:
    """Return a Ξ-orthonormal basis of the span. The QR removes what rounding left in ΦM."""
    return weighted_qr(problem.xi, features @ system.transform)


def errors(problem: Problem, phi: ArrayLike, *, rank_tol: float | None = None) -> Errors:
    """Return the errors of Appendix C.2 and the ε-invariance of the span of `phi`, (n, d)."""
    features = fit_rows(problem, phi)
    return span_errors(problem, whiten(problem, features, reduce(problem, features, rank_tol)))


def check_model(problem: Problem, phi: ArrayLike, rank_tol: float | None = None) -> Check:
    """Judge TD(0) on features (n, d) under the problem's own P and ξ."""
    features = fit_rows(problem, phi)
    check, system = diagnose(summarise(problem, features), problem.discount, rank_tol)
    whitened, visited = features @ system.transform, problem.xi > 0
    share = float(problem.xi @ problem.step(np.where(visited, 0.0, 1.0)))
    to_blame = False
    if share and check.cause == "span":
        # Coverage is the cause if the span is stable once nothing bootstraps from unvisited pairs.
        covered = inner(problem.xi, whitened, problem.step(visited[:, None] * whitened))
        matrix = np.eye(system.rank) - problem.discount * covered
        to_blame = judge(matrix, system.error).verdict is Verdict.STABLE
    return replace(
        with_coverage(check, share, to_blame),
        relative_td_error=span_errors(problem, whiten(problem, features, system)).relative_td_error,
        diverging_pairs=(
            _diverging_pairs(problem, whitened, system) if check.verdict is Verdict.UNSTABLE else ()
        ),
    )


def _diverging_pairs(problem: Problem, whitened: Matrix, system: Reduced) -> tuple[str, ...]:
    """Name the pairs that push hardest along the least stable eigenvector x.

    For v = Φx, −Re λ = Σ ξ · Re v̄(γPv − v), so each pair has its own term in the growth rate.
    """
    values, vectors = np.linalg.eig(system.matrix(problem.discount))
    function = whitened @ (system.triangle.T @ vectors[:, np.argmin(values.real)])
    change = problem.discount * problem.step(function) - function
    push = np.maximum(problem.xi * (function.conj() * change).real, 0.0)
    strongest = np.argsort(-push, kind="stable")[:PAIRS_NAMED]
    return tuple(
        f"{problem.describe(int(pair))} ({push[pair] / push.sum():.0%})"
        for pair in strongest
        if push[pair] > 0.01 * push[strongest[0]]
    )
