"""How CPU time grows with the pairs of a random sparse model, whose LU factors would fill in.

Usage: python -m tests.benchmarks.growth
"""

import resource
import sys
import time
from itertools import pairwise

import numpy as np

from stablerep import Problem, check, features
from stablerep.problems.planning import best
from tests.support.maps import random_model

ROUNDS = {1_000: 9, 10_000: 5, 100_000: 3, 1_000_000: 3}  # by pairs; the best time counts
STEPS = "load with the default target", "`orthogonal-krylov`, d = 32", "`check`, every key"
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(pairs):
    """Return the CPU seconds of each step, and of the plain sweeps that check the target."""
    moves, reward = random_model(pairs)
    marks = [time.process_time()]
    problem = Problem.from_arrays(moves, reward)
    marks.append(time.process_time())
    phi = features(problem, "orthogonal-krylov", 32)
    marks.append(time.process_time())
    found = check(phi, problem=problem).to_dict()
    marks.append(time.process_time())

    discount, optimal = problem.discount, reward
    for _ in range(300):  # value iteration ranks the actions long before its values settle
        optimal = reward + discount * (moves @ best(optimal.reshape(-1, 4)))
    marks.append(time.process_time())
    assert (problem.policy.argmax(axis=1) == optimal.reshape(-1, 4).argmax(axis=1)).all()
    assert np.allclose(
        problem.values, reward + discount * problem.step(problem.values), 1e-12, 1e-12
    )
    matrix = phi.T @ (problem.xi[:, None] * (phi - discount * problem.step(phi)))
    assert np.isclose(found["margin"], np.linalg.eigvals(matrix).real.min(), rtol=1e-6)
    return np.diff(marks)


def main():
    times = np.array([np.min([measure(n) for _ in range(k)], axis=0) for n, k in ROUNDS.items()])
    sizes = " | ".join(f"{pairs:,}" for pairs in ROUNDS)
    print(f"| pairs | {sizes} | growth for ten times the pairs |")
    print("| --- " * (len(ROUNDS) + 2) + "|")
    ours = dict(zip(STEPS, times.T[:-1], strict=True)) | {"all three": times[:, :-1].sum(axis=1)}
    for step, seconds in (ours | {"300 plain sweeps of value iteration": times[:, -1]}).items():
        growth = [after / before for before, after in pairwise(seconds)]
        cells = " | ".join(f"{s:.2g} s" for s in seconds)
        print(f"| {step} | {cells} | {', '.join(f'{g:.0f}×' for g in growth)} |")
    peak = RSS_UNIT * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"\nPeak resident memory: {peak / 1e9:.2f} GB.\n")


if __name__ == "__main__":
    main()
