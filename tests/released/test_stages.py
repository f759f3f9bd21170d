"""The stage commands, flags and spec keys of each release work, and its artifacts open.

Each `stages/saved` was written by the commit that its folder names, from the specs beside it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, Survey
from stablerep.cli.results import all_stages

RELEASED = Path(__file__).parent
SPECS = {"exact": "exact", "samples": "samples", "sgd": "sgd", "td": "td", "sweep": "exact"}


@pytest.fixture(autouse=True)
def released(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED / release / "stages", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def release():
    return "bf67eb0"


def within(old, new):
    """Tell whether a record still holds all that it held."""
    if isinstance(old, dict):
        if new.get("horizon", 0) is None:  # an unused horizon was recorded as its default
            new = new | {"horizon": 50}
        return all(within(old[key], new[key]) for key in old.keys() - {"versions"})
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


def unsampled(rows):
    """Sampled runs of `td` are not promised to make the same draws in every release."""
    return rows[rows["update"] != "sampled"] if "update" in rows else rows


def saved_and_new_tables(count):
    """Return the path of each of the `count` saved tables, its rows, and the regenerated rows."""
    files = sorted(Path("saved").rglob("*.csv"))
    assert len(files) == count
    return [
        (old, pd.read_csv(old), pd.read_csv("outputs" / old.relative_to("saved"))) for old in files
    ]


@pytest.mark.slow
def test_released_specs_give_the_released_artifacts(cli):
    for name, stage in SPECS.items():
        cli(stage, f"{name}.yaml")
    files = sorted(Path("saved").rglob("*.*"))
    assert len(files) == 25
    for old in files:
        new = "outputs" / old.relative_to("saved")
        if old.suffix == ".csv":
            rows = pd.read_csv(old)
            pd.testing.assert_frame_equal(
                unsampled(pd.read_csv(new))[rows.columns], unsampled(rows), check_dtype=False
            )
        elif old.suffix == ".json":
            assert within(json.loads(old.read_text()), json.loads(new.read_text())), old
        else:
            with np.load(old) as before, np.load(new) as after:
                for name, array in before.items():
                    if name.startswith("sampled."):
                        continue
                    if array.dtype.kind == "f":  # a basis is fixed only up to signs
                        assert np.abs(after[name]) == pytest.approx(np.abs(array), abs=1e-8), name
                    else:
                        assert np.array_equal(after[name], array), name


@pytest.mark.slow
@pytest.mark.parametrize("release", ["3c25f90"])
def test_the_specs_of_other_algorithms_and_control_give_the_released_rows(cli):
    for name in ("exact", "control", "td", "traces"):
        cli(name.replace("traces", "td"), f"{name}.yaml")
    for old, rows, new in saved_and_new_tables(8):
        # Traces and emphasis depend on how the episodes behind ξ are read, so their rows may move.
        traced = old.as_posix() in ("saved/td.csv", "saved/algorithms/td-2/td.csv")
        kept = ["method", "update"] if traced else rows.columns
        assert set(rows) <= set(new)
        pd.testing.assert_frame_equal(
            unsampled(new)[kept], unsampled(rows)[kept], check_dtype=False
        )


@pytest.mark.slow
@pytest.mark.parametrize("release", ["30f7348"])
def test_the_specs_of_advised_steps_and_tdc_give_the_released_rows(cli):
    for name in ("td", "corrected"):
        cli("td", f"{name}.yaml")
    for _, rows, new in saved_and_new_tables(6):
        kept = rows.columns.drop("distance", errors="ignore")  # rounding, once a run converges
        pd.testing.assert_frame_equal(new[kept], rows[kept], check_dtype=False)


@pytest.mark.parametrize(
    ("release", "stage", "folder"),
    [
        *(("bf67eb0", stage, "") for stage in ("exact", "samples", "sgd", "td")),
        *(("3c25f90", stage, "") for stage in ("exact", "control", "td")),
        *(("3c25f90", "td", f"algorithms/td-{k}") for k in (1, 2, 3)),
        *(("30f7348", "td", folder) for folder in ("", "corrected/td-1", "corrected/td-2")),
        ("bd9c0a2", "survey", ""),
    ],
)
def test_released_tables_open_whole(stage, folder):
    saved = all_stages()[stage].load(Path("saved", folder))
    files = list(Path("saved", folder).glob(f"{stage}*.csv"))
    assert files
    for file in files:
        rows = pd.read_csv(file)
        for column in rows.select_dtypes("number").dropna(axis=1, how="all"):
            found = np.sort(saved.tables[file.stem][column])
            assert found == pytest.approx(np.sort(rows[column]), rel=1e-14, nan_ok=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "figures"),
    [("bf67eb0", {"figure3", "figure4", "sensitivity"}), ("3c25f90", {"control", "q-learning"})],
)
def test_released_artifacts_are_drawn_and_reported(cli, figures):
    done = cli("plot", "plot.yaml", "--out", "saved", "--set", "dpi=35", "--quiet")
    drawn = {path.stem for path in Path("saved/figures").glob("*.png")}
    assert drawn == {"figure1", "figure2", "errors", "td"} | figures
    assert done.err + cli("report", "--out", "saved", "--quiet").err == ""
    assert "problem.source = map.txt" in Path("saved/report.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "flag", "method"),
    [
        ("exact", "--d-max", "svd"),
        ("samples", "--seeds", "svd"),
        ("samples", "--d-max", "svd"),
        ("sgd", "--seeds", "krylov"),
        ("td", "--d-max", "svd"),
    ],
)
def test_released_flags(cli, stage, flag, method):
    Path("policy.csv").write_text("state,action,probability\n0,0,1\n1,0,1\n")
    np.savez("model.npz", P=np.full((2, 2, 2), 0.5), r=np.eye(2))
    keys = "{source: model.npz, layout: ass, target: {file: policy.csv}, data: {uniform_mix: 1}}"
    Path("s.yaml").write_text(f"problem: {keys}\n" + ("steps: 5" if stage == "sgd" else ""))
    flags = [flag, 1, "--problem", "./model.npz", "--method", method, "--set", "folder=f"]
    done = cli(stage, "s.yaml", *flags, "--out", "o", "--jobs", 1, "--force", "--quiet")
    spec = json.loads(Path(f"o/f/{stage}.json").read_text())["spec"]
    assert (spec[flag[2:].replace("-", "_")], spec["methods"], done.err) == (1, [method], "")
    assert (spec["problem"]["source"], spec["problem"]["layout"]) == ("./model.npz", "ass")
    assert "--scheduler" in cli(stage, "--help").out


@pytest.mark.slow
@pytest.mark.parametrize("release", ["bd9c0a2"])
def test_a_released_survey_keeps_its_meaning_and_its_deep_tables(cli):
    before = {path: path.read_bytes() for path in Path("saved").rglob("*.*")}
    cli("plot", "--out", "saved", "--set", "dpi=35")
    cli("report", "--out", "saved")
    assert {path: path.read_bytes() for path in before} == before
    assert {"survey.png", "survey-data.png"} <= {
        own.name for own in Path("saved/figures").iterdir()
    }
    old = Survey.load("saved")
    assert old.spec.measure == "relative_td_error"
    lost = old.runs.query("status != 'ok'").groupby("method").status.unique().map(list)
    assert lost.to_dict() == {"mine.py:picky": ["failed"], "pvf": ["undefined"]}
    assert "new rewards" not in old.markdown()

    cli("survey", "survey.yaml", "--set", "measure=relative_td_error")
    new = Survey.load("outputs")
    keys = ["problem", "instance", "method", "d", "transitions", "status", "rank", "verdict"]
    pd.testing.assert_frame_equal(new.runs[keys], old.runs[keys], check_dtype=False)
    applies = old.summary.status != "undefined"
    assert new.summary.solved[applies].tolist() == pytest.approx(old.summary.solved[applies])
    with pytest.raises(InputError, match="relative_td_error"):
        old.add(methods=["svd"], measure="normalised_error")
    cli("survey", "--add", "--method", "svd", "--out", "saved")
    grown = Survey.load("saved").runs.query("method != 'svd'").reset_index(drop=True)
    assert grown.relative_td_error.equals(old.runs.relative_td_error)
