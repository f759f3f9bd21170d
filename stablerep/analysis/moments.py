"""The d × d sums that stand for any number of transitions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from stablerep import limits
from stablerep.analysis.rowspace import Summary, precision_of, summarise_moments
from stablerep.arrays import Array, Matrix, Vector
from stablerep.faults import InputError
from stablerep.problems.files import require_finite

# Entries per chunk: enough rows for BLAS to run at full speed, and few enough to stay in cache.
CHUNK_ENTRIES = 1 << 19
CHUNK_ROWS = 256, 8_192

COLUMNS = ("reward", "terminated", "weight", "episode")


class Rows(Protocol):
    """An array in memory or on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class Moments:
    """Weighted sums over rows, in float64."""

    gram: Matrix  # Σ w φφᵀ
    cross: Matrix  # Σ w φφ′ᵀ
    following: Matrix  # Σ w φ′φ′ᵀ; only its diagonal, unless `whole`
    target: Vector | None  # Σ w φr
    mass: float  # Σ w
    rows: int  # of positive weight
    terms: int  # the longest chain of additions behind any sum
    precision: float  # of the coarsest dtype seen
    whole: bool

    def __add__(self, other: "Moments") -> "Moments":
        known = self.target is not None and other.target is not None
        return Moments(
            self.gram + other.gram,
            self.cross + other.cross,
            self.following + other.following,
            np.add(self.target, other.target) if known else None,  # type: ignore[arg-type]
            self.mass + other.mass,
            self.rows + other.rows,
            max(self.terms, other.terms) + 1,
            max(self.precision, other.precision),
            self.whole and other.whole,
        )

    def times(self, factor: float) -> "Moments":
        return replace(
            self,
            gram=factor * self.gram,
            cross=factor * self.cross,
            following=factor * self.following,
            target=None if self.target is None else factor * self.target,
            mass=factor * self.mass,
        )

    def has_dependent_columns(self, rank_tol: float | None) -> bool:
        """Tell whether columns are dependent in a way other than being dead."""
        if not self.gram.any():
            return True
        summary = self.summarise()
        return summary.rank(summary.cut(rank_tol)) < len(summary.scales)

    def summarise(self) -> Summary:
        if not self.mass:
            raise InputError("every weight is zero. Give some rows a positive weight.")
        mean = self.times(1 / self.mass)
        return summarise_moments(
            mean.gram, mean.cross, mean.following, mean.target, self.terms, self.precision
        )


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


def chunks(batch: Mapping[str, Rows]) -> Iterator[tuple[int, dict[str, Array]]]:
    """Yield the first row number and the arrays of each chunk."""
    total, width = batch["phi"].shape
    length = int(np.clip(CHUNK_ENTRIES // width, *CHUNK_ROWS))
    for first in range(0, total, length):
        rows = slice(first, first + length)
        yield first, {k: a[rows].ravel() if k in COLUMNS else a[rows] for k, a in batch.items()}


def chunk_moments(chunk: Mapping[str, Array], first_row: int = 0, whole: bool = True) -> Moments:
    """Return the sums of one chunk. A terminated row's next features are ignored, even if NaN."""
    phi, next_phi = chunk["phi"].astype(np.float64), chunk["next_phi"].astype(np.float64)
    reward, mass, rows = chunk.get("reward"), float(len(phi)), len(phi)
    if reward is not None:
        require_finite(reward, "reward", first_row)
    if (ended := chunk.get("terminated")) is not None:
        _require(ended, (ended == 0) | (ended == 1), "terminated", "true or false", first_row)
        next_phi[ended != 0] = 0.0
    with np.errstate(all="ignore"):
        if (weight := chunk.get("weight")) is not None:
            valid = np.isfinite(weight) & (weight >= 0)
            _require(weight, valid, "weight", "finite and not negative", first_row)
            root = np.sqrt(weight, dtype=np.float64)
            phi *= root[:, None]
            next_phi *= root[:, None]
            reward = None if reward is None else root * reward
            mass, rows = float(weight.sum(dtype=np.float64)), int(np.count_nonzero(weight))
        gram, cross = phi.T @ phi, phi.T @ next_phi
        following = (
            next_phi.T @ next_phi if whole else np.diag(np.einsum("ij,ij->j", next_phi, next_phi))
        )
    # A bad entry reaches the diagonal, so good chunks need no pass of their own to find none.
    if not np.isfinite(gram.trace() + following.trace()):
        require_finite(chunk["phi"], "phi", first_row)
        unused = np.zeros(len(phi), dtype=bool) if ended is None else ended != 0
        require_finite(np.where(unused[:, None], 0.0, chunk["next_phi"]), "next_phi", first_row)
        raise InputError("the squares of the features overflow float64. Rescale them.")
    target = None if reward is None else reward.astype(np.float64) @ phi
    precision = max(precision_of(chunk[name].dtype) for name in ("phi", "next_phi"))
    return Moments(gram, cross, following, target, mass, rows, len(phi), precision, whole)


def _require(values: Array, valid: Array, name: str, rule: str, first_row: int) -> None:
    if not valid.all():
        row = int(np.argmin(valid))
        raise InputError(f"{name} is {values[row]} at row {first_row + row}. It must be {rule}.")
