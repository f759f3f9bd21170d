"""Float64 results against the same quantities in 400-bit arithmetic."""

import numpy as np
import pytest
from flint import arb_mat

from stablerep import check
from stablerep.linalg.geometry import subspace_distance
from stablerep.methods import decompose
from stablerep.stability.algorithms.td import nested_stability
from tests.support import cases
from tests.support.precise import (
    factors,
    gram_schmidt,
    true_margin,
    true_powers,
    true_schur_basis,
    wide,
)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "tolerance"), [("schur", 1e-6), ("orthogonal-krylov", 1e-11)])
def test_four_room_spans(rooms, method, tolerance):
    if method == "schur":
        truth = true_schur_basis(rooms, 40)
    else:
        truth = gram_schmidt(rooms.xi, true_powers(rooms, 39))
    basis = decompose(rooms, method, 40)
    for rank in {basis.rank(d) for d in range(1, 41)}:
        assert subspace_distance(rooms.xi, basis.columns[:, :rank], truth[:, :rank]) < tolerance


@pytest.mark.slow
def test_raw_krylov_verdicts(rooms):
    powers = arb_mat([p.entries() for p in true_powers(rooms, 40)])
    gram = powers * wide(np.diag(rooms.xi)) * powers.transpose()
    found = nested_stability(rooms, decompose(rooms, "krylov", 40).raw, range(1, 41))
    for d, stability in found.items():
        block = [[gram[i, j] - rooms.discount * gram[i, j + 1] for j in range(d)] for i in range(d)]
        margin = true_margin(arb_mat(block))
        assert stability.verdict == ("stable" if margin > 0 else "unstable")
        assert stability.margin == pytest.approx(margin, rel=1e-7)


def test_columns_of_very_different_sizes_get_the_true_verdict():
    verdicts = set()
    for seed in range(100):
        problem = cases.random_problem(seed)
        phi = cases.random_features(seed, problem, 6) * 10 ** np.random.default_rng(seed).uniform(
            -10, 0, 6
        )
        (moves, choices), exact = factors(problem), wide(phi)
        differences = exact - moves * (choices * exact) * problem.discount
        margin = true_margin(exact.transpose() * wide(np.diag(problem.xi)) * differences)
        found = check(phi, problem=problem)
        assert found.verdict == ("stable" if margin > 0 else "unstable")
        assert found.margin == pytest.approx(margin, rel=1e-3, abs=0)
        verdicts.add(found.verdict)
    assert len(verdicts) == 2
