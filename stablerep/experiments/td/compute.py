"""Expected TD(0) on every basis, and sampled TD(0) on some."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from stablerep.analysis.check import diagnose
from stablerep.analysis.simulation import Outcome, Run, expected_td, sampled_td
from stablerep.arrays import Mask, Matrix, Vector
from stablerep.exceptions import InputError
from stablerep.experiments.exact import compute as exact
from stablerep.linalg.geometry import inner, norm
from stablerep.pipeline.frames import Columns, Frame, Row, count, groups
from stablerep.pipeline.runner import Failure, Runner, Work, attempt
from stablerep.pipeline.spec import Draws, Method, Positive
from stablerep.pipeline.stage import Result
from stablerep.pipeline.text import aligned
from stablerep.problems.model import Example
from stablerep.problems.problem import Problem
from stablerep.problems.settings import Block, Real, Whole
from stablerep.projection.model import iteration_matrix, project_model
from stablerep.representations import decompose
from stablerep.seeds import generator

PREDICTED = {"stable": Outcome.CONVERGED, "unstable": Outcome.DIVERGED}
COLUMNS = Columns(
    "method d verdict update step_size outcome rank margin relative_td_error batch "
    "updates distance",
    keys="method update d",
    text="method verdict update outcome",
)
# Four stable bases and four unstable ones, whose margins 5,000 updates can show.
BASES = [("laplacian", 10), ("safe-laplacian", 10), ("svd", 10), ("successor-svd", 20)]
BASES += [("schur", 21), ("krylov", 21), ("orthogonal-krylov", 2), ("orthogonal-krylov", 21)]


class Choice(Block):
    method: Method
    d: Positive


class Sampled(Block):
    batch: Draws = 1_000_000
    step_size: Annotated[Real, Field(gt=0)] = 0.3
    updates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 5_000


class SampledExample(Sampled):
    batch: Draws = 1
    step_size: Annotated[Real, Field(gt=0)] = 0.01
    updates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 100_000


class Spec(exact.Spec):
    bases: list[Choice] = [Choice(method=method, d=d) for method, d in BASES]
    sampled: Sampled = Sampled()
    example: SampledExample = SampledExample()


def curve_name(row: Any) -> str:
    return f"{row['update']}.{row['method']}.{int(row['d'])}"


def run(problem: Problem, spec: Spec, runner: Runner) -> Result:
    size = runner.cap(problem, "d_max", spec.d_max)
    custom = spec.bases != Spec().bases
    # A textbook example is about its own features, so those are what is sampled on it.
    choices = [] if problem.example and not custom else spec.bases
    if custom and any(c.method not in spec.methods or c.d > size for c in choices):
        runner.tell("bases are sampled only for the methods that run, and up to d_max.")
    works = []
    for method in spec.methods:
        chosen = sorted({min(choice.d, size) for choice in choices if choice.method == method})
        arguments = problem, size, spec.solver, spec.seed, chosen, spec.sampled
        works.append(Work(run_method, arguments, [method]))
    results = {m: unit for m, (unit,) in zip(spec.methods, runner.run(works), strict=True)}
    rows = [row for own in runner.sift(results).values() for row in own]
    if problem.example:
        rows += _run_example(problem, problem.example, spec.example, spec.seed)
    if not rows:
        raise InputError("no method has any features on this problem. Try other methods.")
    drawn = {(row["method"], row["d"]) for row in rows if row["update"] == "sampled"}
    curves = {curve_name(row): row["curve"] for row in rows if (row["method"], row["d"]) in drawn}
    return Result(_summary(COLUMNS.frame(rows)), {"td": rows}, {"td": curves})


def run_method(
    problem: Problem,
    size: int,
    solver: str,
    seed: int,
    chosen: list[int],
    sampled: Sampled,
    method: str,
) -> list[Row] | Failure:
    basis = attempt(decompose, problem, method, size, solver, seed, audit=False)
    if isinstance(basis, Failure):
        return basis
    rows, matrix = [], iteration_matrix(problem, basis.features)
    for row in exact.score(problem, method, basis, size):
        if rank := row["rank"]:
            rows.append(row | _ending("expected", expected_td(matrix[:rank, :rank])))
        if rank and row["d"] in chosen:
            rng, features = generator(seed, "td", method, row["d"]), basis.features[:, :rank]
            # A random start, as far from zero as Q is, has a part along every direction.
            start = rng.standard_normal(rank) * (norm(problem.xi, problem.values) or 1.0)
            rows.append(row | _sample(problem, features, start / np.sqrt(rank), sampled, rng))
    return rows


def _run_example(problem: Problem, example: Example, sampled: Sampled, seed: int) -> Iterator[Row]:
    """Run the example's own features, and the same span whitened, from the same start values."""
    own = example.features
    whitened = own @ project_model(problem, own).operator.transform
    starts = example.start, inner(problem.xi, whitened, own @ example.start)
    names = "example", "example-whitened"
    for name, features, start in zip(names, (own, whitened), starts, strict=True):
        check = diagnose(project_model(problem, features))
        row = {key: getattr(check, key) for key in ("rank", "verdict", "margin")}
        row |= {"method": name, "d": check.dimension, "relative_td_error": check.relative_td_error}
        moving = np.linalg.svd(features)[2][: check.rank].T  # TD never moves the other weights
        yield row | _ending("expected", expected_td(iteration_matrix(problem, features @ moving)))
        yield row | _sample(problem, features, start, sampled, generator(seed, "td", name))


def _sample(
    problem: Problem, features: Matrix, start: Vector, sampled: Sampled, rng: np.random.Generator
) -> Row:
    settings = sampled.step_size, sampled.batch, sampled.updates
    found = sampled_td(problem, features, start, *settings, rng)
    return _ending("sampled", found) | {"batch": sampled.batch}


def _ending(update: str, run: Run) -> Row:
    """Return a run's columns, and under `curve` its array for td.npz."""
    row = {"update": update, "step_size": run.step_size, "outcome": run.outcome}
    curve = np.stack([run.updates, run.distances])
    return row | {"updates": int(curve[0, -1]), "distance": curve[1, -1], "curve": curve}


def agrees(rows: Frame) -> Mask:
    """Tell for each run whether its outcome is the one that its verdict predicts."""
    return np.array([PREDICTED.get(row["verdict"]) == row["outcome"] for row in rows], bool)


def _summary(rows: Frame) -> str:
    table: list[list[object]] = [["update", "runs", *Outcome, "as the verdict predicts"]]
    for update, runs in groups(rows, "update").items():
        counts = [count(runs, outcome=outcome) for outcome in Outcome]
        table.append([update, len(runs), *counts, agrees(runs).sum()])
    return aligned(table)
