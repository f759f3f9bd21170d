"""Policy iteration with each method, and each basis's TD(0) verdict beside its Q-learning one.

An iteration finds π's TD fixed point, and makes π ε-greedy for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Annotated, NamedTuple

import numpy as np
from pandas import DataFrame
from pydantic import Field

from stablerep.benchmark.scores import score_each
from stablerep.exceptions import InputError, MethodError, NoConvergenceError, NotDefinedError
from stablerep.linalg.arrays import Mask, Matrix, Vector
from stablerep.linalg.geometry import inner
from stablerep.linalg.inertia import Stability, fixed_point
from stablerep.linalg.tolerances import TIE
from stablerep.methods import AnyMethod, bases, use_sparse
from stablerep.methods.basis import Basis
from stablerep.pipeline.columns import Columns, Row, count, where
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.spec import BasesSpec, Positive, Seed, Several
from stablerep.pipeline.stage import Result
from stablerep.pipeline.status import Failure, guarded
from stablerep.pipeline.text import aligned, number
from stablerep.problems.matrices import scale_rows
from stablerep.problems.planning import (
    best,
    choice_matrix,
    distances,
    epsilon_greedy,
    optimal_values,
    uniform,
)
from stablerep.problems.problem import Problem
from stablerep.settings import Chance, Whole
from stablerep.stability.algorithms.q_learning import QLearning
from stablerep.stability.algorithms.td import nested_stability
from stablerep.stability.analysis.accuracy import Ranking
from stablerep.stability.projection.model import iteration_matrix
from stablerep.stability.projection.projection import Projection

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
    iterated: dict[str, Iterated] = runner.usable(dict(zip(methods, results, strict=True)))
    for note in (note for own in iterated.values() for note in own.notes):
        runner.tell(note)
    if not (rows := [row for own in iterated.values() for row in own.rows]):
        raise InputError("the uniform policy, from which control starts, cannot be evaluated here.")
    verdicts: list[Row] = []
    compared = [methods[name] for name in iterated if most]
    for found in runner.run([Work(compare, (*shared, most), compared)])[0]:
        if isinstance(found, Failure):
            runner.tell(f"no Q-learning verdicts: {found.note}")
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
            failure = failure if type(error) is InputError else Failure.of(error)
            found.notes.append(
                f"{method} at d = {d}, {features}, stopped after {done} of {iterations} "
                f"iterations: {error}"
            )
    return failure if failure and not found.rows else found


def _basis(problem: Problem, method: AnyMethod, d: int, solver: str, seed: int) -> Basis:
    ((basis, _),) = bases(problem, method, [d], solver, seed, audit=False)
    if not basis.rank(d):
        raise NotDefinedError(f"{method} has no features at d = {d}: {basis.note(d)}.")
    return basis


def compare(
    problem: Problem, solver: str, seed: int, size: int, method: AnyMethod
) -> list[Row] | Failure:
    """Judge the bases of `exact`, which are built for the problem's own target policy."""
    found = guarded(bases, problem, method, range(1, size + 1), solver, seed, audit=False)
    if isinstance(found, Failure):
        return found
    rows = (row for own in found for row in score_each(problem, *own, _q_learning) if row["rank"])
    return [
        {"method": str(method), "td_verdict": row["verdict"], "td_margin": row["margin"]}
        | {"q_verdict": "undecided"}
        | row
        for row in rows
    ]


def _q_learning(projection: Projection, row: Row) -> Row:
    finding = QLearning().judge(projection)
    return {"q_verdict": finding.verdict, "q_margin": finding.margin}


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


class Evaluation(NamedTuple):
    stability: Stability  # of TD(0), for the policy that was evaluated
    greedy: Mask | None  # (S, A), the greedy actions at the fixed point; None if there is none


def policy_iteration(
    problem: Problem, build: Callable[[Problem], Basis], d: int, epsilon: float, refresh: bool
) -> Iterator[Evaluation]:
    """Yield the evaluation of each policy in turn, from the uniform one and with ξ fixed.

    The fixed point is solved for, so the iteration goes on where TD(0) itself would diverge. Where
    it cannot go on, it raises `InputError`, or whatever `build` does.
    """
    problem = replace(problem, policy=uniform(problem.known))
    basis = build(problem)
    while True:
        yield (found := evaluate(problem, basis, d))
        if found.greedy is None:
            raise NotDefinedError("TD(0) has no unique fixed point to improve on.")
        problem = replace(problem, policy=epsilon_greedy(found.greedy, problem.known, epsilon))
        basis = build(problem) if refresh else basis


def evaluate(problem: Problem, basis: Basis, d: int) -> Evaluation:
    """Judge the features as they are, and solve for the fixed point in a basis of their span."""
    width = basis.width(d)
    stability = nested_stability(problem, basis.features[:, :width], [width])[width]
    span = basis.columns[:, : basis.rank(d)]
    theta = fixed_point(iteration_matrix(problem, span), inner(problem.xi, span, problem.reward))
    if theta is None:
        return Evaluation(stability, None)
    estimate = (span @ theta).reshape(problem.policy.shape)
    return Evaluation(stability, Ranking.of(problem).greedy(estimate))


def policy_return(problem: Problem, policy: Matrix) -> float | None:
    """Return a policy's value at the start distribution; None if γ = 1 leaves it none.

    A state counts only if the policy reaches it and can still earn a reward from it. So at γ = 1
    a policy that idles for ever without reward has a value, though its episodes do not end.
    """
    choices, start = choice_matrix(policy), _start(problem)
    chain, paid = choices @ problem.transitions, choices @ np.abs(problem.reward) > 0
    steps = distances(chain, start) + distances(chain.T, 1.0 * paid)
    counted = np.repeat(steps < np.inf, len(problem.actions))
    moves, reward = scale_rows(problem.transitions, counted), problem.reward * counted
    try:
        values = replace(problem, policy=policy, transitions=moves, reward=reward).values
    except InputError:
        return None
    return float(start @ (choices @ values))


def optimal_return(problem: Problem) -> float:
    """Return V* at the start distribution, or 0 if it is within rounding error of 0."""
    model = problem.transitions, problem.reward, problem.discount, problem.known, problem.states
    terms = _start(problem) * best(np.where(problem.known, optimal_values(*model), -np.inf))
    return float(terms.sum()) if abs(terms.sum()) > TIE * np.abs(terms).sum() else 0.0


def _start(problem: Problem) -> Vector:
    states = len(problem.states)
    return np.full(states, 1 / states) if problem.start is None else problem.start
