"""Run an algorithm with expected updates on every basis, and with sampled updates on some."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pandas import DataFrame
from pydantic import create_model, model_validator

from stablerep.benchmark.scores import Measure, cost, judged_for, score, score_each
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Mask, Vector
from stablerep.linalg.geometry import inner, norm
from stablerep.linalg.seeds import generator
from stablerep.methods import AnyMethod, bases
from stablerep.methods.basis import Basis
from stablerep.paper.td.sampling import MOST_UPDATES, Sampled, SampledExample, Streams
from stablerep.pipeline.columns import Columns, Row, count
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.spec import Draws, Method, MethodsSpec, Positive, Seed
from stablerep.pipeline.stage import Result
from stablerep.pipeline.status import Failure, guarded
from stablerep.pipeline.text import aligned
from stablerep.problems.model import Example
from stablerep.problems.problem import Problem
from stablerep.settings import AnyCase, Block, Real
from stablerep.stability.algorithms import PARAMETERS, find_algorithm
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.algorithms.td import TD
from stablerep.stability.projection.project import project_model
from stablerep.stability.runs.run import USUAL_BATCH
from stablerep.stability.simulation.trial import NOT_RUN, PREDICTED, Outcome, Trajectory, Trial

COLUMNS = Columns(
    "method d verdict update step_size outcome rank margin relative_td_error batch "
    "updates distance",
    keys="method update d",
    text="method verdict update outcome",
)
COSTS = Columns(
    "method d verdict relative_td_error batch max_step_size step_size noise updates transitions",
    keys="method d",
    text="method verdict",
)
# Bases per method that get a sampled run of TD(0) or TDC, so that the claim has over 40 in all.
# Other algorithms are slower to run, and get one.
DRAWS = 8
JUDGED = "d", "rank", "verdict", "margin", "relative_td_error"


class Choice(Block):
    method: Method
    d: Positive


# Each parameter of an algorithm is a key.
_KEYS: dict[str, Any] = {name: (Real, default) for name, default in PARAMETERS.items()}
_Parameters: Any = create_model("_Parameters", __base__=MethodsSpec, **_KEYS)


class TdSpec(_Parameters):  # type: ignore[misc]
    seed: Seed = 0
    algorithm: Annotated[str, AnyCase] = "td"
    bases: list[Choice] | None = None  # those that get a sampled run; None draws them at random
    draws: Positive | None = None  # how many bases to draw for each method
    sampled: Sampled = Sampled()
    streams: Streams = Streams()
    example: SampledExample = SampledExample()
    cost_batch: Draws | None = USUAL_BATCH  # for td.costs.csv; None leaves that table empty

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        self.chosen()
        return self

    def chosen(self) -> Algorithm:
        return find_algorithm(self.algorithm, **{key: getattr(self, key) for key in PARAMETERS})

    def sampling(self, example: bool) -> Sampled:
        """Return the settings of sampled runs. Fitted Q needs large batches, even on an example."""
        step, streams = (self.example,) * 2 if example else (self.sampled, self.streams)
        return {"step": step, "streams": streams, "fit": self.sampled}[self.chosen().batch]

    def sampled_sizes(self, method: str, size: int) -> list[int]:
        """Return the d that `bases` lists for a method, or else some at random from 1 … size."""
        if self.bases is not None:
            return sorted({min(choice.d, size) for choice in self.bases if choice.method == method})
        draws = self.draws or (DRAWS if self.chosen().blocks else 1)
        order = generator(self.seed, "td", method).permutation(size) + 1
        return sorted(order[:draws].tolist())


def curve_name(row: Any) -> str:
    return f"{row['update']}.{row['method']}.{int(row['d'])}"


def run(problem: Problem, spec: TdSpec, runner: Runner) -> Result:
    size = runner.cap(problem, "d_max", spec.d_max)
    if any(choice.method not in spec.methods or choice.d > size for choice in spec.bases or []):
        runner.tell("in `bases`, a method that is not run is ignored, and d is capped at d_max.")
    # A textbook example is about its own features, so by default no built-in method is sampled.
    textbook = problem.example and spec.bases is None and spec.draws is None
    works = []
    for name, method in spec.loaded_methods().items():
        chosen = [] if textbook and isinstance(method, str) else spec.sampled_sizes(name, size)
        arguments = problem, size, spec.solver, spec.seed, chosen, spec.sampling(example=False)
        works.append(Work(run_method, (*arguments, spec.chosen(), spec.cost_batch), [method]))
    results = {m: unit for m, (unit,) in zip(spec.methods, runner.run(works), strict=True)}
    rows = [row for own in runner.usable(results).values() for row in own]
    if problem.example:
        rows += _run_example(problem, problem.example, spec)
    if not rows:
        raise InputError("no method has any features on this problem. Try other methods.")
    if empty := [method for method, own in results.items() if own == []]:
        runner.tell(f"skipped: every feature of {', '.join(empty)} is zero on the data.")
    if over := sum(row["outcome"] is Outcome.OVER_BUDGET for row in rows):
        runner.tell(
            f"{over} of the sampled runs would need too many updates, and were not made. td.csv "
            f"says how many. To allow more, raise sampled.updates, up to {MOST_UPDATES:,}."
        )
    drawn = {(row["method"], row["d"]) for row in rows if row["update"] == "sampled"}
    shown = (row for row in rows if (row["method"], row["d"]) in drawn and "curve" in row)
    curves = {curve_name(row): row["curve"] for row in shown}
    tables = {"td": rows, "td.costs": [row["cost"] for row in rows if "cost" in row]}
    return Result(_summary(COLUMNS.frame(rows)), tables, {"td": curves})


def run_method(
    problem: Problem,
    size: int,
    solver: str,
    seed: int,
    chosen: list[int],
    sampling: Sampled,
    algorithm: Algorithm,
    cost_batch: int | None,
    method: AnyMethod,
) -> list[Row] | Failure:
    found = guarded(bases, problem, method, range(1, size + 1), solver, seed, audit=False)
    if isinstance(found, Failure):
        return found
    measures: list[Measure] = [] if algorithm == TD() else [partial(judged_for, algorithm)]
    if costed := bool(cost_batch and algorithm.blocks):
        measures.append(lambda *own: {"cost": cost(algorithm, cost_batch or 0, *own)})
    rows = []
    for basis, served in found:
        for scores in score_each(problem, basis, [*filter(basis.rank, served)], *measures):
            row = {"method": str(method)} | {key: scores.get(key) for key in JUDGED}
            trial = _trial(problem, basis, d := scores["d"], scores)
            rows.append(row | _ending("expected", algorithm.expected(trial)))
            if costed:
                rows[-1]["cost"] = row | {"batch": cost_batch} | scores.get("cost", {})
            if d in chosen:
                rng = generator(seed, "td", str(method), d)
                rows.append(row | _sample(algorithm, trial, None, sampling, rng))
    return rows


def _trial(problem: Problem, basis: Basis, d: int, scores: Row) -> Trial:
    """Dependent features are run in their row space, where all updates lie."""
    features = basis.features[:, : basis.width(d)]
    if basis.rank(d) == basis.width(d):
        return Trial(problem, features.astype(float, copy=False), scores.get("witness"))
    row_space = project_model(problem, features).operator.row_space
    return Trial(problem, features, scores.get("witness")).within(row_space)


def _run_example(problem: Problem, example: Example, spec: TdSpec) -> Iterator[Row]:
    """Run the example's own features, and the same span whitened, from the same start values."""
    own, algorithm, sampling = example.features, spec.chosen(), spec.sampling(example=True)
    whitened = own @ project_model(problem, own).operator.transform
    starts = example.start, inner(problem.xi, whitened, own @ example.start)
    names = "example", "example-whitened"
    for name, features, start in zip(names, (own, whitened), starts, strict=True):
        row = score(problem, features, partial(judged_for, algorithm))
        row |= {"method": name, "d": features.shape[1]}
        trial = Trial(problem, features, row["witness"])
        moving = np.linalg.svd(features)[2][: row["rank"]].T  # no update moves other weights
        yield row | _ending("expected", algorithm.expected(trial.within(moving)))
        yield row | _sample(algorithm, trial, start, sampling, generator(spec.seed, "td", name))


