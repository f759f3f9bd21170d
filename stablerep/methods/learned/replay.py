"""Minibatches from a fixed log."""

import numpy as np

from stablerep.linalg.arrays import Vector
from stablerep.problems.model import Log

SLOTS_PER_ROW, MOST_SLOTS = 16, 1 << 21


class Replay:
    """Draw transitions as often as they were logged, or evenly over the pairs that were seen.

    Balanced replay passes through the pairs in a fresh random order each time, and takes one of
    each pair's own logged outcomes at random.
    """

    def __init__(self, log: Log, size: int, balanced: bool, rng: np.random.Generator) -> None:
        self._log, self._balanced, self.rng = log, balanced, rng
        self._order = np.argsort(log.pairs, kind="stable")
        visits = np.bincount(log.pairs, log.counts, size)
        chances = log.counts / (visits[log.pairs] if balanced else visits.sum())
        edges = np.cumsum(chances[self._order])
        self._edges = np.append(edges[:-1], np.inf)
        # A guide table spares most binary searches: it gives the first row that overlaps each of
        # many equal slots. Their width is a power of two, so a point's slot is found exactly.
        slots = min(SLOTS_PER_ROW * len(edges), MOST_SLOTS)
        self._slots = 2.0 ** np.ceil(np.log2(slots / edges[-1]))
        corners = np.arange(round(edges[-1]) * self._slots + 1) / self._slots
        self._guide = np.searchsorted(self._edges, corners, side="right")
        self._seen, self._queue = np.count_nonzero(visits), np.empty(0, dtype=np.intp)
        self.noisy = bool(len(log.pairs) > self._seen)  # some pair has more than one outcome
        self.distribution: Vector = (visits > 0) / self._seen if balanced else visits / visits.sum()

    def draw(self, count: int) -> Log:
        points = self.rng.random(count)
        if self._balanced:  # the k-th seen pair owns the interval from k to k + 1
            passes = -((len(self._queue) - count) // self._seen)
            fresh = [self.rng.permutation(self._seen) for _ in range(passes)]
            ranks, self._queue = np.split(np.concatenate([self._queue, *fresh]), [count])
            points += ranks
        places = self._guide[(points * self._slots).astype(np.intp)]
        further = np.flatnonzero(self._edges[places] <= points)
        places[further] = np.searchsorted(self._edges, points[further], side="right")
        rows, log = self._order[places], self._log
        return Log(log.pairs[rows], log.rewards[rows], log.next_states[rows], np.ones(count))
