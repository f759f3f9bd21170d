"""The answer to "will it diverge?", with its cause, as one record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.stability.algorithms.base import Finding
from stablerep.stability.analysis.coverage import Cause
from stablerep.stability.analysis.remedies import Remedy
from stablerep.stability.runs.run import Run

C = TypeVar("C", bound=type)

NOT_JUDGED = Finding("td", Verdict.UNDECIDED, "this record was not made by `check`.")


def _computed_when_read(record: C) -> C:
    """Let each field that an instance lacks be computed by its function in `_later`, once."""
    for name in (entry.name for entry in fields(record)):
        read = cached_property(partial(lambda name, self: self._later[name](), name))
        read.__set_name__(record, name)
        setattr(record, name, read)
    return record


@_computed_when_read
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
    stable_share: float | None = None  # of bootstrap resamples
    relative_td_error: float | None = None  # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ; needs a model
    diverging_pairs: tuple[str, ...] = ()  # the pairs or rows that feed the divergence most
    notes: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # if TD(0) is unstable; the most useful first
    finding: Finding = NOT_JUDGED  # for the algorithm that was asked about
    run: Run | None = None  # of that algorithm on minibatches, if a batch size was given

    @classmethod
    def lazy(cls, later: Mapping[str, Callable[[], object]], **known: object) -> "Check":
        """Return a check that has some fields, and a function for each of the others."""
        check = cls.__new__(cls)
        vars(check).update(known, _later=later)
        return check

    def __reduce__(self) -> tuple[type["Check"], tuple[Any, ...]]:
        return Check, tuple(getattr(self, entry.name) for entry in fields(self))

    def to_dict(self, without: Sequence[str] = ()) -> dict[str, Any]:
        """Return the findings as plain values for JSON, without the matrices and spectra.

        The keys in `without` are not computed, and are None.
        """
        keys = [*(entry.name for entry in fields(self) if entry.repr), "weights"]
        return {key: None if key in without else _plain(getattr(self, key), key) for key in keys}


def _plain(value: Any, key: str = "") -> object:
    if key == "remedies":
        return list(map(_plain, value))
    if is_dataclass(value):
        return {key: _plain(part) for key, part in vars(value).items()}
    return value.tolist() if isinstance(value, np.ndarray) else value
