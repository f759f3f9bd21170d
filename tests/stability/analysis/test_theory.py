"""Every numbered statement of the paper, on seeded random problems with non-uniform ξ."""

from dataclasses import replace

import numpy as np
import pytest

from stablerep import check, features, invariance_bounds
from stablerep.linalg.geometry import orthonormalise, subspace_distance
from stablerep.methods import decompose
from stablerep.methods.invariant import iterate
from stablerep.stability.simulation.trial import expected_td
from tests.support import cases, statements

PROBLEMS = [cases.random_problem(seed) for seed in range(60)]


def stable(problem, phi):
    return bool(cases.plain_margin(problem, phi) > 0)


def basis(problem, method, d):
    found = decompose(problem, method, d)
    return found.features[:, : found.rank(d)]


def spans():
    """Random features of 1 to 4 columns on every problem."""
    for seed, problem in enumerate(PROBLEMS):
        for d in range(1, 5):
            yield problem, cases.random_features(seed, problem, d)


def assert_equivalent(pairs):
    """The condition and the truth must agree, and the cases must reach both answers."""
    assert set(pairs) == {(True, True), (False, False)}


def assert_sufficient(pairs):
    """The condition must imply stability; the cases must meet it, and include unstable ones."""
    pairs = set(pairs)
    assert (True, False) not in pairs
    assert {(True, True), (False, False)} <= pairs


def test_proposition_3_1_td_converges_iff_the_spectrum_is_in_the_right_half_plane():
    pairs = []
    for problem, phi in spans():
        matrix = cases.plain_matrix(problem, phi)
        outcome, step = expected_td(matrix).outcome, statements.safe_step_size(matrix)
        assert outcome != "inconclusive"
        pairs.append((outcome == "converged", stable(problem, phi)))
        assert (step > 0) == stable(problem, phi)
        assert step < 0 or np.abs(1 - step * np.linalg.eigvals(matrix)).max() < 1
    assert_equivalent(pairs)


def test_proposition_3_2_orthogonal_features():
    orthogonal = [(problem, orthonormalise(problem.xi, phi)) for problem, phi in spans()]
    assert_equivalent((statements.orthogonal_condition(p, q), stable(p, q)) for p, q in orthogonal)


def drifting(seed):
    """A chain that drifts away from its data. Successor bases are rarely unstable otherwise."""
    rng = np.random.default_rng(seed)
    onward = np.append(rng.uniform(0.3, 1, 9), 0)
    matrix = np.diag(1 - onward) + np.diag(onward[:-1], 1)
    return cases.chain(matrix, xi=np.cumprod(10 ** rng.uniform(-1, 0.2, 10)))


def singular_cases(method):
    problems = [cases.random_problem(seed, 20, 1, 0.999) for seed in range(40)]
    problems += map(drifting, range(20))
    return [(p, d, stable(p, basis(p, method, d))) for p in problems for d in range(1, 9)]


@pytest.mark.slow
def test_proposition_3_3_corrected():
    found = singular_cases("svd")
    assert_equivalent((statements.svd_condition(p, d), truth) for p, d, truth in found)
    assert_sufficient(
        (statements.svd_condition(p, d, as_printed=True), truth) for p, d, truth in found
    )


def test_proposition_3_3_as_printed_calls_a_stable_basis_unstable():
    matrix = [[0.5, 0, 0.5, 0], [0, 0, 0, 1], [0, 0, 1, 0], [0.5, 0, 0, 0.5]]
    problem = cases.chain(matrix, xi=[1, 10, 1, 10])
    assert cases.plain_margin(problem, features(problem, "svd", 2)) == pytest.approx(
        0.0654, abs=1e-4
    )
    assert not statements.svd_condition(problem, 2, as_printed=True)
    assert statements.svd_condition(problem, 2)


@pytest.mark.slow
def test_proposition_3_4_corrected():
    found = singular_cases("successor-svd")
    assert_equivalent((statements.successor_condition(p, d), truth) for p, d, truth in found)


