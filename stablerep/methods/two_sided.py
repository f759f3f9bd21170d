"""A basis that controls TD's oblique projection, for every reward, and is always stable.

TD's error e = Q − Φθ* satisfies ΦᵀΞ(I − γP)e = 0. Let Ψ = (I − γP)⁻¹, whose adjoint in Ξ is
Ψ* = Ξ⁻¹ΨᵀΞ. If Ψ*u is in the span, then ⟨u, e⟩_Ξ = 0 whatever the reward is. So a span that holds
u and Ψ*u gets the part along u of every value function exactly right.
"""

from functools import partial

import numpy as np
import scipy.linalg

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.geometry import inner, norm, reject
from stablerep.linalg.inertia import Verdict, fixed_point, judge
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import BREAKDOWN, INVISIBLE, rounding
from stablerep.methods.basis import Basis, Request
from stablerep.problems.planning import paid_by_state
from stablerep.problems.problem import Problem

PROBES = 8  # random rewards on states, by whose errors the next columns are chosen
ROUNDS = 3  # of power iteration, for the direction in which TD is most wrong
RETRIES = 8  # with one round from a random start, if that direction cannot be appended
ROOM = 32  # times the rounding in A: `check` allows for more, since it whitens the features again
EXHAUSTED = "no direction was found that grows the span and keeps TD(0) stable"


def two_sided(problem: Problem, request: Request) -> Basis:
    """The constant, and then u, Ψ*u or both, for the u in which TD is most wrong so far.

    It never reads the reward, and its random numbers are the same for every seed.
    """
    rng, states = generator(0, "two-sided"), len(problem.states)
    span = Span(problem, request.size + 1, rng.standard_normal((states, PROBES)))
    span.extend(constant := problem.available.ravel().astype(np.float64))
    split, misses = set(), 0
    if request.size > 1:
        span.extend(span.adjoint(constant))
    while (before := span.rank) < request.size and misses <= RETRIES:
        direction = span.worst(rng.standard_normal(states) if misses else None)
        span.extend(direction, span.adjoint(direction))
        split |= {before + 1} if span.rank == before + 2 else set()
        misses = 0 if span.rank > before else misses + 1
    columns = span.rows[: min(span.rank, request.size)].T
    return Basis(columns, EXHAUSTED, frozenset(split), pair="a direction from its adjoint")


