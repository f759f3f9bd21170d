"""Transitions kept in a few separate groups, so that they can be resampled."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from stablerep.exceptions import InputError
from stablerep.problems.chunks import Chunk
from stablerep.stability.projection.moments import RunningQR
from stablerep.stability.projection.sparse import SparseSums

BLOCKS = 64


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
        for key in np.unique(keys >> blocks.shift).tolist():
            part = blocks.parts.get(key) or (SparseSums if self.sparse else RunningQR).empty(
                self.width
            )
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
