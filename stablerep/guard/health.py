"""What a deep critic's last layer shows: a status for its values, and a score of its risk.

A network moves its features as it learns, so no verdict on the frozen layer holds for the run.
`risk` is the layer's `growth_rate` (0 if nothing grows) times `value_ratio`, since a growing mode
matters more once the values are large, plus max(`value_ratio` − 2, 0).
"""

import math
from dataclasses import dataclass
from functools import reduce
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from stablerep.exceptions import InputError
from stablerep.guard.advice import GENERAL
from stablerep.guard.guard import (
    ValueRange,
    allowed_range,
    checked_range,
    continuations,
    flat,
    reward_note,
)
from stablerep.linalg.arrays import Array, Vector, numbers, precision_of
from stablerep.linalg.tolerances import rank_cut, rounding
from stablerep.problems.batch import Batch, checked_discount
from stablerep.stability.projection.moments import GramSums

Status: TypeAlias = Literal["clear", "at-risk", "diverged"]

# These were chosen on the tuning runs of the `deep` stage. Its held-out runs give the error rates.
OVERSHOOT = 2.0  # for `value_ratio`: a run whose true values lie at the bound often passes 1
DIVERGED = 10.0  # for `value_ratio`
COLLAPSED = 0.25  # for the rank, as a share of the largest possible rank
# Thresholds on `excess`. For a range from 0 to the bound, they match OVERSHOOT and DIVERGED.
EXCESS_AT_RISK, EXCESS_DIVERGED = OVERSHOOT - 1, DIVERGED - 1


@dataclass(frozen=True)
class Health:
    """What one critic's last layer shows. docs/internals/studies.md measures `risk`."""

    status: Status  # by the size of the values alone
    risk: float  # higher for runs that are more likely to diverge; not a probability
    value_ratio: float  # max|Q| over the bound on values, or NaN if there is no bound
    growth_rate: float  # −margin/λ_max(ΦᵀΞΦ): positive if some mode of the last layer grows
    rank: int
    dimension: int
    notes: tuple[str, ...] = ()
    excess: float = math.nan  # as for `Guard`, or NaN if nothing gives a range

    def __str__(self) -> str:
        figures = (
            f"{self.status} (risk {self.risk:.2g}, value ratio {self.value_ratio:.2g}, growth rate "
            f"{self.growth_rate:.2g}, rank {self.rank} of {self.dimension})"
        )
        return "\n  ".join([figures, *self.notes])


def health(
    phi: ArrayLike,
    next_phi: ArrayLike,
    weights: ArrayLike,
    *,
    discount: float,
    reward: ArrayLike | None = None,
    terminated: ArrayLike | None = None,
    continuation: ArrayLike | None = None,
    value_bound: float | None = None,
    value_range: tuple[float, float] | None = None,
) -> Health:
    """Judge the values of a critic Q = `phi @ weights`, and score its risk of diverging.

    `phi` and `next_phi` are (N, d) or (steps, envs, d): the inputs of the last layer, with a 1 for
    its bias, at the logged state-action pairs and at those that the algorithm bootstraps from.
    `weights` is (d,). `reward`, `terminated` and `continuation` have one entry per row.

    `value_bound` is the largest possible |Q|. It defaults to max|r|/(1 − γ) on these rows: give it
    if there is an entropy bonus, or a large reward that the sample may miss. `value_range` is the
    signed range of Q. It defaults to ±`value_bound`, or else to what these rewards allow. Values
    that are not finite are `diverged`. Arrays that do not fit together raise `InputError`.
    """
    discount = checked_discount(discount)
    bound = None if value_bound is None else _checked_bound(value_bound)
    allowed = None if value_range is None else checked_range(value_range)
    phi, next_phi = _features(phi, next_phi)
    values, dimension = _values(phi, numbers(weights, "weights")), phi.shape[-1]
    rewards = flat([] if reward is None else reward, "reward")
    if not np.isfinite(values).all():
        bad = rewards[~np.isfinite(rewards)]
        why = (reward_note(bad[0]),) if len(bad) else ("Some values are not finite.", GENERAL)
        return Health("diverged", math.inf, math.inf, math.nan, 0, dimension, why, math.inf)

    precision = max(precision_of(phi.dtype), precision_of(next_phi.dtype))
    if 0 < values.size < dimension:
        phi, next_phi = _on_row_space(phi, next_phi)
    batch = Batch.of(
        phi=phi, next_phi=next_phi, reward=reward, terminated=terminated, continuation=continuation
    )
    parts = (GramSums.of(c.phi, c.next_phi, None, c.totals) for c in batch.chunks())
    growth, rank, lost = _growth(reduce(GramSums.plus, parts), discount, precision)

    if bound is not None:
        allowed = allowed or ValueRange(-bound, bound)
    elif rewards.any():  # a sample with no reward in it says nothing of their size
        # Unlike in the range, a reward that ends an episode is treated as if it could recur.
        factors = continuations(len(rewards), None, continuation)
        recurring = allowed_range(rewards, discount * np.where(factors > 0, factors, 1))
        bound = max(-recurring.low, recurring.high) if discount < 1 else math.inf
        carried = discount * continuations(len(rewards), terminated, continuation)
        own = allowed_range(rewards, carried)
        allowed = allowed or (own if np.isfinite(own).all() else None)
    ratio = float(np.abs(values).max()) / bound if bound and bound < math.inf else math.nan
    excess = allowed.excess(values) if allowed else math.nan
    size = 1.0 if math.isnan(ratio) else ratio
    risk = max(growth, 0.0) * size + max(size - OVERSHOOT, 0.0)
    status: Status = "at-risk" if size > OVERSHOOT or excess > EXCESS_AT_RISK else "clear"
    if size > DIVERGED or excess > EXCESS_DIVERGED:
        status = "diverged"

    rows, extremes = values.size, ValueRange(values.min(), values.max())
    most = min(dimension, rows)
    notes = {
        f"|Q| reaches {ratio:.3g} times the most that the rewards allow.": ratio > OVERSHOOT,
        f"Q spans {extremes}, and only {allowed} is possible.": excess > EXCESS_AT_RISK,
        "Nothing bounds the values, so their size was not judged. Give value_bound, or rewards "
        "that are not all zero and a discount below 1.": math.isnan(ratio) and math.isnan(excess),
        f"The features have collapsed to rank {rank} of {most}.": rank < COLLAPSED * most,
        f"Half precision cannot resolve {lost} of the features' directions, so they were left out, "
        "and a mode may grow there unseen. Compute the features in float32.": lost,
        f"There are only {rows} rows for {dimension} features, so a mode may grow on this sample "
        "alone. Give more rows.": rows < dimension,
        GENERAL: status != "clear",
    }
    remarks = tuple(note for note, applies in notes.items() if applies)
    return Health(status, risk, ratio, growth, rank, dimension, remarks, excess)


