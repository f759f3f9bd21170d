"""Follow the advice in a plain sampled loop: `python -m tests.support.followers 200 [FIRST]`.

The loop knows only what a user does: the problem's arrays, the remedy's name and value, the step
and the number of updates. The fixed point that it should reach comes from a dense solve.
"""

import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import stablerep
from tests.support import brute, cases

MOST_UPDATES, NEAR, DIVERGED = 10**6, 0.25, 10.0
TASKS = "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking", "Taxi"
METHODS = "successor-svd", "laplacian", "svd", "schur", "orthogonal-krylov", "safe-laplacian"


def draw(seed):
    """Return the kind of a problem, the problem, some features and a batch size."""
    rng, kind = np.random.default_rng([seed, 18]), ("random", "map", "gym")[seed % 3]
    discount = float(rng.choice([0.9, 0.95, 0.99]))
    if kind == "random":
        shape = int(rng.integers(3, 12)), int(rng.integers(2, 4))
        problem = cases.random_problem(seed, *shape, discount, episodic=seed % 2)
    elif kind == "gym":
        problem = stablerep.load_problem(f"gym:{rng.choice(TASKS)}", discount=discount)
    else:
        problem = _map(rng, discount)
    d, style = min(int(rng.integers(2, 9)), len(problem.states) - 1), rng.random()
    if kind != "random" and style < 0.5:
        phi = stablerep.features(problem, str(rng.choice(METHODS)), d)
    else:  # of pairs or of states, and larger where the data are rare, as makes TD(0) unstable
        visits = problem.xi if style < 0.8 else problem.xi.reshape(problem.policy.shape).sum(axis=1)
        phi = rng.normal(size=(len(visits), d)) + 2 * rng.normal(size=d)
        phi *= (visits.mean() / (visits + 0.01 * visits.mean()))[:, None] ** rng.uniform(0, 0.5)
    return kind, problem, phi, int(rng.choice([1, 8, 32, 32, 256]))


def _map(rng, discount):
    cells = np.where(rng.random(rng.integers(3, 7, 2)) < 0.15, "#", ".")
    cells[0], cells[:, -1] = ".", "."  # a way from the start to the goal
    cells[0, 0], cells[-1, -1] = "S", "G"
    keys = {"slip": rng.choice([0, 0.2]), "goal": str(rng.choice(["continue", "terminate"]))}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "map.txt")).write_text("\n".join(map("".join, cells)))
        return stablerep.load_problem(path, discount=discount, **keys)


def follow(problem, phi, run, rng, name=None, value=None):
    """Apply a remedy, make the run, and return its last distance over that of θ = 0."""
    priority, discount, decay, ratio = 1.0, problem.discount, 0.0, 0.0
    if name == "reweight":
        priority = stablerep.priorities(problem, of_states=len(phi) != problem.size)
    elif name in ("whiten", "reduce"):
        phi = phi @ stablerep.stabilise(phi, problem=problem, reduce=True)
    elif name == "extend":
        phi = stablerep.repair(problem, phi)
    elif name:
        changed = {"discount": discount, "weight-decay": decay, "tdc": ratio} | {name: value}
        discount, decay, ratio = changed.values()

    rows = brute.table(problem, phi, priority)
    weighted = (rows.chance * rows.ratio)[:, None] * rows.phi
    matrix = weighted.T @ (rows.phi - discount * rows.next_phi) + decay * np.eye(phi.shape[1])
    fixed = np.linalg.lstsq(matrix, weighted.T @ rows.reward)[0]

    theta, helper = np.zeros((2, phi.shape[1]))
    for done in range(0, run.updates, 1_000):
        size = min(1_000, run.updates - done), run.batch_size
        drawn = rng.choice(len(rows.chance), size, p=rows.chance)
        sides = rows.phi[drawn], discount * rows.next_phi[drawn], rows.reward[drawn]
        steps = run.step_size / run.batch_size * rows.ratio[drawn]
        for here, there, reward, step in zip(*sides, steps, strict=True):
            errors = step * (reward + there @ theta - here @ theta)
            theta = (1 - run.step_size * decay) * theta + errors @ here
            if ratio:
                guesses = step * (here @ helper)
                theta -= guesses @ there
                helper += ratio * ((errors - guesses) @ here)
    asked = brute.table(problem, phi, 1.0)  # errors are under ξ, whatever the priorities
    squares = [asked.chance @ (asked.phi @ weights) ** 2 for weights in (theta - fixed, fixed)]
    return float(np.sqrt(squares[0] / squares[1]))


def outcome(seed, most=MOST_UPDATES, repeats=1):
    """Return the kind of problem, the remedy that was followed, and how that ended.

    The distance is the root mean square of so many runs, as the advised noise is.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # on ranks, and on dropped directions
        kind, problem, phi, batch = draw(seed)
        found = stablerep.check(phi, problem=problem, batch_size=batch)
        advice = [(r.run, r.name, r.value) for r in found.remedies if r.run and not r.caveat]
        run, *remedy = advice[0] if advice else (found.run, None, None)
        if not run.updates or run.noise is None:
            return kind, remedy[0], "no advice" if not run.updates else "fixed point of 0"
        if run.updates > most:
            return kind, remedy[0], "too long"
        rng = np.random.default_rng(seed)
        ends = [follow(problem, phi, run, rng, *remedy) for _ in range(repeats)]
    distance = np.sqrt(np.mean(np.square(ends)))
    return (
        kind,
        remedy[0],
        "near" if distance <= NEAR else "far" if distance < DIVERGED else "diverged",
    )


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    found = [outcome(seed) for seed in range(first, first + count)]
    for column in (0, 1):
        for (group, ending), n in sorted(Counter((str(f[column]), f[2]) for f in found).items()):
            print(f"{group:14}{ending:18}{n}")
    print(dict(Counter(ending for *_, ending in found)))
