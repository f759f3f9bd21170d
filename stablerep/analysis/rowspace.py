"""From features as they come (dead, repeated, badly scaled) to the small matrices that decide.

TD(0) only moves its weights within the row space of the visited features. Write Ξ^½Φ = U S Wᵀ D,
where D holds the column norms, and keep the singular values above a cut. On that row space,
A_Φ is orthogonally similar to T Â Tᵀ, where Â is the iteration matrix of the whitened features and
T is triangular, with its rows in falling order of size. The QR algorithm resolves the small
eigenvalues of such a graded matrix, which it would lose in A_Φ formed plainly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from stablerep.arrays import Mask, Matrix, Vector
from stablerep.exceptions import InputError
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Stability, Verdict, judge, positive_definite
from stablerep.tolerances import EPS, NEARBY_CUT, rank_cut, rounding

# Next features lie in the row space if they leave it by under this many times its own noise.
STRAY = 16


@dataclass(frozen=True)
class Reduced:
    """The TD(0) system on the row space, in whitened coordinates."""

    transform: Matrix  # M (d, k): ΦM is Ξ-orthonormal
    induced: Matrix  # (ΦM)ᵀ Ξ Φ′M, which represents ΠPΠ
    error: Matrix  # entrywise bound on the rounding in `induced` and in I − γ·induced
    row_space: Matrix  # V (d, k), orthonormal
    triangle: Matrix  # T (k, k): ΦV = ΦM Tᵀ
    target: Vector | None  # (ΦM)ᵀ Ξ r
    discount: float

    @property
    def rank(self) -> int:
        return len(self.induced)

    def whitened_matrix(self, discount: float) -> Matrix:
        return np.eye(self.rank) - discount * self.induced

    def matrix(self, discount: float) -> Matrix:
        """Return Vᵀ A_Φ V at any discount."""
        return self.triangle @ self.whitened_matrix(discount) @ self.triangle.T

    @cached_property
    def definite(self) -> bool | None:
        return positive_definite(self.whitened_matrix(self.discount), self.error)

    @cached_property
    def whitened(self) -> Stability:
        return judge(self.whitened_matrix(self.discount), self.error)

    @cached_property
    def given(self) -> Stability:
        """The stability of the features as they are."""
        matrix, sizes = self.matrix(self.discount), np.abs(self.triangle)
        if self.definite:  # Theorem 4.3 holds however badly T is scaled
            return Stability(Verdict.STABLE, np.linalg.eigvals(matrix).astype(np.complex128))
        return judge(matrix, sizes @ self.error @ sizes.T)


@dataclass(frozen=True)
class Summary:
    """All that a verdict needs of the features Φ and the next features Φ′, in d × d numbers.

    Every field but `live` and `following` is for the live columns, scaled to unit norm.
    """

    live: Mask  # the columns that are not zero on every visited row
    scales: Vector  # D
    singular: Vector  # S, descending
    directions: Matrix  # W
    cross: Matrix  # Uᵀ Ξ^½ Φ′ D⁻¹
    following: Matrix  # Φ′ᵀ Ξ Φ′, unscaled and for all columns
    target: Vector | None  # Uᵀ Ξ^½ r
    unit: float  # relative rounding error of the sums
    squared: bool  # S came from a Gram matrix, which resolves it only down to √unit
    precision: float  # of the input's dtype

    @property
    def resolution(self) -> float:
        """The smallest singular value that the arithmetic safely tells from zero."""
        return 4 * float(np.sqrt(self.unit)) if self.squared else 16 * self.unit

    def cut(self, rank_tol: float | None) -> float:
        wanted = rank_cut(self.precision) if rank_tol is None else rank_tol
        return max(wanted, self.resolution)

    def rank(self, cut: float) -> int:
        return max(1, int(np.sum(self.singular > max(cut, self.resolution))))

    def nearby_ranks(self, cut: float) -> set[int]:
        return {self.rank(cut / NEARBY_CUT), self.rank(cut * NEARBY_CUT)} - {self.rank(cut)}

    def reduce(self, rank: int, discount: float) -> Reduced:
        """Keep the leading `rank` directions."""
        singular, directions = self.singular[:rank], self.directions[:, :rank]
        cross, scales = self.cross[:rank], self.scales[:, None]
        loadings = scales * directions * singular  # Ξ^½Φ ≈ U·loadingsᵀ
        order = np.argsort(-np.abs(loadings).max(axis=1), kind="stable")
        q, triangle, pivots = scipy.linalg.qr(loadings[order], mode="economic", pivoting=True)
        row_space = q[np.argsort(order)]

        following = self.following[np.ix_(self.live, self.live)] / scales / scales.T
        growth = 1 + float(np.sqrt(following.diagonal().max()))
        stray = cross - cross @ directions @ directions.T
        noise = max(self.singular[rank:].max(initial=0.0), self.resolution, self.precision)
        if np.linalg.norm(stray, axis=1).max() <= STRAY * growth * noise:
            scaled = (directions / singular)[:, pivots]
        else:
            # Φ′ leaves the row space, so it matters which right inverse is used. TD uses this one.
            scaled = scales * scipy.linalg.solve_triangular(triangle, row_space.T).T

        # An error of `unit` in the scaled sums is magnified once by each side of the whitening.
        reach = np.linalg.norm(scaled, axis=0)
        if self.squared:
            error = self.unit * growth * np.outer(reach, reach)
        else:
            gain = np.sqrt(np.abs((scaled * (following @ scaled)).sum(axis=0)))
            error = self.unit * (np.outer(reach, 1 + gain) + growth * reach)

        def padded(rows: Matrix) -> Matrix:
            full = np.zeros((len(self.live), rank))
            full[self.live] = rows
            return full

        target = None if self.target is None else self.target[pivots]
        induced = cross[pivots] @ scaled
        return Reduced(
            padded(scaled / scales), induced, error, padded(row_space), triangle, target, discount
        )


def summarise_rows(
    weights: Vector,
    features: Matrix,
    following: Matrix,
    reward: Vector,
    terms: int,
    precision: float,
) -> Summary:
    """Summarise weighted rows that are all in memory, by an SVD, which keeps every digit."""
    root = np.sqrt(weights)[:, None]
    rows = root * features
    peaks = np.abs(rows).max(axis=0)
    live = _live(peaks)
    scales = peaks[live] * np.linalg.norm(rows[:, live] / peaks[live], axis=0)
    u, singular, directions = np.linalg.svd(rows[:, live] / scales, full_matrices=False)
    u *= root
    return Summary(
        live,
        scales,
        singular,
        directions.T,
        cross=u.T @ following[:, live] / scales,
        following=inner(weights, following, following),
        target=u.T @ reward,
        unit=rounding(terms) * float(singular[0]),
        squared=False,
        precision=precision,
    )


def summarise_moments(
    gram: Matrix,
    cross: Matrix,
    following: Matrix,
    target: Vector | None,
    terms: int,
    precision: float,
) -> Summary:
    """Summarise ΦᵀΞΦ, ΦᵀΞΦ′, Φ′ᵀΞΦ′ and ΦᵀΞr, each a chain of at most `terms` additions."""
    live = _live(np.sqrt(gram.diagonal()))
    scales, block = np.sqrt(gram.diagonal()[live]), np.ix_(live, live)
    squares, directions = np.linalg.eigh(gram[block] / scales / scales[:, None])
    unit = rounding(terms) + EPS * float(squares[-1])
    singular, directions = np.sqrt(np.maximum(squares[::-1], unit)), directions[:, ::-1]
    whiten = (directions / singular).T / scales
    return Summary(
        live,
        scales,
        singular,
        directions,
        cross=whiten @ cross[block] / scales,
        following=following,
        target=None if target is None else whiten @ target[live],
        unit=unit,
        squared=True,
        precision=precision,
    )


def precision_of(dtype: np.dtype[np.generic]) -> float:
    """Return the spacing of a dtype's numbers at 1. Integers are exact."""
    return max(float(np.finfo(dtype.name).eps), EPS) if dtype.kind == "f" else EPS


def _live(sizes: Vector) -> Mask:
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
