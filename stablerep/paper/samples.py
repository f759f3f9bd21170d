"""`samples`: how far a basis from an empirical P lies from the true one (Appendix C.3)."""

import math
from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

from stablerep.exceptions import MethodError
from stablerep.linalg.arrays import Vector
from stablerep.linalg.geometry import subspace_distance
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import SPAN_ACCURACY
from stablerep.methods import AnyMethod, Bases, bases
from stablerep.methods.basis import Basis
from stablerep.paper.claims import SEEDS, Claim, Judgement, NotRunError
from stablerep.pipeline.columns import Columns, Row, count, where
from stablerep.pipeline.intervals import TAIL, Interval
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.spec import Draws, MethodsSpec, Positive, Seeds, Several
from stablerep.pipeline.stage import Plot, Result, Saved, Stage
from stablerep.pipeline.status import Failure, Status, guarded
from stablerep.pipeline.style import BAND, band, canvas, count_axis, finish, log_scale
from stablerep.pipeline.text import aligned, number
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import empirical

SEEDS_TOGETHER = 5
RESAMPLES = 2_000
ERROR = "subspace error (lower is better)"
AS_CHAIN = (
    "samples passes each P as a chain with one action, whose states are the pairs. If your method "
    "reads the policy, the actions or the labels, set known_policy to true."
)
NAMES = "method transitions d seed rank subspace_error note status"
COLUMNS = Columns(NAMES, keys="method transitions seed d", text="method note status")


class SamplesSpec(MethodsSpec):
    seeds: Seeds = 20
    transitions: Annotated[Several[Draws], Field(max_length=100)] = [10**k for k in range(3, 11)]
    d: Positive = 10
    d_max_transitions: Draws | None = 50_000
    known_policy: bool = False


def run(problem: Problem, spec: SamplesSpec, runner: Runner) -> Result:
    d = runner.cap(problem, "d", spec.d)
    sizes = {transitions: [d] for transitions in spec.transitions}
    if spec.d_max_transitions is not None:
        d_max = runner.cap(problem, "d_max", spec.d_max)
        sizes[spec.d_max_transitions] = sorted({d, *range(1, d_max + 1)})
    methods, every = spec.loaded_methods(), set().union(*sizes.values())
    found = {name: guarded(bases, problem, m, every, spec.solver) for name, m in methods.items()}
    if "random" in found:
        found["random"] = Failure(
            Status.UNDEFINED, "random does not depend on P: it has no sampling error."
        )
    for name, method in methods.items():
        if not (spec.known_policy or isinstance(method, str)) and _reads_actions(
            problem, method, d
        ):
            runner.tell(
                f"the error of {name} is not all from sampling, since it gives another span even "
                f"for the true P. If it is random, seed it. {AS_CHAIN}"
            )
    shared, seeds = (problem, spec.known_policy, spec.solver), range(spec.seeds)
    works = [
        Work(estimate, (*shared, methods[name], _at(truth, sizes[t]), t), seeds, SEEDS_TOGETHER)
        for name, truth in runner.usable(found).items()
        for t in sorted(sizes)
    ]
    rows = [row for work in runner.run(works) for unit in work for row in unit]

    table = [["transitions", *(f"{t:.5g}" for t in sorted(sizes))]]
    for method, own in where(COLUMNS.frame(rows), d=d).groupby("method", sort=False):
        errors = own.groupby("transitions")["subspace_error"].median()
        table.append([method, *(number(error, ".2g") for error in errors)])
    summary = f"median subspace error at d = {d}, over {spec.seeds} seeds\n{aligned(table)}"
    return Result(summary, {"samples": rows})


def _reads_actions(problem: Problem, method: AnyMethod, d: int) -> bool:
    """Tell whether a method's span depends on more than P, r, ξ and γ."""
    size = problem.size
    labels = np.arange(size), np.arange(1)
    chain = Problem(
        problem.P, np.ones((size, 1)), problem.reward, problem.xi, problem.discount, *labels
    )
    chain = replace(chain, available=problem.available.reshape(-1, 1))
    try:
        spans = [bases(own, method, [d])[0][0].columns for own in (problem, chain)]
    except MethodError as error:
        raise MethodError(f"{error}\n{AS_CHAIN}") from None
    return subspace_distance(problem.xi, *spans) > SPAN_ACCURACY


