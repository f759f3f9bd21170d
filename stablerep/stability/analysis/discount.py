"""The smallest discount at which stability is lost."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import brentq

from stablerep.linalg.inertia import Verdict, eigentriples, judge
from stablerep.linalg.tolerances import TIE
from stablerep.stability.analysis.nyquist import first_crossing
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
        found = first_crossing(operator, high)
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
