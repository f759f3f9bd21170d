"""The answer to "will it diverge?", with its cause, as one record."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.problems.value import Value
from stablerep.stability.algorithms.base import Finding
from stablerep.stability.analysis.coverage import Cause
from stablerep.stability.analysis.remedies import Remedy
from stablerep.stability.runs.run import Run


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
    target_discount: float | None  # the γ that the default target policy was built for
    transform: Matrix | None = field(repr=False)  # (d, rank): Φ·transform is whitened
    eigenvalues: Complex = field(repr=False)  # of A_Φ, on the row space
    whitened_eigenvalues: Complex = field(repr=False)
    stable_share: float | None  # of bootstrap resamples
    relative_td_error: float | None  # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ; needs a model
    value: Value | None  # of the target policy, for a log
    diverging_pairs: tuple[str, ...]  # the pairs or rows that feed the divergence most
    notes: tuple[str, ...]
    remedies: tuple[Remedy, ...]  # if TD(0) is unstable; the most useful first
    finding: Finding  # for the algorithm that was asked about
    run: Run | None  # of that algorithm on minibatches, if a batch size was given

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
        return {key: None if key in without else _plain(getattr(self, key), key) for key in keys}


def _plain(value: Any, key: str = "") -> object:
    if key == "remedies":
        return list(map(_plain, value))
    if is_dataclass(value):
        return {key: _plain(part) for key, part in vars(value).items()}
    if isinstance(value, float) and np.isinf(value):  # JSON has no infinity
        return None
    return value.tolist() if isinstance(value, np.ndarray) else value
