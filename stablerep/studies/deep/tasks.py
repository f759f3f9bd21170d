"""Gymnasium's control tasks, a controller to evaluate on each, and logs of other policies."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stablerep.linalg.arrays import Array, Mask, Matrix, Vector
from stablerep.linalg.seeds import generator

ROLLOUTS = 64  # logged pairs whose return is measured
TAIL = 0.001  # a rollout stops once the discount has fallen to this


@dataclass(frozen=True)
class Task:
    """Every action is a force in [−1, 1], or `push`. A discrete task has evenly spaced levels."""

    controller: Callable[[Array], float]  # the target policy: observation -> push
    levels: int = 0  # 0 if the push is continuous

    def level(self, push: Array) -> Array:
        return np.asarray(np.rint((push + 1) * (self.levels - 1) / 2), np.intp)

    def action(self, env: Any, push: float) -> Any:
        return int(self.level(np.asarray(push))) if self.levels else push * env.action_space.high


def _swing_up(observation: Array) -> float:
    """Pump energy until the pendulum is near the top, then hold it there."""
    cos, sin, speed = map(float, observation)
    if cos > 0.85:
        return max(-1.0, min(1.0, -5 * math.atan2(sin, cos) - speed))
    return math.copysign(1, speed * (15 * (1 - cos) - speed**2 / 2))


TASKS = {
    "CartPole-v1": Task(lambda s: math.copysign(1, s @ (0.05, 0.2, 2, 0.5)), levels=2),
    "MountainCar-v0": Task(lambda s: math.copysign(1, s[1]), levels=3),
    "Pendulum-v1": Task(_swing_up),
    "Acrobot-v1": Task(lambda s: math.copysign(1, s[5]), levels=3),
    "MountainCarContinuous-v0": Task(lambda s: math.copysign(1, s[1])),
}

# The chance of a random action, and the sign given to the controller's push otherwise.
BEHAVIOURS = {"uniform": (1.0, 1), "near": (0.3, 1), "opposed": (0.3, -1)}


@dataclass(frozen=True)
class Experience:
    """Transitions, with observations standardised by their own mean and deviation."""

    observation: Matrix
    push: Vector
    reward: Vector
    next_observation: Matrix
    next_push: Vector  # the controller's, not the one that was logged next
    terminated: Mask  # a time limit does not count
    state: Matrix  # the simulator's own, from which a rollout can start


def _make(task: str) -> Any:
    import gymnasium

    return gymnasium.make(task, disable_env_checker=True)


@lru_cache(maxsize=64)
def collect(name: str, behaviour: str, seed: int, size: int) -> Experience:
    """Return `size` transitions of a behaviour policy, in random order."""
    task, env, rng = TASKS[name], _make(name), generator(seed, "log", name, behaviour)
    noise, sign = BEHAVIOURS[behaviour]
    rows, over = [], True
    for _ in range(size):
        if over:
            seen, _ = env.reset(seed=int(rng.integers(2**31)))
        if rng.random() >= noise:
            push = sign * task.controller(seen)
        else:
            push = (
                rng.choice(np.linspace(-1, 1, task.levels)) if task.levels else rng.uniform(-1, 1)
            )
        state = np.array(env.unwrapped.state)
        following, reward, ended, cut, _ = env.step(task.action(env, float(push)))
        rows.append((seen, push, reward, following, task.controller(following), ended, state))
        seen, over = following, ended or cut
    order = rng.permutation(size)
    columns = [np.array(column)[order] for column in zip(*rows, strict=True)]
    mean, deviation = columns[0].mean(axis=0), columns[0].std(axis=0)
    for observations in (columns[0], columns[3]):
        observations -= mean
        observations /= deviation
    return Experience(*columns)


@lru_cache(maxsize=64)
def returns(name: str, behaviour: str, seed: int, size: int, discount: float) -> Vector:
    """Return the controller's Monte Carlo return after each of a log's first pairs.

    The tasks and the controllers are deterministic, so one rollout gives Q but for the tail.
    """
    task, env, log = TASKS[name], _make(name).unwrapped, collect(name, behaviour, seed, size)
    totals = np.zeros(min(ROLLOUTS, size))
    for row in range(len(totals)):
        env.reset(seed=0)
        env.state, push = log.state[row].copy(), float(log.push[row])
        scale, ended = 1.0, False
        while scale > TAIL and not ended:
            seen, reward, ended, _, _ = env.step(task.action(env, push))
            totals[row] += scale * reward
            push, scale = task.controller(seen), scale * discount
    return totals
