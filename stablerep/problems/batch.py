"""Transitions as arrays of features: checked, weighted, and handed out in chunks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.arrays import (
    Array,
    Mask,
    Matrix,
    Stack,
    Vector,
    numbers,
    precision_of,
    require_finite,
)
from stablerep.exceptions import InputError

# Entries per chunk: enough rows for BLAS to run at full speed, and few enough to stay in cache.
CHUNK_ENTRIES = 1 << 19
CHUNK_ROWS = 256, 8_192
SAMPLE_ROWS = 256  # enough to show what precision the features had

LARGEST = 1e100  # so that weight × feature² stays within float64

COLUMNS = ("reward", "terminated", "continuation", "weight", "episode")


class Sliceable(Protocol):
    """An array in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class RowTotals:
    """What is known of some rows beside their features."""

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
    phi: Matrix
    next_phi: Matrix  # times the continuation
    options: Stack  # (rows, A, d): next features for each action, whose mean is `next_phi`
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
        parts: dict[str, Any] = {k: a[rows] if np.ndim(a) else a for k, a in vars(self).items()}
        return Chunk(**parts)


@dataclass(frozen=True, eq=False)
class Batch:
    """N transitions. Shapes are checked on construction, and values as the rows are read.

    Features are (N, d) or, from vector environments, (steps, envs, d). The other arrays have one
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
        return cls(
            **{k: np.asarray(a) if k == "episode" else numbers(a, k) for k, a in given.items()}
        )

    def __post_init__(self) -> None:
        shape = self.phi.shape
        if len(shape) not in (2, 3) or 0 in shape:
            raise InputError(
                f"phi has shape {shape}. Give it shape (N, d), one row per transition."
            )
        limits.require("columns of phi", self.width, limits.COLUMNS, "Is it transposed?")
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

    @property
    def width(self) -> int:
        return self.phi.shape[-1]

    def sample(self) -> Array:
        """Return a copy of the first rows of phi."""
        return self.phi[: max(1, SAMPLE_ROWS // math.prod(self.phi.shape[1:-1]))].copy()

    @property
    def per_action(self) -> bool:
        return len(self.next_phi.shape) == len(self.phi.shape) + 1

    def require_one_next_action(self) -> None:
        if self.per_action:
            raise InputError(
                f"next_phi has shape {self.next_phi.shape}, with a row for each next action, which "
                "only `check` takes, for q-learning. Otherwise give it the shape of phi, "
                f"{self.phi.shape}, under the target policy."
            )

    def chunks(self) -> Iterator[Chunk]:
        envs = math.prod(self.phi.shape[1:-1])
        entries = math.prod(self.next_phi.shape[1:]) // envs
        steps = max(1, int(np.clip(CHUNK_ENTRIES // entries, *CHUNK_ROWS)) // envs)
        shapes = {"phi": (-1, self.width), "next_phi": (-1, entries // self.width, self.width)}
        for step in range(0, self.phi.shape[0], steps):
            arrays = {name: array[step : step + steps] for name, array in self._arrays().items()}
            yield _chunk({k: a.reshape(shapes.get(k, -1)) for k, a in arrays.items()}, step * envs)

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


def _chunk(arrays: dict[str, Array], first: int) -> Chunk:
    """Check and weight some rows. Where a row ends, its next features are ignored, even if NaN."""

    def column(name: str, default: float, most: float, rule: str) -> Vector:
        given = arrays.get(name, np.full(len(phi), default))
        values = given.astype(np.float64)
        valid = (
            (values >= 0) & (values <= most) & ((values == values.round()) | (name != "terminated"))
        )
        if not valid.all():
            row = int(np.argmin(valid))
            raise InputError(f"{name} is {given[row]} at row {first + row}. It must be {rule}.")
        return values

    phi, next_phi = arrays["phi"].astype(np.float64), arrays["next_phi"].astype(np.float64)
    row_weights = column("weight", 1, LARGEST, "finite and not negative")
    continuation = column("continuation", 1, 1, "in [0, 1]")
    continuation *= 1 - column("terminated", 0, 1, "true or false")
    next_phi[continuation == 0] = 0.0
    for name, array in (("phi", phi), ("next_phi", next_phi)):
        # One BLAS call shows that a good chunk is good. Only a bad one is searched.
        with np.errstate(all="ignore"):
            energy = np.linalg.norm(array)
        if not energy < LARGEST:
            require_finite(array.reshape(len(phi), -1), name, first)
            raise InputError(f"{name} reaches {np.abs(array).max():.1e}. Rescale it.")
    root, reward = np.sqrt(row_weights), arrays.get("reward")
    if "weight" in arrays:
        phi *= root[:, None]
    if "weight" in arrays or "continuation" in arrays:
        next_phi *= (root * continuation)[:, None, None]
    peak = 0.0
    if reward is not None:
        require_finite(reward, "reward", first)
        peak = float(np.abs(reward[root > 0], dtype=np.float64).max(initial=0.0))
        reward = root * reward
    precision = max(precision_of(arrays[name].dtype) for name in ("phi", "next_phi"))
    episode = arrays.get("episode")
    if episode is not None and episode.dtype.kind == "O":  # as a data frame holds text
        episode = episode.astype(str)
    mean = next_phi[:, 0] if next_phi.shape[1] == 1 else next_phi.mean(axis=1)
    return Chunk(
        first, phi, mean, next_phi, reward, row_weights, continuation, episode, precision, peak
    )
