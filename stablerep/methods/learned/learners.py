"""From a learner to a training run: which data and which targets it may use.

A learner is a recipe, or the user's generator `(data, d, rng)` that yields `(step, features)`.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from numbers import Integral
from pkgutil import resolve_name
from typing import NamedTuple, TypeAlias

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError, MethodError, NoConvergenceError, NotDefinedError
from stablerep.linalg.arrays import Array, Indices, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.methods.learned.recipes import RECIPES, Recipe, targets
from stablerep.methods.learned.replay import Replay
from stablerep.methods.learned.training import Budget, Snapshot, Training
from stablerep.methods.own import shaped
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import draw, experience
from stablerep.stability.projection.project import project_model
from stablerep.usercode import OwnFunction

Learner: TypeAlias = Recipe | OwnFunction

# Built-in learners that are generators, as the user's are. Each is imported when asked for.
FUNCTIONS = {"neighbours": "stablerep.methods.learned.neighbours:neighbours"} | {
    f"net-{loss}": f"stablerep.methods.learned.losses:{loss}"
    for loss in ("fqe", "schur", "krylov", "horizons", "pvn", "bcrl", "ksme", "allo")
}
LEARNERS = [*RECIPES, *FUNCTIONS]

COPIES = 8  # of the parameters in memory, counting Adam's state and the target network
RUNAWAY = 1e30  # features start near 1: above this they diverged, and below 1/this they vanished

MOST_RECORDS = 10_000  # of one seed's features
MOST_ROWS = 50_000_000  # of a log that a learner reads whole


def built_in_learner(name: str) -> Learner:
    try:
        return RECIPES.get(name) or OwnFunction(name, resolve_name(FUNCTIONS[name]))
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise InputError(f"{name} needs PyTorch (the extra `torch`): pip install torch.") from None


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


class Checkpoint(NamedTuple):
    seed: int
    step: int
    features: Matrix  # not finite if training has diverged
    loss: float  # NaN if it is not known


def records(
    problem: Problem, name: str, learner: Learner, budget: Budget, seeds: Sequence[int]
) -> Iterator[Checkpoint]:
    """Train each seed of a recipe or of the user's own learner, and yield its features in turn."""
    if isinstance(learner, OwnFunction):
        for seed in seeds:
            yield from _own_records(problem, learner, budget.d, seed)
    else:
        for found in learn(problem, name, learner, budget, seeds):
            yield from map(Checkpoint, seeds, repeat(found.step), found.features, found.loss)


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
    everything = experience(problem)
    if recipe.log_size is None:
        return everything
    return draw(everything, recipe.log_size, generator(seed, "log"))


def learned_basis(
    problem: Problem, name: str, learner: Learner, budget: Budget, seed: int, on_log: bool
) -> Matrix:
    """Train one seed. Return its last features, orthonormal under ξ or else `on_log`."""
    (last,) = deque(records(problem, name, learner, budget, [seed]), maxlen=1)
    if on_log and problem.log:
        visits = np.bincount(problem.log.pairs, problem.log.counts, problem.size)
        problem = replace(problem, xi=visits / visits.sum())
    if (features := scorable(problem, last.features)) is None:
        raise NoConvergenceError(f"training {name} diverged, or left only zeros.")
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
    """All that a learner sees: the problem's log if it has one, and otherwise draws from ξ.

    `size` is the number of pairs, `discount` is γ, and `policy` is the target π as (S, A).
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self.size, self.discount, self.policy = (
            problem.size,
            problem.discount,
            problem.policy.copy(),
        )
        self._log, self._observations, self._seed = problem.log, problem.observations, seed
        rows, rng = problem.log or experience(problem), generator(seed, "own", "data")
        self._replay = Replay(rows, problem.size, False, rng)
        edges = problem.policy.cumsum(axis=1)
        self._edges = edges / edges[:, -1:]

    @cached_property
    def observations(self) -> Array | None:
        """A row for each state, if the problem has any. Pair i is in state i // A."""
        return None if self._observations is None else self._observations.copy()

    @cached_property
    def log(self) -> Sample | None:
        """Every logged transition, in random order. None unless there is a log of whole rows."""
        if not self._log or (self._log.counts % 1).any():
            return None
        counts, rng = self._log.counts.astype(np.intp), generator(self._seed, "own", "log")
        limits.require("rows of data.log", int(counts.sum()), MOST_ROWS, "Use data.sample.")
        rows = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        return self._with_next_actions(self._log.take(rows), rng)

    def sample(self, count: int) -> Sample:
        """Return this many independent transitions."""
        return self._with_next_actions(self._replay.draw(count), self._replay.rng)

    def _with_next_actions(self, rows: Log, rng: np.random.Generator) -> Sample:
        states, actions = self._edges.shape
        going_on, following = rows.next_states < states, rows.next_states % states
        chosen = (self._edges[following] <= rng.random((len(following), 1))).sum(axis=1)
        return Sample(rows.pairs, rows.rewards, following * actions + chosen, 1.0 * going_on)


def _own_records(problem: Problem, learner: OwnFunction, d: int, seed: int) -> Iterator[Checkpoint]:
    """Yield each step that a learner reports, with a copy of its features (n, d) or narrower."""
    data, last = Data(problem, seed), -1
    try:
        with learner.reported(f"{learner} failed at d = {d}", seed):
            given = learner(data, d, rng=generator(seed, "own", d))
            for count, record in enumerate(given if isinstance(given, Iterator) else ()):
                step, phi = (
                    record if isinstance(record, tuple) and len(record) == 2 else (None, None)
                )
                if not (isinstance(step, Integral) and int(step) > last and count <= MOST_RECORDS):
                    raise InputError(
                        f"it must yield (step, phi) at most {MOST_RECORDS:,} times, with whole "
                        "steps that increase."
                    )
                yield Checkpoint(seed, last := int(step), shaped(phi, problem, d), np.nan)
            if last < 0:
                raise InputError("it yielded nothing. A learner ends with `yield step, phi`.")
    except MethodError as error:
        if vars(data).get("observations", ()) is None:  # it asked for them
            lack = f"{learner} needs observations, and there are none."
            raise NotDefinedError(f"{lack} {error}" if learner.own else lack) from None
        raise
