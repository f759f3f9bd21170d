"""What would make an unstable TD(0) stable, at what price, and how a real run then goes.

Each remedy has a search, whose result gets a verdict of its own that allows for rounding.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile, takewhile
from typing import TypeAlias

import numpy as np
import scipy.linalg

from stablerep.exceptions import InputError, NoRepairError
from stablerep.linalg.arrays import Array, Vector, densifiable
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Verdict, judge
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.algorithms.td import TD, Emphatic
from stablerep.stability.algorithms.tdc import TDC
from stablerep.stability.analysis.repair import reduced, repair_model, reweighted
from stablerep.stability.projection.operator import ProjectedOperator, given, whitened
from stablerep.stability.projection.project import reproject
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.run import Minibatch, Run, why_no_run

MOST_UPDATES = 10**9
USELESS = 0.99  # from this relative error on, a remedy is no better than predicting 0
SAME_ERROR = 6  # errors that agree to so many digits keep the order of `SEARCHES`

# Downwards from 1. Near 1 a hundredth changes the horizon 1/(1 − γλ) most, so steps are finer.
TRACES = (1.0, 0.9999, 0.999, 0.998, 0.995, *(k / 100 for k in range(99, 0, -1)))
CLEARANCE = 0.1  # the share by which TDC's step ratio exceeds the least that is proved stable
PER_DECADE = 12  # decays or discounts that are tried, in each decade of distance from the boundary
# Near the boundary a run is very slow, so a stronger change is preferred at this share more error.
AS_ACCURATE = 0.01
SHRINKS = "it mostly shrinks the values"
UNDONE = "a target network can undo it: fitted Q then has a radius of {:.3g}"
TD_0 = TD()

Critical: TypeAlias = Callable[[], float | None]  # finds the critical discount


@dataclass(frozen=True)
class Remedy:
    """A change after which the expected update is stable, checked with room for rounding."""

    name: str
    value: float | None
    # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ at its fixed point, for the Q that was asked for. Needs a model.
    relative_td_error: float | None
    run: Run | None = None  # after the change, at the advised step; needs a batch size
    caveat: str = ""  # why a sampled run should not rely on it
    note: str = ""  # what it does to the values, if their error cannot be computed


@dataclass(frozen=True)
class Change:
    """A remedy's value and error, and what it changes in the run. Other fields keep defaults."""

    value: float | None
    error: float | None
    algorithm: Algorithm = TD_0
    after: Projection | None = None  # of other features or other data
    operator: Callable[[], ProjectedOperator] | None = None  # in other weights, or at another γ
    decay: float = 0.0
    caveat: str = ""
    stiffness: float = 0.0  # the fastest rate over the slowest, if the remedy makes that worse


def remedies(
    projection: Projection, critical: Critical, batch_size: int | None
) -> tuple[Remedy, ...]:
    """If TD(0) is unstable, return the remedies: first those without a caveat, by accuracy.

    One whose values are known to be hardly nearer to Q than 0 is left out.
    """
    if projection.verdict(given) is not Verdict.UNSTABLE:
        return ()
    found = []
    for name, search in SEARCHES.items():
        with suppress(InputError, NoRepairError):  # it needs a model, coverage or fewer features
            if (change := search(projection, critical)) and (change.error or 0) < USELESS:
                found.append(_remedy(name, change, projection, batch_size))
    return tuple(sorted(found, key=_preference))


def _remedy(name: str, change: Change, before: Projection, batch_size: int | None) -> Remedy:
    run, caveat, system = None, change.caveat, change.after or before
    if batch_size and not why_no_run(system, change.algorithm):
        update = change.algorithm.one_step(
            change.operator() if change.operator else system.operator
        )
        run = Minibatch(batch_size).plan(system, update.decayed(change.decay))
        if run.updates is None:
            caveat = "rounding hides which steps are safe"
        elif run.updates > MOST_UPDATES:
            caveat = "it needs over 10⁹ updates"
    elif change.stiffness > MOST_UPDATES:
        caveat = "its slowest mode needs over 10⁹ updates at any batch size"
    if change.algorithm == TD_0 and (radius := _fitted_radius(change, system)) > 1:
        caveat = "; ".join(filter(None, (caveat, UNDONE.format(radius))))
    shrinks = name in ("discount", "weight-decay") and change.error is None
    return Remedy(name, change.value, change.error, run, caveat, SHRINKS if shrinks else "")


