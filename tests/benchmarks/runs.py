"""`check` with its `run`, against one product ΦᵀΦ′."""

import time

import numpy as np

from stablerep import check
from tests.benchmarks.peers import race, row
from tests.support import wide

ROWS, BATCH = 100_000, 32


def against_a_product(name, phi, next_phi, rounds):
    reward = np.random.default_rng(0).random(ROWS)
    (ours, found), (peer, _) = race(
        lambda: check(phi, next_phi, discount=0.99, reward=reward, batch_size=BATCH).run,
        lambda: phi.T @ next_phi,
        rounds,
        time.process_time,
    )
    width = found.min_diverging_step_size / found.max_step_size - 1
    assert width < 0.1
    row(f"`run`, {name}; ΦᵀΦ′", ours, peer, f"the bracket is {width:.1%} wide")


def run():
    rng = np.random.default_rng(0)
    layer, states = rng.standard_normal((32, 256)), rng.standard_normal((ROWS, 32))
    following = 0.85 * states + 0.5 * rng.standard_normal(states.shape) + 0.02
    dense = (np.maximum(side @ layer, 0) for side in (states, following))
    against_a_product("100,000 × 256 ReLU", *dense, rounds=2)
    against_a_product("100,000 × 1,536 tiles", *wide.tile_coding(ROWS), rounds=1)