def test_proposition_3_4_as_printed_calls_an_unstable_basis_stable():
    problem = cases.chain([[0.5, 0.5, 0], [0, 0, 1], [0, 0, 1]], xi=[100, 5, 1])
    margin = cases.plain_margin(problem, features(problem, "successor-svd", 2))
    assert margin == pytest.approx(-0.0946, abs=1e-4)
    assert statements.successor_condition(problem, 2, as_printed=True)
    assert not statements.successor_condition(problem, 2)


def test_proposition_3_4_as_printed_misses_instability_on_four_rooms(rooms):
    for d in (10, 20, 39):
        assert statements.successor_condition(rooms, d, as_printed=True)
        assert not stable(rooms, basis(rooms, "successor-svd", d))


def test_svd_features_can_be_unstable():
    problem = cases.chain([[1, 0, 0], [0.5, 0, 0.5], [0.5, 0.5, 0]], xi=np.ones(3))
    assert check(features(problem, "svd", 1), problem=problem).margin == pytest.approx(
        -0.0275, abs=1e-4
    )


def test_theorem_4_1_any_invariant_span_keeps_eigenvalues_of_p():
    for seed, problem in enumerate(PROBLEMS):
        values, vectors = np.linalg.eig(cases.dense(problem))
        k = np.random.default_rng(seed).choice(np.flatnonzero(np.abs(values) > 1e-3))
        parts = [vectors[:, k].real] + ([vectors[:, k].imag] if values[k].imag else [])
        phi = orthonormalise(problem.xi, np.column_stack(parts))
        gaps = np.abs(statements.induced_spectrum(problem, phi)[:, None] - values).min(axis=1)
        assert gaps.max() < 1e-8
        assert stable(problem, phi)


def test_corollary_4_1_1_the_schur_basis_is_invariant_and_stable():
    for seed, problem in enumerate(PROBLEMS):
        phi = basis(problem, "schur", 1 + seed % problem.size)
        assert cases.plain_invariance(problem, phi) < 1e-8
        assert stable(problem, phi)


@pytest.mark.slow
def test_proposition_4_1_orthogonal_iteration_converges_at_its_rate():
    tried = 0
    for seed, problem in enumerate(PROBLEMS):
        if (rate := statements.iteration_rate(problem, 3)) < 0.9:
            start, top = cases.random_features(seed, problem), basis(problem, "schur", 3)
            steps = int(np.log(1e-12) / np.log(rate)) + 1
            assert subspace_distance(problem.xi, iterate(problem, start, steps), top) < 1e-7
            assert (
                subspace_distance(problem.xi, basis(problem, "orthogonal-iteration", 3), top) < 1e-7
            )
            tried += 1
        if tried == 8:
            break
    assert tried == 8


@pytest.mark.slow
@pytest.mark.parametrize("bound", ["eigenbasis", "coverage"])
def test_theorem_4_2_and_the_bound_without_kappa(bound):
    pairs = []
    for seed, problem in enumerate(PROBLEMS):
        exact, limit = basis(problem, "schur", 3), getattr(invariance_bounds(problem), bound)
        noise = np.random.default_rng(seed).normal(size=exact.shape)
        for size in 10.0 ** np.arange(-7, 1, 0.5):
            phi = orthonormalise(problem.xi, exact + size * noise)
            pairs.append((bool(cases.plain_invariance(problem, phi) < limit), stable(problem, phi)))
    assert_sufficient(pairs)


def test_kappa_is_measured_in_the_xi_norm():
    # The eigenvectors (1, 1) and (1, 0) meet at an angle θ with cos θ = √ξ₁, and κ = cot(θ/2).
    problem = cases.chain([[0.5, 0.5], [0, 1]], xi=[0.9, 0.1], discount=0.5)
    assert invariance_bounds(problem).eigenbasis == pytest.approx(np.tan(np.arccos(0.9**0.5) / 2))


