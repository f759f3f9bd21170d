"""How often does a log's interval hold the true value? `python -m tests.benchmarks.value 200`

The logs are played from a model's outcomes, and a dense solve gives the truth. A given target is
ε-greedy optimal with ε = 0.1 and the behaviour with ε = 0.6, both on the true model. Each random
model is new, with 10 states, 3 actions, and Gaussian noise on its rewards. `NOISY` has the harder
settings: 8 states, uniform behaviour, and noise of 1 on mean rewards that differ by 0.3 or by 0.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from stablerep import Problem, load_problem, value

SIZES = {"FrozenLake8x8-v1": (200, 1_000), "Taxi": (200, 1_000), "random": (20, 200)}
# The spread of the mean rewards, the steps of an episode, and whether the target is the default.
NOISY = {"fitted": (0.3, 20, True), "fitted-null": (0.0, 20, True), "few": (0.3, 200, False)}
SIZES |= {"fitted": (25,), "fitted-null": (25,), "few": (3,)}
WANTED = 0.9


class Task:
    """Outcomes as arrays (S, A, k): each one's chance, next state, reward and ending."""

    def __init__(self, chances, following, rewards, ended, start, steps, discount, noise=0.0):
        self.chances, self.following, self.rewards, self.ended = chances, following, rewards, ended
        self.start, self.steps, self.discount, self.noise = start, steps, discount, noise
        moves = np.einsum("sak,sakt->sat", chances * ~ended, np.eye(len(start))[following])
        reward, q = (chances * rewards).sum(axis=2), np.zeros(chances.shape[:2])
        for _ in range(round(20 / (1 - discount))):
            q = reward + discount * moves @ q.max(axis=1)
        greedy = np.eye(q.shape[1])[q.round(9).argmax(axis=1)]
        self.target, self.behaviour = ((1 - e) * greedy + e / q.shape[1] for e in (0.1, 0.6))
        self.moves, self.reward = moves, reward
        self.truth = self.worth(self.target)

    def worth(self, policy):
        chain = np.eye(len(policy)) - self.discount * np.einsum("sa,sat->st", policy, self.moves)
        return self.start @ np.linalg.solve(chain, (policy * self.reward).sum(axis=1))

    @classmethod
    def noisy(cls, rng, spread, steps):
        shape = 8, 3, 8
        outcomes = rng.dirichlet(np.ones(8), shape[:2]), np.broadcast_to(np.arange(8), shape)
        rewards = np.broadcast_to(spread * rng.normal(size=(8, 3, 1)), shape)
        task = cls(*outcomes, rewards, np.zeros(shape, bool), np.full(8, 1 / 8), steps, 0.9, 1.0)
        task.behaviour = np.full(shape[:2], 1 / 3)
        return task

    @classmethod
    def gym(cls, name):
        import gymnasium

        name = max(key for key in gymnasium.registry if key.startswith(name))
        made = gymnasium.make(name)
        env, most = made.unwrapped, 3 if "Lake" in name else 1
        rows = [
            [own + [(0, 0, 0, 0)] * (most - len(own)) for own in s.values()] for s in env.P.values()
        ]
        chances, following, rewards, ended = np.moveaxis(np.array(rows, dtype=float), -1, 0)
        start, steps = env.initial_state_distrib, made.spec.max_episode_steps
        return cls(chances, following.astype(int), rewards, ended > 0, start, steps, 0.99)

    @classmethod
    def random(cls, rng):
        shape = 10, 3, 3
        outcomes = rng.dirichlet(np.ones(3), shape[:2]), rng.integers(10, size=shape)
        return cls(
            *outcomes, rng.random(shape), np.zeros(shape, bool), np.full(10, 0.1), 30, 0.9, 0.3
        )

    def play(self, episodes, rng):
        def draw(chances):
            return (chances.cumsum(axis=1) > rng.random((len(chances), 1))).argmax(axis=1)

        alive, states, parts = np.arange(episodes), draw(np.tile(self.start, (episodes, 1))), []
        for step in range(self.steps):
            actions = draw(self.behaviour[states])
            at = states, actions, draw(self.chances[states, actions])
            rewards = self.rewards[at] + self.noise * rng.normal(size=len(alive))
            ended, following = self.ended[at], self.following[at]
            parts.append(
                (alive, np.full(len(alive), step), states, actions, rewards, following, ended)
            )
            alive, states = alive[~ended], following[~ended]
        names = "episode", "step", "state", "action", "reward", "next_state", "terminated"
        return pd.DataFrame(
            dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        )

    def problem(self, log, folder) -> Problem:
        states, actions = np.indices(self.target.shape).reshape(2, -1)
        policy = pd.DataFrame(
            {"state": states, "action": actions, "probability": self.target.ravel()}
        )
        policy.to_csv(file := Path(folder, "policy.csv"), index=False)
        return load_problem(log, discount=self.discount, target={"file": file})


def outcomes(name, episodes, logs, first=0):
    """Return a row for each log: the truth, the estimate and the interval."""
    fixed, rows = None if name in ("random", *NOISY) else Task.gym(name), []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + logs):
            rng = np.random.default_rng([seed, episodes])
            *sizes, fitted = NOISY.get(name, [False])
            task = fixed or (Task.noisy(rng, *sizes) if sizes else Task.random(rng))
            log = task.play(episodes, rng)
            problem = load_problem(log, discount=0.9) if fitted else task.problem(log, folder)
            found = value(problem, quiet=True)
            truth = task.worth(problem.policy) if fitted else task.truth
            rows.append((truth, found.estimate, found.low, found.high))
    table = pd.DataFrame(rows, columns=["truth", "estimate", "low", "high"])
    return table.assign(covered=table.truth.between(table.low, table.high))


if __name__ == "__main__":
    missed = False
    for name in sys.argv[2:] or SIZES:
        for episodes in SIZES[name]:
            table = outcomes(name, episodes, int(sys.argv[1]))
            errors = table.estimate - table.truth
            print(
                f"{name}, {episodes:,} episodes: covers {table.covered.mean():.1%}, median width "
                f"{(table.high - table.low).median():.3g}, true value {table.truth.median():.3g}. "
                f"The middle 95% of the errors span {np.ptp(errors.quantile([0.025, 0.975])):.3g}, "
                f"around {errors.mean():.3g}.",
                flush=True,
            )
            missed |= table.covered.mean() < WANTED
    if missed:
        sys.exit(f"MISSED: the interval must cover the truth in {WANTED:.0%} of the logs.")
