"""Choose how to reduce a source to the system from which its verdicts are read."""

import copy
from dataclasses import replace
from typing import TypeAlias

from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Features
from stablerep.problems.problem import Problem
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.moments import SparseSums
from stablerep.stability.projection.projection import Projection, Source, checked_rank_tol
from stablerep.stability.projection.svd import FeatureSVD
from stablerep.stability.projection.wide import WideSystem

# The TD(0) system of some features. In both kinds, a number that cannot be computed reliably is
# None, and `measure(number)` is `number(projection)` only if there is a reliable decomposition.
System: TypeAlias = Projection | WideSystem


def project(source: Source, rank_tol: float | None = None) -> System:
    """Project from sums such as ΦᵀΞΦ where they suffice, and otherwise from an SVD of the rows.

    Sums are fast, but they square the condition number and so lose half the digits. Sparse sums
    with more than `limits.COLUMNS` columns get no SVD at all, and give a `WideSystem`.
    """
    checked_rank_tol(rank_tol)

    def projection(svd: FeatureSVD) -> Projection:
        sizes = None if source.next_sizes is None else source.next_sizes[svd.live] / svd.scales
        return Projection(source, replace(svd, closed=source.closed, next_sizes=sizes), rank_tol)

    if source.small and (svd := source.svd()):
        return projection(svd)
    if isinstance(sums := source.sums(), SparseSums) and len(sums.reward) > limits.COLUMNS:
        return WideSystem(source, sums)
    quick = projection(sums.svd())
    if not quick.sums_suffice() and (svd := source.svd()):
        return projection(svd)
    return quick


def detached(system: System, keep_transitions: bool) -> System:
    """Return a copy that shares all that has been computed, but holds none of the caller's rows."""
    twin = copy.copy(system)
    vars(twin)["source"] = system.source.detached(keep_transitions)
    return twin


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
