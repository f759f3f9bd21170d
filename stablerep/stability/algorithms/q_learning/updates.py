"""Q-learning, one update at a time, since its maximum makes it nonlinear.

With rewards it may have no fixed point, or many. So it is run without them, as it behaves from a
start so far out that they are negligible, and distances are to θ = 0.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.problems.problem import Problem
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.trial import Outcome, Schedule, Trajectory, Trial

STARTS, UPDATES = 4, 20_000  # each random start is also run negated
# In units of the update's own size. An outcome counts only if both step sizes have it.
STEP_SIZES = 0.6, 0.2
CONVERGED, DIVERGED = 1e-6, 1e12


def expected(trial: Trial) -> Trajectory:
    """Run θ ← θ + ηΦᵀΞ(γT max_a Φθ − Φθ) from the witness, if any, and from random starts.

    The curve is that of the smaller step, and of whichever start is furthest out.
    """
    problem, features = trial.problem, trial.features
    weighted = (problem.xi[:, None] * features).T
    gram, pull = weighted @ features, problem.discount * (weighted @ problem.transitions)

    def update(theta: Matrix) -> Matrix:
        change: Matrix = pull @ _best(problem, features @ theta) - gram @ theta
        return change

    def sizes(theta: Matrix) -> Vector:
        return np.sqrt(problem.xi @ (features @ theta) ** 2)

    drawn = generator(0, "q-learning").standard_normal((len(gram), STARTS))
    starts = np.column_stack([drawn, -drawn, *([] if trial.witness is None else [trial.witness])])
    gains = np.linalg.norm(update(starts), axis=0) / np.linalg.norm(starts, axis=0)
    scale, starts = max(float(np.linalg.norm(gram, 2)), gains.max()), starts / sizes(starts)

    def run(step_size: float) -> Trajectory:
        theta, distances = starts, [1.0]
        while len(distances) <= UPDATES and CONVERGED < distances[-1] < DIVERGED:
            theta = theta + step_size * update(theta)
            distances.append(float(sizes(theta).max()))
        outcome = Outcome.CONVERGED if distances[-1] < 1 else Outcome.DIVERGED
        stopped = not CONVERGED < distances[-1] < DIVERGED
        return Trajectory.of(outcome if stopped else Outcome.INCONCLUSIVE, step_size, distances)

    large, small = (step / scale for step in STEP_SIZES)
    found = run(small)
    if found.outcome is Outcome.INCONCLUSIVE or run(large).outcome is found.outcome:
        return found
    return Trajectory(Outcome.INCONCLUSIVE, small, found.updates, found.distances)


def iterates(
    trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
) -> Iterator[Vector]:
    problem = replace(trial.problem, reward=np.zeros(trial.problem.size))
    batches = Batches.of(problem, to_states=True)
    for shares in batches.draws(schedule, rng):
        values = trial.features @ theta
        errors = batches.by_pair(shares * batches.td_errors(values, _best(problem, values)))
        yield (theta := theta + schedule.step_size * (errors @ trial.features))


def _best(problem: Problem, values: Array) -> Array:
    """Return each state's largest value among its available actions, for (n,) or (n, runs)."""
    offered = np.where(problem.available.ravel(), values.T, -np.inf)
    actions = len(problem.actions)
    top: Array = np.maximum.reduce([offered[..., a::actions] for a in range(actions)]).T
    return top
