"""Traces, emphasis, fitted Q and Q-learning really run."""

import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import Problem, check
from stablerep.stability.algorithms import ALGORITHMS, find_algorithm
from stablerep.stability.simulation.streams import Traces, streams
from stablerep.stability.simulation.trial import Schedule, Trial
from tests.reproduction import algorithm_faults
from tests.support import cases, q_runs

PREDICTED = {"stable": "converged", "unstable": "diverged"}


def two_actions(**keys):
    """One state whose second action is rare and has twice the feature: F(1) = 0.878."""
    chances = [[0.9, 0.1]]
    arrays = np.ones((1, 2, 1)), np.zeros((1, 2))
    keys = {"pi": chances, "xi": chances, "discount": 0.99, "layout": "sas"} | keys
    return Problem.from_arrays(*arrays, **keys), np.array([[1.0], [2.0]])


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_runs_as_its_verdict_says(name):
    # One action and one feature, with A = 2.5 − 3γ. Emphasis and TDC are stable at any γ.
    algorithm, schedule, seen = find_algorithm(name), Schedule(0.02, 100, 3_000), []
    for discount in (0.3, 0.95):
        trial = Trial(
            cases.chain([[0, 1], [0, 1]], [1, 1], [0, 0], discount), np.array([[1.0], [2.0]])
        )
        verdict = check(trial.features, problem=trial.problem, algorithm=name).finding.verdict
        sampled = algorithm.sampled(trial, np.ones(1), schedule, np.random.default_rng(0))
        assert algorithm.expected(trial).outcome == PREDICTED[verdict]
        assert (sampled.distances[-1] > 1) == (verdict == "unstable")
        seen.append(verdict)
    assert seen == ["stable", "stable" if name in ("emphatic", "tdc") else "unstable"]


@pytest.mark.parametrize("emphatic", [False, True])
@pytest.mark.parametrize("trace", [0.0, 0.6, 1.0])
def test_the_backward_view_is_the_forward_view(trace, emphatic):
    problem = cases.random_problem(2, episodic=True)
    phi, eye, step = cases.random_features(2, problem), np.eye(12), 0.95 * cases.dense(problem)
    follow_on = np.linalg.solve(eye - step.T, problem.xi) if emphatic else problem.xi
    left = (
        phi.T * (trace * problem.xi + (1 - trace) * follow_on) @ np.linalg.inv(eye - trace * step)
    )
    matrix, vector = Traces(trace, emphatic).mean_update(Trial(problem, phi))
    assert matrix == pytest.approx(left @ (eye - step) @ phi)
    assert vector == pytest.approx(left @ problem.reward)


@pytest.mark.parametrize(("algorithm", "trace"), [("emphatic", 0.0), ("td", 1.0)])
def test_no_trace_passes_through_a_pair_without_data(algorithm, trace):
    # The formulas for full coverage call both stable. Really θ grows at 2γ − 1.
    problem = cases.chain([[0.0, 1.0], [0.0, 1.0]], xi=[1.0, 0.0], discount=0.99)
    trial, simulator = (
        Trial(problem, np.array([[1.0], [2.0]])),
        find_algorithm(algorithm, trace=trace),
    )
    assert simulator.mean_update(trial)[0] == pytest.approx(-0.98)
    assert simulator.expected(trial).outcome == "diverged"
    run = simulator.sampled(trial, np.ones(1), Schedule(0.1, 3, 10), np.random.default_rng(0))
    assert run.distances[-1] == pytest.approx(1.098**10)


def test_streams_keep_to_the_data_and_their_ratios_restore_the_target():
    problem, rng = cases.random_problem(3, states=3, episodic=True), np.random.default_rng(0)
    (before, _, _), (after, factors, _) = islice(streams(problem, 400_000, rng), 5, 7)
    ratios = factors * (problem.policy / problem.behaviour).ravel()[after]
    assert np.bincount(after, minlength=6) / len(after) == pytest.approx(problem.xi, abs=0.004)
    sums = [np.bincount(6 * before + after, ratios**k, 36) / len(after) for k in (1, 2)]
    flow = (problem.xi[:, None] * cases.dense(problem)).ravel()
    assert (np.abs(sums[0] - flow) < 5 * np.sqrt(sums[1] / len(after)) + 0.01 * flow.max()).all()


@pytest.mark.parametrize(("trace", "emphatic"), [(0.8, False), (0.0, True), (0.5, True)])
def test_sampled_traces_have_the_expected_update_as_their_mean(trace, emphatic):
    rng = np.random.default_rng(4)
    arrays = 0.9 * rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    keys = {"pi": rng.dirichlet([5, 5], 3), "xi": 1 + rng.random((3, 2)), "discount": 0.7}
    problem = Problem.from_arrays(*arrays, termination=np.full((3, 2), 0.1), layout="sas", **keys)
    trial, theta = Trial(problem, cases.random_features(4, problem)), np.ones(3)
    path = list(
        islice(Traces(trace, emphatic).iterates(trial, theta, Schedule(1e-9, 10_000, 0), rng), 120)
    )
    matrix, vector = Traces(trace, emphatic).mean_update(trial)
    plain = Traces(0.0).mean_update(trial)
    error = np.linalg.norm((path[-1] - path[19]) / 1e-7 - (vector - matrix @ theta))
    assert error < 0.03 * np.linalg.norm(vector - plain[1] - (matrix - plain[0]) @ theta)


