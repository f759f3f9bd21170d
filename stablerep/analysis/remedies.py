"""What would make an unstable TD(0) stable, and at what price. Each remedy is checked afresh."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stablerep.algorithms.emphatic import Emphatic
from stablerep.analysis.repair import reduced, repair_model
from stablerep.arrays import Vector, densifiable
from stablerep.exceptions import NoRepairError
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Verdict, judge
from stablerep.projection.backup import Backup
from stablerep.projection.operator import ProjectedOperator, given, whitened
from stablerep.projection.project import project_model, reproject
from stablerep.projection.projection import Projection

# Downwards from 1. Near 1 a hundredth changes the horizon 1/(1 − γλ) most, so steps are finer.
TRACES = (1.0, 0.9999, 0.999, 0.998, 0.995, *(k / 100 for k in range(99, 0, -1)))
# How far past the boundary a value is put: the first of these shares at which it is proved stable.
CLEARANCES = (0.0005, 0.01, 0.1, 0.5)


@dataclass(frozen=True)
class Remedy:
    """A change after which TD is proved stable."""

    name: str
    value: float | None
    # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ at its fixed point, for the Q that was asked for. Needs a model.
    relative_td_error: float | None


Found = tuple[float | None, float | None] | None  # the value and the error, if the remedy works


def remedies(projection: Projection, critical: Callable[[], float | None]) -> tuple[Remedy, ...]:
    """Return the remedies that work, from the most accurate down, if TD(0) is unstable."""
    if projection.verdict(given) is not Verdict.UNSTABLE:
        return ()
    searches: dict[str, Callable[[Projection], Found]] = {
        "whiten": _whiten,
        "emphatic": _emphatic,
        "trace": _trace,
        "extend": _extend,
        "reduce": _reduce,
        "discount": lambda own: _discount(own, min(critical() or 1.0, own.discount)),
        "weight-decay": _weight_decay,
    }
    found = [
        Remedy(name, *both) for name, search in searches.items() if (both := search(projection))
    ]
    errors = {
        remedy: math.inf if remedy.relative_td_error is None else remedy.relative_td_error
        for remedy in found
    }
    return tuple(sorted(found, key=errors.__getitem__))


def _whiten(projection: Projection) -> Found:
    return (None, projection.relative_error) if _whitening_helps(projection) else None


def _emphatic(projection: Projection) -> Found:
    if not _covered(projection):
        return None
    return None, Emphatic().judge(projection).relative_td_error


def _trace(projection: Projection) -> Found:
    """Come down from λ = 1 until stability is lost. The margin is not monotone in λ."""
    if not (_covered(projection) and _densifiable(projection)):
        return None
    problem, operator, passed = projection.modelled.problem, projection.operator, []
    basis = projection.modelled.features @ operator.transform
    for trace in TRACES:
        induced = inner(problem.xi, basis, Backup(problem, trace).step(basis))
        if replace(operator, induced=induced).given.verdict is not Verdict.STABLE:
            break
        passed.append(trace)
    for trace in reversed(passed):  # the scan borrowed the rounding bounds of λ = 0
        if (own := reproject(projection, trace)).verdict(given) is Verdict.STABLE:
            return trace, own.relative_error
    return None


def _extend(projection: Projection) -> Found:
    if not (_covered(projection) and _densifiable(projection)) or _whitening_helps(projection):
        return None
    try:
        action, after = repair_model(projection)
    except NoRepairError:
        return None
    return (after.rank, after.relative_error) if action == "extended" else None


def _reduce(projection: Projection) -> Found:
    if _whitening_helps(projection):
        return None
    try:
        transform = reduced(projection.operator).matrix
    except NoRepairError:
        return None
    if not (model := projection.model) or not _densifiable(projection):
        return transform.shape[1], None
    after = project_model(model.problem, model.features @ transform)
    return (after.rank, after.relative_error) if after.verdict(given) is Verdict.STABLE else None


def _discount(projection: Projection, critical: float) -> Found:
    for clearance in CLEARANCES:
        discount = _digits(critical * (1 - clearance), math.floor)
        lowered = [
            replace(own, discount=discount) for own in (projection.operator, *projection.neighbours)
        ]
        if all(operator.given.verdict is Verdict.STABLE for operator in lowered):
            return discount, _error(projection, lowered[0].fixed_point)
    return None


def _weight_decay(projection: Projection) -> Found:
    """A + ηI is stable once η passes −margin."""
    for clearance in CLEARANCES[1:]:
        decay = _digits(-projection.operator.given.margin * (1 + clearance), math.ceil)

        def decayed(operator: ProjectedOperator, decay: float = decay) -> Verdict:
            before = operator.given  # whose discs only move to the right
            if before.radii is not None and (before.eigenvalues.real + decay > before.radii).all():
                return Verdict.STABLE
            shifted = before.matrix + decay * np.eye(operator.rank)
            return judge(shifted, operator.given_error).verdict

        if projection.verdict(decayed) is Verdict.STABLE:
            operator, theta = projection.operator, None
            if projection.model and operator.projected_reward is not None:
                shifted = operator.given.matrix + decay * np.eye(operator.rank)
                right_side = operator.triangle @ operator.projected_reward
                theta = operator.row_space @ np.linalg.solve(shifted, right_side)
            return decay, _error(projection, theta)
    return None


def _covered(projection: Projection) -> bool:
    """Is there a model, and does its target stay on pairs that the data visit?"""
    return projection.model is not None and projection.svd.closed


def _densifiable(projection: Projection) -> bool:
    return densifiable(projection.modelled.features)


def _whitening_helps(projection: Projection) -> bool:
    return projection.verdict(whitened) is Verdict.STABLE


def _error(projection: Projection, theta: Vector | None) -> float | None:
    model = projection.model
    return model.relative_error(model.features @ theta) if model and theta is not None else None


def _digits(value: float, direction: Callable[[float], int]) -> float:
    """Round to three significant digits."""
    exponent = math.floor(math.log10(value)) - 2
    return float(f"{direction(value / 10.0**exponent)}e{exponent}")
