"""Plain minibatch TD(0) on `two-sided`, at the advised step: `python -m tests.support.sampled`."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stablerep import check, features, load_problem
from tests.support import brute

SETTLING, LENGTH = 4, 100_000  # advised runs before it has settled, and then the least updates


class Found(NamedTuple):
    """Normalised errors."""

    predicted: float  # of the fixed point
    noise: float  # that `run` predicts
    promised: float  # the most that the advised updates should leave: a quarter of ‖Q‖
    advised: float  # after those updates
    settled: float  # the root mean square of the iterates' errors, later on
    averaged: float  # of the mean of those iterates


def follow(problem, phi, new_reward):
    rng, xi = np.random.default_rng(0), problem.xi
    if new_reward:
        paid = rng.normal(size=len(problem.states)).repeat(len(problem.actions))
        problem = replace(problem, reward=paid)
    found, rows = check(phi, problem=problem, batch_size=32), brute.table(problem, phi, 1.0)
    run, moved, q = found.run, rows.phi - problem.discount * rows.next_phi, problem.values
    first, theta = SETTLING * run.updates, np.zeros(len(phi.T))
    path = np.empty((first + max(LENGTH, first), len(theta)))
    for step in range(len(path)):
        if step % 10_000 == 0:
            batches = rng.choice(len(moved), (10_000, 32), p=rows.chance)
        batch = batches[step % 10_000]
        deltas = rows.reward[batch] - moved[batch] @ theta
        path[step] = theta = theta + run.step_size / 32 * deltas @ rows.phi[batch]

    def error(weights):
        return np.sqrt(np.mean(xi @ (q[:, None] - phi @ weights.T) ** 2)) / spread

    spread, later = np.sqrt(xi @ (q - xi @ q) ** 2), path[first:]
    size = np.sqrt(xi @ (phi @ found.weights) ** 2) / spread
    seen = path[[run.updates - 1]], later[:: len(later) // 2_000], later.mean(axis=0, keepdims=True)
    predicted = found.normalised_error
    return Found(predicted, run.noise * size, predicted + size / 4, *map(error, seen))


if __name__ == "__main__":
    print("problem", "reward", *Found._fields)
    for source in ("chain", "maze"):
        own = load_problem(source)
        for new in (False, True):
            found = follow(own, features(own, "two-sided", 16), new)
            print(source, "new" if new else "own", *(f"{value:.3f}" for value in found))
