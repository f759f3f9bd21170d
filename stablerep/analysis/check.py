"""The answer to "will it diverge?", with its cause, as one record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from stablerep.algorithms import find_algorithm, fqe, td
from stablerep.algorithms.finding import Finding
from stablerep.analysis.bootstrap import checked_resamples, stable_share
from stablerep.analysis.cautions import cautions
from stablerep.analysis.coverage import Cause, cause, uncovered_share
from stablerep.analysis.discount import critical_discount
from stablerep.analysis.drivers import driving_pairs, survey_rows
from stablerep.analysis.remedies import Remedy, remedies
from stablerep.arrays import Complex, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.projection.blocks import Blocks
from stablerep.projection.projection import DataSource, Projection

TESTS = {"verdict": td.given, "whitened verdict": td.whitened, "fitted Q verdict": fqe.contracts}


@dataclass(frozen=True, eq=False)
class Check:
    """What `check` finds, for expected updates on fixed features; see docs/check.md.

    Costly attributes are computed when first read, from copies of what the caller gave. Where
    there is no verdict for want of coverage, or past 4,096 columns, the numbers too can be None.
    """

    verdict: Verdict  # of TD(0) on the features as given
    margin: float  # smallest real part in Spec(A_Φ), on the row space
    whitened_verdict: Verdict  # of the same span, Ξ-orthonormalised
    whitened_margin: float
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
    transform: Matrix = field(repr=False)  # (d, rank): Φ·transform is whitened
    eigenvalues: Complex = field(repr=False)  # of A_Φ, on the row space
    whitened_eigenvalues: Complex = field(repr=False)
    stable_share: float | None = None  # of bootstrap resamples
    relative_td_error: float | None = None  # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ; needs a model
    diverging_pairs: tuple[str, ...] = ()  # the pairs or rows that feed the divergence most
    notes: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # if TD(0) is unstable; the most accurate first
    finding: Finding = None  # type: ignore[assignment]  # for the algorithm that was asked about

    def __getattribute__(self, name: str) -> Any:
        # A field may hold a `partial` that computes it. Reading __dict__ (as `vars`, `copy` and
        # `pickle` do) computes them all, so that this stays the plain dataclass that it looks.
        if name == "__dict__":
            return {entry.name: getattr(self, entry.name) for entry in fields(Check)}
        value = object.__getattribute__(self, name)
        if isinstance(value, partial):
            object.__setattr__(self, name, value := value())
        return value

    def __reduce__(self) -> tuple[type["Check"], tuple[Any, ...]]:
        return Check, tuple(vars(self).values())

    def to_dict(self, without: Sequence[str] = ()) -> dict[str, Any]:
        """Return the findings as plain values for JSON, without the matrices and spectra.

        The keys in `without` are not computed, and are None.
        """
        keys = [*(entry.name for entry in fields(self) if entry.repr), "weights"]
        return {key: None if key in without else _plain(getattr(self, key), key) for key in keys}


def diagnose(
    projection: Projection,
    algorithm: str = "td",
    trace: float = 0.0,
    bootstrap: int = 0,
    seed: int = 0,
    blocks: Blocks | None = None,
    remarks: Sequence[str] = (),
) -> Check:
    """Judge projected features. Whatever needs the rows of a batch is done at once."""
    chosen, source = find_algorithm(algorithm, trace), projection.source
    batch = source.batch if isinstance(source, DataSource) else None
    if batch and not chosen.per_action:
        batch.require_one_next_action()
    checked_resamples(bootstrap, seed, projection.dimension)
    finding = cache(lambda: chosen.judge(projection, float(trace)))
    if algorithm != "td" or trace:
        finding()  # it may need the rows, or refuse the source
    operator, verdict = projection.operator, projection.verdict(td.given)
    survey = None
    if batch:
        survey = survey_rows(
            batch, operator.discount, operator.deciding_direction, operator.fixed_point
        )
    share, caveats = None, list[str]()
    if batch and bootstrap:
        empty = Blocks(batch.width, batch.episode is not None, batch.sparse)
        blocks = reduce(Blocks.with_rows, batch.chunks(), empty)
    if blocks and bootstrap:
        share, caveats = stable_share(blocks, projection, bootstrap, seed)
    if batch and batch.per_action:
        caveats.append(
            "only `finding` is about Q-learning. The rest is TD(0) for uniform next actions."
        )
    projection = projection.without_rows()  # so that a result does not keep its batch alive
    unstable, blocked = verdict is Verdict.UNSTABLE, bool(projection.obstacle)
    critical = cache(lambda: None if blocked else critical_discount(projection))

    def drivers() -> tuple[str, ...]:
        if projection.model:
            return driving_pairs(projection.model, operator.deciding_direction)
        return survey.drivers if survey else ()

    later: dict[str, Callable[[], object]] = {
        "margin": lambda: None if blocked else operator.given.margin,
        "whitened_verdict": lambda: projection.verdict(td.whitened),
        "whitened_margin": lambda: None if blocked else operator.whitened.margin,
        "fqe_verdict": lambda: projection.verdict(fqe.contracts),
        "positive_definite": lambda: _definite(projection),
        "cause": lambda: cause(projection),
        "uncovered_share": lambda: uncovered_share(projection),
        "max_expected_step_size": lambda: _step_size(projection),
        "critical_discount": critical,
        "weights": lambda: None if blocked else operator.fixed_point,
        "transform": lambda: operator.transform.copy(),
        "eigenvalues": lambda: operator.given.eigenvalues.copy(),
        "whitened_eigenvalues": lambda: operator.whitened.eigenvalues.copy(),
        "relative_td_error": lambda: projection.relative_error,
        "diverging_pairs": drivers if unstable else tuple,
        "remedies": lambda: remedies(projection, critical()) if unstable else (),
        "notes": lambda: (
            *remarks,
            *projection.rank_notes(TESTS),
            *caveats,
            *cautions(projection, survey),
        ),
        "finding": finding,
    }
    deferred: dict[str, Any] = {name: partial(compute) for name, compute in later.items()}
    return Check(
        verdict=verdict,
        dimension=projection.dimension,
        rank=projection.rank,
        discount=projection.discount,
        stable_share=share,
        **deferred,
    )


def _definite(projection: Projection) -> bool | None:
    if projection.obstacle:
        return None
    answers = {operator.definite for operator in (projection.operator, *projection.neighbours)}
    return answers.pop() if len(answers) == 1 else None


def _step_size(projection: Projection) -> float | None:
    """Return min 2 Re λ / |λ|², below which ρ(I − ηA) < 1 (Proposition 3.1)."""
    values = projection.operator.given.eigenvalues
    if projection.verdict(td.given) is not Verdict.STABLE or values.real.min() <= 0:
        return None
    return float((2 * values.real / np.abs(values) / np.abs(values)).min())


def _plain(value: Any, key: str = "") -> object:
    if key == "remedies":
        return list(map(_plain, value))
    if isinstance(value, Finding | Remedy):
        return {key: _plain(part) for key, part in vars(value).items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
