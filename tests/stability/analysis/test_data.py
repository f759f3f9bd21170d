"""Batches, monitors and repair from data alone."""

import copy
import dataclasses
import pickle
import weakref

import numpy as np
import pytest

from stablerep import (
    InputError,
    Monitor,
    NoRepairError,
    Problem,
    check,
    features,
    repair,
    stabilise,
)
from stablerep.stability.analysis import diagnosis as module
from tests.support import cases


def transitions(seed, rows=600, d=3):
    rng = np.random.default_rng(seed)
    phi = rng.normal(size=(rows, d))
    next_phi = phi @ np.diag(np.linspace(0, 1.1, d)) + rng.normal(size=(rows, d))
    return {"phi": phi, "next_phi": next_phi, "reward": rng.normal(size=rows)}


def part(arrays, rows):
    return {name: array[rows] for name, array in arrays.items()}


def test_continuation_scales_each_rows_bootstrap():
    # A = ½(1 − 0.9) + ½(1 − 0.9 · 3c)
    for c in (0, 0.5, 1):
        found = check([[1], [1]], [[1], [3 if c else np.nan]], discount=0.9, continuation=[1, c])
        assert found.margin == pytest.approx(0.55 - 1.35 * c)


def test_a_discount_of_one_needs_a_row_that_ends():
    found = check(np.eye(2), np.eye(2)[[1, 1]], discount=1, terminated=[0, 1], reward=[1, 1])
    assert (found.verdict, found.weights.tolist()) == ("stable", pytest.approx([2, 1]))
    with pytest.raises(InputError, match="terminated"):
        check(np.eye(2), np.eye(2), discount=1, terminated=[0, 1], weight=[1, 0])


def test_the_leading_axes_of_vector_environments_are_rows():
    flat = transitions(0, 20_000)
    stacked = {name: a.reshape(4_000, 5, *a.shape[1:]) for name, a in flat.items()}
    assert check(**stacked, discount=0.9).weights == pytest.approx(
        check(**flat, discount=0.9).weights
    )
    stacked["phi"][3_000, 2, 1] = np.inf
    with pytest.raises(InputError, match="row 15002, column 1"):
        check(**stacked, discount=0.9)


def test_mistaken_calls_name_what_was_meant():
    phi = np.ones((2, 1))
    with pytest.raises(InputError, match="continuation"):
        check(phi, phi, discount=np.array([0.9, 0.0]))
    with pytest.raises(InputError, match=r"continuation.*row 1"):
        check(phi, phi, discount=0.9, continuation=[1, 1.5])
    for keywords in ({}, {"discount": 0.9}):
        with pytest.raises(InputError, match="stabilise"):
            repair(phi, phi, **keywords)


@pytest.mark.parametrize("episodes", [30, 300])
def test_pickled_and_merged_monitors_equal_one_check_in_any_order(episodes):
    rng = np.random.default_rng(1)
    arrays = transitions(1) | {
        "episode": rng.integers(episodes, size=600),
        "continuation": rng.random(600) ** 0.01,
    }
    whole, monitors = check(**arrays, discount=0.92, bootstrap=40, seed=3), []
    for rows in np.array_split(rng.permutation(600), [20, 50, 400]):
        monitor = Monitor(0.92, bootstrap=40, seed=3)
        monitor.update(**part(arrays, rows))
        monitors.append(pickle.loads(pickle.dumps(monitor)))
    before = monitors[1].check().margin
    found = Monitor(0.92, bootstrap=40, seed=3)
    for monitor in monitors:
        found.merge(monitor)
    found = found.check()
    assert 0 < found.stable_share == whole.stable_share < 1
    assert found.weights == pytest.approx(whole.weights)
    assert (found.diverging_pairs, monitors[1].check().margin) == ((), before)


def test_without_episodes_a_monitor_resamples_the_same_runs_of_rows_as_check():
    arrays, monitor, other = transitions(1), Monitor(0.9, bootstrap=40), Monitor(0.9, bootstrap=1)
    for rows in np.array_split(np.arange(600), 23):
        monitor.update(**part(arrays, rows))
    assert (
        0 < monitor.check().stable_share == check(**arrays, discount=0.9, bootstrap=40).stable_share
    )
    other.update(**arrays)
    margin = monitor.check().margin
    assert monitor.merge(other).check().margin == pytest.approx(margin)
    assert len(monitor._blocks.parts) <= 64


