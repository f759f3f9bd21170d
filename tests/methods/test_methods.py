"""Each method's defining property, and the `exact` rows against plain dense formulas."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import scipy.linalg
from flint import fmpq, fmpq_mat

from stablerep import InputError, Problem, features, load_problem
from stablerep.benchmark.scores import score_each
from stablerep.methods import METHODS, decompose
from stablerep.problems.grids import grid_model
from stablerep.settings import ProblemSettings
from tests.support import cases, maps

D = 8
GENERAL = [name for name in METHODS if name != "pvf"]
GRIDS = {
    "rooms": (maps.four_rooms(9), {"discount": 0.9, "target": {"epsilon": 0.3}}),
    "slippery": ("S..#\n.#..\n...G\n", {"discount": 0.95, "slip": 0.2, "goal": "restart"}),
    "episodic": ("S...\n.##.\n...G\n", {"goal": "terminate", "target": {"epsilon": 0.5}}),
    "absorbing": ("..G..\nS.#..\n.....\n", {"goal": "absorb", "discount": 0.5}),
}
NAMES = [*GRIDS, 0, 1, 2]


def score(problem, method, basis, size):
    return score_each(problem, basis, range(1, size + 1))


@cache
def problem_named(name):
    if name not in GRIDS:
        return cases.random_problem(name, states=12, actions=name + 1, episodic=name == 1)
    text, keys = GRIDS[name]
    settings = ProblemSettings(**keys)
    return Problem.from_model(grid_model(text, settings), settings, name)


@pytest.fixture(params=NAMES)
def problem(request):
    return problem_named(request.param)


@pytest.mark.parametrize("method", GENERAL)
def test_rows_agree_with_plain_dense_formulas(problem, method):
    basis = decompose(problem, method, D)
    columns, weights = basis.columns, problem.xi
    assert columns.T @ np.diag(weights) @ columns == pytest.approx(
        np.eye(columns.shape[1]), abs=1e-9
    )
    q = np.linalg.solve(
        np.eye(problem.size) - problem.discount * cases.dense(problem), problem.reward
    )
    for row in score(problem, method, basis, D):
        phi, span = basis.features[:, : row["rank"]], columns[:, : row["rank"]]
        margin = cases.plain_margin(problem, phi)
        assert row["margin"] == pytest.approx(margin, abs=1e-11)
        if abs(margin) > 1e-11:
            assert row["verdict"] == ("stable" if margin > 0 else "unstable")
        theta = np.linalg.solve(
            cases.plain_matrix(problem, span), span.T @ (weights * problem.reward)
        )
        scaled = np.sqrt(weights) * q
        outside = scaled - cases.projector(problem, span) @ scaled
        assert row["td_error"] == pytest.approx(
            np.sqrt(weights @ (q - span @ theta) ** 2), abs=1e-7
        )
        assert row["projection_error"] == pytest.approx(np.linalg.norm(outside), abs=1e-9)
        assert row["invariance_error"] == pytest.approx(
            cases.plain_invariance(problem, span), abs=1e-9
        )


def assert_top_eigenvectors(problem, basis, symmetric, expected):
    vectors = np.sqrt(problem.xi)[:, None] * basis.columns
    scale = np.abs(symmetric).max()
    assert vectors.shape[1] == len(expected)
    assert symmetric @ vectors == pytest.approx(vectors * expected, abs=1e-8 * scale)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "d"), [("dense", D), ("sparse", 3), ("dense", 10_000)])
def test_spectral_methods_give_the_top_vectors_in_order(problem, solver, d):
    p = cases.whitened(problem, cases.dense(problem))
    successor = np.linalg.inv(np.eye(problem.size) - problem.discount * p)
    operators = {"laplacian": (p + p.T) / 2, "safe-laplacian": (p + p.T) / 2}
    operators |= {"svd": p @ p.T, "successor-svd": successor @ successor.T}
    for method, matrix in operators.items():
        values = np.linalg.eigvalsh(matrix)[::-1]
        if method == "safe-laplacian":
            values = values[values < 1 / problem.discount]
        assert_top_eigenvectors(problem, decompose(problem, method, d, solver), matrix, values[:d])


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_schur_is_invariant_and_leading(problem, solver):
    basis = decompose(problem, "schur", 4, solver)
    phi = basis.columns[:, : basis.rank(4)]
    found = np.abs(np.linalg.eigvals(phi.T @ (problem.xi[:, None] * problem.step(phi))))
    moduli = np.sort(np.abs(np.linalg.eigvals(cases.dense(problem))))[::-1]
    assert cases.plain_invariance(problem, phi) < 1e-8
    assert np.sort(found)[::-1] == pytest.approx(moduli[: len(found)], abs=1e-5)


@pytest.mark.slow
def test_schur_stays_invariant_and_stable_up_to_n(problem):
    rows = score(problem, "schur", decompose(problem, "schur", problem.size), problem.size)
    assert max(row["invariance_error"] for row in rows) < 1e-8
    assert {row["verdict"] for row in rows} == {"stable"}
    assert rows[-1]["rank"] == problem.size
    assert rows[-1]["relative_td_error"] < 1e-9


@pytest.mark.parametrize("method", ["krylov", "orthogonal-krylov", "bebf"])
def test_krylov_methods_span_the_powers_of_the_reward(problem, method):
    powers = [np.linalg.matrix_power(cases.dense(problem), i) @ problem.reward for i in range(4)]
    phi = decompose(problem, method, 4).features
    expected = cases.projector(problem, np.column_stack(powers[: phi.shape[1]]))
    assert cases.projector(problem, phi) == pytest.approx(expected, abs=1e-7)
    if method == "krylov":
        assert phi == pytest.approx(np.column_stack(powers[: phi.shape[1]]))


def test_pvf_needs_a_reversible_chain_on_policy(rooms):
    walk = load_problem("random-walk")
    matrix = cases.dense(walk)
    values = np.linalg.eigvalsh(matrix)[::-1][:D]
    assert_top_eigenvectors(walk, decompose(walk, "pvf", D), matrix, values)
    with pytest.raises(InputError, match="reversible"):
        features(rooms, "pvf", 3)


def test_half_a_conjugate_pair_is_left_out():
    basis = decompose(cases.chain((np.eye(3) + cases.shift(3)) / 2), "schur", 3)
    assert [basis.rank(d) for d in (1, 2, 3)] == [1, 1, 3]
    assert "conjugate pair" in basis.note(2)
    assert basis.note(3) == ""


def test_the_library_warns_of_a_short_rank(rooms):
    with pytest.warns(UserWarning, match="conjugate pair"):
        assert features(rooms, "schur", 32).shape == (416, 31)


def induced_eigenvalues(problem, phi):
    return np.sort_complex(np.linalg.eigvals(phi.T @ (problem.xi[:, None] * problem.step(phi))))


def test_schur_orders_by_modulus():
    problem = cases.chain(0.1 * np.eye(4) + 0.9 * cases.shift(4))
    found = induced_eigenvalues(problem, features(problem, "schur", 3))
    assert found == pytest.approx([0.1 - 0.9j, 0.1 + 0.9j, 1])


@pytest.mark.parametrize("solver", ["dense", "sparse"])
def test_tied_moduli_give_an_invariant_basis_and_a_note(solver):
    problem = cases.chain(cases.shift(50))
    basis = decompose(problem, "schur", 4, solver)
    assert basis.rank(4) == 3
    assert cases.plain_invariance(problem, basis.columns[:, :3]) < 1e-10
    assert "moduli tie" in basis.note(4)


@pytest.mark.parametrize("solver", ["dense", "sparse"])
@pytest.mark.parametrize("method", ["schur", "pvf", "safe-laplacian", "svd", "successor-svd"])
def test_no_copy_of_a_repeated_eigenvalue_is_lost(solver, method):
    ring = np.eye(25) / 2 + (cases.shift(25) + cases.shift(25).T) / 4
    problem = cases.chain(scipy.linalg.block_diag(*[ring] * 4), xi=np.ones(100))
    phi = decompose(problem, method, 4, solver).columns
    assert induced_eigenvalues(problem, phi) == pytest.approx(np.ones(4))


@pytest.mark.parametrize("identity", [False, True])
def test_krylov_breakdown_adds_no_column_of_noise(identity):
    rng = np.random.default_rng(0)
    if identity:
        problem = cases.chain(np.eye(7), reward=rng.normal(size=7))
    else:
        problem = cases.chain(rng.dirichlet(np.ones(7), 7), reward=np.full(7, 0.3))
    basis = decompose(problem, "orthogonal-krylov", 3)
    assert basis.columns.shape == (7, 1)
    assert np.isfinite(basis.columns).all()
    assert "stops growing" in basis.note(3)


@pytest.mark.parametrize("method", ["krylov", "orthogonal-krylov", "bebf"])
def test_zero_reward_is_named(method):
    with pytest.raises(InputError, match="reward is zero"):
        features(load_problem("baird"), method, 2)


def test_unvisited_pairs_stop_only_the_methods_that_divide_by_xi():
    problem = load_problem(data={"horizon": 21})
    short = load_problem(data={"horizon": 10})
    assert problem.xi.all()
    with pytest.raises(InputError, match=rf"{np.sum(short.xi == 0)} of 416.*uniform_mix"):
        features(short, "svd", 3)
    rows = score(short, "schur", decompose(short, "schur", 20), 20)
    assert {row["verdict"] for row in rows} == {"stable"}
    assert max(row["invariance_error"] for row in rows) < 1e-7


def test_an_ill_conditioned_schur_span_is_flagged(rooms):
    harsh = load_problem(target={"epsilon": 0.001})
    notes = {decompose(harsh, "schur", 40).note(d) for d in (20, 30, 40)}
    assert any("ill-conditioned" in note for note in notes)
    assert decompose(rooms, "schur", 40).note(40) == ""


def test_a_zero_eigenvalue_that_does_not_lift_is_skipped():
    moves = np.zeros((4, 2, 4))
    moves[:, 0, 0] = moves[:, 1, 1] = 1  # nothing enters states 2 and 3
    problem = Problem.from_arrays(moves, np.arange(8.0), xi=np.arange(1.0, 9))
    rows = score(problem, "schur", decompose(problem, "schur", 8), 8)
    assert [row["rank"] for row in rows] == list(range(1, 9))
    assert max(row["invariance_error"] for row in rows) < 1e-12


def test_lanczos_copes_with_a_spectrum_that_is_mostly_zero():
    matrix = np.zeros((150, 150))
    matrix[:, :5] = np.random.default_rng(0).dirichlet(np.ones(5), 150)
    problem = cases.chain(matrix, xi=np.ones(150))
    symmetric = (matrix + matrix.T) / 2
    for method, operator in (("laplacian", symmetric), ("svd", matrix @ matrix.T)):
        basis, values = decompose(problem, method, 20, "sparse"), np.linalg.eigvalsh(operator)[::-1]
        assert basis.columns.T @ basis.columns / 150 == pytest.approx(np.eye(20), abs=1e-9)
        assert_top_eigenvectors(problem, basis, operator, values[:20])


def test_a_tiny_weight_does_not_flip_the_successor_verdict():
    matrix = (np.eye(5)[[3, 0, 2, 1, 0]] + np.eye(5)[[4, 4, 2, 3, 4]]) / 2
    problem = cases.chain(matrix, xi=[1, 1e-12, 1, 1, 1], discount=0.99)
    dense, sparse = (
        score(problem, "successor-svd", decompose(problem, "successor-svd", 1, solver), 1)[0]
        for solver in ("dense", "sparse")
    )
    assert dense["verdict"] == sparse["verdict"] == "stable"


def exact_krylov_rank(problem):
    """These grids have rational probabilities, so the rank can be found without rounding."""
    matrix = fmpq_mat([[fmpq(round(120 * p), 120) for p in row] for row in cases.dense(problem)])
    powers = [fmpq_mat([[int(r)] for r in problem.reward])]
    while len(powers) < 40:
        powers.append(matrix * powers[-1])
    return fmpq_mat([power.entries() for power in powers]).rank()


@pytest.mark.parametrize("side", [4, 5, 7])
def test_rounding_that_breaks_a_symmetry_adds_no_krylov_column(tmp_path, side):
    (tmp_path / "map.txt").write_text(maps.open_grid(side))
    problem = load_problem(tmp_path / "map.txt")
    rank = exact_krylov_rank(problem)
    assert rank - 1 <= decompose(problem, "orthogonal-krylov", 40).rank(40) <= rank


@pytest.mark.slow
def test_both_solvers_give_the_same_verdicts_on_four_rooms(rooms):
    for method in ("laplacian", "safe-laplacian", "svd", "successor-svd", "schur"):
        dense, sparse = (
            [(row["rank"], row["verdict"]) for row in score(rooms, method, basis, 40)]
            for basis in (decompose(rooms, method, 40, solver) for solver in ("dense", "sparse"))
        )
        assert dense == sparse


@pytest.mark.slow
def test_the_sparse_path_forms_no_square_matrix(tmp_path):
    (tmp_path / "map.txt").write_text(maps.four_rooms(45))
    problem = load_problem(tmp_path / "map.txt", data={"uniform_mix": 0.1})
    for method in ("laplacian", "safe-laplacian", "svd", "successor-svd", "schur", "krylov"):
        tracemalloc.start()
        rows = score(problem, method, decompose(problem, method, 4), 4)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * len(problem.states) ** 2 / 2
        assert method != "schur" or rows[-1]["invariance_error"] < 1e-7