class Span:
    """Ξ-orthonormal features Φ on which TD(0) is stable, as `rows`, with room for `most`."""

    def __init__(self, problem: Problem, most: int, probes: Matrix) -> None:
        self.problem, self.solve, self.rank = problem, problem.solver(problem.discount), 0
        self._paid = partial(paid_by_state, problem.available)
        self.back, self.probes = (problem.transitions.T, problem.choices.T), probes
        self.values = self.solve(self._paid(probes))  # Q of each probe, (n, K)
        # EᵀΞE (K, K), for the probes' errors E. Without features, E is Q.
        self.errors = self.gram = inner(problem.xi, self.values, self.values)
        self.rows, self.matrix = np.empty((most, problem.size)), np.empty((most, most))  # Φᵀ and A
        self.moments = np.empty((2, most, probes.shape[1]))  # ΦᵀΞr and ΦᵀΞQ of the probes
        self.slack = np.empty(most)  # bounds the rounding in each column of A

    def adjoint(self, vector: Vector) -> Vector:
        """Return Ψ*v. Where ξ = 0 it is not defined, and is taken to be 0."""
        xi = self.problem.xi
        with np.errstate(over="ignore"):
            return np.divide(self.solve(xi * vector, True), xi, np.zeros_like(xi), where=xi > 0)

    def extend(self, *vectors: Vector) -> None:
        """Append one or both vectors: the stable choice that cuts the error most per column."""
        k = end = self.rank
        for vector in vectors:
            end += self._place(end, vector)
        turns = [np.eye(end)] * (end > k)  # each takes the first `end` rows to one choice
        for vector in vectors if end == k + 2 else ():
            own = self.rows[k:end] @ (self.problem.xi * vector)
            turns.append(np.eye(end, k + 1))
            turns[-1][k:, k] = own / scipy.linalg.norm(own)
        choices = filter(None, map(self._choice, turns))
        for _, turn, matrix, errors in sorted(choices, key=lambda own: own[0]):
            slack = self.slack[:end] @ abs(turn)
            if judge(matrix, np.tile(ROOM * slack, (len(slack), 1))).verdict is Verdict.STABLE:
                self.rank, self.errors = (rank := len(slack)), errors
                self.rows[k:rank] = turn[k:, k:].T @ self.rows[k:end]
                self.moments[:, :rank] = turn.T @ self.moments[:, :end]
                self.matrix[:rank, :rank], self.slack[:rank] = matrix, slack
                return

    def worst(self, start: Vector | None) -> Vector:
        """Estimate the top left singular vector of the map from a reward on states to e.

        Power iteration starts from the hardest mix of the probes, or makes one round from `start`.
        """
        xi, rows = self.problem.xi, self.rows[: self.rank]
        inverse = np.linalg.inv(self.matrix[: self.rank, : self.rank])
        mix = np.linalg.eigh(self.errors)[1][:, -1]
        paid = self._paid(self.probes @ mix if start is None else start)
        values = self.values @ mix if start is None else self.solve(paid)
        for remaining in reversed(range(ROUNDS if start is None else 1)):
            error: Vector = values - (inverse @ (rows @ (xi * paid))) @ rows
            if (size := norm(xi, error)) <= BREAKDOWN * norm(xi, values):
                return 0 * error  # TD is exact, and what is left is rounding
            if remaining:
                weighted = xi * error / size
                back = self.solve(weighted, True) - xi * (((rows @ weighted) @ inverse) @ rows)
                values = self.solve(paid := self._paid(self._by_state(back)))
        return error

    def _place(self, k: int, vector: Vector) -> bool:
        """Make a vector's new part row k, and extend A = ΦᵀΞ(I − γP)Φ to it, if it has one."""
        problem, xi = self.problem, self.problem.xi
        if not 0 < (size := norm(xi, vector)) < np.inf:
            return False
        fresh = reject(xi, self.rows[:k].T, vector / size)
        if (length := norm(xi, fresh)) <= INVISIBLE:
            return False
        self.rows[k] = column = fresh / length
        weighted, known = xi * column, self.rows[: k + 1]
        earlier, later = self.back[1] @ (self.back[0] @ weighted), xi * problem.step(column)
        self.matrix[k, : k + 1] = known @ (weighted - problem.discount * earlier)
        self.matrix[: k + 1, k] = known @ (weighted - problem.discount * later)
        self.moments[:, k] = self._by_state(weighted) @ self.probes, weighted @ self.values
        # By Cauchy–Schwarz, this is at least `iteration_error`.
        self.slack[k] = rounding(problem.size) * (1 + norm(xi, problem.step(np.abs(column))))
        return True

    def _choice(self, turn: Matrix) -> tuple[float, Matrix, Matrix, Matrix] | None:
        """Return the factor on the error for each new column of Φ·turn, with turn, A and EᵀΞE."""
        end, rank = turn.shape
        rewards, nearest = turn.T @ self.moments[:, :end]
        matrix = turn.T @ self.matrix[:end, :end] @ turn
        if (weights := fixed_point(matrix, rewards)) is None:
            return None
        outside = (1 + BREAKDOWN) * self.gram - nearest.T @ nearest  # kept above its rounding
        errors = outside + (weights - nearest).T @ (weights - nearest)
        factor = (errors.trace() / self.errors.trace()) ** (1 / (rank - self.rank))
        return factor, turn, matrix, errors

    def _by_state(self, vector: Vector) -> Vector:
        """The transpose of `_paid`, for a vector that is 0 on pairs that are not available."""
        return vector.reshape(self.problem.policy.shape) @ np.ones(len(self.problem.actions))