def estimate(
    problem: Problem,
    known_policy: bool,
    solver: str,
    method: AnyMethod,
    truth: dict[int, Basis],
    transitions: int,
    seeds: list[int],
) -> list[list[Row]]:
    results = []
    for seed in seeds:
        # The generator does not depend on the method, so all methods see the same sample.
        rng = generator(seed, "samples", transitions)
        sample = empirical(problem, transitions, known_policy, rng)
        try:
            found = guarded(bases, sample, method, truth, solver, audit=False)
        except MethodError as error:
            raise MethodError(f"on {transitions:,} transitions of seed {seed}, {error}") from None
        at = dict.fromkeys(truth, found) if isinstance(found, Failure) else _at(found, truth)
        unit = {"method": str(method), "transitions": transitions, "seed": seed}
        results.append([unit | {"d": d} | _compare(problem, truth[d], at[d], d) for d in truth])
    return results


def _at(found: Bases, sizes: Container[int]) -> dict[int, Basis]:
    return {d: basis for basis, served in found for d in served if d in sizes}


def _compare(problem: Problem, truth: Basis, found: Basis | Failure, d: int) -> Row:
    if isinstance(found, Failure):
        return found.row | {"note": f"on this sample, {found.note}"}
    exact, estimate = truth.columns[:, : truth.rank(d)], found.columns[:, : found.rank(d)]
    notes = [found.note(d), truth.note(d) and f"in the true basis, {truth.note(d)}"]
    # The error of a basis that stops short measures its rank. Half a conjugate pair is no lack.
    whole = found.rank(d) + (d in found.split_pairs) >= d
    return {
        "status": Status.OK if whole else Status.UNDEFINED,
        "rank": found.rank(d),
        "subspace_error": subspace_distance(problem.xi, exact, estimate),
        "note": "; ".join(filter(None, notes)),
    }


def figure3(samples: Saved) -> Figure:
    spec, rows = samples.spec, samples.table
    d, transitions = min(spec.d, samples.problem.pairs), spec.d_max_transitions
    title = f"Estimation from samples on {samples.problem.name}: {BAND} of {spec.seeds} seeds"
    figure, panels = canvas(title, 2 if transitions else 1)
    rows = rows.assign(whole=rows["status"] == Status.OK)
    usual = rows.groupby(["method", "transitions", "d"])["whole"].transform("mean") >= 0.5
    rows["subspace_error"] = rows["subspace_error"].where(rows["whole"] & usual)
    for method, own in rows.groupby("method", sort=False):
        band(panels[-1], where(own, d=d), "transitions", "subspace_error", method)
        if transitions:
            band(panels[0], where(own, transitions=transitions), "d", "subspace_error", method)
    if transitions:
        panels[0].set(title=f"{transitions:,} transitions", ylabel=ERROR)
        count_axis(panels[0])
    panels[-1].set(title=f"d = {d}", xlabel="transitions", ylabel=ERROR)
    log_scale(panels[-1], "x")
    log_scale(panels[-1], "y")
    return finish(figure)


def _upgrade(spec: object, tables: dict[str, DataFrame]) -> None:
    """Up to release 0.4.0, only the rank and the note told a row's status."""
    rows = tables["samples"]
    split = rows["note"].fillna("").astype(str).str.contains("(?<!basis, )d would split")
    whole = (rows["rank"] + split >= rows["d"]).map({True: Status.OK, False: Status.UNDEFINED})
    rows["status"] = rows["status"].fillna(whole)


