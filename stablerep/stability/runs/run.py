"""The run for one batch size: its step, the noise that remains, and the updates that it needs."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.optimize import brentq

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.tolerances import TIE
from stablerep.stability.algorithms.base import OneStep
from stablerep.stability.projection.transitions import Transitions
from stablerep.stability.runs.moments import SecondMoment
from stablerep.stability.runs.steps import Forms

NOISE = 0.1  # the most that an advised step leaves, as a share of ‖Φθ*‖

# Shares of the first distance: within one the mean has arrived, and at the other it is negligible.
NEAR, GONE = 0.1, 0.001
# A squared distance that decays at one rate has fallen to e⁻⁶ after six times its sum. Rare
# transitions make it decay more slowly than the square of the mean does.
SUMS = 6
# An error that is left after this many lengths of the run is too slow to be waited for, if it is
# also within `NEAR`/2 in mean square.
LENGTHS = 4
DOUBLINGS, LOOKS = 200, 4  # the mean is followed up to 2²⁰⁰ updates, 2⁴ times in each doubling


@dataclass(frozen=True)
class Run:
    """What happens on minibatches of independent transitions. What is not known is None."""

    batch_size: int
    verdict: Verdict  # for `step_size`, in mean square
    max_step_size: float | None = None  # up to here the mean square is proved to stay bounded
    step_size: float | None = None  # the one given, or else the one advised
    noise: float | None = None  # the limit of √E‖Φ(θ − θ*)‖²_Ξ, over ‖Φθ*‖_Ξ
    updates: int | None = None  # from θ = 0, until that distance is near 0.15 or the noise
    min_diverging_step_size: float | None = None  # from here on it is proved unbounded


def plan(
    update: OneStep,
    transitions: Iterable[Transitions],
    batch_size: int,
    step_size: float | None = None,
    asked: Matrix | None = None,
) -> Run:
    """Return the run of an update whose mean is stable, at this step or else at the advised one.

    With `asked` (k, k), the updates also suffice for the distance ‖asked·θ‖ on the row space.
    """
    moment = SecondMoment(update, transitions, batch_size)
    forms = Forms(moment, np.eye(moment.size))
    safe, unsafe = forms.bracket
    verdict = forms.verdict(step_size or safe / 2) if step_size or safe else Verdict.UNDECIDED
    noise = updates = None
    if verdict is Verdict.STABLE:
        advise = not step_size
        if advise and update.blocks == 1:  # TD(0), which may be run with a target network
            step_size = min(safe, moment.regression_step()) / 2
        step_size, noise, updates = _course(forms, step_size or safe / 2, advise, asked)
    diverging = unsafe if unsafe < math.inf else None
    return Run(batch_size, verdict, safe or None, step_size, noise, updates, diverging)


def _course(
    forms: Forms, step_size: float, advise: bool, asked: Matrix | None
) -> tuple[float, float | None, int]:
    """Return the step, the noise and the updates. An advised step is lowered to limit the noise.

    The squared distance to the fixed point settles at η⟨X(η), E[ggᵀ]/B⟩.
    """
    moment, update = forms.moment, forms.moment.update
    rank, theta = update.operator.rank, update.fixed_point / moment.reward_unit
    if update.blocks > 1:  # only θ counts towards the distance
        forms = Forms(moment, np.diag(1.0 * (np.arange(moment.size) < rank)))
    forms.refine(step_size)
    metric = moment.root.T[:rank]  # ‖Φθ‖_Ξ = ‖metric·z‖
    start = np.pad(theta, (0, moment.size - rank))
    starts: list[Array] = [start]
    noise = None
    if moment.rewarded:
        forcing = moment.forcing(theta) / np.linalg.norm(metric @ start) ** 2
        parts = np.array([np.vdot(form, forcing) for form in forms.forms])

        def squared(step: float) -> float:
            return max(step * float(forms.coefficients(step) @ parts), 0.0)

        most = (1 - TIE) * NOISE**2
        if advise and (excess := squared(step_size) / most) > 1:
            # The squared noise grows at least in proportion to the step.
            low = step_size / excess / 2
            step_size = brentq(lambda step: squared(step) - most, low, step_size, xtol=TIE**2 * low)
        noise = math.sqrt(squared(step_size))
    else:
        values, vectors = np.linalg.eig(update.matrix)
        starts = [vectors[:, np.argmin(2 * values.real - step_size * np.abs(values) ** 2)]]
        if update.operator.projected_reward is None:  # θ* could be anything
            starts.append(_longest_start(forms, step_size))
    distances = [(forms, metric)]
    if asked is not None:
        distances.append(_distance(moment, asked, step_size))
    updates = max(
        _count_updates(forms, step_size, metric, start / np.linalg.norm(metric @ start))
        for forms, metric in distances
        for start in starts
    )
    return step_size, noise, updates


def _distance(moment: SecondMoment, root: Matrix, step_size: float) -> tuple[Forms, Matrix]:
    """Return X(η) and the metric on z, for the distance ‖root·θ‖."""
    metric = np.pad(root, ((0, 0), (0, moment.size - root.shape[1])))
    whitened = scipy.linalg.solve_triangular(moment.root, metric.T)
    forms = Forms(moment, whitened @ whitened.T)
    forms.refine(step_size)
    return forms, metric


def _longest_start(forms: Forms, step_size: float) -> Vector:
    """Return the error e in θ that maximises eᵀX(η)e/‖Φe‖²_Ξ, the sum of its squared distances.

    It can outlast every eigenvector of A by far. Along a corridor each state's own error decays
    quickly, but an error at the end must first be handed back through all of them.
    """
    moment, rank = forms.moment, forms.moment.update.operator.rank
    form = moment.whitened(forms.at(step_size))[:rank, :rank]
    longest = np.pad(np.linalg.eigh(form)[1][:, -1], (0, moment.size - rank))
    return np.asarray(scipy.linalg.solve_triangular(moment.root, longest, trans="T"))


def _count_updates(forms: Forms, step_size: float, metric: Array, start: Array) -> int:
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
