"""How accurate are the advised decay and discount? `python -m tests.benchmarks.remedies 200`

It draws models of 6 states and 2 actions with positive rewards, and 2 to 4 lognormal features,
until so many are unstable. Dense formulas give each error, and the best of 2,000 stable values.
Predicting 0 has an error of 1, so that is the error where nothing is advised or nothing is better.
"""

import itertools
import sys
from dataclasses import replace

import numpy as np

from stablerep import check
from tests.support import cases

NAMES = "weight-decay", "discount"


def unstable_problems():
    for seed in itertools.count():
        rng, problem = np.random.default_rng([seed, 26]), cases.random_problem(seed, discount=0.99)
        problem = replace(problem, reward=rng.random(problem.size))
        phi = rng.lognormal(size=(problem.size, rng.integers(2, 5)))
        if cases.plain_margin(problem, phi) < 0:
            yield problem, phi


def errors(problem, phi, name, values):
    """Return the relative TD error at each decay or discount, or ∞ where it is not stable."""
    values, weighted = np.reshape(values, (-1, 1, 1)), problem.xi * phi.T
    discount, decay = (values, 0) if name == "discount" else (problem.discount, values)
    matrices = weighted @ (phi - discount * (problem.P @ phi)) + decay * np.eye(phi.shape[1])
    misses = np.linalg.solve(matrices, weighted @ problem.reward) @ phi.T - problem.values
    found = np.sqrt(misses**2 @ problem.xi / (problem.values**2 @ problem.xi))
    return np.where(np.linalg.eigvals(matrices).real.min(axis=1) > 0, found, np.inf)


def outcome(problem, phi, name):
    """Return the least error, and those of the advice with the model and from its rows alone."""
    least = -cases.plain_margin(problem, phi)
    grid = least * (1 + np.geomspace(1e-4, 1e7, 2_000))
    grid = np.linspace(0, problem.discount, 2_000) if name == "discount" else grid
    found = [min(errors(problem, phi, name, grid).min(), 1.0)]
    rows = cases.as_rows(problem, phi) | {"discount": problem.discount}
    for result in (check(phi, problem=problem), check(**rows)):
        advised = [remedy.value for remedy in result.remedies if remedy.name == name]
        found.append(errors(problem, phi, name, advised)[0] if advised else 1.0)
    return found


if __name__ == "__main__":
    problems, missed = list(itertools.islice(unstable_problems(), int(sys.argv[1]))), False
    for name in NAMES:
        found = np.array([outcome(problem, phi, name) for problem, phi in problems])
        best, modelled, from_data = np.median(found, axis=0)
        print(
            f"{name}: median error {modelled:.3f} with a model (best {best:.3f}), and "
            f"{from_data:.3f} from data, where {np.sum(found[:, 2] > 1)} are over 1. With a model "
            f"{np.sum(found[:, 1] > 1.1 * found[:, 0])} are over 10% from their own best."
        )
        missed |= modelled > 1.1 * best or np.isinf(found).any()
    if missed:
        sys.exit("MISSED: all advice must be stable, and the median within 10% of the best.")
