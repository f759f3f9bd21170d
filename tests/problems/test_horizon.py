"""How long the behaviour's episodes last by default, and what a model keeps of its rewards."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, Problem, check, load_problem
from tests.support.environments import Tabular
from tests.support.models import random_model


@pytest.mark.parametrize("seed", range(3))
def test_whole_episodes_are_the_limit_of_long_ones(seed):
    moves, rewards = random_model(seed, ending=0.02)
    arrays = {"P": moves, "r": rewards, "termination": np.full(rewards.shape, 0.02)}
    whole, long = (Problem.from_arrays(**arrays, data={"horizon": h}) for h in (None, 2_000))
    assert whole.xi == pytest.approx(long.xi)
    phi = np.random.default_rng(seed).normal(size=(whole.size, 2))
    margins = [check(phi, problem=own, trace=0.8).margin for own in (whole, long)]
    assert margins[0] == pytest.approx(margins[1])


def test_maps_keep_the_papers_horizon_and_environments_their_time_limit():
    assert load_problem(goal="terminate").horizon == 50
    assert load_problem("gym:FrozenLake-v1").horizon == 100
    assert load_problem("gym:FrozenLake-v1", data={"horizon": 50}).horizon == 50
    lake = gymnasium.make("FrozenLake-v1")
    assert load_problem(gymnasium.wrappers.TimeLimit(lake, 7)).horizon == 7
    assert load_problem(lake.unwrapped).horizon is None


def test_a_state_that_the_behaviour_avoids_needs_no_horizon():
    moves = np.stack([np.eye(60), np.roll(np.eye(60), 1, axis=1)], axis=1)
    arrays = {"P": moves, "r": np.ones(60), "start": np.eye(60)[0]}
    assert Problem.from_arrays(**arrays, behaviour=np.zeros(60)).xi[0] == 1
    with pytest.raises(InputError, match="horizon"):
        Problem.from_arrays(**arrays)


def test_episodes_too_long_for_the_arithmetic_count_as_endless():
    moves = 0.5 * np.eye(80, k=1)  # it ends only after 80 heads in a row
    moves[:, 0] = 0.5
    with pytest.raises(InputError, match="horizon"):
        Problem.from_arrays(moves, np.ones(80), termination=1 - moves.sum(1), start=np.eye(80)[0])


def test_every_kind_of_model_keeps_the_variance_of_its_rewards():
    rows = pd.DataFrame({"state": "s", "action": "go", "reward": [11, -9], "next_state": "end"})
    rows["terminated"] = True
    moves, paid = np.zeros((2, 3, 1, 3))
    moves[1, 0], paid[1, 0] = [0.5, 0, 0.5], [11, 0, -9]
    expected = check([1.0], problem=load_problem(rows.assign(count=1)), batch_size=32).run.step_size
    for problem in (
        load_problem(rows.assign(probability=0.5)),
        load_problem(Tabular({0: {0: [(0.5, 0, 11, True), (0.5, 0, -9, True)]}}, 1)),
        Problem.from_arrays(moves, paid),
    ):
        assert check([1.0], problem=problem, batch_size=32).run.step_size == pytest.approx(expected)
    sure = load_problem(rows.assign(probability=0.5, reward=1))
    assert check([1.0], problem=sure, batch_size=32).run.step_size > 10 * expected
