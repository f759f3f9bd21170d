"""Decompose with each method, and score its bases of every size."""

from typing import NamedTuple

import numpy as np

from stablerep.algorithms.td import nested_stability
from stablerep.analysis.accuracy import nested_errors
from stablerep.arrays import Array, Matrix
from stablerep.exceptions import NoConvergenceError
from stablerep.linalg.geometry import orthonormalise
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.runner import Failure, Runner, Work, attempt
from stablerep.pipeline.spec import MethodsSpec, Positive, Seed
from stablerep.pipeline.stage import Result
from stablerep.pipeline.text import aligned, number, share
from stablerep.problems.problem import Problem
from stablerep.representations import decompose, use_sparse
from stablerep.representations.basis import Basis

RAW_COLUMNS = 20  # past about this many, Pⁱr in float64 no longer fixes its own span
ERRORS = "policy_error projection_error td_error invariance_error"
NAMES = f"method d rank verdict margin {ERRORS} note relative_td_error"
TABLES = {
    "exact": Columns(NAMES, keys="method d", text="method verdict note"),
    "exact.raw": Columns(f"method d {ERRORS}", keys="method d", text="method"),
}


class ExactSpec(MethodsSpec):
    d_step: Positive = 1  # score d_max, and each d this far below the last
    seed: Seed = 0


class Scored(NamedTuple):
    features: Matrix
    rows: list[Row]
    raw_rows: list[Row]


def run(problem: Problem, spec: ExactSpec, runner: Runner) -> Result:
    size = runner.cap(problem, "d_max", spec.d_max)
    use_sparse(problem, size, spec.solver)  # refuses what is too large before any work starts
    work = Work(score_method, (problem, size, spec.d_step, spec.solver, spec.seed), spec.methods)
    results = dict(zip(spec.methods, runner.run([work])[0], strict=True))
    scored: dict[str, Scored] = runner.sift(results)
    rows: list[Row] = []
    for method, result in results.items():
        if isinstance(result, NoConvergenceError):
            rows += [_empty(method, d, str(result)) for d in range(size, 0, -spec.d_step)[::-1]]
        rows += scored[method].rows if method in scored else []
    tables = {"exact": rows, "exact.raw": [row for s in scored.values() for row in s.raw_rows]}
    bases = {method: result.features for method, result in scored.items()}
    archives = {"exact": bases, "exact.problem": _picture(problem)}
    return Result(_summary(scored, size), tables, archives)


def score_method(
    problem: Problem, size: int, step: int, solver: str, seed: int, method: str
) -> Scored | Failure:
    if isinstance(basis := attempt(decompose, problem, method, size, solver, seed), Failure):
        return basis
    rows = score(problem, method, basis, size, step)
    return Scored(basis.features, rows, _score_raw(problem, method, basis))


def score(problem: Problem, method: str, basis: Basis, size: int, step: int = 1) -> list[Row]:
    """Return the rows for d up to size. Verdicts are of the features, errors of their span."""
    sizes = range(size, 0, -step)[::-1]
    ranks = sorted({basis.rank(d) for d in sizes} - {0})
    verdicts = nested_stability(problem, basis.features, ranks) if ranks else {}
    errors = nested_errors(problem, basis.columns, ranks) if ranks else {}
    rows = []
    for d in sizes:
        row = _empty(method, d, basis.note(d))
        if rank := basis.rank(d):
            row |= {"verdict": verdicts[rank].verdict, "margin": verdicts[rank].margin}
            row |= {"rank": rank} | vars(errors[rank])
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
    xi = problem.xi.reshape(problem.policy.shape)
    arrays = {"xi": xi, "states": problem.states, "actions": problem.actions}
    if problem.layout:
        arrays |= {"map": np.array(problem.layout.rows), "cells": problem.layout.cells}
    return arrays


def _summary(scored: dict[str, Scored], size: int) -> str:
    table = [["method", "stable", "undecided", f"at d = {size}", "policy error", "TD error/‖Q‖"]]
    for method, result in scored.items():
        verdicts, last = [row["verdict"] for row in result.rows], result.rows[-1]
        counts = f"{verdicts.count('stable')} of {len(verdicts)}", str(verdicts.count("undecided"))
        errors = number(last.get("policy_error"), ".2f"), share(last.get("relative_td_error"))
        table.append([method, *counts, last["verdict"], *errors])
    return aligned(table)