def _fitted_radius(change: Change, system: Projection) -> float:
    """Return ρ((C + wI)⁻¹γB), for the fit to a frozen target with decay w. A is C − γB."""
    operator = change.operator() if change.operator else system.operator
    fit: Array = operator.discount * operator.induced
    if change.decay:  # in whitened weights, wI is w(TᵀT)⁻¹
        gram = operator.triangle.T @ operator.triangle
        fit = np.linalg.solve(gram + change.decay * np.eye(operator.rank), gram @ fit)
    elif operator.contraction is not Verdict.UNSTABLE:
        return 0.0
    return float(np.abs(np.linalg.eigvals(fit)).max())


def _preference(remedy: Remedy) -> tuple[bool, float]:
    error = math.inf if remedy.relative_td_error is None else remedy.relative_td_error
    return bool(remedy.caveat), float(f"{error:.{SAME_ERROR}g}")


def _whiten(before: Projection, _: Critical) -> Change | None:
    if not _whitening_helps(before):
        return None
    operator = before.operator
    return Change(
        None, before.relative_error, operator=lambda: operator.within(np.eye(before.rank))
    )


def _reweight(before: Projection, _: Critical) -> Change | None:
    after = reweighted(before)
    return Change(None, after.relative_error, after=after)


def _tdc(before: Projection, _: Critical) -> Change | None:
    """Take the usual ratio of 1, or else one just large enough to make A + κC definite."""
    operator, matrix = before.operator, before.operator.whitened_matrix
    least = -float(scipy.linalg.eigvalsh(matrix + matrix.T, subset_by_index=(0, 0))[0]) / 2
    tdc = TDC(three_digits(max(1.0, (1 + CLEARANCE) * least), math.ceil))
    if before.leaves_row_space or not all(map(tdc.surely_stable, (operator, *before.neighbours))):
        return None
    # With h at rest θ follows −AᵀC⁻¹A, which has the squares of these singular values as rates.
    slowest = scipy.linalg.svdvals(matrix @ operator.triangle.T)[-1]
    stiffness = tdc.step_ratio * (np.linalg.norm(operator.triangle, axis=1).max() / slowest) ** 2
    return Change(tdc.step_ratio, before.relative_error, tdc, stiffness=float(stiffness))


def _trace(before: Projection, _: Critical) -> Change | None:
    """Come down from the highest stable λ until stability is lost. The margin is not monotone."""
    model, operator = before.modelled, before.operator
    if model.traced(1.0, emphatic=False, truncated=False).obstacle:
        return None
    basis = model.features @ operator.transform

    def seems_stable(trace: float) -> bool:  # with the rounding bounds of λ = 0
        induced = inner(model.problem.xi, basis, replace(model.backup, trace=trace).step(basis))
        return replace(operator, induced=induced).given.verdict is Verdict.STABLE

    passed = list(takewhile(seems_stable, dropwhile(lambda t: not seems_stable(t), TRACES)))
    return next(filter(None, (_judged(trace, TD(trace), before) for trace in passed[::-1])), None)


def _extend(before: Projection, _: Critical) -> Change | None:
    if not before.svd.closed or _whitening_helps(before):
        return None
    action, after = repair_model(before)
    return Change(after.rank, after.relative_error, after=after) if action == "extended" else None


def _reduce(before: Projection, _: Critical) -> Change | None:
    if _whitening_helps(before):
        return None
    transform, kept = reduced(before.operator)
    if not (model := before.model) or not densifiable(model.features):
        return Change(kept.shape[1], None, operator=lambda: before.operator.within(kept))
    after = reproject(before, model.features @ transform.matrix)
    stable = after.verdict(given) is Verdict.STABLE
    return Change(after.rank, after.relative_error, after=after) if stable else None


