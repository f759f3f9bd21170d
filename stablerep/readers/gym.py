"""Gymnasium environments that publish a transition table."""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np

from stablerep.exceptions import InputError
from stablerep.problems.model import Log, Model


def gym_model(name: str) -> Model:
    """Read `env.P`, in which each pair lists (chance, next state, reward, terminated)."""
    environment = _make(name)
    table = getattr(environment, "P", None)
    if not isinstance(table, dict):
        raise InputError(
            f"gym:{name} has no transition table. Use one that has (FrozenLake, CliffWalking, "
            "Taxi), or record a .csv log."
        )
    states, actions = len(table), len(table[0])
    pairs, rewards, next_states, chances = np.array(
        [
            (state * actions + action, reward, states if ended else successor, chance)
            for state in range(states)
            for action in range(actions)
            for chance, successor, reward, ended in table[state][action]
            if chance > 0
        ],
        dtype=np.float64,
    ).T
    outcomes = Log(pairs.astype(np.intp), rewards, next_states.astype(np.intp), chances)
    model = outcomes.model(np.arange(states), np.arange(actions))
    start = getattr(environment, "initial_state_distrib", None)
    return Model(model.transitions, model.reward, model.states, model.actions, start)


def _make(name: str) -> Any:
    if find_spec("gymnasium") is None:
        raise InputError(f"gym:{name} needs Gymnasium (the extra `gym`): pip install gymnasium.")
    import gymnasium

    try:
        with warnings.catch_warnings(record=True):  # they repeat the error, in colour codes
            return gymnasium.make(name).unwrapped
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise InputError(f"gym:{name}: {error}") from None
