"""Transitions as the source of a projection: a batch, or only the sums over its rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import TypeAlias

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array
from stablerep.problems.batch import Batch, checked_discount
from stablerep.problems.chunks import RowTotals
from stablerep.stability.projection.moments import GramSums, RunningQR
from stablerep.stability.projection.sparse import SparseSums
from stablerep.stability.projection.svd import FeatureSVD
from stablerep.stability.projection.transitions import Transitions, batch_transitions

Moments: TypeAlias = GramSums | SparseSums | RunningQR


@dataclass(eq=False)
class DataSource:
    moments: Moments
    discount: float
    reread: Callable[[], Moments] | None = None  # reads the rows again, in full precision
    batch: Batch | None = None
    sample: Array | None = None  # the first rows of phi, in the caller's dtype
    transition_entries: int | None = None  # how many numbers phi holds, if there are rows
    kept: list[Transitions] = field(default_factory=list)  # a copy of the rows, if a run needs one

    obstacle = ""
    closed = False
    next_sizes = None

    @classmethod
    def of(cls, batch: Batch, discount: float) -> "DataSource":
        discount = checked_discount(discount)
        sums: Moments
        if batch.sparse:
            sums = reduce(SparseSums.with_rows, batch.chunks(), SparseSums.empty(batch.width))
        else:
            parts = (GramSums.of(c.phi, c.next_phi, c.reward, c.totals) for c in batch.chunks())
            sums = reduce(GramSums.plus, parts)
        require_ending(sums.totals, discount)

        def reread() -> RunningQR:
            return reduce(RunningQR.with_rows, batch.chunks(), RunningQR.empty(batch.width))

        entries = getattr(batch.phi, "nnz", math.prod(batch.phi.shape))
        return cls(sums, discount, reread, batch, batch.sample(), entries)

    @property
    def totals(self) -> RowTotals:
        return self.moments.totals

    def sums(self) -> Moments:
        return self.moments

    def svd(self) -> FeatureSVD | None:
        """Decompose the rows in full precision, or return None if they cannot be read again."""
        return self.reread().svd() if self.reread else None

    def transitions(self) -> list[Transitions]:
        return self.kept

    def release(self, keep_transitions: bool = False) -> None:
        """Drop the references to the caller's rows, which may then be changed or closed."""
        if keep_transitions and self.batch:
            self.kept = list(batch_transitions(self.batch, self.totals.mass))
        self.batch = self.reread = None


def require_ending(totals: RowTotals, discount: float) -> None:
    if discount == 1 and not totals.ending:
        raise InputError(
            "discount is 1, but no row ends an episode. Mark the rows that do in `terminated`, "
            "or give a discount below 1."
        )