def _discount(before: Projection, critical: Critical) -> Change | None:
    """Take the most accurate discount under the critical one, or else half its horizon."""
    limit = min(critical() or 1.0, before.discount)

    def operators(discount: float) -> list[ProjectedOperator]:
        return [replace(own, discount=discount) for own in (before.operator, *before.neighbours)]

    def error(discount: float) -> float | None:
        return _error(before, operators(discount)[0].fixed_point) if before.model else None

    lower = [three_digits(limit * (1 - gap), math.floor) for gap in _distances(1e-4, 1.0)]
    halved = three_digits(max(2 * limit - 1, 0.0), math.floor)
    for discount in _most_accurate(lower, error) or [halved]:
        own, *others = operators(discount)
        if all(given(operator) is Verdict.STABLE for operator in (own, *others)):
            return Change(discount, error(discount), operator=lambda: own)  # noqa: B023
    return None


def _weight_decay(before: Projection, _: Critical) -> Change | None:
    """A + wI is stable once w passes −margin. Take the most accurate w, or else twice that."""
    operator, plain = before.operator, TD_0.one_step(before.operator)
    if (least := -operator.given.margin) <= 0:
        return None

    def error(decay: float) -> float | None:
        if not before.model:
            return None
        return _error(before, operator.row_space @ plain.decayed(decay).fixed_point)

    def verdict(decay: float, own: ProjectedOperator) -> Verdict:
        found = own.given  # whose discs only move to the right
        if found.radii is not None and (found.eigenvalues.real + decay > found.radii).all():
            return Verdict.STABLE
        return judge(found.matrix + decay * np.eye(own.rank), own.given_error).verdict

    # Far past the size of A, decay leaves values that are nearly 0.
    gaps = _distances(least / 100, 1_000 * float(np.abs(plain.matrix).sum(axis=1).max()))
    larger = [three_digits(least + gap, math.ceil) for gap in gaps]
    for decay in _most_accurate(larger, error) or [three_digits(2 * least, math.ceil)]:
        if before.verdict(partial(verdict, decay)) is Verdict.STABLE:
            return Change(decay, error(decay), decay=decay)
    return None


def _distances(least: float, most: float) -> list[float]:
    count = math.ceil(PER_DECADE * (math.log10(most) - math.log10(least)))
    return list(np.geomspace(least, most, count + 1))


def _most_accurate(values: list[float], error: Callable[[float], float | None]) -> list[float]:
    """Of ever stronger changes, return the most accurate and, as fallbacks, those after it.

    At the boundary of stability A is often singular, so the weakest have values far larger than Q.
    The list is empty if no error is known.
    """
    errors = {value: own for value in dict.fromkeys(values) if (own := error(value)) is not None}
    if not errors:
        return []
    least = min(errors.values())
    enough = max(least, min((1 + AS_ACCURATE) * least, (USELESS + least) / 2))  # and still of use
    best = [value for value, own in errors.items() if own <= enough][-1]
    return list(dropwhile(lambda value: value != best, errors))


# Among remedies that are as accurate as each other, the earlier is listed first.
SEARCHES: dict[str, Callable[[Projection, Critical], Change | None]] = {
    "whiten": _whiten,
    "reweight": _reweight,
    "tdc": _tdc,
    "emphatic": lambda before, _: _judged(None, Emphatic(), before),
    "trace": _trace,
    "extend": _extend,
    "reduce": _reduce,
    "discount": _discount,
    "weight-decay": _weight_decay,
}


def _judged(value: float | None, algorithm: Algorithm, before: Projection) -> Change | None:
    if (finding := algorithm.judge(before)).verdict is not Verdict.STABLE:
        return None
    return Change(value, finding.relative_td_error, algorithm, caveat=finding.caveat)


def _whitening_helps(projection: Projection) -> bool:
    return projection.verdict(whitened) is Verdict.STABLE


def _error(projection: Projection, theta: Vector | None) -> float | None:
    model = projection.model
    return model.relative_error(model.features @ theta) if model and theta is not None else None


def three_digits(value: float, direction: Callable[[float], int]) -> float:
    """Round to three significant digits."""
    exponent = math.floor(math.log10(abs(value) or 1.0)) - 2
    return float(f"{direction(value / 10.0**exponent)}e{exponent}")
