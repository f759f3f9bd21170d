"""Sums over sparse rows, formed without making the rows dense.

Sums lose half the digits, so they cannot tell dependent columns, which tile coding always has, from
nearly dependent ones. Their null space is therefore checked on random combinations of the rows,
which lose no digits and are formed in the same pass.
"""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from stablerep.linalg.arrays import Features, Matrix, Sparse, Vector, narrowed
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import UNDERFLOWED, rounding
from stablerep.problems.chunks import Chunk, RowTotals
from stablerep.stability.projection.moments import mass
from stablerep.stability.projection.svd import FeatureSVD, svd_of_sums

# 32 Gaussian combinations understate ‖Φx‖ by a factor of 10 with probability 1e-26, which is the
# chance that a χ² variable with 32 degrees of freedom falls under 0.32.
COMBINATIONS, SAFETY = 32, 10.0
# In float64, a unit x with ‖Ξ^½Φx‖ above this is never a null vector of the unit-norm columns.
NULL_LENGTH = 1e-9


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
