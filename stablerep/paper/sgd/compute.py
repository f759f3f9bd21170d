"""Train each recipe, and score its features at evenly spaced steps."""

from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pandas import DataFrame
from pydantic import AfterValidator, Field, field_validator, model_validator

from stablerep import limits
from stablerep.benchmark.scores import score, whitened
from stablerep.linalg.arrays import Matrix
from stablerep.methods import decompose, method_name
from stablerep.methods.learned.learners import (
    MOST_RECORDS,
    Learner,
    records,
    require_learnable,
    scorable,
)
from stablerep.methods.learned.recipes import PAPER_RECIPES, RECIPES, Recipe
from stablerep.methods.learned.training import Budget
from stablerep.pipeline.columns import Columns, Row, count
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.spec import (
    Name,
    OwnCode,
    Positive,
    ProblemSpec,
    Seeds,
    Several,
    Steps,
    known_method,
)
from stablerep.pipeline.stage import Result
from stablerep.pipeline.status import Failure, Status, guarded
from stablerep.pipeline.text import aligned, number, share
from stablerep.problems.problem import Problem
from stablerep.settings import AnyCase, Whole
from stablerep.usercode import OwnFunction

# Batch enough seeds to share NumPy's overhead, and few enough to stay in the CPU's cache.
SEEDS_TOGETHER = 5
ENTRIES_TOGETHER = 1_000_000
# The exact basis that each objective aims at.
AIMS = {"schur": "schur", "krylov": "orthogonal-krylov", "bootstrapped-krylov": "orthogonal-krylov"}
AIMS["deflated-krylov"] = "deflated-krylov"
SAVEZ_KEYWORDS = ("file", "allow_pickle")  # no array of an archive can have these names
SCORES = "whitened_verdict whitened_margin policy_error projection_error td_error invariance_error"
TEXT = "method basis verdict whitened_verdict note status"
NAMES = f"method seed step loss verdict margin {SCORES} relative_td_error rank note"
NAMES += " normalised_error status"
REFERENCE_NAMES = f"method basis seed rank {SCORES} relative_td_error"
TABLES = {
    "sgd": Columns(NAMES, "method seed step", TEXT),
    "sgd.reference": Columns(REFERENCE_NAMES, "method basis seed", TEXT),
}


def _recipe_or_function(name: str) -> str:
    return method_name(name) if ":" in name or "." in name else name.strip().lower()


class SgdSpec(ProblemSpec, OwnCode):
    recipes: dict[Annotated[Name, AnyCase], Recipe] = RECIPES
    methods: Several[Annotated[str, AfterValidator(_recipe_or_function)]] = list(PAPER_RECIPES)
    d: Positive = Budget.d
    batch: Annotated[Whole, Field(ge=2, le=4_096)] = Budget.batch
    steps: Steps = Budget.steps
    records: Annotated[Whole, Field(ge=1, le=MOST_RECORDS)] = Budget.records
    seeds: Seeds = 10

    @field_validator("recipes", mode="before")
    @classmethod
    def _inherit(cls, given: Any) -> Any:
        """Fill each recipe in from its `base`, or from the built-in recipe of its own name."""
        if not isinstance(given, dict):
            return given
        recipes: dict[str, Any] = {name: recipe.model_dump() for name, recipe in RECIPES.items()}
        if len({str(name).lower() for name in given}) < len(given):
            raise ValueError("Two names differ only in letter case. Rename one")
        for name, keys in given.items():
            name = name.lower() if isinstance(name, str) else name
            if isinstance(keys, dict):
                keys = dict(keys)
                base = known_method(str(keys.pop("base")), RECIPES) if "base" in keys else name
                keys = (RECIPES[base].model_dump() if base in RECIPES else {}) | keys
            recipes[name] = keys
        return recipes

    @model_validator(mode="after")
    def _methods_have_recipes(self) -> Self:
        for name in self.methods:
            if ":" not in name:
                known_method(name, self.recipes)
        return self


class Trained(NamedTuple):
    features: Matrix
    rows: list[Row]


