"""`check` with its `run`, against one product ΦᵀΦ′, and a survey's run against its verdict."""

import time
import warnings

import numpy as np

from stablerep import Verdict, check, features, load_problem
from stablerep.stability.algorithms.td import TD
from stablerep.stability.projection.project import project_model
from stablerep.stability.runs.run import Minibatch
from tests.benchmarks.peers import race, row
from tests.support import wide

ROWS, BATCH = 100_000, 32
FAMILIES = "maze", "garnet", "chain"  # those of the default survey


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


def against_the_verdict(d):
    """Time one stable basis of a survey, on average."""
    problems = [load_problem(name, seed=seed) for name in FAMILIES for seed in range(5)]
    with warnings.catch_warnings(action="ignore"):  # of ties and pairs at the cut
        bases = [
            (problem, features(problem, method, d))
            for problem in (*problems, load_problem("four-rooms"))
            for method in ("schur", "orthogonal-krylov", "deflated-krylov")
        ]

    def verdict(basis):
        return TD().judge(project_model(*basis)).verdict

    stable = [basis for basis in bases if verdict(basis) is Verdict.STABLE]
    (ours, found), (peer, _) = race(
        lambda: [Minibatch(BATCH).run(project_model(*b), TD(), Verdict.STABLE) for b in stable],
        lambda: [verdict(basis) for basis in stable],
        5,
        time.process_time,
    )
    widths = [own.min_diverging_step_size / own.max_step_size - 1 for own in found]
    agreement = f"the median bracket is {np.median(widths):.0e} wide, the widest {max(widths):.0%}"
    row(f"`run`, a model at d = {d}; its verdict", *np.divide([ours, peer], len(stable)), agreement)


def run():
    against_the_verdict(16)
    rng = np.random.default_rng(0)
    layer, states = rng.standard_normal((32, 256)), rng.standard_normal((ROWS, 32))
    following = 0.85 * states + 0.5 * rng.standard_normal(states.shape) + 0.02
    dense = (np.maximum(side @ layer, 0) for side in (states, following))
    against_a_product("100,000 × 256 ReLU", *dense, rounds=2)
    against_a_product("100,000 × 1,536 tiles", *wide.tile_coding(ROWS), rounds=1)
