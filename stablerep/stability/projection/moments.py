"""Two ways to summarise transitions in O(d²) numbers. Both are immutable, and can be merged.

`GramSums` is fast, but squaring the features halves their digits. `RunningQR` keeps every digit, at
about five times the cost. The features of smooth networks need it, since their singular values run
down to the level of rounding.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dtpqrt

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Matrix, Vector, dense
from stablerep.linalg.tolerances import UNDERFLOWED
from stablerep.problems.chunks import Chunk, RowTotals
from stablerep.stability.projection.svd import FeatureSVD, svd_of_rows, svd_of_sums

QR_BLOCK, QR_ROWS = 32, 8_192


@dataclass(frozen=True, eq=False)
class GramSums:
    gram: Matrix  # Σ w φφᵀ
    cross: Matrix  # Σ w φφ′ᵀ
    next_squares: Vector  # the diagonal of Σ w φ′φ′ᵀ. Only dependent columns need the rest.
    reward: Vector  # Σ w φr
    totals: RowTotals

    @classmethod
    def of(
        cls, phi: Matrix, next_phi: Matrix, reward: Vector | None, totals: RowTotals
    ) -> "GramSums":
        rewarded = np.zeros(phi.shape[1]) if reward is None else reward @ phi
        squares = np.einsum("ij,ij->j", next_phi, next_phi)
        gram = phi.T @ phi
        if (dead := np.flatnonzero(gram.diagonal() == 0)).size:
            gram[dead, dead] = UNDERFLOWED * phi[:, dead].any(axis=0)
        return cls(gram, phi.T @ next_phi, squares, rewarded, totals)

    def plus(self, other: "GramSums", times: float = 1.0) -> "GramSums":
        return GramSums(
            self.gram + times * other.gram,
            self.cross + times * other.cross,
            self.next_squares + times * other.next_squares,
            self.reward + times * other.reward,
            self.totals.plus(other.totals, times),
        )

    @property
    def blank(self) -> bool:
        return not self.gram.any()

    def svd(self) -> FeatureSVD:
        totals, total = self.totals, mass(self.totals)
        moments = self.gram / total, self.cross / total, np.diag(self.next_squares / total)
        reward = self.reward / total if totals.rewarded else None
        return svd_of_sums(*moments, reward, totals.terms, totals.precision)


@dataclass(frozen=True, eq=False)
class RunningQR:
    """The R of a QR factorisation of [Φ, Φ′, r]. Its 2d + 1 rows stand in for the transitions."""

    triangle: Matrix
    totals: RowTotals

    @classmethod
    def empty(cls, width: int) -> "RunningQR":
        return cls(np.zeros((2 * width + 1,) * 2, order="F"), RowTotals())

    def with_rows(self, chunk: Chunk) -> "RunningQR":
        reward = np.zeros(len(chunk.row_weights)) if chunk.reward is None else chunk.reward
        factor = RunningQR(self.triangle, self.totals.plus(chunk.totals))
        for first in range(0, len(reward), QR_ROWS):  # a sparse chunk can be far longer
            rows = slice(first, first + QR_ROWS)
            sides = (dense(side[rows], "the QR") for side in (chunk.phi, chunk.next_phi))
            factor = replace(
                factor, triangle=factor._absorb(np.column_stack([*sides, reward[rows]]), 0)
            )
        return factor

    def plus(self, other: "RunningQR", times: float = 1.0) -> "RunningQR":
        triangle = self._absorb(np.sqrt(times) * other.triangle, len(other.triangle))
        return RunningQR(triangle, self.totals.plus(other.totals, times))

    def sums(self) -> GramSums:
        return GramSums.of(*self._parts(), self.totals)

    def svd(self) -> FeatureSVD:
        row_weights = np.full(len(self.triangle), 1 / mass(self.totals))
        return svd_of_rows(row_weights, *self._parts(), self.totals.terms, self.totals.precision)

    def _parts(self) -> tuple[Matrix, Matrix, Vector | None]:
        rows, width = self.triangle, len(self.triangle) // 2
        return rows[:, :width], rows[:, width:-1], rows[:, -1] if self.totals.rewarded else None

    def _absorb(self, rows: Matrix, triangular: int) -> Matrix:
        block = min(QR_BLOCK, len(self.triangle))
        triangle: Matrix = dtpqrt(triangular, block, self.triangle, rows)[0]
        return triangle


def mass(totals: RowTotals) -> float:
    """Return the total weight of the rows, which must not be zero."""
    if not totals.mass:
        raise InputError("every weight is zero. Give some rows a positive weight.")
    return totals.mass
