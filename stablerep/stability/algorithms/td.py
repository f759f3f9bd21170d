"""TD(λ) and its variants: stable for some step exactly when Spec(A) ⊂ ℂ₊ (Proposition 3.1)."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.inertia import Stability, Verdict, judge
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.base import Algorithm, Finding, OneStep, parameter
from stablerep.stability.projection.model import iteration_error, iteration_matrix
from stablerep.stability.projection.operator import ProjectedOperator, given
from stablerep.stability.projection.project import System, narrow, project, project_model
from stablerep.stability.projection.projection import Projection
from stablerep.stability.simulation.batches import Batches
from stablerep.stability.simulation.streams import Traces
from stablerep.stability.simulation.trial import Schedule, Trial, td_update

EXPLODES = "its variance explodes"
CUT = "these data cannot carry its traces"  # they need restarts, which the verdict leaves out


@dataclass(frozen=True)
class TD(Algorithm):
    trace: float = parameter(0.0, lambda trace: 0 <= trace <= 1, "a number λ in [0, 1]")

    name = "td"
    label = "TD({trace:g})"
    scope = "plain SGD on fixed features; not Adam, max-backups or a moving network."
    emphatic: ClassVar[bool] = False
    truncated: ClassVar[bool] = False  # importance ratios are cut at 1

    @property
    def has_memory(self) -> bool:
        """Tell whether an update depends on earlier transitions, so that their order matters."""
        return bool(self.trace) or self.emphatic

    @property
    def batch(self) -> Literal["step", "streams"]:
        return "streams" if self.has_memory else "step"

    @property
    def blocks(self) -> int:
        return 0 if self.has_memory else 1

    def one_step(self, operator: ProjectedOperator) -> OneStep:
        """Aₓ = φ(φ − γφ′)ᵀ."""
        discount, error = operator.discount, operator.given_error
        return OneStep(
            operator,
            operator.matrix(discount),
            error,
            lambda phi, next_phi: [([phi], phi - discount * next_phi)],
        )

    def judge(self, system: System) -> Finding:
        if self.has_memory:
            return self._judge_traces(narrow(system))
        error = system.measure(lambda own: own.relative_error)
        verdict = system.verdict(given)
        return Finding(self.name, verdict, system.evidence, system.margin, error, system.witness)

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        return self._streams.mean_update(trial) if self.has_memory else td_update(trial)

    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        if self.has_memory:
            yield from self._streams.iterates(trial, theta, schedule, rng)
        batches = Batches.of(trial.problem, to_states=True)
        phi, next_phi = batches.features(trial.features)
        differences, rewards = phi - trial.problem.discount * next_phi, batches.table.rewards
        for shares in batches.draws(schedule, rng):
            errors = shares * (rewards - differences @ theta)
            yield (theta := theta + schedule.step_size * (errors @ phi))

    @property
    def _streams(self) -> Traces:
        return Traces(self.trace, self.emphatic, self.truncated)

    def _judge_traces(self, before: Projection) -> Finding:
        source = before.modelled.traced(self.trace, self.emphatic, self.truncated)
        if obstacle := before.obstacle or source.obstacle:
            return Finding(self.name, Verdict.UNDECIDED, obstacle)
        traced, behaviour = narrow(project(source, before.rank_tol)), source.behaviour
        verdict, reason = traced.verdict(given), traced.evidence
        if self.emphatic and not behaviour.steps:  # see `Emphatic`
            verdict, reason = Verdict.STABLE, "emphasis makes A positive definite for any features."
        growth = source.backup.variance_growth
        carried = bool(behaviour.steps) or behaviour.uncut
        if behaviour.steps:
            scope = f"This is for episodes of {behaviour.steps:,} steps, each with fresh traces."
        else:
            scope = "This is for traces that are cleared only where an episode ends by itself"
            scope += "." if carried else ". A run can only have these data if it cuts its traces."
        what = "emphasis" if self.emphatic else "trace"
        variance = f"Each step multiplies the second moment of the {what} by {growth:.4g}"
        variance += f", so {EXPLODES}." if growth >= 1 else ", so its variance is bounded."
        return Finding(
            self.name,
            verdict,
            f"{reason} {scope} {variance}",
            traced.margin,
            traced.relative_error,
            traced.witness if verdict is Verdict.UNSTABLE else None,
            caveat="; ".join([EXPLODES] * (growth >= 1) + [CUT] * (not carried)),
        )


@dataclass(frozen=True)
class Emphatic(TD):
    """Emphatic TD(λ), which reweights the updates (Sutton, Mahmood and White, 2016).

    If traces are never cut, M(I − γλP)⁻¹(I − γP) has no positive entry off its diagonal, its rows
    have non-negative sums, and its columns sum to ξ. So it is positive definite on the visited
    pairs, and any features are stable. Episodes that are cut short break the sums of the columns.
    """

    name = "emphatic"
    label = "Emphatic TD({trace:g})"
    emphatic = True


@dataclass(frozen=True)
class Retrace(TD):
    """Retrace(λ) (Munos et al., 2016), whose shorter traces are bounded and need no coverage."""

    name = "retrace"
    label = "Retrace({trace:g})"
    truncated = True


def nested_stability(
    problem: Problem, features: Matrix, ranks: Iterable[int]
) -> dict[int, Stability]:
    """Judge TD(0) on the first k columns for each k.

    Their A is the leading block of the whole one, so one product serves every k. As with sums of
    data, the product holds half the digits, and what it leaves undecided is projected in full.
    """
    matrix, error = iteration_matrix(problem, features), iteration_error(problem, features)
    found = {k: Stability(Verdict.UNDECIDED, matrix[:k, :k]) for k in ranks}
    if features.dtype == np.float64:  # in a coarser type, the product would take noise for rank
        found = {k: judge(matrix[:k, :k], error[:k, :k]) for k in found}
    for k in [k for k, stability in found.items() if stability.verdict is Verdict.UNDECIDED]:
        with suppress(InputError):  # columns outside the range of float64 stay undecided
            projection = project_model(problem, features[:, :k])
            if projection.verdict(given) is not Verdict.UNDECIDED:
                found[k] = projection.operator.given
    return found
