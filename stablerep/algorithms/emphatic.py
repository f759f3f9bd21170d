"""Emphatic TD(λ), which reweights the updates (Sutton, Mahmood and White, 2016).

M(I − γλP)⁻¹(I − γP) has no positive entry off its diagonal, its rows have non-negative sums, and
its columns sum to ξ. So it is positive definite on the visited pairs, and any features are stable.
"""

from stablerep.algorithms.finding import Finding
from stablerep.linalg.inertia import Verdict
from stablerep.projection.model import reproject
from stablerep.projection.projection import Projection

EVIDENCE = (
    "emphasis makes A positive definite for any features, though the variance of sampled updates "
    "can be unbounded, which an expected update does not show."
)


def emphatic(projection: Projection, trace: float) -> Finding:
    own = reproject(projection, trace, emphatic=True)
    if own.obstacle:
        return Finding("emphatic", Verdict.UNDECIDED, own.obstacle)
    return Finding(
        "emphatic", Verdict.STABLE, EVIDENCE, own.operator.given.margin, own.relative_error
    )
