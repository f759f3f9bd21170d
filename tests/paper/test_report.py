"""The report and the reproduction check follow the artifacts, whatever those say."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep.methods.learned import training
from stablerep.paper.claims import overall
from stablerep.paper.samples import transitions_needed
from tests.reproduction import CALM_STEPS, claims, faults, sgd, statuses, table_faults

ALL, SOME, NONE = (f"holds under {word}" for word in ("all", "some", "none"))
OPEN = f"{SOME}, else inconclusive"
COMMITTED = Path(__file__).parents[2] / "outputs"


@pytest.fixture
def outputs(tmp_path):
    ignored = shutil.ignore_patterns(".cache", "*.npz", "*.pdf")
    copy = shutil.copytree(COMMITTED, tmp_path / "outputs", ignore=ignored)
    for record in copy.rglob("*.json"):  # without their hashes, so that tables can be changed
        record.write_text(json.dumps(json.loads(record.read_text()) | {"files": {}}))
    return copy


def change(path, where, **values):
    rows = pd.read_csv(path)
    rows.loc[rows.eval(where), list(values)] = list(values.values())
    rows.to_csv(path, index=False)


def changes(outputs):
    return dict(statuses(outputs).items() - statuses(COMMITTED).items())


def test_the_committed_report_is_the_one_that_its_artifacts_give(cli, tmp_path):
    copy = shutil.copytree(COMMITTED, tmp_path / "outputs", ignore=shutil.ignore_patterns(".cache"))
    cli("report")
    assert (copy / "report.md").read_text() == (COMMITTED / "report.md").read_text()
    assert len(statuses(copy)) == 9
    assert not {"not run", "incomplete"} & set(statuses(copy).values())
    assert list(faults(copy, COMMITTED)) == []


def test_each_finding_is_a_sentence_of_at_most_thirty_words():
    for _, finding, *_ in claims(COMMITTED / "report.md"):
        assert len(finding.split()) <= 30
        assert finding.endswith(".")


def test_the_readme_sums_up_the_report():
    assert dict(claims(COMMITTED.parent / "README.md")) == statuses(COMMITTED)


UNSTABLE = {"whitened_verdict": "unstable"}
SCHUR, SVD = "method == 'schur'", "method == 'successor-svd'"


@pytest.mark.parametrize(
    ("file", "where", "values", "claim", "status"),
    [
        ("full/exact.csv", "d == 300", {"verdict": "unstable"}, "consistently", SOME),
        ("exact.csv", f"{SCHUR} and d == 7", {"verdict": "undecided"}, "consistently", OPEN),
        ("sensitivity/exact-8/exact.csv", SCHUR, {"verdict": "unstable"}, "consistently", SOME),
        ("full*/**/exact.csv", SCHUR, {"relative_td_error": 0.5}, "expressive", NONE),
        ("full*/**/exact.csv", f"not {SCHUR}", {"relative_td_error": 0.05}, "loses", NONE),
        ("exact.csv", SVD, {"policy_error": 0.1}, "successor", NONE),
        ("exact.csv", f"{SVD} and d > 30", {"verdict": "stable"}, "successor", NONE),
        ("**/exact.raw.csv", "d == 20", {"td_error": 1e3}, "equal errors", NONE),
        ("samples.csv", SCHUR, {"subspace_error": 0.01}, "From samples", NONE),
        (
            "samples.csv",
            f"{SCHUR} and seed % 3 == 0",
            {"subspace_error": 0},
            "From",
            "inconclusive",
        ),
        ("sgd.csv", f"{SCHUR} and step == 0", UNSTABLE, "(Schur)", OPEN),
        ("**/sgd.csv", f"{SCHUR} and step == 0", UNSTABLE, "(Schur)", ALL),
        ("**/sgd.csv", f"{SCHUR} and seed < 12", UNSTABLE, "(Schur)", NONE),
        ("**/sgd.csv", SCHUR, {"invariance_error": 1.2}, "(Schur)", NONE),
        ("**/sgd.csv", f"{SCHUR} and seed < 30", {"invariance_error": None}, "(Schur)", NONE),
        ("td.csv", "method == 'svd' and d == 3", {"outcome": "diverged"}, "theoretical", SOME),
        ("td.csv", "update == 'sampled'", {"outcome": "diverged"}, "theoretical", SOME),
    ],
)
def test_a_changed_artifact_changes_its_claim_alone(
    cli, outputs, file, where, values, claim, status
):
    for path in outputs.glob(file):
        if len(pd.read_csv(path)):
            change(path, where, **values)
    cli("report")
    assert [(claim in text, found) for text, found in changes(outputs).items()] == [(True, status)]


@pytest.mark.parametrize(("unstable", "holds"), [(20, False), (21, True)])
def test_most_means_more_than_half(cli, outputs, unstable, holds):
    change(outputs / "exact.csv", SVD, verdict="stable")
    change(outputs / "exact.csv", f"{SVD} and d > {40 - unstable}", verdict="unstable")
    cli("report")
    assert list(changes(outputs).values()) == ([] if holds else [NONE])


def test_a_sampled_run_that_disagrees_is_explained_and_counted(cli, outputs):
    change(outputs / "td.csv", f"update == 'sampled' and {SCHUR}", outcome="diverged")
    change(outputs / "td.csv", "update == 'sampled' and method == 'svd'", outcome="inconclusive")
    sampled = pd.read_csv(outputs / "td.csv").query("update == 'sampled'")
    cli("report")
    report = (outputs / "report.md").read_text()
    assert report.count("| sampled | stable | diverged | the verdict is for small") == 8
    assert f"8 disagree and {(sampled.outcome == 'inconclusive').sum()} are inconclusive" in report


@pytest.mark.parametrize(
    ("file", "kept", "found"),
    [
        ("samples.csv", "transitions >= 1e9", ["inconclusive"]),
        ("samples.csv", "seed < 39", ["not run"]),
        ("td.csv", "d < 40", ["incomplete"]),
        ("sgd.csv", "step < 90000", ["incomplete", "incomplete"]),
        ("biases/sgd.csv", "seed < 39", ["incomplete", "incomplete"]),
        ("full/exact.csv", "d != 200 or method == 'schur'", ["incomplete", "incomplete"]),
        ("full/exact.csv", "d > 0", []),
    ],
)
def test_part_of_a_table_settles_nothing_and_its_order_is_free(cli, outputs, file, kept, found):
    pd.read_csv(outputs / file).query(kept)[::-1].to_csv(outputs / file, index=False)
    cli("report")
    assert list(changes(outputs).values()) == found


def test_missing_short_or_foreign_artifacts_are_not_run(cli, outputs):
    (outputs / "samples.csv").unlink()
    shutil.copy(outputs / "sgd.json", outputs / "biases")
    cli("exact", "--d-max", 5)
    cli("td", "--problem", "kolter", "--set", "example.updates=10")
    said = cli("report").err
    assert "td.csv is left out" in said
    assert "biases/sgd.csv is left out: it was run with recipes.schur.biases = False" in said
    assert "figures/td.png" not in (outputs / "report.md").read_text()
    ours = [row[1].startswith("needs") for row in claims(outputs / "report.md")]
    assert ours == [True, True, False, True, True, True, False, False, True]


@pytest.mark.parametrize(
    ("found", "status"),
    [
        ("holds holds", ALL),
        ("holds fails inconclusive", SOME),
        ("fails fails", NONE),
        ("holds inconclusive", OPEN),
        ("fails inconclusive", "inconclusive"),
    ],
)
def test_readings_are_summed_up(found, status):
    assert overall(found.split()) == status


@pytest.mark.parametrize(
    ("file", "where", "values"),
    [
        ("exact.csv", "method == 'svd' and d == 3", {"margin": 0.83}),
        ("exact.csv", "method == 'svd' and d == 3", {"rank": 2}),
        ("exact.csv", "method == 'krylov' and d == 5", {"verdict": "undecided"}),
        ("samples.csv", "method == 'svd' and transitions == 1e9", {"subspace_error": 0.1}),
        ("sgd.csv", "method == 'krylov' and step > 2000", {"invariance_error": 1.2}),
        ("sgd.csv", "method == 'krylov'", UNSTABLE),
        ("recipes/sgd.csv", "method == 'bootstrapped-krylov'", UNSTABLE),
        ("td.csv", "update == 'sampled' and d > 20", {"outcome": "inconclusive"}),
        ("control.csv", "iteration == 2", {"relative_return": 0.5}),
    ],
)
def test_the_reproduction_check_can_fail(outputs, file, where, values):
    change(outputs / file, where, **values)
    assert table_faults(outputs / file, COMMITTED / file)


@pytest.mark.parametrize(
    ("file", "pair"),
    [
        ("exact.csv", ("krylov", "orthogonal-krylov")),
        ("samples.csv", ("svd", "successor-svd")),
        ("biases/sgd.csv", ("schur", "krylov")),
        ("recipes/sgd.csv", ("schur", "orthogonal-schur")),
    ],
)
def test_the_reproduction_check_sees_a_swapped_method(outputs, file, pair):
    rows = pd.read_csv(outputs / file)
    rows["method"] = rows.method.replace(dict([pair, pair[::-1]]))
    rows.to_csv(outputs / file, index=False)
    assert table_faults(outputs / file, COMMITTED / file)


def test_the_reproduction_check_lets_chaotic_seeds_change_places(outputs):
    rows = pd.read_csv(outputs / "sgd.csv")
    rows.loc[rows.step > CALM_STEPS, "seed"] = 39 - rows.seed
    rows.to_csv(outputs / "sgd.csv", index=False)
    assert table_faults(outputs / "sgd.csv", COMMITTED / "sgd.csv") == []


@pytest.mark.parametrize("method", ["schur", "krylov"])
@pytest.mark.parametrize("wrong", [False, True])
def test_the_reproduction_check_sees_a_wrong_gradient(cli, monkeypatch, method, wrong):
    def transposed(rows, targets, weight, penalty, gradient, right=training.regression):
        loss, head = right(rows, targets, weight, penalty, gradient), gradient[:, 32:]
        head[:] = head.mT.copy() if wrong else head
        return loss

    monkeypatch.setattr(training, "regression", transposed)
    cli("sgd", "--method", method, "--seeds", 2, "--set", "steps=2000", "--set", "records=1")
    paths = Path("outputs/sgd.csv"), COMMITTED / "sgd.csv"
    new, old = (pd.read_csv(path, index_col=["method", "seed", "step"]) for path in paths)
    assert bool(list(sgd(new, old.loc[new.index]))) == wrong


def test_the_data_needed_is_interpolated_on_log_scales():
    transitions = np.array([1e3, 1e5, 1e7])
    curve = transitions, 100 / transitions**0.5
    assert transitions_needed(*curve, 0.1) == pytest.approx((1e6, 1e6))
    assert transitions_needed(*curve, 0.001) == (1e7, float("inf"))
    assert transitions_needed(*curve, 10) == (1, 1e3)


def test_verify_fails_if_sampled_runs_diverge_on_stable_bases(outputs):
    change(outputs / "td.csv", f"update == 'sampled' and {SCHUR}", outcome="diverged")
    assert "contradict" in table_faults(outputs / "td.csv", COMMITTED / "td.csv")[0]
