"""How nearly invariant a span must be to be stable."""

from typing import NamedTuple

import numpy as np

from stablerep.exceptions import NotDefinedError
from stablerep.problems.problem import Problem
from stablerep.tolerances import EPS

EIGENBASIS_PAIRS = 3_000


class InvarianceBounds(NamedTuple):
    """Ξ-orthonormal features are stable if their invariance error is below either bound."""

    eigenbasis: float | None  # Theorem 4.2; 0 if P is defective, None if too large to compute
    coverage: float  # needs neither κ nor a diagonalisable P


def invariance_bounds(problem: Problem) -> InvarianceBounds:
    """Return (1 − γ)/γ times 1/κ_Ξ (Theorem 4.2), and times √(min ξ) (proved in docs/theory.md)."""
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
        root = np.sqrt(problem.xi[pairs])
        whitened = (
            root[:, None]
            * (problem.transitions[pairs] @ problem.choices[:, pairs]).toarray()
            / root
        )
        singular = np.linalg.svd(np.linalg.eig(whitened)[1], compute_uv=False)
        inverse = float(singular[-1] / singular[0])
        eigenbasis = room * inverse if inverse > problem.size * EPS else 0.0
    return InvarianceBounds(eigenbasis, room * float(np.sqrt(least)))
