"""CPU time and memory of a survey of the three families, from 3 instances of each to 300.

Usage: python -m tests.benchmarks.survey
"""

import os
import subprocess
import sys
import tempfile

from tests.benchmarks.growth import RSS_UNIT

FLAGS = "--method schur --method deflated-krylov --set transitions=[null,1e4] --jobs 1 --quiet"
FLAGS += " --problem maze --problem garnet --problem chain"

if __name__ == "__main__":
    print("| instances | CPU seconds | GB |", "| --- " * 3 + "|", sep="\n")
    for instances in (3, 30, 300):
        with tempfile.TemporaryDirectory() as folder:
            words = "survey", *FLAGS.split(), "--instances", str(instances), "--out", folder
            run = subprocess.Popen(
                [sys.executable, "-m", "stablerep", *words], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(run.pid, 0)
        assert status == 0
        seconds, peak = usage.ru_utime + usage.ru_stime, RSS_UNIT * usage.ru_maxrss
        print(f"| {instances} | {seconds:.1f} | {peak / 1e9:.2f} |", flush=True)
