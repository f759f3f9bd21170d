"""Damage is detected, runs do not clobber each other, and a failure of the system is one line."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import stablerep
from stablerep.exceptions import InputError
from stablerep.paper.exact import STAGE
from stablerep.pipeline import cache, runner
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.store import sole_writer

SMALL = "--problem", "baird", "--method", "schur", "--method", "svd", "--d-max", "3"
COMMAND = [sys.executable, "-m", "stablerep"]
DAMAGE = {
    "last line lost": lambda data: data[: data.rindex(b"\n", 0, -1) + 1],
    "emptied": lambda data: b"",
    "one bit flipped": lambda data: data[:-12] + bytes([data[-12] ^ 1]) + data[-11:],
}


def one_line(text):
    (line,) = text.splitlines()
    return line


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("file", "command"),
    [("exact.csv", "plot"), ("exact.csv", "report"), ("exact.problem.npz", "plot")],
)
def test_a_damaged_artifact_is_refused(cli, file, command, damage):
    cli("exact", *SMALL)
    path = Path("outputs", file)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert f"{path} is damaged" in one_line(cli(command, code=2).err)


def test_a_checkout_with_other_line_ends_is_not_damage(cli):
    cli("exact", *SMALL)
    path = Path("outputs/exact.csv")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "problem.source = baird" in cli("report").err


def test_a_sweep_that_has_lost_a_run_is_refused(cli):
    cli("exact", *SMALL, "--set", "sweep={problem.discount: [0.5, 0.6]}")
    shutil.rmtree("outputs/exact-2")
    assert "exact-2 is missing" in cli("plot", code=2).err


def test_a_sweep_with_a_run_of_another_is_refused(cli):
    sweep = "--set", "sweep={problem.discount: [0.5, 0.6]}"
    cli("exact", *SMALL, *sweep)
    cli("exact", *SMALL, *sweep, "--problem", "kolter", "--out", "other")
    shutil.copytree("other/exact-2", "outputs/exact-2", dirs_exist_ok=True)
    assert "exact-2" in cli("plot", code=2).err


@pytest.mark.slow
def test_a_second_run_into_a_folder_is_refused_until_the_first_ends(cli):
    long = "sgd", "--problem", "baird", "--set", "steps=1e8", "--jobs", "1", "--out", "a/b"
    short = "sgd", "--problem", "baird", "--set", "steps=1", "--set", "folder=b", "--out", "a"
    with subprocess.Popen([*COMMAND, *long], stderr=subprocess.PIPE) as first:
        try:
            assert b"pairs: stopping there" in first.stderr.readline()  # it is computing
            assert "another run of sgd" in one_line(cli(*short, code=2).err)
            cli("exact", *SMALL, "--out", "a/b")
        finally:
            first.kill()
    assert "sgd.csv" in cli(*short).out


@pytest.mark.parametrize("damage", [DAMAGE["emptied"], DAMAGE["one bit flipped"], lambda d: d[:40]])
def test_a_damaged_cache_entry_is_computed_again(cli, damage):
    cli("exact", *SMALL, "--quiet")
    before = Path("outputs/exact.csv").read_bytes()
    unit = next(Path("outputs/.cache").glob("*.pkl"))
    unit.write_bytes(damage(unit.read_bytes()))
    notes = cli("exact", *SMALL).err
    assert (notes.count("damaged"), "reused 1 of 2" in notes) == (1, True)
    assert Path("outputs/exact.csv").read_bytes() == before
    assert "reused 2 of 2" in cli("exact", *SMALL).err


def test_the_cache_forgets_what_was_used_longest_ago(tmp_path, monkeypatch):
    for age, key in enumerate("abc"):
        cache.remember(tmp_path, key, key, {})
        os.utime(tmp_path / f"{key}.pkl", (age, age))
    assert cache.recall(tmp_path, "a", print) == "a"
    monkeypatch.setattr(cache, "CACHE_BYTES", 2 * (tmp_path / "a.pkl").stat().st_size)
    cache.trim(tmp_path)
    assert [cache.recall(tmp_path, key, print) for key in "abc"] == ["a", None, "c"]


@pytest.mark.slow
def test_a_disk_that_takes_no_more_is_one_line_and_exit_code_1(tmp_path):
    done = subprocess.run(
        [*COMMAND, "exact", *SMALL, "--jobs", "1", "--quiet", "--out", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert one_line(done.stderr).startswith("Error: cannot write")
    assert list(tmp_path.rglob("*.part")) == []


@pytest.mark.parametrize("words", [("exact", *SMALL), ("report",)])
def test_a_read_only_folder_is_one_line_and_exit_code_1(cli, monkeypatch, words):
    def refuse(*_, **__):  # file modes would not stop a test that runs as root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(Path, "mkdir", refuse)
    assert "Read-only" in one_line(cli(*words, code=1).err)


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_a_killed_worker_is_a_failure_of_the_system():
    with pytest.raises(OSError, match="a worker was killed"):
        Runner(jobs=2).run([Work(die, (), [1, 2])])


@pytest.mark.slow
@pytest.mark.parametrize("change", ["edited", "older"])
def test_a_dask_worker_with_other_code_is_refused(cli, tmp_path, change):
    from distributed import LocalCluster

    copy = shutil.copytree(Path(stablerep.__file__).parent, tmp_path / "other" / "stablerep")
    with (copy / "pipeline" / "cache.py").open("a") as source:
        source.write("CACHE_BYTES = 1\n" if change == "edited" else "del code_fingerprint\n")
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        address = cluster.scheduler_address
        words = "worker", address, "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"
        with subprocess.Popen([sys.executable, "-m", "dask", *words], cwd=copy.parent) as worker:
            try:
                while worker.poll() is None and not cluster.scheduler.running:
                    time.sleep(0.05)
                said = cli("exact", *SMALL, "--scheduler", address, code=2).err
            finally:
                worker.kill()
    assert "another version of stablerep" in said
    assert list(Path("outputs").rglob("*.pkl")) == []


def test_a_worker_that_joins_later_checks_the_code_too(monkeypatch):
    monkeypatch.setattr(runner, "code_fingerprint", iter(["ours", "theirs"]).__next__)
    with pytest.raises(InputError, match="another version"):
        Runner().run([Work(abs, (), [1])])


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_stage_runs_alone_on_a_file_system_without_locks(cli, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    cli("exact", *SMALL)
    with sole_writer(Path("outputs"), "exact"):
        assert "delete outputs/.cache/exact.soft" in cli("exact", *SMALL, code=2).err
    assert "exact.csv" in cli("exact", *SMALL).out


def test_finished_work_is_kept_if_a_file_cannot_be_replaced(cli, monkeypatch):
    def replace(draft, path, move=Path.replace):
        if path.name == "exact.raw.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return move(draft, path)

    cli("exact", *SMALL[:-1], 2)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        message = one_line(cli("exact", *SMALL, "--quiet", code=1).err)
    assert "cannot replace outputs/exact.raw.csv" in message
    assert "1 of 5 files are in place" in message
    assert STAGE.load(Path("outputs")) is None
    assert STAGE.load(Path("outputs/.previous/exact-1")).table["d"].max() == 2
    for draft in Path("outputs").glob(".*.part"):  # as the message says
        draft.rename(draft.with_name(draft.name[1:].rsplit(".", 2)[0]))
    assert STAGE.load(Path("outputs")).table["d"].max() == 3


@pytest.mark.parametrize("out", [".", "run.1", "my results", "_old", "résultats", "x" * 65])
def test_the_output_folder_may_have_any_name(cli, out):
    cli("exact", *SMALL, "--out", "plain")
    cli("exact", *SMALL, "--out", out)
    assert Path(out, "exact.csv").read_text() == Path("plain/exact.csv").read_text()
