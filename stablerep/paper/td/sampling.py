"""The settings of sampled runs, and the step and the length that each basis gets by default."""

import math
from typing import Annotated

from pydantic import Field

from stablerep.linalg.inertia import Verdict
from stablerep.pipeline.spec import Draws
from stablerep.settings import Block, Real, Whole
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.algorithms.td import TD
from stablerep.stability.projection.project import project_model
from stablerep.stability.runs.run import Minibatch, Run, why_no_run
from stablerep.stability.simulation.trial import SAMPLED_DIVERGED, Schedule, Trial

MOST_UPDATES = 10_000_000
Step = Annotated[Real, Field(gt=0)]
Updates = Annotated[Whole, Field(ge=1, le=MOST_UPDATES)]

BATCH = 1_024
BUDGET = 50_000  # a run that is predicted to need more updates than this is not made
UPDATES = 5_000  # the length of a run that has no predicted length
# An unstable run is long enough to diverge even if its growing mode is this share of the start.
FAINT_START = 1e-6


class Sampled(Block):
    batch: Draws | None = None
    step_size: Step | None = None  # None is the advised one
    updates: Updates | None = None

    @property
    def size(self) -> int:
        return self.batch or BATCH

    @property
    def budget(self) -> int:
        return self.updates or BUDGET

    def schedule(self, algorithm: Algorithm, trial: Trial) -> tuple[Schedule | None, Run | None]:
        """Return the schedule, if there is a step, and the run that is predicted for it, if any.

        An unstable basis has no advised step. It gets half of the largest step at which weight
        decay of twice its margin would keep it bounded, so that neither noise nor overshoot makes
        it diverge. An algorithm with no advice of its own takes half of TD(0)'s largest step.
        The length follows from the step alone, however that was chosen.
        """
        step, length = self.step_size, self.updates or UPDATES
        if algorithm.batch == "fit":  # a fit is a whole step
            return Schedule(1.0, self.size, length), None
        guide = algorithm if algorithm.blocks else TD()
        system = project_model(trial.problem, trial.features)
        finding = guide.judge(system)
        if finding.verdict is Verdict.UNDECIDED or why_no_run(system, guide):
            return Schedule(step, self.size, length) if step else None, None
        growth = max(-(finding.margin or 0.0), 0.0)
        update = guide.one_step(system.operator).decayed(2 * growth)
        run = Minibatch(self.size, step).plan(system, update)
        if algorithm.blocks and not growth and run.step_size and run.updates:
            return Schedule(run.step_size, self.size, run.updates), run
        if not (step := step or (run.updates and run.max_step_size and run.max_step_size / 2)):
            return None, None
        if algorithm.blocks and growth:
            length = math.ceil(math.log(SAMPLED_DIVERGED / FAINT_START) / math.log1p(step * growth))
        return Schedule(step, self.size, length), None


class Fixed(Sampled):
    """Runs that have no advised step, and make all of their updates."""

    step_size: Step = 0.01

    def schedule(self, algorithm: Algorithm, trial: Trial) -> tuple[Schedule, None]:
        return Schedule(self.step_size, self.size, self.budget), None


class SampledExample(Fixed):
    batch: Draws = 1
    updates: Updates = 100_000


class Streams(Fixed):
    batch: Draws = 1_000
    updates: Updates = UPDATES
