"""Transitions as the source of a projection: a batch, or only the sums over its rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array
from stablerep.problems.batch import Batch, RowTotals, checked_discount
from stablerep.stability.projection.choices import Choices, batch_choices
from stablerep.stability.projection.moments import GramSums, RunningQR, SparseSums
from stablerep.stability.projection.svd import FeatureSVD
from stablerep.stability.projection.transitions import Transitions, batch_transitions

Moments: TypeAlias = GramSums | SparseSums | RunningQR


@dataclass(frozen=True, eq=False)
class DataSource:
    moments: Moments
    discount: float
    reread: Callable[[], Moments] | None = None  # reads the rows again, in full precision
    batch: Batch | None = None
    sample: Array | None = None  # the first rows of phi, in the caller's dtype
    transition_entries: int | None = None  # how many numbers phi holds, if there are rows
    kept: tuple[Transitions, ...] = ()  # a copy of the rows, if a run needs one

    # What only a `ModelSource` knows.
    model = next_sizes = unvisited_share = None
    obstacle = ""
    closed = small = False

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

    def transitions(self) -> tuple[Transitions, ...]:
        return self.kept

    def choices(self) -> Choices:
        if not (self.batch and self.batch.per_action):
            raise InputError(
                "Q-learning from data needs next features for each action: give next_phi "
                "the shape (N, A, d)." + ("" if self.batch else " A Monitor keeps no rows.")
            )
        return batch_choices(self.batch, self.discount)

    def detached(self, keep_transitions: bool) -> "DataSource":
        """Return this source without the caller's rows, which may then be changed or closed."""
        batch = self.batch if keep_transitions else None
        kept = tuple(batch_transitions(batch, self.totals.mass)) if batch else ()
        return replace(self, batch=None, reread=None, kept=kept)


def require_ending(totals: RowTotals, discount: float) -> None:
    if discount == 1 and not totals.ending:
        raise InputError(
            "discount is 1, but no row ends an episode. Mark the rows that do in `terminated`, "
            "or give a discount below 1."
        )
