"""A callback for the off-policy models of Stable-Baselines3 and sb3-contrib."""

import math
from collections.abc import Callable
from copy import deepcopy
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from torch import Tensor

from stablerep.exceptions import InputError
from stablerep.guard.advice import SLOW_TARGET, Knob, RunSettings
from stablerep.guard.guard import LOG, Guard, flat
from stablerep.integrations.learner import EVERY, ROWS, Action, GuardWatch, Learner, Replayed
from stablerep.linalg.arrays import Array, Vector

CRITICS = ("q_net", "quantile_net", "critic")  # by attribute, so that sb3-contrib is not needed
LAYER_NORM = (
    'put "activation_fn": LayerNormReLU in policy_kwargs (import it from '
    "stablerep.integrations.torch)"
)

__all__ = ["GuardCallback"]

LOGGED = "status", "excess", "low", "high", "q_min", "q_max"


class SB3Learner(Learner):
    def __init__(self, model: Any, value_range: tuple[float, float] | None) -> None:
        self.model = model
        self.kind = next((name for name in CRITICS if hasattr(model, name)), None)
        if self.kind is None or not isinstance(model, OffPolicyAlgorithm):
            raise InputError(
                "GuardCallback watches critics that learn from a replay buffer (DQN, QR-DQN, DDPG, "
                f"TD3, SAC, TQC and CrossQ), but not {type(model).__name__}."
            )
        critic = getattr(model, self.kind)
        self._optimiser = (critic if self.kind == "critic" else self.model.policy).optimizer
        resumed = bool(self.updates or self._optimiser.state) and not self.has_data
        super().__init__(critic, [model.policy], model.gamma, value_range, resumed)
        self.read_at: int | None = None  # the count of steps at which the buffer was last read
        self._first_temperature = self._temperature()

    @property
    def updates(self) -> int:
        return int(self.model._n_updates)

    @property
    def has_data(self) -> bool:
        return bool(self.model.replay_buffer.size())

    @property
    def unread_rows(self) -> int:
        """The buffer's rows since the last read, plus one, since a step is stored late."""
        if self.read_at is None:
            return int(self.model.replay_buffer.buffer_size)
        return int((self.model.num_timesteps - self.read_at) // self.model.n_envs + 1)

    def unread(self) -> tuple[Array, Array]:
        buffer = self.model.replay_buffer
        rows = np.arange(buffer.pos - min(self.unread_rows, buffer.size()), buffer.pos)
        self.read_at = self.model.num_timesteps
        ended = buffer.dones[rows] > buffer.timeouts[rows]
        return buffer.rewards[rows].ravel(), ended.ravel()

    def scaled(self, reward: Vector) -> Array:
        normaliser = self.model.get_vec_normalize_env()
        return np.asarray(normaliser.normalize_reward(reward) if normaliser else reward)

    def draw(self, rows: int) -> Replayed:
        model, continuation = self.model, np.ones(rows)
        batch = model.replay_buffer.sample(rows, env=model.get_vec_normalize_env())
        if getattr(batch, "discounts", None) is not None and model.gamma:
            # These are γⁿ in float32, where γ/γ can come out above 1.
            continuation = np.minimum(flat(batch.discounts, "discounts") / model.gamma, 1)
        return Replayed(
            batch, flat(batch.rewards, "reward"), flat(batch.dones, "dones"), continuation
        )

    def values(self, batch: Any) -> Tensor:
        if self.kind == "critic":
            twins: Tensor | tuple[Tensor, ...] = self.critic(batch.observations, batch.actions)
            return (torch.stack(twins) if isinstance(twins, tuple) else twins).mean(dim=-1)
        q: Tensor = self.critic(batch.observations)
        return (q.mean(dim=1) if self.kind == "quantile_net" else q).gather(1, batch.actions.long())

    def bonuses(self, batch: Any) -> list[float]:
        if not hasattr(self.model, "log_ent_coef"):
            return []
        actions, log_chances = self.model.actor.action_log_prob(batch.next_observations)
        uniform = actions.shape[1] * math.log(2)  # the largest possible entropy on [−1, 1]ᵈ
        return [self._first_temperature * uniform, -self._temperature() * float(log_chances.mean())]

    def _temperature(self) -> float:
        if (logarithm := getattr(self.model, "log_ent_coef", None)) is None:
            return float(getattr(self.model, "ent_coef_tensor", 0.0))
        return float(logarithm.detach().exp())

    def settings(self) -> RunSettings:
        model, (count, unit) = self.model, self.model.train_freq
        if unit.value == "episode":
            count *= np.mean([episode["l"] for episode in model.ep_info_buffer or [{"l": 1}]])
        steps = count * model.n_envs  # of a rollout, which one burst of updates follows
        burst = steps if model.gradient_steps < 0 else model.gradient_steps
        per_step, target, lag = burst / steps, None, math.inf
        one_update = "set gradient_steps=-1"
        if self.kind != "critic":  # DQN's period counts environment steps, and not updates
            target = Knob("target_update_interval", model.target_update_interval)
            lag = target.value * per_step / model.tau or math.inf
            if burst >= SLOW_TARGET:  # the target stands still through a burst, whatever its period
                lag = max(lag, burst)
            if target.value < (period := math.ceil(SLOW_TARGET * model.tau)):
                one_update += f", and then set {target.name}={period} for a slow target"
        elif hasattr(model, "critic_target"):
            # SAC and TQC count their period from the start of each burst. TD3 moves its target
            # only when it updates its policy.
            moves = math.ceil(burst / getattr(model, "target_update_interval", 1))
            period = getattr(model, "policy_delay", burst / moves if moves else 1)
            target, lag = Knob("tau", model.tau), period / model.tau
        rate = Knob("learning_rate", model.lr_schedule(1.0))
        # `activation_fn` follows only the layers of `net_arch`, and DQN's CnnPolicy has none.
        layers = model.policy.net_arch
        addable = (layers["qf"] if isinstance(layers, dict) else layers) and not self.has_layer_norm
        layer_norm = LAYER_NORM if addable else None
        return RunSettings(target, lag, rate, per_step, layer_norm, one_update)

    def checkpoint(self) -> Callable[[], None]:
        model, normaliser = self.model, self.model.get_vec_normalize_env()
        parameters = deepcopy(model.get_parameters())
        logarithm = getattr(model, "log_ent_coef", None)
        temperature = None if logarithm is None else logarithm.detach().clone()
        # The networks make sense only with the statistics that scaled their inputs.
        moments = vars(normaliser) if normaliser else {}
        statistics = {name: deepcopy(moments[name]) for name in {"obs_rms", "ret_rms"} & {*moments}}

        def restore() -> None:
            for name, state in deepcopy(parameters).items():  # an optimiser would modify the copy
                # `set_parameters` fails on a compiled policy, whose state is that of the original.
                part = attrgetter(name)(model)
                getattr(part, "_orig_mod", part).load_state_dict(state)
            moments.update(deepcopy(statistics))
            if normaliser:  # one bad reward would stay in these running returns for ever
                normaliser.returns[~np.isfinite(normaliser.returns)] = 0
            if logarithm is not None:
                logarithm.data.copy_(temperature)

        return restore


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
