"""The user's own method, in the library and through every stage."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import matplotlib.text
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from stablerep import InputError, check, errors, features, load_problem
from stablerep.benchmark.scores import score_each
from stablerep.cli.results import all_stages
from stablerep.methods.own import own_basis
from stablerep.pipeline import style
from stablerep.usercode import OwnFunction
from tests.support import cases

# Not nested, not orthonormal, and with a repeated column at d = 3.
MINE = """\
import numpy as np


def Basis(problem, d):
    phi = np.random.default_rng(d).normal(size=(len(problem.xi), d)) + 2
    phi[:, 2:3] = 5 * phi[:, :1]
    return phi
"""
OWN = "Mine.py:Basis"
ROOM = "--problem", "map.txt"
QUICK = {
    "exact": ["--d-max", 4],
    "samples": ["--seeds", 2, "--set", "d=2", "--set", "d_max=4", "--set", "transitions=1e12"],
    "td": ["--d-max", 4, "--set", "draws=4", "--set", "sampled={updates: 20, step_size: 0.01}"],
    "control": ["--set", "d=[2, 3]", "--set", "iterations=2"],
}


@pytest.fixture(autouse=True)
def files(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("Mine.py").write_text(MINE)
    Path("map.txt").write_text("S..\n..G\n")


def mine(problem, d):
    exec(MINE, names := {})
    return names["Basis"](problem, d)


def test_exact_judges_each_basis_as_it_was_returned_and_saves_it(cli):
    cli("exact", *ROOM, "--method", OWN, "--method", "SVD", *QUICK["exact"])
    rows, saved = pd.read_csv("outputs/exact.csv"), np.load("outputs/exact.npz")
    assert set(saved) == {"svd", *(f"{OWN}.{d}" for d in range(1, 5))}
    own, problem = rows[rows.method == OWN], load_problem("map.txt")
    assert own["rank"].tolist() == [1, 2, 2, 3]
    assert own.note.iloc[2] == "its 3 columns have rank 2 on the data"
    for row in own.itertuples():
        found = check(phi := mine(problem, row.d), problem=problem)
        assert np.array_equal(saved[f"{OWN}.{row.d}"], phi)
        assert (row.verdict, row.margin) == (found.verdict, pytest.approx(found.margin))
        assert row.td_error == pytest.approx(errors(problem, phi).td_error)


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_the_rounding_of_dependent_columns_does_not_decide_a_verdict(kind):
    for seed in range(20):
        problem, mix = cases.random_problem(seed), np.random.default_rng(seed).normal(size=(2, 4))
        phi = cases.random_features(seed, problem, 2) @ mix
        basis = own_basis(OwnFunction("f", lambda *_, phi=phi: phi.astype(kind)), problem, 4, 0)
        (row,) = score_each(problem, basis, [4])
        assert (row["rank"], row["verdict"]) == (2, check(phi, problem=problem).verdict)


def test_bairds_features_stay_unstable_since_nothing_whitens_them(cli):
    Path("b.py").write_text("def f(problem, d):\n    return problem.example.features[:, -d:]\n")
    cli("exact", "--problem", "baird", "--method", "b.py:f")
    baird = load_problem("baird")
    found = check(baird.example.features[:, -7:], problem=baird)
    assert (found.verdict, found.whitened_verdict) == ("unstable", "stable")
    assert pd.read_csv("outputs/exact.csv").verdict.iloc[-1] == "unstable"


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["td", "q-learning"])
def test_td_runs_each_basis_and_dependent_columns_do_not_stall_it(cli, algorithm):
    cli("td", *ROOM, "--method", OWN, *QUICK["td"], "--algorithm", algorithm)
    rows, problem = pd.read_csv("outputs/td.csv"), load_problem("map.txt")
    assert (rows["update"] == "sampled").sum() == 4
    for row in rows[rows["update"] == "expected"].itertuples():
        found = check(mine(problem, row.d), problem=problem, algorithm=algorithm)
        assert (row.verdict, row.rank) == (found.finding.verdict, found.rank)
        if algorithm == "td":
            assert row.margin == pytest.approx(found.margin)
            assert row.outcome == {"stable": "converged", "unstable": "diverged"}[row.verdict]


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["samples", "control"])
def test_a_function_that_returns_a_built_in_basis_gets_its_rows(cli, stage):
    text = "import stablerep\ndef f(problem, d): return stablerep.features(problem, 'bebf', d)"
    Path("same.py").write_text(text)
    Path("map.txt").write_text("S...\n.#..\n...G\n")
    cli(stage, *ROOM, "--method", "same.py:f", "--method", "bebf", *QUICK[stage])
    for table in Path("outputs").glob("*.csv"):
        rows = pd.read_csv(table).drop(columns="note", errors="ignore").set_index("method")
        own, built_in = (rows.loc[name].reset_index(drop=True) for name in ("same.py:f", "bebf"))
        pd.testing.assert_frame_equal(own, built_in, atol=1e-9)


def test_the_library_takes_the_function_or_its_name(cli):
    problem = load_problem("map.txt")
    assert np.array_equal(features(problem, OWN, 2), mine(problem, 2))
    with pytest.warns(UserWarning, match="mine has rank 2 at d = 3"):
        assert np.array_equal(features(problem, mine, 3), mine(problem, 3))
    with pytest.warns(UserWarning, match="rank 1 at d = 2: it returned no more"):
        assert features(problem, lambda p, d: p.reward > 0, 2).shape == (24, 1)
    table = features(problem, lambda p, d: scipy.sparse.eye_array(p.size, d), 2)
    assert np.array_equal(table, np.eye(24, 2))
    cli("features", "phi.npz", *ROOM, "--method", OWN, "-d", 2)
    assert np.array_equal(np.load("phi.npz")["phi"], mine(problem, 2))


def test_a_function_cannot_change_the_problem():
    def careless(problem, d, factor):
        problem.transitions.data *= factor
        problem.xi[:] = 1
        return np.eye(problem.size, d)

    problem, fresh = cases.random_problem(0), cases.random_problem(0)
    features(problem, partial(careless, factor=0), 2)
    assert np.array_equal(
        cases.plain_matrix(problem, np.eye(12)), cases.plain_matrix(fresh, np.eye(12))
    )
    with pytest.raises(InputError, match=r"line \d+: problem.transitions.data \*= factor"):
        features(problem, partial(careless, factor="x"), 2)


@pytest.mark.parametrize("stage", QUICK)
@pytest.mark.parametrize(
    ("body", "cause", "line"),
    [
        ("return np.ones((d, 24))", "has shape (", "line 2: def f(problem, d):"),
        ("return np.ones((24, d + 1))", "or fewer columns", "line 2: def f(problem, d):"),
        ("return np.full((24, d), np.nan)", "nan at row 0", "line 2: def f(problem, d):"),
        ("return np.ones((24, d)) * 1j", "complex", "line 2: def f(problem, d):"),
        ("pass", "returned None", "line 2: def f(problem, d):"),
        ("return np.linalg.inv([[0]])", "LinAlgError", "line 3: return np.linalg.inv([[0]])"),
        ("raise SystemExit", "SystemExit", "line 3: raise SystemExit"),
    ],
)
def test_a_fault_names_the_method_and_the_users_line(cli, stage, body, cause, line):
    Path("bad.py").write_text(f"import numpy as np\ndef f(problem, d):\n    {body}\n")
    Path("s.yaml").write_text("methods: [bebf, bad.py:f]")
    said = cli(stage, "s.yaml", *ROOM, *QUICK[stage], "--quiet", code=2).err
    assert [part for part in ("bad.py:f failed at d =", cause, line) if part not in said] == []
    assert list(Path("outputs").glob("*.csv")) == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Mine.py:basis", "", "no function 'basis'. Did you mean 'Basis'?"),
        ("Mine.py", "", "as FILE.py:FUNCTION"),
        ("absent.py:f", "", "No such file"),
        ("absent.module:f", "", "No module named 'absent'"),
        ("=1+1.py:f", "", "Write './=1+1.py:f'"),
        ("bad.py:f", "\ndef f(:\n", "bad.py, line 2: def f(:"),
        ("bad.py:f", "import absent\n", "bad.py, line 1: import absent"),
        ("bad.py:f", "def f(problem): ...\n", "takes 1 positional argument but 2 were given"),
    ],
)
def test_a_method_that_cannot_be_loaded_or_called_says_why(cli, name, text, message):
    Path("bad.py").write_text(text)
    assert message in cli("exact", *ROOM, f"--method={name}", code=2).err


@pytest.mark.slow
@pytest.mark.parametrize("name", [OWN, "own_package.methods:Basis"])
def test_the_cache_notices_an_edit(cli, name):
    Path("own_package").mkdir()
    Path("own_package/__init__.py").touch()
    Path("own_package/base.py").write_text("import numpy as np")
    file = Path("Mine.py" if name == OWN else "own_package/methods.py")
    file.write_text(MINE if name == OWN else MINE.replace("import numpy as", "from .base import"))
    command = "exact", *ROOM, "--method", name, "--method", "svd", "--d-max", 1
    cli(*command)
    before = np.load("outputs/exact.npz")[f"{name}.1"]
    assert "reused 1 of 2" in cli(*command).err  # the built-in method alone
    file.write_text(file.read_text().replace("+ 2", "+ 3"))
    assert "reused 1 of 2" in cli(*command).err
    assert np.load("outputs/exact.npz")[f"{name}.1"] == pytest.approx(before + 1)


def test_an_edit_to_anything_that_a_method_reads_is_noticed(cli):
    Path("reads.py").write_text(
        "import numpy as np\nf = lambda p, d: np.full(p.size, float(open('size.txt').read()))"
    )
    for size in (1, 2):
        Path("size.txt").write_text(str(size))
        cli("exact", *ROOM, "--method", "reads.py:f", "--d-max", 1)
        assert (np.load("outputs/exact.npz")["reads.py:f.1"] == size).all()


@pytest.mark.slow
@pytest.mark.parametrize(("edited", "reused"), [(False, True), (True, False)])
def test_an_interrupted_run_resumes_unless_a_helper_has_changed(cli, edited, reused):
    Path("shift.py").write_text("BY = 1")
    stop = "def stop(p, d):\n    open('go')\n    return Basis(p, d)\n"
    stop = stop.replace("open('go')", "os.path.exists('go') or os.kill(os.getpid(), 9)")
    Path("Mine.py").write_text(f"import os, shift\n{MINE}\n{stop}")
    words = "exact", *ROOM, "--method", OWN, "--method", "Mine.py:stop", "--jobs", "1", "--d-max=1"
    run = partial(subprocess.run, [sys.executable, "-m", "stablerep", *words], capture_output=True)
    assert run().returncode == -9
    Path("go").touch()
    Path("shift.py").write_text("BY = 12" if edited else "BY = 1")
    assert (b"reused 1 of 2" in run(check=True).stderr) == reused
    assert b"reused" not in run(check=True).stderr


def test_a_parameter_named_rng_gets_the_seed(cli, rooms):
    Path("drawn.py").write_text("def f(p, d, rng): return rng.normal(size=(p.size, d))")
    cli("exact", "--method", "drawn.py:f", "--d-max", 2, "--set", "seed=5")
    found = [features(rooms, "drawn.py:f", 2, seed=seed) for seed in (5, 5, 6)]
    assert np.array_equal(np.load("outputs/exact.npz")["drawn.py:f.2"], found[0])
    assert np.array_equal(found[0], found[1])
    assert not np.array_equal(found[0], found[2])


def test_a_path_follows_its_spec_and_a_flag_the_working_folder(cli):
    Path("study").mkdir()
    Path("study/Mine.py").write_text("from own_helper import fill\nBasis = lambda p, d: fill(24)")
    Path("study/own_helper.py").write_text("from numpy import ones as fill")
    Path("study/s.yaml").write_text(f"methods: [{OWN}]\nd_max: 1\nsweep: {{seed: [0]}}")
    cli("exact", "study/s.yaml", *ROOM)
    assert (np.load("outputs/exact-1/exact.npz")[f"{OWN}.1"] == 1).all()
    cli("exact", "study/s.yaml", *ROOM, "--method", OWN)
    assert (np.load("outputs/exact-1/exact.npz")[f"{OWN}.1"] != 1).all()


@pytest.mark.slow
def test_any_name_is_drawn_and_reported_as_text_without_its_file(cli):
    name = '_a,"b" $x^$ <i>|.py:Basis'
    Path("Mine.py").rename(file := Path(name.removesuffix(":Basis")))
    for stage, flags in QUICK.items():
        cli(stage, *ROOM, "--method", name, *flags)
        assert set(pd.read_csv(f"outputs/{stage}.csv").method) == {name}
    cli("control", "--method", name, *QUICK["control"])  # the report is about four rooms
    assert json.loads(Path("outputs/exact.json").read_text())["spec"]["methods"] == [name]
    file.unlink()
    for stage in (all_stages()[key] for key in QUICK):
        for key, plot in stage.plots.items():
            if not (plot.spec or plot.swept or key == "figure1"):
                with style.house_style():
                    figure = plot.draw(stage.load(Path("outputs")))
                    figure.draw_without_rendering()
                texts = figure.findobj(matplotlib.text.Text)
                assert any(name in text.get_text() for text in texts), key
    cli("report")
    assert r'\_a,"b" \$x^\$ \<i\>\|.py:Basis' in Path("outputs/studies.md").read_text()


@pytest.mark.parametrize("name", ["m{}.py:f", "recipe{}", "{}/" + "folder/" * 9 + "m.py:f"])
def test_each_own_method_has_a_look_and_a_label_of_its_own(name):
    names = [name.format(k) for k in range(42)]
    with style.house_style():
        looks = [(look["color"], look["marker"].get_marker()) for look in map(style.look, names)]
        assert len(set(looks)) == len({*map(style.label, names)}) == len(names)
    for k in range(2):  # the colour, then the marker
        assert len({look[k] for look in looks[:6]}) == 6
        assert not {look[k] for look in looks} & {look[k] for look in style.LOOKS.values()}


@pytest.mark.slow
def test_own_methods_keep_their_looks_from_one_figure_to_the_next(cli, monkeypatch):
    names = [f"Mine.py:f{k}" for k in range(5)]
    Path("Mine.py").write_text(f"{MINE}\nf0 = f1 = f2 = f3 = f4 = Basis")
    for stage, order in (("exact", names), ("samples", names[::-1])):
        cli(stage, *ROOM, *(f"--method={name}" for name in order), *QUICK[stage])
    figures = {}

    def writer(figure, path, *_):
        lines = (line for axes in figure.axes for line in axes.lines if line.get_label() in names)
        figures[path.stem] = {line.get_label(): line.get_color() for line in lines}
        return ""

    monkeypatch.setattr("stablerep.pipeline.gallery.writer", writer)
    cli("plot")
    assert figures["figure2"] == figures["figure3"]
    assert len({*figures["figure2"].values()}) == 5


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["map.txt", "baird"])
def test_td_draws_a_method_even_if_it_has_no_sampled_run(cli, problem):
    keys = "--set", "sampled.updates=1", "--set", "example.updates=10", "--d-max", 2
    assert "raise sampled.updates" in cli("td", "--problem", problem, "--method", OWN, *keys).err
    stage = all_stages()["td"]
    figure = stage.plots["td"].draw(stage.load(Path("outputs")))
    assert sum(OWN in line.get_label() for line in figure.axes[0].lines) == 2


def test_td_says_that_it_skips_features_that_are_zero(cli):
    Path("zero.py").write_text("def f(problem, d): return 0 * problem.xi")
    said = cli("td", *ROOM, "--method", "zero.py:f", "--method", OWN, *QUICK["td"]).err
    assert "every feature of zero.py:f is zero" in said


def test_samples_says_why_a_method_that_reads_the_map_fails(cli):
    Path("rows.py").write_text("def f(problem, d): return problem.layout.cells[:, 0].repeat(4)")
    command = "samples", *ROOM, "--method", "rows.py:f", *QUICK["samples"]
    assert "set known_policy to true" in cli(*command, code=2).err
    cli(*command, "--set", "known_policy=true")


@pytest.mark.slow
def test_a_dask_worker_needs_no_file_and_says_what_it_cannot_load(cli, tmp_path, monkeypatch):
    from distributed import LocalCluster

    # As a library that is installed here, and not on the worker.
    Path("site").mkdir()
    Path("site/own_library.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "site")
    Path("needy.py").write_text(f"import own_library\n{MINE}")
    Path("Mine.py").write_text(
        f"{MINE}\nimport pathlib\npathlib.Path(__file__).unlink(missing_ok=True)"
    )
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        words = "worker", cluster.scheduler_address, "--no-nanny", "--no-dashboard"
        flags = *ROOM, "--d-max", 2, "--scheduler", cluster.scheduler_address
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1"]
        with subprocess.Popen(command) as worker:
            try:
                while worker.poll() is None and not cluster.scheduler.running:
                    time.sleep(0.05)
                cli("exact", "--method", OWN, *flags)
                said = cli("exact", "--method", "needy.py:Basis", *flags, code=2).err
            finally:
                worker.kill()
    assert np.array_equal(
        np.load("outputs/exact.npz")[f"{OWN}.2"], mine(load_problem("map.txt"), 2)
    )
    assert "a worker cannot load needy.py:Basis: ModuleNotFoundError" in said
    assert "line 1: import own_library" in said


def test_a_function_with_the_wrong_arguments_is_shown():
    def basis(problem): ...

    with pytest.raises(
        InputError, match=r"takes 1 positional(.|\n)*line \d+: def basis\(problem\)"
    ):
        features(load_problem("baird"), basis, 1)


@pytest.mark.parametrize("known", [False, True])
def test_samples_warns_of_a_method_that_reads_the_policy(cli, known):
    Path("reads.py").write_text("def basis(problem, d):\n    return problem.policy.ravel()\n")
    keys = "d=1", "d_max_transitions=null", "transitions=1000", f"known_policy={known}"
    flags = [word for key in keys for word in ("--set", key)]
    done = cli("samples", "--method", "reads.py:basis", "--seeds", 1, *flags)
    assert ("known_policy" in done.err) != known
    assert (pd.read_csv("outputs/samples.csv").subspace_error.item() < 1e-9) == known
