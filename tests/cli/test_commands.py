"""The commands, as a user runs them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stablerep
from stablerep.linalg import lanczos
from tests.support import maps

QUICK_SGD = "--seeds", 2, "--set", "steps=200", "--set", "records=2"
FEW_FORMATS = "--set", "formats=png", "--set", "dpi=40"


@pytest.mark.slow
def test_help_loads_neither_scipy_nor_matplotlib():
    command = [sys.executable, "-X", "importtime", "-m", "stablerep", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "exact" in done.stdout
    assert "typer" in done.stderr
    assert [name for name in ("numpy", "scipy", "matplotlib") if name in done.stderr] == []


def test_help_leads_with_the_paper(cli):
    said = cli("--help").out
    places = [said.index(f"│ {name} ") for name in ("reproduce", "check", "survey")]
    assert places == sorted(places)


@pytest.mark.slow
def test_reproduce_runs_its_list_from_the_shipped_specs_and_resumes(cli, monkeypatch):
    monkeypatch.setattr("stablerep.cli.results.FIGURES", ["exact exact"])
    monkeypatch.setattr("stablerep.cli.results.READINGS", [])
    cli("reproduce")
    assert Path("outputs/figures/figure2.pdf").exists()
    assert not Path("outputs/report.md").exists()
    assert "reused 8 of 8" in cli("reproduce", "--report").err
    assert "figure2.png" in Path("outputs/report.md").read_text()


def test_every_public_name_loads():
    assert [getattr(stablerep, name).__name__ for name in stablerep.__all__] == stablerep.__all__


@pytest.mark.slow
def test_exact_writes_what_its_rows_describe(cli, rooms):
    done = cli("exact", "--d-max", 33)
    assert "pvf needs a reversible chain" in done.err
    assert "exact.csv" in done.out
    rows, arrays = pd.read_csv("outputs/exact.csv"), np.load("outputs/exact.npz")
    assert list(arrays) == rows.method.unique().tolist()
    for row in rows.query("d in (7, 32)").itertuples():
        found = stablerep.check(arrays[row.method][:, : row.rank], problem=rooms)
        assert (found.verdict, found.margin) == (row.verdict, pytest.approx(row.margin, rel=1e-6))
    assert rows.dropna(subset="note")[["method", "d", "rank"]].to_numpy().tolist() == [
        ["schur", 32, 31]
    ]


def test_a_named_method_that_is_not_defined_is_an_error(cli):
    assert "reversible" in cli("exact", "--method", "pvf", "--method", "svd", code=2).err


def test_d_past_n_and_a_zero_discount(cli):
    Path("map.txt").write_text("S.G")
    done = cli("exact", "--problem", "map.txt", "--d-max", 99, "--set", "problem.discount=0")
    rows = pd.read_csv("outputs/exact.csv")
    assert "12 pairs: stopping there" in done.err
    assert rows.d.max() == 12
    assert set(rows.verdict) == {"stable"}


def test_a_solver_that_gives_up_loses_no_other_result(cli, monkeypatch):
    monkeypatch.setattr(lanczos, "_budget", lambda size, width: 5)
    done = cli("exact", "--d-max", 2, "--set", "solver=sparse")
    rows = pd.read_csv("outputs/exact.csv").set_index(["method", "d"])
    assert "laplacian: Lanczos did not converge" in done.err
    assert "did not converge" in rows.note["laplacian", 2]
    assert (rows.verdict["laplacian", 2], rows.verdict["krylov", 1]) == ("undecided", "stable")


def test_a_failed_write_leaves_the_earlier_artifacts_whole(cli, monkeypatch):
    cli("exact", "--d-max", 2)
    before = {path: path.read_bytes() for path in Path("outputs").glob("*.*") if path.is_file()}

    def full_disk(stream, **arrays):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    assert "No space" in cli("exact", "--d-max", 3, code=1).err
    assert {
        path: path.read_bytes() for path in Path("outputs").glob("*.*") if path.is_file()
    } == before


@pytest.mark.slow
def test_a_run_that_diverges_is_a_result(cli):
    done = cli("sgd", *QUICK_SGD, "--set", "recipes.schur.step_size=1e4")
    last = pd.read_csv("outputs/sgd.csv").query("step == 200").set_index("method")
    assert set(last.note["schur"]) == {"training diverged"}
    assert last.invariance_error["krylov"].notna().all()
    assert np.load("outputs/sgd.npz")["schur"].shape == (2, 416, 21)
    assert "0 of 2" in done.out
    assert "figure4" in cli("plot", *FEW_FORMATS).out


def test_with_the_policy_known_enough_samples_leave_no_error(cli):
    settings = "transitions=1e8", "d_max_transitions=null", "known_policy=true"
    cli("samples", "--seeds", 1, *(word for s in settings for word in ("--set", s)))
    assert pd.read_csv("outputs/samples.csv").subspace_error.max() < 1e-6


def test_sampling_error_falls_as_the_root_of_the_transitions(cli):
    flags = "--set", "transitions=[1e8, 1e12]", "--set", "d_max_transitions=null"
    cli("samples", "--seeds", 3, "--method", "orthogonal-krylov", *flags)
    early, late = pd.read_csv("outputs/samples.csv").groupby("transitions").subspace_error.median()
    assert 30 < early / late < 300


@pytest.mark.slow
def test_plot_draws_what_it_can_and_names_the_rest(cli):
    assert "exact" in cli("plot", code=2).err
    cli("exact", "--d-max", 3, "--method", "schur")
    done = cli("plot")
    first = {path.name: path.read_bytes() for path in Path("outputs/figures").iterdir()}
    assert set(first) == {
        f"{n}.{e}" for n in ("figure1", "figure2", "errors") for e in ("png", "pdf")
    }
    assert "`stablerep samples`" in done.err
    assert len(done.err.splitlines()) == 1
    cli("plot")
    assert {path.name: path.read_bytes() for path in Path("outputs/figures").iterdir()} == first
    assert b"CreationDate" not in first["figure1.pdf"]


@pytest.mark.slow
def test_a_users_labels_stay_text_through_every_stage(cli):
    rows = ["=1+1,$x_1,1,$\\bad{$", "$\\bad{$,$x_1,0,=1+1", "=1+1,@b,0,=1+1"]
    Path("$a_$.csv").write_text("\n".join(["state,action,reward,next_state", *rows]))
    source = "--problem", "$a_$.csv"
    cli("exact", *source)
    cli("samples", *source, "--seeds", 2, "--set", "transitions=100")
    cli("sgd", *source, *QUICK_SGD)
    cli("td", *source, "--set", "sampled.updates=50")
    assert "figure1, figure2, errors, figure3, figure4, td" in cli("plot", *FEW_FORMATS).out
    cli("report")
    assert r"\$a\_\$.csv" in Path("outputs/report.md").read_text()
    for table in Path("outputs").glob("*.csv"):
        cells = pd.read_csv(table, dtype=str).fillna("").to_numpy().ravel()
        assert not any(cell.startswith(("=", "@", "+")) for cell in cells)
    cli("features", *source, "--method", "schur", "-d", 1, "phi.npz")
    assert np.load("phi.npz")["state"].tolist() == ["$\\bad{$"] * 2 + ["=1+1"] * 2
    assert np.load("phi.npz")["action"].tolist() == ["$x_1", "@b"] * 2


@pytest.mark.slow
def test_a_sweep_runs_each_point_and_is_drawn(cli):
    Path("map.txt").write_text(maps.open_grid(3))
    cli(
        "exact",
        "--problem",
        "map.txt",
        "--d-max",
        3,
        "--set",
        "sweep={problem.discount: [0.5, 0.75]}",
    )
    margins = [
        pd.read_csv(f"outputs/exact-{k}/exact.csv").query("method == 'schur'").margin.min()
        for k in (1, 2)
    ]
    assert margins == pytest.approx([0.5, 0.25])
    assert "sweep" in cli("plot", *FEW_FORMATS).out


def test_a_newer_format_is_refused(cli):
    cli("exact", "--d-max", 1)
    record = Path("outputs/exact.json")
    record.write_text(record.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "Upgrade" in cli("plot", code=2).err


@pytest.mark.parametrize(("discount", "code"), [(0.8, 0), (0.99, 3), (15 / 17, 4)])
def test_the_exit_code_of_check_is_the_verdict(cli, discount, code):
    found = cli("check", "--problem", "baird", "--discount", discount, "--json", code=code).json
    assert found["critical_discount"] == pytest.approx(15 / 17)
    assert cli(
        "check", "--problem", "baird", "--discount", discount, "--algorithm", "fqe"
    ).out.startswith("Fitted Q")


@pytest.mark.slow
def test_export_check_repair_check(cli):
    source = "--problem", "four-rooms"
    assert "TD error" in cli("features", "--method", "successor-svd", "-d", 10, "phi.npz").out
    said = cli("check", "phi.npz", *source, "--plot", "spectrum.png", code=3).out
    assert all(word in said for word in ("span", "state (", "repair", "TD error", "not Adam"))
    assert Path("spectrum.png").read_bytes().startswith(b"\x89PNG")
    assert "Extended" in cli("repair", "phi.npz", "fixed.npz", *source).out
    assert cli("check", "fixed.npz", *source, "--json").json["rank"] > 10


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "phi.npy"], "--problem"),
        (["check", "batch.npz"], "--discount"),
        (["check", "done.npz", "--discount", 0.9], "`terminated`"),
        (["check", "phi.npy", "--problem", "four-rooms"], "416 pairs"),
        (["check", "--problem", "four-rooms"], "no features of its own"),
        (["check", "absent.npy", "--problem", "baird"], "cannot read absent.npy"),
        (["repair", "batch.npz", "batch.npz", "--discount", 0.9], "also an input"),
        (["features", "--method", "shur", "-d", 2, "o.npz"], "'schur'"),
        (["exact", "--problem", "four_rooms"], "'four-rooms'"),
        (["exact", "--out", "phi.npy"], "a file is in the way"),
    ],
)
def test_a_mistake_gets_exit_code_2_and_a_remedy(cli, words, message):
    ones = np.ones((3, 1))
    np.save("phi.npy", ones)
    np.savez("batch.npz", phi=ones, next_phi=ones)
    np.savez("done.npz", phi=ones, next_phi=ones, done=ones)
    assert message in cli(*words, code=2).err


def test_a_step_in_d_gives_those_rows_of_the_whole_sweep(cli):
    shared = "exact", "--d-max", 8, "--method", "svd", "--method", "krylov"
    cli(*shared, "--out", "whole")
    assert "3 of 3" in cli(*shared, "--set", "d_step=3").out
    wanted = pd.read_csv("whole/exact.csv").query("d in (2, 5, 8)").reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv("outputs/exact.csv"), wanted)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        "exact --problem maze --set problem.options.size=400 --d-max 4000",
        "survey --problem maze --set problem.options.size=400 --set d=4000",
        "features --problem maze --set problem.options.size=400 --method svd -d 4000 phi.npz",
        "exact --problem garnet --set problem.options={states:_1e6,actions:_5,branching:_50}",
    ],
)
def test_a_size_past_a_limit_is_refused_before_any_planning(cli, monkeypatch, words):
    monkeypatch.delattr("stablerep.problems.planning.optimal_actions")
    assert "past the limit" in cli(*(word.replace("_", " ") for word in words.split()), code=2).err
