"""Verdicts for a user's features, with a model and from data."""

import dataclasses
import pickle
import tracemalloc
import weakref
from collections import Counter

import numpy as np
import pytest

from stablerep import InputError, Monitor, check, errors, features, load_problem
from stablerep.methods import decompose
from stablerep.problems.batch import Batch
from stablerep.stability.algorithms.td import TD
from stablerep.stability.analysis import diagnosis
from stablerep.stability.analysis.accuracy import Ranking
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.project import project
from stablerep.stability.runs.run import Minibatch
from tests.support import cases


def own(name, **settings):
    problem = load_problem(name, **settings)
    return check(problem.example.features, problem=problem)


def test_baird():
    found = own("baird")
    assert (found.verdict, found.whitened_verdict, found.cause) == ("unstable", "stable", "basis")
    assert (found.dimension, found.rank) == (8, 7)
    assert found.margin == pytest.approx(-0.239250, abs=1e-6)
    assert found.critical_discount == pytest.approx(15 / 17)
    assert own("baird", discount=0.8).verdict == "stable"


@pytest.mark.parametrize(
    ("discount", "verdict"),
    [(0, "stable"), (0.8, "stable"), (5 / 6, "undecided"), (0.99, "unstable")],
)
def test_two_state_chain_turns_unstable_at_five_sixths(discount, verdict):
    found = own("tsitsiklis-van-roy", discount=discount)
    assert found.verdict == found.whitened_verdict == found.fqe_verdict == verdict
    assert found.margin == pytest.approx(2.5 - 3 * discount)
    assert found.critical_discount == pytest.approx(5 / 6)


def test_kolter_has_a_pole():
    assert own("kolter").margin == pytest.approx(6.0205e-4, rel=1e-4)
    before, after = own("kolter", p=0.711397), own("kolter", p=0.711398)
    assert (before.verdict, after.verdict) == ("stable", "unstable")
    assert before.relative_td_error > 1e3 * own("kolter", p=0.5).relative_td_error


@pytest.mark.slow
def test_every_key_agrees_with_plain_dense_formulas():
    seen = Counter()
    for seed in range(150):
        problem = cases.random_problem(seed, episodic=seed % 2)
        phi = cases.random_features(seed, problem, 1 + seed % 5)
        found, matrix = check(phi, problem=problem), cases.plain_matrix(problem, phi)
        gram = cases.plain_matrix(problem, phi, discount=0)
        values, white = np.linalg.eigvals(matrix), np.linalg.eigvals(np.linalg.solve(gram, matrix))
        stable = values.real.min() > 0
        assert found.margin == pytest.approx(values.real.min())
        assert found.whitened_margin == pytest.approx(white.real.min())
        assert found.verdict == ("stable" if stable else "unstable")
        assert found.fqe_verdict == ("stable" if np.abs(1 - white).max() < 1 else "unstable")
        assert found.positive_definite == (np.linalg.eigvalsh(matrix + matrix.T)[0] > 0)
        assert found.cause == (None if stable else "basis" if white.real.min() > 0 else "span")
        assert matrix @ found.weights == pytest.approx(phi.T @ (problem.xi * problem.reward))
        if stable:
            assert np.abs(1 - found.max_expected_step_size * values).max() == pytest.approx(1)
        seen[found.cause] += 1
    assert set(seen) == {None, "basis", "span"}


@pytest.mark.parametrize("seed", range(40))
def test_a_whole_table_as_rows_equals_the_model(seed):
    problem = cases.random_problem(seed, episodic=seed % 2)
    phi = cases.random_features(seed, problem, 1 + seed % 5)
    if seed % 3 == 0:
        phi = np.column_stack([phi, 3 * phi[:, 0], np.zeros(problem.size)])
    model = check(phi, problem=problem).to_dict()
    data = check(**cases.as_rows(problem, phi), discount=problem.discount).to_dict()
    for key in set(model) - {
        "notes",
        "relative_td_error",
        "normalised_error",
        "diverging_pairs",
        "finding",
        "remedies",
    }:
        expected = model[key]
        if isinstance(expected, float | list):
            expected = pytest.approx(expected, rel=1e-7, abs=1e-10)
        assert data[key] == expected, key


