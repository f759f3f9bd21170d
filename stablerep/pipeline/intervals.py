"""Confidence intervals, and comparing them with a threshold."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from stablerep.linalg.arrays import Vector

TAIL = 0.025  # on each side, for 95% confidence


class Interval(NamedTuple):
    low: float
    high: float

    def at_least(self, threshold: float) -> bool | None:
        """Tell whether the value reaches the threshold; None if the interval straddles it."""
        return True if self.low >= threshold else False if self.high < threshold else None

    def __format__(self, style: str) -> str:
        return f"[{self.low:{style}}, {self.high:{style}}]"


def share_interval(hits: float, trials: int) -> Interval:
    """Return the exact binomial interval of Clopper and Pearson (1934).

    A trial may count as part of a hit. That only lowers the variance, so the interval stays wide.
    """
    low = scipy.special.betaincinv(hits, trials - hits + 1, TAIL) if hits else 0.0
    high = scipy.special.betaincinv(hits + 1, trials - hits, 1 - TAIL) if hits < trials else 1.0
    return Interval(float(low), float(high))


def median_interval(values: Vector) -> Interval:
    """Return two order statistics, which cover the median whatever the distribution is.

    With fewer than six values there are none, and both ends are infinite.
    """
    padded = np.r_[-np.inf, np.sort(values), np.inf]
    return Interval(*map(float, padded[_places(len(values))]))


@cache
def _places(count: int) -> list[int]:
    test = scipy.stats.quantile_test(np.arange(1.0, count + 1))
    low, high = test.confidence_interval(1 - 2 * TAIL)
    return [0, count + 1] if np.isnan(low) else [int(low), int(high)]
