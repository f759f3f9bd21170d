"""The whole `exact` sweep in process, against the plain NumPy and SciPy of the guide."""

import time
from dataclasses import replace

import numpy as np

from stablerep import load_problem
from stablerep.methods import TABLE_1
from stablerep.paper.exact.compute import score_method
from tests.benchmarks.peers import race, row
from tests.support.cases import dense
from tests.support.pages import blocks

D, METHODS = 40, [name for name in TABLE_1 if name != "pvf"]
COLUMNS = "margin", "projection_error", "td_error", "invariance_error"
ONE_ACTION = 0.01  # what a near-tie in one of the 104 states can move the policy error by


def own_sweep(problem):
    return [score_method(problem, range(1, D + 1), "auto", 0, method) for method in METHODS]


def run(rounds=15):
    problem = load_problem()
    exec(*blocks("docs/guide/paper.md", "python"), page := {"print": lambda _: None})
    arrays = dense(problem), problem.xi, problem.reward, problem.discount
    (ours, scored), (peer, plain) = race(
        lambda: own_sweep(replace(problem)),  # a copy, with nothing cached
        lambda: page["figure2"](*arrays),
        rounds=rounds,
        clock=time.process_time,
    )
    compared = 0
    for mine in (found for result in scored for found in result.rows):
        theirs = plain[mine["method"], mine["d"]]
        assert (theirs["margin"] > 0) == (mine["verdict"] == "stable")
        # The plain code halves a conjugate pair, and loses the span of long raw Krylov bases.
        if mine["rank"] == mine["d"] and (mine["method"] != "krylov" or mine["d"] <= 20):
            assert all(np.isclose(mine[c], theirs[c], rtol=1e-3, atol=1e-6) for c in COLUMNS), mine
            assert abs(mine["policy_error"] - theirs["policy_error"]) <= ONE_ACTION, mine
            compared += 1
    agreement = f"280 verdicts; values within 0.1% on the {compared} rows that the peer can compute"
    row("`exact` sweep; dense NumPy and SciPy", ours, peer, agreement)
