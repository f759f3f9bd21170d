"""Loading a long log, against `pandas.read_csv` of the same file."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from stablerep import load_problem
from tests.benchmarks.peers import race, row

ROWS, STATES, ACTIONS, LENGTH = 1_000_000, 1_000, 4, 50
# Linux resets this peak when a process starts a program, which it does not for `ru_maxrss`.
PEAK = """import sys, stablerep
stablerep.load_problem(sys.argv[1])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


def logs():
    rng, steps = np.random.default_rng(0), np.arange(ROWS)
    states = rng.integers(-20, 21, size=ROWS + 1).cumsum() % STATES  # a walk on a ring
    log = pd.DataFrame({"state": states[:-1], "action": rng.integers(ACTIONS, size=ROWS)})
    log = log.assign(reward=rng.normal(size=ROWS), terminated=steps % LENGTH == LENGTH - 1)
    yield "transitions", log.assign(next_state=states[1:])
    yield "steps", log.assign(episode=steps // LENGTH, step=steps % LENGTH)


def compare(kind, path):
    (ours, problem), (peer, frame) = race(
        lambda: load_problem(path), lambda: pd.read_csv(path), rounds=3, clock=time.process_time
    )
    gap = np.abs(problem.reward - frame.groupby(["state", "action"]).reward.mean()).max()
    assert gap < 1e-12
    remark = f"mean rewards within {gap:.0e}"
    if sys.platform == "linux":
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK, path]))
        remark += f"; our process peaks at {peak / 1_000:.0f} MB"
    row(f"a log of {ROWS:,} {kind}; `pandas.read_csv`", ours, peer, remark)


def run():
    with tempfile.TemporaryDirectory() as folder:
        for kind, log in logs():
            log.to_csv(path := Path(folder, "log.csv"), index=False)
            compare(kind, path)
