"""Why TD(0) is unstable: the basis, the span, or missing data."""

from typing import Literal

import numpy as np
from scipy.sparse import diags_array, issparse

from stablerep.linalg.inertia import Verdict, judge
from stablerep.problems.problem import Problem
from stablerep.stability.projection.operator import given, whitened
from stablerep.stability.projection.projection import Projection

Cause = Literal["basis", "coverage", "span"]

# Without a model, the effect of the uncovered part cannot be tested by removing it. Coverage is
# then named as the cause if that part is at least this share of the bootstrap target.
BLAMED_SHARE = 0.01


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


def unlogged_choices(problem: Problem) -> list[str]:
    """Return a note if Q-learning's maximum can reach an action that the data never take."""
    unlogged = problem.available & (problem.xi.reshape(problem.policy.shape) == 0)
    reach = (problem.xi @ problem.transitions) * unlogged.any(axis=1)
    if not reach.any():
        return []
    pair = reach.argmax() * len(problem.actions) + unlogged[reach.argmax()].argmax()
    return [
        f"after {100 * reach.sum():.3g}% of rows, Q-learning's maximum can reach an unlogged "
        f"action (such as {problem.describe(int(pair))}). No data correct its value, yet its "
        "features can decide the verdict."
    ]
