"""The report and the reproduction check follow the artifacts, whatever those say."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep.cli.results import FIGURES, READINGS, all_stages
from stablerep.methods.learned import training
from stablerep.paper.claims import overall
from stablerep.paper.samples import transitions_needed
from stablerep.pipeline.specfile import read_spec
from tests.reproduction import CALM_STEPS, claims, faults, sgd, statuses, table_faults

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


def readings(outputs):
    return pd.read_csv(outputs / "report.csv", index_col=["claim", "reading"]).status


def changes(outputs):
    """Return, for each claim that changed under some readings, their new statuses."""
    now = readings(outputs)
    return now[now != readings(COMMITTED)].groupby("claim", sort=False).agg(set).to_dict()


@pytest.mark.slow
def test_the_committed_report_is_the_one_that_its_artifacts_give(cli, tmp_path):
    copy = shutil.copytree(COMMITTED, tmp_path / "outputs", ignore=shutil.ignore_patterns(".cache"))
    cli("report")
    for name in ("report.md", "report.csv", "studies.md"):
        assert (copy / name).read_text() == (COMMITTED / name).read_text()
    assert len((copy / "report.md").read_text().split()) <= 3_000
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "where", "values", "claim", "status"),
    [
        ("paper/full/exact.csv", "d == 300", {"verdict": "unstable"}, "consistently", "fails"),
        (
            "exact.csv",
            f"{SCHUR} and d == 7",
            {"verdict": "undecided"},
            "consistently",
            "inconclusive",
        ),
        (
            "paper/sensitivity/exact-8/exact.csv",
            SCHUR,
            {"verdict": "unstable"},
            "consistently",
            "fails",
        ),
        ("paper/full*/**/exact.csv", SCHUR, {"relative_td_error": 0.5}, "expressive", "fails"),
        ("paper/full*/**/exact.csv", f"not {SCHUR}", {"relative_td_error": 0.05}, "loses", "fails"),
        ("exact.csv", SVD, {"policy_error": 0.1}, "successor", "fails"),
        ("exact.csv", f"{SVD} and d > 30", {"verdict": "stable"}, "successor", "fails"),
        ("**/exact.raw.csv", "d == 20", {"td_error": 1e3}, "equal errors", "fails"),
        ("samples.csv", SCHUR, {"subspace_error": 0.01}, "From samples", "fails"),
        (
            "samples.csv",
            f"{SCHUR} and seed % 3 == 0",
            {"subspace_error": 0},
            "From",
            "inconclusive fails",
        ),
        ("sgd.csv", f"{SCHUR} and step == 0", UNSTABLE, "(Schur)", "holds"),
        ("**/sgd.csv", f"{SCHUR} and step == 0", UNSTABLE, "(Schur)", "holds"),
        ("**/sgd.csv", f"{SCHUR} and seed < 12", UNSTABLE, "(Schur)", "fails"),
        ("**/sgd.csv", SCHUR, {"invariance_error": 1.2}, "(Schur)", "fails"),
        ("**/sgd.csv", f"{SCHUR} and seed < 30", {"invariance_error": None}, "(Schur)", "fails"),
        ("td.csv", "method == 'svd' and d == 3", {"outcome": "diverged"}, "theoretical", "fails"),
        ("td.csv", "update == 'sampled'", {"outcome": "diverged"}, "theoretical", "fails"),
    ],
)
def test_a_changed_artifact_changes_its_claim_alone(
    cli, outputs, file, where, values, claim, status
):
    for path in outputs.glob(file):
        if len(pd.read_csv(path)):
            change(path, where, **values)
    cli("report")
    assert [(claim in text, found) for text, found in changes(outputs).items()] == [
        (True, {*status.split()})
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("unstable", "holds"), [(20, False), (21, True)])
def test_most_means_more_than_half(cli, outputs, unstable, holds):
    change(outputs / "exact.csv", SVD, verdict="stable")
    change(outputs / "exact.csv", f"{SVD} and d > {40 - unstable}", verdict="unstable")
    cli("report")
    assert list(changes(outputs).values()) == ([] if holds else [{"fails"}])


@pytest.mark.slow
def test_a_sampled_run_that_disagrees_is_explained_and_counted(cli, outputs):
    change(outputs / "td.csv", f"update == 'sampled' and {SCHUR}", outcome="diverged")
    change(outputs / "td.csv", "update == 'sampled' and method == 'svd'", outcome="inconclusive")
    sampled = pd.read_csv(outputs / "td.csv").query("update == 'sampled'")
    cli("report")
    report = (outputs / "report.md").read_text()
    assert report.count("| sampled | stable | diverged | the verdict is for small") == 8
    assert f"8 disagree and {(sampled.outcome == 'inconclusive').sum()} are inconclusive" in report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "kept", "found"),
    [
        ("samples.csv", "transitions >= 1e9", [{"inconclusive"}]),
        ("samples.csv", "seed < 39", [{"not run"}]),
        ("td.csv", "d < 40", [{"not run"}]),
        ("sgd.csv", "step < 90000", [{"not run"}] * 2),
        ("paper/biases/sgd.csv", "seed < 39", [{"not run"}] * 2),
        ("paper/full/exact.csv", "d != 200 or method == 'schur'", [{"not run"}] * 2),
        ("paper/full/exact.csv", "d > 0", []),
    ],
)
def test_part_of_a_table_settles_nothing_and_its_order_is_free(cli, outputs, file, kept, found):
    pd.read_csv(outputs / file).query(kept)[::-1].to_csv(outputs / file, index=False)
    cli("report")
    assert list(changes(outputs).values()) == found


@pytest.mark.slow
def test_missing_or_foreign_artifacts_are_not_run(cli, outputs):
    (outputs / "samples.csv").unlink()
    shutil.copy(outputs / "sgd.json", outputs / "paper/biases")
    cli("td", "--problem", "kolter", "--set", "example.updates=10")
    assert "problem.source = kolter" in cli("report").err
    assert "figures/td.png" not in (outputs / "report.md").read_text()
    missing = readings(outputs)[lambda status: status == "not run"].index.unique("reading")
    assert {*missing} == {"error 0.1", "error 0.3", "error 1", "biases", "continue/uniform"}


@pytest.mark.slow
def test_a_reading_is_found_by_its_record_in_any_folder(cli, outputs):
    for k, folder in enumerate(sorted((outputs / "paper").iterdir())):
        folder.rename(outputs / f"run{k}")
    cli("report")
    assert changes(outputs) == {}


def test_every_hint_of_an_empty_report_names_a_spec_that_ships(cli):
    hints = set(re.findall(r"`stablerep (\w+) ?([\w-]*)`", cli("report").err))
    assert {f"{stage} {spec or stage}" for stage, spec in hints} == {*FIGURES, *READINGS} - {
        "td baird"
    }
    for stage, spec in hints:
        read_spec(all_stages()[stage].spec, Path(spec or stage), [], {})


def test_a_hint_writes_to_the_folder_that_was_asked_about(cli):
    assert "`stablerep exact full --out 'my runs'`" in cli("report", "--out", "my runs").err


@pytest.mark.slow
def test_the_report_shows_no_figure_of_another_run(cli):
    Path("map.txt").write_text("S.G")
    quick, small = ("--d-max", 2, "--method", "svd"), ("--set", "dpi=30", "--set", "formats=png")
    cli("exact", "--problem", "map.txt", *quick)
    cli("plot", *small)
    cli("exact", *quick)
    cli("report")
    assert "figure2.png" not in Path("outputs/report.md").read_text()
    cli("plot", *small)
    cli("report")
    assert "figure2.png" in Path("outputs/report.md").read_text()


@pytest.mark.parametrize(
    ("found", "counts"),
    [("holds holds", "2 2"), ("holds fails inconclusive", "1 3 1 1"), ("fails fails", "0 2 2")],
)
def test_a_status_counts_its_readings(found, counts):
    assert re.findall(r"\d+", overall(found.split())) == counts.split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "where", "values"),
    [
        ("exact.csv", "method == 'svd' and d == 3", {"margin": 0.83}),
        ("exact.csv", "method == 'svd' and d == 3", {"rank": 2}),
        ("exact.csv", "method == 'krylov' and d == 5", {"verdict": "undecided"}),
        ("samples.csv", "method == 'svd' and transitions == 1e9", {"subspace_error": 0.1}),
        ("sgd.csv", "method == 'krylov' and step > 2000", {"invariance_error": 1.2}),
        ("sgd.csv", "method == 'krylov'", UNSTABLE),
        ("studies/recipes/sgd.csv", "method == 'bootstrapped-krylov'", UNSTABLE),
        ("td.csv", "update == 'sampled' and d > 20", {"outcome": "inconclusive"}),
        ("control.csv", "iteration == 2", {"relative_return": 0.5}),
    ],
)
def test_the_reproduction_check_can_fail(outputs, file, where, values):
    change(outputs / file, where, **values)
    assert table_faults(outputs / file, COMMITTED / file)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "pair"),
    [
        ("exact.csv", ("krylov", "orthogonal-krylov")),
        ("samples.csv", ("svd", "successor-svd")),
        ("paper/biases/sgd.csv", ("schur", "krylov")),
        ("studies/recipes/sgd.csv", ("schur", "orthogonal-schur")),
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
