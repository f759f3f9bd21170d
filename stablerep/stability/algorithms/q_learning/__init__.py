"""Q-learning: unstable with a verified witness, stable with a proof, and otherwise undecided.

Its maximum makes it nonlinear, so it is run one update at a time. With rewards it may have no fixed
point, or many. So it is run without them, as it behaves from a start so far out that they are
negligible, and distances are to θ = 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.seeds import generator
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.base import Algorithm, Finding, Observed
from stablerep.stability.algorithms.q_learning.proofs import prove
from stablerep.stability.algorithms.q_learning.witness import search
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.trial import Outcome, Schedule, Trajectory, Trial, watch

STARTS, UPDATES = 4, 20_000  # each random start is also run negated
# In units of the update's own size. An outcome counts only if both step sizes have it.
STEP_SIZES = 0.6, 0.2
CONVERGED, DIVERGED = 1e-6, 1e12


@dataclass(frozen=True)
class QLearning(Algorithm):
    name = "q-learning"
    label = "Q-learning"
    scope = "expected max-backups on fixed features and fixed data; not a target network or Adam."
    per_action = True

    def judge(self, system: System) -> Finding:
        """The margin is −c, for a witness θ with F(θ) = cθ. The target policy plays no part."""
        projection = narrow(system)
        if proof := prove(choices := projection.source.choices(), projection):
            return Finding(self.name, Verdict.STABLE, f"for every greedy policy, {proof}.")
        ray, growth, tried = search(choices, projection.operator)
        if ray is None:
            grown = int(np.sum(growth > 0))
            observed: Observed = (
                "mixed" if 0 < grown < len(growth) else "grew" if grown else "shrank"
            )
            evidence = (
                f"no proof applies, and no diverging ray was found (greedy policies tried: "
                f"{tried}). Of {len(growth)} expected runs from random starts, "
                f"{len(growth) - grown} shrank and {grown} grew, which is no proof."
            )
            return Finding(self.name, Verdict.UNDECIDED, evidence, observed=observed)
        far = "whatever the rewards" if ray.strict else "with no reward (some greedy actions tie)"
        evidence = (
            f"weights along the witness grow at rate {ray.rate:.6g}, so a start far enough along "
            f"it diverges {far}; a run from zero may still converge."
        )
        return Finding(self.name, Verdict.UNSTABLE, evidence, -ray.rate, None, ray.theta)

    def expected(self, trial: Trial) -> Trajectory:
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
        starts = np.column_stack(
            [drawn, -drawn, *([] if trial.witness is None else [trial.witness])]
        )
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
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        problem = replace(trial.problem, reward=np.zeros(trial.problem.size))
        batches = Batches.of(problem, to_states=True)
        for shares in batches.draws(schedule, rng):
            values = trial.features @ theta
            errors = batches.by_pair(shares * batches.td_errors(values, _best(problem, values)))
            yield (theta := theta + schedule.step_size * (errors @ trial.features))

    def sampled(
        self, trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Trajectory:
        """Start from the witness, if there is one."""
        start = start if trial.witness is None else trial.witness
        return watch(trial, start, 0 * start, self.iterates(trial, start, schedule, rng), schedule)


def _best(problem: Problem, values: Array) -> Array:
    """Return each state's largest value among its available actions, for (n,) or (n, runs)."""
    offered = np.where(problem.available.ravel(), values.T, -np.inf)
    actions = len(problem.actions)
    top: Array = np.maximum.reduce([offered[..., a::actions] for a in range(actions)]).T
    return top
