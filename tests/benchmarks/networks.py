"""The networks' loop against a bare PyTorch loop, and the families' cost against their size.

Usage: python -m tests.benchmarks.networks
"""

import copy
import sys
import time

import numpy as np
import torch
from torch import nn

import stablerep
from stablerep.benchmark.scores import score
from stablerep.methods.learned.learners import Data
from stablerep.methods.learned.losses import krylov
from stablerep.problems.sampling import estimated

D, STEPS, BATCH, PERIOD, ROUNDS = 16, 1_000, 256, 25, 5
FAMILIES = "mountain-car", "pendulum", "puddle-world"
SIZES = 64, 100, 141, 200
MOST_RATIO, MOST_POWER = 1.2, 1.25


def seconds(work, *arguments, **keys):
    start = time.process_time()
    work(*arguments, **keys)
    return time.process_time() - start


def bare(data, width):
    """The loss of `net-krylov` as a script has it, with the log as tensors and a target copy."""
    seen, policy, reward, going_on = (
        torch.tensor(own, dtype=torch.float32)
        for own in (data.observations, data.policy, data.log.reward, data.log.continuation)
    )
    seen, actions = (seen - seen.mean(0)) / seen.std(0), policy.shape[1]
    state, action = map(torch.tensor, np.divmod(data.log.pair, actions))
    following, places = torch.tensor(data.log.next_pair // actions), torch.arange(BATCH)
    net = nn.Sequential(
        *(nn.Linear(seen.shape[1], width), nn.LayerNorm(width), nn.ReLU()),
        *(nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()),
        *(nn.Linear(width, actions * D), nn.Unflatten(1, (actions, D))),
    )
    target, adam = copy.deepcopy(net), torch.optim.Adam(net.parameters(), 3e-3, fused=True)
    for step in range(STEPS):
        if step % PERIOD == 0:
            target.load_state_dict(net.state_dict())
        rows = torch.randint(len(state), (BATCH,))
        with torch.no_grad():
            later = following[rows]
            means = going_on[rows, None] * (policy[later, :, None] * target(seen[later])).sum(1)
        phi = net(seen[state[rows]])[places, action[rows]]
        loss = (phi - torch.column_stack([reward[rows], means[:, :-1]])).square().mean()
        adam.zero_grad()
        loss.backward()
        adam.step()


def ours(data, width):
    next(krylov(data, D, steps=STEPS, batch=BATCH, rate=3e-3, width=width, period=PERIOD))


def loop_ratio(width):
    known = estimated(stablerep.load_problem("mountain-car"), 20_000, np.random.default_rng(0))
    data = Data(known, 0)
    times = [[seconds(loop, data, width) for loop in (ours, bare)] for _ in range(ROUNDS)]
    own, plain = np.min(times, axis=0)
    print(f"width {width}: {own:.2f} s, against {plain:.2f} s bare: {own / plain:.2f}×")
    return own / plain


def own_reward(family, size):
    problem = stablerep.load_problem(family, options={"size": size})
    score(problem, np.random.default_rng(0).normal(size=(problem.size, D)))


def new_rewards_too(family, size):
    keys = {"methods": "random", "d": D, "transitions": None, "instances": 1, "jobs": 1}
    stablerep.survey(problems={family: {"options": {"size": size}}}, quiet=True, **keys)


def growth(work, family):
    """Return the power of the number of pairs with which building and scoring d features grow."""
    work(family, 8)  # so that no import is timed
    times = [seconds(work, family, size) for size in SIZES]
    power = np.polyfit(2 * np.log(SIZES), np.log(times), 1)[0]
    print(f"{family}, {work.__name__}, sizes {SIZES}: {np.round(times, 2)} s, or pairs^{power:.2f}")
    return power


if __name__ == "__main__":
    torch.set_num_threads(1)
    ratio = max(map(loop_ratio, (64, 128)))
    power = max(growth(work, own) for work in (own_reward, new_rewards_too) for own in FAMILIES)
    if ratio > MOST_RATIO or power > MOST_POWER:
        sys.exit(f"MISSED: at most {MOST_RATIO}× a bare loop, and at most pairs^{MOST_POWER}.")
