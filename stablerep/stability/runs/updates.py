"""How many updates a run needs: an estimate from its mean, and from its mean square."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from stablerep.linalg.arrays import Array, Matrix
from stablerep.stability.runs.steps import Forms

# Shares of the first distance: within one the mean has arrived, and at the other it is negligible.
NEAR, GONE = 0.1, 0.001
# A squared distance that decays at one rate has fallen to e⁻⁶ after six times its sum. Rare
# transitions make it decay more slowly than the square of the mean does.
SUMS = 6
# An error that is left after this many lengths of the run is too slow to be waited for, if it is
# also within `NEAR`/2 in mean square.
LENGTHS = 4
DOUBLINGS, LOOKS = 200, 4  # the mean is followed up to 2²⁰⁰ updates, 2⁴ times in each doubling


def count_updates(forms: Forms, step_size: float, metric: Array, start: Array) -> int:
    """Return the updates after which an error `start`, with ‖metric·start‖ = 1, is near 0.

    The mean must stay within `NEAR`, and the run must last `SUMS` times eᵀX(η)e/η, which is the sum
    of the squared distances of all updates from an error e, without additive noise. Nearly
    dependent features leave a tiny part of e in very slow modes. That part would dominate the sum
    although it is already near 0, so it is taken out of e.
    """
    sampled, averaged = forms.at(step_size), forms.at(0.0)

    def total(form: Matrix, error: Array) -> float:
        return float((error.conj() @ form @ error).real) / step_size

    arrival, count, outside = 1.0, SUMS * total(sampled, start), True
    for time, error in _means(step_size * forms.moment.update.matrix, metric, start):
        distance = float(np.linalg.norm(metric @ error))
        arrival, outside = time if outside else arrival, distance > NEAR
        # Sampling multiplies the squared distance by the ratio of the two sums, on average.
        small = distance**2 * total(sampled, error) < (NEAR / 2) ** 2 * total(averaged, error)
        rest = SUMS * total(sampled, start - error)
        if small and (time > LENGTHS * rest or distance < GONE):
            count = min(count, rest)
    return math.ceil(min(max(time if outside else arrival, count), sys.float_info.max))


def _means(step: Matrix, metric: Array, error: Array) -> Iterator[tuple[float, Array]]:
    """Yield t and (I − step)ᵗ·error at ever longer strides, until that stays within `GONE`."""
    # Holding E = (I − ηA)ᵏ − I, and squaring it as 2E + E², keeps the digits of a tiny ηA.
    change, stride, time = -step, 1.0, 0.0
    for doubling in range(DOUBLINGS):
        peak = 0.0
        for _ in range(2 ** (LOOKS + (not doubling))):
            error, time = error + change @ error, time + stride
            peak = max(peak, float(np.linalg.norm(metric @ error)))
            yield time, error
        if peak < GONE:
            return
        change, stride = 2 * change + change @ change, 2 * stride
