"""Q-learning verdicts on small problems, against expected Q-learning really run.

`python -m tests.support.q_runs N` tries N problems.
"""

import sys
from collections import Counter

import numpy as np

from stablerep import check
from tests.support import cases

STEPS = 2_000
FEATURES = {
    "table": lambda rng, n, d: np.eye(n) * 10 ** rng.uniform(-1, 1, n),
    "aggregation": lambda rng, n, d: np.eye(d)[rng.integers(d, size=n)],
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "shifted": lambda rng, n, d: rng.normal(size=(n, d)) + 2 * rng.normal(size=d),
    "positive": lambda rng, n, d: rng.random((n, d)) ** 2,
    "whole numbers": lambda rng, n, d: np.vstack([np.ones(d), rng.integers(-1, 3, (n - 1, d))]),
    "dependent": lambda rng, n, d: rng.normal(size=(n, d)) @ rng.normal(size=(d, d + 2)),
}


def draw(seed):
    rng, kind = np.random.default_rng([seed, 2]), list(FEATURES)[seed % len(FEATURES)]
    shape, discount = (rng.integers(1, 7), rng.integers(2, 4)), rng.choice([0.3, 0.6, 0.9, 0.99])
    problem = cases.random_problem(seed, *shape, discount=float(discount), episodic=seed % 2)
    return kind, problem, FEATURES[kind](rng, problem.size, rng.integers(1, 5))


def update(problem, phi, theta, reward=0.0):
    """Return ΦᵀΞ(r + γT max Φθ − Φθ), for θ of shape (d, runs)."""
    values = phi @ theta
    best = values.reshape(*problem.policy.shape, -1).max(axis=1)
    errors = reward + problem.discount * (problem.transitions @ best) - values
    return phi.T @ (problem.xi[:, None] * errors)


def run(problem, phi, theta, reward, rate=0.0):
    """Return by what factor each start has grown, and the time that has passed."""
    reach = np.linalg.norm(phi, axis=1)
    step, start = 0.2 / (problem.xi @ reach * reach.max()), np.linalg.norm(theta, axis=0)
    steps = int(min(STEPS, 20 / np.log1p(step * rate))) if rate else STEPS
    for _ in range(steps):
        theta = theta + step * update(problem, phi, theta, reward)
    return np.linalg.norm(theta, axis=0) / start, steps * np.log1p(step * rate)


def confirm(seed):
    """Return the kind of features, the verdict, and whether runs bear it out."""
    kind, problem, phi = draw(seed)
    found, rng = (
        check(phi, problem=problem, algorithm="q-learning").finding,
        np.random.default_rng(0),
    )
    borne_out, reward = True, problem.reward[:, None]
    if found.verdict == "unstable":
        reward = reward * ("whatever the rewards" in found.evidence)
        growth, folds = run(problem, phi, 1e12 * found.witness[:, None], reward, -found.margin)
        borne_out = np.log(growth[0]) > 0.9 * folds > 0
    elif found.verdict == "stable":
        growth, _ = run(problem, phi, 1e6 * rng.normal(size=(phi.shape[1], 32)), reward)
        # A table's weights may grow for a while, by at most the ratio of its scales.
        borne_out = growth.max() < (100 * np.sqrt(problem.size) if kind == "table" else 3)
    return kind, str(found.verdict), bool(borne_out)


if __name__ == "__main__":
    results = [confirm(seed) for seed in range(int(sys.argv[1]))]
    for kind in FEATURES:
        print(kind, dict(Counter(verdict for own, verdict, _ in results if own == kind)))
    wrong = [seed for seed, (*_, borne_out) in enumerate(results) if not borne_out]
    sys.exit(f"not borne out: {wrong}" if wrong else 0)
