"""`sgd`: features learned by gradient descent, scored over training (Appendix C.4)."""

from dataclasses import dataclass

import numpy as np

from stablerep import limits
from stablerep.analysis.accuracy import span_errors
from stablerep.analysis.diagnosis import verdicts
from stablerep.analysis.modelled import summarise, whiten
from stablerep.arrays import Matrix
from stablerep.exceptions import NotDefinedError
from stablerep.learning.learners import learn, require_learnable, scorable
from stablerep.learning.recipes import Recipe
from stablerep.learning.training import Budget
from stablerep.pipeline.runner import Work
from stablerep.pipeline.saved import Rows, columns
from stablerep.pipeline.spec import SgdSpec
from stablerep.pipeline.stage import Context, Failure, attempt
from stablerep.pipeline.store import Result, Row, as_csv, as_npz
from stablerep.pipeline.text import aligned, number, share
from stablerep.problems.problem import Problem

# Enough seeds side by side to share NumPy's overhead, and few enough to stay in cache.
SEEDS_TOGETHER = 5
ENTRIES_TOGETHER = 1_000_000
# The exact basis that each objective aims at.
AIMS = {"schur": "schur", "krylov": "orthogonal-krylov", "bootstrapped-krylov": "orthogonal-krylov"}


@dataclass(frozen=True)
class Trained:
    features: Matrix
    rows: list[Row]


def compute(problem: Problem, spec: SgdSpec, context: Context) -> Result:
    budget = Budget(context.cap(problem, "d", spec.d), spec.batch, spec.steps, spec.records)
    entries = len(spec.methods) * spec.seeds * problem.size * budget.d
    limits.require("entries of sgd.npz", entries, limits.ARRAY_ENTRIES, "Lower seeds or d.")
    recipes = context.sift({m: _usable(problem, m, spec.recipes[m], budget) for m in spec.methods})
    if problem.log is not None:
        context.tell("every recipe replays the log itself, so log_size is unused.")
    together = int(np.clip(ENTRIES_TOGETHER // (problem.size * budget.d), 1, SEEDS_TOGETHER))
    works = [
        Work(train_seeds, (method, recipe, budget), range(spec.seeds), together)
        for method, recipe in recipes.items()
    ]
    runs = dict(zip(recipes, context.runner.run(problem, works), strict=True))
    rows = [row for seeds in runs.values() for run in seeds for row in run.rows]
    finals = {method: np.stack([run.features for run in seeds]) for method, seeds in runs.items()}
    references = _references(problem, recipes, budget.d, spec.seeds)
    files = {
        "sgd.csv": as_csv(columns("sgd"), rows),
        "sgd.npz": as_npz(finals),
        "sgd.reference.csv": as_csv(columns("sgd.reference"), references),
    }
    return Result(files, _summary(runs, budget))


def train_seeds(
    problem: Problem, method: str, recipe: Recipe, budget: Budget, seeds: list[int]
) -> list[Trained]:
    rows: list[list[Row]] = [[] for _ in seeds]
    for snapshot in learn(problem, method, recipe, budget, seeds):
        for k, seed in enumerate(seeds):
            place = {"method": method, "seed": seed, "step": snapshot.step}
            rows[k].append(
                place | {"loss": float(snapshot.loss[k])} | _score(problem, snapshot.features[k])
            )
    return [Trained(snapshot.features[k], rows[k]) for k in range(len(seeds))]


def _usable(problem: Problem, method: str, recipe: Recipe, budget: Budget) -> Recipe | Failure:
    try:
        require_learnable(problem, method, recipe, budget)
    except NotDefinedError as error:
        return Failure(str(error), defined=False)
    return recipe


def _score(problem: Problem, learned: Matrix) -> Row:
    """Judge the features as `check` would, under ξ whatever the replay distribution was."""
    if (features := scorable(problem, learned)) is None:
        return {
            "verdict": "undecided",
            "whitened_verdict": "undecided",
            "note": "training diverged",
        }
    system, (verdict, whitened), _ = verdicts(summarise(problem, features), problem.discount, None)
    return vars(span_errors(problem, whiten(problem, features, system))) | {
        "verdict": verdict,
        "margin": system.given.margin,
        "whitened_verdict": whitened,
        "whitened_margin": system.whitened.margin,
        "rank": system.rank,
    }


def _references(problem: Problem, recipes: dict[str, Recipe], d: int, seeds: int) -> list[Row]:
    """Score, for each recipe, the exact basis that it aims at and random features."""
    aims = {method: AIMS[recipe.objective] for method, recipe in recipes.items()}
    scores: dict[str, list[Row]] = {}
    for name in dict.fromkeys([*aims.values(), "random"]):
        scores[name] = []
        for seed in range(seeds if name == "random" else 1):
            basis = attempt(problem, name, d, "auto", seed, audit=False)
            if not isinstance(basis, Failure) and basis.rank(d):
                score = _score(problem, basis.columns[:, : basis.rank(d)])
                scores[name].append({"basis": name, "seed": seed} | score)
    return [
        {"method": m} | row for m, aim in aims.items() for row in scores[aim] + scores["random"]
    ]


def _summary(runs: dict[str, list[Trained]], budget: Budget) -> str:
    errors = ("rank", "invariance_error", "policy_error", "relative_td_error")
    table: list[list[object]] = [
        [
            "method",
            "stable whitened",
            "diverged",
            "rank",
            "invariance error",
            "policy error",
            "TD error/‖Q‖",
        ]
    ]
    for method, seeds in runs.items():
        last = [run.rows[-1] for run in seeds]
        scores = Rows(
            [{k: np.nan if row.get(k) is None else row[k] for k in errors} for row in last]
        )
        table.append(
            [
                method,
                f"{sum(row['whitened_verdict'] == 'stable' for row in last)} of {len(last)}",
                sum("note" in row for row in last),
                number(scores.median("rank"), "g"),
                number(scores.median("invariance_error"), ".2g"),
                number(scores.median("policy_error"), ".2f"),
                share(scores.median("relative_td_error")),
            ]
        )
    return f"medians over seeds at d = {budget.d}, after {budget.steps:,} steps\n{aligned(table)}"
