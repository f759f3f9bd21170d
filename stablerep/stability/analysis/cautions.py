"""Notes on what a verdict does not promise: about fresh data, and about the values it leads to."""

from collections.abc import Iterator

import numpy as np

from stablerep.problems.tiles import index_notes
from stablerep.stability.analysis.drivers import Survey
from stablerep.stability.projection.project import System
from stablerep.stability.projection.projection import Projection

ROWS_PER_RANK = 50  # below this, sampling noise alone often decides the verdict
# So it does if one direction rests on as few effective rows, and on under this share of all rows.
CONCENTRATED = 0.05
# A mean of fewer effective terms than this is far from normal, and resampling misjudges it too.
FEW_ROWS, FEW_EPISODES = 30, 5
# A fair approximation can overshoot the largest possible value a little, but not by this factor.
IMPOSSIBLE = 2.0

OF_STATES = "phi has one row per state, so this is TD with importance ratios, and Q stands for V."


def cautions(system: System, survey: Survey | None) -> Iterator[str]:
    yield from index_notes(system.source.sample)
    yield from system.measure(lambda own: _impossible_values(own, survey)) or ()
    if (source := system.source).model is None:
        yield from _thin_data(source.totals.rows, system.rank, survey)
    elif source.model.behaviour.of_states and not source.obstacle:
        yield OF_STATES


def _thin_data(rows: int, rank: int, survey: Survey | None) -> Iterator[str]:
    enough = ROWS_PER_RANK * rank
    few = {"row": max(FEW_ROWS, min(enough, CONCENTRATED * rows)), "episode": FEW_EPISODES}
    for noun, shares in survey.leverage.items() if survey else ():
        if shares.effective_count < few[noun]:
            yield (
                f"a few {noun}s decide the verdict: in effect {shares.effective_count:.0f} carry "
                f"the least stable direction, above all {', '.join(shares.named(f'{noun} '))}. "
                "Fresh data may give another verdict, and so may resamples."
            )
    if rows < enough:
        yield (
            f"too few rows: {rows:,} for rank {rank}. The verdict is for replaying "
            f"these rows; below about {ROWS_PER_RANK} rows per rank it says little about fresh "
            "data."
        )


def _impossible_values(projection: Projection, survey: Survey | None) -> Iterator[str]:
    """Compare the fixed point's values on the data with max|r|/(1 − γ)."""
    source, operator = projection.source, projection.operator
    if (theta := operator.fixed_point) is None or projection.discount == 1:
        return
    if source.model is None:
        # Without the rows, the root mean square of the values stands in for their peak.
        typical = np.linalg.norm(operator.triangle.T @ (operator.row_space.T @ theta))
        peak, reward = survey.value_peak if survey else typical, source.totals.reward_peak
    else:
        peak = np.abs(source.features @ theta)[source.problem.xi > 0].max()
        reward = np.abs(source.problem.reward).max()
    if peak > IMPOSSIBLE * (bound := reward / (1 - projection.discount)):
        yield (
            f"the TD fixed point has impossible values: they reach {peak:.3g}, where these rewards "
            f"allow at most {bound:.3g}. Even where TD(0) converges, its values are far off."
        )
