"""Resample blocks of transitions, and judge each resample as the batch itself is judged."""

import zlib
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from stablerep import limits
from stablerep.algorithms import td
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.problems.batch import Chunk
from stablerep.projection.data import sums_suffice
from stablerep.projection.moments import GramSums, RunningQR
from stablerep.projection.projection import DataSource, Projection
from stablerep.seeds import generator

M = TypeVar("M", GramSums, RunningQR)

BLOCKS = 64
FEW_BLOCKS = 20  # with fewer, a share near 0 or 1 is often on the wrong side
RESAMPLES = 10_000


@dataclass(frozen=True, eq=False)
class Blocks:
    """Transitions in at most BLOCKS groups: of whole episodes, or else of consecutive rows.

    Each episode is a block until there are too many, and then a hash of its label picks one, so
    that the order of the rows does not matter. Runs of rows double in length as rows come in.
    """

    width: int
    by_episode: bool
    parts: dict[Any, RunningQR] = field(default_factory=dict)
    rows: int = 0
    length: int = 1  # of a run
    hashed: bool = False

    def with_rows(self, chunk: Chunk) -> "Blocks":
        if (chunk.episode is not None) != self.by_episode:
            raise InputError("give `episode` with every batch, or with none.")
        rows = self.rows + len(chunk.phi)
        if chunk.episode is None:
            blocks = self._regrouped(rows, self.length, False)
            keys = np.arange(self.rows, rows) // blocks.length
        else:
            labels, members = np.unique(chunk.episode, return_inverse=True)
            names = [_name(label) for label in labels.tolist()]
            blocks = self._regrouped(rows, 1, len({*self.parts, *names}) > BLOCKS)
            keys = np.array([_bucket(name) if blocks.hashed else name for name in names])[members]
        for key in np.unique(keys).tolist():
            part = blocks.parts.get(key) or RunningQR.empty(self.width)
            blocks.parts[key] = part.with_rows(chunk.take(np.flatnonzero(keys == key)))
        return blocks

    def plus(self, other: "Blocks") -> "Blocks":
        if other.by_episode != self.by_episode:
            raise InputError("give `episode` with every batch, or with none.")
        crowded = self.by_episode and (other.hashed or len({*self.parts, *other.parts}) > BLOCKS)
        ours = self._regrouped(self.rows + other.rows, other.length, crowded)
        theirs = other._regrouped(ours.rows, ours.length, ours.hashed).parts
        if not self.by_episode:
            theirs = {key + self.rows // ours.length: part for key, part in theirs.items()}
        return replace(ours, parts=_pooled([*ours.parts.items(), *theirs.items()]))

    def total(self) -> RunningQR:
        return reduce(RunningQR.plus, self.parts.values())

    def _regrouped(self, rows: int, length: int, hashed: bool) -> "Blocks":
        """Return a copy that has room for `rows`, and is at least as coarse as asked."""
        length, parts = max(length, self.length), list(self.parts.items())
        if not self.by_episode:
            while rows > BLOCKS * length:
                length *= 2
            parts = [(key * self.length // length, part) for key, part in parts]
        elif hashed and not self.hashed:
            parts = [(_bucket(name), part) for name, part in parts]
        return Blocks(
            self.width, self.by_episode, _pooled(parts), rows, length, hashed or self.hashed
        )


def checked_resamples(resamples: int, seed: int, width: int = 1) -> int:
    for name, value, most in (("bootstrap", resamples, RESAMPLES), ("seed", seed, np.inf)):
        if not isinstance(value, Integral) or not 0 <= value <= most:
            raise InputError(f"{name} is {value}. It must be a whole number from 0 to {most:,}.")
    if resamples:
        remedy = "Leave out the bootstrap, or use fewer features."
        limits.require("columns with the bootstrap", width, limits.BOOTSTRAP_COLUMNS, remedy)
    return int(resamples)


def stable_share(
    blocks: Blocks, whole: Projection, resamples: int, seed: int
) -> tuple[float, list[str]]:
    """Return the share of resamples on which TD(0) is proved stable, and notes on trusting it."""
    factors = [blocks.parts[key] for key in sorted(blocks.parts)]
    if len(factors) < 2:
        raise InputError("the bootstrap needs at least two episodes, but there is one.")
    sums, stable, chances = (
        [factor.sums() for factor in factors],
        0,
        [1 / len(factors)] * len(factors),
    )

    def project(parts: list[M], counts: list[int]) -> Projection:
        drawn = [(part, count) for part, count in zip(parts, counts, strict=True) if count]
        moments = drawn[0][0].plus(drawn[0][0], drawn[0][1] - 1)
        for part, count in drawn[1:]:
            moments = moments.plus(part, count)
        return Projection(DataSource(moments.totals), moments.svd(), whole.discount, whole.rank_tol)

    for counts in (
        generator(seed, "bootstrap").multinomial(len(factors), chances, resamples).tolist()
    ):
        if any(count and part.gram.any() for part, count in zip(sums, counts, strict=True)):
            resample = project(sums, counts)
            resample = resample if sums_suffice(resample) else project(factors, counts)
            stable += resample.verdict(td.given) is Verdict.STABLE
    notes = []
    if not blocks.by_episode:
        notes.append("no `episode` array, so the bootstrap resamples runs of consecutive rows.")
    if len(factors) < FEW_BLOCKS:
        notes.append(
            f"too few blocks for the bootstrap: {len(factors)}. With under {FEW_BLOCKS} episodes, "
            "stable_share can be near 0 or 1 and still wrong."
        )
    return stable / resamples, notes


def _name(label: object) -> str:
    """Name an episode alike whether its number comes as 3 or as 3.0."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _bucket(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace")) % BLOCKS


def _pooled(parts: Iterable[tuple[Hashable, RunningQR]]) -> dict[Any, RunningQR]:
    pooled: dict[Any, RunningQR] = {}
    for key, part in parts:
        pooled[key] = pooled[key].plus(part) if key in pooled else part
    return pooled
