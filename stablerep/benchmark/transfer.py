"""The error on rewards that no entrant sees, and the least that any d features could have.

One feature, Q itself, is perfect on a problem's own reward. A representation should serve others.
"""

from functools import cached_property

import numpy as np
import scipy.linalg

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.geometry import inner, spread
from stablerep.linalg.inertia import fixed_point
from stablerep.problems.planning import paid_by_state
from stablerep.problems.problem import Problem

REWARDS, FEWEST = 128, 32
ENTRIES = 32_000_000  # of their values (n, K), past which there are fewer rewards
BLOCK = 4_096  # rows of the errors that are formed at a time


class Transfer:
    """K orthonormal random functions of the state as rewards, and their values under the policy.

    With K = S, sums over them are expectations over rewards that are independent between states.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        states = len(problem.states)
        count = min(states, REWARDS, max(FEWEST, ENTRIES // problem.size))
        self.problem = problem
        self.rewards: Matrix = np.linalg.qr(rng.standard_normal((states, count)))[0]  # (S, K)
        values = problem.solve(paid_by_state(problem.available, self.rewards), problem.discount)
        self.scale = float(np.linalg.norm([spread(problem.xi, own) for own in values.T.copy()]))
        self._weighted = np.multiply(values, np.sqrt(problem.xi)[:, None], order="C")

    def error(self, basis: Matrix) -> float | None:
        """Return √(Σ‖Qₖ − Φθₖ*‖²_Ξ / Σσₖ²) for a Ξ-orthonormal Φ (n, d), if the θₖ* exist."""
        problem, (states, actions) = self.problem, self.problem.policy.shape
        induced = inner(problem.xi, basis, problem.step(basis))
        by_state = (problem.xi[:, None] * basis).reshape(states, actions, -1).sum(axis=1)
        matrix = np.eye(len(induced)) - problem.discount * induced
        if (weights := fixed_point(matrix, by_state.T @ self.rewards)) is None:
            return None
        weighted = np.sqrt(problem.xi)[:, None] * basis
        blocks = (slice(first, first + BLOCK) for first in range(0, problem.size, BLOCK))
        parts = [np.linalg.norm(self._weighted[own] - weighted[own] @ weights) for own in blocks]
        return float(np.linalg.norm(parts)) / self.scale

    def limit(self, d: int) -> float:
        """Return that error for the best projection on d features (Eckart and Young, 1936)."""
        return float(np.linalg.norm(self._singular_values[d:])) / self.scale

    @cached_property
    def _singular_values(self) -> Vector:
        return np.asarray(scipy.linalg.svdvals(self._weighted, check_finite=False))
