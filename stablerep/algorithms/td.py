"""Expected TD: stable for some step size exactly when Spec(A) ⊂ ℂ₊ (Proposition 3.1)."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from stablerep.algorithms.finding import Finding
from stablerep.arrays import Matrix
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Stability, Verdict, judge
from stablerep.problems.problem import Problem
from stablerep.projection.model import iteration_error, iteration_matrix, project_model, reproject
from stablerep.projection.operator import ProjectedOperator
from stablerep.projection.projection import Projection

EVIDENCE = {
    Verdict.STABLE: "every eigenvalue of A has a positive real part, by more than its rounding.",
    Verdict.UNSTABLE: "an eigenvalue of A has a negative real part, by more than its rounding.",
    Verdict.UNDECIDED: "rounding, or the rank cut, could put an eigenvalue of A on either side.",
}


def given(operator: ProjectedOperator) -> Verdict:
    return operator.given.verdict


def whitened(operator: ProjectedOperator) -> Verdict:
    return operator.whitened.verdict


def td(projection: Projection, trace: float) -> Finding:
    """Judge TD(λ). The witness lies in the plane, or on the line, of the least stable mode."""
    if (projection := reproject(projection, trace)).obstacle:
        return Finding("td", Verdict.UNDECIDED, projection.obstacle)
    verdict, operator, witness = projection.verdict(given), projection.operator, None
    if verdict is Verdict.UNSTABLE:
        witness = (operator.row_space @ operator.given.slowest_mode).real
        witness /= np.linalg.norm(witness)
    margin = operator.given.margin
    return Finding("td", verdict, EVIDENCE[verdict], margin, projection.relative_error, witness)


def nested_stability(
    problem: Problem, features: Matrix, ranks: Iterable[int]
) -> dict[int, Stability]:
    """Judge the first k columns for each k.

    Their A is the leading block of the whole one, so one product serves every k. As with sums of
    data, the product holds half the digits, and what it leaves undecided is projected in full.
    """
    matrix, error = iteration_matrix(problem, features), iteration_error(problem, features)
    found = {k: judge(matrix[:k, :k], error[:k, :k]) for k in ranks}
    for k in [k for k, stability in found.items() if stability.verdict is Verdict.UNDECIDED]:
        with suppress(InputError):  # columns outside the range of float64 stay undecided
            projection = project_model(problem, features[:, :k])
            if projection.verdict(given) is not Verdict.UNDECIDED:
                found[k] = projection.operator.given
    return found
