"""A callback for the off-policy models of Stable-Baselines3 and sb3-contrib."""

import math

from stable_baselines3.common.callbacks import BaseCallback

from stablerep.guard.guard import LOG, Guard
from stablerep.integrations.learner import EVERY, ROWS, Action, GuardWatch
from stablerep.integrations.sb3.learner import SB3Learner

__all__ = ["GuardCallback"]

LOGGED = "status", "excess", "low", "high", "q_min", "q_max"


class GuardCallback(BaseCallback):
    """Check Q on `rows` replayed transitions, once in `every` updates and when training ends.

    When the values diverge, `on_divergence="warn"` logs a warning, "stop" also ends training, and
    "restore" also puts back the last parameters that were in range. Results go to `guard.history`,
    and to the model's logger under `guard/`. `value_range=(low, high)` replaces what the rewards
    allow. A model with no replay buffer raises `InputError` before its first step.
    """

    _learner: SB3Learner

    def __init__(
        self,
        on_divergence: Action = "warn",
        *,
        every: int = EVERY,
        rows: int = ROWS,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        super().__init__()
        self._watch = GuardWatch(on_divergence, every, rows, value_range)

    @property
    def guard(self) -> Guard:
        """The guard of the model that was trained last."""
        return self._watch.guard

    def _init_callback(self) -> None:
        self._watch.resume()
        self._logged: dict[str, object] = {}
        old = getattr(self, "_learner", None)
        if old and old.model is self.model and old.guard.discount == vars(self.model)["gamma"]:
            # The count of steps may have been reset, the buffer replaced or the environment fixed.
            # The whole buffer is read again, so a bad reward that is still in it will be found.
            old.read_at = old.guard.bad_reward = None
        else:
            self._learner = SB3Learner(self.model, self._watch.value_range)
            self._watch.start(self._learner, self._learner.updates)

    def _on_rollout_start(self) -> None:
        # SB3 calls this right after its updates, before a broken policy can act.
        if self._watch.is_due(self._learner.updates):
            self._look()

    def _on_step(self) -> bool:
        if self._learner.unread_rows >= self._learner.model.replay_buffer.buffer_size:
            self._learner.read_rewards()  # before the buffer overwrites them
        if not self.guard.bad_reward and not math.isfinite(self.locals["rewards"].sum()):
            self.guard.observe(self.locals["rewards"], True)
        self._on_rollout_start()  # a parent such as EveryNTimesteps does not pass that event on
        return not self._watch.stopped

    def _on_training_end(self) -> None:
        if self._watch.stopped:
            self._watch.restore()  # again, since SB3 takes one more step, which moves VecNormalize
        elif self._learner.updates > self._watch.checked_at:
            self._look()
        if self._logged.keys() & self.logger.name_to_value.keys():
            self.logger.dump(self.num_timesteps)  # SB3 writes nothing after training
            self._record()  # a dump empties what callers may read

    def _look(self) -> None:
        learner, watch = self._learner, self._watch
        if learner.has_data and (seen := watch.look(self.model.num_timesteps, learner.updates)):
            self._logged = {f"guard/{key}": getattr(seen, key) for key in LOGGED}
            self._record()
            if watch.stopped:
                LOG.warning("%s.", watch.stopped)

    def _record(self) -> None:
        for key, value in self._logged.items():
            self.logger.record(key, value)
