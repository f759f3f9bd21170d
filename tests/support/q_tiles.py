"""Q-learning's verdicts on tile-coded Gymnasium tasks: `python -m tests.support.q_tiles 60`.

Each case logs 5,000 random steps of a classic-control task, and codes each action's states by its
own few tilings.
"""

import sys
from collections import Counter

import gymnasium
import numpy as np

from stablerep import check

TASKS, ROWS = ("MountainCar-v0", "CartPole-v1", "Acrobot-v1"), 5_000


def draw(seed):
    rng, env = np.random.default_rng(seed), gymnasium.make(TASKS[seed % len(TASKS)])
    rows, state, actions = [], env.reset(seed=seed)[0], int(env.action_space.n)
    for action in rng.integers(actions, size=ROWS):
        following, _, ended, cut, _ = env.step(action)
        rows.append((state, action, following, ended))
        state = env.reset()[0] if ended or cut else following
    states, taken, following, ended = map(np.array, zip(*rows, strict=True))
    low, span = states.min(axis=0), np.ptp(states, axis=0)
    tilings, side = int(rng.choice([2, 4])), int(rng.integers(2, 5))
    # Each tiling covers two of the coordinates, with an offset of its own.
    axes = np.array([rng.choice(len(low), 2, replace=False) for _ in range(tilings)])
    offsets = rng.random((tilings, 2))

    def code(points):
        cells = (np.clip((points - low) / span, 0, 1)[:, axes] * (side - 1) + offsets).astype(int)
        tiles = np.eye(side**2)[cells @ [side, 1]].reshape(len(points), -1)
        return np.einsum("ab,nt->nabt", np.eye(actions), tiles).reshape(len(points), actions, -1)

    return {
        "phi": code(states)[range(ROWS), taken],
        "next_phi": code(following),
        "terminated": ended,
    }


if __name__ == "__main__":
    cases = map(draw, range(int(sys.argv[1])))
    found = (check(**rows, discount=0.99, algorithm="q-learning").finding for rows in cases)
    print(Counter((str(finding.verdict), finding.observed) for finding in found))
