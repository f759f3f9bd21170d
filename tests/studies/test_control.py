"""Policy iteration, and Q-learning's verdicts beside those of TD(0)."""

import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import Problem, check, features, load_problem
from stablerep.methods import decompose
from stablerep.studies.control import STAGE
from stablerep.studies.control.compute import (
    iterate,
    optimal_return,
    policy_iteration,
    policy_return,
)
from tests.reproduction import table_faults
from tests.support import cases

COMMITTED = Path(__file__).parents[2] / "outputs"


def four_rooms(method, d):
    """Return the fixed and the refreshed run, as counts of stable iterations and returns."""
    problem = load_problem("four-rooms")
    found = iterate(problem, "auto", 0, [d], 15, 0.1, optimal_return(problem), method)
    runs = pd.DataFrame(found.rows).groupby("features")
    return [((run.verdict == "stable").sum(), run.relative_return.to_numpy()) for _, run in runs]


def test_krylov_features_last_only_if_they_are_refreshed():
    (stable, returns), refreshed = four_rooms("orthogonal-krylov", 40)
    assert stable < 8
    assert (returns[0], np.median(returns)) == pytest.approx((1, 0), abs=0.01)
    assert refreshed == (15, pytest.approx(np.ones(15)))


def test_fewer_krylov_features_stay_stable_but_lose_the_goal_at_times():
    stable, returns = four_rooms("orthogonal-krylov", 21)[1]
    assert (stable, np.median(returns), returns.min()) == pytest.approx((15, 1, 0), abs=0.01)


@pytest.mark.parametrize("d", [21, 40])
def test_refreshed_schur_features_are_always_stable_and_still_lose_the_goal(d):
    stable, returns = four_rooms("schur", d)[1]
    assert (stable, returns.min()) == pytest.approx((15, 0), abs=0.01)


@pytest.mark.parametrize("d", [10, 21, 40])
def test_the_refreshed_successor_svd_is_optimal_and_mostly_stable(d):
    stable, returns = four_rooms("successor-svd", d)[1]
    assert stable >= 8
    assert returns == pytest.approx(1)