def _checked_bound(bound: object) -> float:
    number = np.asarray(bound).item() if np.size(np.asarray(bound, object)) == 1 else bound
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 < float(number) < math.inf:
        raise InputError(f"value_bound is {bound!r}. It must be one positive, finite number.")
    return float(number)


def head_features(hidden: Array, head: Array, heads: int, biased: bool = True) -> Array:
    """Return φ for a layer with several heads: its input and a 1, in the chosen head's block."""
    rows, width = hidden.shape
    phi = np.zeros((rows, heads, width + biased), hidden.dtype)
    phi[np.arange(rows), head] = np.pad(hidden, ((0, 0), (0, int(biased))), constant_values=1)
    return phi.reshape(rows, heads * (width + biased))


def _features(phi: ArrayLike, next_phi: ArrayLike) -> tuple[Array, Array]:
    if issparse(phi) or issparse(next_phi):
        raise InputError(
            "the features are sparse, and health needs a network's dense last layer. Call "
            ".toarray(), or use check, which gives a verdict on fixed sparse features."
        )
    here, ahead = numbers(phi, "phi"), numbers(next_phi, "next_phi")
    if here.ndim >= 2 and here.size and ahead.shape != here.shape:
        raise InputError(
            f"next_phi has shape {ahead.shape}, and phi {here.shape}. They must be the same: give "
            "the features of the one next action that the algorithm bootstraps from."
        )
    return here, ahead


def _values(phi: Array, weights: Array) -> Vector:
    if phi.ndim < 2 or weights.shape not in [phi.shape[-1:], (phi.shape[-1], 1)]:
        raise InputError(
            f"phi has shape {phi.shape} and weights {weights.shape}. They must be (N, d) and (d,), "
            "so that Q = phi @ weights. With a head for each action, give each its own block."
        )
    with np.errstate(all="ignore"):
        return phi @ weights.ravel().astype(np.float64)


def _on_row_space(phi: Array, next_phi: Array) -> tuple[Array, Array]:
    """Return both in an orthonormal basis of the span of `phi`'s rows, where TD's updates lie."""
    basis = np.linalg.qr(phi.reshape(-1, phi.shape[-1]).T.astype(np.float64))[0]
    with np.errstate(all="ignore"):  # `next_phi` may hold anything in a terminal row
        return phi @ basis, next_phi @ basis


def _growth(sums: GramSums, discount: float, precision: float) -> tuple[float, int, int]:
    """Return −margin/λ_max(ΦᵀΦ) for A = Φᵀ(Φ − γΦ′) on the row space, the rank, and the number
    of further directions that float32 would have resolved.

    Unlike `check`, this does not rescale the columns, since a tiny column learns too slowly to
    matter.
    """
    live = np.ix_(*[sums.gram.diagonal() > 0] * 2)
    squares, directions = np.linalg.eigh(sums.gram[live])
    if not len(squares):
        return 0.0, 0, 0
    kept, resolvable = (
        squares > max(rank_cut(spacing) ** 2, 16 * rounding(sums.totals.terms)) * squares[-1]
        for spacing in (precision, precision_of(np.dtype(np.float32)))
    )
    basis = directions[:, kept]
    matrix = basis.T @ (sums.gram - discount * sums.cross)[live] @ basis
    growth = float(-np.linalg.eigvals(matrix).real.min() / squares[-1])
    return growth, len(matrix), int(np.sum(resolvable & ~kept))
