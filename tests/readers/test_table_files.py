"""DataFrames, gzip and Parquet, and columns under other names."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, load_problem
from tests.support.tables import read_file

LOG = pd.DataFrame(
    [(0, "left", -1.5, 1, False), (1, "right", 2.0, 7, True), (0, "right", 0.25, 0, False)],
    columns=["state", "action", "reward", "next_state", "terminated"],
)
THEIRS = {"state": "Obs", "action": "act", "next_state": "next obs", "terminated": "done"}
WRITERS = {
    "csv": pd.DataFrame.to_csv,
    "csv.gz": pd.DataFrame.to_csv,
    "TSV.GZ": lambda frame, path: frame.to_csv(path, sep="\t", compression="gzip"),
    "parquet": pd.DataFrame.to_parquet,
}


def facts(problem):
    return [a.tolist() for a in (problem.states, problem.actions, problem.xi, problem.values)]


@pytest.fixture
def clean(from_log):
    return from_log(LOG.to_csv(index=False))


@pytest.mark.parametrize(
    "frame",
    [
        LOG,
        LOG.set_index(["state", "action"]),
        LOG.set_index("state", drop=False),
        LOG.iloc[::-1].rename(columns=str.title),
        LOG.convert_dtypes(),
        LOG.astype("category"),
        LOG.astype({"reward": "float32", "terminated": "int8", "state": object}),
        LOG.assign(next_state=[1, None, 0], terminated=[None, True, None]),
        LOG.assign(reward=[np.array([r]) for r in LOG.reward]),
        LOG.assign(action=[b"left", b"right", " right"]),
        LOG.reindex([0, 9, 1, 2]),
    ],
)
def test_a_frame_is_read_as_its_csv_is_and_left_alone(clean, frame):
    before = frame.copy()
    assert facts(load_problem(frame)) == facts(clean)
    pd.testing.assert_frame_equal(frame, before)


def test_arrays_and_tuples_are_labels_by_their_values_in_full():
    far = np.zeros((2, 2_000))
    far[1, 1_000] = 1e-12
    assert len(load_problem(LOG.assign(state=[*far, far[0]], next_state=[far[0]] * 3)).states) == 2
    frame = LOG.assign(state=[(np.int64(s), 5) for s in LOG.state], next_state=[np.r_[1.0, 5]] * 3)
    assert load_problem(frame).states.tolist() == ["(0, 5)", "(1, 5)"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_table_of_a_check_may_be_in_any_format_under_the_users_names(cli, clean, suffix):
    policy = pd.DataFrame({"state": [0, 1], "action": ["left", "right"], "p": 1.0})
    phi = pd.DataFrame({"state": [1, 1, 0, 0], "action": ["right", "left"] * 2, "f": [4, 3, 2, 1]})
    for name, frame in {"log": LOG, "pi": policy, "phi": phi}.items():
        WRITERS[suffix](frame.rename(columns=THEIRS), f"{name}.{suffix}")
    keys = f"columns={THEIRS | {'probability': 'p'}}", f"target.file=pi.{suffix}"
    flags = [word for key in keys for word in ("--set", f"problem.{key}")]
    found = cli("check", f"phi.{suffix}", "--problem", f"log.{suffix}", *flags, "--json").json
    assert found["margin"] == pytest.approx((1 * (1 - 0.99 * 4) + 2 * (2 - 0.99) + 4 * 4) / 3)
    assert facts(load_problem(f"log.{suffix}", columns=THEIRS)) == facts(clean)


@pytest.mark.parametrize("width", [1, 2])
def test_unlabelled_features_in_parquet(tmp_path, clean, width):
    phi = np.random.default_rng(0).normal(size=(4, width))
    pd.DataFrame(phi).add_prefix("f").to_parquet(tmp_path / "phi.parquet")
    assert read_file(tmp_path / "phi.parquet", clean)[0] == phi.tolist()


def test_a_mapping_beats_a_column_of_our_name(clean):
    frame = LOG.assign(paid=LOG.reward, reward=9)
    assert facts(problem := load_problem(frame, columns={"reward": "paid"})) == facts(clean)
    assert "column reward" in problem.notes[0]
    swap = {"state": "action", "action": "state"}
    assert facts(load_problem(LOG.rename(columns=swap), columns=swap)) == facts(clean)
    places = {name: place for place, name in enumerate(LOG)}
    assert facts(load_problem(pd.DataFrame(LOG.values), columns=places)) == facts(clean)


@pytest.mark.parametrize(
    ("frame", "columns", "message"),
    [
        (LOG.rename(columns=THEIRS), {}, "no column state, action"),
        (LOG.rename(columns={"next_state": "s2"}), {}, "s2"),
        (LOG.rename(columns={"terminated": "done"}), {}, "{terminated: done}"),
        (LOG.assign(weight=1), {}, "weight"),
        (LOG.assign(image=[np.eye(9)] * 3), {}, "image"),
        (LOG.assign(lasted=pd.Timedelta(days=1)), {}, "lasted"),
        (LOG.assign(x=[1, None, 1]), {"state": ["state", "x"]}, "row 1: state"),
        (LOG.assign(x=1), {"reward": ["reward", "x"]}, "reward"),
        (LOG, {"terminated": "done"}, "no column done"),
        (LOG, {"obs": "state"}, "'obs'"),
        (LOG, {"terminated": "done", "truncated": "Done"}, "two meanings"),
        (LOG.assign(reward=[0, np.nan, 0]), {}, "DataFrame, row 1: reward is empty"),
        (LOG[:0], {}, "no rows"),
        (pd.DataFrame(), {}, "is empty"),
        (pd.concat([LOG, LOG.reward], axis=1), {}, "reward"),
        (LOG.state, {}, "Series"),
    ],
)
def test_a_refusal_names_its_cause(frame, columns, message):
    with pytest.raises(InputError, match=message):
        load_problem(frame, columns=columns)


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"state,action", None])
def test_a_damaged_or_missing_file_is_refused(tmp_path, suffix, damage):
    WRITERS[suffix](LOG, path := tmp_path / f"log.{suffix}")
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(InputError, match=f"cannot read {path}"):
        load_problem(path)


def test_parquet_names_its_extra(tmp_path, monkeypatch):
    LOG.to_parquet(path := tmp_path / "log.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="the extra `parquet`"):
        load_problem(path)


@pytest.mark.parametrize("name", ["data.h5", "data.hdf5", "data.npz"])
def test_hdf5_is_refused_as_a_format_that_is_not_read(cli, name):
    Path(name).write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(100))
    for words in (["--problem", name], [name, "--problem", "baird"], [name, "--discount", 0.9]):
        assert "format" in cli("check", *words, code=2).err


@pytest.mark.slow
def test_a_check_without_a_table_does_not_wait_for_pandas():
    code = """