def test_sampled_fits_on_huge_batches_are_exact_fits():
    problem, theta, rng = cases.random_problem(1), np.ones(3), np.random.default_rng(0)
    phi, root = cases.random_features(1, problem), np.sqrt(problem.xi)
    run = find_algorithm("fqe").sampled(Trial(problem, phi), theta, Schedule(0.3, 10**15, 3), rng)
    fixed = np.linalg.solve(cases.plain_matrix(problem, phi), phi.T @ (problem.xi * problem.reward))
    start = root * (phi @ (theta - fixed))
    fit = cases.projector(problem, phi) @ cases.whitened(problem, 0.95 * cases.dense(problem))
    ratio = np.linalg.norm(fit @ fit @ fit @ start) / np.linalg.norm(start)
    assert (run.step_size, run.distances[-1]) == (1.0, pytest.approx(ratio, rel=1e-4))


@pytest.mark.parametrize(("algorithm", "trace"), [("td", 0.3), ("fqe", 0), ("emphatic", 0.2)])
def test_linear_verdicts_are_confirmed(algorithm, trace):
    seen = set()
    for seed in range(40):
        problem = cases.random_problem(seed, episodic=seed % 2)
        phi = cases.random_features(seed, problem)
        verdict = check(phi, problem=problem, algorithm=algorithm, trace=trace).finding.verdict
        run = find_algorithm(algorithm, trace=trace).expected(Trial(problem, phi))
        seen.add((verdict, run.outcome))
    assert seen == set(list(PREDICTED.items())[: 1 if algorithm == "emphatic" else 2])


def test_q_learning_grows_at_its_rate_where_td_converges():
    trial, simulator = Trial(*two_actions()), find_algorithm("q-learning")
    run = simulator.expected(trial)  # with no witness to start from
    assert run.outcome == "diverged"
    assert run.distances[-1] == pytest.approx((1 + 0.878 * run.step_size) ** run.updates[-1])
    run = simulator.sampled(trial, np.ones(1), Schedule(0.1, 10**14, 9), np.random.default_rng(0))
    assert run.distances[-1] == pytest.approx(1.0878**9, rel=1e-5)
    assert find_algorithm("td").expected(trial).outcome == "converged"


def test_q_learning_takes_no_maximum_over_an_unavailable_action():
    problem, phi = two_actions(pi=[[1, 0]], xi=[[1, 0]], available=[[True, False]])
    assert find_algorithm("q-learning").expected(Trial(problem, phi)).outcome == "converged"


@pytest.mark.slow
def test_no_run_contradicts_a_q_learning_verdict():
    seen = set()
    for kind, problem, phi in map(q_runs.draw, range(42)):
        if kind in ("normal", "shifted", "positive"):
            found = check(phi, problem=problem, algorithm="q-learning").finding
            if found.verdict != "undecided":
                run = find_algorithm("q-learning").expected(Trial(problem, phi, found.witness))
                seen.add((found.verdict, run.outcome))
    assert {pair for pair in seen if pair[1] != "inconclusive"} == set(PREDICTED.items())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        (["--trace", 0.94], "unstable"),  # stable from λ = 94/99
        (["--trace", 0.96], "stable"),
        (["--algorithm", "Emphatic"], "stable"),
        (["--algorithm", "fqe"], "unstable"),
        (["--algorithm", "q-learning"], "unstable"),
    ],
)
def test_the_command_runs_the_algorithm_asked_for(cli, flags, verdict):
    cli("td", "--problem", "tsitsiklis-van-roy", *flags, "--set", "example.updates=50")
    rows = pd.read_csv("outputs/td.csv").query("method == 'example'")
    assert (list(rows["update"]), set(rows.verdict)) == (["expected", "sampled"], {verdict})
    assert rows.outcome.iloc[0] == PREDICTED[verdict]


def test_the_papers_claim_ignores_another_algorithm(cli):
    cli("td", "--trace", 0.5, "--d-max", 2, "--method", "svd", "--set", "streams.updates=5")
    assert "td.csv is left out: it was run with trace = 0.5" in cli("report").err
    assert set(pd.read_csv("outputs/td.csv").batch.dropna()) == {1000}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--algorithm", "qlearning"], "'q-learning'"),
        (["--trace", 1.5], "trace is 1.5"),
        (["--algorithm", "fqe", "--trace", 0.5], "Leave out --trace"),
        (["--trace", 0.5, "--set", "streams.batch=1e9", "--method", "svd"], "smaller batch"),
    ],
)
def test_what_cannot_be_run_is_refused(cli, flags, words):
    assert words in cli("td", *flags, code=2).err
    assert not Path("outputs/td.csv").exists()


@pytest.mark.slow
def test_a_run_that_contradicts_its_verdict_is_reported_and_fails_verify(cli):
    for folder in ("algorithms", "traces"):
        shutil.copytree(
            Path(__file__).parents[3] / "outputs/studies" / folder, f"outputs/studies/{folder}"
        )
    table, record = (Path(f"outputs/studies/traces/td-1/td.{suffix}") for suffix in ("csv", "json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"files": {}}))
    table.write_text(table.read_text().replace("diverged", "converged", 1))
    cli("report")
    assert "and contradict 1;" in Path("outputs/studies.md").read_text()
    assert list(algorithm_faults(Path("outputs"))) == ["traces: a run contradicts its verdict"]
