"""The public library. Everything that is not in `stablerep.__all__` is internal."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Never

import numpy as np
from numpy.typing import ArrayLike

from stablerep.benchmark.entrants import Entrant, given, is_learner
from stablerep.exceptions import Diverging as Diverging
from stablerep.exceptions import InputError as InputError
from stablerep.exceptions import NoConvergenceError as NoConvergenceError
from stablerep.exceptions import NoRepairError as NoRepairError
from stablerep.exceptions import NotDefinedError, suggest, whole
from stablerep.guard.guard import Guard as Guard
from stablerep.guard.guard import Seen as Seen
from stablerep.linalg.arrays import Array, Matrix
from stablerep.linalg.inertia import Verdict as Verdict
from stablerep.methods import METHODS, bases, find_method, method_name
from stablerep.methods.learned.learners import LEARNERS
from stablerep.methods.learned.recipes import Recipe
from stablerep.problems.batch import COLUMNS, Batch, checked_discount
from stablerep.problems.problem import Problem as Problem
from stablerep.problems.tiles import one_hot as one_hot
from stablerep.problems.value import Value as Value
from stablerep.problems.value import value as value
from stablerep.readers.load import load_problem as load_problem
from stablerep.stability.algorithms import find_algorithm
from stablerep.stability.algorithms.base import Finding as Finding
from stablerep.stability.analysis.accuracy import Errors as Errors
from stablerep.stability.analysis.accuracy import span_errors
from stablerep.stability.analysis.diagnosis import Check as Check
from stablerep.stability.analysis.diagnosis import diagnose
from stablerep.stability.analysis.invariance import invariance_bounds as invariance_bounds
from stablerep.stability.analysis.monitor import Monitor as Monitor
from stablerep.stability.analysis.remedies import Remedy as Remedy
from stablerep.stability.analysis.repair import repair_model, stabilising_transform
from stablerep.stability.projection.backup import priorities as priorities
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.project import narrow, project, project_model
from stablerep.stability.projection.projection import Source
from stablerep.stability.runs.run import Minibatch
from stablerep.stability.runs.run import Run as Run
from stablerep.usercode import Function, OwnFunction, describe

if TYPE_CHECKING:
    from stablerep.benchmark.survey import Survey as Survey
    from stablerep.benchmark.survey import survey as survey


def __getattr__(name: str) -> Any:
    """Only a survey needs pandas and Matplotlib, which take a second to import."""
    if name not in ("Survey", "survey"):
        raise AttributeError(f"module 'stablerep' has no attribute {name!r}")
    return getattr(import_module("stablerep.benchmark.survey"), name)


def features(
    problem: Problem,
    method: str | Function,
    d: int,
    *,
    solver: str = "auto",
    seed: int = 0,
    learned: bool = False,
    steps: int | None = None,
    transitions: int | None = None,
    params: Mapping[str, Any] | None = None,
) -> Matrix:
    """Return the features (n, rank) of a method or a learner, with a warning if rank < d.

    `method` is a name, or your own function, which may also be named as `FILE.py:FUNCTION` or
    `MODULE:FUNCTION`. It gets `params` as keywords and, if it has a parameter named `rng`, a NumPy
    generator made from `seed`. A method `(problem, d) -> (n, d) array` comes back as it is, and
    every built-in one but `krylov` Ξ-orthonormal.

    A learner `(data, d)` yields `(step, features)`, and its last are returned orthonormal. It gets
    `steps` if it has them. Where a name is a method too, `learned` picks the recipe.

    With `transitions`, a learner gets a log of that size and a method the model estimated from it,
    just as in a survey of this problem.
    """
    phi, note = noted_features(
        problem, method, d, solver, seed, learned, steps, transitions, params
    )
    if note:
        warnings.warn(note, stacklevel=2)
    return phi


def noted_features(
    problem: Problem,
    method: str | Function,
    d: int,
    solver: str,
    seed: int,
    learned: bool,
    steps: int | None,
    transitions: int | None = None,
    params: Mapping[str, Any] | None = None,
) -> tuple[Matrix, str]:
    d, seed = whole("d", d), whole("seed", seed, 0)
    size, known = min(d, problem.size), problem
    names = [*METHODS, *LEARNERS]
    name = describe(method) if callable(method) else method_name(str(method), names)
    use = OwnFunction.find(method) if callable(method) else find_method(name, known=names)
    if learned and isinstance(use, str) and name not in LEARNERS:
        raise InputError(f"unknown recipe to learn '{name}'. {suggest(name, LEARNERS)}")
    kind = "learner" if learned or is_learner(use) else "method"
    entrant = Entrant.of(name, kind, use, params or {})
    if steps is not None and whole("steps", steps) and entrant.takes_steps:
        entrant = Entrant.of(name, kind, use, {"steps": steps, **entrant.params})
    if transitions is not None:
        count = (
            int(transitions)
            if isinstance(transitions, float) and not transitions % 1
            else transitions
        )
        known, seed = given(problem, whole("transitions", count, 1, 10**15), seed, 0)
    if kind == "learner":
        phi = entrant.trained(known, size, seed, drawn=bool(transitions))
        rank = phi.shape[1]
        note = "the learned features are dependent on the data" if rank < size else ""
    else:
        assert not isinstance(entrant.use, Recipe)
        ((basis, _),) = bases(known, entrant.use, [size], solver, seed)
        phi = np.ascontiguousarray(basis.features[:, : basis.width(size)])
        rank, note = basis.rank(size), basis.note(size)
        if not rank:
            raise NotDefinedError(f"{name} has no features at d = {d}: {note}.")
    note = "; ".join(filter(None, [f"there are only {size} pairs" if d > size else "", note]))
    return problem.by_pair(phi), note and f"{name} has rank {rank} at d = {d}: {note}."


def check(
    phi: ArrayLike,
    next_phi: ArrayLike | None = None,
    *,
    problem: Problem | None = None,
    discount: float | None = None,
    reward: ArrayLike | None = None,
    terminated: ArrayLike | None = None,
    continuation: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    episode: ArrayLike | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    rank_tol: float | None = None,
    algorithm: str = "td",
    trace: float = 0.0,
    batch_size: int | None = None,
    step_size: float | None = None,
    priority: ArrayLike | None = None,
    **parameters: float,
) -> Check:
    """Will TD(0) diverge on these features? Bad input raises `InputError`.

    Features may be SciPy sparse.

    With a model: `check(phi, problem=problem)`, for `phi` of shape (n, d), or (S, d) to predict
    V. A `discount` replaces the problem's, and leaves its target policy and rewards as they are.
    With a `priority` (n,), each pair is replayed in proportion to ξ times that; see `priorities`.
    For a log, the result has the target policy's `value`, whose resamples are drawn by `seed`.

    From data alone: `check(phi, next_phi, discount=0.99)`, for rows (N, d) or (steps, envs, d),
    with `next_phi` taken under the target policy. `reward`, `terminated`, `continuation`, `weight`
    and `episode` have one entry per row, and are optional. Row i bootstraps with discount ·
    continuation[i]. `bootstrap` also judges that many resamples of the episodes, drawn by `seed`.

    Singular values of the unit-norm columns count as zero below `rank_tol`.

    `algorithm` (td, fqe, emphatic, retrace, tdc or q-learning) chooses what `finding` and `run`
    answer for; the other attributes describe TD(0). Its parameters are keywords: `trace` is λ, and
    `step_ratio` is the step of TDC's second weights over that of θ. Traces and emphasis need a
    model. Q-learning from data takes `next_phi` of shape (N, A, d), with a row for each action.

    With a `batch_size`, `run` gives the largest safe step for TD(0) or TDC on such minibatches, an
    advised step, its noise and the updates that it needs. `step_size` asks about that step instead.
    """
    chosen = find_algorithm(algorithm, trace=trace, **parameters)
    minibatch = Minibatch.of(batch_size, step_size)
    rows = dict(zip(COLUMNS, (reward, terminated, continuation, weight, episode), strict=True))
    source = _source(phi, next_phi, problem, discount, priority, **rows)
    return diagnose(project(source, rank_tol), chosen, minibatch, bootstrap, seed)


def stabilise(
    phi: ArrayLike, next_phi: ArrayLike | None = None, *, reduce: bool = False, **keywords: Any
) -> Matrix:
    """Return a transform (d, k) for which TD(0) on `phi @ transform` is stable.

    The keywords are those of `check`, though those of the bootstrap and of `run` change nothing.
    Stable features get the identity, and others are whitened. If that is not enough,
    `NoRepairError` is raised, unless `reduce` allows dropping the unstable directions; a warning
    then says how much was dropped. This promises stability, not accuracy.
    """
    if keywords.pop("algorithm", "td") != "td" or keywords.pop("trace", 0):
        raise InputError("stabilise repairs TD(0) only. Leave out `algorithm` and `trace`.")
    unused = "bootstrap", "seed", "batch_size", "step_size"
    used = {name: own for name, own in keywords.items() if name not in unused}
    rank_tol = used.pop("rank_tol", None)
    projection = narrow(project(_source(phi, next_phi, **used), rank_tol))
    transform = stabilising_transform(projection, reduce)
    if transform.note:
        warnings.warn(transform.note, stacklevel=2)
    return transform.matrix


def repair(
    problem: Problem, phi: ArrayLike, *, rank_tol: float | None = None, **others: Never
) -> Array:
    """Return stable features (n, k) whose span holds that of `phi`, or raise `NoRepairError`.

    Stable features come back unchanged. Others are whitened and, if that is not enough, extended.
    A column that is zero on every visited pair is dropped, since TD(0) never moves its weight.
    """
    if not isinstance(problem, Problem) or others:
        raise InputError(
            "repair takes a Problem, its features and `rank_tol`. From data alone, or to reduce, "
            "call stabilise(phi, next_phi, discount=γ)."
        )
    before = project_model(problem, problem.unambiguous(phi), rank_tol)
    return problem.by_pair(repair_model(before)[1].modelled.features)


def errors(problem: Problem, phi: ArrayLike, *, rank_tol: float | None = None) -> Errors:
    """Return the errors of Appendix C.2 and the ε-invariance of the span of `phi`, (n, d).

    For a log they are errors in its own model, which can be far from the task.
    """
    if not isinstance(problem, Problem):
        raise InputError("call errors(problem, phi), with the Problem first.")
    projection = project_model(problem, problem.unambiguous(phi), rank_tol)
    if projection.obstacle:
        raise NotDefinedError(projection.obstacle)
    return span_errors(projection.modelled.problem, projection.basis)


def _source(
    phi: ArrayLike,
    next_phi: ArrayLike | None,
    problem: Problem | None = None,
    discount: float | None = None,
    priority: ArrayLike | None = None,
    **columns: ArrayLike | None,
) -> Source:
    for name in columns.keys() - COLUMNS:
        raise TypeError(f"unexpected keyword argument '{name}'. {suggest(name, COLUMNS)}")
    if problem is None:
        if next_phi is None or discount is None or isinstance(next_phi, Problem):
            raise InputError("give (phi, problem=problem), or (phi, next_phi, discount=γ).")
        if priority is not None:
            raise InputError("priority is for a problem's pairs. Give rows theirs as `weight`.")
        return DataSource.of(Batch.of(phi=phi, next_phi=next_phi, **columns), discount)
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}. Give it load_problem's result.")
    if any(array is not None for array in (next_phi, *columns.values())):
        raise InputError("give either a problem or transitions (next_phi and the rest), not both.")
    if discount is not None:
        problem = replace(problem, discount=checked_discount(discount))
    return ModelSource.of(problem.snapshot(), problem.unambiguous(phi), priority)
