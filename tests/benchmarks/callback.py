"""What the callbacks add, at their defaults, to a DQN with two hidden layers of 256 on CartPole.

DQN has the cheapest updates, so a callback weighs most there. Two whole runs differ by more than 5%
on a shared machine, so this times the callback inside one run, against the rest of that run.
"""

import sys
import time

import d3rlpy
import gymnasium
from stable_baselines3 import DQN

from stablerep.integrations import d3rlpy as offline
from stablerep.integrations import sb3 as online

STEPS, UPDATES = 20_000, 3_000
MOST = 0.03


class Clock:
    spent = 0.0

    def timed(self, function):
        def call(*arguments):
            start = time.process_time()
            result = function(*arguments)
            self.spent += time.process_time() - start
            return result

        return call


def in_sb3(callback, clock):
    for hook in ("init_callback", "on_rollout_start", "on_step", "on_training_end"):
        setattr(callback, hook, clock.timed(getattr(callback, hook)))
    model = DQN("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [256, 256]}, seed=0)
    return lambda: model.learn(STEPS, callback=callback)


def in_d3rlpy(callback, clock):
    algo, quiet = d3rlpy.algos.DQNConfig().create(), d3rlpy.logging.NoopAdapterFactory()
    options = {"callback": clock.timed(callback), "logger_adapter": quiet, "show_progress": False}
    return lambda: algo.fit(data, UPDATES, UPDATES, **options)


if __name__ == "__main__":
    d3rlpy.seed(0)
    policy = d3rlpy.algos.DiscreteRandomPolicyConfig().create()
    data = policy.collect(gymnasium.make("CartPole-v1"), n_steps=10_000, show_progress=False)
    cases = [
        ("SB3, warn", in_sb3, online.GuardCallback(), STEPS // 400),
        ("SB3, restore", in_sb3, online.GuardCallback("restore"), STEPS // 400),
        ("d3rlpy, warn", in_d3rlpy, offline.GuardCallback(data), UPDATES // 100),
        ("d3rlpy, restore", in_d3rlpy, offline.GuardCallback(data, "restore"), UPDATES // 100),
    ]
    lines, missed = [], False
    for name, prepare, callback, checks in cases:
        train, start = prepare(callback, clock := Clock()), time.process_time()
        train()
        training = time.process_time() - start - clock.spent
        share, done = clock.spent / training, len(callback.guard.history)
        lines.append(f"{name}: {done} checks add {share:.1%} to {training:.1f} s")
        missed |= done != checks or share > MOST
    print(*lines, sep="\n")
    if missed:
        sys.exit(f"MISSED: each callback must check every time, and add at most {MOST:.0%}.")
