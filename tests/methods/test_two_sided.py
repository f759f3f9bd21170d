"""The two-sided basis: its guarantee, its identity, and TD that really reaches its error."""

from dataclasses import replace

import numpy as np
import pytest

import stablerep
from stablerep import check, errors, features, load_problem
from stablerep.methods import decompose, two_sided
from tests.support import cases, sampled
from tests.support.hard import KINDS

pytestmark = pytest.mark.filterwarnings("ignore:two-sided has rank")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_stable_orthonormal_nested_and_blind_to_the_reward(kind, seed):
    problem = KINDS[kind](seed)
    whole = decompose(problem, "two-sided", problem.size)
    assert whole.rank(problem.size) >= 3
    other = replace(problem, reward=np.random.default_rng(seed).normal(size=problem.size))
    for d in (1, 2, 3, 5, problem.size):
        alone = decompose(other, "two-sided", d, "sparse", seed=d)
        phi = alone.columns[:, : alone.rank(d)]
        assert np.array_equal(phi, whole.columns[:, : whole.rank(d)])
        assert phi.T @ (problem.xi[:, None] * phi) == pytest.approx(np.eye(len(phi.T)), abs=1e-10)
        assert cases.plain_margin(problem, phi) > 0
        assert check(phi, problem=problem).verdict == "stable"


def test_the_error_is_orthogonal_to_each_direction_whose_adjoint_is_held(monkeypatch):
    adjoint, tried, held = two_sided.Span.adjoint, [], 0
    monkeypatch.setattr(two_sided.Span, "adjoint", lambda s, u: tried.append(u) or adjoint(s, u))
    for seed in range(20):
        tried.clear()
        problem = cases.random_problem(seed, states=20, episodic=seed % 2)
        phi, xi = features(problem, "two-sided", 8), problem.xi
        bellman = np.eye(40) - problem.discount * cases.dense(problem)
        theta = np.linalg.solve(cases.plain_matrix(problem, phi), phi.T @ (xi * problem.reward))
        error = problem.values - phi @ theta
        for u in tried:
            z = np.linalg.solve(bellman.T, xi * u) / xi
            if xi @ (z - phi @ (phi.T @ (xi * z))) ** 2 < 1e-20 * (xi @ z**2):
                assert abs(xi @ (u * error)) < 1e-8 * np.sqrt((xi @ u**2) * (xi @ error**2))
                held += 1
    assert held > 20  # so there are more than the constant of each problem


def test_it_stops_once_td_is_exact_for_every_reward_on_states():
    problem = load_problem("garnet", options={"states": 4})
    basis = decompose(problem, "two-sided", 16)
    assert basis.rank(16) < 16
    assert errors(problem, basis.columns).normalised_error < 1e-6


@pytest.mark.parametrize("source", ["maze", "gym:CliffWalking-v1"])
def test_it_is_stable_without_a_discount(source):
    problem = load_problem(
        source, discount=1, **({"goal": "terminate"} if source == "maze" else {})
    )
    assert check(features(problem, "two-sided", 6), problem=problem).verdict == "stable"


@pytest.mark.slow
def test_it_is_near_the_limit_and_solves_mazes_chains_and_four_rooms(rooms):
    found = stablerep.survey(methods="two-sided", d=16, transitions=None, jobs=1)
    ratios = (found.runs.transfer_error / found.runs.transfer_limit).groupby(found.runs.problem)
    assert (ratios.median() <= 1.7).all()
    assert (ratios.agg(lambda own: (own < 2).mean()) >= 0.8).all()
    assert (found.summary.query("problem != 'garnet'").solved >= 0.85).all()
    assert errors(rooms, features(rooms, "two-sided", 8)).normalised_error <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("reward", ["own", "new"])
@pytest.mark.parametrize(("source", "options"), [("chain", {}), ("maze", {"size": 6})])
def test_sampled_td_at_the_advised_step_reaches_the_predicted_error(source, options, reward):
    problem = load_problem(source, options=options)
    found = sampled.follow(problem, features(problem, "two-sided", 16), reward == "new")
    assert found.advised < found.promised
    assert found.settled == pytest.approx(np.hypot(found.predicted, found.noise), rel=0.3)
    assert found.averaged < found.predicted + found.noise / 4
