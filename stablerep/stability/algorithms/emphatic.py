"""Emphatic TD(λ), which reweights the updates (Sutton, Mahmood and White, 2016).

If traces are never cut, M(I − γλP)⁻¹(I − γP) has no positive entry off its diagonal, its rows have
non-negative sums, and its columns sum to ξ. So it is positive definite on the visited pairs, and
any features are stable. Episodes that are cut short break the sums of the columns, and that proof.
"""

from dataclasses import dataclass

from stablerep.linalg.inertia import Verdict
from stablerep.stability.algorithms.td import TD
from stablerep.stability.projection.projection import Projection


@dataclass(frozen=True)
class Emphatic(TD):
    name = "emphatic"
    label = "Emphatic TD({trace:g})"
    emphatic = True

    def _verdict(self, traced: Projection) -> tuple[Verdict, str]:
        if traced.modelled.behaviour.steps:
            return super()._verdict(traced)
        return Verdict.STABLE, "emphasis makes A positive definite for any features."
