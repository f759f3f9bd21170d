"""Gymnasium environments, as they are configured, wrapped and written."""

import inspect
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

from stablerep import InputError, load_problem
from tests.support.environments import Tabular


class Monitor(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 1, *rest


def patched():
    wrapper = wrappers.TimeLimit(FrozenLakeEnv(), 9)
    wrapper.step = Monitor(wrapper.env).step
    return wrapper


class ShapedLake(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.01, *rest


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


def test_options_and_an_environment_give_the_same_configured_problem(cli):
    keys = {"discount": 0.9, "target": {"epsilon": 0}}
    lake = wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1", is_slippery=False))
    named = load_problem("gym:FrozenLake-v1", options={"is_slippery": False}, **keys)
    for problem in (named, load_problem(lake, **keys), load_problem(lake.unwrapped, **keys)):
        assert problem.values[:4].max() == pytest.approx(0.9**5)
        assert problem.name == "gym:FrozenLake-v1"
        assert len(problem.notes) == 1  # on the holes
    np.save("phi.npy", np.eye(64))
    flags = "--problem", "gym:FrozenLake-v1", "--set", "problem.options.is_slippery=false"
    found = cli("check", "phi.npy", *flags, "--json").json
    assert max(found["weights"]) == pytest.approx(1)


def test_reading_an_environment_leaves_it_as_it_was():
    lake = gymnasium.make("FrozenLake-v1")
    lake.reset(seed=1)
    before = lake.unwrapped.s, lake.unwrapped.np_random.bit_generator.state
    load_problem(lake)
    assert (lake.unwrapped.s, lake.unwrapped.np_random.bit_generator.state) == before


def test_cliff_walking_without_a_discount():
    cliff = load_problem("gym:CliffWalking", discount=1, target={"epsilon": 0})
    assert cliff.values.reshape(37, 4)[36] == pytest.approx([-13, -113, -14, -14])


def test_omitted_actions_numbering_from_one_and_a_start_as_a_list():
    table = {
        1: {2: [(1.0, 2, -1.0, False)]},
        2: {1: [(1.0, 3, -1.0, True)], 2: [], 3: [(1.0, 1, -5.0, False)]},
        3: {},
    }
    problem = load_problem(Tabular(table, 3, 1, [1, 0, 0]), discount=0.9, target={"epsilon": 0})
    assert (problem.states.tolist(), problem.actions.tolist()) == ([1, 2], [1, 2, 3])
    assert problem.available.tolist() == [[False, True, False], [True, False, True]]
    assert problem.values == pytest.approx([0, -1.9, 0, -1, 0, -5 - 0.9 * 1.9])


def test_a_table_of_lists_is_read_even_if_the_environment_cannot_run():
    class Bare(gymnasium.Env):
        P = [[[(1.0, 0, 1.0, False)]]]

    problem = load_problem(Bare(), discount=0.9)
    assert problem.values == pytest.approx([10])
    assert "could not be run" in problem.notes[0]
    assert "no initial_state_distrib" in problem.notes[1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Tabular({0: {0: [(0.5, 0, 1, False)]}}, 1), "sums to 0.5 at state 0, action 0"),
        (lambda: Tabular({0: {0: [(1, 4, 1, False)]}}, 1), "state 4"),
        (lambda: Tabular({0: {0: [(1, 0, 1, False)]}}, 1, 0, [2]), "sums to 2"),
        (lambda: wrappers.TimeLimit(Doubled(FrozenLakeEnv()), 9), "the wrapper Doubled"),
        (lambda: wrappers.TransformReward(FrozenLakeEnv(), abs), "the wrapper TransformReward"),
        (lambda: wrappers.NormalizeReward(FrozenLakeEnv()), "the wrapper NormalizeReward"),
        (lambda: wrappers.StickyAction(FrozenLakeEnv(), 0.2), "the wrapper StickyAction"),
        (lambda: wrappers.Autoreset(FrozenLakeEnv()), "the wrapper Autoreset"),
        (lambda: Monitor(FrozenLakeEnv()), "the wrapper Monitor"),
        (patched, "the wrapper TimeLimit"),
        (ShapedLake, "reward -0.01, which P does not list"),
        pytest.param(
            lambda: TaxiEnv(fickle_passenger=True),
            "fickle_passenger",
            marks=pytest.mark.skipif(
                "fickle_passenger" not in inspect.signature(TaxiEnv).parameters,
                reason="this Gymnasium has no fickle passenger",
            ),
        ),
        (lambda: gymnasium.make_vec("FrozenLake-v1", 2), "a vector of environments"),
        (dict, "dict"),
    ],
)
def test_a_table_that_is_not_the_environment_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        load_problem(make())


@pytest.mark.parametrize(
    ("source", "message"),
    [("gym:FrozenLake-v1", "slipery"), ("baird", "problem.options"), (FrozenLakeEnv(), "exists")],
)
def test_options_that_cannot_apply_are_refused(source, message):
    with pytest.raises(InputError, match=message):
        load_problem(source, options={"slipery": False})


def test_frozen_lake_adds_up_repeated_successors():
    lake = load_problem("gym:FrozenLake-v1")
    assert lake.transitions[0, 0] == pytest.approx(2 / 3)
    assert lake.states.tolist() == [0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14]


def test_cliff_walking_honours_termination():
    cliff = load_problem("gym:CliffWalking", target={"epsilon": 1})
    assert len(cliff.states) == 37
    assert cliff.values.reshape(37, 4)[35].mean() == pytest.approx(-481.827, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [("Blackjack-v1", "no transition table"), ("FrozenLake-v0", "FrozenLake-v1")],
)
def test_an_unusable_environment_is_named(name, message):
    with pytest.raises(InputError, match=message):
        load_problem(f"gym:{name}")


def test_missing_gymnasium_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(InputError, match="pip install"):
        load_problem("gym:FrozenLake-v1")


def test_false_in_quotes_is_not_taken_for_true():
    with pytest.raises(InputError, match="is_slippery"):
        load_problem("gym:FrozenLake-v1", options={"is_slippery": "false"})


def test_a_start_that_the_environment_does_not_keep_to_is_refused():
    class Elsewhere(FrozenLakeEnv):
        def reset(self, **keys):
            super().reset(**keys)
            self.s = 10
            return self.s, {}

    with pytest.raises(InputError, match="began in state 10"):
        load_problem(Elsewhere())


def test_without_a_discount_the_first_tie_is_one_that_leads_on():
    # On firm ice, walking into a wall is worth as much as walking to the goal.
    target = {"epsilon": 0, "ties": "first"}
    firm = {"is_slippery": False}
    lake = load_problem("gym:FrozenLake-v1", options=firm, discount=1, target=target)
    assert lake.choices @ lake.values == pytest.approx(np.ones(11))


def test_a_table_that_is_drawn_anew_each_time_is_refused():
    with pytest.raises(InputError, match=r"draws a new table.*`desc`"):
        load_problem("gym:FrozenLake-v1", options={"map_name": None})
    fixed = load_problem("gym:FrozenLake-v1", options={"map_name": None, "desc": ["SF", "FG"]})
    assert fixed.states.tolist() == [0, 1, 2]
