"""Two ways to hold any number of transitions in O(d²) numbers.

`Sums` is fast, but squaring the features halves their digits. `Factor` keeps every digit, at about
five times the cost. Smooth networks need it, because their singular values run down to the noise.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.linalg.lapack import dtpqrt

from stablerep.analysis.batches import Chunk, Tally
from stablerep.analysis.rowspace import Summary, summarise_moments, summarise_rows
from stablerep.arrays import Matrix
from stablerep.exceptions import InputError

QR_BLOCK = 32


class Sums:
    """Σ w φφᵀ, Σ w φφ′ᵀ, Σ w φr, and Σ w φ′φ′ᵀ or (unless `whole`) only its diagonal."""

    def __init__(self, width: int, whole: bool = True) -> None:
        self.width, self.whole, self.tally = width, whole, Tally()
        self._products, self._target = np.zeros((3, width, width)), np.zeros(width)

    def add(self, chunk: Chunk) -> None:
        phi, next_phi = chunk.phi, chunk.next_phi
        self._products[0] += phi.T @ phi
        self._products[1] += phi.T @ next_phi
        if self.whole:
            self._products[2] += next_phi.T @ next_phi
        else:
            self._products[2].flat[:: self.width + 1] += np.einsum("ij,ij->j", next_phi, next_phi)
        if chunk.tally.rewarded:
            self._target += chunk.reward @ phi
        self.tally = self.tally.plus(chunk.tally)

    def merge(self, other: Self, times: float) -> None:
        self._products += times * other._products
        self._target += times * other._target
        self.tally = self.tally.plus(other.tally, times)

    def is_empty(self) -> bool:
        return not self._products[0].any()

    def summarise(self) -> Summary:
        tally, mass = self.tally, _mass(self.tally)
        gram, cross, following = self._products / mass
        target = self._target / mass if tally.rewarded else None
        return summarise_moments(gram, cross, following, target, tally.terms, tally.precision)


class Factor:
    """The triangular R of a running QR factorisation of [Φ, Φ′, r].

    RᵀR holds all the sums, so R's 2d + 1 rows can stand in for the transitions.
    """

    def __init__(self, width: int) -> None:
        self.width, self.tally = width, Tally()
        self._triangle = np.zeros((2 * width + 1,) * 2, order="F")

    def add(self, chunk: Chunk) -> None:
        self._absorb(np.column_stack([chunk.phi, chunk.next_phi, chunk.reward]), 0)
        self.tally = self.tally.plus(chunk.tally)

    def merge(self, other: Self, times: float) -> None:
        self._absorb(np.sqrt(times) * other._triangle, len(other._triangle))
        self.tally = self.tally.plus(other.tally, times)

    def is_empty(self) -> bool:
        return not self._triangle[:, : self.width].any()

    def summarise(self) -> Summary:
        rows, width, tally = self._triangle, self.width, self.tally
        weights = np.full(len(rows), 1 / _mass(tally))
        parts = rows[:, :width], rows[:, width:-1], rows[:, -1]
        summary = summarise_rows(weights, *parts, tally.terms, tally.precision)
        return summary if tally.rewarded else replace(summary, target=None)

    def _absorb(self, rows: Matrix, triangular: int) -> None:
        block = min(QR_BLOCK, len(self._triangle))
        # Not in place, so that a shallow copy of a factor keeps its state.
        self._triangle = dtpqrt(triangular, block, self._triangle, rows)[0]


def _mass(tally: Tally) -> float:
    if not tally.mass:
        raise InputError("every weight is zero. Give some rows a positive weight.")
    return tally.mass
