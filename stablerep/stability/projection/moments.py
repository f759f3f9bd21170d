"""Three ways to summarise transitions in O(d²) numbers. All are immutable, and can be merged.

`GramSums` is fast, but squaring the features halves their digits. `RunningQR` keeps every digit, at
about five times the cost. The features of smooth networks need it, since their singular values run
down to the level of rounding.

`SparseSums` never makes the rows dense. Sums cannot tell dependent columns, which tile coding
always has, from nearly dependent ones. Their null space is therefore checked on random combinations
of the rows, which lose no digits and are formed in the same pass.
"""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dtpqrt

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Features, Matrix, Sparse, Vector, dense, narrowed
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import UNDERFLOWED, rounding
from stablerep.problems.batch import Chunk, RowTotals
from stablerep.stability.projection.svd import FeatureSVD, svd_of_rows, svd_of_sums

QR_BLOCK, QR_ROWS = 32, 8_192

# 32 Gaussian combinations understate ‖Φx‖ by a factor of 10 with probability 1e-26, which is the
# chance that a χ² variable with 32 degrees of freedom falls under 0.32.
COMBINATIONS, SAFETY = 32, 10.0
# In float64, a unit x with ‖Ξ^½Φx‖ above this is never a null vector of the unit-norm columns.
NULL_LENGTH = 1e-9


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


@dataclass(frozen=True, eq=False)
class SparseSums:
    # Terms of [ΦᵀΦ; ΦᵀΦ′; Φ′ᵀΦ′], in falling order of size. Adding only terms of like size keeps
    # many small batches as cheap as one large one.
    terms: tuple[Sparse, ...]
    reward: Vector  # Φᵀr
    combinations: Matrix  # of the rows of Φ
    densest: int  # the most entries in any row
    totals: RowTotals

    @classmethod
    def empty(cls, width: int) -> "SparseSums":
        return cls((), np.zeros(width), np.zeros((COMBINATIONS, width)), 0, RowTotals())

    @classmethod
    def of(
        cls, phi: Features, next_phi: Features, reward: Vector | None, totals: RowTotals
    ) -> "SparseSums":
        phi, next_phi = (narrowed(scipy.sparse.csr_array(side)) for side in (phi, next_phi))
        columns = phi.T.tocsr()
        products = scipy.sparse.vstack(
            [columns @ phi, columns @ next_phi, next_phi.T.tocsr() @ next_phi]
        )
        # The seed comes from the rows, so that batches get independent numbers in any process.
        rng = generator(zlib.crc32(phi.data.tobytes()), "rows", zlib.crc32(phi.indices.tobytes()))
        combinations = (phi.T @ rng.standard_normal((phi.shape[0], COMBINATIONS))).T
        densest = max(int(np.diff(side.indptr).max()) for side in (phi, next_phi))
        rewarded = np.zeros(phi.shape[1]) if reward is None else columns @ reward
        return cls((products,), rewarded, combinations, densest, totals)

    def with_rows(self, chunk: Chunk) -> "SparseSums":
        return self.plus(self.of(chunk.phi, chunk.next_phi, chunk.reward, chunk.totals))

    def plus(self, other: "SparseSums", times: float = 1.0) -> "SparseSums":
        terms = list(self.terms)
        for term in other.terms:
            terms.append(term if times == 1 else times * term)
            while len(terms) > 1 and 2 * terms[-1].nnz >= terms[-2].nnz:
                terms.append(terms.pop() + terms.pop())
        return SparseSums(
            tuple(terms),
            self.reward + times * other.reward,
            self.combinations + np.sqrt(times) * other.combinations,
            max(self.densest, other.densest),
            self.totals.plus(other.totals, times),
        )

    @cached_property
    def moments(self) -> tuple[Sparse, Sparse, Sparse]:
        """ΦᵀΞΦ, ΦᵀΞΦ′ and Φ′ᵀΞΦ′."""
        whole: Sparse = sum(self.terms[1:], self.terms[0]) / mass(self.totals)
        d = len(self.reward)
        lost = self.combinations.any(axis=0) & (whole[:d].diagonal() == 0)
        return (
            whole[:d] + scipy.sparse.diags_array(UNDERFLOWED * lost),
            whole[d : 2 * d],
            whole[2 * d :],
        )

    @property
    def blank(self) -> bool:
        return not self.combinations.any()

    def sums(self) -> "SparseSums":
        return self

    def length(self, columns: Features, directions: Matrix) -> float:
        """Bound ‖Ξ^½Φx‖, with high probability, for x = directions·c and any unit vector c."""
        seen = np.linalg.svdvals(self.combinations[:, columns] @ directions).max(initial=0.0)
        return SAFETY * float(seen / np.sqrt(COMBINATIONS * mass(self.totals)))

    def is_null(self, length: float, least: float) -> bool:
        """Tell whether rounding explains a `length` ‖Ξ^½Φx‖ of the supposed null vectors x.

        The sums give x an error of one rounding unit divided by `least`, the smallest singular
        value that is kept. Rounding of the input adds up to two units of its own precision.
        """
        of_sums = min(NULL_LENGTH, 16 * rounding(self.totals.terms) / least)
        return length <= max(of_sums, 2 * SAFETY * self.totals.precision)

    def svd(self) -> FeatureSVD:
        totals, (gram, cross, next_gram) = self.totals, (part.toarray() for part in self.moments)
        reward = self.reward / mass(totals) if totals.rewarded else None
        svd = svd_of_sums(gram, cross, next_gram, reward, totals.terms, totals.precision)
        if not (null := svd.singular <= svd.resolution).any():
            return svd
        length = self.length(svd.live, svd.directions[:, null] / svd.scales[:, None])
        if not self.is_null(length, svd.singular[~null][-1]):
            return svd
        return replace(
            svd, singular=np.where(null, min(length, svd.resolution), svd.singular), verified=True
        )
