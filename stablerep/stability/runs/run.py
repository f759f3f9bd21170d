"""The run for one batch size: its step, the noise that remains, and the updates that it needs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.optimize import brentq

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.tolerances import TIE
from stablerep.stability.algorithms.one_step import OneStep
from stablerep.stability.projection.transitions import Transitions
from stablerep.stability.runs.moments import SecondMoment
from stablerep.stability.runs.steps import Forms, Steps
from stablerep.stability.runs.updates import count_updates

NOISE = 0.1  # the most that an advised step leaves, as a share of ‖Φθ*‖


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
    steps = Steps(Forms(moment, np.eye(moment.size)))
    safe, unsafe = steps.bracket
    verdict = steps.verdict(step_size or safe / 2) if step_size or safe else Verdict.UNDECIDED
    noise = updates = None
    if verdict is Verdict.STABLE:
        advise = not step_size
        step_size, noise, updates = _course(steps.forms, step_size or safe / 2, advise, asked)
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
        count_updates(forms, step_size, metric, start / np.linalg.norm(metric @ start))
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
