"""What every method is asked for, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.geometry import inner
from stablerep.linalg.tolerances import SPAN_ACCURACY, TIE
from stablerep.problems.problem import Problem

UNSEEN = "on the visited pairs, a further column would depend on these"
NOT_UNIQUE = "the span is not unique"


@dataclass(frozen=True)
class Request:
    size: int  # the largest d wanted, at most n
    sparse: bool
    rng: np.random.Generator
    audit: bool = True  # also measure the span's sensitivity to rounding, at some cost
    smaller: tuple[int, ...] = ()  # the other d that are wanted


@dataclass(frozen=True)
class Basis:
    """One decomposition. The span for d is that of its first `rank(d)` columns."""

    columns: Matrix  # (n, rank), Ξ-orthonormal
    exhausted: str = ""  # why there are no more columns, if there are fewer than requested
    split_pairs: frozenset[int] = frozenset()  # sizes that would halve a `pair`
    caveats: dict[int, str] = field(default_factory=dict)  # by rank
    raw: Matrix | None = None  # the features, if they are another basis of the same spans
    nested: bool = True  # if False, it is for one d only, and `raw` may have dependent columns
    sizes: frozenset[int] | None = None  # the only d that it is for, if others need another basis
    variant: str = ""  # which of a method's bases this is
    pair: str = "a conjugate pair"

    @property
    def features(self) -> Matrix:
        return self.columns if self.raw is None else self.raw

    def rank(self, d: int) -> int:
        available = min(d, self.columns.shape[1])
        # Half a conjugate pair spans no invariant subspace, so stop one short.
        return available - (available in self.split_pairs)

    def width(self, d: int) -> int:
        """Return how many of the first columns of `features` are those for d."""
        return self.rank(d) if self.nested else self.features.shape[1]

    def note(self, d: int) -> str:
        """Say why the rank falls short of d, if it does, and give any caveat about the span."""
        parts = [
            self.exhausted if d > self.columns.shape[1] else "",
            f"d would split {self.pair}" if d in self.split_pairs else "",
            self.caveats.get(self.rank(d), ""),
        ]
        return "; ".join(filter(None, parts))

    def remarks(self, d: int) -> str:
        """Return the note for a table's row."""
        return "; ".join(filter(None, [self.variant, self.note(d)]))


BuiltIn = Callable[[Problem, Request], Basis]


def ties(values: Vector, kind: str, scale: Vector | float) -> dict[int, str]:
    """Return a caveat for each rank at which the last value kept ties with one left out."""
    later = np.maximum.accumulate(values[::-1])[::-1]
    tied = np.flatnonzero(values[:-1] - later[1:] <= TIE * scale) + 1
    return dict.fromkeys(tied.tolist(), f"{kind} tie at the cut, so {NOT_UNIQUE}")


def drift(xi: Vector, columns: Matrix, others: Matrix) -> dict[int, str]:
    """Return a caveat for each rank at which two computations of the nested spans disagree."""
    shared = np.diag((inner(xi, columns, others) ** 2).cumsum(axis=0).cumsum(axis=1))
    ranks = np.arange(1, len(shared) + 1)
    moved = ranks[2 * (ranks - shared) > SPAN_ACCURACY**2]
    caveat = "the span is ill-conditioned, so only its invariance error and verdict are reliable"
    return dict.fromkeys(moved.tolist(), caveat)
