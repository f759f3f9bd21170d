"""Decide on which side of the imaginary axis the eigenvalues of a rounded matrix lie.

The tests take the computed matrix (d, d) and an entrywise bound on its error, and answer for all
matrices within that bound. An entrywise bound can decide a small eigenvalue that comes from a small
column, which a tolerance proportional to ‖A‖ would hide. The test by error discs is a first-order
estimate, and the others are proofs.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dgecon, dgetrf, dgetrs, dpotrf

from stablerep.linalg.arnoldi import growing_mode, slow_rate
from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.schur import SchurForm, lyapunov, stein
from stablerep.linalg.tolerances import rounding

# From this size on, all the eigenvectors cost enough to try cheaper tests first.
LARGE = 256
# In single precision, a mode this much slower than the fastest has two digits left.
SINGLE_RANGE = 1e-5


class Verdict(StrEnum):
    STABLE = "stable"
    UNSTABLE = "unstable"
    UNDECIDED = "undecided"  # rounding could flip the sign


@dataclass(frozen=True, eq=False)
class Stability:
    """A verdict on a matrix. Its spectrum is computed when first read, unless the test found it."""

    verdict: Verdict
    matrix: Matrix = field(repr=False)
    eigenpairs: tuple[Complex, Complex] | None = field(default=None, repr=False)
    radii: Vector | None = field(default=None, repr=False)  # of the eigenvalues' error discs
    mode: Complex | None = field(default=None, repr=False)  # the slowest, if it was found alone

    @cached_property
    def eigenvalues(self) -> Complex:
        if self.eigenpairs:
            return self.eigenpairs[0]
        return np.linalg.eigvals(self.matrix).astype(np.complex128, copy=False)

    @property
    def slowest_mode(self) -> Complex:
        """The eigenvector whose eigenvalue has the smallest real part."""
        if self.mode is not None:
            return self.mode
        values, vectors = self.eigenpairs or np.linalg.eig(self.matrix)
        return np.asarray(vectors[:, np.argmin(values.real)], dtype=np.complex128)

    @property
    def margin(self) -> float:
        """The smallest real part in the spectrum."""
        return float(self.eigenvalues.real.min())


def judge(matrix: Matrix, error: Matrix) -> Stability:
    """Decide whether Spec(A) ⊂ ℂ₊ (Proposition 3.1).

    Four tests run, cheapest first: definiteness; an estimated error disc around each eigenvalue;
    Gershgorin's theorem in the eigenbasis, for discs that crowd each other; and a Lyapunov
    certificate, which still works where eigenvalues are defective and discs are useless.
    """
    if dominates(matrix, error):
        return Stability(Verdict.STABLE, matrix)
    if dominates(-matrix, error):
        return Stability(Verdict.UNSTABLE, matrix)
    if len(matrix) > LARGE and (found := _shortcut(matrix, error)):
        return found
    values, right, radii = discs(matrix, error)
    if (values.real < -radii).any():
        return Stability(Verdict.UNSTABLE, matrix, (values, right), radii)
    if (values.real > radii).all():
        return Stability(Verdict.STABLE, matrix, (values, right), radii)
    margin = values.real.min()
    if _keeps_inertia(matrix, error, values, right):
        verdict = Verdict.STABLE if margin > 0 else Verdict.UNSTABLE
    else:
        verdict = certify(matrix, error)
    if verdict is Verdict.UNDECIDED and margin < 0:
        # Eigenvalues on the axis spoil the certificate, but not that of A shifted to the right.
        shifted = certify(matrix - 0.5 * margin * np.eye(len(matrix)), error)
        verdict = shifted if shifted is Verdict.UNSTABLE else verdict
    return Stability(verdict, matrix, (values, right), radii)


def _shortcut(matrix: Matrix, error: Matrix) -> Stability | None:
    """Look for one growing mode, and then for a Lyapunov certificate X in single precision.

    Single precision halves the cost of the Schur form. X is checked in double precision, so a
    stable verdict is still proved, but its slowest mode has only single precision. Return None if
    neither attempt decides.
    """
    if mode := growing_mode(matrix, error.dot, len(matrix), 40, 4):
        return Stability(Verdict.UNSTABLE, matrix, mode=mode.vector)
    if not slow_rate(matrix) > SINGLE_RANGE * (scale := np.abs(matrix).max()):
        return None  # single precision would fail, after costing nearly as much as the discs
    rough = SchurForm(*scipy.linalg.schur((matrix / scale).astype(np.float32)))
    if rough.form.diagonal().min() <= 0 or (witness := _witness(lambda: lyapunov(rough))) is None:
        return None
    reach = np.linalg.norm(error) + rounding(len(matrix)) * np.linalg.norm(matrix)
    product, exact = witness @ matrix, np.zeros_like(matrix)
    product.flat[:: len(matrix) + 1] -= np.linalg.norm(witness) * reach
    if not (dominates(product, exact) and dominates(witness, exact)):
        return None
    return Stability(Verdict.STABLE, matrix, mode=rough.leftmost_eigenvector())


def judge_contraction(matrix: Matrix, error: Matrix) -> Verdict:
    """Decide whether ρ(M) < 1: by the norm, then by error discs, then by a Stein certificate."""
    slack = float(np.linalg.norm(error)) + rounding(len(matrix)) * float(np.sum(matrix**2) + 1)
    room = (1 - slack) ** 2 * np.eye(len(matrix)) - matrix.T @ matrix
    if slack < 1 and dominates(room, np.zeros_like(room)):  # ‖M + E‖₂ < 1, as for data on policy
        return Verdict.STABLE
    values, _, radii = discs(matrix, error)
    if (np.abs(values) > 1 + radii).any():
        return Verdict.UNSTABLE
    if (np.abs(values) < 1 - radii).all():
        return Verdict.STABLE
    # Stein's form of the inertia theorem: if X − MᵀXM ≻ 0, then ρ(M) < 1 exactly when X ≻ 0.
    witness = _witness(lambda: stein(matrix))
    if witness is None:
        return Verdict.UNDECIDED
    spectrum, product, reach = np.linalg.eigvalsh(witness), witness @ matrix, np.linalg.norm(error)
    slack = float(reach * (2 * np.linalg.norm(product) + reach * np.abs(spectrum).max()))
    terms = np.abs(witness) + np.abs(matrix.T) @ np.abs(witness) @ np.abs(matrix)
    lowered = witness - matrix.T @ product - slack * np.eye(len(matrix))
    if not dominates(lowered, 2 * rounding(len(matrix)) * terms):
        return Verdict.UNDECIDED
    return Verdict.STABLE if spectrum[0] > 0 else Verdict.UNSTABLE


def positive_definite(matrix: Matrix, error: Matrix) -> bool | None:
    """Decide whether xᵀAx > 0 for every x ≠ 0, or return None if rounding could change that."""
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
    """Try to prove, by Cholesky, that xᵀ(A + E)x > 0 for every x ≠ 0 and every |E| ≤ error."""
    diagonal = matrix.diagonal()
    if diagonal.min() <= 0:
        return False
    # For any s > 0, |xᵀEx| ≤ Σ xᵢ² (Σⱼ errorᵢⱼ sⱼ) / sᵢ. This s suits graded errors.
    own = rounding(len(matrix)) * diagonal  # of the Cholesky factorisation
    scale = (error.diagonal() + own) ** -0.5
    lowered = matrix + matrix.T
    lowered.flat[:: len(matrix) + 1] -= own + (error @ scale + scale @ error) / scale
    return bool(dpotrf(lowered.T, lower=True, clean=False, overwrite_a=True)[1] == 0)


def eigentriples(matrix: Matrix) -> tuple[Complex, Complex, Complex]:
    """Return the eigenvalues, and the left and right eigenvectors as columns.

    This is `scipy.linalg.eig` without its Python loops, which dominate for a small matrix.
    """
    real, imaginary, left, right, info = scipy.linalg.lapack.dgeev(matrix, lwork=260 * len(matrix))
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
    """Return the eigenvalues, the right eigenvectors, and an estimate of each value's error.

    To first order λ moves by yᴴ(Ex + residual) / yᴴx, and the radius is twice the bound on that. In
    a cluster of m eigenvalues the move can be m times larger, as it is for a Jordan block.
    """
    values, left, right = eigentriples(matrix)
    push = error @ np.abs(right) + _residuals(matrix, values, right)
    with np.errstate(all="ignore"):
        radii = (np.abs(left) * push).sum(axis=0) / np.abs((left.conj() * right).sum(axis=0))
        radii = np.where(np.isnan(radii), np.inf, 2 * radii)
        cluster = (np.abs(values[:, None] - values) <= len(values) * radii[:, None]).sum(axis=1)
        return values, right, radii * cluster


def _residuals(matrix: Matrix, values: Complex, right: Complex) -> Matrix:
    # Seen as real, the complex vectors take half the multiplications.
    image = (matrix @ np.ascontiguousarray(right).view(np.float64)).view(right.dtype)
    return np.asarray(np.abs(image - right * values))


def _keeps_inertia(matrix: Matrix, error: Matrix, values: Complex, right: Complex) -> bool:
    """Prove that no eigenvalue can reach the axis, by Gershgorin's theorem in the eigenbasis X.

    X⁻¹(A + E)X = Λ + F, with |F| ≤ |X⁻¹|(error·|X| + |residuals|). If |F|u < |Re Λ|u for some
    u > 0, the discs of diag(u)⁻¹(Λ + F)diag(u) miss the axis. A few power steps find the best u.
    """
    try:
        inverse = np.abs(np.linalg.inv(right))
    except np.linalg.LinAlgError:
        return False
    sizes, residuals, scale = np.abs(right), _residuals(matrix, values, right), np.ones(len(values))
    error = error + rounding(len(matrix)) * np.abs(matrix)  # for the rounding in the residuals
    with np.errstate(all="ignore"):
        for _ in range(4):
            reach = (
                2 * inverse @ (error @ (sizes @ scale) + residuals @ scale) / np.abs(values.real)
            )
            if (reach < scale).all():
                return True
            scale = reach / reach.max()
    return False


def certify(matrix: Matrix, error: Matrix | float) -> Verdict:
    """Apply the inertia theorem: if AᵀX + XA ≻ 0, then A and X have the same inertia.

    X need not be accurate, since the inequality is checked afterwards, with room for the error in
    A. That error may also be given as one number that bounds its norm.
    """
    witness = _witness(lambda: lyapunov(SchurForm(*scipy.linalg.schur(matrix))))
    if witness is None:
        return Verdict.UNDECIDED
    own = np.abs(witness) @ (rounding(len(matrix)) * np.abs(matrix))
    product, spectrum = witness @ matrix, np.linalg.eigvalsh(witness)
    # Bound XE in norm, which suits a large X, or else entry by entry, which suits a graded error.
    in_norm = np.abs(spectrum).max() * np.linalg.norm(error) * np.eye(len(matrix))
    if not dominates(product - in_norm, own) and (
        isinstance(error, float) or not dominates(product, own + np.abs(witness) @ error)
    ):
        return Verdict.UNDECIDED
    return Verdict.STABLE if spectrum[0] > 0 else Verdict.UNSTABLE


def _witness(solve: Callable[[], Matrix]) -> Matrix | None:
    """Solve a Lyapunov equation as well as possible, and scale the solution to entries below 1."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # a poor witness fails its check later
        try:
            witness = solve().astype(np.float64)
        except (np.linalg.LinAlgError, ValueError):
            return None
        witness = (witness + witness.T) / np.abs(witness).max()
    return witness if np.isfinite(witness).all() else None
