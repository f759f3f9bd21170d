"""The user's own learner: a generator `(data, d, rng)` that yields `(step, features)`."""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Indices, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.methods.learned.replay import Replay
from stablerep.methods.own import OwnMethod, call, reported_in, shaped
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import experience

MOST_RECORDS = 10_000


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


def own_snapshots(
    problem: Problem, learner: OwnMethod, d: int, seed: int
) -> Iterator[tuple[int, Matrix]]:
    """Yield each step that a learner reports, with a copy of its features (n, d) or narrower."""
    function, last = learner.function("a worker cannot load"), -1
    data = Data(problem, generator(seed, "own", "data"))
    with reported_in(function, f"{learner} failed at d = {d}"):
        records = call(function, data, d, rng=generator(seed, "own", d))
        for count, record in enumerate(records if isinstance(records, Iterator) else ()):
            step, phi = record if isinstance(record, tuple) and len(record) == 2 else (None, None)
            if not (isinstance(step, Integral) and int(step) > last and count <= MOST_RECORDS):
                raise InputError(
                    f"it must yield (step, phi) at most {MOST_RECORDS:,} times, with whole steps "
                    "that increase."
                )
            yield (last := int(step)), shaped(phi, problem, d)
        if last < 0:
            raise InputError("it yielded nothing. A learner ends with `yield step, phi`.")
