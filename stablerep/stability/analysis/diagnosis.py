"""The answer to "will it diverge?" as one record, filled from a system and an algorithm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from stablerep.exceptions import whole
from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.geometry import norm, spread
from stablerep.linalg.inertia import Verdict
from stablerep.problems.value import Value, logged_value
from stablerep.stability.algorithms.base import Algorithm, Finding
from stablerep.stability.algorithms.td import TD
from stablerep.stability.analysis.bootstrap import RESAMPLES, Blocks, stable_share
from stablerep.stability.analysis.cautions import (
    cautions,
    driving_pairs,
    survey_rows,
    unlogged_choices,
)
from stablerep.stability.analysis.discount import critical_discount
from stablerep.stability.analysis.remedies import Remedy, remedies
from stablerep.stability.analysis.repair import Cause, cause
from stablerep.stability.projection.operator import contracts, given, whitened
from stablerep.stability.projection.project import System, detached
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.run import Minibatch, Run, why_no_run

PER_ACTION = "only `finding` is about Q-learning. The rest is TD(0) for uniform next actions."


@dataclass(frozen=True, eq=False)
class Check:
    """What `check` finds, for fixed features.

    Costly attributes are computed when first read, from copies of what the caller gave. A number
    is None if it does not apply, if missing data leave no verdict, or past 4,096 columns.
    """

    verdict: Verdict  # of TD(0) on the features as given
    margin: float | None  # smallest real part in Spec(A_Φ), on the row space
    whitened_verdict: Verdict  # of the same span, Ξ-orthonormalised
    whitened_margin: float | None
    fqe_verdict: Verdict  # of fitted Q evaluation: ρ(γΠP) < 1
    positive_definite: bool | None  # stable under every reparametrisation (Theorem 4.3)
    cause: Cause | None
    dimension: int
    rank: int
    uncovered_share: float  # of the bootstrap target, left unconstrained by the data
    max_expected_step_size: float | None
    critical_discount: float | None
    weights: Vector | None = field(repr=False)  # the TD fixed point of least norm
    discount: float
    transform: Matrix | None = field(repr=False)  # (d, rank): Φ·transform is whitened
    eigenvalues: Complex = field(repr=False)  # of A_Φ, on the row space
    whitened_eigenvalues: Complex = field(repr=False)
    stable_share: float | None  # of bootstrap resamples
    relative_td_error: float | None  # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ; needs a model
    diverging_pairs: tuple[str, ...]  # the pairs or rows that feed the divergence most
    notes: tuple[str, ...]
    remedies: tuple[Remedy, ...]  # if TD(0) is unstable; the most useful first
    finding: Finding  # for the algorithm that was asked about
    run: Run | None  # of that algorithm on minibatches, if a batch size was given
    value: Value | None  # of the target policy, for a log
    target_discount: float | None  # the γ that the default target policy was built for
    normalised_error: float | None  # ‖Q − Φθ*‖_Ξ over the error of the best constant

    @classmethod
    def lazy(cls, later: Mapping[str, Callable[[], object]], **known: object) -> "Check":
        """Return a check that has some fields, and a function for each of the others."""
        check = cls.__new__(cls)
        vars(check).update(known, _later=later)
        return check

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name: str) -> Any:
            """Compute a field at its first reading. Python calls this only for a missing name."""
            if name not in vars(self).get("_later", ()):
                raise AttributeError(f"'Check' object has no attribute {name!r}")
            return vars(self).setdefault(name, self._later[name]())

    def __dir__(self) -> set[str]:
        return {*super().__dir__(), *(entry.name for entry in fields(self))}

    def __reduce__(self) -> tuple[type["Check"], tuple[Any, ...]]:
        return Check, tuple(getattr(self, entry.name) for entry in fields(self))

    def to_dict(self, without: Sequence[str] = ()) -> dict[str, Any]:
        """Return the findings as plain values for JSON, without the matrices and spectra.

        The keys in `without` are not computed, and are None.
        """
        keys = [*(entry.name for entry in fields(self) if entry.repr), "weights"]
        return {key: None if key in without else plain(getattr(self, key), key) for key in keys}


def plain(value: Any, key: str = "") -> Any:
    """Return a record or a number as JSON can hold it."""
    if key == "remedies":
        return list(map(plain, value))
    if is_dataclass(value):
        return {key: plain(part) for key, part in vars(value).items()}
    if isinstance(value, float) and np.isinf(value):  # JSON has no infinity
        return None
    return value.tolist() if isinstance(value, np.ndarray) else value


def diagnose(
    system: System,
    algorithm: Algorithm,
    minibatch: Minibatch | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    *,
    blocks: Blocks | None = None,
    remarks: Sequence[str] = (),
    quiet: bool = False,
) -> Check:
    """Judge projected features. Whatever needs the rows of a batch is done at once."""
    batch, model, verdict = system.source.batch, system.source.model, system.verdict(given)
    if batch and not algorithm.per_action:
        batch.require_one_next_action()
    bootstrap, seed = whole("bootstrap", bootstrap or 0, 0, RESAMPLES), whole("seed", seed or 0, 0)
    share, caveats = stable_share(system, bootstrap, seed, blocks) if bootstrap else (None, [])
    if model and algorithm.per_action:
        caveats += unlogged_choices(model.problem)
    # Any other algorithm may read the rows or refuse them, so its verdict cannot be put off.
    judged, survey = None if algorithm == TD() else algorithm.judge(system), None
    if batch and (direction := system.deciding_direction) is not None:
        survey = survey_rows(batch, system.source.discount, direction, system.measure(_weights))
    if batch and batch.per_action:
        caveats.append(PER_ACTION)
    if minibatch and (reason := why_no_run(system, algorithm)):
        caveats.append(f"there is no `run`: {reason}")
    batch_size = minibatch.batch_size if minibatch else None
    system = detached(system, keep_transitions=bool(minibatch) and not why_no_run(system, TD()))
    expected = judged.verdict if judged else verdict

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
        "normalised_error": lambda: system.measure(_normalised_error),
        "value": lambda: problem and logged_value(problem, seed, quiet),
        "target_discount": lambda: problem and problem.target_discount,
        "diverging_pairs": drivers if verdict is Verdict.UNSTABLE else tuple,
        "notes": lambda: (*remarks, *system.notes, *caveats, *cautions(system, survey)),
        "remedies": lambda: system.measure(lambda own: remedies(own, critical, batch_size)) or (),
        "finding": lambda: judged or algorithm.judge(system),
        "run": lambda: minibatch and minibatch.run(system, algorithm, expected),
    }
    known = {"dimension": system.dimension, "rank": system.rank, "discount": system.source.discount}
    return Check.lazy(later, verdict=verdict, stable_share=share, **known)


def _weights(projection: Projection) -> Vector | None:
    return projection.operator.fixed_point


def _normalised_error(projection: Projection) -> float | None:
    if (error := projection.relative_error) is None:
        return None
    asked = projection.modelled.asked
    return error * norm(asked.xi, asked.values) / spread(asked.xi, asked.values)


def _step_size(projection: Projection) -> float | None:
    """Return min 2 Re λ / |λ|², below which ρ(I − ηA) < 1 (Proposition 3.1)."""
    values = projection.operator.given.eigenvalues
    if projection.verdict(given) is not Verdict.STABLE or values.real.min() <= 0:
        return None
    return float((2 * values.real / np.abs(values) / np.abs(values)).min())
