"""A Gymnasium environment for any table."""

import gymnasium
import numpy as np


class Tabular(gymnasium.Env):
    """An environment that follows its table."""

    def __init__(self, table, actions, first=0, start=None):
        self.P, self.states = table, np.arange(len(table)) + first
        self.observation_space = gymnasium.spaces.Discrete(len(table), start=first)
        self.action_space = gymnasium.spaces.Discrete(actions, start=first)
        self.initial_state_distrib = start or [1 / len(table)] * len(table)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.choice(self.states, p=self.initial_state_distrib)
        return self.state, {}

    def step(self, action):
        outcomes = self.P[self.state][action]
        pick = np.searchsorted(np.cumsum([o[0] for o in outcomes]), self.np_random.random())
        _, self.state, reward, ended = outcomes[pick]
        return self.state, reward, ended, False, {}
