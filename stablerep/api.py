"""The public library. Everything that is not in `stablerep.__all__` is internal."""

import warnings
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from stablerep.analysis.accuracy import Errors as Errors
from stablerep.analysis.batches import as_batch
from stablerep.analysis.diagnosis import Check as Check
from stablerep.analysis.modelled import check_model
from stablerep.analysis.modelled import errors as errors
from stablerep.analysis.monitor import Monitor as Monitor
from stablerep.analysis.monitor import check_data, checked_discount
from stablerep.analysis.repair import repair_model
from stablerep.analysis.theory import invariance_bounds as invariance_bounds
from stablerep.arrays import Array, Matrix
from stablerep.exceptions import InputError as InputError
from stablerep.exceptions import NoConvergenceError as NoConvergenceError
from stablerep.exceptions import NoRepairError as NoRepairError
from stablerep.exceptions import NotDefinedError, suggest
from stablerep.learning.learners import learned_basis
from stablerep.learning.recipes import RECIPES
from stablerep.learning.training import Budget
from stablerep.linalg.inertia import Verdict as Verdict
from stablerep.problems.problem import Problem as Problem
from stablerep.readers.load import load_problem as load_problem
from stablerep.representations import METHODS, decompose


def features(
    problem: Problem,
    method: str,
    d: int,
    *,
    solver: str = "auto",
    seed: int = 0,
    learned: bool = False,
    steps: int = Budget.steps,
) -> Matrix:
    """Return a method's features as (n, rank), Ξ-orthonormal for every method but `krylov`.

    The rank can fall short of d, and a warning then says why. The names of `sgd` recipes train one
    seed for `steps` steps; for `schur` and `krylov`, which are both, `learned` picks the recipe.
    """
    phi, note = noted_features(problem, method, d, solver, seed, learned, steps)
    if note:
        warnings.warn(note, stacklevel=2)
    return phi


def noted_features(
    problem: Problem, method: str, d: int, solver: str, seed: int, learned: bool, steps: int
) -> tuple[Matrix, str]:
    for name, value, least in (("d", d, 1), ("seed", seed, 0), ("steps", steps, 1)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} is {value!r}. It must be a whole number, at least {least}.")
    known = list(RECIPES) if learned else list(METHODS | RECIPES)
    if method not in known:
        kind = "recipe to learn" if learned else "method"
        raise InputError(f"unknown {kind} '{method}'. {suggest(method, known)}")
    size = min(d, problem.size)
    if learned or method not in METHODS:
        phi = learned_basis(problem, method, RECIPES[method], Budget(size, steps=steps), seed)
        note = "the learned features are dependent on the data" if phi.shape[1] < size else ""
    else:
        basis = decompose(problem, method, size, solver, seed)
        phi, note = np.ascontiguousarray(basis.features[:, : basis.rank(size)]), basis.note(size)
        if not phi.size:
            raise NotDefinedError(f"{method} has no features at d = {d}: {note}.")
    note = "; ".join(filter(None, [f"there are only {size} pairs" if d > size else "", note]))
    return phi, note and f"{method} has rank {phi.shape[1]} at d = {d}: {note}."


def check(
    phi: ArrayLike,
    next_phi: ArrayLike | None = None,
    *,
    problem: Problem | None = None,
    discount: float | None = None,
    reward: ArrayLike | None = None,
    terminated: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    episode: ArrayLike | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    rank_tol: float | None = None,
) -> Check:
    """Will expected TD(0) diverge on these features?

    With a model: `check(phi, problem=problem)`, for `phi` of shape (n, d). A `discount` replaces
    the problem's, and leaves its target policy and rewards as they are.

    From data alone: `check(phi, next_phi, discount=0.99)`, for rows (N, d), with `next_phi` taken
    under the target policy. `reward`, `terminated`, `weight` and `episode` are (N,) and optional.
    """
    rows = {"reward": reward, "terminated": terminated, "weight": weight, "episode": episode}
    if problem is not None:
        if next_phi is not None or bootstrap or any(v is not None for v in rows.values()):
            raise InputError(
                "give either a problem or transitions (next_phi and the rest), not both."
            )
        if discount is not None:
            problem = replace(problem, discount=checked_discount(discount))
        return check_model(problem, phi, rank_tol)
    if next_phi is None or discount is None or isinstance(next_phi, Problem):
        raise InputError("call check(phi, problem=problem), or check(phi, next_phi, discount=γ).")
    batch = as_batch(phi=phi, next_phi=next_phi, **rows)
    return check_data(batch, discount, rank_tol, bootstrap, seed)


def repair(problem: Problem, phi: ArrayLike, *, rank_tol: float | None = None) -> Array:
    """Return stable features (n, k) whose span holds that of `phi`, or raise `NoRepairError`.

    Stable features come back unchanged. Others are whitened and, if that is not enough, extended.
    A column that is zero on every visited pair is dropped, since TD(0) never moves its weight.
    """
    return repair_model(problem, phi, rank_tol).features
