"""The bound of Theorem 4.2 where eigenvalues are repeated, complex, close or defective."""

import numpy as np
import pytest
import scipy.linalg

from stablerep import invariance_bounds
from tests.support import cases


def jordan(gap, turn=0):
    """Return a chain whose eigenvalues ½ and ½ + gap have nearly one eigenvector, states rolled."""
    matrix = np.array([[0.5, 0.5, 0], [0, 0.5 + gap, 0.5 - gap], [0, 0, 1]])
    return cases.chain(np.roll(matrix, turn, (0, 1)))


@pytest.mark.parametrize(("states", "actions"), [(2, 2), (5, 3), (20, 8)])
def test_kappa_is_that_of_an_orthonormal_basis_of_each_eigenspace(states, actions):
    # P has rank S, so 0 is repeated, and its other eigenvalues are simple.
    problem = cases.random_problem(0, states, actions)
    matrix = cases.whitened(problem, cases.dense(problem))
    values, vectors = np.linalg.eig(matrix)
    basis = np.hstack([vectors[:, np.abs(values) > 1e-9], scipy.linalg.null_space(matrix)])
    assert basis.shape == matrix.shape
    expected = (1 / problem.discount - 1) / np.linalg.cond(basis)
    assert invariance_bounds(problem).eigenbasis == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-6])
def test_a_normal_chain_has_kappa_one_however_close_its_complex_eigenvalues(gap):
    lazy = (1 - gap) * cases.shift(5) + gap * np.eye(5)
    problem = cases.chain(scipy.linalg.block_diag(cases.shift(5), lazy), xi=np.ones(10))
    assert invariance_bounds(problem).eigenbasis == pytest.approx(1 / 9, rel=1e-7)


@pytest.mark.parametrize("turn", range(3))
def test_a_defective_chain_has_no_bound(turn):
    assert invariance_bounds(jordan(0, turn)).eigenbasis == 0
    # The same Jordan block at 0, in a full matrix, where rounding splits it.
    full = 1 / 3 + np.outer([1, 1, -2], [1, -1, 0]) / (7 + turn)
    assert invariance_bounds(cases.chain(full)).eigenbasis == 0


@pytest.mark.parametrize("problem", [*map(jordan, [1e-10, 1e-5, 0.1]), cases.random_problem(1)])
def test_no_change_within_the_bound_moves_an_eigenvalue_out_to_the_reciprocal_discount(problem):
    matrix = cases.whitened(problem, cases.dense(problem))
    circle = np.exp(1j * np.linspace(0, np.pi, 50)) / problem.discount
    distance = min(scipy.linalg.svdvals(matrix - z * np.eye(len(matrix)))[-1] for z in circle)
    assert 0 <= invariance_bounds(problem).eigenbasis <= distance
