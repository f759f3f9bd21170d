"""Features under a problem's own P and ξ, as the source of a projection."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.arrays import (
    Array,
    Features,
    Mask,
    Matrix,
    Vector,
    dense,
    densifiable,
    precision_of,
    require_finite,
    sparse_or_numbers,
)
from stablerep.exceptions import InputError
from stablerep.linalg.geometry import inner, norm
from stablerep.linalg.inertia import fixed_point
from stablerep.problems.batch import SAMPLE_ROWS
from stablerep.problems.chunks import RowTotals
from stablerep.problems.problem import Problem
from stablerep.projection.backup import Backup
from stablerep.projection.moments import GramSums
from stablerep.projection.sparse import SparseSums
from stablerep.projection.svd import FeatureSVD, svd_of_rows
from stablerep.tolerances import rounding

PAIRS_NAMED = 3


@dataclass(frozen=True, eq=False)
class ModelSource:
    backup: Backup
    features: Features  # (n, d), a copy in the dtype that they came in
    of_states: bool = False  # then the problem is the chain of states under the target policy
    obstacle: str = ""  # why no verdict can be given, if none can

    @classmethod
    def of(cls, problem: Problem, phi: ArrayLike) -> "ModelSource":
        """Take features of pairs (n, d), for Q, or of states (S, d), for V."""
        features = fit_rows(problem, phi).copy()
        if features.shape[0] == problem.size:
            return cls(Backup(problem), features)
        # With importance ratios, TD for V is TD on the chain of states, if every ratio exists.
        visits = problem.xi.reshape(problem.policy.shape)
        untaken = (visits == 0) & (problem.policy > 0) & visits.any(axis=1, keepdims=True)
        obstacle = _obstacle(problem, untaken.ravel(), "importance ratios need the data to take")
        chain = Problem(
            problem.chain,
            np.ones((len(visits), 1)),
            problem.choices @ problem.reward,
            visits.sum(axis=1),
            problem.discount,
            problem.states,
            np.arange(1),
            problem.name,
        )
        return cls(Backup(chain), features, True, obstacle)

    def traced(self, trace: float, emphatic: bool) -> "ModelSource":
        """Return the same features for TD(λ), or for emphatic TD(λ)."""
        problem, visited = self.problem, self.problem.xi > 0
        reached = (visited @ problem.transitions @ problem.choices > 0) & ~visited
        what = "emphasis needs" if emphatic else "traces need"
        return replace(
            self,
            backup=Backup(problem, trace, emphatic),
            features=dense(self.features, "a trace") if trace else self.features,
            obstacle=self.obstacle or _obstacle(problem, reached, f"{what} the data to visit"),
        )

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
        """The column norms of the terms of Φ′, to which its rounding is relative."""
        terms = self._root @ self.backup.terms(*self._sides)
        return np.asarray(np.sqrt((terms * terms).sum(axis=0)))

    def is_dense_within(self, columns: int) -> bool:
        return not scipy.sparse.issparse(self.features) and self.features.shape[1] <= columns

    def sums(self) -> GramSums | SparseSums:
        phi, next_phi, reward = (self._root @ part for part in (*self._sides, self.backup.reward))
        size, kind = self.problem.size, SparseSums if scipy.sparse.issparse(phi) else GramSums
        totals = RowTotals(1.0, size, size, precision_of(self.features.dtype))
        return kind.of(phi, next_phi, reward, totals)

    def svd(self) -> FeatureSVD | None:
        """Decompose the rows with every digit, unless they are too many to make dense."""
        if not densifiable(self.features):
            return None
        phi, next_phi = (dense(side, "phi") for side in self._sides)
        backup, precision = self.backup, precision_of(self.features.dtype)
        return svd_of_rows(backup.emphasis, phi, next_phi, backup.reward, len(phi), precision)

    def release(self) -> None:
        """Let go of the two n × d arrays that only projecting reads."""
        vars(self).pop("_sides", None)

    def relative_error(self, estimate: Vector) -> float | None:
        """Return ‖Q − estimate‖_Ξ / ‖Q‖_Ξ, unless Q = 0."""
        xi, values = self.problem.xi, self.problem.values
        return norm(xi, values - estimate) / scale if (scale := norm(xi, values)) else None

    def nested_errors(self, basis: Matrix, ranks: Iterable[int]) -> dict[int, float | None]:
        """Return that error at the fixed point of the first k orthonormal columns, if it exists."""
        backup = self.backup
        induced = inner(backup.emphasis, basis, backup.step(basis))
        matrix = np.eye(len(induced)) - self.discount * induced
        reward = inner(backup.emphasis, basis, backup.reward)
        found = {k: fixed_point(matrix[:k, :k], reward[:k]) for k in ranks}
        return {
            k: None if theta is None else self.relative_error(basis[:, :k] @ theta)
            for k, theta in found.items()
        }

    @cached_property
    def _sides(self) -> tuple[Features, Features]:
        """Φ and Φ′, in float64."""
        features = self.features.astype(np.float64, copy=False)
        return features, self.backup.step(features)

    @property
    def _root(self) -> Features:
        return scipy.sparse.diags_array(np.sqrt(self.backup.emphasis))


def _obstacle(problem: Problem, missing: Mask, needs: str) -> str:
    """Name the pairs without which the formulas would weight updates that no sample makes."""
    if not len(pairs := np.flatnonzero(missing)):
        return ""
    named = "; ".join(problem.describe(int(pair)) for pair in pairs[:PAIRS_NAMED])
    more = f"; and {len(pairs) - PAIRS_NAMED:,} more" if len(pairs) > PAIRS_NAMED else ""
    return f"{needs} whatever the target policy leads to, but there are none on {named}{more}."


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
    """Return features as (n, d) or else (S, d), in their dtype, less the rows of dropped states."""
    features = sparse_or_numbers(phi, "phi")
    given, actions = features.shape, len(problem.actions)
    if features.ndim == 1:
        features = features[:, None]
    elif features.ndim == 3 and given[1] == actions:
        features = features.reshape(given[0] * actions, given[2])
    everywhere = np.ones(len(problem.states), dtype=bool)
    kept = everywhere if problem.kept is None else problem.kept
    # By their number of rows. Where two are as long, the later reading wins.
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
