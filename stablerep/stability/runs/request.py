"""The run that a user asks about, and whether it can be given."""

import sys
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.stability.algorithms.base import Algorithm, OneStep
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.runs.run import Run, plan

LARGEST_BATCH = 10**15
USUAL_BATCH = 32
LARGEST_FEATURE = 1e50  # a run needs fourth powers, which must stay within float64
# With a model that is no larger, a run takes about a second at most.
FEW_COLUMNS, FEW_ENTRIES = 64, 1_000_000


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
        if not _is_positive(batch_size, Integral) or batch_size > LARGEST_BATCH:
            raise InputError(f"`batch_size` is {batch_size!r}. Give a whole number from 1 to 1e15.")
        if step_size is not None and not _is_positive(step_size, Real):
            raise InputError(f"`step_size` is {step_size!r}. Give a positive number.")
        return cls(int(batch_size), step_size and float(step_size))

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
        """Return the run of an update whose mean is stable.

        Errors are reported under the problem's own ξ. Priorities can move nearly all the weight
        away from it, so values that have arrived where the replay is may still be far off there.
        """
        model, asked = system.source.model, None
        if model and (model.asked.xi != model.problem.xi).any():
            rows = np.sqrt(model.asked.xi)[:, None] * (model.features @ update.operator.row_space)
            asked = np.asarray(np.linalg.qr(rows, mode="r"))
        return plan(update, system.source.transitions(), self.batch_size, self.step_size, asked)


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


def _is_positive(value: Any, kind: type) -> bool:
    number = isinstance(value, kind) and not isinstance(value, bool)
    return number and bool(0 < value <= sys.float_info.max)
