"""Each score by a second, dense route, and entrants that try to win it with something useless."""

from dataclasses import replace

import numpy as np
import pytest

import stablerep
from stablerep import check, errors, features, load_problem
from stablerep.benchmark import transfer
from stablerep.benchmark.transfer import Transfer
from stablerep.linalg.geometry import orthonormalise
from tests.support import cases


def dense_errors(problem, phi, rewards):
    """Return Ξ^½(Q − Φθ*) and Ξ^½(Q − mean) for each column of rewards, and Ξ^½Q."""
    bellman, root = np.eye(problem.size) - problem.discount * cases.dense(problem), problem.xi**0.5
    q, left = np.linalg.solve(bellman, rewards), phi.T * problem.xi
    td = phi @ np.linalg.solve(left @ bellman @ phi, left @ rewards)
    return [root[:, None] * own for own in (q - td, q - problem.xi @ q, q)]


@pytest.mark.parametrize("seed", range(10))
def test_the_normalised_error_is_over_the_spread_of_q(seed):
    problem = cases.random_problem(seed, episodic=seed % 2)
    phi = cases.random_features(seed, problem, 3)
    error, spread, _ = map(np.linalg.norm, dense_errors(problem, phi, problem.reward[:, None]))
    assert errors(problem, phi).normalised_error == pytest.approx(error / spread)
    assert check(phi, problem=problem).normalised_error == pytest.approx(error / spread)


@pytest.mark.parametrize("seed", range(10))
def test_the_transfer_error_is_the_expectation_over_independent_rewards(seed):
    problem = cases.random_problem(seed, episodic=seed % 2)
    phi = orthonormalise(problem.xi, cases.random_features(seed, problem, 2))
    # One reward on each state: any other orthonormal basis of their span gives the same sums.
    each = np.eye(len(problem.states)).repeat(len(problem.actions), axis=0)
    error, spread, values = dense_errors(problem, phi, each)
    found, scale = Transfer(problem, np.random.default_rng(seed)), np.linalg.norm(spread)
    assert found.error(phi) == pytest.approx(np.linalg.norm(error) / scale)
    tail = np.linalg.svd(values, compute_uv=False)[2:]
    assert found.limit(2) == pytest.approx(np.linalg.norm(tail) / scale)
    assert found.error(phi) >= found.limit(2)


def test_a_larger_problem_has_fewer_rewards_than_states(monkeypatch):
    monkeypatch.setattr(transfer, "BLOCK", 100)
    problem = load_problem("chain", options={"states": 300}, data={"uniform_mix": 0.5})
    found, phi = Transfer(problem, np.random.default_rng(0)), features(problem, "random", 5)
    assert found.rewards.T @ found.rewards == pytest.approx(np.eye(128))
    error, spread, _ = dense_errors(problem, phi, found.rewards.repeat(2, axis=0))
    assert found.error(phi) == pytest.approx(np.linalg.norm(error) / np.linalg.norm(spread))


def on_policy(seed):
    problem = cases.random_problem(seed)
    stationary = np.linalg.matrix_power((cases.dense(problem) + np.eye(problem.size)) / 2, 4096)[0]
    return replace(problem, xi=stationary / stationary.sum())


@pytest.mark.parametrize("seed", range(5))
def test_the_best_constant_scores_one(seed):
    # On policy, TD's fixed point for the constant feature is the mean of Q.
    problem, ones = on_policy(seed), np.ones((12, 1))
    assert errors(problem, ones).normalised_error == pytest.approx(1)
    assert Transfer(problem, np.random.default_rng(0)).error(ones) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_a_constant_in_the_reward_changes_nothing_for_a_span_with_the_constant(seed):
    problem = cases.random_problem(seed)
    phi = np.column_stack([np.ones(12), cases.random_features(seed, problem, 2)])
    before, after = (errors(replace(problem, reward=problem.reward + c), phi) for c in (0, 100))
    assert after.normalised_error == pytest.approx(before.normalised_error)
    assert after.relative_td_error < before.relative_td_error / 10


def test_a_constant_q_is_measured_against_its_size():
    problem = replace(cases.random_problem(0), reward=np.ones(12))
    found = errors(problem, cases.random_features(0, problem, 2))
    assert found.normalised_error == pytest.approx(found.relative_td_error)


def level(problem, d):
    """These two columns get the mean of Q right, for every reward, and nothing else."""
    adjoint = problem.solve(problem.xi, problem.discount, transpose=True) / problem.xi
    return np.column_stack([np.ones(problem.size), adjoint])


@pytest.mark.slow
def test_getting_the_level_right_solves_no_garnet():
    keys = {"problems": {"garnet": {}}, "methods": [level], "d": 2, "transitions": None, "jobs": 1}
    assert stablerep.survey(**keys).summary.solved.item() == 0
    assert stablerep.survey(**keys, measure="relative_td_error").summary.solved.item() == 1


@pytest.mark.slow
def test_no_basis_beats_the_limit_and_values_loses_on_new_rewards():
    found = stablerep.survey(d=[8, 16], transitions=None, instances=6, jobs=1, quiet=True)
    runs = found.runs.dropna(subset="transfer_error")
    assert len(runs) > 300
    assert (runs.transfer_error >= runs.transfer_limit).all()
    cells = found.summary.query("d == 16").set_index(["method", "problem"])
    assert (cells.solved["values"] == 1).all()
    new = cells.median_transfer_error
    assert (new["values"] > 1).all()
    assert (new["values"] > new["deflated-krylov"]).all()
