"""Resample blocks of transitions, and judge each resample as the batch itself is judged."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from stablerep import limits
from stablerep.algorithms import td
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.projection.blocks import Blocks
from stablerep.projection.data import narrow, project_moments
from stablerep.projection.projection import Projection
from stablerep.seeds import generator

FEW_BLOCKS = 20  # with fewer, a share near 0 or 1 is often on the wrong side
RESAMPLES = 10_000


def checked_resamples(resamples: int, seed: int, width: int = 1) -> int:
    if not resamples:
        return 0
    if not isinstance(resamples, Integral) or not 0 < resamples <= RESAMPLES:
        raise InputError(f"bootstrap is {resamples}. It must lie between 0 and {RESAMPLES:,}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed}. It must be a whole number, at least 0.")
    remedy = "Leave out the bootstrap, or use fewer features."
    limits.require("columns with the bootstrap", width, limits.BOOTSTRAP_COLUMNS, remedy)
    return int(resamples)


def stable_share(
    blocks: Blocks, whole: Projection, resamples: int, seed: int
) -> tuple[float, list[str]]:
    """Return the share of resamples on which TD(0) is proved stable, and notes on trusting it."""
    factors = [blocks.parts[key] for key in sorted(blocks.parts)]
    if len(factors) < 2:
        raise InputError("the bootstrap needs at least two episodes, but there is one.")
    sums, stable, size = [factor.sums() for factor in factors], 0, len(factors)

    def project(parts: list[Any], counts: list[int]) -> Projection:
        first, *others = (k for k, count in enumerate(counts) if count)
        moments = parts[first].plus(parts[first], counts[first] - 1)
        for k in others:
            moments = moments.plus(parts[k], counts[k])
        totals = replace(moments.totals, ending=True)  # whether γ may be 1 is settled already
        return narrow(
            project_moments(replace(moments, totals=totals), whole.discount, whole.rank_tol)
        )

    draws = generator(seed, "bootstrap").multinomial(size, [1 / size] * size, resamples)
    for counts in draws.tolist():
        if any(count and not part.blank for part, count in zip(sums, counts, strict=True)):
            resample = project(sums, counts)
            resample = resample if resample.sums_suffice() else project(factors, counts)
            stable += resample.verdict(td.given) is Verdict.STABLE
    notes = []
    if not blocks.by_episode:
        notes.append("no `episode` array, so the bootstrap resamples runs of consecutive rows.")
    if len(factors) < FEW_BLOCKS:
        notes.append(
            f"too few blocks for the bootstrap: {len(factors)}. With under {FEW_BLOCKS} episodes, "
            "stable_share can be near 0 or 1 and still wrong."
        )
    return stable / resamples, notes
