"""From a learner to a training run: which data and which targets it may use.

A learner is a recipe, or the user's generator `(data, d, rng)` that yields `(step, features)`.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from numbers import Integral
from typing import NamedTuple, TypeAlias

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError, NoConvergenceError, NotDefinedError
from stablerep.linalg.arrays import Indices, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.methods.learned.recipes import Recipe, targets
from stablerep.methods.learned.replay import Replay
from stablerep.methods.learned.training import Budget, Snapshot, Training
from stablerep.methods.own import shaped
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import draw, experience, outcomes
from stablerep.stability.projection.project import project_model
from stablerep.usercode import OwnFunction

Learner: TypeAlias = Recipe | OwnFunction

COPIES = 8  # of the parameters in memory, counting Adam's state and the target network
RUNAWAY = 1e30  # features start near 1: above this they diverged, and below 1/this they vanished

MOST_RECORDS = 10_000  # of one seed's features


def learn(
    problem: Problem, name: str, recipe: Recipe, budget: Budget, seeds: Sequence[int]
) -> Iterator[Snapshot]:
    """Give each seed its data, and train."""
    require_learnable(problem, name, recipe, budget)
    logs = [_log(problem, recipe, seed) for seed in seeds]
    # Seeded by the objective, so that recipes that differ in one setting start from the same draws.
    rngs = [generator(seed, "sgd", recipe.objective) for seed in seeds]
    predicted = targets(problem, recipe, budget.d)
    return Training(logs, problem.size, predicted, recipe, budget, rngs).snapshots()


class Record(NamedTuple):
    seed: int
    step: int
    features: Matrix  # not finite if training has diverged
    loss: float  # NaN if it is not known


def records(
    problem: Problem, name: str, learner: Learner, budget: Budget, seeds: Sequence[int]
) -> Iterator[Record]:
    """Train each seed of a recipe or of the user's own learner, and yield its features in turn."""
    if isinstance(learner, OwnFunction):
        for seed in seeds:
            yield from _own_records(problem, learner, budget.d, seed)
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


class Sample(NamedTuple):
    """Transitions, with one entry of each array for each."""

    pair: Indices
    reward: Vector
    next_pair: Indices  # its action is drawn from π; any valid pair where the episode ended
    continuation: Vector  # 0 where the episode ended, and 1 elsewhere


class Data:
    """All that a learner sees: the problem's log if it has one, and otherwise draws from ξ."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.size, self.discount = problem.size, problem.discount
        self._replay = Replay(problem.log or experience(problem), problem.size, False, rng)
        edges = problem.policy.cumsum(axis=1)
        self._edges = edges / edges[:, -1:]

    def sample(self, count: int) -> Sample:
        """Return this many independent transitions."""
        drawn, (states, actions) = self._replay.draw(count), self._edges.shape
        going_on, following = drawn.next_states < states, drawn.next_states % states
        chosen = (self._edges[following] <= self._replay.rng.random((count, 1))).sum(axis=1)
        return Sample(drawn.pairs, drawn.rewards, following * actions + chosen, 1.0 * going_on)


def _own_records(problem: Problem, learner: OwnFunction, d: int, seed: int) -> Iterator[Record]:
    """Yield each step that a learner reports, with a copy of its features (n, d) or narrower."""
    data, last = Data(problem, generator(seed, "own", "data")), -1
    with learner.reported(f"{learner} failed at d = {d}"):
        given = learner(data, d, rng=generator(seed, "own", d))
        for count, record in enumerate(given if isinstance(given, Iterator) else ()):
            step, phi = record if isinstance(record, tuple) and len(record) == 2 else (None, None)
            if not (isinstance(step, Integral) and int(step) > last and count <= MOST_RECORDS):
                raise InputError(
                    f"it must yield (step, phi) at most {MOST_RECORDS:,} times, with whole steps "
                    "that increase."
                )
            yield Record(seed, last := int(step), shaped(phi, problem, d), np.nan)
        if last < 0:
            raise InputError("it yielded nothing. A learner ends with `yield step, phi`.")
