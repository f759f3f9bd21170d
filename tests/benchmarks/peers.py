"""Time us and a peer on the same work, in one run, and check that the answers agree.

Usage: python -m tests.benchmarks.peers [ROW ...]

Each row runs in a process of its own, because BLAS threads are fixed when NumPy is imported.
"""

import os
import subprocess
import sys
import time
from importlib import import_module

# The module of each row, and the BLAS threads that both sides get. `sgd` uses both cores: we
# through processes, and JAX through its own threads.
ROWS = {
    "schur": 1,
    "exact": 1,
    "deflated": 1,
    "two_sided": 1,
    "solves": 1,
    "sgd": 1,
    "wide": 1,
    "runs": 1,
    "readers": 1,
    "check": os.cpu_count(),
}


def race(ours, peer, rounds, clock=time.perf_counter):
    """Return (best time, result) for each side. They take turns, so that drift hits both.

    For work in one thread, `time.process_time` leaves out the wait on a busy machine.
    """
    times, results = ([], []), [None, None]
    for _ in range(rounds):
        for side, work in enumerate((ours, peer)):
            start = clock()
            results[side] = work()
            times[side].append(clock() - start)
    return list(zip(map(min, times), results, strict=True))


def row(work, ours, peer, agreement):
    ratio = f"{peer / ours:.2f}× as fast" if ours < peer else f"{ours / peer:.2f}× as long"
    print(f"| {work} | {ours:.3g} s | {peer:.3g} s | {ratio} | {agreement} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        import_module(f"tests.benchmarks.{sys.argv[2]}").run()
    else:
        print("| work | ours | peer | ratio | agreement |")
        print("| --- | --- | --- | --- | --- |", flush=True)
        for name in sys.argv[1:] or ROWS:
            threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(ROWS[name]))
            command = [sys.executable, "-m", "tests.benchmarks.peers", "--here", name]
            subprocess.run(command, env=os.environ | threads, check=True)
