"""Choose how to reduce a source to the system from which its verdicts are read."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Complex, Features, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.problems.problem import Problem
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.operator import ProjectedOperator, Test
from stablerep.stability.projection.projection import Projection, Source, checked_rank_tol
from stablerep.stability.projection.sparse import SparseSums
from stablerep.stability.projection.svd import FeatureSVD
from stablerep.stability.projection.wide import WideSystem

T = TypeVar("T")

SUMMED_COLUMNS = 256  # up to here a model's rows get an SVD, which adds little to the total cost


class System(Protocol):
    """The TD(0) system of some features: a `Projection` or, if they are too many, a `WideSystem`.

    A number that cannot be computed reliably is None.
    """

    @property
    def source(self) -> Source: ...
    @property
    def dimension(self) -> int: ...
    @property
    def rank(self) -> int: ...
    @property
    def operator(self) -> ProjectedOperator | None: ...
    @property
    def margin(self) -> float | None: ...
    @property
    def evidence(self) -> str: ...
    @property
    def witness(self) -> Vector | None: ...
    @property
    def deciding_direction(self) -> Complex | None: ...
    @property
    def definite(self) -> bool | None: ...
    @property
    def uncovered_share(self) -> float: ...
    @property
    def notes(self) -> list[str]: ...

    def verdict(self, test: Test) -> Verdict: ...

    def measure(self, number: Callable[[Projection], T]) -> T | None:
        """Return `number(projection)`, or None if there is no reliable decomposition."""


def project(source: Source, rank_tol: float | None = None) -> System:
    """Project from sums such as ΦᵀΞΦ where they suffice, and otherwise from an SVD of the rows.

    Sums are fast, but they square the condition number and so lose half the digits. Sparse sums
    with more than `limits.COLUMNS` columns get no SVD at all, and give a `WideSystem`.
    """
    checked_rank_tol(rank_tol)

    def projection(svd: FeatureSVD) -> Projection:
        sizes = None if source.next_sizes is None else source.next_sizes[svd.live] / svd.scales
        return Projection(source, replace(svd, closed=source.closed, next_sizes=sizes), rank_tol)

    small = isinstance(source, ModelSource) and source.is_dense_within(SUMMED_COLUMNS)
    if small and (svd := source.svd()):
        return projection(svd)
    if isinstance(sums := source.sums(), SparseSums) and len(sums.reward) > limits.COLUMNS:
        return WideSystem(source, sums)
    quick = projection(sums.svd())
    if not quick.sums_suffice() and (svd := source.svd()):
        return projection(svd)
    return quick


def narrow(system: System) -> Projection:
    """Return the system as a `Projection`, or raise `InputError` if it has too many columns."""
    if not isinstance(system, Projection):
        raise InputError(
            f"phi has {system.dimension:,} columns. Past {limits.COLUMNS:,} it can only be "
            "checked, and only for TD(0). Use fewer features."
        )
    return system


def project_model(problem: Problem, phi: ArrayLike, rank_tol: float | None = None) -> Projection:
    """Project features of pairs (n, d), for Q, or of states (S, d), for V."""
    return narrow(project(ModelSource.of(problem, phi), rank_tol))


def reproject(before: Projection, features: Features) -> Projection:
    """Project other features under the same model."""
    return narrow(project(replace(before.modelled, features=features)))
