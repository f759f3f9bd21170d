"""From a recipe to a training run: which data and which targets each objective may use."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

import numpy as np

from stablerep import limits
from stablerep.exceptions import NoConvergenceError, NotDefinedError
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.seeds import generator
from stablerep.methods.learned import objectives
from stablerep.methods.learned.own import own_snapshots
from stablerep.methods.learned.recipes import Recipe
from stablerep.methods.learned.training import Budget, Snapshot, Training
from stablerep.methods.own import OwnMethod
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import draw, outcomes
from stablerep.stability.projection.project import project_model

Learner: TypeAlias = Recipe | OwnMethod

COPIES = 8  # of the parameters in memory, counting Adam's state and the target network
RUNAWAY = 1e30  # features start near 1: above this they diverged, and below 1/this they vanished


def learn(
    problem: Problem, name: str, recipe: Recipe, budget: Budget, seeds: Sequence[int]
) -> Iterator[Snapshot]:
    """Give each seed its data, and train."""
    require_learnable(problem, name, recipe, budget)
    logs = [_log(problem, recipe, seed) for seed in seeds]
    # Seeded by the objective, so that recipes that differ in one setting start from the same draws.
    rngs = [generator(seed, "sgd", recipe.objective) for seed in seeds]
    targets = objectives.targets(problem, recipe, budget.d)
    return Training(logs, problem.size, targets, recipe, budget, rngs).snapshots()


class Record(NamedTuple):
    seed: int
    step: int
    features: Matrix  # not finite if training has diverged
    loss: float  # NaN if it is not known


def records(
    problem: Problem, name: str, learner: Learner, budget: Budget, seeds: Sequence[int]
) -> Iterator[Record]:
    """Train each seed of a recipe or of the user's own learner, and yield its features in turn."""
    if isinstance(learner, OwnMethod):
        for seed in seeds:
            for step, features in own_snapshots(problem, learner, budget.d, seed):
                yield Record(seed, step, features, np.nan)
    else:
        for found in learn(problem, name, learner, budget, seeds):
            yield from map(Record, seeds, repeat(found.step), found.features, found.loss)


def require_learnable(problem: Problem, name: str, recipe: Learner, budget: Budget) -> None:
    limits.require("d", budget.d, limits.COLUMNS, "Lower d.")
    entries = COPIES * (problem.size + budget.d) * budget.d
    limits.require("entries of the network's state", entries, limits.ARRAY_ENTRIES, "Lower d.")
    if isinstance(recipe, Recipe) and recipe.objective != "schur" and not problem.reward.any():
        raise NotDefinedError(f"{name} predicts rewards, but the reward is zero everywhere.")


def _log(problem: Problem, recipe: Recipe, seed: int) -> Log:
    """Return the user's own log if there is one; else ξ itself, or a finite log drawn from it."""
    if problem.log is not None:
        return problem.log
    everything = outcomes(problem)
    if recipe.log_size is None:
        return everything
    return draw(everything, recipe.log_size, generator(seed, "log"))


def learned_basis(problem: Problem, name: str, recipe: Recipe, budget: Budget, seed: int) -> Matrix:
    """Train one seed, and return a Ξ-orthonormal basis of its final features."""
    (last,) = deque(learn(problem, name, recipe, budget, [seed]), maxlen=1)
    if (features := scorable(problem, last.features[0])) is None:
        raise NoConvergenceError(f"training {name} diverged. Try another recipe.")
    return project_model(problem, features).basis


def scorable(problem: Problem, features: Matrix) -> Matrix | None:
    """Return the features with their vanished columns set to zero, or None if training diverged."""
    sizes = np.abs(features[problem.xi > 0]).max(axis=0)
    if not (1 / RUNAWAY < float(sizes.max(initial=0)) < RUNAWAY and np.isfinite(features).all()):
        return None
    return np.where(sizes > 1 / RUNAWAY, features, 0.0)
