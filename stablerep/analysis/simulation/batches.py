"""TD(0) and fitted Q on fresh batches of (s, a, r, s′, a′).

A batch is drawn as counts of the distinct transitions, so its size costs nothing.
"""

from collections.abc import Callable, Iterator

import numpy as np

from stablerep.analysis.simulation.run import Run, Schedule, Trial, watch
from stablerep.arrays import Array, Vector
from stablerep.linalg.geometry import inner
from stablerep.problems.sampling import outcomes
from stablerep.projection.model import iteration_matrix

# From each pair's share of a batch, and its share of the batch's TD errors, to a change of θ.
Change = Callable[[Array, Array], Array]


def sampled_td(trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator) -> Run:
    def change(_: Vector, errors: Vector) -> Vector:
        return schedule.step_size * (errors @ trial.features)

    return _run(trial, start, schedule, rng, change)


def sampled_fits(trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator) -> Run:
    """Each update is a whole least-squares fit. What a batch leaves open keeps its value."""

    def change(shares: Vector, errors: Vector) -> Array:
        root = np.sqrt(shares[seen := shares > 0])
        return np.linalg.lstsq(root[:, None] * trial.features[seen], errors[seen] / root)[0]

    return _run(trial, start, schedule._replace(step_size=1.0), rng, change)


def _run(
    trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator, change: Change
) -> Run:
    problem, features = trial.problem, trial.features
    table = outcomes(problem, problem.transitions @ problem.choices)
    padded = np.vstack([features, np.zeros(features.shape[1])])  # the value after an episode ends

    def iterates(theta: Vector) -> Iterator[Vector]:
        while True:
            values = padded @ theta
            targets = table.rewards + problem.discount * values[table.next_states]
            shares = rng.multinomial(schedule.batch, table.counts) / schedule.batch
            parts = shares, shares * (targets - values[table.pairs])
            by_pair = (np.bincount(table.pairs, part, problem.size) for part in parts)
            yield (theta := theta + change(*by_pair))

    system = iteration_matrix(problem, features), inner(problem.xi, features, problem.reward)
    return watch(trial, start, np.linalg.lstsq(*system)[0], iterates(start), schedule)
