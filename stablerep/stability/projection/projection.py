"""The projected operator at the numerical rank and at nearby ones, and the verdicts they share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import (
    Complex,
    Matrix,
    Vector,
    dense,
    half_precision,
    has_float32_digits,
)
from stablerep.linalg.geometry import weighted_qr
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.tolerances import BFLOAT16, NEARBY_CUT, rank_cut
from stablerep.problems.batch import SAMPLE_ROWS
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.operator import (
    ProjectedOperator,
    Test,
    contracts,
    given,
    whitened,
)
from stablerep.stability.projection.svd import FeatureSVD

T = TypeVar("T")
Source: TypeAlias = ModelSource | DataSource

# If the error in H is below this, the QR could improve on sums only for a margin of almost zero.
FINE = 1e-8

TESTS = {"verdict": given, "whitened verdict": whitened, "fitted Q verdict": contracts}
EVIDENCE = {
    Verdict.STABLE: "every eigenvalue of A has a positive real part, by more than its rounding.",
    Verdict.UNSTABLE: "an eigenvalue of A has a negative real part, by more than its rounding.",
    Verdict.UNDECIDED: "rounding, or the rank cut, could put an eigenvalue of A on either side.",
}
FEW_COLUMNS = 32  # sparse rows this narrow are cheap to decompose in full precision
NEARLY_DEPENDENT = (
    "some sparse columns are nearly but not exactly dependent. Resolving that needs the rows, "
    "which were not kept or are too many to make dense. Remove those columns, or give dense arrays."
)


@dataclass(frozen=True, eq=False)
class Projection:
    source: Source
    svd: FeatureSVD
    rank_tol: float | None

    @property
    def discount(self) -> float:
        return self.source.discount

    @property
    def obstacle(self) -> str:
        """Why no verdict can be given, if none can."""
        return self.source.obstacle or ("" if self.svd.resolved else NEARLY_DEPENDENT)

    @property
    def model(self) -> ModelSource | None:
        return self.source.model

    @property
    def modelled(self) -> ModelSource:
        """The source, for what cannot be done without a model."""
        if not self.model:
            raise InputError(
                "traces and emphasis need a model: give a problem or a tabular log."
                " Rows of features do not say which transition follows which."
            )
        return self.model

    @property
    def dimension(self) -> int:
        return len(self.svd.live)

    @property
    def cut(self) -> float:
        """Singular values of the unit-norm columns count as zero below this."""
        return max(self.rank_tol or rank_cut(self.precision), self.svd.resolution)

    @cached_property
    def precision(self) -> float:
        """That of the features' type, or float32's if their numbers have only its digits."""
        svd, single = self.svd, float(np.finfo(np.float32).eps)
        matters = svd.precision < single and svd.singular[-1] < NEARBY_CUT * rank_cut(single)
        phi = self.source.sample if matters else None
        return single if phi is not None and has_float32_digits(phi) else svd.precision

    @property
    def rank(self) -> int:
        return self.svd.rank(self.cut)

    @cached_property
    def operator(self) -> ProjectedOperator:
        return self.svd.project(self.rank, self.discount)

    @cached_property
    def neighbours(self) -> list[ProjectedOperator]:
        """The operators that a slightly different cut would give."""
        ranks = {self.svd.rank(self.cut / NEARBY_CUT), self.svd.rank(self.cut * NEARBY_CUT)}
        if self.rank_tol is None:  # the digits may be exact after all
            ranks.add(self.svd.rank(max(rank_cut(self.svd.precision), self.svd.resolution)))
        return [self.svd.project(rank, self.discount) for rank in sorted(ranks - {self.rank})]

    def verdict(self, test: Test) -> Verdict:
        """Apply a test. A verdict that a nearby rank cut does not share is undecided."""
        if self.obstacle:
            return Verdict.UNDECIDED
        own = test(self.operator)
        return own if all(test(other) is own for other in self.neighbours) else Verdict.UNDECIDED

    def measure(self, number: Callable[["Projection"], T]) -> T | None:
        return None if self.obstacle else number(self)

    @property
    def margin(self) -> float | None:
        return self.measure(lambda own: own.operator.given.margin)

    @property
    def evidence(self) -> str:
        return self.obstacle or EVIDENCE[self.verdict(given)]

    @property
    def witness(self) -> Vector | None:
        """If TD(0) is unstable, unit weights (d,) along the real part of its least stable mode."""
        if self.verdict(given) is not Verdict.UNSTABLE:
            return None
        weights = (self.operator.row_space @ self.operator.given.slowest_mode).real
        return np.asarray(weights / np.linalg.norm(weights))

    @property
    def deciding_direction(self) -> Complex | None:
        return self.measure(lambda own: own.operator.deciding_direction)

    @property
    def definite(self) -> bool | None:
        answers = {operator.definite for operator in (self.operator, *self.neighbours)}
        return answers.pop() if len(answers) == 1 and not self.obstacle else None

    @property
    def uncovered_share(self) -> float:
        """The chance of an unvisited next pair or, from data, the share of ‖Φ′‖² outside V."""
        if (share := self.source.unvisited_share) is not None:
            return share
        next_gram, row_space = self.svd.next_gram, self.operator.row_space
        if self.rank == self.dimension or not next_gram.trace():
            return 0.0
        outside = np.eye(self.dimension) - row_space @ row_space.T
        return float(np.clip(np.sum((outside @ next_gram) * outside) / next_gram.trace(), 0, 1))

    @property
    def leaves_row_space(self) -> bool:
        """Tell whether some next features may lie outside the row space, beyond rounding."""
        svd = self.svd
        if svd.closed or self.rank == self.dimension:
            return False
        if self.model or svd.next_gram.diagonal()[~svd.live].any():
            return True
        scaled = svd.next_gram[np.ix_(svd.live, svd.live)] / svd.scales / svd.scales[:, None]
        inside = svd.directions[:, : self.rank]
        outside = scaled.trace() - np.sum(inside * (scaled @ inside))
        return bool(outside > (16 * svd.unit + self.cut**2) * scaled.trace())

    def sums_suffice(self) -> bool:
        """Tell whether the answer is safe from the digits that sums lose."""
        if not self.svd.squared:
            return True
        if not self.svd.resolved or self.rank < self.svd.rank(0.0) or self.neighbours:
            return False
        if self.svd.verified and (self.dimension <= FEW_COLUMNS or self.svd.doubtful_nulls):
            return False
        if self.svd.verified and (self.rank_tol or 1.0) < self.svd.singular[-1]:
            return False
        operator = self.operator
        if operator.given.verdict is Verdict.UNDECIDED:
            return False
        # Sparse rows are too costly to make dense for the sake of the other verdicts.
        return bool(self.svd.verified or operator.whitened_error.max() < FINE) or (
            Verdict.UNDECIDED not in (operator.whitened.verdict, operator.contraction)
            and operator.definite is not None
        )

    @cached_property
    def basis(self) -> Matrix:
        """A Ξ-orthonormal basis (n, rank) of the span: ΦM, with its rounding removed by a QR."""
        model = self.modelled
        return weighted_qr(
            model.backup.emphasis, dense(model.features, "this") @ self.operator.transform
        )

    @cached_property
    def relative_error(self) -> float | None:
        """‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ, if there is a model and a fixed point θ*, and Q ≠ 0."""
        if not self.model or self.obstacle:
            return None
        if self.svd.squared:  # then the columns are far from dependent, and θ* is accurate
            theta = self.operator.fixed_point
            return None if theta is None else self.model.relative_error(self.model.features @ theta)
        return self.model.span_error(self.basis)

    @property
    def notes(self) -> list[str]:
        """Warnings on what the rank cut drops or keeps, and on any verdict that depends on it."""
        notes, svd, cut = [], self.svd, self.cut
        single, smallest = rank_cut(float(np.finfo(np.float32).eps)), svd.singular[self.rank - 1]
        if self.rank_tol is None and (half := self._widened_from(smallest)):
            notes.append(
                f"the features look like {half[0]} numbers saved in a wider type, whose rounding "
                f"may count as rank. If they were computed so, set `rank_tol` {half[1]:.0e}."
            )
        elif self.rank_tol is None and smallest < single:
            notes.append(
                f"some columns are dependent to within {smallest:.0e}, and count as distinct. If "
                f"they were computed in float32 or rounded when saved, set `rank_tol` {single:.0e}."
            )
        # Rounding the input explains singular values up to about one unit of its precision.
        dropped = svd.singular[self.rank :] > max(2 * self.precision, svd.resolution)
        if count := int(dropped.sum()) + svd.doubtful_nulls:
            notes.append(
                f"directions under the rank cut of {cut:.0e} are left out of the verdict ({count} "
                f"of them), though they may be real. TD(0) is at least {1 / cut:.0e} times slower "
                "there."
            )
        if self.rank_tol is not None and self.rank_tol < (
            svd.singular[-1] if svd.verified else svd.resolution
        ):
            notes.append(
                f"`rank_tol` was raised to {cut:.1e}, the least that the arithmetic resolves."
            )
        for other in self.neighbours:
            for name, test in TESTS.items():
                if (own := test(self.operator)) not in (test(other), Verdict.UNDECIDED):
                    notes.append(
                        f"the {name} is {own} at rank {self.rank} but {test(other)} at rank "
                        f"{other.rank}, and the input's precision does not settle the rank. Remove "
                        f"the nearly dependent columns, or set `rank_tol` (it is {cut:.0e})."
                    )
                    break
        return notes + [f"no verdict: {self.obstacle}"] * bool(self.obstacle)

    def _widened_from(self, smallest: float) -> tuple[str, float] | None:
        """Return a 16-bit format that the features fit, and its cut, if that may lower the rank."""
        if smallest > NEARBY_CUT * rank_cut(BFLOAT16) or (phi := self.source.sample) is None:
            return None
        half = half_precision(phi[:SAMPLE_ROWS]) if phi.dtype.itemsize > 2 else None
        return half if half and smallest <= NEARBY_CUT * rank_cut(half[1]) else None


def checked_rank_tol(rank_tol: float | None) -> float | None:
    if rank_tol is not None and (isinstance(rank_tol, str) or not 0 < rank_tol < 1):
        raise InputError(f"rank_tol is {rank_tol!r}. It must lie between 0 and 1.")
    return rank_tol
