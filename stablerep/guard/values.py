"""The values that rewards allow, and how far a critic's lie outside them."""

import math
from typing import Any, NamedTuple

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Vector, numbers

# An untrained network's outputs are up to about this size, however small the rewards are.
FRESH_VALUES = 1.0


class ValueRange(NamedTuple):
    low: float
    high: float

    def holding(self, values: Any) -> "ValueRange":
        """Return the smallest range that holds this one and these values."""
        low, high = np.min(values, initial=self.low), np.max(values, initial=self.high)
        return ValueRange(float(low) + 0.0, float(high) + 0.0)  # −0 + 0 is 0

    def excess(self, values: Vector, least_width: float = FRESH_VALUES) -> float:
        """Return how far the values reach outside the range, over max(its width, `least_width`).

        In that width, an infinite end counts only as far as the values, or 0, reach towards it.
        """
        if not np.isfinite(values).all():
            return math.inf
        least, most = float(values.min()), float(values.max())
        if not (outside := max(self.low - least, most - self.high, 0.0)):
            return 0.0
        low = self.low if math.isfinite(self.low) else min(least, 0.0)
        high = self.high if math.isfinite(self.high) else max(most, 0.0)
        width = max(high - low, least_width)
        return outside / width if width else math.inf

    def __str__(self) -> str:
        return f"[{self.low:.4g}, {self.high:.4g}]"


def allowed_range(reward: Vector, carried: Vector) -> ValueRange:
    """Return the smallest interval that holds 0 and each rᵢ/(1 − γcᵢ), for `carried` = γc.

    No backup r + γc·Q′ leaves it, so it holds the values of every policy. If γc = 1 for a
    nonzero reward, it is unbounded on that reward's side.
    """
    paid = reward != 0
    with np.errstate(divide="ignore", over="ignore"):
        return ValueRange(0.0, 0.0).holding(reward[paid] / (1 - carried[paid]))


def continuations(rows: int, terminated: Any, continuation: Any) -> Vector:
    """Return c for each row, which is 0 if it is terminal. A single number applies to all rows."""
    ended = flat(0 if terminated is None else terminated, "terminated")
    factor = flat(1 if continuation is None else continuation, "continuation")
    for name, column in (("terminated", ended), ("continuation", factor)):
        if len(column) not in (1, rows):
            raise InputError(f"{name} has {len(column)} entries, and reward has {rows}.")
    if (odd := ended[(ended != 0) & (ended != 1)]).size:
        raise InputError(f"terminated holds {odd[0]}. It must be true or false.")
    if (odd := factor[~((factor >= 0) & (factor <= 1))]).size:
        raise InputError(f"continuation holds {odd[0]}. It must be in [0, 1].")
    return np.ones(rows) * (1 - ended) * factor


def checked_range(given: Any) -> ValueRange:
    ends = flat(given, "value_range")
    if len(ends) != 2 or not np.isfinite(ends).any() or not ends[0] <= ends[1]:
        raise InputError(f"value_range is {given!r}. Give (low, high), with at least one finite.")
    return ValueRange(*ends.tolist())


def flat(values: Any, name: str) -> Vector:
    """Return the entries of a NumPy, PyTorch or JAX array, or of a list of such arrays."""
    if isinstance(values, list | tuple) and values and np.ndim(getattr(values[0], "shape", 0)):
        return np.concatenate([flat(part, name) for part in values])
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    elif hasattr(values, "dtype") and values.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    return numbers(values, name).astype(np.float64).ravel()