def exact_critical_discount(gram, cross):
    """An eigenvalue of G − γC is on the axis when two of them sum to zero (a Kronecker sum)."""
    eye = np.eye(len(gram))
    sums = [np.kron(m, eye) + np.kron(eye, m) for m in (gram, cross)]
    values = np.linalg.eigvals(np.linalg.solve(*sums))
    largest = values.real[np.abs(values.imag) < 1e-9].max(initial=0)
    return 1 / largest if largest > 1 else None


@pytest.mark.slow
def test_the_critical_discount_is_the_first_crossing():
    returns = 0
    for seed in range(300):
        rng = np.random.default_rng(seed)
        phi = rng.normal(size=(4, 4)) * 10 ** rng.uniform(-1, 0, 4)
        next_phi = rng.normal(size=(4, 4)) @ phi
        found = check(phi, next_phi, discount=0.999)
        expected = exact_critical_discount(phi.T @ phi, phi.T @ next_phi)
        assert found.critical_discount == (expected and pytest.approx(expected, rel=1e-6))
        returns += found.verdict == "stable" and expected is not None and expected < 0.99
    assert returns > 0  # some are stable again above it, where bisection would find nothing


def test_bootstrapping_from_unvisited_pairs_is_blamed_on_coverage():
    found = check([1, 2], problem=cases.chain([[0, 1], [0, 1]], xi=[1, 0], discount=0.99))
    assert (found.verdict, found.cause, found.uncovered_share) == ("unstable", "coverage", 1)
    assert found.margin == pytest.approx(-0.98)


def test_from_data_the_verdict_is_for_the_row_space():
    rng = np.random.default_rng(0)
    phi, next_phi = rng.normal(size=(3, 6)) * 10 ** rng.uniform(-2, 0, 6), rng.normal(size=(3, 6))
    found, rows = check(phi, next_phi, discount=0.9), np.linalg.svd(phi)[2]
    matrix = rows[:3] @ phi.T @ (phi - 0.9 * next_phi) @ rows[:3].T / 3
    assert found.margin == pytest.approx(np.linalg.eigvals(matrix).real.min())
    assert found.uncovered_share == pytest.approx(
        np.sum((next_phi @ rows[3:].T) ** 2) / np.sum(next_phi**2)
    )


def test_from_data_coverage_is_blamed_when_the_target_leaves_the_row_space():
    assert check([[1, 0]], [[2, 1]], discount=0.9).cause == "coverage"
    assert check([[1, 0]], [[2, 0]], discount=0.9).cause == "span"


@pytest.mark.parametrize("late_rows", ["alike", "repeated", "dead"])
def test_the_uncovered_share_is_the_same_whatever_the_first_chunk_looks_like(late_rows):
    rng = np.random.default_rng(0)
    phi, next_phi = rng.normal(size=(2, 20_000, 3))
    next_phi[:, 1] -= next_phi[:, 0]
    if late_rows == "repeated":  # and so large that they hide the early rows
        phi[10_000:, :2] = 1e15 * phi[10_000:, :1]
    phi[:, 2] *= late_rows != "dead"
    monitor = Monitor(0.9)
    monitor.update(phi, next_phi)
    share = check(phi, next_phi, discount=0.9).uncovered_share
    assert share == pytest.approx(monitor.check().uncovered_share)
    assert (share > 0.1) == (late_rows != "alike")


def test_costly_fields_are_computed_once_and_only_when_read(monkeypatch):
    calls = []
    monkeypatch.setattr(diagnosis, "critical_discount", lambda _: calls.append(1) or 0.5)
    found = own("baird")
    assert (calls, "critical_discount" in dir(found), hasattr(found, "margn")) == ([], True, False)
    assert dataclasses.asdict(found)["critical_discount"] == 0.5
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()
    assert calls == [1]


def test_a_diagnosis_leaves_its_system_as_it_was_and_lets_go_of_the_rows():
    phi = np.array([[1.0], [2.0]])
    system = project(DataSource.of(Batch.of(phi=phi, next_phi=np.full((2, 1), 2.0)), 0.9))
    first, second = (diagnosis.diagnose(system, TD(), Minibatch(4)) for _ in range(2))
    rows = weakref.ref(phi)
    del phi, system
    assert rows() is None
    assert first.diverging_pairs
    assert first.to_dict() == second.to_dict()