def test_proposition_4_1_the_distance_shrinks_by_the_rate_at_each_step():
    problem = cases.chain([[0.3, 0.7, 0], [0, 0.6, 0.4], [0, 0, 1]])
    start, top = cases.random_features(0, problem, 1), basis(problem, "schur", 1)
    early, late = (subspace_distance(problem.xi, iterate(problem, start, k), top) for k in (25, 26))
    assert late / early == pytest.approx(statements.iteration_rate(problem, 1), rel=1e-4)


def test_the_eigenvalue_inequality_behind_the_bound_without_kappa():
    for problem, phi in spans():
        radius = np.abs(statements.induced_spectrum(problem, orthonormalise(problem.xi, phi))).max()
        assert cases.plain_invariance(problem, phi) >= np.sqrt(problem.xi.min()) * (radius - 1)


def test_only_the_bound_without_kappa_says_anything_on_four_rooms(rooms):
    bounds = invariance_bounds(rooms)
    assert bounds.eigenbasis < 1e-14
    assert bounds.coverage == pytest.approx(np.sqrt(rooms.xi.min()) / 99)


def test_proposition_4_2_the_newest_krylov_vector_sets_the_invariance_error():
    for seed, problem in enumerate(PROBLEMS):
        d = 1 + seed % 4
        expected = cases.plain_invariance(problem, basis(problem, "orthogonal-krylov", d))
        assert statements.krylov_invariance(problem, d) == pytest.approx(expected, rel=1e-6)


def reparametrised(phi, seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        yield phi @ (rng.normal(size=(phi.shape[1],) * 2) * 10 ** rng.uniform(-2, 0, phi.shape[1]))


def test_theorem_4_3_positive_definite_features_survive_reparametrising():
    assert_sufficient(
        (
            statements.definite_condition(problem, phi),
            all(stable(problem, r) for r in reparametrised(phi, 0)),
        )
        for problem, phi in spans()
    )


def test_reparametrising_can_destroy_the_stability_of_a_schur_basis():
    assert any(not stable(p, r) for p in PROBLEMS for r in reparametrised(basis(p, "schur", 4), 0))


@pytest.mark.slow
def test_proposition_4_3_safe_laplacian_vectors_are_stable_and_unsafe_ones_are_not():
    counts = []
    for problem in PROBLEMS:
        unsafe, safe = (
            statements.unsafe_count(problem),
            basis(problem, "safe-laplacian", problem.size),
        )
        assert safe.shape[1] == problem.size - unsafe
        assert statements.definite_condition(problem, safe)
        assert all(stable(problem, safe[:, :d]) for d in range(1, safe.shape[1] + 1))
        for d in range(1, unsafe + 1):
            top = basis(problem, "laplacian", d)
            assert statements.growth_range(problem, top)[0] > 1
            assert not stable(problem, top)
        counts.append(unsafe)
    assert max(counts) > 1


def test_on_policy_data_makes_every_basis_positive_definite():
    for seed, problem in enumerate(PROBLEMS):
        matrix = 0.99 * cases.dense(problem) + 0.01 / problem.size
        law = np.linalg.matrix_power(matrix, 2**14)[0]
        on_policy = cases.chain(matrix, xi=law, discount=0.99)
        assert statements.definite_condition(on_policy, np.eye(problem.size))
        assert check(cases.random_features(seed, problem), problem=on_policy).positive_definite


def test_bebf_spans_the_krylov_space():
    for problem in PROBLEMS:
        both = (basis(replace(problem, discount=0.9), m, 4) for m in ("bebf", "orthogonal-krylov"))
        assert subspace_distance(problem.xi, *both) < 1e-7


@pytest.mark.parametrize("seed", range(10))
def test_schur_equals_pvf_for_a_lazy_reversible_chain_on_policy(seed):
    flow = np.random.default_rng(seed).random((8, 8)) ** 4
    flow += flow.T
    problem = cases.chain((np.eye(8) + flow / flow.sum(axis=1)[:, None]) / 2, xi=flow.sum(axis=1))
    for d in range(1, 9):
        assert (
            subspace_distance(problem.xi, *(basis(problem, m, d) for m in ("schur", "pvf"))) < 1e-9
        )
