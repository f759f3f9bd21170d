"""Seeded problems, and plain dense formulas to compare the product with."""

import numpy as np

from stablerep import Problem
from stablerep.problems.sampling import outcomes


def random_problem(seed, states=6, actions=2, discount=0.95, episodic=False):
    """Return a problem far enough off-policy that random spans are often unstable."""
    rng = np.random.default_rng(seed)
    shape = states, actions
    ending = rng.uniform(0, 0.2, shape) * (rng.random(shape) < 0.3) * episodic
    moves = rng.dirichlet(np.full(states, 0.15), shape) * (1 - ending[..., None])
    return Problem.from_arrays(
        moves,
        rng.normal(size=shape),
        pi=rng.dirichlet(np.full(actions, 0.4), states),
        xi=10 ** rng.uniform(-3, 0, shape),
        termination=ending,
        discount=discount,
        layout="sas",
    )


def random_features(seed, problem, d=3):
    rng = np.random.default_rng([seed, 1])
    return rng.normal(size=(problem.size, d)) + 2 * rng.normal(size=d)


def chain(matrix, xi=None, reward=None, discount=0.9):
    size = len(matrix)
    xi = np.arange(1.0, size + 1) if xi is None else xi
    reward = np.eye(size)[0] if reward is None else reward
    return Problem.from_arrays(matrix, reward, xi=xi, discount=discount)


def shift(size):
    return np.roll(np.eye(size), 1, axis=1)


def dense(problem):
    """Return P[(s, a), (s′, a′)] = T(s′ | s, a) π(a′ | s′)."""
    moves = problem.transitions.toarray()
    return np.einsum("is,sa->isa", moves, problem.policy).reshape(problem.size, problem.size)


def plain_matrix(problem, phi, discount=None):
    discount = problem.discount if discount is None else discount
    system = np.eye(problem.size) - discount * dense(problem)
    return phi.T @ np.diag(problem.xi) @ system @ phi


def plain_margin(problem, phi, discount=None):
    return np.linalg.eigvals(plain_matrix(problem, phi, discount)).real.min()


def projector(problem, phi):
    """Return Ξ^½ Π Ξ^−½."""
    q = np.linalg.qr(np.sqrt(problem.xi)[:, None] * phi)[0]
    return q @ q.T


def whitened(problem, matrix):
    root = np.sqrt(problem.xi)
    return root[:, None] * matrix / root


def plain_invariance(problem, phi):
    onto = projector(problem, phi)
    image = whitened(problem, dense(problem)) @ onto
    return np.linalg.norm(image - onto @ image, 2)


def as_rows(problem, phi):
    """Return the whole transition table as weighted rows for `check`."""
    table = outcomes(problem, problem.transitions @ problem.choices)
    ended = table.next_states == problem.size
    return {
        "phi": phi[table.pairs],
        "next_phi": phi[np.where(ended, 0, table.next_states)],
        "reward": table.rewards,
        "terminated": ended,
        "weight": 7 * table.counts,
    }
