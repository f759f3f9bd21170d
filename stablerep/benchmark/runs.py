"""Give each entrant its data on each instance, and score its features on the true problem."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import product

import joblib
import numpy as np

from stablerep import limits
from stablerep.benchmark.entrants import Entrant, given
from stablerep.benchmark.scores import cost, score
from stablerep.benchmark.spec import Given, SurveySpec
from stablerep.benchmark.transfer import Transfer
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Vector
from stablerep.linalg.geometry import spread
from stablerep.linalg.seeds import generator
from stablerep.methods import use_sparse
from stablerep.pipeline.cache import content
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.status import Failure, guarded
from stablerep.problems.problem import Problem
from stablerep.readers.load import build, load_problem
from stablerep.readers.own import changed
from stablerep.stability.algorithms.td import TD
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.run import USUAL_BATCH

RUN = "problem instance kind method d transitions seed"
ERRORS = "normalised_error transfer_error transfer_limit relative_td_error policy_error"
RUNS = Columns(
    f"{RUN} status rank verdict margin {ERRORS} normalised_projection_error updates params note",
    keys=RUN,
    text="problem kind method status verdict params note",
)
PARTS = "reward xi transitions policy observations"
INSTANCES = Columns(f"problem instance pairs discount {PARTS}", "problem instance", "problem")
OWN_MODEL = "in the log's own model"
MOST_RUNS = 1_000_000
COSTED = 32  # the largest d that gets `updates`
# Starting workers takes longer than this many runs of built-in methods, on so few pairs.
QUICK_RUNS, QUICK_PAIRS = 200, 1_000


@dataclass(frozen=True)
class Instance:
    name: str
    number: int
    seed: int  # from which a family drew it
    key: str  # a hash of all the others
    problem: Problem = field(compare=False)

    @property
    def row(self) -> Row:
        """Numbers that tell it from another problem, and that rounding hardly moves."""
        problem = self.problem
        moves, seen = problem.transitions @ _weights(len(problem.states)), problem.observations
        parts = problem.reward, problem.xi, moves, problem.policy, 0 if seen is None else seen
        row = {"problem": self.name, "instance": self.number, "pairs": problem.size}
        checksums = (float(_weights(np.size(own)) @ np.ravel(own)) for own in parts)
        sums = dict(zip(PARTS.split(), checksums, strict=True))
        return row | {"discount": float(problem.discount)} | sums


def _weights(count: int) -> Vector:
    return np.asarray(2 + np.cos(np.arange(count) ** 2.0))


def draw_instances(spec: SurveySpec, entrants: list[Entrant], runner: Runner) -> list[Instance]:
    """Return every instance, unless the survey is too large."""
    places = [
        (name, number)
        for name, entry in spec.problems.items()
        for number in range((entry.instances or spec.instances) if entry.is_family else 1)
    ]
    shares = (_share(spec, *place, own) for place in places for own in entrants)
    count = sum(len(sizes) * len(items) for sizes, items in shares)
    limits.require("runs of the survey", count, MOST_RUNS, "Lower instances, seeds or a grid.")
    return [_instance(spec, *place, runner) for place in places]


def run(
    spec: SurveySpec, entrants: list[Entrant], instances: list[Instance], runner: Runner
) -> list[Row]:
    """Return a row for each run."""
    works, count = [], 0
    for instance, entrant in product(instances, entrants):
        sizes, items = _share(spec, instance.name, instance.number, entrant)
        together = len(items) if entrant.kind == "method" else 1
        works.append(Work(judge, (instance, entrant, sizes), items, together))
        count += len(sizes) * len(items)
    small = count <= QUICK_RUNS and all(own.problem.size <= QUICK_PAIRS for own in instances)
    if small and all(isinstance(own.use, str) for own in entrants):
        runner = replace(runner, jobs=runner.jobs or 1)
    rows = [row for work in runner.run(works) for unit in work for row in unit]
    _transfer.cache_clear()
    return rows


def _share(
    spec: SurveySpec, name: str, number: int, entrant: Entrant
) -> tuple[list[int], list[tuple[int | None, int]]]:
    """Return an entrant's sizes on one instance, and each amount of data with each seed."""
    seeds = range(spec.problems[name].seeds or spec.seeds)
    if entrant.kind == "learner":
        included = number < (spec.learning.instances or number + 1)
        return spec.learned(spec.d), [*product(spec.learned(spec.transitions), seeds)] * included
    # With the true model, a method that draws nothing gives one result for every seed.
    random = entrant.random
    return spec.d, [(t, s) for t in spec.transitions for s in seeds if t or random or not s]


def _instance(spec: SurveySpec, name: str, number: int, runner: Runner) -> Instance:
    source, settings = spec.problems[name].source, spec.problems[name].instance(number)
    if (value := Given.behind(source)) is None:
        problem = build(settings, max(spec.d))
    elif isinstance(value, Problem):
        settings.refuse_foreign_keys("given")
        problem = changed(value, settings)
    else:
        problem = load_problem(value, **{k: v for k, v in settings if k != "source"})
    use_sparse(problem, min(max(spec.d), problem.size), spec.solver)  # refuses what is too large
    for note in problem.notes:
        runner.tell(f"{name}: {note}")
    parts = name, number, settings.seed
    return Instance(*parts, joblib.hash((*parts, content(problem))), problem)


@lru_cache(maxsize=1)  # a process runs the entrants of one instance in turn
def _transfer(instance: Instance) -> Transfer:
    return Transfer(instance.problem, generator(instance.seed, "transfer"))


def judge(
    instance: Instance, entrant: Entrant, sizes: list[int], items: list[tuple[int | None, int]]
) -> list[list[Row]]:
    """Return, for each amount of data and seed, a row for each d."""
    # One decomposition serves every d. The user's code may fail at one d alone.
    groups = [sizes] if isinstance(entrant.use, str) else [[d] for d in sizes]
    place = {"problem": instance.name, "instance": instance.number} | entrant.columns
    results = []
    for transitions, seed in items:
        rows = [row for own in groups for row in _rows(instance, entrant, own, transitions, seed)]
        results.append([row | place | {"transitions": transitions, "seed": seed} for row in rows])
    return results


def _rows(
    instance: Instance, entrant: Entrant, sizes: list[int], transitions: int | None, seed: int
) -> Iterator[Row]:
    problem, transfer = instance.problem, _transfer(instance)

    def scored() -> dict[int, Row]:
        known, own_seed = given(problem, transitions, seed, instance.number)
        found = entrant.features(known, {min(d, problem.size) for d in sizes}, own_seed)
        measure = partial(_new_scores, transfer)
        return {d: {"note": n} | score(problem, phi, measure) for d, (phi, n) in found.items()}

    try:
        rows = guarded(scored)
    except InputError as error:  # here the user's code, too, may fail and lose nothing else
        rows = Failure.of(error)
    for d in sizes:
        row = rows.row if isinstance(rows, Failure) else rows[min(d, problem.size)]
        note = "; ".join(filter(None, [row["note"], OWN_MODEL if problem.log else ""]))
        yield row | {"d": d, "transfer_limit": transfer.limit(d), "note": note}


def _new_scores(transfer: Transfer, projection: Projection, row: Row) -> Row:
    problem, few = transfer.problem, projection.dimension <= COSTED
    scale = spread(problem.xi, problem.values)
    return {
        "transfer_error": transfer.error(projection.basis),
        "normalised_projection_error": row["projection_error"] / scale if scale else None,
        "updates": cost(TD(), USUAL_BATCH, projection, row).get("updates") if few else None,
    }
