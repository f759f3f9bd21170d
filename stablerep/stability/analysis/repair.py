"""Why TD(0) is unstable, and the least change that mends it: whitening, or another span."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.linalg
from scipy.sparse import diags_array, issparse

from stablerep import limits
from stablerep.exceptions import InputError, NoRepairError
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.geometry import norm, reject
from stablerep.linalg.inertia import Stability, Verdict, certify, judge
from stablerep.linalg.tolerances import BREAKDOWN, rounding
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.td import nested_stability
from stablerep.stability.projection.backup import priorities
from stablerep.stability.projection.model import iteration_matrix
from stablerep.stability.projection.operator import ProjectedOperator, given, whitened
from stablerep.stability.projection.project import narrow, project, reproject
from stablerep.stability.projection.projection import Projection

Cause = Literal["basis", "coverage", "span"]

# Without a model, the effect of the uncovered part cannot be tested by removing it. Coverage is
# then named as the cause if that part is at least this share of the bootstrap target.
BLAMED_SHARE = 0.01

Action = Literal["unchanged", "whitened", "extended", "reduced", "reweighted"]

# Modes of Â are kept if their real part is above the first of these that leaves a stable verdict.
KEPT_MARGINS = (1e-9, 1e-3, 0.1)


def cause(projection: Projection) -> Cause | None:
    """Return the cause, or None unless TD(0) is unstable and the whitened verdict is decided."""
    if projection.verdict(given) is not Verdict.UNSTABLE:
        return None
    span = projection.verdict(whitened)
    if span is Verdict.UNSTABLE:
        return "coverage" if _blames_coverage(projection) else "span"
    return "basis" if span is Verdict.STABLE else None


def _blames_coverage(projection: Projection) -> bool:
    """Tell whether an unstable span would be stable if nothing bootstrapped outside the data."""
    share, operator = projection.uncovered_share, projection.operator
    if not projection.model or not share:
        return share >= BLAMED_SHARE
    problem, features = projection.model.problem, projection.model.features
    whitening = operator.transform
    if not issparse(features):  # dense ones are whitened first, which keeps more digits
        features, whitening = features @ whitening, np.eye(operator.rank)
    targets = problem.step(diags_array((problem.xi > 0) * 1.0) @ features)
    covered = whitening.T @ (features.T @ (diags_array(problem.xi) @ targets)) @ whitening
    matrix = np.eye(operator.rank) - problem.discount * covered
    return judge(matrix, operator.whitened_error).verdict is Verdict.STABLE


@dataclass(frozen=True, eq=False)
class Transform:
    """A map (d, k) for which TD(0) on Φ·matrix is stable, checked with room for rounding."""

    action: Action
    matrix: Matrix
    stability: Stability
    note: str = ""  # what was dropped


def stabilising_transform(projection: Projection, reduce: bool) -> Transform:
    """Whiten or, if that is not enough and `reduce` allows it, also drop the unstable modes."""
    operator = projection.operator
    if batch := projection.source.batch:
        batch.require_one_next_action()
    _require_verdict(projection)
    if projection.verdict(given) is Verdict.STABLE:
        return Transform("unchanged", np.eye(projection.dimension), operator.given)
    if (span := projection.verdict(whitened)) is Verdict.STABLE:
        return Transform("whitened", operator.transform, operator.whitened)
    if reduce:
        return reduced(operator)[0]
    _require_coverage(projection)
    raise NoRepairError(
        f"no repair: whitening is not enough (whitened verdict: {span}). Allow `reduce` to "
        "drop the unstable directions, repair with a model, lower the discount, or collect data "
        "nearer to the target policy."
    )


def reduced(operator: ProjectedOperator) -> tuple[Transform, Matrix]:
    """Drop the unstable invariant subspace of Â, and return the whitened directions that remain.

    In a Schur form with the unstable modes first, the trailing block is Â for the trailing vectors.
    """
    matrix = operator.whitened_matrix
    # The error is bounded in norm, which the orthogonal Schur vectors do not change.
    error = float(
        np.linalg.norm(operator.whitened_error) + rounding(operator.rank) * np.linalg.norm(matrix)
    )
    for least in KEPT_MARGINS:
        form, vectors, count = scipy.linalg.schur(matrix, sort=lambda re, _, at=least: re <= at)
        dropped, kept = np.hsplit(vectors, [count])
        if not kept.size:
            break
        stability = Stability(certify(form[count:, count:], error), form[count:, count:])
        if stability.verdict is Verdict.STABLE:
            energy = np.sum((operator.triangle @ dropped) ** 2) / np.sum(operator.triangle**2)
            note = (
                f"dropped {count} of {operator.rank} directions, which held {100 * energy:.3g}% of "
                "the features' energy. What is left is stable, but may be far less accurate."
            )
            return Transform("reduced", operator.transform @ kept, stability, note), kept
    raise NoRepairError(
        "no repair: no direction of these features is judged stable, so dropping the others "
        "leaves nothing. Lower the discount, or collect data nearer to the target policy."
    )


def repair_model(before: Projection) -> tuple[Action, Projection]:
    """Return stable features whose span contains the given one on the visited pairs."""
    problem = before.modelled.problem
    _require_verdict(before)
    if before.verdict(given) is Verdict.STABLE:
        return "unchanged", before
    _require_coverage(before)
    after = reproject(before, extend(problem, before.basis))
    if (verdict := after.verdict(given)) is not Verdict.STABLE:
        raise NoRepairError(
            f"no repair: a larger span did not help, because {100 * share:.3g}% of the bootstrap "
            "target lies where the data never goes. More data is needed there."
            if (share := before.uncovered_share)
            else f"no repair: with {after.rank} features the verdict is still {verdict}, "
            "and nothing more can be added. Lower the discount."
        )
    return "whitened" if after.rank == before.rank else "extended", after


def reweighted(before: Projection) -> Projection:
    """Return the same features, replayed with the priorities that make any features stable."""
    _require_verdict(before)
    model = before.modelled
    try:
        priority = priorities(model.behaviour.pairs, of_states=model.behaviour.of_states)
    except InputError as error:
        raise NoRepairError(str(error)) from None
    after = narrow(project(model.replayed(priority), before.rank_tol))
    if after.verdict(given) is not Verdict.STABLE:
        raise NoRepairError(
            "no repair: even with priorities, rounding leaves the verdict undecided. Remove "
            "nearly dependent columns, or put all on one scale."
        )
    return after


def extend(problem: Problem, basis: Matrix) -> Matrix:
    """Grow a Ξ-orthonormal basis until it is stable, or until nothing is left to add.

    If Pv lay in the span, the least stable eigenvector v of ΠPΠ would be one of P, and |λ| ≤ 1. So
    while the span is unstable some of Pv lies outside it, and that part is appended. With ξ > 0
    this ends, at the latest with the whole space. Dropping v instead is stable but loses the value.
    """
    most = min(limits.COLUMNS, limits.ARRAY_ENTRIES // problem.size) - 1
    while (size := basis.shape[1]) < most:
        stability = nested_stability(problem, basis, [size])[size]
        if stability.verdict is Verdict.STABLE:
            break
        values, vectors = np.linalg.eig(iteration_matrix(problem, basis))
        worst = basis @ vectors[:, np.argmin(values.real)]
        scale = norm(problem.xi, problem.step(np.abs(worst)))
        for part in (worst.real, worst.imag):
            fresh = reject(problem.xi, basis, problem.step(part))
            if (length := norm(problem.xi, fresh)) > BREAKDOWN * scale:
                basis = np.column_stack([basis, fresh / length])
        if basis.shape[1] == size:
            break
    return basis


def _require_verdict(projection: Projection) -> None:
    if projection.obstacle:
        raise NoRepairError(f"no repair: {projection.obstacle} More data is needed there.")


def _require_coverage(projection: Projection) -> None:
    if cause(projection) == "coverage":
        raise NoRepairError(
            f"no repair: the cause is coverage. {100 * projection.uncovered_share:.3g}% of the "
            "bootstrap target lies where the data never goes, so more data is needed there."
        )