def transitions_needed(transitions: Vector, medians: Vector, error: float) -> Interval:
    """Bound the number of transitions from which the median error stays at or below `error`.

    If that lies within the sizes that were tried, both bounds are its log-log interpolation.
    """
    above = np.flatnonzero(medians > error)
    if not len(above):
        return Interval(1.0, transitions[0])
    if above[-1] == len(medians) - 1:
        return Interval(transitions[-1], math.inf)
    pair = [above[-1] + 1, above[-1]]
    logs = np.log(np.maximum(medians[pair], np.finfo(np.float64).tiny))
    needed = float(np.exp(np.interp(np.log(error), logs, np.log(transitions[pair]))))
    return Interval(needed, needed)


def _schur_needs_more_data(error: float, runs: Runs) -> Judgement:
    rivals = "svd", "successor-svd", "laplacian", "safe-laplacian"
    found = runs.having({"known_policy": False})
    if not (saved := next((s for s in found if _has_every_seed(s, "schur", *rivals)), None)):
        raise NotRunError("`stablerep samples figure3`")
    seeds, sizes = saved.spec.seeds, np.unique(where(saved.table, d=10)["transitions"])
    # Row 0 is the seeds as they were run. Methods share the resamples, as they share the samples.
    draws = generator(0, "samples", "bootstrap").integers(seeds, size=(RESAMPLES + 1, seeds))
    draws[0], needed, early = range(seeds), {}, []
    for method in ("schur", *rivals):
        rows = where(saved.table, method=method, d=10)
        # An estimate that failed counts as the largest possible error, √(2d).
        errors = rows["subspace_error"].fillna(math.sqrt(20)).to_numpy().reshape(-1, seeds)
        curves = np.median(errors[:, draws], axis=2).T
        needed[method] = np.array([transitions_needed(sizes, curve, error) for curve in curves])
        at_50k = where(rows, transitions=50_000)["subspace_error"].median()
        early.append(f"{method} {number(at_50k, '.1f')}")
    parts, words, (least, most) = [], [], needed["schur"][0]
    for rival in rivals:
        low, high = (needed["schur"] / needed[rival][:, ::-1]).T
        ends = (np.quantile(v[1:], q, method="nearest") for v, q in ((low, TAIL), (high, 1 - TAIL)))
        parts.append((ratio := Interval(*map(float, ends))).at_least(10))
        words.append(f"{_span(low[0], high[0], '.1f')}× {ratio:.1f} those of {rival}")
    return Judgement(
        parts,
        f"over {seeds} seeds Schur needs {_span(least, most, '.1e')} transitions: "
        f"{', '.join(words)}. At 50,000 transitions the median errors are {', '.join(early)}, "
        f"where the largest possible is {math.sqrt(20):.1f}",
        f"To reach a subspace error of {error:g}, Schur needs {_span(least, most, '.1e')} "
        f"transitions, at least {min(least / needed[rival][0][1] for rival in rivals):.0f} times "
        "as many as any of the others.",
    )


def _has_every_seed(saved: Saved, *methods: str) -> bool:
    rows = where(saved.table, d=10)
    wanted = saved.spec.seeds * rows["transitions"].nunique()
    return saved.spec.seeds >= SEEDS and all(0 < count(rows, method=m) == wanted for m in methods)


def _span(low: float, high: float, style: str) -> str:
    if high == math.inf:
        return f"over {low:{style}}"
    return f"{low:{style}}" if low == high else f"{low:{style}} to {high:{style}}"


CLAIM = Claim(
    "the data that Schur needs",
    "From samples, Schur needs an order of magnitude more data than the SVD and spectral bases",
    "5, Figure 3",
    "to reach a given median subspace error at d = 10, Schur needs at least ten times as many "
    "transitions as each of the others. The three readings set that error to 0.1, 0.3 and 1",
    {f"error {error:g}": partial(_schur_needs_more_data, error) for error in (0.1, 0.3, 1)},
)
PLOTS = {"figure3": Plot(figure3)}
STAGE = Stage("samples", SamplesSpec, run, {"samples": COLUMNS}, PLOTS, upgrade=_upgrade)
