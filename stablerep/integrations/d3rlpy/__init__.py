"""A callback for the Q-learning algorithms of d3rlpy."""

import math
from typing import Any

from stablerep.exceptions import Diverging, InputError
from stablerep.guard.guard import Guard
from stablerep.integrations.d3rlpy.learner import D3rlpyLearner
from stablerep.integrations.learner import EVERY, ROWS, Action, GuardWatch

__all__ = ["GuardCallback"]


class GuardCallback:
    """Check Q on `rows` transitions of `dataset`, once in `every` updates.

    Pass it as the `callback` of `fit`, or of `fit_online` with the same buffer. When the values
    diverge, `on_divergence="warn"` logs a warning, "stop" also raises `stablerep.Diverging`, and
    "restore" first puts back the last parameters that were in range. Results go to `guard.history`.
    `value_range=(low, high)` replaces what the rewards allow. An algorithm with no Q function
    raises `InputError` at its first step.
    """

    def __init__(
        self,
        dataset: Any,
        on_divergence: Action = "warn",
        *,
        every: int = EVERY,
        rows: int = ROWS,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        if not hasattr(dataset, "sample_transition_batch"):
            raise InputError(
                f"dataset is a {type(dataset).__name__}. Give the ReplayBuffer that you pass to "
                "fit, or to fit_online as its buffer."
            )
        self._dataset, self._watch = dataset, GuardWatch(on_divergence, every, rows, value_range)
        self._learner: D3rlpyLearner | None = None
        self._online, self._updated = False, (0, 0)  # the latest step with updates, and their count

    @property
    def guard(self) -> Guard:
        """The guard of the algorithm that was trained last."""
        return self._watch.guard

    def excess(self, algo: Any, dataset: Any) -> float:
        """Return the latest `excess`. Pass this among the `evaluators` of `fit` to log it."""
        return self.guard.history[-1][1].excess if self.guard.history else math.nan

    def __call__(self, algo: Any, epoch: int, step: int) -> None:
        # `fit` first calls this after an update, in epoch 1; `fit_online` does so in epoch 0.
        watch, updates = self._watch, algo.grad_step
        if self._learner is None or self._learner.parts is not algo.impl.modules:
            self._learner = D3rlpyLearner(algo, self._dataset, watch.value_range)
            watch.start(self._learner, updates - min(epoch, 1))
            self._learner.read_rewards()
        if step == 1:
            self._online, self._updated = epoch == 0, (0, updates)
            self._learner.updates_per_step = None
            watch.resume()
        if self._online and updates > self._updated[1]:
            self._learner.updates_per_step = (updates - self._updated[1]) / (
                step - self._updated[0]
            )
            self._updated = step, updates
        if not watch.is_due(updates):
            return
        if not self._dataset.transition_count:
            raise InputError("the guard's buffer is empty. Pass that same buffer to fit_online.")
        if (seen := watch.look(step, updates)) and watch.stopped:
            raise Diverging(f"{watch.stopped}: {seen}")
