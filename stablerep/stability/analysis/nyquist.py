"""Where eigenvalues of A(γ) cross the imaginary axis, without decomposing A at any γ.

T(I − γH)Tᵀ has the eigenvalue iω exactly when 1/γ is one of K(ω) = (I − iω(TᵀT)⁻¹)⁻¹H. In the basis
of T's singular vectors the first factor is diagonal, so K(ω) costs no more to apply than H does.
Its eigenvalues past 1 are its outermost, which a few Arnoldi steps find.
"""

import itertools
from functools import cache

import numpy as np
from scipy.optimize import brentq

from stablerep.linalg.arnoldi import arnoldi
from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.stability.projection.operator import ProjectedOperator

SCAN_STEPS, REFINE_STEPS = 40, 100  # of Arnoldi
NEAR = 0.9  # the share of 1/γ from which a value of the scan is followed
REFINED = 6  # the most crossings of the scan, largest first
SQUARABLE = 1e-10  # TᵀT keeps its least eigenvalue down to this share of its largest
PER_DECADE = 4  # of ω. Each mode turns K's eigenvalues by a half circle over about two decades.
SETTLED = 1e-3  # the largest residual of a Ritz value that is refined
ON_AXIS = 1e-7


def first_crossing(operator: ProjectedOperator, high: float) -> float:
    """Return the least γ < `high` at which a pair is found on the axis, or else `high`."""
    rates, axes = np.linalg.eigh(operator.triangle.T @ operator.triangle)
    if rates[0] < SQUARABLE * rates[-1]:
        _, singular, rows = np.linalg.svd(operator.triangle)
        rates, axes = singular[::-1] ** 2, rows[::-1].T
    induced = axes.T @ operator.induced @ axes
    start = generator(0, "nyquist").standard_normal(operator.rank)

    def ritz(decade: float, steps: int) -> tuple[Complex, Vector]:
        return _ritz_values(induced, 1 / (1 - 1j * 10**decade / rates), start, steps)

    def outermost(decade: float) -> Complex:
        values = ritz(decade, SCAN_STEPS)[0]
        return values[values.real * high > NEAR]

    @cache
    def nearest(decade: float, to: float) -> complex:
        values, residuals = ritz(decade, REFINE_STEPS)
        values = np.append(values[residuals < SETTLED], 0)
        return complex(values[np.abs(values - to).argmin()])

    ends = np.log10([rates[0] / 100, rates[-1] * 10])
    decades = np.linspace(ends[0], ends[1], int(PER_DECADE * (ends[1] - ends[0])) + 2)
    candidates = []
    for (low, before), (up, after) in itertools.pairwise((at, outermost(at)) for at in decades):
        for value in before if len(after) else ():
            moved = after[np.abs(after - value).argmin()]
            if value.imag * moved.imag < 0:
                on_axis = (value + (moved - value) * value.imag / (value - moved).imag).real
                candidates.append((max(value.real, moved.real, on_axis), low, up, on_axis))
    for largest, low, up, guess in sorted(candidates, reverse=True)[:REFINED]:
        # The scan's values are rough, so the crossing may lie in a neighbouring step.
        low, up = 2 * low - up, 2 * up - low
        if largest * high > 1 and nearest(low, guess).imag * nearest(up, guess).imag < 0:
            root = brentq(lambda at, to=guess: nearest(at, to).imag, low, up, xtol=1e-7)
            if abs((value := nearest(root, guess)).imag) < ON_AXIS and value.real * high > 1:
                high = 1 / value.real
    return high


def _ritz_values(
    matrix: Matrix, factors: Complex, start: Matrix, steps: int
) -> tuple[Complex, Vector]:
    """Return the Ritz values of diag(factors)·matrix, and their residuals."""
    basis, form = np.zeros((steps + 1, len(start)), complex), np.zeros((steps + 1, steps), complex)
    basis[0] = start / np.linalg.norm(start)
    arnoldi(
        lambda v: factors * (matrix @ v.real.copy() + 1j * (matrix @ v.imag.copy())), basis, form
    )
    values, vectors = np.linalg.eig(form[:-1])
    return values.astype(np.complex128), np.abs(form[-1, -1] * vectors[-1])
