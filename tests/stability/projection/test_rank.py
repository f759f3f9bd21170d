"""Verdicts on features whose rank, or whose spectrum, is in doubt."""

from collections import Counter

import numpy as np
import pytest
import scipy.linalg
from scipy.sparse import csr_array

from stablerep import Monitor, check, features
from stablerep.linalg.inertia import judge, judge_contraction
from tests.support import cases


@pytest.mark.parametrize("from_data", [False, True])
@pytest.mark.parametrize("method", ["schur", "successor-svd"])
def test_float32_features_of_low_rank_get_their_spans_verdict(rooms, method, from_data):
    span = features(rooms, method, 31)
    phi = span.astype(np.float32) @ np.random.default_rng(0).normal(size=(31, 256)).astype(
        np.float32
    )
    found = (
        check(**cases.as_rows(rooms, phi), discount=0.99)
        if from_data
        else check(phi, problem=rooms)
    )
    assert (found.dimension, found.rank) == (256, 31)
    assert found.whitened_verdict == check(span, problem=rooms).verdict
    assert found.verdict != "undecided"


@pytest.mark.parametrize("scale", [1e-5, 1e-12])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_column_is_not_a_dead_one(rooms, scale, dtype):
    stable, unstable = features(rooms, "safe-laplacian", 5), features(rooms, "laplacian", 1)
    phi = np.hstack([scale * unstable, stable, stable[:, :2], np.zeros((416, 2))]).astype(dtype)
    for found in (check(phi, problem=rooms), check(**cases.as_rows(rooms, phi), discount=0.99)):
        assert (found.verdict, found.rank) == ("unstable", 6)


def test_a_verdict_that_hangs_on_the_rank_cut_is_undecided():
    # Two columns differ by 16 units of float32, and only in a direction that is unstable.
    phi = np.array([[1, 1], [2e-6, -2e-6]], dtype=np.float32)
    next_phi = np.float32([[0], [2]]) * phi
    found = check(phi, next_phi, discount=0.9)
    assert found.verdict == "undecided"
    assert any("rank_tol" in note for note in found.notes)
    assert check(phi, next_phi, discount=0.9, rank_tol=1e-3).verdict == "stable"
    assert check(np.float64(phi), np.float64(next_phi), discount=0.9, rank_tol=1e-9).rank == 2


def test_smooth_float32_features_are_decided_from_data():
    # Their singular values run down to the noise, where plain sums have no digits left.
    rng = np.random.default_rng(0)
    layer, bias = rng.normal(size=(2, 64)).astype("f4") / 2, rng.normal(size=64).astype("f4") / 2
    phi = np.tanh(rng.uniform(-1, 1, (5_000, 2)).astype("f4") @ layer + bias)
    on_policy, monitor = np.roll(phi, -1, axis=0), Monitor(0.99)
    for rows in np.split(np.arange(5_000), 100):
        monitor.update(phi[rows], on_policy[rows])
    for found in (check(phi, on_policy, discount=0.99), monitor.check()):
        assert (found.verdict, found.whitened_verdict, found.positive_definite) == (
            "stable",
            "stable",
            True,
        )
    assert check(phi, phi, discount=0.9, bootstrap=3).stable_share == 1


def test_a_direction_too_fine_for_sums_still_counts_in_float64():
    problem = cases.chain(np.eye(3)[[1, 1, 2]], xi=np.ones(3), discount=0.99)
    phi = np.column_stack([np.ones(3), 1 + np.pi / 15e6 * np.array([1, 2, -3])])
    model, data = check(phi, problem=problem), check(**cases.as_rows(problem, phi), discount=0.99)
    assert (data.rank, data.verdict) == (model.rank, model.verdict) == (2, "unstable")


def test_real_directions_under_the_rank_cut_get_a_note():
    phi = np.array([[1, 1], [1e-6, -1e-6]], dtype=np.float32)
    found = check(phi, phi, discount=0.9)
    assert (found.verdict, found.rank) == ("stable", 1)
    assert "rank cut" in found.notes[0]


@pytest.mark.slow
def test_tabular_features_are_stable_however_non_normal_p_is(rooms):
    found = check(np.eye(416), problem=rooms)
    assert (found.verdict, found.whitened_verdict, found.fqe_verdict) == ("stable",) * 3


@pytest.mark.parametrize(
    ("diagonal", "verdict"), [(0.5, "stable"), (-0.5, "unstable"), (1e-4, "undecided")]
)
def test_a_jordan_block_is_judged_by_its_pseudospectrum(diagonal, verdict):
    # An error of 1e-15 moves these eigenvalues by about 3 · (1e-15)^(1/6) = 1e-2.
    block, error = diagonal * np.eye(6) + 3 * np.eye(6, k=1), np.full((6, 6), 1e-15)
    assert judge(block, error).verdict == verdict
    assert judge_contraction(np.eye(6) - block, error) == verdict


def test_a_decided_verdict_holds_for_every_matrix_within_the_error():
    seen, rng = Counter(), np.random.default_rng(0)
    for _ in range(300):
        turn = np.linalg.qr(rng.normal(size=(4, 4)))[0]
        shape = np.triu(rng.normal(size=(4, 4)), 1) + np.diag(10 ** rng.uniform(-4, 0, 4))
        matrix, error = (
            turn @ shape @ turn.T - 1e-3 * np.eye(4),
            np.full((4, 4), 10 ** rng.uniform(-9, -3)),
        )
        verdict = judge(matrix, error).verdict
        margins = np.linalg.eigvals(matrix + error * rng.choice([-1, 1], (50, 4, 4))).real.min(
            axis=1
        )
        assert verdict == "undecided" or ((margins > 0) == (verdict == "stable")).all()
        seen[verdict] += 1
    assert len(seen) == 3


def barely_independent(bits, padding):
    """The last direction is 2^−bits long, and grows. Other columns are one-hot, and end."""
    phi = [[1, 1, 1], [1, 1 + 2**-10, 1], [1, 1, 1 + 2.0**-bits]]
    sides = phi, np.diag([0, 0, 3 * 2.0**-bits])
    return [scipy.linalg.block_diag(side, np.eye(padding) * (side is phi)) for side in sides]


@pytest.mark.parametrize(("bits", "padding"), [(34, 0), (37, 0), (40, 0), (34, 50), (37, 50)])
def test_sparse_rows_keep_a_direction_that_dense_rows_keep(bits, padding):
    rows = barely_independent(bits, padding)
    full, thin = (check(*map(kind, rows), discount=0.9) for kind in (np.array, csr_array))
    assert (thin.verdict, thin.rank) == (full.verdict, full.rank)
    assert thin.verdict != "stable"


def test_a_monitor_notes_a_direction_that_it_cannot_read_again():
    monitor = Monitor(0.9)
    monitor.update(*map(csr_array, barely_independent(34, 0)))
    assert "rank cut" in "".join(monitor.check().notes)