@pytest.mark.parametrize("refresh", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_each_step_is_the_plain_one(seed, refresh):
    problem = cases.random_problem(seed, actions=3, episodic=True)
    moves, xi, policy = problem.transitions.toarray(), problem.xi, np.full((6, 3), 1 / 3)
    steps = policy_iteration(problem, lambda p: decompose(p, "krylov", 3), 3, 0.3, refresh)
    for k, (stability, greedy) in enumerate(islice(steps, 5)):
        step = np.einsum("is,sa->isa", moves, policy).reshape(18, 18)
        if refresh or k == 0:
            phi = np.column_stack(
                [np.linalg.matrix_power(step, i) @ problem.reward for i in range(3)]
            )
        matrix = phi.T * xi @ (phi - 0.95 * step @ phi)
        values = phi @ np.linalg.solve(matrix, phi.T @ (xi * problem.reward))
        chosen = np.eye(3)[values.reshape(6, 3).argmax(axis=1)]
        assert stability.margin == pytest.approx(np.linalg.eigvals(matrix).real.min())
        assert np.array_equal(greedy, chosen)
        policy = 0.7 * chosen + 0.1


def test_a_table_makes_it_exact_policy_iteration():
    problem = cases.random_problem(5, actions=3)
    found = iterate(problem, "auto", 0, [18], 6, 0.0, optimal_return(problem), "random")
    assert {row["verdict"] for row in found.rows} == {"stable"}
    assert [found.rows[k]["relative_return"] for k in (5, 11)] == pytest.approx([1, 1])


def test_returns_are_taken_at_the_start_and_ties_are_shared(tmp_path):
    (tmp_path / "map.txt").write_text("S.G")
    problem = load_problem(tmp_path / "map.txt", discount=0.5, goal="terminate")
    assert optimal_return(problem) == pytest.approx(0.25)
    walk = np.array([[3, 1, 0], [1, 2, 1], [0, 0, 0]]) / 4
    wandering = np.linalg.solve(np.eye(3) - 0.5 * walk, [0, 0, 1])[0]
    assert policy_return(problem, np.full((3, 4), 0.25)) == pytest.approx(wandering)


@pytest.mark.parametrize(("cost", "value"), [(0.0, 0.0), (1.0, None)])
def test_without_discount_an_endless_policy_has_a_return_only_if_it_is_unpaid(cost, value):
    # In each of two separate states, action 0 stays and action 1 ends with reward 2.
    moves = np.stack([np.eye(2), np.zeros((2, 2))], axis=1)
    keys = {"termination": [[0, 1]] * 2, "xi": np.ones((2, 2)), "start": [1, 0], "layout": "sas"}
    problem = Problem.from_arrays(moves, [[-cost, 2]] * 2, discount=1, **keys)
    assert policy_return(problem, np.eye(2)) == value
    assert policy_return(problem, np.eye(2)[::-1]) == 2  # the other state is never reached


def test_an_unlogged_action_is_never_chosen(cli):
    # Staying put for nothing, which is what an unlogged action is taken to do, would be the best.
    rows = ["0,a,-1,1", "0,b,-3,1", "1,a,-1,0"]
    Path("log.csv").write_text("\n".join(["state,action,reward,next_state", *rows]))
    done = cli("control", "--problem", "log.csv", "--method", "random", "--set", "d=3")
    assert "relative_return is above 1 for a worse policy" in done.err
    assert pd.read_csv("outputs/control.csv").relative_return.to_numpy() == pytest.approx(1)


@pytest.mark.slow
def test_the_command_writes_both_tables_and_both_figures(cli):
    keys = ["--set", "d=[5, 2]", "--set", "iterations=3"]
    cli("control", "--method", "successor-svd", "--method", "schur", *keys)
    rows, verdicts = (pd.read_csv(f"outputs/control{part}.csv") for part in ("", ".verdicts"))
    assert " ".join(rows) == "method d features iteration verdict margin relative_return"
    assert (len(rows), set(rows.features), len(verdicts)) == (24, {"fixed", "refreshed"}, 10)
    problem, row = load_problem("four-rooms"), verdicts.iloc[4]
    found = check(features(problem, "successor-svd", 5), problem=problem, algorithm="q-learning")
    assert (row.td_verdict, row.q_verdict) == ("stable", "unstable")
    assert (row.td_margin, row.q_margin) == pytest.approx((found.margin, found.finding.margin))
    assert "Wrote control, q-learning" in cli("plot", "--set", "dpi=35", "--set", "formats=png").out
    cli("report")
    assert "first policy in 4 of 4 runs" in Path("outputs/studies.md").read_text()


@pytest.mark.slow
def test_a_run_that_cannot_go_on_keeps_its_rows(cli):
    # Proto-value functions exist for the uniform policy here, and for no later one.
    np.savez("even.npz", P=np.full((3, 2, 3), 1 / 3), r=np.eye(3, 2), xi=np.ones((3, 2)))
    done = cli("control", "--problem", "even.npz", "--method", "pvf", "--set", "d=6")
    assert "pvf at d = 6, refreshed, stopped after 1 of 15 iterations" in done.err
    assert pd.read_csv("outputs/control.csv").features.value_counts().tolist() == [15, 1]
    (legend,) = STAGE.plots["control"].draw(STAGE.load(Path("outputs"))).legends
    assert legend.get_texts()[-1].get_text() == "the run had stopped"
    assert "Wrote control to" in cli("plot", "--set", "dpi=35", "--set", "formats=png").out


@pytest.mark.slow
def test_no_reward_leaves_verdicts_and_no_ratios(cli):
    np.savez("idle.npz", P=np.full((3, 2, 3), 1 / 3), r=np.zeros((3, 2)))
    done = cli("control", "--problem", "idle.npz", "--set", "d=2", "--set", "iterations=1")
    assert "skipped: krylov" in done.err
    rows = pd.read_csv("outputs/control.csv")
    assert rows.relative_return.isna().all()
    assert rows.margin.notna().all()
    cli("plot", "--set", "dpi=35", "--set", "formats=png")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--problem", "baird"], "needs a choice"),
        (["--method", "pvf"], "pvf needs a reversible chain"),
        (["--set", "epsilon=2"], "epsilon is 2"),
        (["--set", "d=[]"], "d is []"),
        (["--set", "iterations=0"], "iterations is 0"),
    ],
)
def test_bad_input_is_named(cli, flags, words):
    assert words in cli("control", *flags, code=2).err
    assert not Path("outputs/control.csv").exists()


@pytest.mark.parametrize(
    ("file", "where", "values", "words"),
    [
        ("control.csv", "method == 'schur'", {"verdict": "stable"}, "for every policy in 6"),
        ("control.csv", "iteration > 12", {"relative_return": 0.5}, "Of those, none keeps"),
        ("control.verdicts.csv", "d > 0", {"q_verdict": "undecided"}, " 0 have starting"),
    ],
)
def test_the_report_and_verify_follow_the_artifacts(cli, file, where, values, words):
    Path("outputs").mkdir()
    for path in COMMITTED.glob("control*.csv"):
        shutil.copy(path, "outputs")
    record = json.loads((COMMITTED / "control.json").read_text())
    Path("outputs/control.json").write_text(json.dumps(record | {"files": {}}))
    assert table_faults(Path("outputs", file), COMMITTED / file) == []
    rows = pd.read_csv(f"outputs/{file}")
    rows.loc[rows.eval(where), list(values)] = list(values.values())
    rows.to_csv(f"outputs/{file}", index=False)
    cli("report")
    before = (COMMITTED / "studies.md").read_text()
    assert Path("outputs/studies.md").read_text().count(words) > before.count(words)
    assert table_faults(Path("outputs", file), COMMITTED / file)
