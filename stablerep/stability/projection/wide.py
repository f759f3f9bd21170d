"""Verdicts for sparse features too wide for an SVD, holding one dense d × d matrix at a time.

TD(0) is stable if A + Aᵀ is positive definite on the row space. It is unstable if an eigenvalue of
A has its estimated error disc left of the axis. Otherwise the verdict is undecided.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.linalg import norm
from scipy.linalg.blas import dsyr2k
from scipy.linalg.lapack import dpotrf, dpstrf

from stablerep import limits
from stablerep.linalg.arnoldi import Mode, growing_mode
from stablerep.linalg.arrays import Complex, Indices, Matrix, Sparse, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import rounding
from stablerep.stability.projection.moments import SparseSums
from stablerep.stability.projection.operator import Test, given, whitened
from stablerep.stability.projection.projection import EVIDENCE, Projection, Source
from stablerep.stability.projection.svd import live_columns

# A pivot of the unit-norm columns' Gram matrix counts as zero below this: far above its rounding,
# and far below the 1/N that one row gives. Random combinations of the rows then check the result.
NULL_PIVOT = 1e-10
INVERSE_STEPS = 12  # of inverse iteration for the least singular value, which is halved for safety
KRYLOV_SIZE, RESTARTS = 100, 40
CLUSTER = 100  # an eigenvalue's error disc allows for this many unknown neighbours

CERTIFICATES = EVIDENCE | {
    Verdict.STABLE: "A + Aᵀ is positive definite on the row space, by more than its rounding.",
    Verdict.UNDECIDED: "A + Aᵀ was not proved definite, and no growing mode was verified.",
}


@dataclass(frozen=True)
class RowSpace:
    pivots: Indices  # independent columns, among the live ones
    null: Matrix  # an orthonormal basis of the null space of the unit-norm live columns
    least: float  # a lower estimate of their least singular value that is not zero


@dataclass(frozen=True, eq=False)
class WideSystem:
    source: Source
    sums: SparseSums

    operator = None

    @property
    def dimension(self) -> int:
        return len(self.sums.reward)

    @property
    def rank(self) -> int:
        return len(self.row_space.pivots)

    def verdict(self, test: Test) -> Verdict:
        """Definiteness holds for every basis of the span, but a growing mode only for this one."""
        if test in (given, whitened) and self._dominant:
            return Verdict.STABLE
        return Verdict.UNSTABLE if test is given and self._growing else Verdict.UNDECIDED

    def measure(self, number: Callable[[Projection], object]) -> None:
        """Nothing is decomposed, so there is no number to give."""

    @property
    def margin(self) -> float | None:
        return self._growing.value.real if self._growing else None

    @property
    def evidence(self) -> str:
        return self.source.obstacle or CERTIFICATES[self.verdict(given)]

    @property
    def witness(self) -> Vector | None:
        mode = self.deciding_direction
        return None if mode is None else mode.real / norm(mode.real)

    @property
    def deciding_direction(self) -> Complex | None:
        if not self._growing:
            return None
        mode = np.zeros(self.dimension, dtype=np.complex128)
        mode[self.live] = self._growing.vector
        return mode

    @property
    def definite(self) -> bool | None:
        return None if self.verdict(given) is Verdict.UNDECIDED else self._dominant

    @property
    def notes(self) -> list[str]:
        return [
            f"past {limits.COLUMNS:,} columns, the verdict comes from certificates alone. The "
            "spectra, fixed point, critical discount and remedies are not computed. Here, "
            + self.evidence
        ]

    @cached_property
    def live(self) -> Indices:
        return np.flatnonzero(live_columns(np.sqrt(self.sums.moments[0].diagonal())))

    @cached_property
    def scales(self) -> Vector:
        scales: Vector = np.sqrt(self.sums.moments[0].diagonal()[self.live])
        return scales

    @cached_property
    def scaled(self) -> list[Sparse]:
        """ΦᵀΞΦ, ΦᵀΞΦ′ and Φ′ᵀΞΦ′ for the live columns, each divided by its norm in Φ."""
        inverse = scipy.sparse.diags_array(1 / self.scales)
        return [inverse @ part[self.live][:, self.live] @ inverse for part in self.sums.moments]

    @cached_property
    def growth(self) -> Vector:
        """The sizes of the live columns of Φ′, over those of Φ."""
        if self.source.next_sizes is None:
            return np.asarray(np.sqrt(self.scaled[2].diagonal()))
        return self.source.next_sizes[self.live] / self.scales

    @cached_property
    def row_space(self) -> RowSpace:
        """Find the null space by a pivoted Cholesky factorisation, in place."""
        factor, order, rank, _ = dpstrf(
            self.scaled[0].toarray(order="F"), NULL_PIVOT, overwrite_a=1
        )
        size, order = len(factor), order - 1
        right_side = np.vstack([-factor[:rank, rank:], np.eye(size - rank)])
        factor[:, rank:] = np.eye(size, size - rank, -rank)  # so that no block need be copied out
        null = np.empty_like(right_side)
        null[order] = scipy.linalg.solve_triangular(factor, right_side, check_finite=False)
        null = np.linalg.qr(null)[0]
        # The pseudoinverse is the inverse of the pivot block, between two projections.
        vector = generator(0, "wide").standard_normal(size)
        for _ in range(INVERSE_STEPS):
            vector -= null @ (null.T @ vector)
            on_pivots = vector[order] * (np.arange(size) < rank) / norm(vector)
            vector[order] = scipy.linalg.cho_solve((factor, False), on_pivots, check_finite=False)
        vector -= null @ (null.T @ vector)
        return RowSpace(order[:rank], null, float(norm(vector) ** -0.5 / 2))

    @cached_property
    def null_length(self) -> float:
        return self.sums.length(self.live, self.row_space.null / self.scales[:, None])

    @cached_property
    def null_space(self) -> Matrix:
        """An orthonormal basis of the null space of the live columns as they are."""
        return np.linalg.qr(self.row_space.null / self.scales[:, None])[0]

    @cached_property
    def _dominant(self) -> bool:
        """Try to prove θᵀAθ > 0 on the row space: θ = (I − NNᵀ)c, for c on the pivot columns."""
        (gram, cross, next_gram), space, scales = self.scaled, self.row_space, self.scales[:, None]
        if self.source.obstacle or not self.sums.is_null(self.null_length, space.least):
            return False
        # Through Φ′, the error in the null basis N changes θᵀAθ by at most `tilt` times ‖Φθ‖².
        spread, unit = float(scales.max() / scales.min()), rounding(self.sums.totals.terms)
        whole = np.sqrt(abs(next_gram).sum(axis=1).max())
        stray = np.sqrt(abs(np.sum(space.null * (next_gram @ space.null))) + unit * whole**2)
        tilt = self.null_length / space.least**2 * spread * (whole + spread * stray)

        form = ((1 - tilt) * gram - self.source.discount * cross)[space.pivots][:, space.pivots]
        form = (form + form.T).toarray(order="F")
        left = self.source.discount * (cross @ (scales * self.null_space))[space.pivots]
        right = (self.null_space / scales)[space.pivots]
        if left.size:
            form = dsyr2k(1.0, left, right, beta=1.0, c=form, overwrite_c=1)
        # By Cauchy–Schwarz in each row, this diagonal bounds the quadratic form of the sums' error.
        sums = 4 * unit * self.sums.densest * (1 + self.growth[space.pivots] ** 2)
        own = rounding(len(form)) * (np.abs(form.diagonal()) + 2 * norm(left) * norm(right))
        np.fill_diagonal(form, form.diagonal() - sums - own)
        return bool(dpotrf(form, clean=0, overwrite_a=1)[1] == 0)

    @cached_property
    def _growing(self) -> Mode | None:
        if self.source.obstacle or self._dominant:
            return None
        gram, cross, _ = self.sums.moments
        matrix = (gram - self.source.discount * cross)[self.live][:, self.live]
        # |E| ≤ u·‖φᵢ‖(‖φⱼ‖ + ‖φ′ⱼ‖), for u the rounding and what the rank cut removed.
        rows = (rounding(self.sums.totals.terms) + self.null_length) * self.scales
        columns = (1 + self.growth) * self.scales
        return growing_mode(matrix, lambda x: rows * (columns @ x), CLUSTER, KRYLOV_SIZE, RESTARTS)

    @property
    def uncovered_share(self) -> float:
        """The chance of an unvisited next pair or, from data, the share of ‖Φ′‖² outside V."""
        if (share := self.source.unvisited_share) is not None:
            return share
        energies, null = self.sums.moments[2].diagonal(), self.scales[:, None] * self.null_space
        outside = np.delete(energies, self.live).sum() + np.sum(null * (self.scaled[2] @ null))
        return float(np.clip(outside / (energies.sum() or 1.0), 0, 1))
