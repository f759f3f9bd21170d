"""Gymnasium's control tasks, a controller for each, and the policies that collect logs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stablerep.linalg.arrays import Array


@dataclass(frozen=True)
class Task:
    """Every action is a force in [−1, 1], or `push`. A discrete task has evenly spaced levels."""

    controller: Callable[[Array], float]  # from an observation to a push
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
    "Pendulum-v1": Task(_swing_up),
    "Acrobot-v1": Task(lambda s: math.copysign(1, s[5]), levels=3),
    "MountainCarContinuous-v0": Task(lambda s: math.copysign(1, s[1])),
}

# The chance of a random action, in the place of the controller's push.
BEHAVIOURS = {"uniform": 1.0, "near": 0.3}
