"""The one scorer: from a problem and features to a row of a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.inertia import Verdict
from stablerep.methods.basis import Basis
from stablerep.pipeline.columns import Row
from stablerep.pipeline.status import Status
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.algorithms.td import nested_stability
from stablerep.stability.analysis.accuracy import nested_errors, span_errors
from stablerep.stability.projection import operator
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.project import narrow, project, project_model
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.run import Minibatch

# More columns, from the projected features and the row so far.
Measure: TypeAlias = Callable[[Projection, Row], Row]

NOTHING: Row = {"status": Status.OK, "rank": 0, "verdict": Verdict.UNDECIDED}


def score(problem: Problem, features: Matrix, *measures: Measure) -> Row:
    """Return the verdict of `check` on features (n, d), and the errors of their span."""
    if not features[problem.xi > 0].any():
        return NOTHING | {"note": "every feature is zero on the data"}
    projection = project_model(problem, features)
    row = {"status": Status.OK, "rank": projection.rank, "margin": projection.margin}
    row |= {"verdict": projection.verdict(operator.given)}
    return _measured(row | vars(span_errors(problem, projection.basis)), projection, measures)


def score_each(
    problem: Problem, basis: Basis, sizes: Sequence[int], *measures: Measure
) -> list[Row]:
    """Return that row for each d. Nested bases share their products, which makes a sweep fast."""
    rows: list[Row] = [{"d": d, "note": basis.remarks(d)} | NOTHING for d in sizes]
    if not (ranks := sorted({basis.rank(d) for d in sizes} - {0})):
        return rows
    if not basis.nested:
        return [row | score(problem, basis.features, *measures) for row in rows]
    verdicts = nested_stability(problem, basis.features, ranks)
    errors = nested_errors(problem, basis.columns, ranks)
    found = {
        k: {"rank": k, "verdict": verdicts[k].verdict, "margin": verdicts[k].margin}
        | vars(errors[k])
        for k in ranks
    }
    source = ModelSource.of(problem, basis.features[:, :1])  # whose episodes all ranks share
    for k in ranks if measures else ():
        try:
            projection = narrow(project(replace(source, features=basis.features[:, :k])))
        except InputError:  # columns outside the range of float64
            found[k]["verdict"] = Verdict.UNDECIDED
        else:
            found[k] = _measured(found[k], projection, measures)
    return [row | found.get(basis.rank(row["d"]), {}) for row in rows]


def _measured(row: Row, projection: Projection, measures: Sequence[Measure]) -> Row:
    for measure in measures:
        row = row | measure(projection, row)
    return row


def whitened(projection: Projection, row: Row) -> Row:
    """The verdict on a Ξ-orthonormal basis of the same span."""
    verdict = projection.verdict(operator.whitened)
    return {"whitened_verdict": verdict, "whitened_margin": projection.operator.whitened.margin}


def judged_for(algorithm: Algorithm, projection: Projection, row: Row) -> Row:
    """Another algorithm's finding, in place of that of TD(0)."""
    finding = algorithm.judge(projection)
    return {k: getattr(finding, k) for k in ("verdict", "margin", "relative_td_error", "witness")}


def cost(algorithm: Algorithm, batch: int, projection: Projection, row: Row) -> Row:
    """The steps and the length that `check` advises for stable features. No run is made."""
    run = Minibatch(batch).run(projection, algorithm, row["verdict"])
    if not (run and run.updates):
        return {}
    steps = {key: getattr(run, key) for key in ("max_step_size", "step_size", "noise")}
    return steps | {"updates": float(run.updates), "transitions": float(batch * run.updates)}
