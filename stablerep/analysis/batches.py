"""Transitions as arrays of features: checked, weighted, and handed out in chunks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.analysis.rowspace import precision_of
from stablerep.arrays import Array, Matrix, Vector, numbers, require_finite
from stablerep.exceptions import InputError

# Entries per chunk: enough rows for BLAS to run at full speed, and few enough to stay in cache.
CHUNK_ENTRIES = 1 << 19
CHUNK_ROWS = 256, 8_192

LARGEST = 1e100  # so that weight × feature² stays within float64

COLUMNS = ("reward", "terminated", "weight", "episode")


class Rows(Protocol):
    """An array in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class Tally:
    """What is known of some rows beside their numbers."""

    mass: float = 0.0  # the sum of their weights
    rows: int = 0  # of positive weight
    terms: int = 0  # the longest chain of additions behind any sum over them
    precision: float = 0.0  # of the coarsest dtype among them
    rewarded: bool = True  # all have a reward

    def plus(self, other: "Tally", times: float = 1.0) -> "Tally":
        return Tally(
            self.mass + times * other.mass,
            self.rows + other.rows,
            max(self.terms, other.terms) + 1,
            max(self.precision, other.precision),
            self.rewarded and other.rewarded,
        )


@dataclass(frozen=True)
class Chunk:
    """Rows in float64, each multiplied by the root of its weight."""

    phi: Matrix
    next_phi: Matrix  # zero where the episode ended
    reward: Vector  # zero if not given
    tally: Tally


def as_batch(**arrays: ArrayLike | None) -> dict[str, Rows]:
    return {
        name: np.asarray(array) if name == "episode" else numbers(array, name)
        for name, array in arrays.items()
        if array is not None
    }


def require_shapes(batch: Mapping[str, Rows]) -> None:
    """Refuse a batch whose arrays do not fit together, before any of it is read."""
    shape = batch["phi"].shape
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"phi has shape {shape}. Give it shape (N, d), one row per transition.")
    limits.require("columns of phi", shape[1], limits.COLUMNS, "Is it transposed?")
    for name, array in batch.items():
        allowed = [shape[:1], (shape[0], 1)] if name in COLUMNS else [shape]
        if array.shape not in allowed:
            raise InputError(
                f"{name} has shape {array.shape}, but phi has shape {shape}. "
                f"Give it shape {allowed[0]}."
            )
        if array.dtype.kind not in ("biufUS" if name == "episode" else "biuf"):
            raise InputError(f"{name} holds {array.dtype} values. It must hold real numbers.")


def slices(batch: Mapping[str, Rows]) -> Iterator[tuple[int, dict[str, Array]]]:
    """Yield the first row number and the arrays of each chunk, as they are stored."""
    total, width = batch["phi"].shape
    length = int(np.clip(CHUNK_ENTRIES // width, *CHUNK_ROWS))
    for first in range(0, total, length):
        rows = slice(first, first + length)
        yield first, {k: a[rows].ravel() if k in COLUMNS else a[rows] for k, a in batch.items()}


def chunks(batch: Mapping[str, Rows]) -> Iterator[Chunk]:
    return (weigh(arrays, first) for first, arrays in slices(batch))


def weigh(arrays: Mapping[str, Array], first_row: int = 0) -> Chunk:
    """Check and weight some rows. A terminated row's next features are ignored, even if NaN."""
    phi, next_phi = arrays["phi"].astype(np.float64), arrays["next_phi"].astype(np.float64)
    reward = arrays.get("reward", np.zeros(len(phi))).astype(np.float64)
    require_finite(reward, "reward", first_row)
    if (ended := arrays.get("terminated")) is not None:
        _require(ended, (ended == 0) | (ended == 1), "terminated", "true or false", first_row)
        next_phi[ended != 0] = 0.0
    for name, array in (("phi", phi), ("next_phi", next_phi)):
        # One BLAS call shows that a good chunk is good. Only a bad one is searched.
        with np.errstate(all="ignore"):
            energy = np.linalg.norm(array)
        if not energy < LARGEST:
            require_finite(array, name, first_row)
            raise InputError(f"{name} reaches {np.abs(array).max():.1e}. Rescale it.")
    mass, rows = float(len(phi)), len(phi)
    if (weight := arrays.get("weight")) is not None:
        valid = (weight >= 0) & (weight.astype(np.float64) < LARGEST)
        _require(weight, valid, "weight", "finite and not negative", first_row)
        root = np.sqrt(weight, dtype=np.float64)
        phi *= root[:, None]
        next_phi *= root[:, None]
        reward *= root
        mass, rows = float(weight.sum(dtype=np.float64)), int(np.count_nonzero(weight))
    precision = max(precision_of(arrays[name].dtype) for name in ("phi", "next_phi"))
    return Chunk(phi, next_phi, reward, Tally(mass, rows, len(phi), precision, "reward" in arrays))


def _require(values: Array, valid: Array, name: str, rule: str, first_row: int) -> None:
    if not valid.all():
        row = int(np.argmin(valid))
        raise InputError(f"{name} is {values[row]} at row {first_row + row}. It must be {rule}.")
