"""Certificates and searches that stand in for all the eigenvalues of a large matrix."""

from collections import Counter

import numpy as np
import pytest
import scipy.linalg

from stablerep import check
from stablerep.linalg import arnoldi, geometry, inertia
from stablerep.linalg.schur import SchurForm, lyapunov, stein
from stablerep.stability.analysis import discount
from tests.support import wide


@pytest.mark.slow
@pytest.mark.parametrize("drift", [0.1, 0.5, 1.0])
def test_the_sweep_over_frequencies_finds_the_crossing_of_the_march(monkeypatch, drift):
    rows = wide.relu(1_500, 150, drift)
    marched = check(*rows, discount=0.99).critical_discount
    monkeypatch.setattr(discount, "MARCHED_RANK", 0)
    monkeypatch.delattr(discount, "eigentriples")  # so that it cannot fall back on the march
    assert check(*rows, discount=0.99).critical_discount == pytest.approx(marched, rel=1e-7)


def test_lyapunov_and_stein_equations_are_solved_by_halving():
    matrix = np.random.default_rng(0).normal(size=(150, 150)) / 15
    shifted, eye = matrix + np.eye(150), np.eye(150)
    x, y = lyapunov(SchurForm(*scipy.linalg.schur(shifted))), stein(matrix)
    assert shifted.T @ x + x @ shifted == pytest.approx(eye, abs=1e-11)
    assert y - matrix.T @ y @ matrix == pytest.approx(eye, abs=1e-11)


def test_dominance_in_the_eigenbasis_holds_for_the_worst_matrix_within_the_error():
    # With E = −error, the least eigenvalue of this diagonal matrix falls as far as it can.
    seen, matrix = Counter(), np.diag(np.linspace(1, 1.001, 30))
    values, _, right = inertia.eigentriples(matrix)
    for size in np.geomspace(1e-3, 1e-1, 30):
        proved = inertia._keeps_inertia(matrix, error := np.full((30, 30), size), values, right)
        seen[proved, bool(np.linalg.eigvalsh(matrix - error)[0] > 0)] += 1
    assert set(seen) == {(True, True), (False, True), (False, False)}


def test_one_growing_mode_decides_a_large_matrix_unless_its_error_could_stop_it(monkeypatch):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 300)))[0]
    matrix = turn @ np.diag(np.r_[-0.5, np.linspace(0.1, 1, 299)]) @ turn.T
    assert inertia.judge(matrix, np.full((300, 300), 0.01)).verdict == "undecided"
    monkeypatch.delattr(inertia, "discs")
    found = inertia.judge(matrix, np.full((300, 300), 1e-12))
    assert (found.verdict, abs(found.slowest_mode @ turn[:, 0])) == ("unstable", pytest.approx(1))


def far_from_definite(margin):
    """Return a matrix of 300 rows whose leftmost eigenvalues are margin ± i/10, and their plane."""
    rng = np.random.default_rng(0)
    form = np.diag(np.geomspace(0.01, 1, 300))
    form[:2, :2], form[2, 3] = [[margin, 0.1], [-0.1, margin]], 0.5
    turn = np.linalg.qr(rng.normal(size=(300, 300)))[0]
    return turn @ form @ turn.T, turn[:, :2]


def test_a_witness_in_single_precision_proves_a_large_matrix_stable(monkeypatch):
    matrix, plane = far_from_definite(1e-3)
    monkeypatch.delattr(inertia, "discs")
    found = inertia.judge(matrix, np.full((300, 300), 1e-12))
    assert (found.verdict, found.margin) == ("stable", pytest.approx(1e-3, rel=1e-9))
    assert np.linalg.norm(found.slowest_mode @ plane) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("margin", "error", "verdict"),
    [(1e-9, 0, "stable"), (-1e-9, 0, "unstable"), (-3e-10, 0, "unstable"), (1e-3, 1, "undecided")],
)
def test_single_precision_decides_nothing_that_it_cannot_see(monkeypatch, margin, error, verdict):
    monkeypatch.setattr(inertia, "SINGLE_RANGE", -np.inf)  # so that it is always tried
    matrix, plane = far_from_definite(margin)
    bound = 1e-18 + error * 2 * abs(margin * plane @ plane.T)  # enough to flip the sign
    assert inertia.judge(matrix, bound).verdict == verdict


def test_choleskys_pivots_give_the_pivoted_qr():
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(310, 300)))[0]
    columns = np.geomspace(1, 1e4, 310)[:, None] * turn * np.geomspace(1, 1e-12, 300)
    (q, r, pivots), (_, plain, order) = (geometry.pivoted_qr(columns, c) for c in (1e4, np.inf))
    assert np.array_equal(pivots, order)
    assert np.abs(r.diagonal()) == pytest.approx(np.abs(plain.diagonal()), rel=1e-10, abs=0)
    assert (q @ r - columns[:, pivots]) / np.abs(r.diagonal()) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("slowest", [-1e-4, 0, 1e-7])
def test_single_precision_is_not_tried_where_a_slow_mode_would_defeat_it(monkeypatch, slowest):
    matrix = np.diag(np.r_[slowest, np.geomspace(1e-3, 1, 299)]) + np.eye(300, k=150) / 10
    assert arnoldi.slow_rate(matrix) == pytest.approx(slowest, abs=1e-12)
    monkeypatch.delattr(inertia, "SchurForm")
    found = inertia._shortcut(matrix, np.zeros_like(matrix))
    assert found is None or (found.verdict, slowest) == ("unstable", -1e-4)
