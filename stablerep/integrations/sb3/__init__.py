"""Callbacks for the off-policy models of Stable-Baselines3 and sb3-contrib."""

import math

from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback

from stablerep.exceptions import InputError
from stablerep.guard.guard import LOG, Guard
from stablerep.guard.health import ROWS, Health
from stablerep.integrations.sb3.learner import SB3Learner
from stablerep.integrations.watch import (
    EVERY,
    GUARD_ROWS,
    Action,
    GuardWatch,
    HealthWatch,
    Sample,
    positive,
)

__all__ = ["GuardCallback", "HealthCallback"]


class _Watching(BaseCallback):
    """Follow one model at a time, through any number of calls to `learn`, and log results."""

    _learner: SB3Learner
    _logged: dict[str, object]

    def _follow(self, value_range: tuple[float, float] | None) -> bool:
        """Start to follow the current model, and return whether it is a new one."""
        old, self._logged = getattr(self, "_learner", None), {}
        if old and old.model is self.model and old.guard.discount == vars(self.model)["gamma"]:
            # The count of steps may have been reset, the buffer replaced or the environment fixed.
            # The whole buffer is read again, so a bad reward that is still in it will be found.
            old.read_at = old.guard.bad_reward = None
            return False
        self._learner = SB3Learner(self.model, value_range)
        return True

    def _keep_up(self) -> None:
        """Read rewards before the buffer overwrites them."""
        if self._learner.unread_rows >= self._learner.model.replay_buffer.buffer_size:
            self._learner.read_rewards()

    def _record(self, prefix: str, result: object, keys: str) -> None:
        self._logged = {f"{prefix}/{key}": getattr(result, key) for key in keys.split()}
        for key, value in self._logged.items():
            self.logger.record(key, value)

    def _flush(self) -> None:
        """Write the last result, since SB3 writes nothing after training."""
        if self._logged.keys() & self.logger.name_to_value.keys():
            self.logger.dump(self.num_timesteps)
            for key, value in self._logged.items():  # a dump empties what callers may read
                self.logger.record(key, value)


class GuardCallback(_Watching):
    """Check Q on `rows` replayed transitions, once in `every` updates and when training ends.

    When the values diverge, `on_divergence="warn"` logs a warning, "stop" also ends training, and
    "restore" also puts back the last parameters that were in range. Results go to `guard.history`,
    and to the model's logger under `guard/`. `value_range=(low, high)` replaces what the rewards
    allow. A model with no replay buffer raises `InputError` before its first step.
    """

    def __init__(
        self,
        on_divergence: Action = "warn",
        *,
        every: int = EVERY,
        rows: int = GUARD_ROWS,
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
        if self._follow(self._watch.value_range):
            self._watch.start(self._learner, self._learner.updates)

    def _on_rollout_start(self) -> None:
        # SB3 calls this right after its updates, before a broken policy can act.
        if self._watch.is_due(self._learner.updates):
            self._look()

    def _on_step(self) -> bool:
        self._keep_up()
        if not self.guard.bad_reward and not math.isfinite(self.locals["rewards"].sum()):
            self.guard.observe(self.locals["rewards"], True)
        self._on_rollout_start()  # a parent such as EveryNTimesteps does not pass that event on
        return not self._watch.stopped

    def _on_training_end(self) -> None:
        if self._watch.stopped:
            self._watch.restore()  # again, since SB3 takes one more step, which moves VecNormalize
        elif self._learner.updates > self._watch.checked_at:
            self._look()
        self._flush()

    def _look(self) -> None:
        learner, watch = self._learner, self._watch
        if learner.has_data and (seen := watch.look(self.model.num_timesteps, learner.updates)):
            self._record("guard", seen, "status excess low high q_min q_max")
            if watch.stopped:
                LOG.warning("%s.", watch.stopped)


class HealthCallback(_Watching):
    """Judge the last layer on `rows` replayed transitions, once in `every` steps and at the end.

    Each result goes to the model's logger under `health/`, and to `history` as (step, Health).
    Of twin critics the worse is reported. `value_bound` replaces the largest |Q| that the rewards
    and SAC's entropy bonus allow. Any algorithm but DQN, SAC, TD3 and DDPG raises `InputError`
    before its first step.
    """

    def __init__(
        self, every: int = 10_000, *, rows: int = ROWS, value_bound: float | None = None
    ) -> None:
        super().__init__()
        self.every = positive("every", every)
        self._watch = HealthWatch(rows, value_bound)
        self._last = 0  # the step of the latest check

    @property
    def history(self) -> list[tuple[int, Health]]:
        return self._watch.history

    def sample(self) -> Sample:
        """Return replayed transitions as each critic's last layer sees them."""
        return self._watch.sample(self._learner)

    def _init_callback(self) -> None:
        if not isinstance(self.model, DQN | SAC | TD3):
            raise InputError(
                f"HealthCallback supports DQN, SAC, TD3 and DDPG, but not "
                f"{type(self.model).__name__}. GuardCallback watches every off-policy critic."
            )
        self._watch.require_bound(self.model.gamma)
        if self._follow(self._watch.value_range):
            self._watch.start()

    def _on_training_start(self) -> None:
        self._last = self.num_timesteps

    def _on_step(self) -> bool:
        self._keep_up()
        # Vector environments count several steps at once, and may never land on a multiple.
        if self.num_timesteps // self.every > self._last // self.every:
            self._look()
        return True

    def _on_training_end(self) -> None:
        if self.num_timesteps > self._last:
            self._look()
        self._flush()

    def _look(self) -> None:
        self._last, learner = self.num_timesteps, self._learner
        if self.num_timesteps <= learner.model.learning_starts or not learner.has_data:
            return
        if found := self._watch.look(self.num_timesteps, learner):
            self._record("health", found, "status risk value_ratio growth_rate rank excess")
