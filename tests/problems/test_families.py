"""Each family draws what it says, from its seed alone."""

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

from stablerep import InputError, load_problem


@pytest.mark.parametrize("family", ["maze", "garnet", "chain"])
def test_the_seed_draws_the_instance(family):
    first, again, other = (load_problem(family, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)
    assert (first.discount, first.horizon, first.notes) == (0.99, 50, ())


@pytest.mark.parametrize("seed", range(8))
def test_a_maze_is_connected_and_its_goal_is_farthest_from_its_start(seed):
    maze = load_problem("maze", seed=seed)
    steps = shortest_path(maze.chain.toarray() > 0, unweighted=True)[maze.start.argmax()]
    (goal,) = np.flatnonzero(maze.reward[::4])
    assert 41 <= len(maze.states) <= 81
    assert steps[goal] == steps.max() < np.inf


def test_a_maze_takes_the_keys_of_a_map_and_ends_at_50_steps():
    maze = load_problem("maze", goal="terminate", slip=0.2, options={"size": 5})
    assert (len(maze.layout.rows), maze.horizon) == (5, 50)
    assert maze.transitions.sum(axis=1) == pytest.approx(1 - maze.reward)


def test_a_garnet_branches_and_a_tenth_of_it_pays():
    garnet = load_problem("garnet", options={"states": 30, "actions": 3, "branching": 4})
    paid = garnet.reward[::3][garnet.reward[::3] > 0]
    assert np.diff(garnet.transitions.indptr).tolist() == [4] * 90
    assert len(paid) == 3
    assert ((paid >= 1) & (paid <= 2)).all()


def test_a_chain_moves_the_other_way_when_it_fails():
    chain = load_problem("chain", options={"states": 3})
    wanted = [[9, 1, 0], [1, 9, 0], [9, 0, 1], [1, 0, 9], [0, 9, 1], [0, 1, 9]]
    assert 10 * chain.transitions.toarray() == pytest.approx(np.array(wanted))
    assert chain.reward.sum() == 4


@pytest.mark.parametrize(
    ("source", "keys", "name"),
    [
        ("maze", {"options": {"walls": 0.9}}, "walls"),
        ("maze", {"options": {"sise": 4}}, "'size'"),
        ("garnet", {"options": {"states": 4_000_000}}, "limit"),
        ("chain", {"slip": 0.1}, "slip"),
        ("four-rooms", {"seed": 1}, "seed"),
    ],
)
def test_a_bad_key_is_named(source, keys, name):
    with pytest.raises(InputError, match=name):
        load_problem(source, **keys)
