"""Policy iteration with each method, and each basis's TD(0) verdict beside its Q-learning one."""

from functools import cache, partial
from itertools import islice, product
from typing import Annotated, NamedTuple

from pandas import DataFrame
from pydantic import Field

from stablerep.exceptions import InputError, MethodError, NoConvergenceError, NotDefinedError
from stablerep.methods import AnyMethod, bases, use_sparse
from stablerep.methods.basis import Basis
from stablerep.pipeline.columns import Columns, Row, count, where
from stablerep.pipeline.runner import Failure, Runner, Work, attempt
from stablerep.pipeline.spec import BasesSpec, Positive, Seed, Several
from stablerep.pipeline.stage import Result
from stablerep.pipeline.text import aligned, number
from stablerep.problems.planning import uniform
from stablerep.problems.problem import Problem
from stablerep.problems.settings import Chance, Whole
from stablerep.stability.algorithms.q_learning import QLearning
from stablerep.stability.algorithms.td import nested_stability
from stablerep.stability.projection.project import project_model
from stablerep.studies.control.iteration import optimal_return, policy_iteration, policy_return

FEATURES = "fixed", "refreshed"
TABLES = {
    "control": Columns(
        "method d features iteration verdict margin relative_return",
        keys="method d features iteration",
        text="method features verdict",
    ),
    "control.verdicts": Columns(
        "method d rank td_verdict td_margin q_verdict q_margin",
        keys="method d",
        text="method td_verdict q_verdict",
    ),
}


class ControlSpec(BasesSpec):
    d: Several[Positive] = [10, 21, 40]
    iterations: Annotated[Whole, Field(ge=1, le=1_000)] = 15
    epsilon: Chance = 0.1
    d_max: Annotated[Whole, Field(ge=0)] | None = None  # for Q-learning; None is the largest d
    seed: Seed = 0


class Iterated(NamedTuple):
    rows: list[Row]
    notes: list[str]  # why runs stopped early


def run(problem: Problem, spec: ControlSpec, runner: Runner) -> Result:
    if not (problem.known.sum(axis=1) > 1).any():
        raise InputError(
            f"control needs a choice, but no state of {problem.name} has two actions to choose "
            "from. Use `stablerep exact` or `stablerep td` for a fixed policy."
        )
    sizes = sorted({runner.cap(problem, "d", d) for d in spec.d})
    most = sizes[-1] if spec.d_max is None else runner.cap(problem, "d_max", spec.d_max)
    use_sparse(problem, max(most, *sizes), spec.solver)  # refuses what is too large, before work
    if not (optimal := optimal_return(problem)) > 0:
        effect = "is above 1 for a worse policy" if optimal else "is left empty"
        runner.tell(f"the optimal return is {optimal:.4g}, so relative_return {effect}.")

    shared, methods = (problem, spec.solver, spec.seed), spec.loaded_methods()
    settings = sizes, spec.iterations, spec.epsilon, optimal
    (results,) = runner.run([Work(iterate, (*shared, *settings), [*methods.values()])])
    iterated: dict[str, Iterated] = runner.sift(dict(zip(methods, results, strict=True)))
    for note in (note for own in iterated.values() for note in own.notes):
        runner.tell(note)
    if not (rows := [row for own in iterated.values() for row in own.rows]):
        raise InputError("the uniform policy, from which control starts, cannot be evaluated here.")
    verdicts: list[Row] = []
    compared = [methods[name] for name in iterated if most]
    for found in runner.run([Work(compare, (*shared, most), compared)])[0]:
        if isinstance(found, Failure):
            runner.tell(f"no Q-learning verdicts: {found}")
        else:
            verdicts += found
    summary = aligned(run_table(TABLES["control"].frame(rows)))
    if verdicts:
        summary += f"\n\n{aligned(verdict_table(TABLES['control.verdicts'].frame(verdicts)))}"
    return Result(summary, {"control": rows, "control.verdicts": verdicts})


