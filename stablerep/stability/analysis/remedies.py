"""What would make an unstable TD(0) stable, at what price, and how a real run then goes."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from stablerep.exceptions import InputError, NoRepairError
from stablerep.linalg.inertia import Verdict
from stablerep.stability.analysis.changes import SEARCHES, Change
from stablerep.stability.projection.operator import given
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.request import Minibatch, why_no_run
from stablerep.stability.runs.run import Run

MOST_UPDATES = 10**9
SAME_ERROR = 6  # errors that agree to so many digits keep the order of `SEARCHES`


@dataclass(frozen=True)
class Remedy:
    """A change after which the expected update is stable, checked with room for rounding."""

    name: str
    value: float | None
    # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ at its fixed point, for the Q that was asked for. Needs a model.
    relative_td_error: float | None
    run: Run | None = None  # after the change, at the advised step; needs a batch size
    caveat: str = ""  # why a sampled run should not rely on it


def remedies(
    projection: Projection, critical: Callable[[], float | None], batch_size: int | None
) -> tuple[Remedy, ...]:
    """If TD(0) is unstable, return the remedies: first those without a caveat, by accuracy."""
    if projection.verdict(given) is not Verdict.UNSTABLE:
        return ()
    found = []
    for name, search in SEARCHES.items():
        with suppress(InputError, NoRepairError):  # it needs a model, coverage or fewer features
            if change := search(projection, critical):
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
    return Remedy(name, change.value, change.error, run, caveat)


def _preference(remedy: Remedy) -> tuple[bool, float]:
    error = math.inf if remedy.relative_td_error is None else remedy.relative_td_error
    return bool(remedy.caveat), float(f"{error:.{SAME_ERROR}g}")
