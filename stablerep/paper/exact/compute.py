"""Compute each method's bases of every size, and score them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stablerep.benchmark.scores import score_each
from stablerep.linalg.arrays import Array, Matrix
from stablerep.linalg.geometry import orthonormalise
from stablerep.methods import AnyMethod, bases, use_sparse
from stablerep.methods.basis import Basis
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.spec import MethodsSpec, Positive, Seed
from stablerep.pipeline.stage import Result
from stablerep.pipeline.status import Failure, Status, guarded
from stablerep.pipeline.text import aligned, number, share
from stablerep.problems.problem import Problem
from stablerep.stability.analysis.accuracy import nested_errors

RAW_COLUMNS = 20  # past about this many, rounding to float64 changes the span of the Pⁱr
ERRORS = "policy_error projection_error td_error invariance_error"
NAMES = f"method d rank verdict margin {ERRORS} note relative_td_error normalised_error status"
TABLES = {
    "exact": Columns(NAMES, keys="method d", text="method verdict note status"),
    "exact.raw": Columns(f"method d {ERRORS}", keys="method d", text="method"),
}


class ExactSpec(MethodsSpec):
    d_step: Positive = 1  # score d_max, d_max − d_step, d_max − 2·d_step, …
    seed: Seed = 0


class Scored(NamedTuple):
    features: dict[str, Matrix]  # by their keys in exact.npz
    rows: list[Row]
    raw_rows: list[Row]


def run(problem: Problem, spec: ExactSpec, runner: Runner) -> Result:
    size = runner.cap(problem, "d_max", spec.d_max)
    use_sparse(problem, size, spec.solver)  # refuses what is too large before any work starts
    sizes, methods = range(size, 0, -spec.d_step)[::-1], [*spec.loaded_methods().values()]
    work = Work(score_method, (problem, sizes, spec.solver, spec.seed), methods)
    results = dict(zip(spec.methods, runner.run([work])[0], strict=True))
    scored: dict[str, Scored] = runner.usable(results)
    rows: list[Row] = []
    for method, result in results.items():
        if isinstance(result, Failure) and result.status is Status.FAILED:
            rows += [{"method": method, "d": d} | result.row for d in sizes]
        rows += scored[method].rows if method in scored else []
    tables = {"exact": rows, "exact.raw": [row for s in scored.values() for row in s.raw_rows]}
    features = {key: array for own in scored.values() for key, array in own.features.items()}
    archives = {"exact": features, "exact.problem": _picture(problem)}
    return Result(_summary(scored, size), tables, archives)


def score_method(
    problem: Problem, sizes: Sequence[int], solver: str, seed: int, method: AnyMethod
) -> Scored | Failure:
    if isinstance(found := guarded(bases, problem, method, sizes, solver, seed), Failure):
        return found
    name, scored = str(method), Scored({}, [], [])
    for basis, served in found:
        variant = basis.variant if basis.nested else served[0]
        scored.features[f"{name}.{variant}" if variant else name] = basis.features
        scored.rows.extend({"method": name} | row for row in score_each(problem, basis, served))
        scored.raw_rows.extend(_score_raw(problem, name, basis))
    scored.rows.sort(key=lambda row: row["d"])
    return scored


def _score_raw(problem: Problem, method: str, basis: Basis) -> list[Row]:
    """Score a raw basis from its own columns, so that "same span, same errors" can be tested."""
    if basis.raw is None or not basis.nested:
        return []
    own = orthonormalise(problem.xi, basis.raw[:, :RAW_COLUMNS])
    errors = nested_errors(problem, own, range(1, own.shape[1] + 1)) if own.size else {}
    return [{"method": method, "d": d} | vars(found) for d, found in errors.items()]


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
