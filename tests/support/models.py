"""Small models in which some actions are unavailable."""

import numpy as np

from stablerep import Problem

GREEDY = {"discount": 0.9, "target": {"epsilon": 0}}


def bandit(*rewards, **keys):
    return Problem.from_arrays(np.ones((1, len(rewards), 1)), [rewards], **GREEDY | keys)


def random_model(seed, states=5, actions=3, ending=0.0):
    """Return sparse P (S, A, S) and r (S, A), in which some actions are unavailable."""
    rng = np.random.default_rng(seed)
    moves = rng.random((states, actions, states)) * (rng.random((states, actions, states)) < 0.4)
    moves[:, :, 0] += 0.1
    moves *= (1 - ending) / moves.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=(states, actions))
    rewards[rng.random(rewards.shape) < 0.3] = -np.inf
    rewards[np.arange(states), np.arange(states) % actions] = rng.normal(size=states)
    return moves, rewards
