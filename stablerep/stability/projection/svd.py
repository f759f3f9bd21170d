"""The projected operator of features whose columns may be zero, dependent or badly scaled.

Write Ξ^½Φ = U S Wᵀ D, where D holds the column norms, and keep the singular values above a cut.
docs/internals/numerics.md explains the error bounds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.linalg import norm

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Indices, Mask, Matrix, Vector
from stablerep.linalg.geometry import inner, pivoted_qr
from stablerep.linalg.tolerances import EPS, EXACT_NULL, rank_cut, rounding
from stablerep.stability.projection.operator import ProjectedOperator

# The part of Φ′ outside the row space counts as noise, and is dropped, if it is under this many
# times the noise that the rank cut removed from Φ.
SAME_NOISE = 32
# Error bounds on H are capped here, where they decide nothing but their squares are still finite.
HOPELESS = 1e120


class _Leading(NamedTuple):
    """The k leading directions, factored as DWS = VT with the columns in the order `pivots`."""

    row_space: Matrix  # V
    null_space: Matrix  # the rest of an orthonormal basis
    triangle: Matrix  # T (k, k)
    pivots: Indices
    tail: float  # the largest singular value that is left out
    strays: bool  # Φ′ leaves the row space by more than noise
    whitening: Matrix  # DM, which whitens the unit-norm columns


@dataclass(frozen=True, eq=False)
class FeatureSVD:
    """All that a verdict needs of the features Φ and the next features Φ′, in d × d numbers.

    Every field but `live` and `next_gram` is for the live columns, scaled to unit norm.
    """

    live: Mask  # the columns that are not zero on every visited row
    scales: Vector  # D
    singular: Vector  # S, descending
    directions: Matrix  # W
    cross: Matrix  # Uᵀ Ξ^½ Φ′ D⁻¹
    next_gram: Matrix  # Φ′ᵀ Ξ Φ′, unscaled and for all columns
    projected_reward: Vector | None  # Uᵀ Ξ^½ r
    unit: float  # relative rounding error of the sums
    precision: float  # of the input's dtype
    squared: bool = False  # S came from a Gram matrix, which resolves it only down to √unit
    verified: bool = False  # random combinations of the rows show that what lies below that is null
    closed: bool = False  # the rows of Φ′ are known to be combinations of visited rows of Φ
    next_sizes: Vector | None = None  # column norms of the terms of Φ′, if it is a computed sum

    @property
    def resolution(self) -> float:
        """The smallest singular value that the arithmetic safely tells from zero."""
        return 4 * float(np.sqrt(self.unit)) if self.squared else 16 * self.unit

    @property
    def resolved(self) -> bool:
        """Whether no real singular value can be hidden below the resolution of sums."""
        return not self.squared or self.verified or bool(self.singular[-1] > self.resolution)

    @property
    def doubtful_nulls(self) -> int:
        """The number of verified null directions that an SVD of the rows might have kept."""
        nulls = self.singular[self.singular <= self.resolution] * self.verified
        return int(np.sum(nulls > max(EXACT_NULL, rank_cut(self.precision))))

    def rank(self, cut: float) -> int:
        return max(1, int(np.sum(self.singular > max(cut, self.resolution))))

    def project(self, rank: int, discount: float) -> ProjectedOperator:
        """Return the operator on the leading `rank` directions, with bounds on its rounding."""
        leading = self._leading(rank)
        induced = self.cross[leading.pivots] @ leading.whitening
        live, scales = np.ix_(self.live, self.live), self.scales[:, None]
        next_gram = self.next_gram[live] / scales / scales.T
        whitened_error, given_error = self._whitening_errors(leading, next_gram)
        if leading.null_space.size:
            of_whitened, of_given = self._tilt_errors(leading, next_gram, induced)
            whitened_error, given_error = whitened_error + of_whitened, given_error + of_given
        return ProjectedOperator(
            induced,
            None if self.projected_reward is None else self.projected_reward[leading.pivots],
            discount,
            self._padded(leading.whitening / scales),
            self._padded(leading.row_space),
            leading.triangle,
            np.minimum(whitened_error, HOPELESS),
            given_error,
        )

    def _leading(self, rank: int) -> _Leading:
        singular, directions = self.singular[:rank], self.directions[:, :rank]
        scales, tail = self.scales[:, None], float(self.singular[rank:].max(initial=0.0))
        condition = float(scales.max() / scales.min())
        q, r, pivots = pivoted_qr(scales * directions * singular, condition)
        row_space, null_space, triangle = q[:, :rank], q[:, rank:], r[:rank]

        strays = null_space.size > 0 and not self.closed
        if strays and tail > self.resolution:
            outside = self.cross[pivots] - self.cross[pivots] @ directions @ directions.T
            strays = norm(outside, axis=1).max() > SAME_NOISE * tail
        if strays:  # then it matters which right inverse whitens, and TD uses M = V T⁻ᵀ
            whitening = scales * scipy.linalg.solve_triangular(triangle, row_space.T).T
        else:
            whitening = directions[:, pivots] / singular[pivots]
        return _Leading(row_space, null_space, triangle, pivots, tail, strays, whitening)

    def _growth(self, next_gram: Matrix) -> float:
        """Bound the size of a column of Φ and of Φ′ together, for unit-norm columns of Φ."""
        sizes = np.sqrt(next_gram.diagonal()) if self.next_sizes is None else self.next_sizes
        return 1 + float(sizes.max())

    def _whitening_errors(self, leading: _Leading, next_gram: Matrix) -> tuple[Matrix, Matrix]:
        """Bound what an error of `unit` in the unit-norm columns does to H, and to T H Tᵀ.

        Whitening magnifies it by `reach`. In sums that happens on both sides of H at once. In an
        SVD of the rows, an error in Φ and one in Φ′ are each magnified on one side only.
        """
        whitening, sizes = leading.whitening, np.abs(leading.triangle)
        reach, growth = norm(whitening, axis=0), self._growth(next_gram)
        if self.squared:
            left, right = np.array([reach]), np.array([growth * reach])
        else:
            gain = np.sqrt(np.abs((whitening * (next_gram @ whitening)).sum(axis=0)))  # ‖Φ′Meⱼ‖
            left = np.array([reach, np.ones_like(reach)])
            right = np.array([1 + gain, growth * reach])
        return self.unit * left.T @ right, self.unit * (sizes @ left.T) @ (right @ sizes.T)

    def _tilt_errors(
        self, leading: _Leading, next_gram: Matrix, induced: Matrix
    ) -> tuple[Matrix | float, Matrix]:
        """Bound what dependent columns add to those two errors.

        An error in the large columns tilts V towards the small ones, by far more than `unit`. That
        changes each row of H in proportion to `stray`, the part of that row of Φ′ outside V.
        """
        tail, scaled_null = leading.tail, self.scales[:, None] * leading.null_space
        tilt = max(self.unit, tail if self.verified else min(tail, self.precision))
        spread = min(float(norm(scaled_null)), float(self.scales.max()))
        stray = tilt * (1 + norm(induced, axis=1)) * spread**2
        inverse = scipy.linalg.lapack.dtrtri(leading.triangle)[0]
        of_whitened: Matrix | float = 0.0
        if leading.strays:
            # U is tilted too, by unit/S, towards the part of Φ′ that Φ does not share.
            growth, directions = self._growth(next_gram), self.directions[:, : len(induced)]
            lost = growth**2
            if not self.squared:
                shared = np.sum(directions * (next_gram @ directions))
                lost = abs((1 + self.unit) * next_gram.trace() - shared)
            singular = self.singular[leading.pivots]
            stray += self.unit * (growth + np.sqrt(lost) / singular) * spread**2
            stray += norm(self.cross[leading.pivots] @ scaled_null @ scaled_null.T, axis=1)
            with np.errstate(over="ignore"):
                of_whitened = np.outer(stray, tilt * _column_norms(inverse @ inverse.T))
        return of_whitened, np.outer(np.abs(leading.triangle) @ stray, tilt * norm(inverse, axis=0))

    def _padded(self, rows: Matrix) -> Matrix:
        full = np.zeros((len(self.live), rows.shape[1]))
        full[self.live] = rows
        return full


def svd_of_rows(
    row_weights: Vector,
    features: Matrix,
    next_features: Matrix,
    reward: Vector | None,
    terms: int,
    precision: float,
) -> FeatureSVD:
    """Decompose weighted rows (N, d) that are all in memory, without squaring them."""
    root = np.sqrt(row_weights)[:, None]
    rows = root * features
    live = live_columns(np.abs(rows).max(axis=0))
    scales = _column_norms(rows[:, live])
    u, singular, directions = np.linalg.svd(rows[:, live] / scales, full_matrices=False)
    u *= root
    return FeatureSVD(
        live,
        scales,
        singular,
        directions.T,
        cross=u.T @ next_features[:, live] / scales,
        next_gram=inner(row_weights, next_features, next_features),
        projected_reward=None if reward is None else u.T @ reward,
        unit=rounding(terms) * float(singular[0]),
        precision=precision,
    )


def svd_of_sums(
    gram: Matrix,
    cross: Matrix,
    next_gram: Matrix,
    reward: Vector | None,
    terms: int,
    precision: float,
) -> FeatureSVD:
    """Decompose ΦᵀΞΦ, given also ΦᵀΞΦ′, Φ′ᵀΞΦ′ and ΦᵀΞr. Each is a sum of up to `terms` terms."""
    live = live_columns(np.sqrt(gram.diagonal()))
    scales, block = np.sqrt(gram.diagonal()[live]), np.ix_(live, live)
    squares, directions = np.linalg.eigh(gram[block] / scales / scales[:, None])
    unit = rounding(terms) + EPS * float(squares[-1])
    singular, directions = np.sqrt(np.maximum(squares[::-1], unit)), directions[:, ::-1].copy()
    whiten = (directions / singular).T / scales
    return FeatureSVD(
        live,
        scales,
        singular,
        directions,
        cross=whiten @ cross[block] / scales,
        next_gram=next_gram,
        projected_reward=None if reward is None else whiten @ reward[live],
        unit=unit,
        precision=precision,
        squared=True,
    )


def _column_norms(matrix: Matrix) -> Vector:
    peaks = np.abs(matrix).max(axis=0)  # so that no square leaves the range of float64
    norms: Vector = peaks * norm(matrix / peaks, axis=0)
    return norms


def live_columns(sizes: Vector) -> Mask:
    """Return which columns are not zero, and refuse any that is too large or small to square."""
    if not sizes.any():
        raise InputError("the features are zero on every visited row, so TD(0) learns nothing.")
    # A holds products of two features, which must not leave the range of float64.
    extreme = np.flatnonzero((sizes != 0) & ~((sizes > 1e-100) & (sizes < 1e100)))
    if len(extreme):
        raise InputError(
            f"feature column {extreme[0]} is of size {sizes[extreme[0]]:.1e}, outside 1e-100 to "
            "1e100. Rescale it."
        )
    return sizes > 0
