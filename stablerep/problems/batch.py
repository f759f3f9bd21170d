"""Transitions as arrays of features: checked, weighted, and handed out in chunks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import (
    Array,
    Features,
    Mask,
    Matrix,
    Vector,
    dense,
    numbers,
    precision_of,
    require_finite,
    sparse_or_numbers,
)
from stablerep.problems.tiles import refuse_indices

LARGEST = 1e100  # so that weight × feature² stays within float64
CACHED_ENTRIES = 1 << 16  # float64 numbers that fit in a core's own cache

# Entries per chunk: enough rows for BLAS to run at full speed, and few enough to stay in cache.
CHUNK_ENTRIES = 1 << 20
CHUNK_ROWS = 256, 8_192
SPARSE_CHUNK_ROWS = 256, 131_072  # each chunk costs a sum of d × d matrices, so they are longer
SAMPLE_ROWS = 256  # enough to show what precision the features had

COLUMNS = ("reward", "terminated", "continuation", "weight", "episode")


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


class Sliceable(Protocol):
    """An array in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Batch:
    """N transitions. Shapes are checked on construction, and values as the rows are read.

    Features are (N, d), dense or SciPy sparse, or (steps, envs, d). The other arrays have one
    entry per row. Row i bootstraps with the discount times `continuation[i]`, or not at all if it
    is `terminated`. For Q-learning, `next_phi` has an axis of actions before its last.
    """

    phi: Sliceable
    next_phi: Sliceable
    reward: Sliceable | None = None
    terminated: Sliceable | None = None
    continuation: Sliceable | None = None
    weight: Sliceable | None = None
    episode: Sliceable | None = None

    @classmethod
    def of(cls, **arrays: ArrayLike | None) -> "Batch":
        """Return the batch of arrays in memory, given by the names of its fields."""
        given = {name: array for name, array in arrays.items() if array is not None}
        readers: dict[str, Any] = dict.fromkeys(("phi", "next_phi"), sparse_or_numbers)
        readers["episode"] = lambda labels, _: np.asarray(labels)
        return cls(**{name: readers.get(name, numbers)(a, name) for name, a in given.items()})

    def __post_init__(self) -> None:
        for name in ("phi", "next_phi"):
            if issparse(array := getattr(self, name)):
                rows = sparse_or_numbers(array, name)
                object.__setattr__(self, name, dense(rows, name) if self.per_action else rows)
        shape = self.phi.shape
        if len(shape) not in (2, 3) or 0 in shape:
            raise InputError(
                f"phi has shape {shape}. Give it shape (N, d), one row per transition."
            )
        limits.require_columns(self.width, self.sparse)
        for name, array in self._arrays().items():
            allowed = [shape[:-1], (*shape[:-1], 1)] if name in COLUMNS else [shape]
            if name == "next_phi" and self.per_action and array.shape[-2]:
                allowed.append((*shape[:-1], array.shape[-2], self.width))
            if array.shape not in allowed:
                raise InputError(
                    f"{name} has shape {array.shape}, but phi has shape {shape}. "
                    f"Give it shape {allowed[0]}."
                )
            if array.dtype.kind not in ("biufUSO" if name == "episode" else "biuf"):
                raise InputError(f"{name} holds {array.dtype} values. It must hold real numbers.")
        refuse_indices(self.phi)

    @property
    def width(self) -> int:
        return self.phi.shape[-1]

    @property
    def sparse(self) -> bool:
        return bool(issparse(self.phi) or issparse(self.next_phi))

    def sample(self) -> Array:
        """Return a copy of the first rows of phi."""
        return dense(
            self.phi[: max(1, SAMPLE_ROWS // math.prod(self.phi.shape[1:-1]))], "phi"
        ).copy()

    @property
    def per_action(self) -> bool:
        return len(self.next_phi.shape) == len(self.phi.shape) + 1

    def require_one_next_action(self) -> None:
        if self.per_action:
            raise InputError(
                f"next_phi has shape {self.next_phi.shape}, with a row for each next action. Only "
                "`check` takes that, for q-learning. Here, give the next features under the target "
                f"policy, in the shape of phi, {self.phi.shape}."
            )

    def chunks(self, along: Matrix | None = None) -> Iterator[Chunk]:
        """Yield the rows in chunks. With `along` (d, k), yield their features times that matrix."""
        envs = math.prod(self.phi.shape[1:-1])
        actions = self.next_phi.shape[-2:-1] * self.per_action
        length = np.clip(CHUNK_ENTRIES // math.prod((*actions, self.width)), *CHUNK_ROWS)
        if self.sparse:  # size its chunks by the entries that are stored
            stored = sum(getattr(a, "nnz", math.prod(a.shape)) for a in (self.phi, self.next_phi))
            length = np.clip(
                2 * CHUNK_ENTRIES * self.phi.shape[0] // (stored + 1), *SPARSE_CHUNK_ROWS
            )
        steps = max(1, int(length) // envs)
        shapes = {"phi": (-1, self.width), "next_phi": (-1, *actions, self.width)}
        for step in range(0, self.phi.shape[0], steps):
            arrays = {
                name: array[step : step + steps].reshape(shapes.get(name, -1))
                for name, array in self._arrays().items()
            }
            if self.sparse:
                arrays |= {name: csr_array(arrays[name]) for name in shapes}
            yield checked_chunk(arrays, step * envs, along)

    def _arrays(self) -> dict[str, Sliceable]:
        return {name: array for name, array in vars(self).items() if array is not None}


def checked_discount(discount: object) -> float:
    if np.ndim(np.asarray(discount, dtype=object)):
        raise InputError(
            "discount is an array, and must be one number γ. Give per-row factors as "
            "`continuation`: row i then bootstraps with γ · continuation[i]."
        )
    number = np.asarray(discount).item()
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 <= float(number) <= 1:
        raise InputError(f"discount is {number!r}. It must be a number in [0, 1].")
    return float(number)
