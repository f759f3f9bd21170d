"""TDC's verdict, against the eigenvalues of its dense mean update."""

import numpy as np
import pytest

from stablerep import check, features, load_problem
from tests.support import brute, cases


def test_the_two_state_chain_needs_a_large_enough_ratio():
    problem = load_problem("tsitsiklis-van-roy")
    slow, usual = (
        check([1, 2], problem=problem, algorithm="tdc", step_ratio=ratio, batch_size=1)
        for ratio in (0.1, 1.0)
    )
    assert (slow.finding.verdict, slow.finding.margin) == ("unstable", pytest.approx(-0.11))
    assert (usual.finding.verdict, usual.finding.margin) == ("stable", pytest.approx(0.115375))
    assert usual.run.max_step_size == pytest.approx(0.41966, rel=1e-5)


@pytest.mark.slow
def test_verdicts_agree_with_the_dense_update():
    seen = set()
    for seed in range(150):
        problem, ratio = cases.random_problem(seed, episodic=seed % 2), 10.0 ** (1 - seed % 5)
        phi = cases.random_features(seed, problem, 1 + seed % 3)
        found = check(phi, problem=problem, algorithm="tdc", step_ratio=ratio)
        matrix = brute.Moments(brute.table(problem, phi), 0.95, 1, step_ratio=ratio).matrix
        margin = np.linalg.eigvals(matrix).real.min()
        assert found.finding.margin == pytest.approx(margin)
        assert found.finding.verdict == ("stable" if margin > 0 else "unstable")
        assert found.finding.relative_td_error == found.relative_td_error
        seen.add((found.verdict, found.finding.verdict))
    assert seen >= {("stable", "stable"), ("unstable", "stable"), ("unstable", "unstable")}


def test_it_squares_small_eigenvalues(rooms):
    found = check(features(rooms, "successor-svd", 10), problem=rooms, algorithm="tdc").finding
    assert (found.verdict, found.margin) == ("stable", pytest.approx(6.3e-12, rel=0.02))


@pytest.mark.parametrize("scale", [1.0, 1e-9])
@pytest.mark.parametrize(
    ("phi", "next_phi"),
    [([[1, 0], [2, 0]], [[2, 1], [2, 0]]), ([[1, 1], [2, 2]], [[3, 1], [2, 2]])],
)
def test_next_features_outside_the_row_space_leave_it_undecided(phi, next_phi, scale):
    phi, next_phi = np.multiply(phi, [1, scale]), np.multiply(next_phi, [1, scale])
    found = check(phi, next_phi, discount=0.99, algorithm="tdc")
    assert (found.finding.verdict, "row space" in found.finding.evidence) == ("undecided", True)
    assert "tdc" not in [remedy.name for remedy in found.remedies]
    assert check(phi, phi[[1, 1]], discount=0.99, algorithm="tdc").finding.verdict == "stable"
