"""Make features stable with the least change: none, whitening, or a larger span."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.analysis.diagnosis import Check
from stablerep.analysis.modelled import check_model, fit_rows
from stablerep.analysis.stability import iteration_matrix, stability
from stablerep.arrays import Array, Matrix
from stablerep.exceptions import NoRepairError
from stablerep.linalg.geometry import norm, reject, weighted_qr
from stablerep.linalg.inertia import Verdict
from stablerep.problems.problem import Problem
from stablerep.tolerances import BREAKDOWN


@dataclass(frozen=True, eq=False)
class Repair:
    action: Literal["unchanged", "whitened", "extended"]
    original: Array
    features: Array
    before: Check
    after: Check


def repair_model(problem: Problem, phi: ArrayLike, rank_tol: float | None = None) -> Repair:
    """Return stable features that hold the span of `phi` on the visited pairs, checked afresh."""
    features = fit_rows(problem, phi)
    before = check_model(problem, features, rank_tol)
    if before.verdict is Verdict.STABLE:
        return Repair("unchanged", features, features, before, before)
    if before.cause == "coverage":
        raise NoRepairError(_needs_data(before))
    basis = weighted_qr(problem.xi, features @ before.transform)
    repaired = extend(problem, basis)
    after = check_model(problem, repaired)
    if after.verdict is not Verdict.STABLE:
        raise NoRepairError(
            f"no repair: a larger span did not help, because {100 * before.uncovered_share:.3g}% "
            "of the bootstrap target lies where the data never goes. More data is needed there."
            if before.uncovered_share
            else f"no repair: with {after.rank} features the verdict is still {after.verdict}, "
            "and nothing more can be added. Lower the discount."
        )
    return Repair(
        "whitened" if after.rank == before.rank else "extended", features, repaired, before, after
    )


def repair_transform(check: Check) -> Matrix:
    """Return the d × k map that makes features stable, for a check made from data alone."""
    if check.verdict is Verdict.STABLE:
        return np.eye(check.dimension)
    if check.whitened_verdict is Verdict.STABLE:
        return check.transform
    if check.cause == "coverage":
        raise NoRepairError(_needs_data(check))
    raise NoRepairError(
        f"no repair: whitening is not enough (whitened verdict: {check.whitened_verdict}), and "
        "from data alone nothing else is possible. Give a model with --problem, lower the "
        "discount, or collect data nearer to the target policy."
    )


def extend(problem: Problem, basis: Matrix) -> Matrix:
    """Grow a Ξ-orthonormal basis until it is stable, or until nothing is left to add.

    If Pv lay in the span, the least stable eigenvector v of ΠPΠ would be one of P, and |λ| ≤ 1. So
    while the span is unstable some of Pv lies outside it, and that part is appended. With ξ > 0
    this ends, at the latest with the whole space. Dropping v instead is stable but loses the value.
    """
    weights = problem.xi
    most = min(limits.COLUMNS, limits.ARRAY_ENTRIES // problem.size) - 1
    while stability(problem, basis).verdict is not Verdict.STABLE and basis.shape[1] < most:
        values, vectors = np.linalg.eig(iteration_matrix(problem, basis))
        worst, size = basis @ vectors[:, np.argmin(values.real)], basis.shape[1]
        scale = norm(weights, problem.step(np.abs(worst)))
        for part in (worst.real, worst.imag):
            fresh = reject(weights, basis, problem.step(part))
            if (length := norm(weights, fresh)) > BREAKDOWN * scale:
                basis = np.column_stack([basis, fresh / length])
        if basis.shape[1] == size:
            break
    return basis


def _needs_data(check: Check) -> str:
    return (
        f"no repair: the cause is coverage. {100 * check.uncovered_share:.3g}% of the bootstrap "
        "target lies where the data never goes, so more data is needed there."
    )
