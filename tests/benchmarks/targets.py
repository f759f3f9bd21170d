"""Is the advised step safe with a target network? `python -m tests.benchmarks.targets 150`

It draws problems until so many are stable for both TD(0) and fitted Q, and runs plain sampled
loops on each. A loop that diverges is repeated with a tenth of the step and ten times the period.
If that one stays bounded, the step was to blame, and not the period.
"""

import itertools
import sys
from collections import Counter

import gymnasium
import numpy as np

from stablerep import check
from tests.support import brute, cases, wide

PERIODS, ROWS = (1, 10, 100), 5_000
UPDATES = 20_000, 100_000  # the least and the most, between which a loop is 10 advised runs long
DIVERGED = 100  # times the size of the fixed point's values


def mountain_car(rng):
    """Log random actions. The target acts at random too, or pushes along the velocity.

    Half of the logs are of the task's own episodes, which never reach the goal. Their rewards have
    no noise to hold the advised step down. The others restart anywhere, every 20 steps.
    """
    env, anywhere, rows = gymnasium.make("MountainCar-v0").unwrapped, rng.random() < 0.5, []
    for step in range(ROWS):
        if step % (20 if anywhere else 200) == 0 or rows[-1][-1]:
            env.reset(seed=int(rng.integers(2**31)))
            env.state = rng.uniform(env.low, env.high) if anywhere else env.state
        state, action = np.array(env.state), int(rng.integers(3))
        following, reward, ended, _, _ = env.step(action)
        rows.append((state, action, following, reward, ended))
    state, action, following, reward, ended = map(np.array, zip(*rows, strict=True))
    low, span = state.min(axis=0), np.ptp(state, axis=0)
    here, there = (np.clip((side - low) / span, 0, 1) for side in (state, following))
    chosen = rng.integers(3, size=ROWS) if rng.random() < 0.5 else 2 * (following[:, 1] > 0)
    return here, action, there, chosen, reward, ended


def walk(rng):
    """Log a noisy walk on the unit square, which never ends. The target keeps to one action."""
    here, action = rng.random((ROWS, 2)), rng.integers(3, size=ROWS)
    there = np.clip(here + 0.05 * (action[:, None] - 1) + rng.normal(0, 0.1, (ROWS, 2)), 0, 1)
    return here, action, there, np.full(ROWS, rng.integers(3)), 1 + there[:, 0], action < 0


def fourier(order):
    waves = np.pi * np.array(list(itertools.product(range(order + 1), repeat=2))).T
    return lambda points, action: np.einsum(
        "na,nk->nak", np.eye(3)[action], np.cos(points @ waves)
    ).reshape(len(points), -1)


def tiles(tilings, side):
    return lambda points, action: wide.tiles(points, tilings, side, 3, action).toarray()


def draw(seed):
    """Return the kind of a problem, its transitions, its discount and a batch size."""
    rng = np.random.default_rng([seed, 26])
    discount, batch = float(rng.choice([0.9, 0.95, 0.99])), int(rng.choice([1, 8, 32, 32, 256]))
    if seed % 5 == 4:
        problem = cases.random_problem(seed, discount=discount, episodic=seed % 2)
        phi = cases.random_features(seed, problem, int(rng.integers(1, 5)))
        return "random model", brute.table(problem, phi), discount, batch
    task, (tilings, side, order) = (mountain_car, walk)[seed % 5 // 2], rng.integers(2, 5, 3)
    name, code = ("tiles", tiles(tilings, side)) if seed % 5 % 2 else ("Fourier", fourier(order))
    here, action, there, next_action, reward, ended = task(rng)
    if rng.random() < 0.5:  # predict V. Then φ′ is near φ, and TD(0) alone allows a huge step.
        action = next_action = 0 * action
    sides = code(here, action), code(there, next_action) * ~ended[:, None]
    rows = brute.Table(*sides, reward, np.full(ROWS, 1 / ROWS), np.ones(ROWS))
    return f"{task.__name__}, {name}", rows, discount, batch


def diverges(rows, discount, batch, steps, periods, updates, size):
    """Run one loop for each step and period, on the same minibatches. Tell which diverged."""
    rng, failed = np.random.default_rng(0), np.zeros(len(steps), bool)
    theta, target = np.zeros((2, rows.phi.shape[1], len(steps)))
    for done in range(0, updates, 100):
        drawn = rng.choice(len(rows.chance), (100, batch), p=rows.chance)
        with np.errstate(all="ignore"):
            for count, picked in enumerate(drawn, done + 1):
                phi = rows.phi[picked]
                backup = rows.reward[picked, None] + discount * (rows.next_phi[picked] @ target)
                theta = theta + steps / batch * (phi.T @ (backup - phi @ theta))
                target = np.where(count % periods == 0, theta, target)
            failed |= ~(np.sqrt(rows.chance @ (rows.phi @ theta) ** 2) < DIVERGED * size)
    return failed


def outcome(seed, updates=UPDATES):
    """Return the kind of problem and how each period ended, or None if it is not one to judge."""
    kind, rows, discount, batch = draw(seed)
    how = {"reward": rows.reward, "weight": rows.chance, "discount": discount, "batch_size": batch}
    found = check(rows.phi, rows.next_phi, **how)
    if not (found.verdict == found.fqe_verdict == found.run.verdict == "stable"):
        return None
    size, periods = np.sqrt(rows.chance @ (rows.phi @ found.weights) ** 2), np.array(PERIODS)
    steps = np.full(len(periods), found.run.step_size)
    length = int(np.clip(10 * float(found.run.updates), *updates))
    failed = slower = diverges(rows, discount, batch, steps, periods, length, size)
    if failed.any():
        slower = diverges(rows, discount, batch, steps / 10, 10 * periods, 10 * length, size)
    blamed = np.where(slower, "diverged by its period", "diverged by its step")
    return kind, np.where(failed, blamed, "bounded").tolist()


if __name__ == "__main__":
    judged = filter(None, map(outcome, itertools.count()))
    found = list(itertools.islice(judged, int(sys.argv[1])))
    print(dict(Counter(kind for kind, _ in found)))
    for place, period in enumerate(PERIODS):
        print(f"period {period}: {dict(Counter(endings[place] for _, endings in found))}")
    if any("diverged by its step" in endings for _, endings in found):
        sys.exit("MISSED: the advised step must never be the cause of divergence.")
