"""Watch the critics of d3rlpy's DQN, FQE and TD3+BC while they train."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from d3rlpy.algos import DQN, DoubleDQN, TD3PlusBC
from d3rlpy.models import MeanQFunctionFactory
from d3rlpy.ope import FQE, DiscreteFQE
from d3rlpy.torch_utility import TorchMiniBatch
from torch import Tensor

from stablerep.critics.health import ROWS, Health
from stablerep.exceptions import InputError
from stablerep.integrations.torch import as_array, read_layer, undisturbed
from stablerep.integrations.watch import Sample, Twin, Watch, smoothed

__all__ = ["HealthEvaluator"]


def _own_choice(algo: Any, observations: Any) -> Any:
    return algo.impl.inner_predict_best_action(observations)


def _target_choice(algo: Any, observations: Any) -> Any:
    values = [q(observations).q_value for q in algo.impl.modules.targ_q_funcs]
    return torch.stack(values).mean(dim=0).argmax(dim=1)


def _evaluated_choice(algo: Any, observations: Any) -> Any:
    with undisturbed(*_modules(algo.algo)):
        return _own_choice(algo.algo, observations)


def _smoothed_choice(algo: Any, observations: Any) -> Any:
    actions, config = algo.impl.modules.targ_policy(observations).squashed_mu, algo.config
    return smoothed(actions, config.target_smoothing_sigma, config.target_smoothing_clip)


# The action that each algorithm bootstraps from. A batch's `next_actions` are only the logged ones.
NEXT_ACTIONS: dict[type, Callable[[Any, Any], Tensor]] = {
    DoubleDQN: _own_choice,  # before its parent
    DQN: _target_choice,
    FQE: _evaluated_choice,
    DiscreteFQE: _evaluated_choice,
    TD3PlusBC: _smoothed_choice,
}


class HealthEvaluator:
    """Judge the critic on `rows` transitions after each epoch, and return its `risk` to be logged.

    `history` holds (gradient step, Health). Of twin critics the worse is reported. `value_bound`
    replaces the largest |Q| that the rewards allow. An algorithm that is not supported raises
    `InputError`: at once if it is given here, or else when d3rlpy first calls its evaluators.
    """

    def __init__(
        self, algo: Any = None, *, rows: int = ROWS, value_bound: float | None = None
    ) -> None:
        self._watch = Watch(rows, value_bound)
        if algo is not None:
            self._require_support(algo)

    @property
    def history(self) -> list[tuple[int, Health]]:
        return self._watch.history

    def __call__(self, algo: Any, dataset: Any) -> float:
        self._require_support(algo)
        found = self._watch.look(algo.grad_step, lambda: self.sample(algo, dataset))
        return found.risk if found else math.nan

    def _require_support(self, algo: Any) -> None:
        if not isinstance(algo, tuple(NEXT_ACTIONS)):
            known = ", ".join(kind.__name__ for kind in NEXT_ACTIONS)
            raise InputError(f"HealthEvaluator watches {known}, but not {type(algo).__name__}.")
        config = getattr(algo, "config")  # noqa: B009
        if not isinstance(config.q_func_factory, MeanQFunctionFactory):
            name = type(config.q_func_factory).__name__
            raise InputError(f"HealthEvaluator needs MeanQFunctionFactory, not {name}.")
        self._watch.require_bound(config.gamma)

    def sample(self, algo: Any, dataset: Any) -> Sample:
        """Return sampled transitions as each critic's last layer sees them."""
        choose = next(rule for kind, rule in NEXT_ACTIONS.items() if isinstance(algo, kind))
        with undisturbed(*_modules(algo)):
            batch = TorchMiniBatch.from_batch(
                dataset.sample_transition_batch(self._watch.rows),
                gamma=algo.gamma,
                compute_returns_to_go=False,
                device=algo.impl.device,
                observation_scaler=algo.observation_scaler,
                action_scaler=algo.action_scaler,
                reward_scaler=algo.reward_scaler,
            )
            following, twins = choose(algo, batch.next_observations), []
            for critic in algo.impl.modules.q_funcs:
                phi, weights = _read(algo, critic, batch.observations, batch.actions)
                next_phi, _ = _read(algo, critic, batch.next_observations, following)
                twins.append(Twin(phi, next_phi, weights))
        rewards = np.concatenate([episode.rewards for episode in dataset.episodes])
        if algo.reward_scaler:
            rewards = algo.reward_scaler.transform_numpy(rewards)
        return Sample(
            twins,
            reward=as_array(batch.rewards).ravel(),
            terminated=as_array(batch.terminals).ravel(),
            discount=algo.gamma,
            continuation=algo.gamma ** (as_array(batch.intervals).ravel().astype(float) - 1),
            largest_reward=float(np.abs(rewards).max()),
        )


def _modules(algo: Any) -> Any:
    return algo.impl.modules.get_torch_modules().values()


def _read(algo: Any, critic: Any, observations: Any, actions: Tensor) -> tuple[Any, Any]:
    if isinstance(algo, DQN | DiscreteFQE):
        return read_layer(critic, lambda: critic(observations).q_value, actions)
    return read_layer(critic, lambda: critic(observations, actions).q_value)
