"""Textbook chains on which TD(0) misbehaves, each with its own features."""

import numpy as np
import scipy.sparse

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.problems.model import Example, Model


def baird() -> Model:
    """Baird's star (Sutton and Barto, 2nd ed., Section 11.2): every state moves to the last."""
    features = np.column_stack([2 * np.eye(7), np.ones(7)])
    features[6, 6:] = 1, 2
    start = np.array([1.0, 1, 1, 1, 1, 1, 10, 1])
    return _chain(np.eye(7)[[6] * 7], np.zeros(7), np.full(7, 1 / 7), Example(features, start))


def tsitsiklis_van_roy() -> Model:
    """The θ → 2θ chain (Sutton and Barto, Example 11.1), for which A = 2.5 − 3γ."""
    example = Example(np.array([[1.0], [2.0]]), np.ones(1))
    return _chain(np.eye(2)[[1, 1]], np.zeros(2), np.full(2, 0.5), example)


def kolter(discount: float, p: float) -> Model:
    """Kolter's chain (2011): the features almost span V, yet the TD error has a pole in p."""
    chain, values = np.full((2, 2), 0.5), np.array([1.0, 1.05])
    example = Example(np.array([[1.0], [1.051]]), np.zeros(1))
    return _chain(chain, values - discount * chain @ values, np.array([p, 1 - p]), example)


def _chain(chain: Matrix, reward: Vector, xi: Vector, example: Example) -> Model:
    labels = np.arange(len(chain)), np.arange(1)
    return Model(scipy.sparse.csr_array(chain), reward, *labels, xi=xi, example=example)
