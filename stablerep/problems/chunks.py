"""Some rows of a batch, checked and weighted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import (
    Array,
    Features,
    Mask,
    Matrix,
    Vector,
    precision_of,
    require_finite,
)

LARGEST = 1e100  # so that weight × feature² stays within float64
CACHED_ENTRIES = 1 << 16  # float64 numbers that fit in a core's own cache


@dataclass(frozen=True)
class RowTotals:
    """Counts and extremes over some rows, which can be merged."""

    mass: float = 0.0  # the sum of their weights
    rows: int = 0  # of positive weight
    terms: int = 0  # the longest chain of additions behind any sum over them
    precision: float = 0.0  # of the coarsest dtype among them
    rewarded: bool = True  # all have a reward
    ending: bool = False  # some row of positive weight does not bootstrap in full
    reward_peak: float = 0.0  # the largest |r| among them

    def plus(self, other: "RowTotals", times: float = 1.0) -> "RowTotals":
        return RowTotals(
            self.mass + times * other.mass,
            self.rows + other.rows,
            max(self.terms, other.terms) + 1,
            max(self.precision, other.precision),
            self.rewarded and other.rewarded,
            self.ending or other.ending,
            max(self.reward_peak, other.reward_peak),
        )


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows in float64. Φ, Φ′ and r are multiplied by the root of each row's weight."""

    first: int  # the number of the first row in its batch
    phi: Features
    next_phi: Features  # times the continuation
    options: Array | None  # (rows, A, d): next features for each action, whose mean is `next_phi`
    reward: Vector | None
    row_weights: Vector
    continuation: Vector  # zero where the episode ended
    episode: Array | None
    precision: float
    reward_peak: float

    @property
    def totals(self) -> RowTotals:
        counted, mass = self.row_weights > 0, float(self.row_weights.sum())
        rewarded, ending = self.reward is not None, bool((self.continuation[counted] < 1).any())
        counts = int(counted.sum()), len(counted)
        return RowTotals(mass, *counts, self.precision, rewarded, ending, self.reward_peak)

    def take(self, rows: Mask) -> "Chunk":
        """Return some of the rows, which are then no longer numbered."""
        if rows.all():
            return self
        parts: dict[str, Any] = {
            k: a[rows] if hasattr(a, "shape") else a for k, a in vars(self).items()
        }
        return Chunk(**parts)


def checked_chunk(arrays: dict[str, Any], first: int, along: Matrix | None = None) -> Chunk:
    """Check and weight some rows. Where a row ends, its next features are ignored, even if NaN.

    With `along` (d, k), the features are taken as checked, and replaced by their product with it.
    """
    rows = arrays["phi"].shape[0]

    def column(name: str, default: float, most: float, rule: str) -> Vector:
        if (given := arrays.get(name)) is None:
            return np.full(rows, default, dtype=np.float64)
        values: Vector = given.astype(np.float64)
        whole = (values == values.round()) | (name != "terminated")
        if not (valid := (values >= 0) & (values <= most) & whole).all():
            row = int(np.argmin(valid))
            raise InputError(f"{name} is {given[row]} at row {first + row}. It must be {rule}.")
        return values

    row_weights = column("weight", 1, LARGEST, "finite and not negative (at most 1e100)")
    continuation = column("continuation", 1, 1, "in [0, 1]")
    continuation *= 1 - column("terminated", 0, 1, "true or false")
    root, reward, peak = np.sqrt(row_weights), arrays.get("reward"), 0.0
    sides = (
        ("phi", root, np.zeros(rows, bool)),
        ("next_phi", root * continuation, continuation == 0),
    )
    phi, next_phi = (
        _weighted(arrays[name], name, first, factors, ignored)
        if along is None
        else _product(arrays[name], along, factors)
        for name, factors, ignored in sides
    )
    if reward is not None:
        require_finite(reward, "reward", first)
        peak = float(np.abs(reward[root > 0].astype(np.float64)).max(initial=0.0))
        reward = root * reward
    precision = max(precision_of(arrays[name].dtype) for name in ("phi", "next_phi"))
    episode = arrays.get("episode")
    if episode is not None and episode.dtype.kind == "O":  # as a data frame holds text
        episode = episode.astype(str)
    options = next_phi if next_phi.ndim == 3 else None
    mean = next_phi if options is None else options.mean(axis=1)
    return Chunk(
        first, phi, mean, options, reward, row_weights, continuation, episode, precision, peak
    )


def _weighted(given: Features, name: str, first: int, factors: Vector, ignored: Mask) -> Features:
    """Return a copy in float64, with each row multiplied by its factor."""
    features = given.astype(np.float64)
    values, counts = (features.data, np.diff(features.indptr)) if issparse(given) else (features, 1)
    factors, ignored = np.repeat(factors, counts), np.repeat(ignored, counts)
    values[ignored] = 0.0
    # A finite norm clears the whole chunk in one BLAS call, which is quickest on the float32 input.
    quickest = [given] if given.dtype == np.float32 and not issparse(given) else []
    with np.errstate(all="ignore"):
        good = any(float(np.linalg.norm(array)) < LARGEST for array in (*quickest, values))
    if not good:
        require_finite(features, name, first)
        raise InputError(f"{name} reaches {np.abs(values).max():.1e}. Rescale it.")
    if ((factors != 1) & ~ignored).any():
        values *= factors.reshape(-1, *[1] * (values.ndim - 1))
    return features


def _product(given: Features, along: Matrix, factors: Vector) -> Array:
    """Return diag(factors) · given · along, without a float64 copy of all the rows."""
    step = len(factors) if issparse(given) else max(1, CACHED_ENTRIES // given[0].size)
    with np.errstate(all="ignore"):  # a row that does not count may hold anything
        blocks = (given[k : k + step].astype(np.float64) for k in range(0, len(factors), step))
        product = np.concatenate([block @ along for block in blocks])
        return np.where(factors > 0, factors * product.T, 0.0).T
