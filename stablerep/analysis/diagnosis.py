"""The answer to "will TD(0) diverge?", with its cause."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np

from stablerep.analysis.accuracy import fixed_point
from stablerep.analysis.discount import critical_discount
from stablerep.analysis.rowspace import Reduced, Summary
from stablerep.arrays import Complex, Matrix, Vector
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict, judge_contraction
from stablerep.tolerances import rank_cut

Cause = Literal["basis", "coverage", "span"]


@dataclass(frozen=True, eq=False)
class Check:
    """What `check` finds. It is about expected updates on fixed features; see docs/check.md."""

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
    diverging_pairs: tuple[str, ...] = ()  # those that feed the diverging direction most
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain values for JSON, without the matrices and spectra."""
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.repr}
        return plain | {"weights": None if self.weights is None else self.weights.tolist()}


def checked_rank_tol(rank_tol: float | None) -> float | None:
    if rank_tol is not None and not 0 < rank_tol < 1:
        raise InputError(f"rank_tol is {rank_tol}. It must lie between 0 and 1.")
    return rank_tol


def verdicts(
    summary: Summary, discount: float, rank_tol: float | None, fqe: bool = False
) -> tuple[Reduced, list[Verdict], list[str]]:
    """Return the system, its verdicts (as given, whitened and perhaps FQE), and notes.

    A verdict that a nearby rank cut does not share is undecided.
    """
    cut = summary.cut(checked_rank_tol(rank_tol))
    system = summary.reduce(summary.rank(cut), discount)
    found, notes = _verdicts(system, fqe), _rank_notes(summary, cut, rank_tol)
    for rank in sorted(summary.nearby_ranks(cut)):
        others = _verdicts(summary.reduce(rank, discount), fqe)
        for name, own, other in zip(("", "whitened ", "fitted Q "), found, others, strict=False):
            if own is not other and own is not Verdict.UNDECIDED:
                notes.append(
                    f"the {name}verdict is {own} at rank {system.rank} but {other} at rank {rank}, "
                    "and the input's precision does not settle the rank. Remove the nearly "
                    f"dependent columns, or set --rank-tol (it is {cut:.0e})."
                )
                break
        found = [a if a is b else Verdict.UNDECIDED for a, b in zip(found, others, strict=True)]
    return system, found, notes


def diagnose(summary: Summary, discount: float, rank_tol: float | None) -> tuple[Check, Reduced]:
    """Judge summarised features. Coverage is left to the caller, which knows what was visited."""
    system, (verdict, whitened, fqe), notes = verdicts(summary, discount, rank_tol, fqe=True)
    causes: dict[Verdict, Cause] = {Verdict.STABLE: "basis", Verdict.UNSTABLE: "span"}
    values = system.given.eigenvalues
    step = None
    if verdict is Verdict.STABLE and values.real.min() > 0:
        step = float((2 * values.real / np.abs(values) / np.abs(values)).min())
    check = Check(
        verdict,
        system.given.margin,
        whitened,
        system.whitened.margin,
        fqe,
        positive_definite=None
        if system.definite and verdict != Verdict.STABLE
        else system.definite,
        cause=causes.get(whitened) if verdict is Verdict.UNSTABLE else None,
        dimension=len(summary.live),
        rank=system.rank,
        uncovered_share=0.0,
        max_expected_step_size=step,
        critical_discount=critical_discount(system),
        weights=_fixed_point(system),
        discount=discount,
        transform=system.transform,
        eigenvalues=values,
        whitened_eigenvalues=system.whitened.eigenvalues,
        notes=tuple(notes),
    )
    return check, system


def with_coverage(check: Check, share: float, to_blame: bool) -> Check:
    """Record the uncovered share, and make it the cause if the span would otherwise be."""
    cause = "coverage" if check.cause == "span" and to_blame else check.cause
    return replace(check, uncovered_share=share, cause=cause)


def _verdicts(system: Reduced, fqe: bool) -> list[Verdict]:
    found = [system.given.verdict, system.whitened.verdict]
    if fqe and found[1] is Verdict.UNSTABLE:
        found.append(Verdict.UNSTABLE)  # Re λ > 1/γ puts λ outside the disc too
    elif fqe:
        found.append(judge_contraction(system.discount * system.induced, system.error))
    return found


def _fixed_point(system: Reduced) -> Vector | None:
    if system.target is None:
        return None
    theta = fixed_point(system.whitened_matrix(system.discount), system.target)
    if theta is None:
        return None
    return system.row_space @ (system.row_space.T @ (system.transform @ theta))


def _rank_notes(summary: Summary, cut: float, rank_tol: float | None) -> list[str]:
    notes, smallest = [], summary.singular[summary.rank(cut) - 1]
    single = rank_cut(float(np.finfo(np.float32).eps))
    if rank_tol is None and smallest < single:
        notes.append(
            f"some columns are dependent to within {smallest:.0e}, and count as distinct. If they "
            f"were computed in float32 or rounded when saved, set --rank-tol {single:.0e}."
        )
    # Rounding the input explains singular values up to about one unit of its precision.
    left_out = summary.singular[summary.rank(cut) :]
    if count := int(np.sum(left_out > max(2 * summary.precision, summary.resolution))):
        notes.append(
            f"{count} directions under the rank cut of {cut:.0e} are left out of the verdict, "
            f"though they may be real. TD(0) moves {cut**-2:.0e} times more slowly there."
        )
    if rank_tol is not None and rank_tol < summary.resolution:
        notes.append(f"--rank-tol was raised to {cut:.1e}, the least that the arithmetic resolves.")
    return notes