def test_monitors_that_do_not_fit_refuse_to_merge_and_lose_nothing():
    def filled(discount=0.9, d=3, **columns):
        monitor = Monitor(discount)
        monitor.update(**transitions(0, 600, d), **columns)
        return monitor

    monitor = filled()
    for other, message in ((filled(0.8), "discount"), (filled(d=2), "2 columns"), (3, "int")):
        with pytest.raises(InputError, match=message):
            monitor.merge(other)
    with pytest.raises(InputError, match="bootstrap"):
        monitor.check(bootstrap=5)
    assert monitor.check().margin == filled().check().margin
    assert filled(episode=np.arange(600) // 20).check(bootstrap=5).stable_share is not None


def test_costly_keys_wait_until_they_are_read_and_ignore_later_changes(monkeypatch, rooms):
    phi, calls = features(rooms, "successor-svd", 10), []
    expected = check(phi, problem=rooms).to_dict()
    real = module.critical_discount
    monkeypatch.setattr(module, "critical_discount", lambda of: calls.append(of) or real(of))
    found = check(phi, problem=rooms)
    phi[:] = 0
    assert (found.verdict, calls) == ("unstable", [])
    for same in (
        found,
        pickle.loads(pickle.dumps(found)),
        copy.deepcopy(found),
        dataclasses.replace(found),
    ):
        assert same.to_dict() == expected
    assert len(calls) == 1


def test_reading_the_verdict_alone_does_not_solve_for_q(monkeypatch):
    problem = cases.random_problem(0)
    monkeypatch.delattr(Problem, "values")
    found = check(cases.random_features(0, problem), problem=problem)
    assert found.verdict == ("stable" if found.margin > 0 else "unstable")
    with pytest.raises(AttributeError, match="values"):
        _ = found.relative_td_error


def test_a_check_does_not_keep_its_rows_alive():
    phi = np.eye(3)
    found, alive = check(phi, phi, discount=0.9), weakref.ref(phi)
    del phi
    assert (alive(), found.margin) == (None, pytest.approx(0.1 / 3))


def test_stabilise_changes_as_little_as_it_must():
    seen = set()
    for seed in range(60):
        problem = cases.random_problem(seed, episodic=seed % 2)
        rows = cases.as_rows(problem, phi := cases.random_features(seed, problem, 2 + seed % 4))
        before = check(phi, problem=problem)
        seen.add(before.cause)
        if before.cause == "span":
            with pytest.raises(NoRepairError, match="reduce"):
                stabilise(**rows, discount=problem.discount)
            unstable = int((before.whitened_eigenvalues.real < 0).sum())
            with pytest.warns(UserWarning, match=f"dropped {unstable} of {before.rank}"):
                transform = stabilise(**rows, discount=problem.discount, reduce=True)
            assert transform.shape == (before.dimension, before.rank - unstable)
        else:
            transform = stabilise(**rows, discount=problem.discount, reduce=True)
            assert np.array_equal(transform, np.eye(before.dimension)) == (before.cause is None)
        assert cases.plain_margin(problem, phi @ transform) > 0
    assert seen == {None, "basis", "span"}


def test_repair_reduces_on_the_command_line(cli, rooms):
    np.save("phi.npy", phi := features(rooms, "successor-svd", 10))
    np.savez("batch.npz", **cases.as_rows(rooms, phi))
    assert "--reduce" in cli("repair", "batch.npz", "o.npz", "--discount", 0.99, code=3).err
    assert "Dropped" in cli("repair", "batch.npz", "o.npz", "--discount", 0.99, "--reduce").out
    assert cases.plain_margin(rooms, phi @ np.load("o.npz")["transform"]) > 0
    cli("repair", "phi.npy", "m.npz", "--problem", "four-rooms", "--reduce")
    assert np.load("m.npz")["phi"].shape[1] < 10
    cli("check", "m.npz", "--problem", "four-rooms")
    with pytest.raises(NoRepairError, match="leaves nothing"):
        stabilise([[1], [2]], [[2], [2]], discount=0.99, reduce=True)


def test_a_result_neither_holds_its_batch_nor_follows_a_changed_problem():
    rows = transitions(0)
    found, held = check(**rows, discount=0.9, seed=None), weakref.ref(rows.pop("phi"))
    assert (held(), found.rank) == (None, 3)
    problem = cases.random_problem(0)
    phi = cases.random_features(0, problem)
    expected, found = check(phi, problem=problem).to_dict(), check(phi, problem=problem)
    problem.xi[:] = 1 / problem.size
    assert found.to_dict() == expected


def test_features_with_a_row_per_state_and_a_column_per_pair_are_transposed(rooms):
    with pytest.raises(InputError, match="transposed"):
        check(np.ones((104, 416)), problem=rooms)


def test_coverage_is_judged_under_the_data_distribution():
    # Without the unvisited state, A = ξ₀(1 − 0.9 · 2) + 4ξ₁, which is positive for ξ₀ < 5/6.
    moves, phi = [[0, 1, 0], [0, 0, 1], [0, 0, 1]], [1, 2, 10]
    causes = [check(phi, problem=cases.chain(moves, xi)).cause for xi in ([4, 1, 0], [6, 1, 0])]
    assert causes == ["coverage", "span"]


def test_a_monitor_refuses_tile_indices():
    with pytest.raises(InputError, match="one_hot"):
        Monitor(0.9).update([[0, 3], [1, 3], [0, 2]], [[0, 3], [1, 2], [1, 2]])