import sys, stablerep, stablerep.cli
stablerep.check([1, 2], problem=stablerep.load_problem("kolter"))
print("pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        (lambda s: (np.int64(s), 1), "category"),
        (lambda s: pd.Timestamp("2020") + pd.Timedelta(hours=24 * s + (s > 1)), "datetime64[s]"),
    ],
)
def test_a_state_is_spelt_alike_in_both_of_its_columns(clean, label, kind):
    states = {name: LOG[name].map(label) for name in ("state", "next_state")}
    assert facts(load_problem(LOG.assign(**states).astype({"state": kind})))[1:] == facts(clean)[1:]


def test_an_index_may_repeat_a_name_or_a_column(clean):
    index = pd.MultiIndex.from_arrays([LOG.state] * 3, names=["run", "run", "State"])
    assert facts(load_problem(LOG.set_axis(index), ignore="run")) == facts(clean)


def test_a_frame_in_place_of_a_policy_file_is_refused():
    with pytest.raises(InputError, match=r"problem\.target\.file is a DataFrame"):
        load_problem(LOG, target={"file": LOG})


def test_a_missing_parquet_file_is_called_missing(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_problem(tmp_path / "log.parquet")


@pytest.mark.slow
def test_excel_names_its_extra(tmp_path, monkeypatch):
    LOG.to_excel(path := tmp_path / "log.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="`excel`"):
        load_problem(path)


def test_a_workbook_may_have_a_title_and_other_sheets_but_only_one_log(tmp_path, clean):
    def save(other):
        with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
            other.to_excel(book, sheet_name="first")
            pd.DataFrame([["Trial 7"]]).to_excel(book, sheet_name="log", index=False, header=False)
            LOG.to_excel(book, sheet_name="log", startrow=2, startcol=1, index=False)
        return tmp_path / "log.xlsx"

    assert facts(load_problem(save(pd.DataFrame({"about": ["me"]})))) == facts(clean)
    with pytest.raises(InputError, match="first"):
        load_problem(save(LOG))


@pytest.mark.parametrize("line", ['{"state": 0', "[1, 2]"])
def test_a_bad_line_of_json_is_named(tmp_path, line):
    (path := tmp_path / "log.jsonl").write_text(LOG.to_json(orient="records", lines=True) + line)
    with pytest.raises(InputError, match="line 4"):
        load_problem(path)


@pytest.mark.parametrize("name", ["log.xlsx", "model.mat"])
@pytest.mark.parametrize("content", [b"", b"state,action" * 20])
def test_a_file_in_another_format_than_its_name_says_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_problem(tmp_path / name)
