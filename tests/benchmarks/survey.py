"""The time and memory of a survey: through both interfaces, on grids, and on large problems.

Usage: python -m tests.benchmarks.survey [PART ...]
"""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from stablerep import survey
from stablerep.benchmark import runs
from stablerep.benchmark.transfer import Transfer
from tests.benchmarks.growth import RSS_UNIT
from tests.benchmarks.two_sided import grid


def learn(data, d, rng, scale):
    yield 1, scale + rng.normal(size=(data.size, d))


def timed(work, clock=time.perf_counter):
    start, result = clock(), work()
    return clock() - start, result


def peak():
    return f"{RSS_UNIT * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9:.2f} GB"


def interfaces():
    small = min(
        timed(lambda: survey(problems={"chain": {}}, instances=1, quiet=True))[0] for _ in "12"
    )
    print(f"the default methods on one chain: {small:.2f} s")
    function, _ = timed(lambda: survey(instances=10, quiet=True))
    with tempfile.TemporaryDirectory() as folder:
        (spec := Path(folder, "s.yaml")).write_text("instances: 10")
        words = sys.executable, "-m", "stablerep", "survey", spec, "--out", folder, "--quiet"
        command, _ = timed(lambda: subprocess.run(words, check=True, capture_output=True))
    print(f"30 instances: the function {function:.1f} s, and the command {command:.1f} s")


def points(count):
    def swept(scales):
        return {"learners": [{"use": learn, "params": {"scale": scales}}], "jobs": 1}

    keys = {"methods": [], "d": 8, "transitions": 10_000, "instances": 5}
    whole, found = timed(
        lambda: survey(**keys, **swept(np.arange(count) / count)), time.process_time
    )
    added, _ = timed(lambda: found.add(**swept([2])), time.process_time)
    print(f"{count} grid points: {whole:.1f} s, {peak()}; adding one: {added:.2f} s")


def large(side, **keys):
    """Time the new scores where they are computed, within one survey of the true model."""
    spent = []

    def counted(owner, name):
        def wrapper(*arguments, real=getattr(owner, name)):  # noqa: B008
            seconds, result = timed(lambda: real(*arguments), time.process_time)
            spent.append(seconds)
            return result

        return mock.patch.object(owner, name, wrapper)

    keys |= {"problems": {"grid": (problem := grid(side))}, "transitions": None, "jobs": 1}
    with counted(runs, "_new_scores"), counted(Transfer, "__init__"), counted(Transfer, "limit"):
        total, _ = timed(lambda: survey(**keys, quiet=True), time.process_time)
    print(
        f"{problem.size:,} pairs: {total:.0f} s, {total / (total - sum(spent)):.2f}× as long",
        peak(),
    )


PARTS = {
    "interfaces": (interfaces, {}),
    "10": (points, {"count": 10}),
    "100": (points, {"count": 100}),
    "1e4": (large, {"side": 51}),
    "1e5": (large, {"side": 161}),
    "1e6": (large, {"side": 501, "methods": ["successor-svd", "deflated-krylov", "two-sided"]}),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:  # each in a process of its own, for its peak memory
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(PARTS[name][0], **PARTS[name][1]).result()
