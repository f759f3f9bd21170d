"""CPU time and memory of `stablerep exact --d-max 32` on four-room maps of growing size.

Usage: python -m tests.benchmarks.scale FIGURE.png
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib.ticker import LogLocator

from stablerep.methods import TABLE_1
from stablerep.pipeline.style import canvas, finish, house_style, log_scale, look
from tests.benchmarks.growth import RSS_UNIT
from tests.support.maps import four_rooms

SIDES = 17, 51, 161, 501
# These iterate on a tightly clustered spectrum, and are measured up to 10⁵ pairs.
LARGEST = dict.fromkeys(("laplacian", "safe-laplacian"), 161)


def measure(folder, side, method):
    """Return the pairs, CPU seconds, peak resident bytes and the CSV's rows."""
    (folder / "map.txt").write_text(four_rooms(side))
    flags = ["--problem", "map.txt", "--d-max", "32", "--set", "problem.data.uniform_mix=0.1"]
    flags += ["--method", method, "--jobs", "1"]
    command = [sys.executable, "-m", "stablerep", "exact", "--force", "--quiet", *flags]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, peak = usage.ru_utime + usage.ru_stime, RSS_UNIT * usage.ru_maxrss
    rows = list(csv.DictReader((folder / "outputs/exact.csv").read_text().splitlines()))
    assert all(row["rank"] != "0" for row in rows)
    return (
        json.loads((folder / "outputs/exact.json").read_text())["problem"]["pairs"],
        seconds,
        peak,
        rows,
    )


def report(folder, side, method):
    """Print one line of the table, and return its pairs, seconds and GB."""
    pairs, seconds, peak, rows = measure(folder, side, method)
    remark = ""
    if method == "schur":
        leak, rank = max(float(row["invariance_error"]) for row in rows), int(rows[-1]["rank"])
        remark = f"rank {rank}, invariance error {leak:.0e}"
    print(f"| {method} | {pairs:,} | {seconds:.1f} | {peak / 1e9:.2f} | {remark} |", flush=True)
    return pairs, seconds, peak / 1e9


def main(path):
    print("| method | pairs | CPU seconds | GB | span |", "| --- " * 5 + "|", sep="\n")
    with house_style(), tempfile.TemporaryDirectory() as name:
        title = "stablerep exact --d-max 32 on four-room maps, start-up included"
        figure, (left, right) = canvas(title, 2)
        for method in TABLE_1[1:]:
            sides = [side for side in SIDES if side <= LARGEST.get(method, side)]
            pairs, seconds, memory = zip(
                *(report(Path(name), s, method) for s in sides), strict=True
            )
            left.plot(pairs, seconds, label=method, **look(method))
            right.plot(pairs, memory, **look(method))
        for axes, label in ((left, "CPU seconds"), (right, "peak resident memory, GB")):
            axes.set(xlabel="state-action pairs", ylabel=f"{label} (lower is better)")
            log_scale(axes, "x")
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.tick_params(axis="y", which="minor", labelleft=False)
        finish(figure).savefig(path, dpi=150)


if __name__ == "__main__":
    main(sys.argv[1])
