"""No input or earlier result is overwritten, no signal is scored, and no edited code is served."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import stablerep

COMMAND = [sys.executable, "-m", "stablerep"]
EXACT = "exact", "--problem", "baird", "--method", "schur", "--d-max"
SURVEY = "survey", "--set", "d=1", "--set", "transitions=", "--method"
LOG = "state,action,reward,next_state\na,go,1,b\nb,go,0,a\n"
DASK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def files(folder):
    paths = (own for own in Path(folder).rglob("*") if ".cache" not in own.parts)
    return {own.relative_to(folder): own.read_bytes() for own in paths if own.is_file()}


def until(condition):
    for _ in range(6_000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


@pytest.mark.parametrize("listed", [False, True])
def test_an_input_in_the_output_folder_is_refused(cli, listed):
    cli(*EXACT, 1, "--out", "out" if listed else "other")
    Path("out").mkdir(exist_ok=True)
    Path("out/exact.csv").write_text(LOG)
    Path("out/survey.csv").write_text(LOG)
    before = files("out")
    assert "input" in cli("exact", "--problem", "out/exact.csv", "--out", "out", code=2).err
    assert "input" in cli(*SURVEY, "svd", "--problem", "out/survey.csv", "--out", "out", code=2).err
    assert files("out") == before


@pytest.mark.parametrize("name", ["survey.md", "survey.json", "survey.pairs.csv", "exact.npz"])
def test_a_file_that_no_record_lists_is_refused_before_any_work(cli, name):
    Path(name).write_text("my notes")
    words = (*EXACT, 1) if "exact" in name else (*SURVEY, "svd", "--problem", "baird")
    assert name in cli(*words, "--out", ".", code=2).err
    assert files(".") == {Path(name): b"my notes"}
    assert not [*Path().rglob("*.pkl")]


@pytest.mark.parametrize("change", ["none", "settings", "edit"])
def test_other_results_move_aside_whole_and_are_not_found_there(cli, change):
    cli(*EXACT, 2)
    if change == "edit":
        Path("outputs/exact.raw.csv").write_text("my notes")
    before = files("outputs")
    said = cli(*EXACT, 3 if change == "settings" else 2).err
    assert said.count(".previous") == (change != "none")
    assert files("outputs/.previous/exact-1") == (before if change != "none" else {})
    Path("outputs/exact.csv").unlink()
    assert "no artifacts" in cli("plot", code=2).err


def test_a_shorter_sweep_moves_every_run_of_the_longer_one(cli):
    cli(*EXACT, 1, "--set", "sweep={seed: [1, 2, 3]}")
    before = files("outputs")
    cli(*EXACT, 1, "--set", "sweep={seed: [1]}")
    assert files("outputs/.previous/exact-1") == before
    assert not files("outputs/exact-3")


@pytest.mark.slow
def test_a_report_or_a_figure_of_the_users_is_kept(cli):
    cli(*EXACT, 1)
    Path("outputs/figures").mkdir()
    for name in ("report.md", "figures/figure2.png"):
        Path("outputs", name).write_text("mine")
    for dpi in (30, 31):
        cli("plot", "--set", f"dpi={dpi}", "--set", "formats=png")
    cli("report")
    assert [*files("outputs/.previous").values()] == [b"mine"] * 2


SLOW = """\
import os, pathlib, time


def learn(data, d, rng):
    pathlib.Path(f"started-{os.getpid()}-{rng.integers(10**9)}").touch()
    phi = rng.normal(size=(data.size, d))
    try:
        while os.path.exists("hold") and len(list(pathlib.Path().glob("started-*"))) > 2:
            time.sleep(0.01)
    except BaseException:  # as a careless training loop does
        phi *= 0
    yield 1, phi
"""


@pytest.mark.slow
@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_after_a_signal_no_process_is_left_and_a_rerun_gives_the_same_bytes(cli, number, jobs):
    Path("slow.py").write_text(SLOW)
    Path("s.yaml").write_text(
        "problems: {baird: }\nmethods: []\nlearners: slow.py:learn\nd: 2\ntransitions: 99\nseeds: 6"
    )
    Path("hold").touch()
    words = [*COMMAND, "survey", "s.yaml", "--jobs", jobs]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        until(lambda: len([*Path().glob("started-*")]) > 2 and any(Path().rglob("*.pkl")))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
    assert process.returncode == (-9 if number == signal.SIGKILL else 128 + number)
    assert bool(children) == (jobs == "2")
    until(lambda: all(not c.is_running() or c.status() == "zombie" for c in children))
    assert not files("outputs")
    Path("hold").unlink()
    assert "reused" in cli("survey", "s.yaml").err
    cli("survey", "s.yaml", "--out", "whole")
    assert files("outputs") == files("whole")


READS = """\
import os

import numpy as np

import early

SIZE = float(open(os.path.join(os.path.dirname(__file__), "size.txt")).read())


def first(problem, d):
    import late

    return np.full(problem.size, SIZE * early.BY * late.BY)


def stop(problem, d):
    os.path.exists("go") or os.kill(os.getpid(), 2)
    return first(problem, d)
