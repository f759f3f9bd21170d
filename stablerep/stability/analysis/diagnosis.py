"""Fill each field of a `Check`, from a projected system and an algorithm."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from stablerep.linalg.arrays import Vector
from stablerep.linalg.inertia import Verdict
from stablerep.problems.value import value
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.algorithms.td import TD
from stablerep.stability.analysis.bootstrap import Resampling
from stablerep.stability.analysis.cautions import cautions, driving_pairs, survey_rows
from stablerep.stability.analysis.check import Check
from stablerep.stability.analysis.coverage import cause, unlogged_choices
from stablerep.stability.analysis.discount import critical_discount
from stablerep.stability.analysis.remedies import remedies
from stablerep.stability.projection.operator import contracts, given, whitened
from stablerep.stability.projection.project import System, detached
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.request import Minibatch, why_no_run

PER_ACTION = "only `finding` is about Q-learning. The rest is TD(0) for uniform next actions."


def diagnose(
    system: System,
    algorithm: Algorithm,
    minibatch: Minibatch | None = None,
    resampling: Resampling | None = None,
    remarks: Sequence[str] = (),
    seed: int = 0,
    quiet: bool = False,
) -> Check:
    """Judge projected features. Whatever needs the rows of a batch is done at once."""
    batch, model, verdict = system.source.batch, system.source.model, system.verdict(given)
    if batch and not algorithm.per_action:
        batch.require_one_next_action()
    share, caveats = resampling.stable_share(system) if resampling else (None, [])
    if model and algorithm.per_action:
        caveats += unlogged_choices(model.problem)
    judged, survey = None if algorithm.can_wait else algorithm.judge(system), None
    if batch and (direction := system.deciding_direction) is not None:
        survey = survey_rows(batch, system.source.discount, direction, system.measure(_weights))
    if batch and batch.per_action:
        caveats.append(PER_ACTION)
    if minibatch and (reason := why_no_run(system, algorithm)):
        caveats.append(f"there is no `run`: {reason}")
    batch_size = minibatch.batch_size if minibatch else None
    system = detached(system, keep_transitions=bool(minibatch) and not why_no_run(system, TD()))
    finding = cache(lambda: judged or algorithm.judge(system))

    def drivers() -> tuple[str, ...]:
        if (model := system.source.model) and (direction := system.deciding_direction) is not None:
            return driving_pairs(model, direction)
        return survey.drivers if survey else ()

    operator, nothing = system.operator, np.empty(0, dtype=np.complex128)
    problem = model.behaviour.pairs if model else None
    critical = cache(lambda: system.measure(critical_discount))
    later: dict[str, Callable[[], object]] = {
        "margin": lambda: system.margin,
        "whitened_verdict": lambda: system.verdict(whitened),
        "whitened_margin": lambda: system.measure(lambda own: own.operator.whitened.margin),
        "fqe_verdict": lambda: system.verdict(contracts),
        "positive_definite": lambda: system.definite,
        "cause": lambda: system.measure(cause),
        "uncovered_share": lambda: system.uncovered_share,
        "max_expected_step_size": lambda: system.measure(_step_size),
        "critical_discount": critical,
        "weights": lambda: system.measure(_weights),
        "transform": lambda: operator and operator.transform.copy(),
        "eigenvalues": lambda: operator.given.eigenvalues.copy() if operator else nothing,
        "whitened_eigenvalues": lambda: (
            operator.whitened.eigenvalues.copy() if operator else nothing
        ),
        "relative_td_error": lambda: system.measure(lambda own: own.relative_error),
        "value": lambda: problem and problem.log and value(problem, seed=seed, quiet=quiet),
        "target_discount": lambda: problem and problem.target_discount,
        "diverging_pairs": drivers if verdict is Verdict.UNSTABLE else tuple,
        "notes": lambda: (*remarks, *system.notes, *caveats, *cautions(system, survey)),
        "remedies": lambda: system.measure(lambda own: remedies(own, critical, batch_size)) or (),
        "finding": finding,
        "run": lambda: minibatch and minibatch.run(system, algorithm, finding().verdict),
    }
    known = {"dimension": system.dimension, "rank": system.rank, "discount": system.source.discount}
    return Check.lazy(later, verdict=verdict, stable_share=share, **known)


def _weights(projection: Projection) -> Vector | None:
    return projection.operator.fixed_point


def _step_size(projection: Projection) -> float | None:
    """Return min 2 Re λ / |λ|², below which ρ(I − ηA) < 1 (Proposition 3.1)."""
    values = projection.operator.given.eigenvalues
    if projection.verdict(given) is not Verdict.STABLE or values.real.min() <= 0:
        return None
    return float((2 * values.real / np.abs(values) / np.abs(values)).min())
