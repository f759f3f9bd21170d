"""Results do not depend on jobs, on the cache, on being killed, or on a cluster."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from stablerep.pipeline.columns import Columns
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.spec import StageSpec
from stablerep.pipeline.stage import Result, Stage
from tests.support import maps

SAMPLES = [
    "samples",
    "--method",
    "schur",
    "--method",
    "svd",
    "--problem",
    "map.txt",
    "--seeds",
    "6",
]


def artifacts(folder):
    files = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    assert files
    return files


@pytest.mark.slow
def test_one_job_and_two_give_the_same_bytes_even_where_spans_tie(cli):
    Path("map.txt").write_text(maps.open_grid(5))
    for jobs in (1, 2):
        shared = "--problem", "map.txt", "--jobs", jobs, "--out", jobs
        cli("exact", *shared)
        cli("sgd", *shared, "--seeds", 6, "--set", "steps=100", "--set", "records=1")
    assert artifacts("1") == artifacts("2")
    assert pd.read_csv("1/exact.csv").note.str.contains("tie at the cut").any()


def test_only_new_units_are_computed(cli):
    Path("map.txt").write_text("S..G")
    quick = "sgd", "--problem", "map.txt", "--set", "steps=50", "--set", "records=1"
    assert "reused" not in cli(*quick, "--seeds", 2).err
    assert "reused 4 of 6" in cli(*quick, "--seeds", 3).err
    resumed = artifacts("outputs")
    assert "reused" not in cli(*quick, "--seeds", 3, "--force").err
    assert artifacts("outputs") == resumed
    assert "reused 3 of 6" in cli(*quick, "--seeds", 3, "--set", "recipes.schur.step_size=1").err
    Path("map.txt").write_text(".S.G")
    assert "reused" not in cli(*quick, "--seeds", 3).err


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_killed_stage_loses_no_unit_and_resumes_to_the_same_bytes(cli, flags):
    Path("map.txt").write_text(maps.four_rooms(9))
    command = [sys.executable, "-m", "stablerep", *SAMPLES, "--jobs", "1", "--out", "killed"]
    with subprocess.Popen(command + flags) as process:
        while process.poll() is None and len(list(Path("killed").rglob("*.pkl"))) < 5:
            time.sleep(0.005)
        os.kill(process.pid, signal.SIGKILL)
    assert not Path("killed/samples.csv").exists()
    finished = len(list(Path("killed").rglob("*.pkl")))
    assert f"reused {finished} of" in cli(*SAMPLES, "--out", "killed").err
    cli(*SAMPLES, "--out", "whole")
    assert artifacts("killed") == artifacts("whole")


@pytest.mark.slow
def test_a_two_worker_dask_cluster_gives_the_same_bytes(cli):
    from distributed import LocalCluster

    Path("map.txt").write_text(maps.open_grid(4))
    stages = [
        SAMPLES,
        ["exact"],
        ["sgd", "--seeds", "2", "--set", "steps=50", "--set", "records=1"],
    ]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster:
        for stage in stages:
            cli(*stage, "--scheduler", cluster.scheduler_address, "--out", "cluster")
        assert cluster.scheduler.n_tasks > 0
    for stage in stages:
        cli(*stage, "--out", "local")
    assert artifacts("cluster") == artifacts("local")


def process_id(_):
    return os.getpid()


@pytest.mark.slow
def test_a_cluster_of_one_thread_does_the_work():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster:
        (found,) = Runner(scheduler=cluster.scheduler_address).run([Work(process_id, (), [1, 2])])
    assert len({*found, os.getpid()}) == 2


class CoinSpec(StageSpec):
    seeds: int = 2


def toss(seed):
    return {"seed": seed, "side": "heads" if seed % 2 else "tails"}


def test_a_stage_needs_no_problem(tmp_path):
    def compute(problem, spec, runner):
        return Result("done", {"coin": runner.run([Work(toss, (), range(spec.seeds))])[0]})

    stage = Stage("coin", CoinSpec, compute, {"coin": Columns("seed side", "seed", "side")})
    stage.run(CoinSpec(sweep={"seeds": [1, 2]}), tmp_path, Runner())
    assert [(saved.point, saved.table.values.tolist()) for saved in stage.load_sweep(tmp_path)] == [
        ({"seeds": 1}, [[0, "tails"]]),
        ({"seeds": 2}, [[0, "tails"], [1, "heads"]]),
    ]
