"""Keep transitions in a few blocks, resample those, and judge each resample as the whole is."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.seeds import generator
from stablerep.problems.batch import Chunk
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.moments import RunningQR, SparseSums
from stablerep.stability.projection.operator import given
from stablerep.stability.projection.project import System, narrow, project

BLOCKS = 64

FEW_BLOCKS = 20  # with fewer, a share near 0 or 1 is often on the wrong side
RESAMPLES = 10_000


@dataclass(frozen=True, eq=False)
class Blocks:
    """At most `most` groups of whole episodes or, without episodes, of consecutive rows.

    A row's key is a hash of its episode, or else its number. Its block is that key without its last
    `shift` bits. The shift is the least that leaves few enough blocks, so the grouping of episodes
    does not depend on the order in which their rows arrive.
    """

    width: int
    by_episode: bool
    sparse: bool
    most: int = BLOCKS
    parts: dict[int, Any] = field(default_factory=dict)
    rows: int = 0
    shift: int = 0

    def with_rows(self, chunk: Chunk) -> "Blocks":
        keys = np.arange(self.rows, self.rows + len(chunk.row_weights))
        if chunk.episode is not None:
            labels, members = np.unique(chunk.episode, return_inverse=True)
            keys = np.array([_key(label) for label in labels.tolist()])[members]
        starts = np.unique(keys >> self.shift) << self.shift
        blocks = self._with_room(set(starts.tolist()), len(keys), chunk.episode is not None)
        kind = SparseSums if self.sparse else RunningQR
        for key in np.unique(keys >> blocks.shift).tolist():
            part = blocks.parts.get(key) or kind.empty(self.width)
            blocks.parts[key] = part.with_rows(chunk.take(keys >> blocks.shift == key))
        return blocks

    def plus(self, other: "Blocks") -> "Blocks":
        if other.sparse != self.sparse:
            raise InputError(
                "one monitor began with sparse rows and one with dense. Give both the same kind."
            )
        offset = 0 if self.by_episode else self.rows
        theirs = {(key << other.shift) + offset: part for key, part in other.parts.items()}
        ours = replace(self, most=min(self.most, other.most))
        blocks = ours._with_room(set(theirs), other.rows, other.by_episode, other.shift)
        return blocks._holding(theirs)

    def total(self) -> RunningQR | SparseSums:
        total: RunningQR | SparseSums = reduce(lambda a, b: a.plus(b), self.parts.values())
        return total

    def _with_room(self, keys: set[int], rows: int, by_episode: bool, shift: int = 0) -> "Blocks":
        """Return a copy that is coarse enough to take more rows, which have these keys."""
        if self.most > 1 and by_episode != self.by_episode:
            raise InputError("give `episode` with every batch, or with none.")
        ours = {key << self.shift: part for key, part in self.parts.items()}
        shift = max(shift, self.shift) if self.most > 1 else 63
        while len({key >> shift for key in keys | set(ours)}) > self.most:
            shift += 1
        return replace(self, parts={}, rows=self.rows + rows, shift=shift)._holding(ours)

    def _holding(self, parts: dict[int, Any]) -> "Blocks":
        for key, part in parts.items():
            held = self.parts.get(key >> self.shift)
            self.parts[key >> self.shift] = held.plus(part) if held else part
        return self


def _key(episode: object) -> int:
    name = int(episode) if isinstance(episode, float) and episode.is_integer() else episode
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:4])


def stable_share(
    system: System, resamples: int, seed: int, blocks: Blocks | None
) -> tuple[float, list[str]]:
    """Return the share of resamples on which TD(0) is judged stable, and any cautions.

    A monitor brings its own `blocks`, and a batch is cut into them here.
    """
    require_width(system.dimension)
    projection, rng = narrow(system), generator(seed, "bootstrap")
    if not blocks:
        if not (batch := projection.source.batch):
            raise InputError("`bootstrap` resamples transitions. With a problem there are none.")
        empty = Blocks(batch.width, batch.episode is not None, batch.sparse)
        blocks = reduce(Blocks.with_rows, batch.chunks(), empty)
    factors = [blocks.parts[key] for key in sorted(blocks.parts)]
    if (size := len(factors)) < 2:
        raise InputError("the bootstrap needs at least two episodes, but there is one.")
    sums, stable, notes = [factor.sums() for factor in factors], 0, []
    for counts in rng.multinomial(size, [1 / size] * size, resamples).tolist():
        if any(count and not part.blank for part, count in zip(sums, counts, strict=True)):
            reread = partial(_combined, factors, counts)
            source = DataSource(_combined(sums, counts), projection.discount, reread)
            stable += project(source, projection.rank_tol).verdict(given) is Verdict.STABLE
    if not blocks.by_episode:
        notes.append("no `episode` array, so the bootstrap resamples runs of consecutive rows.")
    if size < FEW_BLOCKS:
        notes.append(
            f"too few blocks for the bootstrap: {size}. With under {FEW_BLOCKS} episodes, "
            "stable_share can be near 0 or 1 and still wrong."
        )
    return stable / resamples, notes


def require_width(width: int) -> None:
    remedy = "Leave out the bootstrap, or use fewer features."
    limits.require("columns with the bootstrap", width, limits.BOOTSTRAP_COLUMNS, remedy)


def _combined(parts: list[Any], counts: list[int]) -> Any:
    """Return the moments of a resample that holds part k `counts[k]` times."""
    first, *others = (k for k, count in enumerate(counts) if count)
    moments = parts[first].plus(parts[first], counts[first] - 1)
    for k in others:
        moments = moments.plus(parts[k], counts[k])
    return moments