def _sample(
    algorithm: Algorithm,
    trial: Trial,
    start: Vector | None,
    sampling: Sampled,
    rng: np.random.Generator,
) -> Row:
    """Make a sampled run, unless it has no step or would need more updates than the budget."""
    schedule, run = sampling.schedule(algorithm, trial)
    row = {"update": "sampled", "batch": sampling.size}
    if schedule is None:
        return row | {"outcome": Outcome.NO_STEP}
    if schedule.updates > sampling.budget:
        needed = {"step_size": schedule.step_size, "updates": float(schedule.updates)}
        return row | needed | {"outcome": Outcome.OVER_BUDGET}
    problem, rank = trial.problem, trial.features.shape[1]
    if start is None and run and run.noise is not None:
        start = np.zeros(rank)
    elif start is None:  # a random start, of about Q's norm, has a part along every eigenvector
        start = rng.standard_normal(rank) * (norm(problem.xi, problem.values) or 1) / np.sqrt(rank)
    return row | _ending("sampled", algorithm.sampled(trial, start, schedule, rng))


def _ending(update: str, run: Trajectory) -> Row:
    """Return a run's columns, and under `curve` its array for td.npz."""
    row = {"update": update, "step_size": run.step_size, "outcome": run.outcome}
    curve = np.stack([run.updates, run.distances])
    return row | {"updates": int(curve[0, -1]), "distance": curve[1, -1], "curve": curve}


def agrees(rows: DataFrame) -> Mask:
    """Tell for each run whether its outcome is the one that its verdict predicts."""
    return np.asarray(rows["verdict"].map(PREDICTED) == rows["outcome"])


def _summary(rows: DataFrame) -> str:
    outcomes = [o for o in Outcome if o not in NOT_RUN or count(rows, outcome=o)]
    table: list[list[object]] = [["update", "runs", *outcomes, "as the verdict predicts"]]
    for update, runs in rows.groupby("update", sort=False):
        counts = [count(runs, outcome=outcome) for outcome in outcomes]
        table.append([update, len(runs), *counts, agrees(runs).sum()])
    return aligned(table)