def run(problem: Problem, spec: SgdSpec, runner: Runner) -> Result:
    budget = Budget(runner.cap(problem, "d", spec.d), spec.batch, spec.steps, spec.records)
    entries = len(spec.methods) * spec.seeds * problem.size * budget.d
    limits.require("entries of sgd.npz", entries, limits.ARRAY_ENTRIES, "Lower seeds or d.")
    folder = Path(spec.method_folder or "")
    asked: dict[str, Learner] = {
        m: spec.recipes.get(m) or OwnFunction.find(m, folder) for m in spec.methods
    }
    faults = {m: guarded(require_learnable, problem, m, asked[m], budget) for m in asked}
    recipes = {method: asked[method] for method in runner.usable(faults)}
    if problem.log is not None:
        runner.tell("every recipe replays the log itself, so log_size is unused.")
    together = int(np.clip(ENTRIES_TOGETHER // (problem.size * budget.d), 1, SEEDS_TOGETHER))
    works = [
        Work(
            train_seeds,
            (problem, method, recipe, budget),
            range(spec.seeds),
            1 if ":" in method else together,
        )
        for method, recipe in recipes.items()
    ]
    runs = dict(zip(recipes, runner.run(works), strict=True))
    rows = [row for seeds in runs.values() for one in seeds for row in one.rows]
    finals = {
        f"recipe.{m}" if m in SAVEZ_KEYWORDS else m: np.stack([one.features for one in seeds])
        for m, seeds in runs.items()
    }
    tables = {"sgd": rows, "sgd.reference": _references(problem, recipes, budget.d, spec.seeds)}
    return Result(_summary(TABLES["sgd"].frame(rows), budget), tables, {"sgd": finals})


def train_seeds(
    problem: Problem, method: str, learner: Learner, budget: Budget, seeds: list[int]
) -> list[Trained]:
    rows: dict[int, list[Row]] = {seed: [] for seed in seeds}
    last = {}
    for seed, step, features, loss in records(problem, method, learner, budget, seeds):
        row = {"method": method, "seed": seed, "step": step, "loss": loss}
        rows[seed].append(row | _score(problem, features))
        last[seed] = np.pad(features, ((0, 0), (0, budget.d - features.shape[1])))
    return [Trained(last[seed], rows[seed]) for seed in seeds]


def final(rows: DataFrame) -> DataFrame:
    """Return each seed's last row. The user's own learners choose their steps."""
    return rows[rows["step"] == rows.groupby(["method", "seed"])["step"].transform("max")]


def _score(problem: Problem, learned: Matrix) -> Row:
    """Judge the features as `check` would, under ξ whatever the replay distribution was."""
    if (features := scorable(problem, learned)) is None:
        diverged = Failure(Status.FAILED, "training diverged").row
        return diverged | {"whitened_verdict": "undecided", "rank": None}
    return score(problem, features, whitened)


def _references(problem: Problem, recipes: dict[str, Learner], d: int, seeds: int) -> list[Row]:
    """Score, for each recipe, the exact basis that it aims at, if any, and random features."""
    aims = {m: [AIMS[r.objective]] if isinstance(r, Recipe) else [] for m, r in recipes.items()}
    scores: dict[str, list[Row]] = {}
    for name in dict.fromkeys([*chain(*aims.values()), "random"]):
        scores[name] = []
        for seed in range(seeds if name == "random" else 1):
            basis = guarded(decompose, problem, name, d, seed=seed, audit=False)
            if not isinstance(basis, Failure) and basis.rank(d):
                row = _score(problem, basis.columns[:, : basis.rank(d)])
                scores[name].append({"basis": name, "seed": seed} | row)
    return [
        {"method": m} | row
        for m, aim in aims.items()
        for name in [*aim, "random"]
        for row in scores[name]
    ]


def _summary(rows: DataFrame, budget: Budget) -> str:
    errors = "invariance error", "policy error", "TD error/‖Q‖"
    table: list[list[object]] = [["method", "stable whitened", "diverged", "rank", *errors]]
    for method, last in final(rows).groupby("method", sort=False):
        stable = f"{count(last, whitened_verdict='stable')} of {len(last)}"
        styles = {"rank": "g", "invariance_error": ".2g", "policy_error": ".2f"}
        scores = [number(last[key].dropna().median(), style) for key, style in styles.items()]
        scores.append(share(last["relative_td_error"].dropna().median()))
        table.append([method, stable, count(last, status=Status.FAILED), *scores])
    return f"medians over seeds at d = {budget.d}, after training\n{aligned(table)}"
