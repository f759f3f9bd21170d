"""Medians, shares and paired wins, on rows whose answers are known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from stablerep.benchmark.runs import RUNS
from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.summary import compare, summarise
from stablerep.benchmark.tables import median

MEASURE, AGAINST = "normalised_error", SurveySpec(baseline="base")


def rows(method, errors, unit="instance", **columns):
    """A negative error is that of an unstable run, and None a failure."""
    place = {"problem": "p", "kind": "method", "method": method, "d": 1, "instance": 0, "seed": 0}
    return [
        place
        | {unit: k, "status": "failed" if error is None else "ok", MEASURE: error and abs(error)}
        | {"verdict": "undecided" if error is None else "stable" if error >= 0 else "unstable"}
        | columns
        for k, error in enumerate(errors)
    ]


def cell(runs):
    (found,) = summarise(RUNS.frame(runs), MEASURE, 0.1).to_dict("records")
    return found


def test_intervals_are_over_instances_and_an_unstable_run_is_infinitely_wrong():
    errors = [k / 30 * (1 if k < 6 else -1e-9) for k in range(10)]
    found = cell([row for seed in range(50) for row in rows("m", errors, seed=seed)])
    assert [found[key] for key in ("runs", "units", "stable", "solved")] == [500, 10, 0.6, 0.4]
    ends = found["solved_low"], found["solved_high"]
    assert ends == pytest.approx(tuple(binomtest(4, 10).proportion_ci()))
    medians = [found[f"median_error{end}"] for end in ("_low", "", "_high")]
    assert medians == pytest.approx([1 / 30, 4.5 / 30, np.inf])
    assert median("median_error", found) == "0.15 [0.033, ∞] (60%)"


def test_crashing_on_hard_instances_gains_nothing_and_is_no_verdict():
    found = cell(rows("m", [0.01, None, None]))
    assert [found[key] for key in ("stable", "failed", "median_error")] == [1, 2, np.inf]
    assert found["solved"] == pytest.approx(1 / 3)
    assert median("median_error", found) == "∞ (2 failed)"
    assert median("median_error", cell(rows("m", [None] * 3))) == "failed"


def test_a_score_that_does_not_exist_is_not_infinite():
    assert np.isnan(cell(rows("m", [0.5, -0.5]))["median_policy_error"])


def test_one_divergence_is_never_rounded_away():
    assert "(99%)" in median("median_error", cell(rows("m", [-1] + [1] * 999)))


def test_wins_are_paired_by_instance_with_ties_as_half():
    base = rows("base", [1, 2, 3, -1, 5, 6])
    ours = rows("ours", [0.9, 2 + 1e-12, -0.1, -0.5, None])  # a win, a tie, a loss, a tie, a loss
    found = compare(RUNS.frame(base + ours + rows("broken", [None] * 6)), AGAINST)
    assert found[["method", "pairs", "wins"]].values.tolist() == [["ours", 5, 0.4]]


def test_every_seed_meets_a_baseline_that_draws_nothing():
    runs = RUNS.frame(rows("base", [2], "seed") + rows("ours", [1, 1, 1, 3], "seed"))
    assert compare(runs, AGAINST)[["pairs", "wins"]].values.tolist() == [[4, 0.75]]


@pytest.mark.slow
@pytest.mark.parametrize("count", [10, 30])
@pytest.mark.parametrize(("win", "tie"), [(0.5, 0), (0.9, 0), (0.3, 0.4), (0.05, 0.9), (0.7, 0.3)])
def test_the_interval_of_wins_covers(count, win, tie):
    rng = np.random.default_rng(0)
    draws = rng.choice([1, 2, 3], (400, count), p=[win, tie, round(1 - win - tie, 9)]).tolist()
    runs = [row for k, own in enumerate(draws) for row in rows(f"m{k}", own)]
    found = compare(RUNS.frame(runs + rows("base", [2] * count)), AGAINST)
    assert len(found) == 400
    assert found.eval(f"wins_low <= {win + tie / 2} <= wins_high").mean() >= 0.95