def test_too_few_rows_get_a_warning():
    rng = np.random.default_rng(0)
    phi = np.maximum(rng.normal(size=(513, 16)) @ rng.normal(size=(16, 256)), 0).astype(np.float32)
    assert "few rows" in check(phi[:-1], phi[1:], discount=0.99).notes[-1]
    assert check(phi[:-1, :4], phi[1:, :4], discount=0.99).notes == ()


def test_a_monitor_equals_one_batch_and_survives_a_bad_one():
    problem = cases.random_problem(5, episodic=True)
    rows, monitor = cases.as_rows(problem, cases.random_features(5, problem)), Monitor(0.95)
    rows["next_phi"][rows["terminated"]] = np.nan
    for start in range(0, len(rows["phi"]), 7):
        monitor.update(**{name: values[start : start + 7] for name, values in rows.items()})
        with pytest.raises(InputError, match=r"phi.*row 1, column 2"):
            monitor.update([[1, 1, 1], [1, 1, np.nan]], np.ones((2, 3)))
    whole = check(**rows, discount=0.95)
    assert monitor.check().margin == pytest.approx(whole.margin)
    assert monitor.check().weights == pytest.approx(whole.weights)


def test_the_bootstrap_resamples_whole_episodes():
    # One episode alone is unstable and the other stable; only the draw of two bad ones is unstable.
    phi, next_phi = np.ones((100, 1)), np.tile([[1.5], [0.0]], (50, 1))
    found = check(phi, next_phi, discount=0.9, episode=np.tile(["a", "b"], 50), bootstrap=400)
    assert found.stable_share == pytest.approx(0.75, abs=4 * np.sqrt(0.75 * 0.25 / 400))


@pytest.mark.slow
@pytest.mark.parametrize("folder", [False, True])
def test_memory_does_not_grow_with_the_rows_on_disk(cli, tmp_path, folder):
    phi = np.random.default_rng(0).random((600_001, 16), dtype=np.float32)
    if folder:
        np.save(tmp_path / "phi.npy", phi[:-1])
        np.save(tmp_path / "next_phi.npy", phi[1:])
    else:
        np.savez(tmp_path / "batch.npz", phi=phi[:-1], next_phi=phi[1:])
    cli("check", "--problem", "kolter")  # imports are not what is measured
    tracemalloc.start()
    found = cli("check", "." if folder else "batch.npz", "--discount", 0.9, "--json").json
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < phi.nbytes / 4
    assert found["margin"] == check(phi[:-1], phi[1:], discount=0.9).margin


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"next_phi": np.ones((4, 3))}, "next_phi"),
        ({"weight": [1, 1, -1, 1]}, "weight.*row 2"),
        ({"terminated": [0, 0.5, 0, 0]}, "terminated.*row 1"),
        ({"discount": 1}, "terminated"),
        ({"phi": np.zeros((4, 2))}, "zero"),
    ],
)
def test_a_bad_batch_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        check(**{"phi": np.ones((4, 2)), "next_phi": np.ones((4, 2)), "discount": 0.9} | arguments)


def test_features_may_keep_the_rows_of_dropped_states():
    lake, phi = load_problem("gym:FrozenLake-v1"), np.random.default_rng(0).normal(size=(16, 4, 3))
    assert (
        check(phi, problem=lake).margin
        == check(phi[lake.states].reshape(44, 3), problem=lake).margin
    )
    with pytest.raises(InputError, match="transposed"):
        check(np.ones((3, 44)), problem=lake)


def test_features_that_are_huge_on_unvisited_pairs_can_be_scored():
    short = load_problem(data={"horizon": 3})
    phi = decompose(short, "schur", 21).columns
    assert check(phi, problem=short).rank == phi.shape[1]
    assert errors(short, phi).projection_error < np.abs(short.values).max()


def test_errors_depend_only_on_the_span(rooms):
    span = features(rooms, "schur", 21)
    mixed = span @ np.random.default_rng(0).normal(size=(21, 30))
    assert vars(errors(rooms, mixed)) == pytest.approx(vars(errors(rooms, span)), abs=1e-6)


def test_policy_error_counts_ties_and_ignores_noise():
    every = np.ones((2, 2), dtype=bool)
    ranking = Ranking(np.array([[1.0, 0], [1, 1]]), every, every)
    assert ranking.error(np.array([[1, 1 + 1e-12], [0, 1]])) == 0.25
    assert ranking.error(np.array([[0, 1e-15], [0, 0]])) == 0.25
    assert ranking.error(np.array([[0, 1.0], [0, 0]])) == 0.5
