"""The four-room Schur basis at d = 40, against pyGPCCA's sorted Schur vectors."""

import time
import warnings
from dataclasses import replace

import numpy as np
from pygpcca._gpcca import _do_schur

from stablerep import features, load_problem
from stablerep.linalg.geometry import invariance_errors, subspace_distance
from tests.benchmarks.peers import race, row
from tests.support.cases import dense
from tests.support.precise import true_schur_basis


def run():
    problem, ranks = load_problem(), [k for k in range(1, 41) if k != 32]  # 32 halves a pair
    matrix, xi = dense(problem), problem.xi
    warnings.simplefilter("ignore")

    def gpcca():  # the part of GPCCA that does this job, without the clustering that follows
        return _do_schur(matrix, xi, 40, z="LM", method="brandts")[0]

    (ours, basis), (peer, theirs) = race(
        lambda: features(replace(problem), "schur", 40),  # a copy, with nothing cached
        gpcca,
        rounds=30,
        clock=time.process_time,
    )
    truth = true_schur_basis(problem, 40)
    worst = max(subspace_distance(xi, basis[:, :k], truth[:, :k]) for k in ranks)
    leak = np.max(invariance_errors(xi, basis, problem.step(basis), ranks))
    distance = subspace_distance(xi, theirs, truth)
    assert worst < 1e-6
    assert leak <= 1e-8
    assert distance < 1e-2
    agreement = f"ours within {worst:.0e} of the true span at every d, invariance error {leak:.0e}"
    work = '`features(problem, "schur", 40)`; pyGPCCA'
    row(work, ours, peer, f"{agreement}; the peer {distance:.0e} at d = 40")
