"""The expected update of Q-learning with no reward: F(θ) = γ ΦᵀΞT max_a(Φθ) − ΦᵀΞΦθ.

F is linear wherever the greedy policy is constant. A "choice" is one maximum over the next action:
a model has one for each next state, and a batch has one for each row.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stablerep import limits
from stablerep.linalg.arrays import Array, Indices, Matrix, Stack, Vector, dense
from stablerep.linalg.tolerances import rounding
from stablerep.problems.batch import Batch
from stablerep.problems.problem import Problem


@dataclass(frozen=True, eq=False)
class Choices:
    """F(θ) = γ Σⱼ pullⱼ · max_a(optionsⱼₐ·θ) − gram·θ, over m choices among A actions."""

    options: Stack  # (m, A, d): the features of each next action
    pull: Matrix  # (m, d): TᵀΞΦ
    reach: Vector  # (m,): the chance ξᵀT of coming to each choice
    gram: Matrix  # ΦᵀΞΦ
    pull_terms: Matrix  # `pull` and `gram` for |Φ|, to which their rounding is relative
    gram_terms: Matrix
    unit: float
    discount: float

    def update(self, theta: Array) -> Array:
        """Return F(θ), for θ of shape (d,) or (d, runs)."""
        change: Array = self.discount * (self.pull.T @ self.values(theta).max(axis=1))
        return change - self.gram @ theta

    def values(self, theta: Array) -> Array:
        flat: Array = self.options.reshape(-1, len(theta)) @ theta
        return flat.reshape(*self.options.shape[:2], *theta.shape[1:])

    def linear(self, actions: Indices) -> tuple[Matrix, Matrix]:
        """Return A = −F′ where these actions are greedy, and a bound on its rounding."""
        chosen = self.options[np.arange(len(actions)), actions]
        error = self.unit * (self.gram_terms + self.pull_terms.T @ np.abs(chosen))
        return self.gram - self.discount * (self.pull.T @ chosen), error

    @cached_property
    def sizes(self) -> Matrix:
        """The largest size of each feature among the options of each choice, (m, d)."""
        sizes: Matrix = np.abs(self.options).max(axis=1)
        return sizes


def model_choices(problem: Problem, features: Array) -> Choices:
    phi, moves, xi = (
        dense(features, "Q-learning").astype(np.float64),
        problem.transitions.T,
        problem.xi[:, None],
    )
    options, available = phi.reshape(*problem.policy.shape, -1), problem.available
    # A repeated option changes no maximum, so one stands in for each unavailable action.
    first = options[np.arange(len(options)), available.argmax(axis=1)]
    options = np.where(available[:, :, None], options, first[:, None])
    reach, sizes = moves @ problem.xi, np.abs(phi)
    met, weighted = reach > 0, (xi * phi, xi * sizes)
    pull, pull_terms = ((moves @ part)[met] for part in weighted)
    grams, unit = (phi.T @ weighted[0], sizes.T @ weighted[1]), rounding(problem.size)
    return Choices(
        options[met], pull, reach[met], grams[0], pull_terms, grams[1], unit, problem.discount
    )


def batch_choices(batch: Batch, discount: float) -> Choices:
    """Return F for a batch. φ and its options each carry the root of the weight, so reach is 1."""
    entries = int(np.prod(batch.next_phi.shape, dtype=object))
    limits.require("entries of next_phi", entries, limits.Q_LEARNING_ENTRIES, "Use fewer rows.")
    parts = [(chunk.phi, chunk.options, chunk.totals.mass) for chunk in batch.chunks()]
    rows, options, masses = zip(*parts, strict=True)
    phi, root = np.vstack(rows), np.sqrt(sum(masses))
    phi, sizes = phi / root, np.abs(phi / root)
    reach, unit = np.ones(len(phi)), rounding(len(phi))
    return Choices(
        np.vstack(options) / root, phi, reach, phi.T @ phi, sizes, sizes.T @ sizes, unit, discount
    )
