"""Traces and emphasis in the backward view (Sutton, Mahmood and White, 2016).

With ρ the importance ratio of the step into the current pair, and δ the TD error of the step out:

    F ← γρF + 1,   e ← γλρe + (λ + (1 − λ)F)φ,   θ ← θ + ηδe,

where F stays 1 without emphasis, and ρ is 0 at the start of an episode. The verdicts come from the
forward view and use none of this code, so these runs are an independent test of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.linalg.arrays import Indices, Matrix, Sparse, Vector
from stablerep.problems.planning import ending_chances
from stablerep.problems.problem import Problem
from stablerep.stability.simulation.trial import Schedule, Trial


@dataclass(frozen=True)
class Traces:
    trace: float
    emphatic: bool = False
    truncated: bool = False  # ρ is at most 1

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        """Return A and b with E[δe] = b − Aθ, from the mean trace at each pair."""
        problem, features = trial.problem, trial.features
        # A trace passes only through pairs that the data visit, as it does in a real run.
        chances = self._ratios(problem) * problem.behaviour
        carrier = replace(problem, policy=chances, discount=0.0)
        mean = self._on_episodes if problem.horizon else self._never_cut
        traces = mean(problem, carrier, features)
        differences = features - problem.discount * problem.step(features)
        return traces.T @ differences, traces.T @ problem.reward

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        """Run `batch` streams of experience, each with its own traces, and average the updates."""
        problem, features, entries = trial.problem, trial.features, schedule.batch * len(theta)
        limits.require("streams × d", entries, limits.TRACE_ENTRIES, "Use a smaller batch.")
        next_features = np.vstack([problem.choices @ features, np.zeros(len(theta))])
        follow_on, eligibility = np.ones(schedule.batch), np.zeros((schedule.batch, len(theta)))
        ratios = problem.discount * self._ratios(problem).ravel()
        for pairs, carried, next_states in streams(problem, schedule.batch, rng):
            decay = carried * ratios[pairs]
            follow_on = decay * follow_on + 1
            eligibility *= self.trace * decay[:, None]
            eligibility += self._emphasis(1.0, follow_on)[:, None] * features[pairs]
            targets = problem.discount * (next_features @ theta)[next_states]
            errors = targets + (problem.reward - features @ theta)[pairs]
            yield (theta := theta + schedule.step_size / schedule.batch * (errors @ eligibility))

    def _ratios(self, problem: Problem) -> Matrix:
        visited = (problem.xi > 0).reshape(problem.policy.shape)
        ratios = np.divide(problem.policy, problem.behaviour, out=0.0 * visited, where=visited)
        return np.asarray(np.minimum(ratios, 1.0) if self.truncated else ratios)

    def _emphasis(self, visits: Vector | float, follow_on: Vector) -> Vector:
        share = 1 - self.trace if self.emphatic else 0.0
        return (1 - share) * visits + share * follow_on

    def _never_cut(self, problem: Problem, carrier: Problem, features: Matrix) -> Matrix:
        follow_on = carrier.solve(problem.xi, problem.discount, transpose=True)
        added = self._emphasis(problem.xi, follow_on)[:, None] * features
        return carrier.solve(added, problem.discount * self.trace, transpose=True)

    def _on_episodes(self, problem: Problem, carrier: Problem, features: Matrix) -> Matrix:
        """Follow the mean trace through the steps of one episode, and average it over them."""
        onward, behaviour = problem.discount * carrier.P.T.tocsr(), problem.behaviour
        arriving, states = problem.transitions.T.tocsr(), _starts(problem)
        follow_on, traces, total, steps = 0 * problem.xi, 0 * features, 0 * features, 0.0
        for _ in range(problem.horizon or 0):
            visits = (states[:, None] * behaviour).ravel()
            follow_on = visits + onward @ follow_on
            traces = self.trace * (onward @ traces)
            traces += self._emphasis(visits, follow_on)[:, None] * features
            total, steps, states = total + traces, steps + visits.sum(), arriving @ visits
        return total / steps


def streams(
    problem: Problem, count: int, rng: np.random.Generator
) -> Iterator[tuple[Indices, Vector, Indices]]:
    """Yield each stream's pair, the factor on its ratio, and its next state (S at an end).

    Streams run the problem's own episodes, one after another, and the factor is 0 at each start.

    If the episodes are not known, ξ need not be stationary under the transitions and μ. A stream
    that enters a state then continues with the largest probability c that keeps the visits within
    ξ. Otherwise it restarts in a state that has fewer arrivals than ξ asks for. The factor 1/c
    makes the mean update that of traces that are never cut.
    """
    moves, actions = problem.transitions, len(problem.actions)
    first = restarts = _starts(problem)
    going_on = np.ones(len(first))
    if not problem.horizon:
        first, arriving = problem.xi.reshape(-1, actions).sum(axis=1), problem.xi @ moves
        staying = np.minimum(first, arriving)
        going_on = np.divide(staying, arriving, where=arriving > 0, out=0 * first)
        restarts = first - staying if (first > staying).any() else first
    move = _Rows.of(scipy.sparse.hstack([moves, ending_chances(moves)[:, None]]))
    act, restart = _Rows.of(problem.behaviour), _Rows.of(restarts[None])
    going_on, ages = np.append(going_on, 0.0), np.zeros(count, dtype=int)

    states = rng.choice(len(first), count, p=first)
    while True:
        next_states = move.draw(pairs := states * actions + act.draw(states, rng), rng)
        factors = np.divide(1.0, going_on[states], out=np.zeros(count), where=ages > 0)
        yield pairs, factors, next_states
        ages += 1
        ended = (rng.random(count) >= going_on[next_states]) | (ages == problem.horizon)
        states, ages[ended] = next_states.copy(), 0
        states[ended] = restart.draw(np.zeros(ended.sum(), np.intp), rng)


def _starts(problem: Problem) -> Vector:
    count = len(problem.states)
    return np.full(count, 1 / count) if problem.start is None else problem.start


@dataclass(frozen=True, eq=False)
class _Rows:
    """Draws a column from each of some rows of a matrix, in proportion to its entries."""

    matrix: Sparse
    edges: Vector  # the running sum of all entries, once each row sums to one

    @classmethod
    def of(cls, entries: Matrix | Sparse) -> "_Rows":
        matrix = scipy.sparse.csr_array(entries)
        matrix.eliminate_zeros()
        shares = matrix.data / np.repeat(matrix.sum(axis=1), np.diff(matrix.indptr))
        return cls(matrix, np.append(0.0, shares.cumsum()))

    def draw(self, rows: Indices, rng: np.random.Generator) -> Indices:
        first, end = self.matrix.indptr[rows], self.matrix.indptr[rows + 1]
        found = self.edges.searchsorted(self.edges[first] + rng.random(len(rows)), side="right")
        columns: Indices = self.matrix.indices[np.minimum(found, end) - 1].astype(np.intp)
        return columns
