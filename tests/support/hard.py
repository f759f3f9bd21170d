"""Seeded problems with skewed ξ, endings, complex and repeated eigenvalues, and missing data."""

from dataclasses import replace

import numpy as np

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
