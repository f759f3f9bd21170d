"""Confidence intervals, and what they settle."""

import numpy as np
import pytest
from scipy.stats import binom

from stablerep.pipeline.intervals import Interval, median_interval, share_interval


@pytest.mark.parametrize("hits", [0, 1, 23, 40])
def test_a_share_has_the_exact_binomial_interval(hits):
    low, high = share_interval(hits, 40)
    assert binom.sf(hits - 1, 40, low) == pytest.approx(0.025) if hits else low == 0
    assert binom.cdf(hits, 40, high) == pytest.approx(0.025) if hits < 40 else high == 1


def test_the_interval_of_a_median_covers_it():
    # P(Bin(40, ½) ≤ 13) = 0.0192, and P(… ≤ 14) = 0.0403.
    assert median_interval(np.arange(40.0, 0, -1)) == (14, 27)
    assert median_interval(np.arange(5.0)) == (-np.inf, np.inf)
    samples = np.random.default_rng(0).lognormal(size=(2_000, 40))
    covered = [low <= 1 <= high for low, high in map(median_interval, samples)]
    assert np.mean(covered) == pytest.approx(1 - 2 * 0.0192, abs=0.015)


def test_an_interval_that_straddles_its_threshold_settles_nothing():
    assert [Interval(1, 2).at_least(t) for t in (1, 1.5, 2, 2.5)] == [True, None, None, False]
