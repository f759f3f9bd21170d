"""Solvers for large models, on graphs just large enough to take each route."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse
from scipy.linalg import subspace_angles
from scipy.sparse.linalg import splu

from stablerep import NoConvergenceError, Problem, features, limits, load_problem
from stablerep.linalg import krylov_schur, resolvent
from stablerep.linalg.geometry import invariance_errors, subspace_distance
from stablerep.linalg.resolvent import Resolvent, fills_little, front
from stablerep.linalg.schur import ordered_schur, perturbed
from stablerep.methods import decompose, invariant
from tests.support import maps

STATES = 1_600


def stochastic(links):
    return scipy.sparse.csr_array(scipy.sparse.diags_array(1 / links.sum(axis=1)) @ links)


def scattered(states, successors=3, seed=0):
    return maps.random_model(states, successors, actions=1, seed=seed)[0]


def lattice(*sides, forward=1.0):
    links = scipy.sparse.csr_array((1, 1))
    for side in sides:
        line = scipy.sparse.diags_array([1.0, forward], offsets=[-1, 1], shape=(side, side))
        links = scipy.sparse.kronsum(links, line)
    return stochastic(links)


def with_hub(chain):
    size = chain.shape[0]
    places = np.arange(size), np.zeros(size, dtype=int)
    return 0.9 * chain + scipy.sparse.csr_array((np.full(size, 0.1), places), shape=chain.shape)


def with_corridor(chain, forward):
    links = scipy.sparse.block_diag([chain, lattice(1_000, forward=forward)]).tolil()
    links[chain.shape[0], 0] = 1
    return stochastic(links)


def cycle(states):
    return scipy.sparse.eye_array(states, format="csr")[np.roll(np.arange(states), 1)]


CHAINS = {
    "random": lambda: scattered(STATES),
    "hub": lambda: with_hub(scattered(STATES)),
    "nearly a cycle": lambda: 0.999 * cycle(STATES) + 0.001 * scattered(STATES),
    "nearly deterministic": lambda: 0.99 * scattered(STATES, 1) + 0.01 * scattered(STATES, seed=1),
    "one-way corridor": lambda: with_corridor(scattered(STATES), 0.01),
    "two-way corridor": lambda: with_corridor(scattered(STATES), 1.0),
    "two parts": lambda: scipy.sparse.block_diag([scattered(STATES), cycle(50)], format="csr"),
}


@pytest.fixture
def no_factors(monkeypatch):
    """Treat every graph that fills in as too large to factor."""
    monkeypatch.setattr(limits, "FRONT", 0)


@cache
def unpivoted(name, discount):
    chain = CHAINS[name]()
    matrix = (scipy.sparse.eye_array(chain.shape[0]) - discount * chain).tocsc()
    return splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})


@pytest.mark.slow
@pytest.mark.usefixtures("no_factors")
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("discount", [0.7, 0.9999])
@pytest.mark.parametrize("name", CHAINS)
def test_iteration_is_accurate_in_every_entry(name, discount, transpose):
    chain = CHAINS[name]()
    size = chain.shape[0]
    right = np.c_[np.eye(size, 1), np.random.default_rng(0).normal(size=size), np.zeros(size)]
    solver = Resolvent(chain, discount)
    found = solver.solve(right, transpose)
    exact, scale = (
        unpivoted(name, discount).solve(b, "T" if transpose else "N") for b in (right, abs(right))
    )
    assert not solver.prefers_factors(0)
    assert (np.abs(found - exact) <= 1e-13 / (1 - discount) * scale + 1e-280).all()


@pytest.mark.usefixtures("no_factors")
def test_a_value_far_from_the_reward_keeps_its_digits():
    onward = scipy.sparse.eye_array(STATES + 1_000, format="csr")[np.r_[0, STATES : STATES + 999]]
    chain = scipy.sparse.vstack(
        [scattered(STATES) @ scipy.sparse.eye_array(STATES, STATES + 1_000), onward]
    )
    values = Resolvent(chain, 0.6).solve(np.eye(1, chain.shape[0])[0])
    assert values[-1] < 1e-200
    assert values[STATES:] == pytest.approx(values[0] * 0.6 ** np.arange(1, 1_001), 1e-11, abs=0)


@pytest.mark.usefixtures("no_factors")
@pytest.mark.parametrize("unit", [1e-300, 1.0, 1e300])
def test_episodes_need_no_discount_in_any_unit(unit):
    lengths = Resolvent(0.98 * scattered(STATES), 1.0).solve(np.full(STATES, unit))
    assert lengths / unit == pytest.approx(50, rel=1e-12)


@pytest.mark.usefixtures("no_factors")
def test_the_target_walks_down_a_corridor_in_which_values_underflow():
    ways = [with_corridor(scattered(STATES, seed=k), pull) for k, pull in enumerate((1e-3, 1e3))]
    reward = np.eye(1, ways[0].shape[0])[0]
    problem = Problem.from_arrays(ways, reward, discount=0.4, target={"epsilon": 0})
    assert problem.values[-1] == 0
    assert (problem.policy[STATES + 1 : STATES + 750, 0] == 1).all()


def test_an_iteration_that_fails_gives_way_to_factors_or_says_so(monkeypatch):
    monkeypatch.setattr(resolvent, "PRODUCTS", 5)
    chain, right = scattered(STATES), np.arange(1.0 * STATES)
    solver = Resolvent(chain, 0.9)
    assert not solver.prefers_factors()
    values = solver.solve(right)
    assert values == pytest.approx(right + 0.9 * (chain @ values), rel=1e-13)
    monkeypatch.setattr(limits, "FRONT", 0)
    with pytest.raises(NoConvergenceError, match="1,600 states"):
        Resolvent(chain, 0.9).solve(right)


def test_many_solves_pay_for_the_factors():
    solver = Resolvent(scattered(STATES), 0.9)
    assert not solver.prefers_factors(1)
    assert solver.prefers_factors(1_000)


def test_fill_is_foreseen_from_the_graph():
    size, plane = 40_000, lattice(200, 200)
    ends = np.random.default_rng(0).integers(size, size=(2, 40))
    shortcuts = scipy.sparse.csr_array((np.ones(40), ends), shape=plane.shape)
    tree = scipy.sparse.eye_array(size, format="csr")[np.arange(size) // 2]
    for chain in (plane, with_hub(plane), plane + shortcuts, tree, scattered(size, 1), cycle(size)):
        assert fills_little(size, front(chain))
    for chain in (scattered(size), with_hub(scattered(size)), lattice(40, 40, 25)):
        assert not fills_little(size, front(chain))
    assert front(scipy.sparse.csr_array(np.ones((1_100, 1_100)))) == 1_100


@cache
def random_problem(pairs, **keys):
    return Problem.from_arrays(*maps.random_model(pairs), **keys)


@pytest.mark.usefixtures("no_factors")
def test_planning_on_a_random_graph_agrees_with_value_iteration():
    moves, reward = maps.random_model(4 * STATES)
    problem = Problem.from_arrays(moves, reward, discount=0.9, target={"epsilon": 0})
    values = reward
    for _ in range(400):
        values = reward + 0.9 * (moves @ values.reshape(-1, 4).max(axis=1))
    assert problem.values == pytest.approx(values, rel=1e-12)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("pairs", [40, 4 * STATES])
def test_a_problem_solves_with_its_pair_chain(pairs, shape, transpose):
    problem = random_problem(pairs)
    matrix, right = problem.transitions @ problem.choices, np.ones((pairs, *shape)).cumsum(axis=0)
    found = problem.solve(right, 0.7, transpose)
    assert found - 0.7 * ((matrix.T if transpose else matrix) @ found) == pytest.approx(
        right, 1e-10
    )


@pytest.mark.slow
@pytest.mark.usefixtures("no_factors")
@pytest.mark.parametrize(("method", "discount"), [("successor-svd", 0.9), ("safe-laplacian", 0.7)])
def test_spectral_methods_need_no_factors(monkeypatch, method, discount):
    problem = random_problem(1_200, discount=discount)
    dense = decompose(problem, method, 3, "dense").columns
    monkeypatch.setattr(resolvent, "SMALL", 0)
    monkeypatch.setattr(resolvent, "HUBS", 1)
    monkeypatch.setattr(limits, "DENSE_PAIRS", 0)
    sparse = decompose(problem, method, 3, "sparse").columns
    assert subspace_distance(problem.xi, dense, sparse) < 1e-7


@pytest.mark.slow
@pytest.mark.usefixtures("no_factors")
def test_safe_laplacian_says_when_it_cannot_pass_the_unsafe_eigenvalues(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_PAIRS", 0)
    with pytest.raises(NoConvergenceError, match="1/γ"):
        features(random_problem(4 * STATES), "safe-laplacian", 3, solver="sparse")


def sparse_schur(problem, d):
    basis = decompose(problem, "schur", d, "sparse")
    phi = basis.columns[:, : basis.rank(d)]
    assert phi.shape[1] >= d - 1
    (error,) = invariance_errors(problem.xi, phi, problem.step(phi), [phi.shape[1]])
    return phi, error, basis.note(d)


def test_schur_on_a_large_grid_turns_to_the_resolvent(tmp_path, monkeypatch):
    monkeypatch.setattr(krylov_schur, "PLAIN_WORK", 0)
    (tmp_path / "map.txt").write_text(maps.four_rooms(61))
    _, error, note = sparse_schur(load_problem(tmp_path / "map.txt", data={"uniform_mix": 0.1}), 16)
    assert error < 1e-9
    assert "invariant as measured" in note
    assert "nearest 1" in note


def test_a_power_of_the_chain_gives_the_leading_span(monkeypatch):
    problem = random_problem(4 * STATES)
    plain, _, _ = sparse_schur(problem, 8)
    monkeypatch.setattr(krylov_schur, "PLAIN_WORK", 0)
    filtered, error, note = sparse_schur(problem, 8)
    assert error < 1e-9
    assert subspace_distance(problem.xi, plain, filtered) < 1e-7
    assert "nearest 1" not in note


def test_schur_that_runs_out_of_budget_gives_its_error(monkeypatch):
    monkeypatch.setattr(krylov_schur, "RESTARTS", 1)
    monkeypatch.setattr(krylov_schur, "HIGHEST_POWER", 1)
    _, error, note = sparse_schur(random_problem(4 * STATES), 8)
    assert error > 1e-8
    assert f"{error:.1g}" in note


def test_first_order_schur_vectors_err_at_second_order():
    rng = np.random.default_rng(0)
    matrix, change = rng.normal(size=(2, 12, 12))
    found = ordered_schur(matrix, 12)

    def errors(step):
        moved = perturbed(found, step * change, 8).vectors
        exact = ordered_schur(matrix + step * change, 12).vectors
        whole = [k for k in range(1, 9) if not found.splits_pair(k)]
        return np.array([subspace_angles(moved[:, :k], exact[:, :k]).max() for k in whole])

    assert errors(2e-7) / errors(1e-7) == pytest.approx(4, rel=0.1)
    assert perturbed(ordered_schur(np.eye(12), 12), change, 8) is None


@pytest.mark.parametrize("goal", ["continue", "absorb", "restart"])
@pytest.mark.parametrize("epsilon", [0.003, 0.01, 0.03, 0.1])
def test_the_first_order_shortcut_hides_no_caveat(monkeypatch, epsilon, goal):
    problem = load_problem(goal=goal, target={"epsilon": epsilon})
    quick = decompose(problem, "schur", 40).caveats
    monkeypatch.setattr(invariant, "perturbed", lambda *_: None)
    assert decompose(problem, "schur", 40).caveats == quick
