"""Certificates and searches that stand in for all the eigenvalues of a large matrix."""

from collections import Counter

import numpy as np
import pytest

from stablerep import check
from stablerep.analysis import discount
from stablerep.linalg import inertia
from stablerep.linalg.lyapunov import lyapunov, stein
from tests.support import wide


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
    x, y = lyapunov(shifted), stein(matrix)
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