"""
EDITS = {"early.py": "BY = {}", "late.py": "BY = {}", "size.txt": "{}"}
OWN = "exact", "--problem", "baird", "--d-max", "1", "--method", "reads.py:first"


def write_all():
    Path("reads.py").write_text(READS)
    for name, text in EDITS.items():
        Path(name).write_text(text.format(1))


def found():
    return np.load("outputs/exact.npz")["reads.py:first.1"].max()


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_resuming_after_an_edit_gives_the_fresh_result(cli, name):
    write_all()
    words = *OWN, "--method", "reads.py:stop", "--jobs", "1"
    assert subprocess.run([*COMMAND, *words]).returncode == 130
    assert len([*Path().rglob("*.pkl")]) == 1
    Path("go").touch()
    Path(name).write_text(EDITS[name].format(2))
    assert "reused" not in cli(*words).err
    assert found() == 2


@pytest.mark.slow
def test_resuming_after_a_new_checkpoint_gives_the_fresh_result(cli):
    write_all()
    Path("reads.py").write_text(READS.replace("SIZE * ", "len(os.listdir('saved')) * "))
    Path("saved/1").mkdir(parents=True)
    words = *OWN, "--method", "reads.py:stop", "--jobs", "1"
    assert subprocess.run([*COMMAND, *words]).returncode == 130
    Path("go").touch()
    Path("saved/2").touch()
    cli(*words)
    assert found() == 2


def test_a_file_that_appears_during_a_run_is_kept(cli):
    writing = "open('outputs/exact.csv', 'w').write('mine')"
    Path("writes.py").write_text(f"def f(problem, d):\n    return problem.xi * {writing}")
    cli(*OWN[:-1], "writes.py:f", "--jobs", "1")
    assert Path("outputs/.previous/exact-1/exact.csv").read_text() == "mine"


@pytest.mark.slow
def test_a_standing_dask_worker_runs_the_code_as_it_is_now(cli):
    from distributed import LocalCluster

    write_all()
    with LocalCluster(n_workers=1, threads_per_worker=2, **DASK) as cluster:
        for count, name in enumerate([None, *EDITS]):
            if name:
                Path(name).write_text(EDITS[name].format(2))
            cli(*OWN, "--scheduler", cluster.scheduler_address)
            assert found() == 2**count


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_second_survey_in_one_process_sees_an_edit(cli, jobs):
    write_all()
    keys = {"problems": {"baird": {}}, "methods": "reads.py:first", "d": 1, "transitions": [None]}
    margins = []
    for factor in (1, 2):
        Path("late.py").write_text(f"BY = {factor}")
        keys["problems"] |= {"kolter": {}}
        margins.append(stablerep.survey(**keys, jobs=jobs).runs.margin)
    assert margins[1].tolist() == pytest.approx(4 * margins[0])


@pytest.mark.slow
def test_threads_of_one_worker_do_not_share_the_global_generator(cli):
    from distributed import LocalCluster

    Path("seeds.py").write_text(
        "import time\nimport numpy as np\ndef f(problem, d):\n    np.random.seed(d)\n"
        "    time.sleep(0.05)\n    return np.random.normal(size=(problem.size, d))"
    )
    words = *SURVEY, "seeds.py:f", "--problem", "chain", "--instances", 6
    with LocalCluster(n_workers=1, threads_per_worker=4, **DASK) as cluster:
        cli(*words, "--scheduler", cluster.scheduler_address, "--out", "cluster")
    cli(*words)
    assert files("cluster") == files("outputs")


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_function_may_use_joblib_itself(cli, jobs):
    Path("pool.py").write_text(
        "import joblib\ndef cell(k): return k + 1.0\ndef f(problem, d):\n"
        "    return joblib.Parallel(2)(joblib.delayed(cell)(k) for k in range(problem.size))"
    )
    cli(*SURVEY, "pool.py:f", "--problem", "chain", "--instances", 2, "--jobs", jobs)
    assert pd.read_csv("outputs/survey.csv").status.tolist() == ["ok"] * 2


@pytest.mark.slow
def test_a_crash_is_one_line_that_does_not_blame_memory(cli):
    Path("crash.py").write_text("import os\ndef f(problem, d): os.kill(os.getpid(), 11)")
    words = *SURVEY, "crash.py:f", "--problem", "chain", "--instances", 2, "--jobs", 2
    (line,) = cli(*words, code=1).err.splitlines()
    assert "SIGSEGV" in line
    assert "memory" not in line


@contextmanager
def running(*words):
    with subprocess.Popen([sys.executable, "-m", *words], stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_a_lost_scheduler_is_one_message(cli):
    Path("waits.py").write_text(
        "import time\ndef f(problem, d):\n    open('started', 'w')\n    time.sleep(60)"
    )
    where = "--scheduler-file", "where.json", "--host", "127.0.0.1", "--no-dashboard"
    unused = "--port", "0", "--dashboard-address", "127.0.0.1:0"
    with running("dask", "scheduler", *where, *unused) as scheduler:
        until(lambda: any(own.stat().st_size for own in Path().glob("where.json")))
        address = pd.read_json("where.json", typ="series")["address"]
        words = *COMMAND, *EXACT[:3], "--method", "waits.py:f", "--scheduler", address, "--quiet"
        with (
            running("dask", "worker", *where, "--no-nanny"),
            subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as stage,
        ):
            until(Path("started").exists)
            scheduler.kill()
            said = stage.stderr.read()
    assert stage.returncode == 1
    assert "Traceback" not in said
    assert address in said.splitlines()[-1]
