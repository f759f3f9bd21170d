"""The statistics and the spec of the `deep` stage, none of which needs PyTorch."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from stablerep import health
from stablerep.pipeline.columns import where
from stablerep.studies.deep import STAGE, TABLES, best_settings, scores

ROOT = Path(__file__).parents[2]
SIGNALS = TABLES["deep.signals"]


def reading(seed, **cells):
    names = {"task": "t", "behaviour": "b", "architecture": "a", "target": "none", "seed": seed}
    return names | cells


@pytest.mark.parametrize("seed", range(3))
def test_auc_is_mann_and_whitneys_and_the_area_under_the_curve(seed):
    rng = np.random.default_rng(seed)
    positive = rng.random(60) < 0.3
    score, counts = rng.integers(6, size=60) + 2.0 * positive, rng.integers(3, size=(4, 60))
    shares = np.linspace(0, 1, 20_001)
    areas, curves = scores.auc(counts, score, positive), scores.roc(counts, score, positive, shares)
    for drawn, area, curve in zip(counts, areas, curves, strict=True):
        first, second = (np.repeat(score[side], drawn[side]) for side in (positive, ~positive))
        assert area == pytest.approx(mannwhitneyu(first, second)[0] / len(first) / len(second))
        assert area == pytest.approx(np.trapezoid(curve, shares), abs=1e-3)


def test_copies_of_a_log_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=100)
    rows = SIGNALS.frame(reading(seed, risk=value) for seed, value in enumerate(values))
    copies = pd.concat([rows] * 5)
    value, low, high = scores.interval(
        scores.mean(scores.resample(copies), copies["risk"], np.ones(500, bool))
    )
    assert value == pytest.approx(values.mean())
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)


def test_lead_time_runs_from_the_first_alarm_and_a_miss_counts_as_none():
    runs = [([0, 2, 0], 900), ([0, 0], 250), ([0, 0, 3], None), ([0, 0, 0], None)]
    rows = SIGNALS.frame(
        reading(seed, step=100 * (k + 1), risk=risk, diverged_at=end)
        for seed, (risks, end) in enumerate(runs)
        for k, risk in enumerate(risks)
    )
    false, lead = scores.Watched(rows).alarms("risk", np.array([4, 3, 1, 0]))
    assert false[0].tolist() == [0, 0.5, 0.5, 1]
    assert lead[0].tolist() == [0, 0, 700 / 2, (800 + 150) / 2]


def test_a_run_is_judged_only_while_its_values_have_been_possible():
    ends = [100, 200, 300, None]
    rows = SIGNALS.frame(reading(k, step=200, impossible_at=end) for k, end in enumerate(ends))
    assert scores.judged(rows, 200)["seed"].tolist() == [2, 3]


def test_a_setting_that_diverges_pays_for_it():
    errors = {1.0: [0.1, None], 2.0: [0.5, 0.5], 3.0: [0.9, 0.9]}
    trials = [{"remedy": "dr3", "setting": k, "error": e} for k in errors for e in errors[k]]
    assert best_settings(trials) == {"dr3": 2.0}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("held_out.seeds=[1, 2]", "Seed 1 is in both"),
        ("remedies={none: [0.1], dr3: [1, 2]}", "same number of settings"),
        ("remedies={target-network: 2.5}", "whole steps"),
        ("remedies={layernorm: 0.1}", "Did you mean 'layer-norm'"),
        ("tuning.tasks=CartPole", "CartPole-v1"),
        ("judged_at=300", "one of the checks"),
        ("steps=2000", "past steps"),
        ("steps=10050", "multiple of 100"),
    ],
)
def test_a_spec_that_would_mislead_is_refused(cli, assignment, message):
    assert message in cli("deep", "--set", assignment, code=2).err


def test_the_stage_names_the_extra_that_it_lacks(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "torch" in cli("deep", code=2).err


@pytest.fixture(scope="module")
def study():
    return STAGE.load(ROOT / "outputs/deep")


@pytest.mark.slow
def test_the_committed_study_is_of_the_shipped_spec_and_score(study):
    rows = study.tables["deep.signals"]
    assert study.spec == STAGE.spec()
    assert len(study.table) >= 200
    # One row with φ = 1 and γφ′ = 1 + g grows at the rate g.
    found = [
        health([[1.0]], [[2 + 2 * growth]], [ratio], discount=0.5, value_bound=1)
        for growth, ratio in zip(rows["growth_rate"], rows["value_ratio"], strict=True)
    ]
    np.testing.assert_allclose(rows["risk"], [one.risk for one in found], rtol=1e-6, atol=1e-14)
    assert list(rows["status"]) == [one.status for one in found]


def test_the_threshold_follows_from_the_tuning_runs_alone(study):
    rows = scores.judged(where(study.tables["deep.signals"], split="tuning"), study.spec.judged_at)
    positive = scores.diverges(rows)
    least = np.median(rows["risk"][~positive])  # half of the others are not flagged
    most = np.sort(rows["risk"][positive])[positive.sum() // 10]  # one in ten is missed
    assert float(f"{np.sqrt(least * most):.0e}") == scores.FLAGGED


def test_the_docs_give_the_committed_scores(study):
    page = (ROOT / "docs/internals/studies.md").read_text(encoding="utf-8")
    rows = study.tables["deep.scores"]
    aucs = rows[(rows["subset"] == "held-out") & rows["measure"].str.fullmatch(r"auc of \w+")]
    cells = [f"| {row.value:.2f} ({row.low:.2f}–{row.high:.2f}) |" for row in aucs.itertuples()]
    cells += [
        f"| {row.diverging:.0f} of {row.runs:.0f} | {row.value:.2f} ({row.low:.2f}–{row.high:.2f})"
        for row in where(rows, measure="error").itertuples()
    ]
    assert len(cells) == len(scores.SIGNALS) + len(study.spec.remedies)
    assert [cell for cell in cells if cell not in page] == []


@pytest.mark.slow
def test_the_figures_are_drawn_from_the_committed_study(study):
    warning, remedies = (plot.draw(study) for plot in STAGE.plots.values())
    (area,) = where(study.tables["deep.scores"], subset="held-out", measure="auc of risk")["value"]
    assert np.trapezoid(*warning.axes[0].lines[0].get_data()[::-1]) == pytest.approx(area, abs=0.01)
    assert len(remedies.axes[0].get_yticks()) == len(study.spec.remedies)
