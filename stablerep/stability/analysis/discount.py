"""The smallest discount at which stability is lost."""

import itertools
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq

from stablerep.linalg.arnoldi import arnoldi
from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.inertia import Verdict, eigentriples, judge
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import TIE
from stablerep.stability.projection.operator import ProjectedOperator
from stablerep.stability.projection.projection import FINE, Projection

# Bounds on one step of the march, as shares of the range that it covers.
SHORTEST, LONGEST = 1 / 512, 1 / 8
# The march takes about a dozen decompositions. Past this rank a sweep over frequencies comes first,
# and the march runs only if A is already unstable just under the sweep's answer.
MARCHED_RANK = 256
JUST_UNDER = 1 - 1e-6
# If the rounding in H matters, stability is checked again at this share of the answer.
CHECKED_AT = 0.999

# The sweep over frequencies ω.
SCAN_STEPS, REFINE_STEPS = 40, 100  # of Arnoldi
NEAR = 0.9  # the share of 1/γ from which a value of the scan is followed
REFINED = 6  # the most crossings of the scan, largest first
SQUARABLE = 1e-10  # TᵀT keeps its least eigenvalue down to this share of its largest
PER_DECADE = 4  # of ω. Each mode turns K's eigenvalues by a half circle over about two decades.
SETTLED = 1e-3  # the largest residual of a Ritz value that is refined
ON_AXIS = 1e-7


def critical_discount(projection: Projection) -> float | None:
    """Return the least γ < 1 at which stability is lost, or a lower bound if rounding hides it."""
    found = [_within_rounding(own) for own in (projection.operator, *projection.neighbours)]
    return min((discount for discount in found if discount is not None), default=None)


def _within_rounding(operator: ProjectedOperator) -> float | None:
    found = _first_loss(operator)
    if operator.whitened_error.max() < FINE:
        return found
    if replace(operator, discount=CHECKED_AT * (found or 1.0)).given.verdict is Verdict.STABLE:
        return found
    # Every H within the error is definite up to here.
    reach = np.linalg.eigvalsh(operator.induced + operator.induced.T)[-1] / 2
    reach += np.linalg.norm(operator.whitened_error)
    return min(float(1 / reach), found or 1.0) if reach > 1 else None


def _first_loss(operator: ProjectedOperator) -> float | None:
    """Return the first γ < 1 at which A(γ) has an eigenvalue on the imaginary axis, if any.

    Stability can return at a larger γ, so bisection on [0, 1] may find a later crossing or none.
    Two bounds are exact: A is positive definite up to 1/λ_max of the symmetric part of ΠPΠ, and
    singular at 1/μ for a real eigenvalue μ of ΠPΠ. Between them a complex pair may cross. The
    march looks for it in steps over which no eigenvalue, at its present speed, reaches the axis.
    """
    induced, top = operator.induced, 1 - TIE
    numerical_range = np.linalg.eigvalsh((induced + induced.T) / 2)[-1]
    if numerical_range * top <= 1:
        return None
    shared = operator.discount > 0.1  # or dividing by it would cost digits
    values = (
        (1 - operator.whitened.eigenvalues) / operator.discount
        if shared
        else np.linalg.eigvals(induced)
    )
    largest = float(values.real[values.imag == 0].max(initial=0.0))
    singular = 1 / largest if largest * top > 1 else None
    low, high = float(1 / numerical_range), top if singular is None else singular * top

    if operator.rank > MARCHED_RANK:
        found = _first_crossing(operator, high)
        if _margin(operator, found * JUST_UNDER) > 0:
            return singular if found == high else found

    slope = operator.unwhitened(induced)  # −dA/dγ
    safe, here = low * top, low
    while here <= high:
        matrix = operator.matrix(here)
        values, left, right = eigentriples(matrix)
        if values.real.min() > 0:
            safe = here
        elif judge(matrix, operator.given_error).verdict is Verdict.UNSTABLE:
            margin = partial(_margin, operator)
            return float(brentq(margin, safe, here, xtol=TIE**1.5)) if margin(safe) > 0 else safe
        if here == high:
            break
        with np.errstate(all="ignore"):
            speeds = np.abs((left.conj() * (slope @ right)).sum(0) / (left.conj() * right).sum(0))
            step = np.nan_to_num(values.real / speeds).min()
        floor, ceiling = max(SHORTEST * (high - low), TIE), max(LONGEST * (high - low), TIE)
        here = min(here + float(np.clip(step, floor, ceiling)), high)
    return singular


def _margin(operator: ProjectedOperator, discount: float) -> float:
    values = np.linalg.eigvals(operator.matrix(discount))
    # As a cosine, so that eigenvalues of very different sizes count alike.
    return float((values.real / np.maximum(np.abs(values), np.finfo(np.float64).tiny)).min())


def _first_crossing(operator: ProjectedOperator, high: float) -> float:
    """Return the least γ < `high` at which a pair is found on the axis, or else `high`.

    T(I − γH)Tᵀ has the eigenvalue iω exactly when 1/γ is one of K(ω) = (I − iω(TᵀT)⁻¹)⁻¹H. In the
    basis of T's singular vectors the first factor is diagonal, so K(ω) costs no more to apply than
    H does. Its eigenvalues past 1 are its outermost, which a few Arnoldi steps find.
    """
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
