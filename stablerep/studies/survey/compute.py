"""Give each method a model and each learner a log, and judge the features on the true problem."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from pathlib import Path
from textwrap import fill

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError, NoConvergenceError, NotDefinedError
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.seeds import generator
from stablerep.methods import AnyMethod, bases, find_method, is_random
from stablerep.methods.learned.learners import records, scorable
from stablerep.methods.learned.recipes import RECIPES
from stablerep.methods.learned.training import Budget
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.stage import Result
from stablerep.pipeline.text import aligned
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import estimated
from stablerep.readers.load import build
from stablerep.stability.analysis.accuracy import span_errors
from stablerep.stability.projection.operator import given
from stablerep.stability.projection.project import project_model
from stablerep.studies.survey import scores
from stablerep.studies.survey.spec import SurveySpec
from stablerep.usercode import OwnFunction

RUN = "problem instance kind method d transitions seed"
COLUMNS = Columns(
    f"{RUN} rank verdict margin relative_td_error policy_error note",
    keys=RUN,
    text="problem kind method verdict note",
)
MOST_RUNS = 1_000_000
FAILURES = InputError, NoConvergenceError, np.linalg.LinAlgError
Features = dict[int, tuple[Matrix, str]]  # by d, each with its note


def run(_: None, spec: SurveySpec, runner: Runner) -> Result:
    runs = COLUMNS.frame(rows := _rows(spec, runner))
    failed = runs[runs["note"].str.startswith("failed", na=False)]
    failures = [
        f"{scores.entrant(own.iloc[0])}: {len(own):,} runs count as not solved. The first, on "
        f"{own['problem'].iloc[0]}, {own['note'].iloc[0]}"
        for _, own in failed.groupby(["kind", "method"], sort=False)
    ]
    if len(failed) == len(runs):
        raise InputError("\n".join(failures))
    summary = scores.COLUMNS.frame(cells := [*scores.summarise(runs, spec.tolerance)])
    # Show the first board, and the first that has a learner.
    boards = [*scores.boards(summary)]
    learned = [board for board in boards if any("(learned)" in line[0] for line in board[1])]
    shown = [
        f"{title}\n{aligned(table)}" for title, table in dict(boards[:1] + learned[:1]).items()
    ]
    texts = {
        "survey.md": scores.markdown_page(summary, spec.tolerance),
        "survey.tex": scores.latex_page(summary, spec.tolerance),
    }
    said = "\n\n".join([fill(scores.KEY.format(spec.tolerance), 100), *shown, *failures])
    return Result(said, {"survey": rows, "survey.summary": cells}, texts=texts)


def _rows(spec: SurveySpec, runner: Runner) -> list[Row]:
    """Return a row for each run."""
    folder, learning = Path(spec.method_folder or ""), spec.learning
    methods = [find_method(name, folder) for name in spec.methods]
    learners = [find_method(name, folder, RECIPES) for name in spec.learners]
    works, sizes, logs = [], spec.learned(spec.d), spec.learned(spec.transitions)
    for name, entry in spec.problems.items():
        seeds = range(entry.seeds or spec.seeds)
        for number in range((entry.instances or spec.instances) if entry.is_family else 1):
            problem = build(entry.instance(number))
            for note in problem.notes:
                runner.tell(f"{name}: {note}")
            for method in methods:
                # With the true model, a method that draws nothing gives one result for every seed.
                random = is_random(method)
                items = [(t, s) for t in spec.transitions for s in seeds if t or random or not s]
                arguments = problem, name, number, "method", method, spec.d, spec.solver
                works.append(Work(judge, arguments, items, together=len(items)))
            for learner in learners if number < (learning.instances or number + 1) else ():
                shared = problem, name, number, "learner", learner, sizes, learning.steps
                works.append(Work(judge, shared, [*product(logs, seeds)], together=1))
    runs = len(spec.d) * sum(len(work.items) for work in works)
    limits.require("runs of the survey", runs, MOST_RUNS, "Lower instances or seeds.")
    return [row for work in runner.run(works) for unit in work for row in unit]


def judge(
    problem: Problem,
    name: str,
    number: int,
    kind: str,
    method: AnyMethod,
    sizes: list[int],
    setting: str | int,
    items: list[tuple[int | None, int]],
) -> list[list[Row]]:
    """Return, for each amount of data and seed, a row for each d. A failure is a row's note."""
    results = []
    make: Callable[..., Features] = _computed if kind == "method" else _learned
    # One decomposition serves every d. The user's code may fail at one d alone.
    groups = [sizes] if kind == "method" and isinstance(method, str) else [[d] for d in sizes]
    for transitions, seed in items:
        unit = {"problem": name, "instance": number, "kind": kind, "method": str(method)}
        unit |= {"transitions": transitions, "seed": seed, "rank": 0, "verdict": "undecided"}
        found: dict[int, Row] = {}
        for group in groups:
            # The generator does not depend on the method, so all of them get the same data.
            rng = generator(seed, "survey", number, transitions or 0)
            own_seed, capped = int(rng.integers(2**32)), {min(d, problem.size) for d in group}
            try:
                known = estimated(problem, transitions, rng) if transitions else problem
                features = make(known, method, capped, setting, own_seed)
                found |= {d: _score(problem, *features[min(d, problem.size)]) for d in group}
            except FAILURES as error:
                found |= {d: {"note": f"failed: {' '.join(str(error).split())}"} for d in group}
        results.append([unit | {"d": d} | found[d] for d in sizes])
    return results


def _computed(
    known: Problem, method: AnyMethod, sizes: set[int], solver: str, seed: int
) -> Features:
    found = bases(known, method, sizes, solver, seed, audit=False)
    return {d: (b.features[:, : b.width(d)], b.remarks(d)) for b, served in found for d in served}


def _learned(
    known: Problem, learner: AnyMethod, sizes: set[int], steps: int, seed: int
) -> Features:
    """Train on the log of the estimated problem, and whiten the last features on that log."""
    (d,), recipe = sizes, learner if isinstance(learner, OwnFunction) else RECIPES[learner]
    budget = Budget(d, steps=steps, records=1)
    (last,) = deque(records(known, str(learner), recipe, budget, [seed]), maxlen=1)
    assert known.log
    visits = np.bincount(known.log.pairs, known.log.counts, known.size)
    logged = replace(known, xi=visits / visits.sum())
    if (features := scorable(logged, last.features)) is None:
        raise NotDefinedError("training diverged, or left only zeros.")
    return {d: (project_model(logged, features).basis, "")}


def _score(problem: Problem, features: Matrix, note: str) -> Row:
    if not features[problem.xi > 0].any():
        return {"note": note or "every feature is zero on the data"}
    projection = project_model(problem, features)
    row = {"rank": projection.rank, "verdict": projection.verdict(given)}
    if projection.obstacle:
        return row | {"note": projection.obstacle}
    errors = vars(span_errors(problem, projection.basis))
    return row | errors | {"margin": projection.margin, "note": note}
