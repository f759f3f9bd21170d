"""Project from transitions alone: by plain sums where they suffice, and otherwise by a QR."""

from functools import reduce

from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.problems.batch import Batch, checked_discount
from stablerep.projection.moments import GramSums, RunningQR
from stablerep.projection.projection import DataSource, Projection

# With errors in H below this, only a tie could be undecided by sums and decided by the QR.
FINE = 1e-8


def project_batch(batch: Batch, discount: float, rank_tol: float | None) -> Projection:
    discount = checked_discount(discount)
    parts = (GramSums.of(c.phi, c.next_phi, c.reward, c.totals) for c in batch.chunks())
    projection = project_moments(reduce(GramSums.plus, parts), discount, rank_tol, batch)
    if sums_suffice(projection):
        return projection
    factor = reduce(RunningQR.with_rows, batch.chunks(), RunningQR.empty(batch.width))
    return project_moments(factor, discount, rank_tol, batch)


def project_moments(
    moments: GramSums | RunningQR,
    discount: float,
    rank_tol: float | None,
    batch: Batch | None = None,
) -> Projection:
    if discount == 1 and not moments.totals.ending:
        raise InputError(
            "discount is 1, but no row ends an episode. Mark the rows that do in `terminated`, "
            "or give a discount below 1."
        )
    source = DataSource(moments.totals, batch, batch.sample() if batch else None)
    return Projection(source, moments.svd(), discount, rank_tol)


def sums_suffice(projection: Projection) -> bool:
    """Tell whether the digits that sums lose cannot have shaped the answer."""
    if projection.rank < len(projection.svd.scales) or projection.neighbours:
        return False
    operator = projection.operator
    if operator.given.verdict is Verdict.UNDECIDED:
        return False
    return bool(operator.whitened_error.max() < FINE) or (
        Verdict.UNDECIDED not in (operator.whitened.verdict, operator.contraction)
        and operator.definite is not None
    )
