"""`exact`: stability and error of each method at each d, from the true model (Appendix C.2)."""

from dataclasses import dataclass

import numpy as np

from stablerep.analysis.accuracy import nested_errors
from stablerep.analysis.stability import nested_stability
from stablerep.arrays import Array, Matrix
from stablerep.linalg.geometry import orthonormalise
from stablerep.pipeline.runner import Work
from stablerep.pipeline.saved import columns
from stablerep.pipeline.spec import ExactSpec
from stablerep.pipeline.stage import Context, Failure, attempt
from stablerep.pipeline.store import Result, Row, as_csv, as_npz
from stablerep.pipeline.text import aligned, number, share
from stablerep.problems.problem import Problem
from stablerep.representations import use_sparse
from stablerep.representations.basis import Basis

RAW_COLUMNS = 20  # past about this many, Pⁱr in float64 no longer fixes its own span


@dataclass(frozen=True)
class Scored:
    features: Matrix
    rows: list[Row]
    raw_rows: list[Row]


def compute(problem: Problem, spec: ExactSpec, context: Context) -> Result:
    size = context.cap(problem, "d_max", spec.d_max)
    use_sparse(problem, size, spec.solver)  # refuses what is too large before any work starts
    work = Work(score_methods, (size, spec.solver, spec.seed), spec.methods)
    results = dict(zip(spec.methods, context.runner.run(problem, [work])[0], strict=True))
    scored = context.sift(results)

    rows: list[Row] = []
    for method, result in results.items():
        if isinstance(result, Scored):
            rows += result.rows
        elif result.defined:
            rows += [_empty(method, d, result.reason) for d in range(1, size + 1)]
    files = {
        "exact.csv": as_csv(columns("exact"), rows),
        "exact.raw.csv": as_csv(
            columns("exact.raw"), [r for s in scored.values() for r in s.raw_rows]
        ),
        "exact.npz": as_npz({method: result.features for method, result in scored.items()}),
        "exact.problem.npz": as_npz(_picture(problem)),
    }
    return Result(files, _summary(scored, size))


def score_methods(
    problem: Problem, size: int, solver: str, seed: int, methods: list[str]
) -> list[Scored | Failure]:
    results: list[Scored | Failure] = []
    for method in methods:
        basis = attempt(problem, method, size, solver, seed)
        if isinstance(basis, Failure):
            results.append(basis)
        else:
            rows = score(problem, method, basis, size)
            results.append(Scored(basis.features, rows, _score_raw(problem, method, basis)))
    return results


def score(problem: Problem, method: str, basis: Basis, size: int) -> list[Row]:
    """Return the rows for d = 1 … size. Verdicts are of the features, errors of their span."""
    ranks = sorted({basis.rank(d) for d in range(1, size + 1)} - {0})
    verdicts = nested_stability(problem, basis.features, ranks) if ranks else {}
    errors = nested_errors(problem, basis.columns, ranks) if ranks else {}
    rows = []
    for d in range(1, size + 1):
        row = _empty(method, d, basis.note(d))
        if rank := basis.rank(d):
            row |= {
                "rank": rank,
                "verdict": verdicts[rank].verdict,
                "margin": verdicts[rank].margin,
            }
            row |= vars(errors[rank])
        rows.append(row)
    return rows


def _score_raw(problem: Problem, method: str, basis: Basis) -> list[Row]:
    """Score a raw basis from its own columns, so that "same span, same errors" can be tested."""
    if basis.raw is None:
        return []
    own = orthonormalise(problem.xi, basis.raw[:, :RAW_COLUMNS])
    errors = nested_errors(problem, own, range(1, own.shape[1] + 1)) if own.size else {}
    return [{"method": method, "d": d} | vars(found) for d, found in errors.items()]


def _empty(method: str, d: int, note: str) -> Row:
    return {"method": method, "d": d, "rank": 0, "verdict": "undecided", "note": note}


def _picture(problem: Problem) -> dict[str, Array]:
    """Return what Figure 1 needs, and the labels of the rows of `exact.npz`."""
    arrays = {
        "xi": problem.xi.reshape(problem.policy.shape),
        "states": problem.states,
        "actions": problem.actions,
    }
    if problem.layout:
        arrays |= {"map": np.array(problem.layout.rows), "cells": problem.layout.cells}
    return arrays


def _summary(scored: dict[str, Scored], size: int) -> str:
    table: list[list[object]] = [
        ["method", "stable", "undecided", f"at d = {size}", "policy error", "TD error/‖Q‖"]
    ]
    for method, result in scored.items():
        verdicts, last = [row["verdict"] for row in result.rows], result.rows[-1]
        table.append(
            [
                method,
                f"{verdicts.count('stable')} of {size}",
                verdicts.count("undecided"),
                last["verdict"],
                number(last.get("policy_error"), ".2f"),
                share(last.get("relative_td_error")),
            ]
        )
    return aligned(table)
