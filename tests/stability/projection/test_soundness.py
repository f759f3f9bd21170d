"""No verdict may be wrong, and every way to a verdict must give the same one."""

import numpy as np
import pytest
import scipy.sparse

from stablerep import InputError, Monitor, check, features, load_problem
from stablerep.methods import TABLE_1, decompose
from stablerep.stability.algorithms.td import nested_stability
from tests.support import hazards


@pytest.mark.slow
def test_mixed_hazards_get_no_wrong_verdict_and_well_scaled_ones_are_decided():
    counts, wrong = hazards.compare(range(1_000))
    assert wrong == []
    for key in hazards.KEYS:
        assert counts[key, 0, "undecided"] == counts[key, 2, "undecided"] == 0
        assert counts[key, 8, "right"] > 3 * counts[key, 8, "undecided"] > 0


@pytest.mark.parametrize("repeats", [1, 500])
def test_next_features_that_leave_a_badly_scaled_row_space_are_not_called_stable(repeats):
    phi = np.repeat([[3e4, 3e4, 2e-4], [0, 0, 2e-4]], repeats, axis=0)
    next_phi = np.repeat([[0, 2e4, 3e-4], [2e4, 3e4, 2e-4]], repeats, axis=0)
    exact = map(hazards.fractions, (phi, next_phi, np.ones(len(phi))))
    assert hazards.truth(hazards.Case(*exact, 0.9, float, 4)) == (2, (False,) * 4)
    monitor = Monitor(0.9)
    monitor.update(phi, next_phi)
    for found in (check(phi, next_phi, discount=0.9), monitor.check()):
        assert "stable" not in (found.verdict, found.whitened_verdict, found.fqe_verdict)
        assert not found.positive_definite
        assert found.critical_discount < 0.85


@pytest.mark.slow
@pytest.mark.parametrize("goal", ["continue", "restart", "terminate"])
def test_a_sweep_and_check_give_one_answer(goal):
    problem = load_problem("four-rooms", goal=goal)
    for method in TABLE_1[1:]:  # pvf needs on-policy data
        phi = decompose(problem, method, 40, audit=False).features
        ranks = range(25, 41) if method == "krylov" else range(1, phi.shape[1] + 1, 6)
        for d, stability in nested_stability(problem, phi, ranks).items():
            assert stability.verdict == check(phi[:, :d], problem=problem).verdict, (method, d)


def test_the_resamples_of_an_undecided_batch_are_undecided():
    # Stable at the rank cut, and unstable at one three times lower.
    phi = np.tile(np.float32([[1, 1], [1e-6, -1e-6]]), (64, 1))
    next_phi = np.tile(np.float32([[0], [2]]), (64, 1)) * phi
    found = check(phi, next_phi, discount=0.9, episode=np.arange(128) // 2, bootstrap=20)
    assert (found.verdict, found.stable_share) == ("undecided", 0)
    assert found.margin > 0


@pytest.mark.slow
def test_draws_that_mislead_about_a_stable_problem_name_the_few_rows_that_decide(rooms):
    phi = features(rooms, "safe-laplacian", 10)
    next_phi, misled = rooms.step(phi), 0
    for seed in range(30):
        rows = np.random.default_rng(seed).choice(rooms.size, 20_000, p=rooms.xi)
        found = check(phi[rows], next_phi[rows], discount=rooms.discount, bootstrap=10)
        if found.verdict != "stable" or found.stable_share == 0:
            misled += 1
            assert any("few rows" in note and "row " in note for note in found.notes)
    assert misled > 5


@pytest.mark.parametrize(("episodes", "warned"), [(2, True), (10, True), (40, False)])
def test_a_bootstrap_on_few_episodes_gets_a_note(episodes, warned):
    phi = np.random.default_rng(0).normal(size=(2_001, 2))
    found = check(phi[:-1], phi[1:], discount=0.9, episode=np.arange(2_000) % episodes, bootstrap=5)
    assert any("blocks" in note for note in found.notes) == warned
    assert warned or found.notes == ()


def test_a_small_share_of_the_divergence_is_not_rounded_to_zero():
    found = check(np.ones((2_500, 1)), np.full((2_500, 1), 2.0), discount=0.9)
    assert found.diverging_pairs[0] == "row 0 (0.04%)"


def test_an_unstable_batch_names_the_rows_and_episodes_that_drive_it():
    phi, next_phi = np.ones((20_000, 1)), np.zeros((20_000, 1))
    next_phi[[17_000, 5], 0] = 30_000, 10_000
    found = check(phi, next_phi, discount=0.9, episode=np.arange(20_000) // 100)
    assert found.diverging_pairs == ("row 17000 (75%)", "row 5 (25%)")
    assert "row 17000" in found.notes[0]
    assert "episode 170" in found.notes[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(0, 400, 100))
def test_td_is_truly_stable_just_below_the_critical_discount(seed):
    for case in map(hazards.draw, range(seed, seed + 100)):
        case.discount = 0.998 * (case.found.critical_discount or 1.0)
        assert hazards.truth(case)[1][0]


def test_a_critical_discount_that_hangs_on_the_rank_cut_is_the_lower_one():
    phi, next_phi = np.float32([[1, 1 + 2**-20], [1, 1 - 2**-20]]), np.float32([[-3, 3], [3, -3]])
    found = check(phi, next_phi, discount=0.9)
    assert (found.verdict, found.critical_discount < 1e-5) == ("undecided", True)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_sums_take_no_real_direction_for_a_null_or_dead_one(form):
    phi, next_phi = np.array([[1, 1 + 2**-34], [1, 1 - 2**-34]]), np.array([[-3.0, 3], [3, -3]])
    assert check(form(phi), form(next_phi), discount=0.9).verdict == "unstable"
    with pytest.raises(InputError, match="Rescale"):
        check(form(np.diag([1, 1e-170])), form(np.diag([0, 3e-170])), discount=0.9)
