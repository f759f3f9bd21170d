"""A policy's value from a log, and the numbers that `check` prints beside it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from stablerep import InputError, Problem, check, load_problem, value
from tests.benchmarks.value import NOISY, SIZES, Task, outcomes
from tests.support.tables import short_log

HEADER = "state,action,reward,next_state"


def test_a_model_has_one_value_from_its_start():
    chain = Problem.from_arrays([[0, 1], [0, 1]], [0, 1], gamma=0.9, start=[1, 0])
    found = value(chain)
    assert found.low == found.estimate == found.high == pytest.approx(9)
    assert check([1.0, 2.0], problem=chain).value is None


@pytest.mark.parametrize("arguments", [{"problem": "log.csv"}, {"seed": -1}, {"seed": 0.5}])
def test_bad_arguments_are_refused(rooms, arguments):
    with pytest.raises(InputError):
        value(**{"problem": rooms} | arguments)


@pytest.mark.slow
def test_rows_that_end_at_once_get_the_interval_of_a_mean():
    rewards = np.random.default_rng(0).normal(3, 2, 2_000)
    rows = {"state": "a", "action": "go", "reward": rewards, "next_state": "a", "terminated": True}
    problem = load_problem(pd.DataFrame(rows))
    found = value(problem)
    assert found.estimate == pytest.approx(rewards.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * 2 / np.sqrt(2_000), rel=0.2)
    assert found == value(problem) != value(problem, seed=1)
    assert not found.notes


@pytest.mark.slow
def test_episodes_are_resampled_whole(tmp_path):
    # Each episode returns 0 in all, although its rows pay ±1.
    rows = [f"{k},a,go,{(-1) ** k},b,false\n{k},b,go,{-((-1) ** k)},a,true\n" for k in range(30)]
    text = f"episode,{HEADER},terminated\n{''.join(rows)}"
    found = value(short_log(tmp_path, text, discount=1))
    assert (found.low, found.high) == pytest.approx((0, 0), abs=1e-12)


def test_one_episode_is_resampled_by_rows(tmp_path):
    rows = "".join(f"1,a,go,{k % 2},a\n" for k in range(100))
    found = value(short_log(tmp_path, f"episode,{HEADER}\n{rows}"))
    assert found.low < 4.5 < found.estimate < 5.5 < found.high


@pytest.mark.slow
def test_an_unlogged_pair_widens_the_value_and_leaves_no_error(tmp_path):
    problem = short_log(tmp_path, f"{HEADER}\n" + "a,go,1,a\n" * 3 + "a,go,1,b\n", discount=0.99)
    result = check(np.ones(2), problem=problem)
    assert result.relative_td_error is result.finding.relative_td_error is None
    assert result.value.estimate == pytest.approx(1 / (1 - 0.75 * 0.99))
    assert result.value.high == pytest.approx(100)
    assert 1 <= result.value.low < result.value.estimate


@pytest.mark.parametrize(("count", "known"), [(50, False), (200, True)])
def test_the_error_needs_q_to_within_a_tenth(tmp_path, count, known):
    # Q(a) is about 10, and b can add 0.9 · 10 / (0.1 · count + 1) to it.
    problem = short_log(tmp_path, f"{HEADER},count\na,go,1,a,{count}\na,go,1,b,1\n")
    assert (check(np.ones(2), problem=problem).relative_td_error is not None) == known


@pytest.mark.slow
def test_without_a_discount_a_resample_that_never_ends_is_unbounded(tmp_path):
    text = f"{HEADER},terminated,count\na,go,1,a,false,9\na,go,0,a,true,1\n"
    result = check([1.0], problem=short_log(tmp_path, text, discount=1))
    assert (result.value.estimate, result.value.high) == (pytest.approx(9), np.inf)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["value"]["high"] is None


@pytest.mark.parametrize("rare", [1, 2, 4])
def test_a_rare_reward_gets_the_width_of_a_poisson_count(tmp_path, rare):
    problem = short_log(tmp_path, f"{HEADER},count\na,go,0,a,{500 - rare}\na,go,1,a,{rare}\n")
    exact = scipy.stats.chi2.ppf(0.95, 2 * rare + 2) / 2
    assert 50 * value(problem).high > 0.8 * exact


def test_a_log_that_shows_no_variation_claims_no_certainty(tmp_path):
    def found(reward, count):
        return value(short_log(tmp_path, f"{HEADER},count\na,go,{reward},a,{count}\n"))

    for own in (found(0, 500), found(1, 1)):
        assert (own.low, own.high) == (-np.inf, np.inf)
    assert found(1, 5).low == pytest.approx(10 * scipy.stats.beta.ppf(0.025, 5, 1))


@pytest.mark.parametrize("cost", [0, 1])
def test_the_value_says_what_rests_on_unlogged_pairs(cli, tmp_path, cost):
    rows = "".join(f"{k},{s},go,{-cost},{s + 1}\n" for k in range(30) for s in range(6))
    found = value(short_log(tmp_path, f"episode,{HEADER}\n{rows}"))
    assert found.unlogged_share == pytest.approx(0.9**6)
    assert "53.1%" in found.notes[0]
    assert found.low == (pytest.approx(-10) if cost else -np.inf)
    words = "value", "--problem", "log.csv", "--discount", 0.9
    printed, text = cli(*words, "--json").json, cli(*words).out
    assert (printed["estimate"], printed["start"]) == (found.estimate, found.start)
    assert printed["low"] == (found.low if cost else None)
    assert all(part in text for part in (f"{found.estimate:.4g}", found.start, "53.1%"))


def test_the_command_values_a_model_and_needs_a_problem(cli, rooms):
    printed = cli("value", "--problem", "four-rooms", "--json").json
    assert printed["low"] == printed["high"] == pytest.approx(value(rooms).estimate)
    assert "--problem" in cli("value", code=2).err


@pytest.mark.slow
@pytest.mark.parametrize("name", NOISY)
def test_the_interval_covers_a_fitted_target_and_few_episodes(name):
    table = outcomes(name, *SIZES[name], 30)
    assert table.covered.mean() >= 0.9
    assert (table.high - table.low).median() < 6  # the rewards alone allow about 60


@pytest.mark.slow
def test_the_interval_covers_the_truth_on_random_models():
    assert outcomes("random", 20, 20).covered.mean() >= 0.9


@pytest.mark.slow
def test_a_logs_error_is_labelled_and_its_value_stands_beside_it(cli, tmp_path):
    pytest.importorskip("gymnasium")
    task = Task.gym("FrozenLake8x8-v1")
    (log := task.play(200, np.random.default_rng(0))).to_csv("log.csv", index=False)
    np.save("phi.npy", np.eye(task.problem(log, tmp_path).size))
    words = "check", "phi.npy", "--problem", "log.csv", "--set", "problem.target.file=policy.csv"
    code = {"stable": 0, "unstable": 3}[
        check(np.load("phi.npy"), problem=task.problem(log, tmp_path)).verdict
    ]
    found, text = cli(*words, "--json", code=code).json["value"], cli(*words, code=code).out
    assert found["low"] < task.truth < found["high"]
    assert f"{found['high']:.4g}" in text
    assert text.count("TD error") == text.count("own model")


@pytest.mark.slow
@pytest.mark.parametrize("words", [("exact", "--d-max", 1), ("survey", "--seeds", 1)])
def test_a_stage_says_that_a_logs_errors_are_in_its_own_model(cli, tmp_path, words):
    short_log(tmp_path, f"{HEADER}\na,go,1,b\nb,go,0,a\n")
    assert "own model" in cli(*words, "--problem", "log.csv", "--method", "svd").err


def test_the_error_on_a_full_log_names_the_logs_model(cli, tmp_path):
    short_log(tmp_path, f"{HEADER}\na,go,1,b\nb,go,0,a\n")
    np.save("phi.npy", np.ones(2))
    assert "own model" in cli("check", "phi.npy", "--problem", "log.csv").out.splitlines()[0]
    assert (
        cli("check", "phi.npy", "--problem", "log.csv", "--quick", "--json").json["value"] is None
    )


def test_each_result_names_the_discount_of_its_default_target(cli, rooms):
    np.save("phi.npy", phi := np.ones(rooms.size))
    kept = check(phi, problem=rooms, discount=0.9)
    words = "check", "phi.npy", "--problem", "four-rooms", "--discount", 0.9
    rebuilt = cli(*words, "--json").json
    assert (kept.discount, kept.target_discount) == (0.9, 0.99)
    assert (rebuilt["discount"], rebuilt["target_discount"]) == (0.9, 0.9)
    assert any(line.startswith("Target") and "0.9" in line for line in cli(*words).out.splitlines())
    given = Problem.from_arrays(np.ones((1, 2, 1)), [[0, 1]], pi=[[0.5, 0.5]])
    assert check(np.eye(2), problem=given).target_discount is None


def test_every_source_of_a_model_keeps_the_variance_of_its_rewards(tmp_path):
    def run(share):
        rows = "s,go,0.5,11,end,true\ns,go,0.5,-9,end,true\n"
        text = f"state,action,{share},reward,next_state,terminated\n{rows}"
        return check([1.0], problem=short_log(tmp_path, text), batch_size=32).run

    # θ is a running mean, whose variance settles at η/(2 − η) · 100/32.
    step = 2 / (1 + 100 / 32 / 0.1**2)
    arrays = Problem.from_arrays(np.full((2, 1, 2), 0.5), [[[11, -9]]] * 2, gamma=0)
    for found in (
        run("probability"),
        run("count"),
        check([1.0, 1], problem=arrays, batch_size=32).run,
    ):
        assert (found.step_size, found.noise) == pytest.approx((step, 0.1), rel=1e-5)
    rng, theta = np.random.default_rng(0), np.zeros(500)
    for _ in range(found.updates):
        theta += step * (20 * rng.binomial(32, 0.5, 500) / 32 - 9 - theta)
    assert np.sqrt(np.mean((theta - 1) ** 2)) < 0.2


@pytest.mark.slow
def test_the_promised_noise_holds_with_sampled_rewards(cli):
    gymnasium = pytest.importorskip("gymnasium")
    cliff = gymnasium.make("CliffWalking", is_slippery=True)
    problem, table = load_problem(cliff), cliff.unwrapped.P
    result = check(phi := np.eye(problem.size), problem=problem, batch_size=32)
    run, place = result.run, {int(state): k for k, state in enumerate(problem.states)}
    assert check(phi, problem=replace(problem, edges=None), batch_size=32).run.noise < run.noise
    moves = [table[int(s)][int(a)] for s, a in zip(*problem.pair_labels(), strict=True)]
    following = np.array([[place.get(int(move[1]), 0) for move in own] for own in moves])
    rewards, ended = np.moveaxis(np.array(moves, dtype=float)[:, :, 2:], -1, 0)
    rng, theta, squares = np.random.default_rng(0), result.weights.copy(), []
    for _ in range(40_000):
        at = (pairs := rng.choice(problem.size, 32, p=problem.xi)), rng.integers(3, size=32)
        ahead = (problem.policy * theta.reshape(-1, 4)).sum(axis=1)[following[at]]
        errors = rewards[at] + 0.99 * (1 - ended[at]) * ahead - theta[pairs]
        theta += run.step_size * np.bincount(pairs, errors, problem.size) / 32
        squares.append(problem.xi @ (theta - result.weights) ** 2)
    noise = np.sqrt(np.mean(squares[20_000:]) / (problem.xi @ result.weights**2))
    assert noise == pytest.approx(run.noise, rel=0.25)
    np.save("phi.npy", phi)
    words = "check", "phi.npy", "--problem", "gym:CliffWalking", "--batch-size", 32
    assert "averaged" in cli(*words).out


@pytest.mark.slow
def test_a_target_that_was_fitted_to_the_log_is_judged_on_other_rows():
    # Every policy is worth 0, and the best of 50 sample means is far above that.
    rewards = np.random.default_rng(0).normal(size=5_000)
    rows = {"state": "a", "action": np.arange(5_000) % 50, "reward": rewards, "next_state": "a"}
    found = value(load_problem(pd.DataFrame(rows)))
    assert found.low < 0 < 10 < found.estimate
    assert ["target.file" in note for note in found.notes] == [True]


def test_episodes_in_doubtful_order_have_no_value_until_a_column_sorts_them():
    rows = pd.DataFrame({"state": [*"abc"], "next_state": [*"bcc"], "reward": [0, 0, 1]})
    rows = rows.assign(action="go", episode=1, terminated=[False, False, True], t=[0, 1, 2])[::-1]
    problem = load_problem(rows, discount=0.5)
    assert check([1.0, 2.0, 3.0], problem=problem).value is None
    with pytest.raises(InputError, match="order"):
        value(problem)
    assert value(load_problem(rows, discount=0.5, order="t")).estimate == pytest.approx(0.25)


def test_an_episode_counts_as_often_as_it_occurred():
    rows = {"episode": [1, 2], "state": [*"ab"], "reward": [0, 1], "count": [900, 100]}
    found = value(load_problem(pd.DataFrame(rows).assign(action="go"), endings="terminated"))
    spread = 1.96 * np.sqrt(0.1 * 0.9 / 1_000)
    assert found.estimate == pytest.approx(0.1)
    assert (found.low, found.high) == pytest.approx((0.1 - spread, 0.1 + spread), abs=0.005)
