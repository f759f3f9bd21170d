"""Verdicts from data alone: all at once, or batch by batch."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.analysis.batches import Rows, as_batch, chunks, require_shapes, slices, weigh
from stablerep.analysis.diagnosis import Check, checked_rank_tol, diagnose, with_coverage
from stablerep.analysis.moments import Factor, Sums
from stablerep.analysis.rowspace import Summary
from stablerep.arrays import Indices
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.seeds import generator

M = TypeVar("M", Sums, Factor)

ROWS_PER_RANK = 50  # below this, sampling noise alone often decides the verdict
# Without a model the uncovered part cannot be taken out to see what it does, so it is blamed
# from this share on.
BLAMED_SHARE = 0.01
BLOCKS = 64
RESAMPLES = 10_000


class Monitor:
    """Accumulate transitions batch by batch in O(d²) memory, and judge TD(0) on them at any time.

    The verdict is for fixed features: use a new monitor for each snapshot of a network.
    """

    def __init__(self, discount: float, *, rank_tol: float | None = None) -> None:
        self.discount, self.rank_tol = checked_discount(discount), checked_rank_tol(rank_tol)
        # Batches cannot be read again if sums turn out too coarse, so every digit is kept.
        self._factor: Factor | None = None

    def update(
        self,
        phi: ArrayLike,
        next_phi: ArrayLike,
        *,
        reward: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        weight: ArrayLike | None = None,
    ) -> None:
        """Add rows (N, d), `next_phi` under the target policy. A refused batch adds nothing.

        The result has `weights` only if every batch has a `reward`.
        """
        batch = as_batch(
            phi=phi, next_phi=next_phi, reward=reward, terminated=terminated, weight=weight
        )
        require_shapes(batch)
        width = batch["phi"].shape[1]
        factor = copy(self._factor) or Factor(width)
        if factor.width != width:
            raise InputError(
                f"phi has {width} columns, but earlier batches had {factor.width}. "
                "Use a new Monitor for other features."
            )
        self._factor = _filled(factor, batch)

    def check(self) -> Check:
        """Judge TD(0) replayed on all rows so far."""
        if self._factor is None:
            raise InputError("the monitor has no rows yet. Call update first.")
        return _judge(
            self._factor.summarise(), self._factor.tally.rows, self.discount, self.rank_tol
        )


def checked_discount(discount: float) -> float:
    if isinstance(discount, bool | str) or not 0 <= discount < 1:
        raise InputError(f"discount is {discount!r}. It must be a number in [0, 1).")
    return float(discount)


def check_data(
    batch: Mapping[str, Rows],
    discount: float,
    rank_tol: float | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> Check:
    """Judge a whole batch, and optionally `bootstrap` resamples of its blocks of episodes."""
    discount, rank_tol = checked_discount(discount), checked_rank_tol(rank_tol)
    require_shapes(batch)
    width = batch["phi"].shape[1]
    if not 0 <= bootstrap <= RESAMPLES:
        raise InputError(f"bootstrap is {bootstrap}. It must lie between 0 and {RESAMPLES:,}.")
    if bootstrap:
        remedy = "Leave out the bootstrap, or use fewer features."
        limits.require("columns with the bootstrap", width, limits.BOOTSTRAP_COLUMNS, remedy)

    check = _check_by_sums(batch, discount, rank_tol)
    sums_suffice = check is not None
    if check is None:
        factor = _filled(Factor(width), batch)
        check = _judge(factor.summarise(), factor.tally.rows, discount, rank_tol)
    if not bootstrap:
        return check
    if sums_suffice:
        share = _stable_share(Sums, batch, discount, rank_tol, bootstrap, seed)
    else:
        share = _stable_share(Factor, batch, discount, rank_tol, bootstrap, seed)
    notes = check.notes
    if "episode" not in batch:
        notes += ("no `episode` array, so the bootstrap resamples runs of consecutive rows.",)
    return replace(check, stable_share=share, notes=notes)


def _check_by_sums(
    batch: Mapping[str, Rows], discount: float, rank_tol: float | None
) -> Check | None:
    """Judge from plain sums, or return None if their rounding could have shaped the answer."""

    def dependent(summary: Summary) -> bool:  # dead columns aside
        return summary.rank(summary.cut(rank_tol)) < len(summary.scales)

    parts, sums = chunks(batch), Sums(batch["phi"].shape[1])
    sums.add(next(parts))
    # Φ′ᵀΞΦ′ is a quarter of the work, and only dependent columns need more than its diagonal.
    sums.whole = sums.is_empty() or dependent(sums.summarise())
    for chunk in parts:
        sums.add(chunk)
    summary = sums.summarise()
    if dependent(summary) and not (sums.whole and summary.cut(rank_tol) > summary.resolution):
        return None
    check = _judge(summary, sums.tally.rows, discount, rank_tol)
    decided = Verdict.UNDECIDED not in (check.verdict, check.whitened_verdict, check.fqe_verdict)
    return check if decided and check.positive_definite is not None else None


def _filled(moments: M, batch: Mapping[str, Rows]) -> M:
    for chunk in chunks(batch):
        moments.add(chunk)
    return moments


def _judge(summary: Summary, rows: int, discount: float, rank_tol: float | None) -> Check:
    check, system = diagnose(summary, discount, rank_tol)
    energy, share = summary.following.trace(), 0.0
    if energy and check.rank < check.dimension:
        outside = np.eye(check.dimension) - system.row_space @ system.row_space.T
        share = float(np.clip((outside @ summary.following @ outside).trace() / energy, 0, 1))
    check = with_coverage(check, share, share >= BLAMED_SHARE)
    if rows < ROWS_PER_RANK * check.rank:
        warning = (
            f"too few rows: {rows:,} for rank {check.rank}. The verdict is for replaying these "
            f"rows; below about {ROWS_PER_RANK} rows per rank it says little about fresh data."
        )
        check = replace(check, notes=(*check.notes, warning))
    return check


def _stable_share(
    kind: type[M],
    batch: Mapping[str, Rows],
    discount: float,
    rank_tol: float | None,
    resamples: int,
    seed: int,
) -> float:
    blocks, rng, stable = _blocks(kind, batch), generator(seed, "bootstrap"), 0
    for counts in rng.multinomial(len(blocks), np.full(len(blocks), 1 / len(blocks)), resamples):
        resample = kind(blocks[0].width)
        for drawn in np.flatnonzero(counts):
            resample.merge(blocks[drawn], counts[drawn])
        if not resample.is_empty():
            summary = resample.summarise()
            system = summary.reduce(summary.rank(summary.cut(rank_tol)), discount)
            stable += system.given.verdict is Verdict.STABLE
    return stable / resamples


def _blocks(kind: type[M], batch: Mapping[str, Rows]) -> list[M]:
    """Accumulate at most BLOCKS blocks apart. An episode is never split between blocks."""
    total, width = batch["phi"].shape
    episodes = np.unique(batch["episode"][:]) if "episode" in batch else None
    units = total if episodes is None else len(episodes)
    if units < 2:
        raise InputError("the bootstrap needs at least two episodes, but there is one.")
    blocks = [kind(width) for _ in range(min(BLOCKS, units))]
    for first, arrays in slices(batch):
        unit: Indices = np.arange(first, first + len(arrays["phi"]))
        if episodes is not None:
            unit = np.minimum(np.searchsorted(episodes, arrays["episode"]), units - 1)
        members = unit * len(blocks) // units
        for block in np.unique(members).tolist():
            blocks[block].add(weigh({name: a[members == block] for name, a in arrays.items()}))
    return blocks
