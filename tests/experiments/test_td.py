"""TD(0) really run."""

import numpy as np
import pandas as pd
import pytest

from stablerep.algorithms.td import TD
from stablerep.experiments.td.compute import TdSpec
from stablerep.simulation.expected import expected_td
from stablerep.simulation.trial import Schedule, Trial
from tests.support import cases


def test_squaring_equals_stepping():
    matrix = np.array([[0.1, 2.0], [0.0, 0.3]])
    run = expected_td(matrix)
    stepped = np.linalg.matrix_power(np.eye(2) - run.step_size * matrix, int(run.updates[5]))
    assert run.distances[5] == pytest.approx(np.linalg.norm(stepped) / np.sqrt(2))


@pytest.mark.parametrize(
    ("real", "outcome"), [(1e-7, "converged"), (-1e-7, "diverged"), (0.0, "inconclusive")]
)
def test_a_slow_spiral_is_judged_by_its_iterates(real, outcome):
    assert expected_td(np.array([[real, 1.0], [-1.0, real]])).outcome == outcome


def test_sampled_td_with_huge_batches_follows_equation_1():
    problem = cases.random_problem(1, episodic=True)
    phi, theta = cases.random_features(1, problem), np.ones(3)
    run = TD().sampled(
        Trial(problem, phi), theta, Schedule(0.05, 10**14, 20), np.random.default_rng(0)
    )
    matrix = cases.plain_matrix(problem, phi)
    start = theta - np.linalg.solve(matrix, phi.T @ (problem.weights * problem.reward))
    end = np.linalg.matrix_power(np.eye(3) - 0.05 * matrix, 20) @ start
    sizes = [np.sqrt(problem.weights @ (phi @ error) ** 2) for error in (start, end)]
    assert run.distances[-1] == pytest.approx(sizes[1] / sizes[0], rel=1e-5)


def test_expected_td_agrees_with_all_280_four_room_verdicts(cli):
    cli("td", "--set", "bases=[]")
    rows = pd.read_csv("outputs/td.csv")
    assert len(rows) == 280
    assert set(zip(rows.verdict, rows.outcome, strict=True)) == {
        ("stable", "converged"),
        ("unstable", "diverged"),
    }


@pytest.mark.parametrize("seed", range(6))
def test_the_derived_step_shrinks_just_the_decaying_modes_at_any_scale(seed):
    problem = cases.random_problem(seed)
    phi = cases.random_features(seed, problem)
    step, batch = TD().suited(Trial(problem, phi), None)
    values = np.linalg.eigvals(cases.plain_matrix(problem, phi))
    assert np.array_equal(np.abs(1 - step * values) < 1, values.real > 0)
    assert TD().suited(Trial(problem, 1e3 * phi), None) == pytest.approx(
        (step / 1e6, batch), rel=1e-3
    )


def test_the_derived_step_and_batch_of_a_constant_feature():
    # A = 1 − γ and V = 4, so η = 1/(2A) and B = 10·4η/A.
    problem = cases.random_problem(0)
    rate = 1 - problem.discount
    found = TD().suited(Trial(problem, np.ones((problem.size, 1))), None)
    assert found == pytest.approx((0.5 / rate, 20 / rate**2), rel=1e-3)


def test_bases_are_drawn_by_seed_and_method_alone():
    drawn = TdSpec().sampled_sizes("svd", 40)
    assert len(set(drawn)) == 8
    assert drawn == TdSpec(methods=["svd"]).sampled_sizes("svd", 40)
    assert drawn != TdSpec(seed=1).sampled_sizes("svd", 40)
    assert {d for seed in range(60) for d in TdSpec(seed=seed).sampled_sizes("svd", 40)} == {
        *range(1, 41)
    }


def test_baird_diverges_one_transition_at_a_time_unless_whitened(cli):
    cli("td", "--problem", "baird", "--set", "example.updates=60000")
    rows = pd.read_csv("outputs/td.csv").query("update == 'sampled'")
    assert rows[["method", "batch", "outcome"]].to_numpy().tolist() == [
        ["example", 1, "diverged"],
        ["example-whitened", 1, "converged"],
    ]
