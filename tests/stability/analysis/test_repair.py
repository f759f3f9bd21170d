"""Repair changes features as little as will make them stable."""

from collections import Counter

import numpy as np
import pytest

from stablerep import NoRepairError, check, errors, features, repair
from tests.support import cases


@pytest.mark.slow
def test_the_output_is_stable_and_holds_the_original_span():
    seen = Counter()
    for seed in range(150):
        problem = cases.random_problem(seed, episodic=seed % 2)
        phi = cases.random_features(seed, problem, 1 + seed % 5)
        before, repaired = check(phi, problem=problem), repair(problem, phi)
        scaled = np.sqrt(problem.xi)[:, None] * phi
        assert cases.plain_margin(problem, repaired) > 0
        assert cases.projector(problem, repaired) @ scaled == pytest.approx(scaled, abs=1e-10)
        if before.cause is None:
            assert np.array_equal(repaired, phi)
        elif before.cause == "basis":
            fixed_point = repaired @ check(repaired, problem=problem).weights
            assert fixed_point == pytest.approx(phi @ before.weights)
        assert (repaired.shape[1] > phi.shape[1]) == (before.cause == "span")
        seen[before.cause] += 1
    assert set(seen) == {None, "basis", "span"}


@pytest.mark.slow
def test_every_unstable_successor_basis_is_repaired_and_stays_useful(rooms):
    basis = features(rooms, "successor-svd", 40)
    unstable = [d for d in range(1, 41) if cases.plain_margin(rooms, basis[:, :d]) < 0]
    assert len(unstable) == 27
    for d in unstable:
        repaired = repair(rooms, basis[:, :d])
        assert cases.plain_margin(rooms, repaired) > 0
        assert errors(rooms, repaired).policy_error < 0.15


def test_coverage_has_no_repair(cli, tmp_path):
    np.savez("m.npz", P=[[0, 1], [0, 1]], r=[0, 0], xi=[1, 0])
    np.save("phi.npy", [[1.0], [2.0]])
    assert "coverage" in cli("repair", "phi.npy", "o.npz", "--problem", "m.npz", code=3).err
    assert not (tmp_path / "o.npz").exists()
    with pytest.raises(NoRepairError, match="coverage"):
        repair(cases.chain([[0, 1], [0, 1]], xi=[1, 0]), [1, 2])


def test_from_data_only_whitening_is_possible(cli):
    star = np.column_stack([2 * np.eye(7), np.ones(7)])
    star[6, 6:] = 1, 2
    np.savez("baird.npz", phi=star, next_phi=star[[6] * 7])
    cli("repair", "baird.npz", "o.npz", "--discount", 0.99)
    transform = np.load("o.npz")["transform"]
    assert transform.shape == (8, 7)
    assert check(star @ transform, star[[6] * 7] @ transform, discount=0.99).verdict == "stable"
    np.savez("two.npz", phi=[[1], [2]], next_phi=[[2], [2]])
    assert "--reduce" in cli("repair", "two.npz", "o.npz", "--discount", 0.99, code=3).err
