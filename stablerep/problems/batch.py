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
from stablerep.linalg.arrays import Array, Matrix, dense, numbers, sparse_or_numbers
from stablerep.problems.chunks import Chunk, checked_chunk
from stablerep.problems.tiles import refuse_indices

# Entries per chunk: enough rows for BLAS to run at full speed, and few enough to stay in cache.
CHUNK_ENTRIES = 1 << 20
CHUNK_ROWS = 256, 8_192
SPARSE_CHUNK_ROWS = 256, 131_072  # each chunk costs a sum of d × d matrices, so they are longer
SAMPLE_ROWS = 256  # enough to show what precision the features had

COLUMNS = ("reward", "terminated", "continuation", "weight", "episode")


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
        envs, actions = (
            math.prod(self.phi.shape[1:-1]),
            self.next_phi.shape[-2:-1] * self.per_action,
        )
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
