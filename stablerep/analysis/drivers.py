"""Which pairs, rows or episodes carry the direction that decides the verdict.

For v = Φx along the least stable eigenvector x, −Re λ = Σ ξ · Re v̄(γv′ − v). So each row has its
own term in the growth rate, its push, whose size is at most its leverage ξ|v|(|v| + γ|v′|).
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stablerep.arrays import Array, Vector
from stablerep.problems.batch import Batch
from stablerep.projection.projection import ModelSource, Projection

NAMED = 3
# A mean of fewer effective terms than this is far from normal, and resampling misjudges it too.
FEW_ROWS, FEW_EPISODES = 30, 5
ROWS_PER_RANK = 50  # below this, sampling noise alone often decides the verdict
# The same goes for the effective rows of one direction, if they are under this share of the batch.
CONCENTRATED = 0.05


@dataclass
class Shares:
    """The largest of some non-negative terms that come in pieces, and their first two moments."""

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
        return tuple(
            f"{noun}{k} ({h / self.total:.0%})" for k, h in self.largest.items() if h > floor
        )


def driving_pairs(projection: Projection, model: ModelSource) -> tuple[str, ...]:
    problem = model.problem
    values: Array = model.features @ projection.operator.deciding_direction
    push = problem.xi * _push(values, problem.discount * problem.step(values))
    return Shares().add(push, problem.describe).named()


def driving_rows(projection: Projection, batch: Batch) -> tuple[tuple[str, ...], list[str]]:
    """Return the rows that push hardest, and a note if a few rows or episodes have the leverage."""
    direction = projection.operator.deciding_direction
    parts = np.column_stack([direction.real, direction.imag])
    push, leverage, by_episode, rows = Shares(), Shares(), Counter[Any](), 0
    for chunk in batch.chunks():
        values, targets = ((side @ parts) @ [1, 1j] for side in (chunk.phi, chunk.next_phi))
        targets *= projection.discount
        terms = np.abs(values) * (np.abs(values) + np.abs(targets))
        push.add(_push(values, targets), chunk.first.__add__)
        leverage.add(terms, chunk.first.__add__)
        rows += len(terms)
        if chunk.episode is not None:
            labels, members = np.unique(chunk.episode, return_inverse=True)
            by_episode.update(dict(zip(labels.tolist(), np.bincount(members, terms), strict=True)))
    few_rows = min(ROWS_PER_RANK * projection.rank, CONCENTRATED * rows)
    groups = [("row", leverage, max(FEW_ROWS, few_rows))]
    if by_episode:
        episodes = Shares().add(np.array(list(by_episode.values())), list(by_episode).__getitem__)
        groups.append(("episode", episodes, FEW_EPISODES))
    notes = [
        f"a few {noun}s decide the verdict: in effect {shares.effective_count:.0f} carry the least "
        f"stable direction, above all {', '.join(shares.named(f'{noun} '))}. Fresh data may give "
        "another verdict, and so may resamples."
        for noun, shares, few in groups
        if shares.effective_count < few
    ]
    return push.named("row "), notes


def _push(values: Array, targets: Array) -> Vector:
    push: Vector = np.maximum((values.conj() * (targets - values)).real, 0.0)
    return push
