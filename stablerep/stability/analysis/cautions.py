"""What a verdict rests on, and what it does not promise about fresh data or about its values.

For v = Φx along the least stable eigenvector x, −Re λ = Σ ξ · Re v̄(γv′ − v). So each row has its
own term in the growth rate, its push, whose size is at most its leverage ξ|v|(|v| + γ|v′|).
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stablerep.linalg.arrays import Array, Complex, Vector
from stablerep.problems.batch import Batch
from stablerep.problems.problem import Problem
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.project import System
from stablerep.stability.projection.projection import Projection

NAMED = 3  # pairs, rows or episodes in a note

ROWS_PER_RANK = 50  # below this, sampling noise alone often decides the verdict
# So it does if one direction rests on as few effective rows, and on under this share of all rows.
CONCENTRATED = 0.05
# A mean of fewer effective terms than this is far from normal, and resampling misjudges it too.
FEW_ROWS, FEW_EPISODES = 30, 5
# A fair approximation can overshoot the largest possible value a little, but not by this factor.
IMPOSSIBLE = 2.0

OF_STATES = "phi has one row per state, so this is TD with importance ratios, and Q stands for V."


@dataclass
class Shares:
    """A running summary of non-negative terms: the largest few, their sum and sum of squares."""

    largest: dict[Any, float] = field(default_factory=dict)
    total: float = 0.0
    squares: float = 0.0

    def add(self, terms: Vector, label: Callable[[int], Hashable]) -> "Shares":
        mantissas, exponents = np.frexp(terms)
        rounded = np.ldexp(mantissas.round(9), exponents)  # so that ties go to the first
        top = np.flatnonzero(rounded >= np.sort(rounded)[-NAMED:][0])
        top = top[np.argsort(-rounded[top], kind="stable")[:NAMED]]
        both = Counter(self.largest | {label(int(k)): float(rounded[k]) for k in top})
        self.largest = dict(both.most_common(NAMED))
        self.total += float(terms.sum())
        self.squares += float(terms @ terms)
        return self

    @property
    def effective_count(self) -> float:
        """(Σh)²/Σh²: the number of equal terms that would vary as much."""
        return self.total**2 / self.squares if self.squares else np.inf

    def named(self, noun: str = "") -> tuple[str, ...]:
        floor = 0.01 * max(self.largest.values())
        shares = {k: 100 * h / self.total for k, h in self.largest.items() if h > floor}
        # One row of a large batch has a small share, which must not be shown as 0.
        return tuple(f"{noun}{k} ({p:{'.0f' if p >= 1 else '.1g'}}%)" for k, p in shares.items())


@dataclass(frozen=True)
class Rereading:
    """What a second reading of the rows shows."""

    drivers: tuple[str, ...]  # the rows that push hardest
    leverage: dict[str, Shares]  # by "row" and, if they are known, by "episode"
    value_peak: float  # max |φ·θ*|, if there is a fixed point θ*


def driving_pairs(model: ModelSource, direction: Complex) -> tuple[str, ...]:
    problem, values = model.problem, model.features @ direction
    push = problem.xi * _push(values, problem.discount * problem.step(values))
    return Shares().add(push, problem.describe).named()


def survey_rows(
    batch: Batch, discount: float, direction: Complex, theta: Vector | None
) -> Rereading:
    """Read the rows along a direction of the weights, and at the fixed point θ."""
    fixed = np.zeros(batch.width) if theta is None else theta
    push, leverage, by_episode, peak = Shares(), {"row": Shares()}, Counter[Any](), 0.0
    for chunk in batch.chunks(np.column_stack([direction.real, direction.imag, fixed])):
        values, targets = (side[:, 0] + 1j * side[:, 1] for side in (chunk.phi, chunk.next_phi))
        targets *= discount
        terms = np.abs(values) * (np.abs(values) + np.abs(targets))
        push.add(_push(values, targets), chunk.first.__add__)
        leverage["row"].add(terms, chunk.first.__add__)
        if chunk.episode is not None:
            labels, members = np.unique(chunk.episode, return_inverse=True)
            by_episode.update(dict(zip(labels.tolist(), np.bincount(members, terms), strict=True)))
        if (counted := chunk.row_weights > 0).any():
            sizes = np.abs(chunk.phi[counted, 2]) / np.sqrt(chunk.row_weights[counted])
            peak = max(peak, float(sizes.max()))
    if by_episode:
        terms = np.array(list(by_episode.values()))
        leverage["episode"] = Shares().add(terms, list(by_episode).__getitem__)
    return Rereading(push.named("row "), leverage, peak)


def _push(values: Array, targets: Array) -> Vector:
    push: Vector = np.maximum((values.conj() * (targets - values)).real, 0.0)
    return push


def cautions(system: System, survey: Rereading | None) -> Iterator[str]:
    yield from system.measure(lambda own: _impossible_values(own, survey)) or ()
    if (source := system.source).model is None:
        yield from _thin_data(source.totals.rows, system.rank, survey)
    elif source.model.behaviour.of_states and not source.obstacle:
        yield OF_STATES


def unlogged_choices(problem: Problem) -> list[str]:
    """Return a note if Q-learning's maximum can reach an action that the data never take."""
    unlogged = problem.available & (problem.xi.reshape(problem.policy.shape) == 0)
    reach = (problem.xi @ problem.transitions) * unlogged.any(axis=1)
    if not reach.any():
        return []
    pair = reach.argmax() * len(problem.actions) + unlogged[reach.argmax()].argmax()
    return [
        f"after {100 * reach.sum():.3g}% of rows, Q-learning's maximum can reach an unlogged "
        f"action (such as {problem.describe(int(pair))}). No data correct its value, yet its "
        "features can decide the verdict."
    ]


def _thin_data(rows: int, rank: int, survey: Rereading | None) -> Iterator[str]:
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


def _impossible_values(projection: Projection, survey: Rereading | None) -> Iterator[str]:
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
