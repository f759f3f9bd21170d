"""An algorithm's expected updates on every basis, and sampled ones on some."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pandas import DataFrame
from pydantic import Field, model_validator

from stablerep.algorithms import ALGORITHMS, find_algorithm
from stablerep.analysis.simulation import TD_0, Simulator, find_simulator
from stablerep.analysis.simulation.expected import expected_td
from stablerep.analysis.simulation.run import Outcome, Run, Schedule, Trial
from stablerep.arrays import Mask, Matrix, Vector
from stablerep.exceptions import InputError
from stablerep.experiments.exact import compute as exact
from stablerep.experiments.td.schedule import suited
from stablerep.linalg.geometry import inner, norm
from stablerep.pipeline.columns import Columns, Row, count
from stablerep.pipeline.runner import Failure, Runner, Work, attempt
from stablerep.pipeline.spec import Draws, Method, MethodsSpec, Positive, Seed
from stablerep.pipeline.stage import Result
from stablerep.pipeline.text import aligned
from stablerep.problems.model import Example
from stablerep.problems.problem import Problem
from stablerep.problems.settings import AnyCase, Block, Chance, Real, Whole
from stablerep.projection.model import iteration_matrix, project_model
from stablerep.representations import decompose
from stablerep.representations.basis import Basis
from stablerep.seeds import generator

PREDICTED = {"stable": Outcome.CONVERGED, "unstable": Outcome.DIVERGED}
COLUMNS = Columns(
    "method d verdict update step_size outcome rank margin relative_td_error batch "
    "updates distance",
    keys="method update d",
    text="method verdict update outcome",
)
FIXED_STEP, FIXED_BATCH = 0.3, 1_000_000  # for the algorithms that have no rule to derive them
DRAWS = 8  # bases per method for TD(0), which gives its claim over 40 runs; the others are slower


class Choice(Block):
    method: Method
    d: Positive


class Sampled(Block):
    batch: Draws | None = None  # None suits it to each basis
    step_size: Annotated[Real, Field(gt=0)] | None = None
    updates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 5_000

    def schedule(self, simulator: Simulator, trial: Trial) -> Schedule:
        step_size, batch = FIXED_STEP, FIXED_BATCH
        if simulator is TD_0:
            step_size, batch = suited(trial.problem, trial.features, self.step_size)
        return Schedule(self.step_size or step_size, self.batch or batch, self.updates)


class SampledExample(Sampled):
    batch: Draws = 1
    step_size: Annotated[Real, Field(gt=0)] = 0.01
    updates: Annotated[Whole, Field(ge=1, le=10_000_000)] = 100_000


class Streams(Sampled):
    batch: Draws = 1_000
    step_size: Annotated[Real, Field(gt=0)] = 0.01


class TdSpec(MethodsSpec):
    seed: Seed = 0
    algorithm: Annotated[str, AnyCase] = "td"
    trace: Chance = 0.0
    bases: list[Choice] | None = None  # those to sample; None draws them
    draws: Positive | None = None  # per method
    sampled: Sampled = Sampled()
    streams: Streams = Streams()
    example: SampledExample = SampledExample()

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        find_algorithm(self.algorithm, self.trace)
        return self

    @property
    def simulator(self) -> Simulator:
        return find_simulator(self.algorithm, self.trace)

    def sampling(self, example: bool) -> Sampled:
        """Return the settings of sampled runs. A fit needs a large batch, even on an example."""
        step, streams = (self.example,) * 2 if example else (self.sampled, self.streams)
        return {"step": step, "streams": streams, "fit": self.sampled}[self.simulator.batch]

    def sampled_sizes(self, method: str, size: int) -> list[int]:
        """Return the d that are listed for a method, or else drawn evenly from 1 … size."""
        if self.bases is not None:
            return sorted({min(choice.d, size) for choice in self.bases if choice.method == method})
        draws = self.draws or (DRAWS if self.simulator is TD_0 else 1)
        order = generator(self.seed, "td", method).permutation(size) + 1
        return sorted(order[:draws].tolist())


def curve_name(row: Any) -> str:
    return f"{row['update']}.{row['method']}.{int(row['d'])}"


def run(problem: Problem, spec: TdSpec, runner: Runner) -> Result:
    size = runner.cap(problem, "d_max", spec.d_max)
    if any(choice.method not in spec.methods or choice.d > size for choice in spec.bases or []):
        runner.tell("bases are sampled only for the methods that run, and up to d_max.")
    # A textbook example is about its own features, so those are what is sampled on it.
    own_only = problem.example and spec.bases is None and spec.draws is None
    works = []
    for method in spec.methods:
        chosen = [] if own_only else spec.sampled_sizes(method, size)
        arguments = problem, size, spec.solver, spec.seed, chosen, spec.sampling(example=False)
        works.append(Work(run_method, (*arguments, spec.algorithm, spec.trace), [method]))
    results = {m: unit for m, (unit,) in zip(spec.methods, runner.run(works), strict=True)}
    rows = [row for own in runner.sift(results).values() for row in own]
    if problem.example:
        rows += _run_example(problem, problem.example, spec)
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
    sampling: Sampled,
    algorithm: str,
    trace: float,
    method: str,
) -> list[Row] | Failure:
    basis = attempt(decompose, problem, method, size, solver, seed, audit=False)
    if isinstance(basis, Failure):
        return basis
    rows, simulator = [], find_simulator(algorithm, trace)
    if simulator is TD_0:
        found = _nested(problem, method, basis, size)
    else:
        found = _one_by_one(problem, method, basis, size, algorithm, trace)
    for row, trial, expected in found:
        rows.append(row | _ending("expected", expected))
        if row["d"] in chosen:
            rng, rank = generator(seed, "td", method, row["d"]), trial.features.shape[1]
            # A random start, as far from zero as Q is, has a part along every direction.
            start = rng.standard_normal(rank) * (norm(problem.xi, problem.values) or 1.0)
            rows.append(row | _sample(simulator, trial, start / np.sqrt(rank), sampling, rng))
    return rows


def _nested(
    problem: Problem, method: str, basis: Basis, size: int
) -> Iterator[tuple[Row, Trial, Run]]:
    """TD(0) has the verdicts of `exact`, and the leading blocks of one A serve every d."""
    matrix = iteration_matrix(problem, basis.features)
    for row in exact.score(problem, method, basis, size):
        if rank := row["rank"]:
            yield row, Trial(problem, basis.features[:, :rank]), expected_td(matrix[:rank, :rank])


def _one_by_one(
    problem: Problem, method: str, basis: Basis, size: int, algorithm: str, trace: float
) -> Iterator[tuple[Row, Trial, Run]]:
    for d in filter(basis.rank, range(1, size + 1)):
        row, trial = _judge(problem, basis.features[:, : basis.rank(d)], algorithm, trace)
        expected = find_simulator(algorithm, trace).expected(trial)
        yield row | {"method": method, "d": d}, trial, expected


def _judge(problem: Problem, features: Matrix, algorithm: str, trace: float) -> tuple[Row, Trial]:
    projection = project_model(problem, features)
    finding = ALGORITHMS[algorithm].judge(projection, trace)
    row = {key: getattr(finding, key) for key in ("verdict", "margin", "relative_td_error")}
    row |= {"d": projection.dimension, "rank": projection.rank}
    return row, Trial(problem, features, trace, finding.witness)


def _run_example(problem: Problem, example: Example, spec: TdSpec) -> Iterator[Row]:
    """Run the example's own features, and the same span whitened, from the same start values."""
    own, simulator, sampling = example.features, spec.simulator, spec.sampling(example=True)
    whitened = own @ project_model(problem, own).operator.transform
    starts = example.start, inner(problem.xi, whitened, own @ example.start)
    names = "example", "example-whitened"
    for name, features, start in zip(names, (own, whitened), starts, strict=True):
        row, trial = _judge(problem, features, spec.algorithm, spec.trace)
        row, rng = row | {"method": name}, generator(spec.seed, "td", name)
        moving = np.linalg.svd(features)[2][: row["rank"]].T  # no update moves the other weights
        yield row | _ending("expected", simulator.expected(trial.within(moving)))
        yield row | _sample(simulator, trial, start, sampling, rng)


def _sample(
    simulator: Simulator, trial: Trial, start: Vector, sampling: Sampled, rng: np.random.Generator
) -> Row:
    schedule = sampling.schedule(simulator, trial)
    found = simulator.sampled(trial, start, schedule, rng)
    return _ending("sampled", found) | {"batch": schedule.batch}


def _ending(update: str, run: Run) -> Row:
    """Return a run's columns, and under `curve` its array for td.npz."""
    row = {"update": update, "step_size": run.step_size, "outcome": run.outcome}
    curve = np.stack([run.updates, run.distances])
    return row | {"updates": int(curve[0, -1]), "distance": curve[1, -1], "curve": curve}


def agrees(rows: DataFrame) -> Mask:
    """Tell for each run whether its outcome is the one that its verdict predicts."""
    return np.asarray(rows["verdict"].map(PREDICTED) == rows["outcome"])


def _summary(rows: DataFrame) -> str:
    table: list[list[object]] = [["update", "runs", *Outcome, "as the verdict predicts"]]
    for update, runs in rows.groupby("update", sort=False):
        counts = [count(runs, outcome=outcome) for outcome in Outcome]
        table.append([update, len(runs), *counts, agrees(runs).sum()])
    return aligned(table)
