"""Measure a critic's values against the range that its rewards allow."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from stablerep.exceptions import InputError
from stablerep.guard.advice import general_advice
from stablerep.linalg.arrays import Vector, numbers
from stablerep.problems.batch import checked_discount

# An untrained network's outputs are up to about this size, however small the rewards are.
FRESH_VALUES = 1.0

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LOG = logging.getLogger("stablerep")
RangeStatus: TypeAlias = Literal["no-range", "in-range", "out-of-range", "diverging"]

# Thresholds on `excess`. Healthy runs overshoot the range, so only the second raises a warning.
# The first is in widths of the range, however narrow, so that it is the same in any units.
# docs/guide/guard.md says how often it is wrong.
OUT_OF_RANGE = 0.1
DIVERGING = 2.0


class ValueRange(NamedTuple):
    low: float
    high: float

    def holding(self, values: Any) -> "ValueRange":
        """Return the smallest range that holds this one and these values."""
        low, high = np.min(values, initial=self.low), np.max(values, initial=self.high)
        return ValueRange(float(low) + 0.0, float(high) + 0.0)  # −0 + 0 is 0

    def excess(self, values: Vector, least_width: float = FRESH_VALUES) -> float:
        """Return how far the values reach outside the range, over max(its width, `least_width`).

        In that width, an infinite end counts only as far as the values reach towards it, less
        what they overshoot the other end by, so that values that diverge both ways are seen.
        """
        if not np.isfinite(values).all():
            return math.inf
        least, most = float(values.min()), float(values.max())
        if not (outside := max(self.low - least, most - self.high, 0.0)):
            return 0.0
        low = self.low if math.isfinite(self.low) else min(least + outside, 0.0)
        high = self.high if math.isfinite(self.high) else max(most - outside, 0.0)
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


@dataclass(frozen=True)
class Seen:
    """What one check measured."""

    status: RangeStatus
    excess: float  # how far Q reaches outside [low, high], divided by max(high − low, 1)
    low: float
    high: float
    q_min: float
    q_max: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n  ".join([f"{self.status} (excess {self.excess:.3g})", *self.notes])


class Guard:
    """Warn when a critic's values are far outside the range that its rewards allow.

    Give `observe` the rewards that the critic trains on, and `check` its values now and then.
    `value_range=(low, high)` replaces what the rewards allow, and one of its ends may be infinite.
    `history` holds (step, Seen).

    The logger `stablerep` warns at the first `diverging`, and again each time `excess` has grown
    tenfold. The first `out-of-range` is logged at the level INFO. Bad input raises `InputError`.
    """

    def __init__(self, discount: float, *, value_range: tuple[float, float] | None = None) -> None:
        self.discount = checked_discount(discount)
        self.history: list[tuple[int, Seen]] = []
        self.advice: Callable[[], tuple[str, ...]] = general_advice
        self.bad_reward: float | None = None  # the first reward that was NaN or infinite
        self.fixed = value_range is not None
        self.range = ValueRange(0.0, 0.0) if value_range is None else checked_range(value_range)
        self._rewarded: ValueRange | None = None  # what the rewards alone allow, once there are any
        self._added: set[str] = set()  # what has widened the range beyond that
        self._announce_past = 0.0

    def observe(
        self, reward: Any, terminated: Any = None, *, continuation: Any = None, bonus: Any = 0.0
    ) -> None:
        """Widen the range for one transition, or an array of them. It never narrows.

        A time limit is not `terminated`. A reward summed over n steps has a `continuation` of
        γⁿ⁻¹. `bonus` is what the algorithm may add to any reward, such as α times the entropy. If
        it is an array, its smallest and largest entries are used.
        """
        reward, bonus = flat(reward, "reward"), flat(bonus, "bonus")
        carried = self.discount * continuations(len(reward), terminated, continuation)
        if not (finite := np.isfinite(reward)).all():
            self.bad_reward = self.bad_reward or float(reward[~finite][0])
            reward, carried = reward[finite], carried[finite]
        if self.fixed:
            return
        plain = allowed_range(reward, carried)
        wider = own = self.range.holding(plain)
        for shift in set(ValueRange(0.0, 0.0).holding(bonus[np.isfinite(bonus)])) - {0.0}:
            wider = wider.holding(allowed_range(reward + shift, carried))
        if self.discount == 1 and math.isinf(wider.high - wider.low):
            raise InputError(
                "with a discount of 1, rewards before the end of an episode do not bound Q. "
                "Give value_range=(low, high), the smallest and the largest possible return."
            )
        self.range = own
        self._widen(wider, "the algorithm's bonus or penalty")
        if len(reward):
            self._rewarded = plain.holding(self._rewarded or ())

    def allow(self, values: Any) -> None:
        """Widen the range to hold these values, such as those that a resumed critic starts with."""
        values = flat(values, "values")
        if not self.fixed:
            self._widen(values[np.isfinite(values)], "the critic's initial values")

    def _widen(self, values: Any, cause: str) -> None:
        if (wider := self.range.holding(values)) != self.range:
            self.range = wider
            self._added.add(cause)

    def check(self, q: Any, step: int | None = None) -> Seen:
        """Judge an array of values of any shape, or a list of arrays, from NumPy, PyTorch or JAX.

        Give Q for the state-action pairs in the data, and for a distributional critic the mean of
        its distribution. `step` defaults to the number of earlier checks.
        """
        if not len(values := flat(q, "q")):
            raise InputError("q is empty. Give the critic's values on some transitions.")
        informed = self.fixed or self._rewarded is not None
        allowed = self.range if informed else ValueRange(-math.inf, math.inf)
        excess = math.inf if self.bad_reward else allowed.excess(values)
        status: RangeStatus = "in-range" if informed else "no-range"
        if excess > DIVERGING:
            status = "diverging"
        elif allowed.excess(values, least_width=0.0) > OUT_OF_RANGE:
            status = "out-of-range"
        extremes = ValueRange(float(values.min()), float(values.max()))
        seen = Seen(status, excess, *allowed, *extremes, self._notes(status, extremes))
        step = len(self.history) if step is None else step
        self.history.append((step, seen))
        if status in ("out-of-range", "diverging") and excess > self._announce_past:
            alarm = status == "diverging"
            LOG.log(
                logging.WARNING if alarm else logging.INFO, "stablerep, step %s: %s", step, seen
            )
            self._announce_past = 10 * excess if alarm else DIVERGING
        return seen

    def reset_warnings(self) -> None:
        """Make the next `diverging` a warning, however large the last one was."""
        self._announce_past = 0.0

    def _notes(self, status: RangeStatus, extremes: ValueRange) -> tuple[str, ...]:
        if self.bad_reward:
            return (reward_note(self.bad_reward),)
        if status == "in-range":
            return ()
        if status == "no-range":
            return ("No reward has been observed, so Q has no range yet.",)
        source = "value_range is" if self.fixed else "the rewards allow"
        found = f"Q spans {extremes}, and {source} {self._rewarded or self.range}."
        if self._added and self.range != self._rewarded:
            found += f" With {' and '.join(sorted(self._added))}, the range is {self.range}."
        if not np.isfinite(extremes).all():
            found = "Some values are not finite."
        return (found, *self.advice()) if status == "diverging" else (found,)

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Plot the extremes of Q against the range, save it if given a path, and return it."""
        from stablerep.guard.figure import draw

        if not self.history:
            raise InputError("there is nothing to plot yet. Call check first.")
        figure = draw([{"step": step} | vars(seen) for step, seen in self.history], FRESH_VALUES)
        if path is not None:
            figure.savefig(path, dpi=150)
        return figure


def reward_note(reward: float) -> str:
    return (
        f"A reward is {reward}, and it spoils every value that is trained on it. Fix the "
        "environment or the data: no setting of the learner will help."
    )
