"""Train one run under the guard, in its own library, and measure its return."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import d3rlpy
import gymnasium
import numpy as np
import sb3_contrib
import stable_baselines3
import structlog
import torch
from stable_baselines3.common.noise import NormalActionNoise

from stablerep.guard.advice import RunSettings
from stablerep.guard.guard import LOG, Seen
from stablerep.integrations import d3rlpy as offline
from stablerep.integrations import sb3 as online
from stablerep.integrations.d3rlpy import D3rlpyLearner
from stablerep.integrations.sb3 import SB3Learner
from stablerep.integrations.torch import LayerNormReLU
from stablerep.linalg.arrays import Array
from stablerep.linalg.seeds import generator
from stablerep.studies.guard.setups import Setup
from stablerep.studies.guard.tasks import BEHAVIOURS, TASKS

WIDTHS = [64, 64]
LOG_ROWS = 10_000
EPISODES = 5  # over which the final return is averaged


@dataclass(frozen=True)
class GuardedRun:
    checks: list[tuple[int, Seen]]
    settings: RunSettings
    final_return: float


def train(setup: Setup, seed: int) -> GuardedRun:
    torch.set_num_threads(1)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    level = LOG.level
    LOG.setLevel(logging.ERROR)
    try:
        return (_offline if setup.log else _online)(setup, seed)
    finally:
        LOG.setLevel(level)


def _online(setup: Setup, seed: int) -> GuardedRun:
    policy: dict[str, Any] = {"net_arch": WIDTHS, "optimizer_kwargs": {"fused": True}}
    policy |= {"activation_fn": LayerNormReLU} if setup.layer_norm else {}
    options = setup.options | {"buffer_size": setup.steps, "policy_kwargs": policy, "seed": seed}
    if setup.algorithm == "TD3":
        options["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
    library = sb3_contrib if setup.algorithm == "TQC" else stable_baselines3
    model = getattr(library, setup.algorithm)("MlpPolicy", setup.task, **options)
    model.learn(setup.steps, callback=(guard := online.GuardCallback()))
    final = _mean_return(setup.task, lambda seen: model.predict(seen, deterministic=True)[0])
    settings = SB3Learner(model, None).settings()
    return GuardedRun(guard.guard.history, settings, final)


def _offline(setup: Setup, seed: int) -> GuardedRun:
    d3rlpy.seed(seed)
    data, task = _log(setup, seed), TASKS[setup.task]
    plain = d3rlpy.models.VectorEncoderFactory(WIDTHS)
    critic = d3rlpy.models.VectorEncoderFactory(WIDTHS, use_layer_norm=setup.layer_norm)
    options = setup.options | {
        "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()
    }
    if task.levels:
        options["encoder_factory"] = critic
    else:
        options["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler()
        options |= {"actor_encoder_factory": plain, "critic_encoder_factory": critic}
        options |= {"value_encoder_factory": plain} if setup.algorithm == "IQL" else {}
    algo = getattr(d3rlpy.algos, f"{setup.algorithm}Config")(**options).create()
    guard, silent = offline.GuardCallback(data), d3rlpy.logging.NoopAdapterFactory()
    algo.fit(
        data, setup.steps, setup.steps, callback=guard, logger_adapter=silent, show_progress=False
    )
    final = _mean_return(setup.task, lambda seen: algo.predict(seen[None])[0])
    settings = D3rlpyLearner(algo, data, None).settings()
    return GuardedRun(guard.guard.history, settings, final)


def _log(setup: Setup, seed: int) -> Any:
    """Return transitions of the task's controller, with the behaviour's share of random actions."""
    task, env, rng = TASKS[setup.task], gymnasium.make(setup.task), generator(seed, "log")
    noise = BEHAVIOURS[str(setup.log)]
    env.action_space.seed(seed)
    rows, seen = [], env.reset(seed=seed)[0]
    for _ in range(LOG_ROWS):
        action = task.action(env, task.controller(seen))
        action = env.action_space.sample() if rng.random() < noise else action
        following, reward, ended, cut, _ = env.step(action)
        rows.append((seen, action, reward, ended, cut and not ended))
        seen = env.reset()[0] if ended or cut else following
    observations, actions, rewards, terminals, timeouts = map(np.array, zip(*rows, strict=True))
    kinds = d3rlpy.ActionSpace
    space = kinds.DISCRETE if task.levels else kinds.CONTINUOUS
    return d3rlpy.dataset.MDPDataset(
        observations, actions, rewards, terminals, timeouts, action_space=space
    )


def _mean_return(task: str, act: Callable[[Array], Any]) -> float:
    env, total = gymnasium.make(task), 0.0
    for episode in range(EPISODES):
        seen, over = env.reset(seed=1_000 + episode)[0], False
        while not over:
            seen, reward, ended, cut, _ = env.step(act(seen))
            total, over = total + float(reward), ended or cut
    return total / EPISODES
