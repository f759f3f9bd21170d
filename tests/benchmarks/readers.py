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
stablerep.load_problem(sys.argv[1], alignment=sys.argv[2])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""


def logs(rows=ROWS):
    """Yield each log's name, its alignment, its table, and its steps."""
    rng, steps = np.random.default_rng(0), np.arange(rows)
    walks = {"on a ring": rng.integers(-20, 21, size=rows + 1).cumsum() % STATES}
    walks["between any two states"] = rng.integers(STATES, size=rows + 1)
    for where, states in walks.items():
        log = pd.DataFrame({"state": states[:-1], "action": rng.integers(ACTIONS, size=rows)})
        log = log.assign(reward=rng.normal(size=rows), terminated=steps % LENGTH == LENGTH - 1)
        yield f"transitions {where}", "steps", log.assign(next_state=states[1:]), log
        log = log.assign(episode=steps // LENGTH, step=steps % LENGTH)
        yield f"steps {where}", "steps", log, log
        taken = log[~log.terminated]
        yield f"rows with a final one, {where}", "final-row", log, taken
        led = {name: np.roll(log[name], 1) * (log.step > 0) for name in ("action", "reward")}
        yield f"arrivals {where}", "arrival", log.assign(**led), taken


def compare(kind, alignment, path, steps):
    (ours, problem), (peer, _) = race(
        lambda: load_problem(path, alignment=alignment),
        lambda: pd.read_csv(path),
        rounds=3,
        clock=time.process_time,
    )
    gap = np.abs(problem.reward - steps.groupby(["state", "action"]).reward.mean()).max()
    assert gap < 1e-12
    remark = f"mean rewards within {gap:.0e}"
    if sys.platform == "linux":
        peak = int(subprocess.check_output([sys.executable, "-c", PEAK, path, alignment]))
        remark += f"; our process peaks at {peak / 1_000:.0f} MB"
    row(f"a log of {ROWS:,} {kind}; `pandas.read_csv`", ours, peer, remark)


def run():
    with tempfile.TemporaryDirectory() as folder:
        for kind, alignment, log, steps in logs():
            log.to_csv(path := Path(folder, "log.csv"), index=False)
            compare(kind, alignment, path, steps)
