"""TD(λ) and emphatic TD(λ) in the backward view (Sutton, Mahmood and White, 2016).

With ρ the importance ratio of the step into the current pair, and δ the TD error of the step out:

    F ← γρF + 1,   e ← γλρe + (λ + (1 − λ)F)φ,   θ ← θ + ηδe,

where F stays 1 without emphasis. The verdicts come from the forward view, and share none of this.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.arrays import Indices, Matrix, Sparse, Vector
from stablerep.problems.episodes import ending_chances
from stablerep.problems.matrices import scale_rows
from stablerep.problems.problem import Problem
from stablerep.simulation.trial import Schedule, Trial


def mean_update(trial: Trial, trace: float, emphatic: bool = False) -> tuple[Matrix, Vector]:
    """Return A and b with E[δe] = b − Aθ, from the mean trace at each pair.

    A trace passes only through pairs that the data visit, as it does in a real run.
    """
    problem, features = trial.problem, trial.features
    visited, discount = problem.xi > 0, problem.discount
    seen = replace(problem, transitions=scale_rows(problem.transitions, visited))
    follow_on = seen.solve(problem.xi, discount, transpose=True) if emphatic else problem.xi
    emphasis = visited * (trace * problem.xi + (1 - trace) * follow_on)
    traces = seen.solve(emphasis[:, None] * features, discount * trace, transpose=True)[visited]
    differences = features - discount * problem.step(features)
    return traces.T @ differences[visited], traces.T @ problem.reward[visited]


def iterates(
    trial: Trial,
    theta: Vector,
    schedule: Schedule,
    rng: np.random.Generator,
    trace: float,
    emphatic: bool = False,
) -> Iterator[Vector]:
    """Run `batch` streams of experience, each with its own traces, and average their updates."""
    problem, features, entries = trial.problem, trial.features, schedule.batch * len(theta)
    limits.require("streams × d", entries, limits.TRACE_ENTRIES, "Use a smaller batch.")
    next_features = np.vstack([problem.choices @ features, np.zeros(len(theta))])
    follow_on, eligibility = np.ones(schedule.batch), np.zeros((schedule.batch, len(theta)))
    for pairs, ratios, next_states in streams(problem, schedule.batch, rng):
        if emphatic:
            follow_on = problem.discount * ratios * follow_on + 1
        eligibility *= problem.discount * trace * ratios[:, None]
        eligibility += (trace + (1 - trace) * follow_on)[:, None] * features[pairs]
        targets = problem.reward[pairs] + problem.discount * (next_features @ theta)[next_states]
        errors = targets - (features @ theta)[pairs]
        yield (theta := theta + schedule.step_size / schedule.batch * (errors @ eligibility))


def streams(
    problem: Problem, count: int, rng: np.random.Generator
) -> Iterator[tuple[Indices, Vector, Indices]]:
    """Yield each stream's pair, its ratio ρ (0 after a restart) and its next state (S at an end).

    Streams follow the true moves and the data's own policy μ = ξ(a | s). ξ need not be stationary
    for those, so a stream goes on in a state with a chance c that lets in no more than ξ, and
    otherwise restarts where too little arrives. Then ρ = π/(μc) makes the mean update exact.
    """
    xi, moves = problem.xi.reshape(problem.policy.shape), problem.transitions
    visits, arriving = xi.sum(axis=1), problem.xi @ moves
    staying = np.minimum(visits, arriving)
    going_on = np.append(np.divide(staying, arriving, where=arriving > 0, out=0 * visits), 0.0)
    taken = xi * going_on[:-1, None]
    ratios = np.divide(problem.policy * visits[:, None], taken, where=taken > 0, out=0 * xi)
    move = _Rows.of(scipy.sparse.hstack([moves, ending_chances(moves)[:, None]]))
    act, lacking = _Rows.of(xi), visits - staying
    restart = _Rows.of((lacking if lacking.any() else visits)[None])

    states, continued = rng.choice(len(visits), count, p=visits), np.zeros(count, dtype=bool)
    while True:
        actions = act.draw(states, rng)
        next_states = move.draw(pairs := states * len(problem.actions) + actions, rng)
        yield pairs, continued * ratios[states, actions], next_states
        continued = rng.random(count) < going_on[next_states]
        states = next_states.copy()
        states[~continued] = restart.draw(np.zeros(count - continued.sum(), np.intp), rng)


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
