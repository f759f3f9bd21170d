"""A callback for the Q-learning algorithms of d3rlpy."""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from d3rlpy.algos import (
    AWAC,
    BEAR,
    CQL,
    PRDC,
    SAC,
    TD3,
    DiscreteCQL,
    DiscreteSAC,
    ReBRAC,
    TD3PlusBC,
)
from d3rlpy.constants import ActionSpace
from d3rlpy.dataset import MixedReplayBuffer
from d3rlpy.models.torch import build_squashed_gaussian_distribution, get_parameter
from d3rlpy.torch_utility import TorchMiniBatch
from torch import Tensor

from stablerep.exceptions import Diverging, InputError
from stablerep.guard.advice import Knob, RunSettings
from stablerep.guard.guard import Guard, flat
from stablerep.integrations.learner import EVERY, ROWS, Action, GuardWatch, Learner, Replayed
from stablerep.linalg.arrays import Array, Vector

__all__ = ["GuardCallback"]


class D3rlpyLearner(Learner):
    def __init__(self, algo: Any, dataset: Any, value_range: tuple[float, float] | None) -> None:
        self.algo, self.dataset, self.parts = algo, dataset, algo.impl.modules
        if not hasattr(self.parts, "q_funcs"):
            raise InputError(
                f"{type(algo).__name__} learns no Q function, so there is none to guard."
            )
        self.discrete = algo.get_action_type() == ActionSpace.DISCRETE
        self.updates_per_step: float | None = None  # set by the callback, and None offline
        self._prefix = "critic_" if hasattr(self.parts, "critic_optim") else ""
        self._optimiser = getattr(self.parts, f"{self._prefix}optim").optim
        # A loaded model counts its updates from 0, but its optimiser remembers them.
        resumed = bool(self._optimiser.state) and dataset.transition_count <= 1
        nets = self.parts.get_torch_modules().values()
        super().__init__(self.parts.q_funcs, nets, algo.gamma, value_range, resumed)
        self._newest: dict[int, Any] = {}  # by buffer, the last episode that was read
        self._first_temperature = self._temperature()

    def unread(self) -> tuple[Array, Array]:
        data = self.dataset
        mixed = isinstance(data, MixedReplayBuffer)
        buffers = [data.primary_replay_buffer, data.secondary_replay_buffer] if mixed else [data]
        episodes: list[Any] = []
        for place, buffer in enumerate(buffers):
            last = self._newest.get(place)
            episodes += takewhile(lambda e: e is not last, reversed(buffer.episodes))  # noqa: B023
            episodes += [] if last is None else [last]  # it may have grown
            self._newest[place] = buffer.episodes[-1] if buffer.episodes else None
        if not episodes:
            return np.empty(0), np.empty(0, bool)
        rewards = [np.ravel(episode.rewards[: episode.transition_count]) for episode in episodes]
        ends = np.cumsum([len(part) for part in rewards]) - 1
        ended = np.zeros(ends[-1] + 1, bool)
        ended[ends[[bool(episode.terminated) for episode in episodes]]] = True
        return np.concatenate(rewards), ended

    def scaled(self, reward: Vector) -> Array:
        scaler = self.algo.reward_scaler
        return np.asarray(scaler.transform_numpy(reward) if scaler else reward)

    def draw(self, rows: int) -> Replayed:
        algo = self.algo
        batch = TorchMiniBatch.from_batch(
            self.dataset.sample_transition_batch(rows),
            gamma=algo.gamma,
            compute_returns_to_go=False,
            device=algo.impl.device,
            observation_scaler=algo.observation_scaler,
            action_scaler=algo.action_scaler,
            reward_scaler=algo.reward_scaler,
        )
        continuation = algo.gamma ** (flat(batch.intervals, "intervals") - 1)
        return Replayed(
            batch, flat(batch.rewards, "reward"), flat(batch.terminals, "terminals"), continuation
        )

    def values(self, batch: Any) -> Tensor:
        # `predict_value` would average the twins, and hide the worse one.
        seen, actions, twins = batch.observations, batch.actions, self.parts.q_funcs
        if self.discrete:
            return torch.stack(
                [q(seen).q_value.gather(1, actions.long().view(-1, 1)) for q in twins]
            )
        return torch.stack([q(seen, actions).q_value for q in twins])

    def bonuses(self, batch: Any) -> list[float]:
        algo, config, found = self.algo, self.algo.config, []
        if self._first_temperature:
            policy = self.parts.policy(batch.next_observations)
            if self.discrete:
                entropy, uniform = policy.entropy(), math.log(algo.action_size)
            else:
                entropy = -build_squashed_gaussian_distribution(policy).sample_with_log_prob()[1]
                uniform = algo.action_size * math.log(2)
            found += [
                self._first_temperature * uniform,
                self._temperature() * float(entropy.mean()),
            ]
        # Where the gradients of CQL's two losses balance, a logged Q is above its target by up to
        # the penalty's weight, or half of it under a squared error. Rare actions fall below theirs.
        if isinstance(algo, DiscreteCQL):
            found += [config.alpha, -config.alpha]
        if isinstance(algo, CQL):
            shift = config.conservative_weight * _exp(self.parts.log_alpha) / 2
            found += [shift, -shift]
        if isinstance(algo, ReBRAC):  # which subtracts β‖π(s′) − a′‖², where |π| ≤ 1
            farthest = (1 + batch.next_actions.abs()).square().sum(dim=1).max()
            found += [-config.critic_beta * float(farthest)]
        return found

    def _temperature(self) -> float:
        """Return the weight of entropy in the backup. AWAC has SAC's backup, at a weight of 1."""
        soft = isinstance(self.algo, SAC | DiscreteSAC | BEAR | AWAC)
        soft = soft or getattr(self.algo.config, "soft_q_backup", False)
        return _exp(self.parts.log_temp) if soft and self.parts.log_temp is not None else 0.0

    def settings(self) -> RunSettings:
        config, target, lag = vars(self.algo.config), None, math.inf
        if "tau" in config and config.get("target_update_type") != "hard":
            # These move their target only when they update their policy.
            delayed = isinstance(self.algo, TD3 | TD3PlusBC | ReBRAC | PRDC)
            delay = config["update_actor_interval"] if delayed else 1
            target, lag = Knob("tau", config["tau"]), delay / config["tau"]
        elif period := config.get("target_update_interval"):
            target, lag = Knob("target_update_interval", period), period
        # Loading a model gives the optimiser the saved rate, whatever the config says.
        group = self._optimiser.param_groups[0]
        rate = Knob(f"{self._prefix}learning_rate", group.get("initial_lr", group["lr"]))
        recipe = (
            f"set {self._prefix}encoder_factory to a d3rlpy.models.VectorEncoderFactory with "
            "use_layer_norm=True"
        )
        # d3rlpy has LayerNorm only for an observation that is one vector, and not for images.
        shape = self.algo.observation_shape
        addable = len(shape) == 1 and isinstance(shape[0], int) and not self.has_layer_norm
        layer_norm = recipe if addable else None
        one_update = "set n_updates equal to update_interval"
        return RunSettings(target, lag, rate, self.updates_per_step, layer_norm, one_update)

    def checkpoint(self) -> Callable[[], None]:
        parts = self.parts.create_checkpointer(self.algo.impl.device).modules
        states = {name: deepcopy(part.state_dict()) for name, part in parts.items()}

        def restore() -> None:
            for name, part in parts.items():
                # Without a fresh copy, an optimiser would go on to modify the saved state.
                part.load_state_dict(deepcopy(states[name]))

        return restore


def _exp(logarithm: Any) -> float:
    return float(get_parameter(logarithm).detach().exp())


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
