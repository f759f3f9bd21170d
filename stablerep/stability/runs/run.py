"""The run for one batch size: its step, the noise that remains, and the updates that it needs."""

import math
import sys
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.linalg
from scipy.optimize import brentq

from stablerep import limits
from stablerep.exceptions import InputError, whole
from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.tolerances import TIE
from stablerep.stability.algorithms.base import Algorithm, OneStep
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.runs.moments import STRIP, SecondMoment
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

LARGEST_BATCH = 10**15
USUAL_BATCH = 32
LARGEST_FEATURE = 1e50  # a run needs fourth powers, which must stay within float64
# With a model that is no larger, a run takes about a second at most.
FEW_COLUMNS, FEW_ENTRIES = 64, 1_000_000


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


@dataclass(frozen=True)
class Minibatch:
    batch_size: int
    step_size: float | None = None

    @classmethod
    def of(cls, batch_size: int | None, step_size: float | None) -> "Minibatch | None":
        """Check a user's arguments."""
        if batch_size is None:
            if step_size is not None:
                raise InputError("whether a step is safe depends on the batch. Give `batch_size`.")
            return None
        step: Any = step_size
        number = isinstance(step, Real) and not isinstance(step, bool)
        if step is not None and not (number and 0 < step <= sys.float_info.max):
            raise InputError(f"`step_size` is {step!r}. Give a positive number.")
        return cls(whole("`batch_size`", batch_size, 1, LARGEST_BATCH), step and float(step))

    @classmethod
    def unasked(cls, system: System, algorithm: Algorithm) -> "Minibatch | None":
        """Return the usual batch, if there is a model and its run costs little."""
        if not (model := system.source.model) or why_no_run(system, algorithm):
            return None
        few = system.dimension <= FEW_COLUMNS and model.transition_entries <= FEW_ENTRIES
        return cls(USUAL_BATCH) if few else None

    def run(self, system: System, algorithm: Algorithm, expected: Verdict) -> Run | None:
        """Return the run, if there is one. Unless the expected update is stable, it decides."""
        if why_no_run(system, algorithm):
            return None
        if expected is not Verdict.STABLE:
            return Run(self.batch_size, expected, step_size=self.step_size)
        return self.plan(system, algorithm.one_step(narrow(system).operator))

    def plan(self, system: System, update: OneStep) -> Run:
        """Return the run of an update whose mean is stable, at this step or else the advised one.

        Errors are reported under the problem's own ξ. Priorities can move nearly all the weight
        away from it, so values that have arrived where the replay is may still be far off there.
        """
        moment = SecondMoment(update, system.source.transitions(), self.batch_size)
        forms, step = Forms(moment, np.eye(moment.size)), self.step_size
        safe, unsafe = forms.bracket
        verdict = forms.verdict(step or safe / 2) if step or safe else Verdict.UNDECIDED
        noise = updates = asked = None
        if verdict is Verdict.STABLE:
            if (model := system.source.model) and (model.asked.xi != model.problem.xi).any():
                rows = model.features @ update.operator.row_space
                asked = np.asarray(np.linalg.qr(np.sqrt(model.asked.xi)[:, None] * rows, mode="r"))
            if not step and update.blocks == 1:  # TD(0), which may be run with a target network
                step = min(safe, moment.regression_step()) / 2
            step, noise, updates = _course(forms, step or safe / 2, not self.step_size, asked)
        diverging = unsafe if unsafe < math.inf else None
        return Run(self.batch_size, verdict, safe or None, step, noise, updates, diverging)


def why_no_run(system: System, algorithm: Algorithm) -> str:
    entries, weights = system.source.transition_entries, algorithm.blocks * system.dimension
    if not algorithm.blocks:
        return (
            "it is for updates that are linear and read one transition each, as those of TD(0) and "
            f"TDC are. Those of {algorithm.title} are not."
        )
    if entries is None:
        return "a Monitor keeps no rows. Give them to `check`."
    if weights > limits.RUN_COLUMNS or not system.operator:
        return f"it is for at most {limits.RUN_COLUMNS:,} weights, and there are {weights:,}."
    if not 1 / LARGEST_FEATURE < (size := abs(system.operator.triangle).max()) < LARGEST_FEATURE:
        return f"the features are of size {size:.0e}, outside 1e-50 to 1e50. Rescale them."
    if algorithm.blocks * entries > limits.RUN_ENTRIES:
        return (
            f"the transitions' features hold {entries:,} numbers, and it takes at most "
            f"{limits.RUN_ENTRIES // algorithm.blocks:,}. Give a random sample of the rows."
        )
    return ""


def _course(
    forms: Forms, step_size: float, advise: bool, asked: Matrix | None
) -> tuple[float, float | None, int]:
    """Return the step, the noise and the updates. An advised step is lowered to limit the noise.

    The squared distance to the fixed point settles at η⟨X(η), E[ggᵀ]/B⟩. With `asked` (k, k), the
    updates also suffice for the distance ‖asked·θ‖ on the row space.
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

    def total(form: Matrix, errors: Array) -> Array:
        return np.asarray(np.vecdot(errors, errors @ form).real)

    turn = forms.moment.vectors
    times, errors = _means(step_size * forms.moment.form, metric @ turn, start @ turn)
    errors = errors @ turn.T
    distances = np.linalg.norm(errors @ metric.T, axis=1)
    arrival = times[min(np.flatnonzero(distances > NEAR).max(initial=-1) + 1, len(times) - 1)]
    # Sampling multiplies the squared distance by the ratio of the two sums, on average.
    small = distances**2 * total(sampled, errors) < (NEAR / 2) ** 2 * total(averaged, errors)
    with np.errstate(over="ignore"):  # a given step may be as small as any float
        whole, rests = (SUMS * total(sampled, e) / step_size for e in (start, start - errors))
        slow = small & ((times > LENGTHS * rests) | (distances < GONE))
    return math.ceil(min(max(arrival, rests[slow].min(initial=whole)), sys.float_info.max))


def _means(step: Matrix, metric: Array, error: Array) -> tuple[Vector, Array]:
    """Return ever sparser times t and the rows (I − step)ᵗ·error, until they stay within `GONE`.

    `step` is a real Schur form. Its powers are triangular too, but for one more diagonal.
    """
    # Holding E = (I − ηA)ᵏ − I, and squaring it as 2E + E², keeps the digits of a tiny ηA.
    change, errors, strides = -step, [], []
    for doubling in range(DOUBLINGS):
        for _ in range(looks := 2 ** (LOOKS + (not doubling))):
            errors.append(error := error + change.dot(error))
        strides += [2.0**doubling] * looks
        if np.linalg.norm(errors[-looks:] @ metric.T, axis=1).max() < GONE:
            break
        change, before = 2 * change, change
        for first in range(0, len(step), STRIP):
            rows, rest = slice(first, first + STRIP), slice(max(first - 1, 0), None)
            change[rows, rest] += before[rows, rest] @ before[rest, rest]
    return np.cumsum(strides), np.array(errors)
