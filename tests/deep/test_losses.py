"""On a small table with exact expectations, each loss reaches what its source says it should."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import torch

from stablerep.methods.learned import losses
from stablerep.methods.learned.learners import Sample

GAMMA, END = 0.8, 4
# Each pair's two equally likely next states. Two rooms of two states have one door each way.
NEXT = [(0, 1), (1, 1), (0, 2), (0, 1), (3, 1), (2, 3), (2, END), (2, 3)]
VISITS = [1, 3, 2, 2, 4, 1, 1, 2]
QUARTERS = [(0, 0, 0, 1), (0, 1, 1, 1), (0, 1, 1, 1), (0, 1, 1, 1)]  # π, as four equal draws
REWARD = np.array([1.0, 3, -2, 0, 2, -1, 4, 1])

XI = np.array(VISITS) / sum(VISITS)
POLICY = np.eye(2)[np.array(QUARTERS)].mean(axis=1)
MOVES = np.eye(END + 1)[np.array(NEXT)].mean(axis=1)[:, :END]
P = (MOVES[:, :, None] * POLICY).reshape(8, 8)
R = REWARD / np.sqrt(XI @ REWARD**2)  # as the loop scales it
CLOSE = 0.02  # of the size of what is compared, or in radians


class Exact:
    """Data in which each half of a batch of 256 has every transition at its exact frequency."""

    size, discount, policy, observations = 8, GAMMA, POLICY, np.eye(4)
    rows = np.array(
        [
            (pair, 2 * (state % END) + QUARTERS[state % END][draw], state != END)
            for pair, visits in enumerate(VISITS)
            for _, state, draw in product(range(visits), NEXT[pair], range(4))
        ]
    )

    def sample(self, count):
        pair, next_pair, going_on = np.tile(self.rows, (count // len(self.rows), 1)).T
        return Sample(pair, REWARD[pair], next_pair, 1.0 * going_on)


def trained(learner, d, steps=1_000, **params):
    torch.manual_seed(0)
    ((_, phi),) = learner(Exact(), d, steps=steps, width=32, period=10, rate=1e-2, **params)
    return phi.double().numpy()


def values(rewards, discount=GAMMA):
    return np.linalg.solve(np.eye(8) - discount * P, rewards)


def gram(phi):
    return phi.T @ (XI[:, None] * phi)


def angle(inside, span):
    """Return the greatest angle, under ξ, from a span to one that should hold it."""
    weighted = (np.sqrt(XI)[:, None] * own.reshape(8, -1) for own in (inside, span))
    return scipy.linalg.subspace_angles(*weighted).max()


def assert_close(found, expected):
    assert np.abs(found - expected).max() < CLOSE * np.abs(expected).max()


def test_fqe_spans_q():
    assert angle(values(R), trained(losses.fqe, 2)) < CLOSE


def test_schur_is_an_orthonormal_basis_of_the_dominant_invariant_subspace():
    eigenvalues, vectors = np.linalg.eig(P)
    top = vectors[:, np.argsort(-abs(eigenvalues))[:2]]
    phi = trained(losses.schur, 2)
    assert angle(top, phi) < CLOSE
    assert_close(gram(phi), np.eye(2))


def test_krylov_is_the_powers_of_p_times_r():
    powers = [np.linalg.matrix_power(P, j) @ R for j in range(4)]
    assert_close(trained(losses.krylov, 4), np.column_stack(powers))


def test_horizons_are_the_values_at_each_discount():
    columns = [np.sqrt(gap) * values(R, 1 - gap) for gap in np.geomspace(1 - GAMMA, 1, 4)]
    assert_close(trained(losses.horizons, 4), np.column_stack(columns))


def test_pvn_is_the_values_of_sets_of_states():
    phi = trained(losses.pvn, 6) / np.sqrt(1 - GAMMA)
    sets = (phi - GAMMA * P @ phi)[::2] > 0.5  # the rewards that have these values, by state
    assert_close(phi, values(sets.repeat(2, axis=0)))
    assert np.linalg.matrix_rank(sets) > 2


def test_bcrl_is_bellman_complete_so_that_td_finds_q():
    # P has rank 4, so 5 of the 8 dimensions can hold r and be invariant.
    phi = trained(losses.bcrl, 5, steps=2_000, design=1e-3)
    assert angle(R, phi) < CLOSE
    assert_close(phi @ np.linalg.solve(gram(phi), phi.T @ (XI[:, None] * P @ phi)), P @ phi)
    weighted = phi.T * XI
    theta = np.linalg.solve(weighted @ (phi - GAMMA * P @ phi), weighted @ R)
    assert_close(phi @ theta, values(R))


def test_bcrls_design_term_spreads_the_features():
    without, spread = (trained(losses.bcrl, 5, 300, design=design) for design in (0, 1e-2))
    assert np.linalg.eigvalsh(gram(spread))[0] > 10 * np.linalg.eigvalsh(gram(without))[0]


def test_ksme_factors_the_fixed_point_of_the_kernel_operator():
    similarity = 1 - np.abs(R[:, None] - R) / np.ptp(R)
    kernel = scipy.linalg.solve_discrete_lyapunov(np.sqrt(GAMMA) * P, similarity)
    phi = trained(losses.ksme, 8)
    assert_close(phi @ phi.T, kernel)


@pytest.mark.parametrize("barrier", [2.0, 5.0])
def test_allo_is_the_laplacians_eigenvectors_in_order_at_any_barrier(barrier):
    flow = XI[:, None] * P
    laplacian = np.diag(XI + flow.sum(axis=0)) - flow - flow.T  # E(f − f′)² = fᵀLf
    vectors = scipy.linalg.eigh(laplacian, np.diag(XI))[1][:, :3]
    phi = trained(losses.allo, 3, steps=2_000, barrier=barrier)
    assert_close(np.abs(phi.T @ (XI[:, None] * vectors)), np.eye(3))


@pytest.mark.parametrize(("learner", "weight"), [(losses.schur, 1), (losses.allo, 2)])
def test_orthogonality_costs_nothing_on_average_where_it_holds(learner, weight):
    """φ² is 0 or 2, so its mean is 1. One estimate of φ² − 1, squared, would always be 1."""

    def loss(rows):
        phi = torch.tensor(rows)[:, None].sqrt()
        parts = {"phi": phi, "next_phi": phi, "online_next_phi": lambda: phi, "M": torch.eye(1)}
        return float(learner.__wrapped__(SimpleNamespace(memory={}, **parts)))

    found = [loss(rows) for rows in product((0.0, 2.0), repeat=2)]
    assert found == pytest.approx([weight, -weight, -weight, weight])
