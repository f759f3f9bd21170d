"""The report and the reproduction check follow the artifacts, whatever those say."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from stablerep.experiments.samples import COLUMNS, transitions_needed
from tests.reproduction import faults, statuses

COMMITTED = Path(__file__).parents[1] / "outputs"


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


def test_the_committed_report_is_the_one_that_its_artifacts_give(cli, outputs):
    cli("report")
    assert (outputs / "report.md").read_text() == (COMMITTED / "report.md").read_text()
    assert len(statuses(outputs)) == 9
    assert "not run" not in statuses(outputs).values()
    assert list(faults(outputs, COMMITTED)) == []


@pytest.mark.parametrize(
    ("file", "where", "values", "claim", "status"),
    [
        ("full/exact.csv", "d == 300", {"verdict": "unstable"}, "Schur and the safe", "fails"),
        (
            "exact.csv",
            "method == 'schur' and d == 7",
            {"verdict": "undecided"},
            "Schur and the safe",
            "partly",
        ),
        (
            "full/exact.csv",
            "method == 'schur'",
            {"relative_td_error": 0.5},
            "Schur has low",
            "partly",
        ),
        ("full/exact.csv", "method != 'schur'", {"relative_td_error": 0.05}, "The safe", "fails"),
        (
            "exact.csv",
            "method == 'successor-svd'",
            {"verdict": "stable", "policy_error": 0.1},
            "The successor",
            "fails",
        ),
        ("exact.raw.csv", "d == 20", {"td_error": 1.0}, "The two Krylov", "partly"),
        ("samples.csv", "method == 'schur'", {"subspace_error": 0.01}, "Schur needs", "fails"),
        ("samples.csv", "method == 'svd'", {"subspace_error": None}, "Schur needs", "not run"),
        ("exact.csv", "method == 'schur'", {"policy_error": None}, "Schur has low", "not run"),
        ("td.csv", "d > 0", {"outcome": "inconclusive"}, "Theory", "fails"),
        (
            "sgd.csv",
            "method == 'schur'",
            {"whitened_verdict": "unstable", "invariance_error": 1.2},
            "Schur objective",
            "fails",
        ),
        ("td.csv", "method == 'svd' and d == 3", {"outcome": "inconclusive"}, "Theory", "partly"),
    ],
)
def test_a_changed_artifact_changes_its_claim_alone(
    cli, outputs, file, where, values, claim, status
):
    change(outputs / file, where, **values)
    cli("report")
    changed = dict(statuses(outputs).items() - statuses(COMMITTED).items())
    assert [(claim in text, found) for text, found in changed.items()] == [(True, status)]
    assert any(fault.startswith("report.md") for fault in faults(outputs, COMMITTED))


def test_a_sampled_run_that_disagrees_is_explained(cli, outputs):
    change(outputs / "td.csv", "update == 'sampled' and method == 'schur'", outcome="diverged")
    cli("report")
    assert (
        "| schur, d = 21 | sampled | stable | diverged | the verdict is for small"
        in (outputs / "report.md").read_text()
    )


@pytest.mark.parametrize(
    ("file", "kept", "claims"),
    [
        ("samples.csv", "transitions >= 1e9", ["Schur"]),
        ("samples.csv", "seed < 3", ["Schur"]),
        ("td.csv", "d < 40", ["Theory"]),
        ("sgd.csv", "step < 90000", ["Gradient", "Gradient"]),
        ("full/exact.csv", "d > 0", []),
    ],
)
def test_part_of_a_table_settles_nothing_and_its_order_is_free(cli, outputs, file, kept, claims):
    pd.read_csv(outputs / file).query(kept)[::-1].to_csv(outputs / file, index=False)
    cli("report")
    changed = dict(statuses(outputs).items() - statuses(COMMITTED).items())
    assert [(text.split()[0], status) for text, status in changed.items()] == [
        (c, "not run") for c in claims
    ]


def test_missing_short_or_foreign_artifacts_are_not_run(cli, outputs):
    (outputs / "samples.csv").unlink()
    cli("exact", "--d-max", 5)
    cli("td", "--problem", "kolter", "--set", "example.updates=10")
    assert "td.csv is left out" in cli("report").err
    assert "figures/td.png" not in (outputs / "report.md").read_text()
    judged = [claim for claim, status in statuses(outputs).items() if status != "not run"]
    assert [claim.split()[0] for claim in judged] == ["The", "Gradient", "Gradient"]


@pytest.mark.parametrize(
    ("file", "where", "values"),
    [
        ("exact.csv", "method == 'svd' and d == 3", {"margin": 0.83}),
        ("exact.csv", "method == 'svd' and d == 3", {"rank": 2}),
        ("samples.csv", "method == 'svd'", {"subspace_error": 0.1}),
        ("sgd.csv", "method == 'krylov'", {"invariance_error": 1.2}),
        ("recipes/sgd.csv", "seed == 4", {"whitened_verdict": "unstable"}),
    ],
)
def test_the_reproduction_check_can_fail(outputs, file, where, values):
    change(outputs / file, where, **values)
    assert {fault.split(":")[0] for fault in faults(outputs, COMMITTED)} == {file}


def test_the_data_needed_is_interpolated_on_log_scales():
    rows = COLUMNS.frame(
        [{"transitions": t, "subspace_error": 100 / t**0.5} for t in (1e3, 1e5, 1e7)]
    )
    assert transitions_needed(rows, 0.1) == pytest.approx((1e6, 1e6))
    assert transitions_needed(rows, 0.001) == (1e7, float("inf"))
    assert transitions_needed(rows, 10) == (1, 1e3)
