"""Watch the critics of Stable-Baselines3's DQN, SAC and TD3 while they train."""

from typing import Any, TypeAlias

import numpy as np
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from torch import Tensor

from stablerep.critics.health import ROWS, Health
from stablerep.exceptions import InputError
from stablerep.integrations.torch import as_array, read_layer, undisturbed
from stablerep.integrations.watch import Sample, Twin, Watch, positive, smoothed

__all__ = ["HealthCallback"]

Supported: TypeAlias = DQN | SAC | TD3
LOGGED = ("status", "risk", "value_ratio", "growth_rate", "rank")


class HealthCallback(BaseCallback):
    """Judge the critic on `rows` replayed transitions, `every` so many steps and at the end.

    Each result goes to the model's logger under `health/`, and to `history` as (step, Health).
    Of twin critics the worse is reported. `value_bound` replaces the largest |Q| that the rewards
    and SAC's entropy bonus allow. Another algorithm raises `InputError` before its first step.
    """

    model: Supported

    def __init__(
        self, every: int = 10_000, *, rows: int = ROWS, value_bound: float | None = None
    ) -> None:
        super().__init__()
        self.every = positive("every", every)
        self._watch = Watch(rows, value_bound)
        self._last = 0  # the step of the latest look
        self._temperature = 0.0  # SAC's highest: its values keep the bonus long after it falls

    @property
    def history(self) -> list[tuple[int, Health]]:
        return self._watch.history

    def _init_callback(self) -> None:
        if not isinstance(self.model, Supported):
            name = type(self.model).__name__
            raise InputError(f"HealthCallback watches DQN, SAC and TD3, but not {name}.")
        self._watch.require_bound(self.model.gamma)

    def _on_training_start(self) -> None:
        self._last = self.num_timesteps
        self._note_temperature()

    def _on_step(self) -> bool:
        # Vector environments count several steps at once, and may never land on a multiple.
        if self.num_timesteps // self.every > self._last // self.every:
            self._look()
        return True

    def _on_training_end(self) -> None:
        if self.num_timesteps > self._last:
            self._look()
        # SB3 writes nothing after this.
        if self.history and "health/status" in self.logger.name_to_value:
            self.logger.dump(self.num_timesteps)
            self._record(self.history[-1][1])  # a dump empties the logger, which callers may read

    def _look(self) -> None:
        self._last, buffer = self.num_timesteps, self.model.replay_buffer
        if self.num_timesteps <= self.model.learning_starts or buffer is None or not buffer.size():
            return
        if found := self._watch.look(self.num_timesteps, self.sample):
            self._record(found)

    def _record(self, found: Health) -> None:
        for key in LOGGED:
            self.logger.record(f"health/{key}", getattr(found, key))

    def _note_temperature(self) -> None:
        if isinstance(model := self.model, SAC):
            logarithm = model.log_ent_coef
            now = model.ent_coef_tensor if logarithm is None else logarithm.detach().exp()
            self._temperature = max(self._temperature, float(now))

    def sample(self) -> Sample:
        """Return replayed transitions as each critic's last layer sees them."""
        model, normaliser = self.model, self.model.get_vec_normalize_env()
        buffer: Any = model.replay_buffer
        self._note_temperature()
        with undisturbed(model.policy):
            batch = buffer.sample(self._watch.rows, env=normaliser)
            following, surprise = _next_actions(model, batch.next_observations)
            twins = _twins(model, batch, following)
        largest = np.abs(buffer.rewards[: buffer.size()]).max(keepdims=True)
        continuation = np.ones(len(batch.rewards))
        if getattr(batch, "discounts", None) is not None and model.gamma:
            # These are γⁿ in float32, where γ/γ can come out above 1.
            continuation = np.minimum(as_array(batch.discounts.double()).ravel() / model.gamma, 1)
        return Sample(
            twins,
            reward=as_array(batch.rewards).ravel(),
            terminated=as_array(batch.dones).ravel(),
            discount=model.gamma,
            continuation=continuation,
            largest_reward=(normaliser.normalize_reward(largest) if normaliser else largest).item(),
            bonus=self._temperature * surprise,
        )


def _next_actions(model: Supported, observations: Any) -> tuple[Tensor, float]:
    """Return the actions that the algorithm bootstraps from and, for SAC, their mean |log π|."""
    if isinstance(model, DQN):
        return model.q_net_target(observations).argmax(dim=1), 0.0
    if isinstance(model, SAC):
        actions, log_chances = model.actor.action_log_prob(observations)
        return actions, float(log_chances.abs().mean())
    actions = model.actor_target(observations)
    return smoothed(actions, model.target_policy_noise, model.target_noise_clip), 0.0


def _twins(model: Supported, batch: Any, following: Tensor) -> list[Twin]:
    def read(twin: int, observations: Any, actions: Tensor) -> tuple[Any, Any]:
        if isinstance(model, DQN):
            return read_layer(model.q_net, lambda: model.q_net(observations), actions)
        critic = model.critic
        return read_layer(critic.q_networks[twin], lambda: critic(observations, actions)[twin])

    twins = []
    for twin in range(1 if isinstance(model, DQN) else len(model.critic.q_networks)):
        phi, weights = read(twin, batch.observations, batch.actions)
        twins.append(Twin(phi, read(twin, batch.next_observations, following)[0], weights))
    return twins
