"""A small task and a small log, for the tests of the callbacks."""

import gymnasium
import numpy as np
from d3rlpy.dataset import MDPDataset, MultiStepTransitionPicker
from d3rlpy.models import VectorEncoderFactory

SMALL = VectorEncoderFactory([16, 16], use_batch_norm=True, dropout_rate=0.1)


class Chain(gymnasium.Env):
    """Ten steps, whatever is done. `pay` maps the count of all steps so far to a reward."""

    observation_space = gymnasium.spaces.Box(0, np.inf, (1,))

    def __init__(self, pay=lambda count: float(count % 10 == 0), discrete=True, scale=0.1):
        spaces, self.pay, self.scale, self.count = gymnasium.spaces, pay, scale, 0
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.float32([self.count % 10 * self.scale]), {}

    def step(self, action):
        self.count += 1
        return self.reset()[0], self.pay(self.count), self.count % 10 == 0, False, {}


def dataset(discrete, steps=1, reward=None):
    """Episodes of ten steps. Every other one is cut short by a time limit."""
    rng, place = np.random.default_rng(0), np.arange(200)
    return MDPDataset(
        rng.normal(5, 3, (200, 3)).astype(np.float32),
        rng.integers(3, size=200) if discrete else rng.uniform(-2, 4, (200, 2)).astype(np.float32),
        rng.uniform(0, 7, 200) if reward is None else np.full(200, reward),
        terminals=place % 20 == 9,
        timeouts=place % 20 == 19,
        transition_picker=MultiStepTransitionPicker(steps, 0.9),
    )
