"""The deflated Krylov basis is stable, orthonormal and the first that is, on hard problems."""

from dataclasses import replace

import numpy as np
import pytest

from stablerep import Problem, errors, features, load_problem
from stablerep.methods import bases, decompose
from tests.support import cases


def skewed(rng, size):
    return 10 ** rng.uniform(-4, 0, size)


def rotating(seed):
    """A noisy cycle, whose leading eigenvalues are complex."""
    rng = np.random.default_rng(seed)
    moves = 0.9 * cases.shift(11) + 0.1 * rng.dirichlet(np.full(11, 0.2), 11)
    return cases.chain(moves, skewed(rng, 11), rng.normal(size=11), 0.99)


def repeated(seed):
    """Three copies of one chain, so that every eigenvalue is triple."""
    rng = np.random.default_rng(seed)
    moves = np.kron(np.eye(3), rng.dirichlet(np.full(4, 0.3), 4))
    return cases.chain(moves, skewed(rng, 12), rng.normal(size=12), 0.99)


def uncovered(seed):
    problem = cases.random_problem(seed, episodic=seed % 2, discount=0.99)
    xi = problem.xi * (np.arange(problem.size) % 4 != seed % 4)
    return replace(problem, xi=xi / xi.sum())


KINDS = {
    "skewed": lambda seed: cases.random_problem(seed, discount=0.99),
    "episodic": lambda seed: cases.random_problem(seed, discount=0.99, episodic=True),
    "rotating": rotating,
    "repeated": repeated,
    "uncovered": uncovered,
}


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
@pytest.mark.parametrize("seed", range(4))
def test_it_is_the_first_stable_span_of_schur_vectors_and_powers(seed, solver):
    problem, d = cases.random_problem(seed, states=14, discount=0.99, episodic=seed % 2), 5
    schur, p = decompose(problem, "schur", d, "dense"), cases.dense(problem)
    powers = np.column_stack([np.linalg.matrix_power(p, k) @ problem.reward for k in range(d)])
    root = np.sqrt(problem.xi)[:, None]
    for k in (k for k in range(1, d + 1) if schur.rank(k) == k):
        wanted = np.linalg.qr(root * np.hstack([schur.columns[:, :k], powers[:, : d - k]]))[0]
        if cases.plain_margin(problem, wanted / root) > 0:
            break
    basis = decompose(problem, "deflated-krylov", d, solver)
    assert basis.variant == f"k={k}"
    assert cases.projector(problem, basis.columns) == pytest.approx(wanted @ wanted.T, abs=1e-6)


def test_a_sweep_gives_each_d_the_basis_that_it_gets_alone():
    problem = rotating(1)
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
