"""On which side of the imaginary axis do the eigenvalues lie, when the matrix is rounded?

Every function takes the computed matrix and an entrywise bound on its error, and answers for all
matrices within that bound. Entrywise bounds let a small eigenvalue that comes from a small column
be decided, where a band proportional to ‖A‖ would hide it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dgecon, dgetrf, dgetrs

from stablerep.arrays import Complex, Matrix, Vector
from stablerep.tolerances import rounding


class Verdict(StrEnum):
    STABLE = "stable"
    UNSTABLE = "unstable"
    UNDECIDED = "undecided"  # rounding could flip the sign


@dataclass(frozen=True, eq=False)
class Stability:
    """A verdict on a matrix. Its spectrum is computed when first read, unless the proof had it."""

    verdict: Verdict
    matrix: Matrix = field(repr=False)
    eigenpairs: tuple[Complex, Complex] | None = field(default=None, repr=False)

    @cached_property
    def eigenvalues(self) -> Complex:
        if self.eigenpairs:
            return self.eigenpairs[0]
        return np.linalg.eigvals(self.matrix).astype(np.complex128, copy=False)

    @property
    def slowest_mode(self) -> Complex:
        """The eigenvector whose eigenvalue has the smallest real part."""
        values, vectors = self.eigenpairs or np.linalg.eig(self.matrix)
        return np.asarray(vectors[:, np.argmin(values.real)], dtype=np.complex128)

    @property
    def margin(self) -> float:
        """The smallest real part in the spectrum."""
        return float(self.eigenvalues.real.min())


def judge(matrix: Matrix, error: Matrix) -> Stability:
    """Decide whether Spec(A) ⊂ ℂ₊ (Proposition 3.1).

    Three tests run, cheapest first: definiteness, an error disc around each eigenvalue, and a
    Lyapunov certificate, which still works where eigenvalues are defective and discs are useless.
    """
    if dominates(matrix, error):
        return Stability(Verdict.STABLE, matrix)
    if dominates(-matrix, error):
        return Stability(Verdict.UNSTABLE, matrix)
    values, right, radii = discs(matrix, error)
    if (values.real < -radii).any():
        return Stability(Verdict.UNSTABLE, matrix, (values, right))
    if (values.real > radii).all():
        return Stability(Verdict.STABLE, matrix, (values, right))
    verdict = _certify(matrix, error)
    margin = values.real.min()
    if verdict is Verdict.UNDECIDED and margin < 0:
        # Eigenvalues on the axis spoil the certificate, but not that of A shifted to the right.
        shifted = _certify(matrix - 0.5 * margin * np.eye(len(matrix)), error)
        verdict = shifted if shifted is Verdict.UNSTABLE else verdict
    return Stability(verdict, matrix, (values, right))


def judge_contraction(matrix: Matrix, error: Matrix) -> Verdict:
    """Decide whether ρ(M) < 1."""
    values, _, radii = discs(matrix, error)
    if (np.abs(values) > 1 + radii).any():
        return Verdict.UNSTABLE
    if (np.abs(values) < 1 - radii).all():
        return Verdict.STABLE
    # Stein's form of the inertia theorem: if X − MᵀXM ≻ 0, then ρ(M) < 1 exactly when X ≻ 0.
    witness = _witness(scipy.linalg.solve_discrete_lyapunov, matrix)
    if witness is None:
        return Verdict.UNDECIDED
    spectrum, size = np.linalg.eigvalsh(witness), 1 + float(np.linalg.norm(matrix, 2))
    reach = float(np.linalg.norm(error)) + rounding(len(matrix)) * size
    slack = np.abs(spectrum).max() * reach * (2 * size + reach)
    if np.linalg.eigvalsh(witness - matrix.T @ witness @ matrix)[0] <= slack:
        return Verdict.UNDECIDED
    return Verdict.STABLE if spectrum[0] > 0 else Verdict.UNSTABLE


def positive_definite(matrix: Matrix, error: Matrix) -> bool | None:
    """Decide whether xᵀAx > 0 for every x ≠ 0; None if rounding decides."""
    if dominates(matrix, error):
        return True
    direction = scipy.linalg.eigh(matrix + matrix.T, subset_by_index=(0, 0))[1][:, 0]
    slack = np.abs(direction) @ error @ np.abs(direction)
    return False if direction @ matrix @ direction < -slack else None


def fixed_point(matrix: Matrix, right_side: Vector) -> Vector | None:
    """Solve Aθ = b for whitened features, A = I − γΠP; None if A is singular to rounding."""
    factors, pivots, info = dgetrf(matrix)
    # Measured against I as well as A, because forming I − γΠP can cancel.
    if info or dgecon(factors, 1 + np.abs(matrix).sum(axis=0).max())[0] < rounding(len(matrix)):
        return None
    theta: Vector = dgetrs(factors, pivots, right_side)[0]
    return theta


def dominates(matrix: Matrix, error: Matrix) -> bool:
    """Prove that A + E is positive definite for every |E| ≤ error."""
    diagonal = matrix.diagonal()
    if diagonal.min() <= 0:
        return False
    # For any s > 0, |xᵀEx| ≤ Σ xᵢ² (Σⱼ errorᵢⱼ sⱼ) / sᵢ. This s suits graded errors.
    own = rounding(len(matrix)) * diagonal  # of the Cholesky factorisation
    scale = (error.diagonal() + own) ** -0.5
    lowered = matrix + matrix.T
    lowered.flat[:: len(matrix) + 1] -= own + (error @ scale + scale @ error) / scale
    return bool(scipy.linalg.lapack.dpotrf(lowered, clean=False)[1] == 0)


def eigentriples(matrix: Matrix) -> tuple[Complex, Complex, Complex]:
    """Return the eigenvalues, and the left and right eigenvectors as columns.

    This is `scipy.linalg.eig` without its Python loops, which dominate for a small matrix.
    """
    real, imaginary, left, right, info = scipy.linalg.lapack.dgeev(matrix, lwork=64 * len(matrix))
    if info:
        raise np.linalg.LinAlgError("the QR algorithm did not converge")
    if (first := np.flatnonzero(imaginary > 0)).size:
        # A conjugate pair comes as its real part and then its imaginary part.
        both = np.stack([left, right]).astype(np.complex128)
        both[:, :, first] += 1j * both[:, :, first + 1]
        both[:, :, first + 1] = both[:, :, first].conj()
        left, right = both
    return real + 1j * imaginary, left, right


def discs(matrix: Matrix, error: Matrix) -> tuple[Complex, Complex, Vector]:
    """Return the eigenpairs, and how far the error and the solver may have moved each value.

    To first order λ moves by yᴴEx / yᴴx, and the solver's share of Ex is its residual. In a
    cluster of m eigenvalues the move can be m times that, as it is for a Jordan block.
    """
    values, left, right = eigentriples(matrix)
    push = error @ np.abs(right) + np.abs(matrix @ right - right * values)
    with np.errstate(all="ignore"):
        radii = (np.abs(left) * push).sum(axis=0) / np.abs((left.conj() * right).sum(axis=0))
        radii = np.where(np.isnan(radii), np.inf, 2 * radii)
        cluster = (np.abs(values[:, None] - values) <= len(values) * radii[:, None]).sum(axis=1)
        return values, right, radii * cluster


def _certify(matrix: Matrix, error: Matrix) -> Verdict:
    """Apply the inertia theorem: if AᵀX + XA ≻ 0, then A and X have the same inertia.

    X is only a witness. The inequality is checked afterwards, with room for the error in A.
    """
    witness = _witness(scipy.linalg.solve_continuous_lyapunov, matrix)
    if witness is None:
        return Verdict.UNDECIDED
    slack = np.abs(witness) @ (error + rounding(len(matrix)) * np.abs(matrix))
    if not dominates(witness @ matrix, slack):
        return Verdict.UNDECIDED
    return Verdict.STABLE if np.linalg.eigvalsh(witness)[0] > 0 else Verdict.UNSTABLE


def _witness(solve: Callable[[Matrix, Matrix], Matrix], matrix: Matrix) -> Matrix | None:
    """Solve a Lyapunov equation as well as possible, and scale the solution to entries below 1."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # a poor witness fails its check later
        try:
            witness = solve(matrix.T, np.eye(len(matrix)))
        except (np.linalg.LinAlgError, ValueError):
            return None
        witness = (witness + witness.T) / np.abs(witness).max()
    return witness if np.isfinite(witness).all() else None
