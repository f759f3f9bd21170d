"""The `Check` of sparse features past the limit of the decompositions: only what is certified."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stablerep import limits
from stablerep.algorithms import find_algorithm
from stablerep.algorithms.finding import Finding
from stablerep.analysis.cautions import OF_STATES, too_few_rows
from stablerep.analysis.check import Check, diagnose
from stablerep.analysis.drivers import driving_pairs, survey_rows
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.projection.blocks import Blocks
from stablerep.projection.model import unvisited_share
from stablerep.projection.projection import ModelSource, Projection
from stablerep.projection.wide import WideSystem

EVIDENCE = {
    Verdict.STABLE: "A + Aᵀ is positive definite on the row space, by more than its rounding.",
    Verdict.UNSTABLE: "an eigenvalue of A has a negative real part, by more than its rounding.",
    Verdict.UNDECIDED: "A + Aᵀ was not proved definite, and no growing mode was verified.",
}
UNKNOWN = "whitened_margin cause max_expected_step_size critical_discount weights transform"


def diagnose_any_width(
    projected: Projection | WideSystem,
    algorithm: str = "td",
    trace: float = 0.0,
    bootstrap: int = 0,
    seed: int = 0,
    blocks: Blocks | None = None,
    remarks: Sequence[str] = (),
) -> Check:
    """Return the `Check` of features of any width."""
    if isinstance(projected, Projection):
        return diagnose(projected, algorithm, trace, bootstrap, seed, blocks, remarks)
    find_algorithm(algorithm, trace)
    if algorithm != "td" or trace or bootstrap:
        raise InputError(
            f"past {limits.COLUMNS:,} columns only TD(0) is judged, and without the bootstrap. "
            "Leave those out, or use fewer features."
        )
    return _certified(projected, remarks)


def _certified(system: WideSystem, remarks: Sequence[str]) -> Check:
    source, rank = system.source, len(system.row_space.pivots)
    verdict = Verdict.STABLE if system.definite else Verdict.UNDECIDED
    margin, witness, drivers = None, None, tuple[str, ...]()
    if system.growing_mode:
        (value, mode), verdict = system.growing_mode, Verdict.UNSTABLE
        margin, witness = value.real, mode.real / np.linalg.norm(mode.real)
        if isinstance(source, ModelSource):
            drivers = driving_pairs(source, mode)
        elif source.batch:
            drivers = survey_rows(source.batch, system.discount, mode, None).drivers
    evidence = system.obstacle or EVIDENCE[verdict]
    notes = [
        *remarks,
        f"past {limits.COLUMNS:,} columns the verdict comes from certificates, and spectra, the "
        f"fixed point, the critical discount and remedies are not computed. Here, {evidence}",
    ]
    if isinstance(source, ModelSource):
        share, notes = unvisited_share(source.problem), notes + [OF_STATES] * source.of_states
    else:
        share, notes = system.uncovered_share, [*notes, *too_few_rows(source.totals.rows, rank)]
    unknown: dict[str, Any] = dict.fromkeys(UNKNOWN.split()) | {"margin": margin}
    return Check(
        verdict=verdict,
        whitened_verdict=Verdict.STABLE if system.definite else Verdict.UNDECIDED,
        fqe_verdict=Verdict.UNDECIDED,
        positive_definite=None if verdict is Verdict.UNDECIDED else system.definite,
        dimension=len(system.sums.reward),
        rank=rank,
        uncovered_share=share,
        discount=system.discount,
        eigenvalues=np.empty(0, dtype=np.complex128),
        whitened_eigenvalues=np.empty(0, dtype=np.complex128),
        diverging_pairs=drivers,
        notes=tuple(notes),
        finding=Finding("td", verdict, evidence, margin, None, witness),
        **unknown,
    )
