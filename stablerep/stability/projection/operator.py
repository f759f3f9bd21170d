"""The TD system on the row space of the visited features, with bounds on its rounding.

TD never moves its weights outside that space. On it, A = ΦᵀΞ(I − γP)Φ is orthogonally similar to T
Â Tᵀ. Here Â = I − γH is the iteration matrix of the whitened features, and T is triangular, with
its rows in falling order of size. The QR algorithm resolves the small eigenvalues of such a graded
matrix, which would be lost if A were formed directly.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dtrmm

from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.inertia import (
    Stability,
    Verdict,
    dominates,
    fixed_point,
    judge,
    judge_contraction,
    positive_definite,
)

TRIANGULAR_RANK = 128  # from here on, triangular products with T are faster despite their copies


@dataclass(frozen=True, eq=False)
class ProjectedOperator:
    """ΠPΠ in whitened coordinates. It is neither stochastic nor non-negative."""

    induced: Matrix  # H = (ΦM)ᵀ Ξ Φ′M, (k, k)
    projected_reward: Vector | None  # (ΦM)ᵀ Ξ r
    discount: float
    transform: Matrix  # M (d, k): ΦM is Ξ-orthonormal
    row_space: Matrix  # V (d, k), orthonormal
    triangle: Matrix  # T (k, k): ΦV = ΦM Tᵀ
    whitened_error: Matrix  # bounds the error in each entry of H, and of Â at any discount
    given_error: Matrix  # the same for T Â Tᵀ

    @property
    def rank(self) -> int:
        return len(self.induced)

    @cached_property
    def whitened_matrix(self) -> Matrix:
        return np.eye(self.rank) - self.discount * self.induced

    def matrix(self, discount: float) -> Matrix:
        """Return VᵀAV = T(I − γH)Tᵀ, of shape (k, k), at any discount."""
        return self.unwhitened(np.eye(self.rank) - discount * self.induced)

    def unwhitened(self, matrix: Matrix) -> Matrix:
        """Return T·matrix·Tᵀ."""
        if self.rank < TRIANGULAR_RANK:
            return self.triangle @ matrix @ self.triangle.T
        product: Matrix = dtrmm(
            1.0, self.triangle, dtrmm(1.0, self.triangle, matrix), side=1, trans_a=1
        )
        return product

    def within(self, directions: Matrix) -> "ProjectedOperator":
        """Return the operator of the features ΦM·directions, for orthonormal ones (k, j)."""
        reward, transform = self.projected_reward, self.transform @ directions
        error = np.abs(directions.T) @ self.whitened_error @ np.abs(directions)
        return ProjectedOperator(
            directions.T @ self.induced @ directions,
            None if reward is None else reward @ directions,
            self.discount,
            transform,
            transform,  # which takes a row of Φ to the new weights' coordinates, as V does
            np.eye(directions.shape[1]),
            error,
            error,
        )

    @cached_property
    def definite(self) -> bool | None:
        return self._dominant or positive_definite(self.whitened_matrix, self.whitened_error)

    @cached_property
    def given(self) -> Stability:
        """The stability of the features as they are."""
        if self._dominant:  # Theorem 4.3 holds however badly T is scaled
            return Stability(Verdict.STABLE, self.matrix(self.discount))
        return judge(self.matrix(self.discount), self.given_error)

    @cached_property
    def whitened(self) -> Stability:
        return judge(self.whitened_matrix, self.whitened_error)

    @cached_property
    def contraction(self) -> Verdict:
        """Stable if ρ(γH) < 1, which is when fitted Q evaluation converges."""
        if self.whitened.verdict is Verdict.UNSTABLE:
            return Verdict.UNSTABLE  # Re λ > 1/γ puts λ outside the disc too
        return judge_contraction(self.discount * self.induced, self.whitened_error)

    @cached_property
    def fixed_point(self) -> Vector | None:
        """The θ (d,) of least norm with Aθ = b, or None without rewards or if A is singular."""
        if self.projected_reward is None:
            return None
        if (theta := fixed_point(self.whitened_matrix, self.projected_reward)) is None:
            return None
        return self.row_space @ (self.row_space.T @ (self.transform @ theta))

    @cached_property
    def deciding_direction(self) -> Complex:
        """The weights (d,) of the least stable mode or, if A ≻ 0, of the least definite one."""
        if self._dominant:
            symmetric = self.whitened_matrix + self.whitened_matrix.T
            mode = scipy.linalg.eigh(symmetric, subset_by_index=(0, 0))[1][:, 0]
        else:
            mode = self.triangle.T @ self.given.slowest_mode
        direction: Complex = self.transform @ (mode / np.linalg.norm(mode))
        return direction

    @cached_property
    def _dominant(self) -> bool:
        return dominates(self.whitened_matrix, self.whitened_error)


# A test that `Projection.verdict` applies to the operator at each plausible rank.
Test: TypeAlias = Callable[[ProjectedOperator], Verdict]


def given(operator: ProjectedOperator) -> Verdict:
    return operator.given.verdict


def whitened(operator: ProjectedOperator) -> Verdict:
    return operator.whitened.verdict


def contracts(operator: ProjectedOperator) -> Verdict:
    return operator.contraction
