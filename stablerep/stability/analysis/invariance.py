"""How nearly invariant a span must be to be stable."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

from stablerep.exceptions import NotDefinedError
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.tolerances import EPS, SPAN_ACCURACY, TIE, rounding
from stablerep.problems.problem import Problem

EIGENBASIS_PAIRS = 3_000


class InvarianceBounds(NamedTuple):
    """Ξ-orthonormal features are stable if their invariance error is below either bound."""

    eigenbasis: float | None  # Theorem 4.2; 0 if P is defective, None if too large to compute
    coverage: float  # needs neither κ nor a diagonalisable P


def invariance_bounds(problem: Problem) -> InvarianceBounds:
    """Return (1 − γ)/γ times 1/κ_Ξ (Theorem 4.2), and times √(min ξ) (docs/internals/theory.md)."""
    if problem.discount == 0:
        return InvarianceBounds(np.inf, np.inf)
    if problem.discount == 1:
        raise NotDefinedError("the invariance bounds need a discount below 1: at 1, both are 0.")
    pairs = np.flatnonzero(problem.available)  # P never leaves these
    room, least = (1 - problem.discount) / problem.discount, float(problem.xi[pairs].min())
    if least == 0:
        return InvarianceBounds(0.0, 0.0)
    eigenbasis = None
    if problem.size <= EIGENBASIS_PAIRS:
        chain = (problem.transitions[pairs] @ problem.choices[:, pairs]).toarray()
        eigenbasis = _eigenbasis_bound(chain, np.sqrt(problem.xi[pairs])[:, None], room)
    return InvarianceBounds(eigenbasis, room * float(np.sqrt(least)))


def _eigenbasis_bound(chain: Matrix, root: Matrix, room: float) -> float:
    """Return room/κ_Ξ(X), for the X that holds a Ξ-orthonormal basis of each eigenspace of P.

    All such X have the same κ. Eigenvalues that tie count as one, so X⁻¹PX = Λ + F for a small F.
    Bauer and Fike's argument then holds with ‖F‖ taken from the room.
    """
    form, vectors = scipy.linalg.rsf2csf(*scipy.linalg.schur(chain))
    values = form.diagonal().copy()
    count, labels = connected_components(np.abs(values[:, None] - values) <= TIE)
    spaces = np.eye(len(form), dtype=complex)
    groups = [labels == label for label in range(count)]
    for tied in groups:
        # Back substitution, in which the tied coordinates are free.
        np.fill_diagonal(form, np.where(tied, 1, values - values[tied][0]))
        spaces[:, tied] = scipy.linalg.solve_triangular(form, spaces[:, tied], check_finite=False)
    if not np.abs(spaces).max() < 1 / EPS:
        return 0.0
    basis = root * (vectors @ spaces)
    for tied in groups:
        basis[:, tied] = np.linalg.qr(basis[:, tied])[0]
    largest, least = scipy.linalg.svdvals(basis)[[0, -1]]
    # Rounding splits a Jordan block into eigenvectors that differ by the root of its size.
    if (least / largest) ** 2 < rounding(len(form)):
        return 0.0
    residual = root * (chain @ (basis / root)) - basis * values
    leak = np.linalg.norm(np.linalg.solve(basis, residual)) + max(np.abs(values).max() - 1, 0)
    return float(max(room - leak, 0) * least / largest) if leak < SPAN_ACCURACY else 0.0
