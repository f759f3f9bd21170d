"""`td`: run TD(0) on each basis, to test the verdicts against what happens."""

from dataclasses import dataclass, field

import numpy as np

from stablerep.analysis.modelled import check_model
from stablerep.analysis.stability import iteration_matrix
from stablerep.analysis.td import Outcome, Run, expected_td, sampled_td
from stablerep.arrays import Matrix, Vector
from stablerep.exceptions import InputError
from stablerep.experiments.exact import score
from stablerep.linalg.geometry import inner, norm
from stablerep.pipeline.runner import Work
from stablerep.pipeline.saved import Rows, columns
from stablerep.pipeline.spec import Sampled, TdSpec
from stablerep.pipeline.stage import Context, Failure, attempt
from stablerep.pipeline.store import Result, Row, as_csv, as_npz
from stablerep.pipeline.text import aligned
from stablerep.problems.model import Example
from stablerep.problems.problem import Problem
from stablerep.seeds import generator

PREDICTED = {"stable": Outcome.CONVERGED, "unstable": Outcome.DIVERGED}


@dataclass
class Runs:
    rows: list[Row] = field(default_factory=list)
    curves: dict[str, Matrix] = field(default_factory=dict)

    def add(self, basis: Row, run: Run, batch: int | None, keep_curve: bool) -> None:
        """Record an expected run, or a sampled one if it has a batch size."""
        update = "expected" if batch is None else "sampled"
        ending = {"updates": int(run.updates[-1]), "distance": float(run.distances[-1])}
        found = {
            "update": update,
            "step_size": run.step_size,
            "outcome": run.outcome,
            "batch": batch,
        }
        self.rows.append(basis | found | ending)
        if keep_curve:
            self.curves[curve_name(self.rows[-1])] = np.stack([run.updates, run.distances])


def curve_name(row: Row) -> str:
    return f"{row['update']}.{row['method']}.{int(row['d'])}"


def compute(problem: Problem, spec: TdSpec, context: Context) -> Result:
    size = context.cap(problem, "d_max", spec.d_max)
    custom = spec.bases != TdSpec().bases
    # A textbook example is about its own features, so those are what is sampled on it.
    choices = [] if problem.example and not custom else spec.bases
    if custom and any(c.method not in spec.methods or c.d > size for c in choices):
        context.tell("bases are sampled only for the methods that run, and up to d_max.")
    works = []
    for method in spec.methods:
        chosen = sorted({min(choice.d, size) for choice in choices if choice.method == method})
        works.append(
            Work(run_methods, (size, spec.solver, spec.seed, chosen, spec.sampled), [method])
        )
    results = [unit for (unit,) in context.runner.run(problem, works)]
    runs = list(context.sift(dict(zip(spec.methods, results, strict=True))).values())
    if problem.example:
        runs.append(_run_example(problem, problem.example, spec.example, spec.seed))
    rows = [row for found in runs for row in found.rows]
    if not rows:
        raise InputError("no method has any features on this problem. Try others with --method.")
    curves = {name: curve for found in runs for name, curve in found.curves.items()}
    return Result(
        {"td.csv": as_csv(columns("td"), rows), "td.npz": as_npz(curves)}, _summary(Rows(rows))
    )


def run_methods(
    problem: Problem,
    size: int,
    solver: str,
    seed: int,
    chosen: list[int],
    sampled: Sampled,
    methods: list[str],
) -> list[Runs | Failure]:
    results: list[Runs | Failure] = []
    for method in methods:
        basis = attempt(problem, method, size, solver, seed, audit=False)
        if isinstance(basis, Failure):
            results.append(basis)
            continue
        runs, matrix = Runs(), iteration_matrix(problem, basis.features)
        for row in score(problem, method, basis, size):
            if rank := row["rank"]:
                runs.add(row, expected_td(matrix[:rank, :rank]), None, row["d"] in chosen)
            if rank and row["d"] in chosen:
                rng = generator(seed, "td", method, row["d"])
                # A random start, as far from zero as Q is, has a part along every direction.
                start = rng.standard_normal(rank) * (norm(problem.xi, problem.values) or 1.0)
                run = _sample(
                    problem, basis.features[:, :rank], start / np.sqrt(rank), sampled, rng
                )
                runs.add(row, run, sampled.batch, True)
        results.append(runs)
    return results


def _run_example(problem: Problem, example: Example, sampled: Sampled, seed: int) -> Runs:
    """Run the example's own features, and the same span whitened, from the same start values."""
    runs, own = Runs(), example.features
    whitened = own @ check_model(problem, own).transform
    starts = example.start, inner(problem.xi, whitened, own @ example.start)
    for name, features, start in zip(
        ("example", "example-whitened"), (own, whitened), starts, strict=True
    ):
        check = check_model(problem, features)
        row = {
            key: getattr(check, key) for key in ("rank", "verdict", "margin", "relative_td_error")
        }
        row |= {"method": name, "d": check.dimension}
        moving = np.linalg.svd(features)[2][: check.rank].T  # TD never moves the other weights
        runs.add(row, expected_td(iteration_matrix(problem, features @ moving)), None, True)
        run = _sample(problem, features, start, sampled, generator(seed, "td", name))
        runs.add(row, run, sampled.batch, True)
    return runs


def _sample(
    problem: Problem, features: Matrix, start: Vector, sampled: Sampled, rng: np.random.Generator
) -> Run:
    return sampled_td(
        problem, features, start, sampled.step_size, sampled.batch, sampled.updates, rng
    )


def agreeing(rows: Rows) -> Rows:
    """Return the runs whose outcome is the one that their verdict predicts."""
    return Rows([row for row in rows.rows if PREDICTED.get(row["verdict"]) == row["outcome"]])


def _summary(rows: Rows) -> str:
    table: list[list[object]] = [["update", "runs", *Outcome, "as the verdict predicts"]]
    for update in rows.distinct("update"):
        runs = rows.where(update=update)
        counts = [len(runs.where(outcome=outcome)) for outcome in Outcome]
        table.append([update, len(runs), *counts, len(agreeing(runs))])
    return aligned(table)
