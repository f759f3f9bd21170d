"""TDC (Sutton et al., 2009): TD(0) with a correction that a second set of weights h estimates.

    θ ← θ + η(δφ − γφ′φᵀh),    h ← h + κη(δ − φᵀh)φ

So z = (θ, h) has the mean matrix [[A, C − Aᵀ], [κA, κC]], for C = ΦᵀΞΦ, and TD(0)'s fixed point. An
eigenvalue μ of it solves μ² − μ·hᴴ(A + κC)h + κ‖Aᵀh‖² = 0 for some unit h. The two roots have a
positive product, so both lie in ℂ₊ if A is nonsingular and A + κC is positive definite.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from stablerep.linalg.arrays import Features, Matrix, Vector
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Stability, Verdict, dominates, judge
from stablerep.linalg.tolerances import rounding
from stablerep.stability.algorithms.base import Algorithm, Finding, OneStep, parameter
from stablerep.stability.projection.operator import ProjectedOperator
from stablerep.stability.projection.project import System, narrow
from stablerep.stability.projection.projection import EVIDENCE
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.trial import Schedule, Trial, td_update

LEAVES = (
    "the next features leave the row space of the visited ones, and TDC's correction follows them "
    "to weights that no data constrain."
)


@dataclass(frozen=True)
class TDC(Algorithm):
    step_ratio: float = parameter(1.0, lambda k: 1e-9 <= k <= 1e9, "a positive number, 1e-9 to 1e9")

    name = "tdc"
    label = "TDC({step_ratio:g})"
    scope = "both sets of weights on fixed features; not Adam, max-backups or a moving network."

    @property
    def blocks(self) -> int:
        return 2

    def judge(self, system: System) -> Finding:
        projection = narrow(system)
        if obstacle := projection.obstacle or (LEAVES if projection.leaves_row_space else ""):
            return Finding(self.name, Verdict.UNDECIDED, obstacle)
        operator, witness = projection.operator, None
        found = self._stability(operator)
        verdict = projection.verdict(
            lambda own: (found if own is operator else self._stability(own)).verdict
        )
        if verdict is Verdict.UNSTABLE:
            witness = (operator.row_space @ found.slowest_mode[: operator.rank]).real
            witness /= np.linalg.norm(witness)
        evidence = EVIDENCE[verdict].replace("of A", "of the mean update of (θ, h)")
        return Finding(
            self.name, verdict, evidence, found.margin, projection.relative_error, witness
        )

    def surely_stable(self, operator: ProjectedOperator) -> bool:
        """Prove the condition above, which needs no eigenvalue of the larger matrix."""
        matrix, error = operator.whitened_matrix, operator.whitened_error
        if not dominates(matrix + self.step_ratio * np.eye(operator.rank), 2 * error):
            return False
        singular = scipy.linalg.svdvals(matrix)
        return bool(singular[-1] > np.linalg.norm(error) + rounding(len(matrix)) * singular[0])

    def one_step(self, operator: ProjectedOperator) -> OneStep:
        ratio, discount, error = self.step_ratio, operator.discount, operator.given_error
        matrix, gram = operator.matrix(discount), operator.matrix(0.0)
        correction = discount * operator.unwhitened(operator.induced).T

        def terms(phi: Features, next_phi: Features) -> list[tuple[list[Features], Features]]:
            return [
                ([phi, ratio * phi], phi - discount * next_phi),
                ([discount * next_phi, ratio * phi], phi),
            ]

        whole = np.block([[matrix, correction], [ratio * matrix, ratio * gram]])
        errors = np.block([[error, error.T], [ratio * error, ratio * error]])
        return OneStep(operator, whole, errors, terms)

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        (matrix, vector), ratio = td_update(trial), self.step_ratio
        gram = inner(trial.problem.xi, trial.features, trial.features)
        whole = np.block([[matrix, gram - matrix.T], [ratio * matrix, ratio * gram]])
        return whole, np.concatenate([vector, ratio * vector])

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        batches, helper = Batches.of(trial.problem, to_states=True), np.zeros(len(theta))
        phi, next_phi = batches.features(trial.features)
        next_phi *= trial.problem.discount
        for shares in batches.draws(schedule, rng):
            shares *= schedule.step_size
            errors = shares * (batches.table.rewards + next_phi @ theta - phi @ theta)
            guesses = shares * (phi @ helper)
            helper += self.step_ratio * ((errors - guesses) @ phi)
            yield (theta := theta + errors @ phi - guesses @ next_phi)

    def _stability(self, operator: ProjectedOperator) -> Stability:
        step = self.one_step(operator)
        if self.surely_stable(operator):
            return Stability(Verdict.STABLE, step.matrix)
        return judge(step.matrix, step.error)
