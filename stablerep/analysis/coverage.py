"""How much of the bootstrap target the data leave unconstrained, and what is to blame."""

from typing import Literal

import numpy as np
from scipy.sparse import diags_array, issparse

from stablerep.algorithms import td
from stablerep.linalg.inertia import Verdict, judge
from stablerep.projection.model import unvisited_share
from stablerep.projection.projection import Projection

Cause = Literal["basis", "coverage", "span"]

# Without a model the uncovered part cannot be taken out to see what it does, so it is blamed
# from this share on.
BLAMED_SHARE = 0.01


def uncovered_share(projection: Projection) -> float:
    """Return the next-pair mass on unvisited pairs or, from data, the energy of Φ′ outside V."""
    if projection.model:
        return unvisited_share(projection.model.problem)
    next_gram, row_space = projection.svd.next_gram, projection.operator.row_space
    if projection.rank == projection.dimension or not next_gram.trace():
        return 0.0
    outside = np.eye(projection.dimension) - row_space @ row_space.T
    return float(np.clip(np.sum((outside @ next_gram) * outside) / next_gram.trace(), 0, 1))


def cause(projection: Projection) -> Cause | None:
    """Say why TD(0) is unstable, if it is and if the whitened verdict tells."""
    if projection.verdict(td.given) is not Verdict.UNSTABLE:
        return None
    whitened = projection.verdict(td.whitened)
    if whitened is Verdict.UNSTABLE:
        return "coverage" if _blames_coverage(projection) else "span"
    return "basis" if whitened is Verdict.STABLE else None


def _blames_coverage(projection: Projection) -> bool:
    """Tell whether an unstable span would be stable if nothing bootstrapped outside the data."""
    share, operator = uncovered_share(projection), projection.operator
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
