"""The ordered real Schur form (Proposition 4.1), and the equations that a Schur form solves.

The Lyapunov and Stein solvers promise no accuracy, so callers check X.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrexc, dtrsyl, get_lapack_funcs

from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.tolerances import SPAN_ACCURACY, TIE, rounding

# LAPACK's triangular solver works entry by entry. Halving down to this size leaves nearly all of
# the work to matrix products.
LEAF = 64


@dataclass(frozen=True)
class SchurForm:
    """M·vectors = vectors·form, with orthonormal vectors and a quasi-triangular form."""

    form: Matrix
    vectors: Matrix

    @property
    def eigenvalues(self) -> Complex:
        values: Complex = self.form.diagonal() + 1j * _imaginary_parts(self.form)
        return values

    def splits_pair(self, count: int) -> bool:
        """Tell whether the first `count` vectors end in the middle of a 2 × 2 block."""
        return 0 < count < len(self.form) and bool(self.form[count, count - 1] != 0)

    def leftmost_eigenvector(self) -> Complex:
        """Return the eigenvector whose eigenvalue has the least real part."""
        swap = scipy.linalg.get_lapack_funcs("trexc", [self.form])
        form, vectors, _ = swap(self.form, self.vectors, self.form.diagonal().argmin() + 1, 1)
        values, inside = np.linalg.eig(form[:2, :2])
        return np.asarray(vectors[:, :2] @ inside[:, values.real.argmin()], dtype=np.complex128)


def ordered_schur(matrix: Matrix, count: int) -> SchurForm:
    """Return a real Schur form whose first `count` eigenvalues are the leading ones, in order.

    Only orthogonal swaps are used. Eigenvectors would not do: those of a non-normal matrix are
    dependent to working precision.
    """
    form, vectors = scipy.linalg.schur(matrix, check_finite=False)
    size, position = len(form), 0
    noise = rounding(size) * float(np.linalg.norm(form))
    while position < min(count, size):
        real = form.diagonal()[position:]
        moduli = np.hypot(real, _imaginary_parts(form)[position:])
        best = position + int(np.where(moduli >= moduli.max() - TIE, real, -np.inf).argmax())
        form, vectors, info = dtrexc(
            form, vectors, best + 1, position + 1, overwrite_a=True, overwrite_q=True
        )
        # info = 1 means two blocks too close to swap. The form is still valid, and callers see
        # the disorder as a tie.
        if info < 0:
            raise np.linalg.LinAlgError(f"dtrexc refused argument {-info}")
        if position + 1 < size and abs(form[position + 1, position]) <= noise:
            # Rounding can turn a repeated real eigenvalue into a conjugate pair.
            form[position + 1, position] = 0.0
        position += 2 if position + 1 < size and form[position + 1, position] != 0 else 1
    return SchurForm(form, vectors)


def perturbed(found: SchurForm, change: Matrix, count: int) -> SchurForm | None:
    """Move the first `count` Schur vectors of M to those of M + E, to first order in E.

    The vectors Q become Q(I + X), where TX − XT = −QᵀEQ below the diagonal blocks of T. That takes
    one triangular Sylvester equation for each block. Return None if X is too large for first order.
    """
    form, vectors = found.form, found.vectors.copy()
    forcing = vectors.T @ (change @ vectors[:, : count + 1])
    turn, start = np.zeros_like(forcing), 0
    while start < count and (stop := start + 1 + found.splits_pair(start + 1)) < len(form):
        block = slice(start, stop)
        right = turn[stop:, :start] @ form[:start, block] - forcing[stop:, block]
        solved, scale, tied = dtrsyl(form[stop:, stop:], form[block, block], right, isgn=-1)
        if tied or scale < 1 or np.abs(solved).max() > SPAN_ACCURACY:
            return None
        turn[stop:, block], start = solved, stop
    vectors[:, : count + 1] += vectors @ turn
    return SchurForm(form, vectors)


def _imaginary_parts(form: Matrix) -> Vector:
    # LAPACK leaves each 2 × 2 block as [[a, b], [c, a]] with bc < 0: eigenvalues a ± i√(−bc).
    parts = np.zeros(len(form))
    parts[:-1] = upper = np.sqrt(np.abs(form.diagonal(1) * form.diagonal(-1)))
    parts[1:] -= upper
    return parts


def lyapunov(schur: SchurForm) -> Matrix:
    """Return X with AᵀX + XA = I, in the precision of A's form (Bartels and Stewart, 1972)."""
    form, vectors = schur.form, schur.vectors
    identity = np.eye(len(form), dtype=form.dtype)
    solution: Matrix = vectors @ triangular_lyapunov(form, identity) @ vectors.T
    return solution


def stein(matrix: Matrix) -> Matrix:
    """Return X with X − MᵀXM = I. The map A = (I − M)(I + M)⁻¹ makes it a Lyapunov equation."""
    inverse = np.linalg.inv(np.eye(len(matrix)) + matrix)
    form, vectors = scipy.linalg.schur(2 * inverse - np.eye(len(matrix)))
    root = inverse @ vectors
    solution: Matrix = vectors @ triangular_lyapunov(form, 2 * root.T @ root) @ vectors.T
    return solution


def triangular_lyapunov(form: Matrix, side: Matrix) -> Matrix:
    """Solve TᵀX + XT = C for a quasi-triangular T and a symmetric C, in half of the work."""
    if len(form) <= LEAF:
        solution = _sylvester(form, form, side)
        return (solution + solution.T) / 2
    top, rest = slice(_half(form)), slice(_half(form), None)
    first = triangular_lyapunov(form[top, top], side[top, top])
    corner = _sylvester(form[top, top], form[rest, rest], side[top, rest] - first @ form[top, rest])
    known = form[top, rest].T @ corner
    last = triangular_lyapunov(form[rest, rest], side[rest, rest] - known - known.T)
    return np.block([[first, corner], [corner.T, last]])


def _sylvester(left: Matrix, right: Matrix, side: Matrix) -> Matrix:
    """Solve LᵀX + XR = C for quasi-triangular L and R."""
    if max(side.shape) <= LEAF:
        solution, scale, _ = get_lapack_funcs("trsyl", [side])(left, right, side, trana="T")
        return np.asarray(solution / scale)
    if len(left) < len(right):
        return _sylvester(right, left, side.T).T
    half = _half(left)
    upper = _sylvester(left[:half, :half], right, side[:half])
    lower = _sylvester(left[half:, half:], right, side[half:] - left[:half, half:].T @ upper)
    return np.vstack([upper, lower])


def _half(form: Matrix) -> int:
    half = len(form) // 2
    return half + int(form[half, half - 1] != 0)  # never through a 2 × 2 block
