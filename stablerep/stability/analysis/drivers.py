"""Which pairs, rows or episodes carry the direction that decides the verdict.

For v = Φx along the least stable eigenvector x, −Re λ = Σ ξ · Re v̄(γv′ − v). So each row has its
own term in the growth rate, its push, whose size is at most its leverage ξ|v|(|v| + γ|v′|).
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stablerep.linalg.arrays import Array, Complex, Vector
from stablerep.problems.batch import Batch
from stablerep.stability.projection.model import ModelSource

NAMED = 3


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
class Survey:
    """What a second reading of the rows shows."""

    drivers: tuple[str, ...]  # the rows that push hardest
    leverage: dict[str, Shares]  # by "row" and, if they are known, by "episode"
    value_peak: float  # max |φ·θ*|, if there is a fixed point θ*


def driving_pairs(model: ModelSource, direction: Complex) -> tuple[str, ...]:
    problem, values = model.problem, model.features @ direction
    push = problem.xi * _push(values, problem.discount * problem.step(values))
    return Shares().add(push, problem.describe).named()


def survey_rows(batch: Batch, discount: float, direction: Complex, theta: Vector | None) -> Survey:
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
    return Survey(push.named("row "), leverage, peak)


def _push(values: Array, targets: Array) -> Vector:
    push: Vector = np.maximum((values.conj() * (targets - values)).real, 0.0)
    return push
