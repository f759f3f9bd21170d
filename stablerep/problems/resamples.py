"""Resamples and halves of a log, by episodes or by rows."""

from dataclasses import dataclass, replace

import numpy as np

from stablerep.linalg.arrays import Indices, Sparse, Vector
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem

FEW_EPISODES = 20  # with fewer, their resamples vary less than fresh logs do


@dataclass(frozen=True, eq=False)
class Units:
    """The parts of a log that are taken as independent, and the states in which it starts."""

    sizes: Vector  # how often each unit occurred
    rows: Sparse | None  # (units, rows of the log): the counts in each; None if rows are the units
    starts: Indices
    weights: Vector  # of the starts. They are `sizes` itself if each unit has its own start.
    states: int

    @classmethod
    def of(cls, problem: Problem, log: Log) -> list["Units"]:
        """Return the episodes, if there are two, and the rows, if in effect episodes are few."""
        origins = log.pairs // len(problem.actions)
        by_row = cls(log.counts, None, origins, log.counts, len(problem.states))
        if not (episodes := problem.episodes) or episodes.starts is None:
            return [by_row]
        by_row = replace(by_row, starts=episodes.starts, weights=episodes.repeats)
        by_episode = replace(by_row, sizes=episodes.repeats, rows=episodes.counts)
        lengths = episodes.counts.sum(axis=1)
        effective = lengths.sum() ** 2 / (lengths**2 / np.maximum(episodes.repeats, 1)).sum()
        many = len(lengths) > 1 and effective >= FEW_EPISODES
        return [by_episode] * (len(lengths) > 1) + [by_row] * (not many)

    def start(self, weights: Vector) -> Vector:
        """Return the distribution (S,) that these weights give the starts."""
        return np.bincount(self.starts, weights, self.states) / float(weights.sum())

    def resample(self, rng: np.random.Generator) -> tuple[Vector, Vector]:
        """Return the counts of the log's rows, and the start, in a draw with replacement."""
        drawn = _drawn(self.sizes, rng)
        weights = drawn if self.weights is self.sizes else _drawn(self.weights, rng)
        return self._counts(drawn), self.start(weights)

    def halves(self, rng: np.random.Generator) -> tuple[Vector, Vector]:
        """Return the counts of the log's rows in two random parts that share no unit."""
        whole = np.ceil(np.minimum(self.sizes, 2**53))
        first = self.sizes * rng.binomial(whole.astype(np.int64), 0.5) / np.maximum(whole, 1)
        return self._counts(first), self._counts(np.maximum(self.sizes - first, 0.0))

    def _counts(self, drawn: Vector) -> Vector:
        if self.rows is None:
            return drawn
        return np.asarray((drawn / np.where(drawn > 0, self.sizes, 1)) @ self.rows)


def _drawn(counts: Vector, rng: np.random.Generator) -> Vector:
    size = int(np.clip(round(counts.sum()), 1, 2**62))
    return rng.multinomial(size, counts / counts.sum()).astype(np.float64)
