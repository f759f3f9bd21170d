"""Verdicts from data alone: all at once, or batch by batch."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.analysis.diagnosis import Check, checked_rank_tol, diagnose, with_coverage
from stablerep.analysis.moments import Moments, Rows, chunk_moments, chunks, require_shapes
from stablerep.arrays import Indices
from stablerep.faults import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.problems.files import numbers
from stablerep.seeds import generator

ROWS_PER_RANK = 50  # below this, sampling noise alone often decides the verdict
# Without a model the uncovered part cannot be taken out to see what it does, so it is blamed
# from this share on.
BLAMED_SHARE = 0.01
BLOCKS = 64
RESAMPLES = 10_000


class Monitor:
    """Accumulate transitions batch by batch in d × d sums, and judge TD(0) on them at any time.

    The verdict is for fixed features: use a new monitor for each snapshot of a network.
    """

    def __init__(self, discount: float, *, rank_tol: float | None = None) -> None:
        self.discount, self.rank_tol = checked_discount(discount), checked_rank_tol(rank_tol)
        self._moments: Moments | None = None

    def update(
        self,
        phi: ArrayLike,
        next_phi: ArrayLike,
        *,
        reward: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        weight: ArrayLike | None = None,
    ) -> None:
        """Add rows (N, d), `next_phi` under the target policy. A refused batch adds nothing."""
        batch = as_batch(
            phi=phi, next_phi=next_phi, reward=reward, terminated=terminated, weight=weight
        )
        moments = batch_moments(batch)
        if self._moments is not None and len(self._moments.gram) != len(moments.gram):
            raise InputError(
                f"phi has {len(moments.gram)} columns, but earlier batches had "
                f"{len(self._moments.gram)}. Use a new Monitor for other features."
            )
        self._moments = moments if self._moments is None else self._moments + moments

    def check(self) -> Check:
        """Judge TD(0) replayed on all rows so far."""
        if self._moments is None:
            raise InputError("the monitor has no rows yet. Call update first.")
        return check_moments(self._moments, self.discount, self.rank_tol)


def checked_discount(discount: float) -> float:
    if isinstance(discount, bool | str) or not 0 <= discount < 1:
        raise InputError(f"discount is {discount!r}. It must be a number in [0, 1).")
    return float(discount)


def as_batch(**arrays: ArrayLike | None) -> dict[str, Rows]:
    return {
        name: np.asarray(array) if name == "episode" else numbers(array, name)
        for name, array in arrays.items()
        if array is not None
    }


def batch_moments(batch: Mapping[str, Rows]) -> Moments:
    require_shapes(batch)
    return reduce(add, (chunk_moments(chunk, first) for first, chunk in chunks(batch)))


def _frugal_moments(batch: Mapping[str, Rows], rank_tol: float | None) -> Moments:
    """Leave out Φ′ᵀΞΦ′, a quarter of the work, unless the uncovered share needs it.

    It does when columns are dependent. The first chunk nearly always shows whether they are.
    """
    require_shapes(batch)
    parts = chunks(batch)
    moments = chunk_moments(next(parts)[1])
    whole = moments.has_dependent_columns(rank_tol)
    moments = sum((chunk_moments(chunk, first, whole) for first, chunk in parts), moments)
    if not moments.whole and moments.has_dependent_columns(rank_tol):
        return batch_moments(batch)
    return moments


def check_moments(moments: Moments, discount: float, rank_tol: float | None) -> Check:
    check, system = diagnose(moments.summarise(), discount, rank_tol)
    energy, share = moments.following.trace(), 0.0
    if energy and check.rank < check.dimension:
        outside = np.eye(check.dimension) - system.row_space @ system.row_space.T
        share = float(np.clip((outside @ moments.following @ outside).trace() / energy, 0, 1))
    check = with_coverage(check, share, share >= BLAMED_SHARE)
    if moments.rows < ROWS_PER_RANK * check.rank:
        warning = (
            f"too few rows: {moments.rows:,} for rank {check.rank}. The verdict is for replaying "
            f"these rows; below about {ROWS_PER_RANK} rows per rank it says little about fresh "
            "data."
        )
        check = replace(check, notes=(*check.notes, warning))
    return check


def check_data(
    batch: Mapping[str, Rows],
    discount: float,
    rank_tol: float | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> Check:
    """Judge a whole batch, and optionally `bootstrap` resamples of its blocks of episodes."""
    discount, rank_tol = checked_discount(discount), checked_rank_tol(rank_tol)
    if not 0 <= bootstrap <= RESAMPLES:
        raise InputError(f"bootstrap is {bootstrap}. It must lie between 0 and {RESAMPLES:,}.")
    if not bootstrap:
        return check_moments(_frugal_moments(batch, rank_tol), discount, rank_tol)
    blocks = _block_moments(batch)
    check = check_moments(reduce(add, blocks), discount, rank_tol)
    rng, stable = generator(seed, "bootstrap"), 0
    for counts in rng.multinomial(len(blocks), np.full(len(blocks), 1 / len(blocks)), bootstrap):
        resample = reduce(add, (b.times(c) for b, c in zip(blocks, counts, strict=True) if c))
        if resample.gram.any():
            summary = resample.summarise()
            system = summary.reduce(summary.rank(summary.cut(rank_tol)), discount)
            stable += system.given.verdict is Verdict.STABLE
    notes = check.notes
    if "episode" not in batch:
        notes += ("no `episode` array, so the bootstrap resamples runs of consecutive rows.",)
    return replace(check, stable_share=stable / bootstrap, notes=notes)


def _block_moments(batch: Mapping[str, Rows]) -> list[Moments]:
    """Sum at most BLOCKS blocks apart. An episode is never split between blocks."""
    require_shapes(batch)
    total, width = batch["phi"].shape
    remedy = "Leave out the bootstrap, or use fewer features."
    limits.require("entries of the block sums", 3 * BLOCKS * width**2, limits.ARRAY_ENTRIES, remedy)
    episodes = np.unique(batch["episode"][:]) if "episode" in batch else None
    units = total if episodes is None else len(episodes)
    if units < 2:
        raise InputError("the bootstrap needs at least two episodes, but there is one.")
    blocks: dict[int, Moments] = {}
    for first, chunk in chunks(batch):
        unit: Indices = np.arange(first, first + len(chunk["phi"]))
        if episodes is not None:
            unit = np.minimum(np.searchsorted(episodes, chunk["episode"]), units - 1)
        members = unit * min(BLOCKS, units) // units
        for block in np.unique(members).tolist():
            try:
                part = chunk_moments({name: a[members == block] for name, a in chunk.items()})
            except InputError:
                chunk_moments(chunk, first)  # raises the same fault, with the true row number
                raise
            blocks[block] = blocks[block] + part if block in blocks else part
    return list(blocks.values())
