"""The deflated Krylov basis is stable, orthonormal and the first that is, on hard problems."""

import numpy as np
import pytest

from stablerep import Problem, errors, features, load_problem
from stablerep.methods import bases, decompose, krylov
from stablerep.methods.basis import Request
from tests.support import cases
from tests.support.hard import KINDS, rotating


@pytest.mark.slow
def test_it_is_stable_and_orthonormal_where_the_krylov_basis_is_not():
    variants, unstable, breakdowns = set(), 0, 0
    for problem in (draw(seed) for draw in KINDS.values() for seed in range(8)):
        sizes, plain = range(1, problem.size + 1), decompose(problem, "orthogonal-krylov", 99)
        found = {d: basis for basis, own in bases(problem, "deflated-krylov", sizes) for d in own}
        for d in sizes:
            phi = found[d].columns[:, : found[d].rank(d)]
            assert cases.plain_margin(problem, phi) > 0
            assert phi.T @ (problem.xi[:, None] * phi) == pytest.approx(
                np.eye(len(phi.T)), abs=1e-8
            )
            if "stops growing" in found[d].note(d) and problem.xi.all():
                assert errors(problem, phi).relative_td_error < 1e-6
                breakdowns += 1
            variants.add(found[d].variant)
            unstable += cases.plain_margin(problem, plain.columns[:, :d]) < 0
    assert unstable
    assert len(variants) > 2
    assert breakdowns


@pytest.mark.parametrize("solver", ["dense", "sparse"])
@pytest.mark.parametrize("seed", range(8))
def test_it_is_the_first_stable_span_of_schur_vectors_and_powers(seed, solver):
    problem, d = cases.random_problem(seed, states=14, discount=0.99, episodic=seed % 2), 5
    schur, p = decompose(problem, "schur", d, "dense"), cases.dense(problem)
    powers = np.column_stack([np.linalg.matrix_power(p, k) @ problem.reward for k in range(d)])
    root = np.sqrt(problem.xi)[:, None]
    for k in (k for k in range(1, d + 1) if schur.rank(k) == k):
        wanted = np.linalg.qr(root * np.hstack([schur.columns[:, :k], powers[:, : d - k]]))[0]
        if cases.plain_margin(problem, wanted / root) > 0:
            break
    plain = np.linalg.qr(root * np.column_stack([np.ones(len(p)), powers[:, : d - 1]]))[0]

    better = errors(problem, plain / root).td_error < errors(problem, wanted / root).td_error
    constant = seed % 2 and cases.plain_margin(problem, plain / root) > 0 and better
    basis, wanted = decompose(problem, "deflated-krylov", d, solver), plain if constant else wanted
    assert basis.variant == ("constant" if constant else f"k={k}")
    assert cases.projector(problem, basis.columns) == pytest.approx(wanted @ wanted.T, abs=1e-6)


@pytest.mark.parametrize("task", ["FrozenLake8x8-v1", "CliffWalking-v1", "Taxi"])
def test_trying_the_constant_never_costs_accuracy(task):
    problem = load_problem(f"gym:{task}")
    for d in (4, 12):  # where the smaller Bellman residual has the larger error
        plain = krylov._least_deflation(problem, Request(d, False, np.random.default_rng(0)), False)
        both = decompose(problem, "deflated-krylov", d), plain
        ours, theirs = (errors(problem, own.columns[:, : own.rank(d)]).td_error for own in both)
        assert ours <= theirs * (1 + 1e-9)


def test_where_episodes_end_it_gets_the_level_of_q():
    mazes = [load_problem("maze", goal="terminate", seed=seed) for seed in range(10)]
    found = [errors(own, features(own, "deflated-krylov", 16)).normalised_error for own in mazes]
    assert np.median(found) < 0.5


@pytest.mark.parametrize("ending", [0, 0.5])
def test_it_has_stable_features_where_the_first_schur_vector_has_no_data(ending):
    moves = np.array([[1, 0, 0], [0, 0.2, 0.8], [0, 0.7, 0.3]]) * [[1], [1 - ending], [1]]
    problem = Problem.from_arrays(moves, [0, 1, 0], xi=[0, 1, 3], termination=[0, ending, 0])
    phi = features(problem, "deflated-krylov", 2)
    assert cases.plain_margin(problem, phi) > 0
    assert errors(problem, phi).normalised_error < 1e-9


@pytest.mark.parametrize("problem", [rotating(1), KINDS["episodic"](2)])
def test_a_sweep_gives_each_d_the_basis_that_it_gets_alone(problem):
    found = bases(problem, "deflated-krylov", range(1, 11))
    assert len(found) > 1
    for basis, d in ((basis, d) for basis, served in found for d in served):
        alone = decompose(problem, "deflated-krylov", d)
        assert alone.columns[:, : alone.rank(d)] == pytest.approx(basis.columns[:, : basis.rank(d)])


def test_two_goals_make_the_eigenvalue_1_double_and_the_constant_still_leads():
    phi = features(load_problem("chain", seed=3), "deflated-krylov", 16)
    assert phi[:, 0] == pytest.approx(1)


def test_on_four_rooms_it_has_the_margin_of_the_constant_and_nears_q(cli):
    cli("exact", "--method", "deflated-krylov", "--d-max", 25)
    rows = np.genfromtxt("outputs/exact.csv", delimiter=",", names=True, dtype=None)
    assert rows["margin"][[2, 5, 20, 24]] == pytest.approx(1 - 0.99)
    assert [d for d, note in rows[["d", "note"]] if note != "k=1"] == [3]
    assert rows["relative_td_error"][-1] < 1e-6
    assert set(np.load("outputs/exact.npz")) == {"deflated-krylov.k=1", "deflated-krylov.k=2"}


def test_the_learned_basis_spans_the_exact_one_on_a_deterministic_problem():
    moves = np.eye(6)[[[1, 2], [2, 0], [3, 5], [4, 1], [5, 0], [0, 3]]]
    problem = Problem.from_arrays(moves, np.eye(6)[4], layout="sas")
    learned = features(problem, "deflated-krylov", 4, learned=True, steps=1_000)
    span = np.column_stack([np.ones(12), features(problem, "krylov", 3)])
    assert cases.projector(problem, learned) == pytest.approx(
        cases.projector(problem, span), abs=1e-9
    )


def test_the_control_is_q_itself(rooms):
    with pytest.warns(UserWarning, match="rank 1"):
        assert errors(rooms, features(rooms, "values", 5)).projection_error < 1e-12
