"""TD(0) really run."""

from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import check, features
from stablerep.paper.td.compute import TdSpec
from stablerep.stability.algorithms.td import TD
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.trial import Schedule, Trial, expected_td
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
    start = theta - np.linalg.solve(matrix, phi.T @ (problem.xi * problem.reward))
    end = np.linalg.matrix_power(np.eye(3) - 0.05 * matrix, 20) @ start
    sizes = [np.sqrt(problem.xi @ (phi @ error) ** 2) for error in (start, end)]
    assert run.distances[-1] == pytest.approx(sizes[1] / sizes[0], rel=1e-5)


@pytest.mark.slow
def test_expected_td_agrees_with_all_280_four_room_verdicts(cli):
    cli("td", "--set", "bases=[]", "--set", "cost_batch=null")
    rows = pd.read_csv("outputs/td.csv")
    assert len(rows) == 280
    assert set(zip(rows.verdict, rows.outcome, strict=True)) == {
        ("stable", "converged"),
        ("unstable", "diverged"),
    }


def test_small_batches_are_multinomial():
    batches, rng = Batches.of(cases.random_problem(0), to_states=True), np.random.default_rng(0)
    draws = np.array([*islice(batches.draws(Schedule(1.0, 20, 1), rng), 20_000)])
    chance = batches.table.counts
    variance = chance * (1 - chance) / 20
    assert draws.sum(axis=1) == pytest.approx(1)
    assert (np.abs(draws.mean(axis=0) - chance) < 5 * np.sqrt(variance / 20_000) + 1e-5).all()
    assert draws.var(axis=0)[chance > 0.01] == pytest.approx(variance[chance > 0.01], rel=0.1)


@pytest.mark.slow
def test_sampled_runs_follow_the_advice_or_count_as_over_the_budget(cli, rooms):
    bases = "bases=[{method: schur, d: 9}, {method: svd, d: 5}, {method: laplacian, d: 4}]"
    cli("td", "--d-max", 9, "--set", bases, "--set", "sampled.updates=10000")
    rows = pd.read_csv("outputs/td.csv").query("update == 'sampled'").set_index("method")
    costs = pd.read_csv("outputs/td.costs.csv").set_index(["method", "d"])
    assert set(rows.batch) == {1024}
    outcomes = {"laplacian": "diverged", "svd": "over-budget", "schur": "converged"}
    assert rows.outcome.to_dict() == outcomes
    for method, d in (("schur", 9), ("svd", 5)):
        large, small = (
            check(features(rooms, method, d), problem=rooms, batch_size=batch).run
            for batch in (1024, 32)
        )
        found = rows.step_size[method], rows.updates[method], costs.transitions[method, d]
        assert found == pytest.approx(
            (large.step_size, large.updates, 32 * small.updates), rel=1e-3
        )
    assert (costs.transitions.notna() == (costs.verdict == "stable")).all()
    assert "transitions" in cli("plot").out
    cli("report")
    assert "What the stable bases cost" in Path("outputs/report.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("method", "d"), [("schur", 16), ("laplacian", 4)])
def test_one_step_gives_one_result_however_it_was_chosen(cli, method, d):
    def sampled(*flags):
        bases = f"bases=[{{method: {method}, d: {d}}}]"
        cli("td", "--method", method, "--d-max", d, "--set", bases, "--set", "cost_batch=", *flags)
        return pd.read_csv("outputs/td.csv").query("update == 'sampled'").iloc[0]

    chosen = sampled()
    typed = sampled("--set", f"sampled.step_size={chosen.step_size}")
    assert (typed.outcome, typed.updates) == (chosen.outcome, chosen.updates)
    assert typed.distance == pytest.approx(chosen.distance, rel=1e-6)


def test_bases_are_drawn_by_seed_and_method_alone():
    drawn = TdSpec().sampled_sizes("svd", 40)
    assert len(set(drawn)) == 8
    assert drawn == TdSpec(methods=["svd"]).sampled_sizes("svd", 40)
    assert drawn != TdSpec(seed=1).sampled_sizes("svd", 40)
    assert {d for seed in range(60) for d in TdSpec(seed=seed).sampled_sizes("svd", 40)} == {
        *range(1, 41)
    }


@pytest.mark.slow
def test_baird_diverges_one_transition_at_a_time_unless_whitened(cli):
    cli("td", "--problem", "baird", "--set", "example.updates=60000")
    rows = pd.read_csv("outputs/td.csv").query("update == 'sampled'")
    assert rows[["method", "batch", "outcome"]].to_numpy().tolist() == [
        ["example", 1, "diverged"],
        ["example-whitened", 1, "converged"],
    ]
