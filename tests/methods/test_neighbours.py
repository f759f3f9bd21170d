"""The learners that read observations, as far as they need no PyTorch."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import stablerep
from stablerep import InputError, Problem, load_problem
from stablerep.exceptions import NotDefinedError
from stablerep.methods.learned.learners import Data
from stablerep.methods.learned.neighbours import neighbours
from stablerep.problems.model import Log
from stablerep.problems.sampling import estimated


def feature(problem, **params):
    ((_, values),) = neighbours(Data(problem, 0), 1, **params)
    return values


def test_it_is_the_q_of_the_model_that_a_search_of_every_row_gives():
    rng, k = np.random.default_rng(0), 3
    problem = load_problem("mountain-car", options={"size": 8})
    seen = rng.normal(size=(64, 3)) * (1, 10, 100)  # in general position, so nothing ties
    pairs = rng.choice(problem.size, 60, replace=False)
    log = Log(pairs, rng.normal(size=60), np.r_[rng.integers(64, size=50), [64] * 10], np.ones(60))
    x = seen / seen.std(axis=0)
    moves, reward = np.zeros((problem.size, 64)), np.zeros(problem.size)
    for pair in range(problem.size):
        rows = np.flatnonzero(pairs % 3 == pair % 3)
        for row in sorted(rows, key=lambda i: np.linalg.norm(x[pairs[i] // 3] - x[pair // 3]))[:k]:
            reward[pair] += log.rewards[row] / k
            if log.next_states[row] < 64:
                landing = x[pair // 3] + x[log.next_states[row]] - x[pairs[row] // 3]
                moves[pair, np.linalg.norm(x - landing, axis=1).argmin()] += 1 / k
    q = np.linalg.solve(np.eye(problem.size) - 0.99 * moves @ problem.choices.toarray(), reward)
    assert feature(replace(problem, observations=seen, log=log), k=k) == pytest.approx(q)


def test_one_row_teaches_a_whole_corridor():
    # Every step goes one to the right, or stays at the wall, and costs 1.
    moves = np.eye(9)[np.minimum(np.arange(9) + 1, 8)]
    corridor = Problem.from_arrays(moves, -np.ones(9), observations=np.arange(9), gamma=0.9)
    log = Log(np.array([3]), np.array([-1.0]), np.array([4]), np.ones(1))
    assert feature(replace(corridor, log=log)) == pytest.approx(corridor.values)


def test_the_shape_and_a_constant_coordinate_change_nothing():
    rng = np.random.default_rng(0)
    known = estimated(load_problem("chain", options={"states": 30}), 100, rng)
    seen = rng.normal(size=(30, 3))
    images = np.column_stack([seen, np.full(30, 0.1)]).reshape(30, 2, 2)
    flat, shaped = (feature(replace(known, observations=own)) for own in (seen, images))
    assert flat.any()
    assert shaped == pytest.approx(flat)


def test_it_finds_q_of_a_deterministic_maze_without_a_log():
    maze = load_problem("maze", options={"size": 4}, slip=0)
    phi = stablerep.features(maze, "neighbours", 1)
    assert stablerep.check(phi, problem=maze).normalised_error < 1e-9


def test_it_beats_counting_where_most_pairs_are_unseen():
    problems = {"mountain-car": {"options": {"size": 32}}}
    keys = {"d": 1, "transitions": 3_000, "instances": 3, "jobs": 1, "quiet": True}
    found = stablerep.survey(problems=problems, methods="values", learners="neighbours", **keys)
    errors = found.summary.set_index("method")["median_error"]
    assert errors["neighbours"] < errors["values"] / 2


def test_it_is_undefined_without_observations_or_a_discount():
    with pytest.raises(NotDefinedError, match="observations"):
        stablerep.features(load_problem("garnet"), "neighbours", 1)
    with pytest.raises(NotDefinedError, match="discount"):
        stablerep.features(load_problem("maze", goal="terminate", discount=1), "neighbours", 1)


def test_a_bad_k_is_named():
    with pytest.raises(InputError, match="k is 0"):
        stablerep.features(load_problem("chain"), "neighbours", 1, params={"k": 0})


@pytest.mark.slow
def test_without_pytorch_a_network_says_what_to_install_before_any_work(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from stablerep.cli import main; main()"
    words = sys.executable, "-c", code, "survey", "networks-part", "--out", tmp_path
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install torch" in done.stderr
    assert not [*tmp_path.rglob("*.csv")]
