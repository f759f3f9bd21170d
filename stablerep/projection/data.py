"""Project from transitions alone: by plain sums where they suffice, and otherwise by a QR."""

from dataclasses import replace
from functools import reduce

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.problems.batch import Batch, checked_discount
from stablerep.projection.moments import GramSums, RunningQR
from stablerep.projection.projection import DataSource, Projection, checked_rank_tol
from stablerep.projection.sparse import SparseSums
from stablerep.projection.wide import WideSystem

NEARLY_DEPENDENT = (
    "some sparse columns are nearly but not exactly dependent, which sums cannot resolve. Give "
    "these rows to `check`, or to a Monitor as dense arrays."
)


def project_batch(batch: Batch, discount: float, rank_tol: float | None) -> Projection | WideSystem:
    discount, rank_tol = checked_discount(discount), checked_rank_tol(rank_tol)
    sums: GramSums | SparseSums
    if batch.sparse:
        sums = reduce(SparseSums.with_rows, batch.chunks(), SparseSums.empty(batch.width))
    else:
        sums = reduce(
            GramSums.plus,
            (GramSums.of(c.phi, c.next_phi, c.reward, c.totals) for c in batch.chunks()),
        )
    projection = project_moments(sums, discount, rank_tol, batch)
    if isinstance(projection, WideSystem) or projection.sums_suffice():
        return projection
    factor = reduce(RunningQR.with_rows, batch.chunks(), RunningQR.empty(batch.width))
    return project_moments(factor, discount, rank_tol, batch)


def project_moments(
    moments: GramSums | SparseSums | RunningQR,
    discount: float,
    rank_tol: float | None,
    batch: Batch | None = None,
) -> Projection | WideSystem:
    if discount == 1 and not moments.totals.ending:
        raise InputError(
            "discount is 1, but no row ends an episode. Mark the rows that do in `terminated`, "
            "or give a discount below 1."
        )
    source = DataSource(moments.totals, batch, batch.sample() if batch else None)
    if isinstance(moments, SparseSums) and len(moments.reward) > limits.COLUMNS:
        return WideSystem(source, moments, discount)
    projection = Projection(source, moments.svd(), discount, rank_tol)
    return projection if projection.svd.resolved else replace(projection, obstacle=NEARLY_DEPENDENT)


def narrow(projected: Projection | WideSystem) -> Projection:
    """Refuse features that only certificates can judge."""
    if isinstance(projected, WideSystem):
        raise InputError(
            f"phi has {len(projected.sums.reward):,} columns, and past {limits.COLUMNS:,} it can "
            "only be checked. Use fewer features."
        )
    return projected
