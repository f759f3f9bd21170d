"""Features under a problem's own P and ξ, as the source of a projection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import (
    Array,
    Features,
    Matrix,
    Vector,
    dense,
    densifiable,
    precision_of,
    require_finite,
    sparse_or_numbers,
)
from stablerep.linalg.geometry import inner, norm
from stablerep.linalg.inertia import fixed_point
from stablerep.linalg.tolerances import rounding
from stablerep.problems.batch import SAMPLE_ROWS, RowTotals
from stablerep.problems.problem import Problem
from stablerep.stability.projection.backup import Backup, Behaviour, prioritised
from stablerep.stability.projection.choices import Choices, model_choices
from stablerep.stability.projection.moments import GramSums, SparseSums
from stablerep.stability.projection.svd import FeatureSVD, svd_of_rows
from stablerep.stability.projection.transitions import Transitions, model_transitions

SUMMED_COLUMNS = 256  # up to here a model's rows get an SVD, which adds little to the total cost
OPEN_SHARE = 0.1  # of ‖Q‖. If unlogged pairs can move Q by more, an error against it means little.


@dataclass(frozen=True, eq=False)
class ModelSource:
    backup: Backup
    features: Features  # (n, d) or (S, d): a copy, in the caller's dtype
    asked: Problem  # the original problem, whose Q and ξ measure errors even under priorities

    batch = None  # only a `DataSource` has rows

    @classmethod
    def of(
        cls, problem: Problem, phi: ArrayLike, priority: ArrayLike | None = None
    ) -> "ModelSource":
        """Take features of pairs (n, d), for Q, or of states (S, d), for V.

        With importance ratios, TD for V is TD on the chain of states under the target policy.
        """
        features = fit_rows(problem, phi).copy()
        behaviour = Behaviour(problem, of_states=features.shape[0] != problem.size)
        source = cls(Backup(behaviour), features, behaviour.problem)
        return source if priority is None else source.replayed(priority)

    def replayed(self, priority: ArrayLike) -> "ModelSource":
        """Return the same features, with each pair drawn in proportion to ξ times its priority."""
        behaviour = replace(self.behaviour, pairs=prioritised(self.behaviour.pairs, priority))
        return replace(self, backup=Backup(behaviour))

    def traced(self, trace: float, emphatic: bool, truncated: bool) -> "ModelSource":
        """Return the same features under traces or emphasis."""
        features = dense(self.features, "a trace") if trace else self.features
        backup = Backup(self.behaviour, trace, emphatic, truncated)
        return replace(self, backup=backup, features=features)

    @property
    def model(self) -> "ModelSource":
        return self

    @property
    def behaviour(self) -> Behaviour:
        return self.backup.behaviour

    @cached_property
    def obstacle(self) -> str:
        return self.backup.obstacle

    @property
    def problem(self) -> Problem:
        return self.backup.problem

    @property
    def sample(self) -> Array:
        """Some rows of the features, from those that have data."""
        return dense(self.features[np.flatnonzero(self.problem.xi)[:SAMPLE_ROWS]], "phi")

    @property
    def discount(self) -> float:
        return self.problem.discount

    @cached_property
    def unvisited_share(self) -> float:
        """The chance that the next pair is one that the data never visit."""
        return float(self.problem.xi @ self.problem.step(np.where(self.problem.xi > 0, 0.0, 1.0)))

    @property
    def closed(self) -> bool:
        return not self.unvisited_share

    @cached_property
    def next_sizes(self) -> Vector:
        """The column norms (d,) of the magnitudes that bound the rounding in Φ′."""
        terms = self._root @ self.backup.terms(*self._sides)
        return np.asarray(np.sqrt((terms * terms).sum(axis=0)))

    @property
    def small(self) -> bool:
        return not scipy.sparse.issparse(self.features) and self.features.shape[1] <= SUMMED_COLUMNS

    def sums(self) -> GramSums | SparseSums:
        phi, next_phi, reward = (self._root @ part for part in (*self._sides, self.backup.reward))
        size, kind = self.problem.size, SparseSums if scipy.sparse.issparse(phi) else GramSums
        totals = RowTotals(1.0, size, size, precision_of(self.features.dtype))
        return kind.of(phi, next_phi, reward, totals)

    def svd(self) -> FeatureSVD | None:
        """Decompose the rows in full precision, unless they are too many to make dense."""
        if not densifiable(self.features):
            return None
        phi, next_phi = (dense(side, "phi") for side in self._sides)
        backup, precision = self.backup, precision_of(self.features.dtype)
        return svd_of_rows(backup.emphasis, phi, next_phi, backup.reward, len(phi), precision)

    @property
    def transition_entries(self) -> int:
        """About how many numbers it takes to hold the features of every transition."""
        moves = self.behaviour.pairs.transitions
        return int((moves.nnz + moves.shape[0]) * self.features.size // self.features.shape[0])

    def transitions(self) -> Iterator[Transitions]:
        return model_transitions(self.behaviour, self.features)

    def choices(self) -> Choices:
        if self.behaviour.of_states:
            raise InputError("Q-learning needs one row of features per pair, not per state.")
        return model_choices(self.problem, self.features)

    def detached(self, keep_transitions: bool) -> "ModelSource":
        """Return this source without the cached n × d arrays, which only `project` needs."""
        return replace(self)

    def relative_error(self, estimate: Vector) -> float | None:
        """Return ‖Q − estimate‖_Ξ / ‖Q‖_Ξ, unless Q = 0 or a log leaves Q too open to compare."""
        xi, values = self.asked.xi, self.asked.values
        scale, shift = norm(xi, values), np.where(xi > 0, self.behaviour.unlogged_shift, 0.0)
        known = scale and norm(xi, shift) <= OPEN_SHARE * scale
        return norm(xi, values - estimate) / scale if known else None

    def span_error(self, basis: Matrix) -> float | None:
        """Return that error at the fixed point of orthonormal columns, if it exists."""
        backup = self.backup
        induced = inner(backup.emphasis, basis, backup.step(basis))
        matrix = np.eye(len(induced)) - self.discount * induced
        theta = fixed_point(matrix, inner(backup.emphasis, basis, backup.reward))
        return None if theta is None else self.relative_error(basis @ theta)

    @cached_property
    def _sides(self) -> tuple[Features, Features]:
        """Φ and Φ′, in float64."""
        features = self.features.astype(np.float64, copy=False)
        return features, self.backup.step(features)

    @property
    def _root(self) -> Features:
        return scipy.sparse.diags_array(np.sqrt(self.backup.emphasis))


def iteration_matrix(problem: Problem, features: Matrix) -> Matrix:
    """Return A = Φᵀ Ξ (I − γP) Φ (Section 3.1), of shape (d, d) for features (n, d)."""
    differences = problem.step(features)
    differences *= -problem.discount
    differences += features
    differences *= problem.xi[:, None]
    return features.T @ differences


def iteration_error(problem: Problem, features: Matrix) -> Matrix:
    """Bound the rounding in each entry of A, by u · |Φ|ᵀ Ξ (I + γP) |Φ|."""
    sizes = np.abs(features)
    terms = problem.step(sizes)
    terms *= problem.discount
    terms += sizes
    return rounding(problem.size) * inner(problem.xi, sizes, terms)


def fit_rows(problem: Problem, phi: ArrayLike) -> Features:
    """Return features as (n, d) or (S, d), in their dtype, without the rows of dropped states."""
    features = sparse_or_numbers(phi, "phi")
    given, actions = features.shape, len(problem.actions)
    if features.ndim == 1:
        features = features[:, None]
    elif features.ndim == 3 and given[1] == actions:
        features = features.reshape(given[0] * actions, given[2])
    everywhere = np.ones(len(problem.states), dtype=bool)
    kept = everywhere if problem.kept is None else problem.kept
    # For each number of rows that is allowed, the rows to keep. In a tie, the later entry wins.
    readings = {len(kept): kept, len(everywhere): everywhere} if len(given) < 3 else {}
    readings |= {len(k) * actions: np.repeat(k, actions) for k in (kept, everywhere)}
    transposed = len(given) == 2 and given[1] == problem.size != given[0]
    # Features of states have rank S at most, so n columns of them are a mistake.
    mistaken = transposed and given[0] != len(kept) * actions
    if features.ndim != 2 or features.shape[0] not in readings or 0 in given or mistaken:
        hint = " It looks transposed." if transposed else ""
        raise InputError(
            f"phi has shape {given}, but {problem.name} has {problem.size:,} pairs "
            f"({len(problem.states):,} states × {actions} actions). Give it one row per pair, in "
            f"the order s·A + a, or one per state, and at least one column.{hint}"
        )
    if not (rows := readings[features.shape[0]]).all():
        features = features[rows]
    limits.require_columns(features.shape[1], scipy.sparse.issparse(features))
    unavailable = ~problem.available.ravel()
    if isinstance(features, np.ndarray) and len(features) == problem.size and unavailable.any():
        features = features.copy()
        features[unavailable[:, None] & ~np.isfinite(features)] = 0  # nothing reads these rows
    require_finite(features, "phi")
    return features