def iterate(
    problem: Problem,
    solver: str,
    seed: int,
    sizes: list[int],
    iterations: int,
    epsilon: float,
    optimal: float,
    method: AnyMethod,
) -> Iterated | Failure:
    """Run policy iteration for each d, with fixed and with refreshed features.

    A run that stops early keeps its rows. A failure is returned only if no run has any.
    """
    found, failure = Iterated([], []), None
    for d, features in product(sizes, FEATURES):
        build = partial(_basis, method=method, d=d, solver=solver, seed=seed)
        steps, done = policy_iteration(problem, build, d, epsilon, features == "refreshed"), 0
        try:
            for done, (stability, greedy) in enumerate(islice(steps, iterations), 1):
                value = None if greedy is None else policy_return(problem, uniform(greedy))
                row = {"method": str(method), "d": d, "features": features, "iteration": done}
                row |= {"verdict": stability.verdict, "margin": stability.margin}
                ratio = value / optimal if optimal and value is not None else None
                found.rows.append(row | {"relative_return": ratio})
        except MethodError:
            raise
        except (InputError, NoConvergenceError) as error:
            failure = error if isinstance(error, Failure) else failure
            found.notes.append(
                f"{method} at d = {d}, {features}, stopped after {done} of {iterations} "
                f"iterations: {error}"
            )
    return failure if failure and not found.rows else found


def _basis(problem: Problem, method: AnyMethod, d: int, solver: str, seed: int) -> Basis:
    found = attempt(bases, problem, method, [d], solver, seed, audit=False)
    if isinstance(found, Failure):
        raise found
    ((basis, _),) = found
    if not basis.rank(d):
        raise NotDefinedError(f"{method} has no features at d = {d}: {basis.note(d)}.")
    return basis


def compare(
    problem: Problem, solver: str, seed: int, size: int, method: AnyMethod
) -> list[Row] | Failure:
    """Judge the bases of `exact`, which are built for the problem's own target policy."""
    found = attempt(bases, problem, method, range(1, size + 1), solver, seed, audit=False)
    if isinstance(found, Failure):
        return found
    return [{"method": str(method)} | row for each in found for row in _verdicts(problem, *each)]


def _verdicts(problem: Problem, basis: Basis, sizes: list[int]) -> list[Row]:
    widths = {d: basis.width(d) for d in sizes if basis.rank(d)}
    td = nested_stability(problem, basis.features, set(widths.values())) if widths else {}

    @cache
    def judge(width: int) -> Row:
        row: Row = {"td_verdict": td[width].verdict, "td_margin": td[width].margin}
        try:
            projection = project_model(problem, basis.features[:, :width])
        except InputError:  # columns outside the range of float64
            return row | {"q_verdict": "undecided"}
        finding = QLearning().judge(projection)
        return row | {"q_verdict": finding.verdict, "q_margin": finding.margin}

    return [{"d": d, "rank": basis.rank(d)} | judge(width) for d, width in widths.items()]


def run_table(rows: DataFrame) -> list[list[str]]:
    headings = (f"{kind}: {what}" for kind in FEATURES for what in ("stable", "last return"))
    table = [["method", "d", *headings]]
    for (method, d), both in rows.groupby(["method", "d"], sort=False):
        table.append([method, f"{d:.0f}"])
        for one in (where(both, features=kind) for kind in FEATURES):
            last = number(one["relative_return"].iloc[-1] if len(one) else None, "z.2f")
            table[-1] += [f"{count(one, verdict='stable')} of {len(one)}", last]
    return table


def verdict_table(rows: DataFrame) -> list[list[str]]:
    verdicts = "stable", "unstable", "undecided"
    table = [["method", "TD(0) stable", "of those, Q-learning stable", *verdicts[1:]]]
    for method, own in rows.groupby("method", sort=False):
        safe = where(own, td_verdict="stable")
        counts = (str(count(safe, q_verdict=verdict)) for verdict in verdicts)
        table.append([method, f"{len(safe)} of {len(own)}", *counts])
    return table
