"""Time and memory of `stablerep exact --d-max 32` on four-room maps of growing size.

Usage: python -m tests.benchmarks.scale FIGURE.png
"""

import csv
import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

from stablerep.pipeline.style import canvas, house_style, legend_below, log_scale, look
from stablerep.representations import TABLE_1
from tests.maps import four_rooms

SIDES = 17, 51, 161, 501
# These iterate on a tightly clustered spectrum, and are measured up to 10⁵ pairs.
LARGEST = dict.fromkeys(("laplacian", "safe-laplacian", "schur"), 161)


def measure(folder, side, methods):
    """Return the pairs, seconds, peak bytes of all processes together, and the CSV's rows."""
    (folder / "map.txt").write_text(four_rooms(side))
    flags = ["--problem", "map.txt", "--d-max", "32", "--set", "problem.data.uniform_mix=0.1"]
    flags += [word for method in methods for word in ("--method", method)]
    command = [sys.executable, "-m", "stablerep", "exact", "--force", "--quiet", *flags]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    seconds = time.perf_counter() - start
    assert process.returncode == 0
    rows = list(csv.DictReader((folder / "outputs/exact.csv").read_text().splitlines()))
    assert all(row["rank"] != "0" for row in rows)
    return (
        json.loads((folder / "outputs/exact.json").read_text())["problem"]["pairs"],
        seconds,
        peak,
        rows,
    )


def main(path):
    print(
        "| method | pairs | seconds | GB | largest invariance error |", "| --- " * 5 + "|", sep="\n"
    )
    with house_style(), tempfile.TemporaryDirectory() as name:

        def report(label, side, methods):
            pairs, seconds, peak, rows = measure(Path(name), side, methods)
            leak = max(float(row["invariance_error"]) for row in rows)
            print(
                f"| {label} | {pairs:,} | {seconds:.1f} | {peak / 1e9:.2f} | {leak:.2g} |",
                flush=True,
            )
            return pairs, seconds, peak / 1e9

        figure = canvas("stablerep exact --d-max 32 on four-room maps, start-up included", 10, 4)
        left, right = figure.subplots(1, 2)
        for method in TABLE_1[1:]:
            sides = [side for side in SIDES if side <= LARGEST.get(method, side)]
            pairs, seconds, memory = zip(*(report(method, s, [method]) for s in sides), strict=True)
            left.plot(pairs, seconds, label=method, **look(method))
            right.plot(pairs, memory, **look(method))
        report("all together", 161, [])
        report("successor-svd and orthogonal-krylov", 501, ["successor-svd", "orthogonal-krylov"])
        for axes, label in ((left, "seconds"), (right, "peak resident memory, GB")):
            axes.set(xlabel="state-action pairs", ylabel=f"{label} (lower is better)")
            log_scale(axes, "x")
            log_scale(axes, "y")
        legend_below(figure, [left], 7)
        figure.savefig(path, dpi=150)


if __name__ == "__main__":
    main(sys.argv[1])
