"""`samples`: how far a basis from an empirical P lies from the true one (Appendix C.3)."""

import math
from typing import Annotated

import numpy as np
from matplotlib.figure import Figure
from pydantic import Field

from stablerep.exceptions import NotDefinedError
from stablerep.linalg.geometry import subspace_distance
from stablerep.pipeline.claims import SEEDS, Claim, Finding, NotRunError, Runs
from stablerep.pipeline.frames import Columns, Frame, Row, groups, median, quantiles, where
from stablerep.pipeline.runner import Failure, Runner, Work, attempt
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.spec import Draws, MethodsSpec, Positive, Seeds, Several
from stablerep.pipeline.stage import Plot, Result, Stage
from stablerep.pipeline.style import BAND, band, canvas, count_axis, legend_below, log_scale
from stablerep.pipeline.text import aligned, number
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import empirical
from stablerep.representations import decompose
from stablerep.representations.basis import Basis
from stablerep.seeds import generator

SEEDS_TOGETHER = 5
ERROR = "subspace error (lower is better)"
NAMES = "method transitions d seed rank subspace_error note"
COLUMNS = Columns(NAMES, keys="method transitions seed d", text="method note")


class Spec(MethodsSpec):
    seeds: Seeds = 20
    transitions: Annotated[Several[Draws], Field(max_length=100)] = [10**k for k in range(3, 11)]
    d: Positive = 10
    d_max_transitions: Draws | None = 50_000
    known_policy: bool = False


def run(problem: Problem, spec: Spec, runner: Runner) -> Result:
    d = runner.cap(problem, "d", spec.d)
    sizes = {transitions: [d] for transitions in spec.transitions}
    if spec.d_max_transitions is not None:
        d_max = runner.cap(problem, "d_max", spec.d_max)
        sizes[spec.d_max_transitions] = sorted({d, *range(1, d_max + 1)})
    most = max(map(max, sizes.values()))
    found = {m: attempt(decompose, problem, m, most, spec.solver) for m in spec.methods}
    if "random" in found:
        found["random"] = NotDefinedError("random does not depend on P: it has no sampling error.")
    shared, seeds = (problem, spec.known_policy, spec.solver), range(spec.seeds)
    works = [
        Work(estimate, (*shared, method, truth, t, sizes[t]), seeds, SEEDS_TOGETHER)
        for method, truth in runner.sift(found).items()
        for t in sorted(sizes)
    ]
    rows = [row for work in runner.run(works) for unit in work for row in unit]

    table = [["transitions", *(f"{t:.5g}" for t in sorted(sizes))]]
    for method, own in groups(where(COLUMNS.frame(rows), d=d), "method").items():
        errors = (cell["subspace_error"] for cell in groups(own, "transitions").values())
        table.append([method, *(number(median(cell), ".2g") for cell in errors)])
    summary = f"median subspace error at d = {d}, over {spec.seeds} seeds\n{aligned(table)}"
    return Result(summary, {"samples": rows})


def estimate(
    problem: Problem,
    known_policy: bool,
    solver: str,
    method: str,
    truth: Basis,
    transitions: int,
    sizes: list[int],
    seeds: list[int],
) -> list[list[Row]]:
    results = []
    for seed in seeds:
        # The stream is not named after the method, so all methods see the same sample.
        rng = generator(seed, "samples", transitions)
        sample = empirical(problem, transitions, known_policy, rng)
        found = attempt(decompose, sample, method, max(sizes), solver, audit=False)
        unit = {"method": method, "transitions": transitions, "seed": seed}
        results.append([unit | {"d": d} | _compare(problem, truth, found, d) for d in sizes])
    return results


def _compare(problem: Problem, truth: Basis, found: Basis | Failure, d: int) -> Row:
    if isinstance(found, Failure):
        return {"rank": 0, "subspace_error": np.nan, "note": f"on this sample, {found}"}
    exact, estimate = truth.columns[:, : truth.rank(d)], found.columns[:, : found.rank(d)]
    notes = [found.note(d), truth.note(d) and f"in the true basis, {truth.note(d)}"]
    return {
        "rank": found.rank(d),
        "subspace_error": subspace_distance(problem.xi, exact, estimate),
        "note": "; ".join(filter(None, notes)),
    }


def figure3(samples: Saved) -> Figure:
    spec, rows = samples.spec, samples.table
    d, transitions = min(spec.d, samples.problem.pairs), spec.d_max_transitions
    title = f"Estimation from samples on {samples.problem.name}: {BAND} of {spec.seeds} seeds"
    figure = canvas(title, 11, 4.2)
    panels = list(figure.subplots(1, 2 if transitions else 1, squeeze=False)[0])
    for method, own in groups(rows, "method").items():
        band(panels[-1], where(own, d=d), "transitions", "subspace_error", method)
        if transitions:
            band(panels[0], where(own, transitions=transitions), "d", "subspace_error", method)
    if transitions:
        panels[0].set(title=f"{transitions:,} transitions", ylabel=ERROR)
        panels[0].set_ylim(bottom=0)
        count_axis(panels[0])
    panels[-1].set(title=f"d = {d}", xlabel="transitions", ylabel=ERROR)
    at_d = groups(where(rows, d=d, transitions=transitions), "method")
    # A basis that stops short has fewer directions to get wrong, which flatters it.
    short = [m for m, own in at_d.items() if median(own["rank"]) < d - 1]
    if short:
        remark = f"rank falls short of d = {d} in most seeds: {', '.join(short)}"
        panels[0].set_title(f"{transitions:,} transitions\n{remark}")
    log_scale(panels[-1], "x")
    log_scale(panels[-1], "y")
    legend_below(figure, panels, 7)
    return figure


def transitions_needed(rows: Frame, error: float) -> tuple[float, float]:
    """Bound where the median falls to `error` for good.

    Within the sizes that were tried both bounds are the log-log interpolation.
    """
    transitions, (medians,) = quantiles(rows, "subspace_error", "transitions", [0.5])
    above = np.flatnonzero(medians > error)
    if not len(above):
        return 1.0, float(transitions.min(initial=math.inf))
    if above[-1] == len(medians) - 1:
        return float(transitions[-1]), math.inf
    pair = [above[-1] + 1, above[-1]]
    logs = np.log(np.maximum(medians[pair], np.finfo(np.float64).tiny))
    needed = float(np.exp(np.interp(np.log(error), logs, np.log(transitions[pair]))))
    return needed, needed


def _schur_needs_more_data(runs: Runs) -> Finding:
    rivals = ("svd", "successor-svd", "laplacian", "safe-laplacian")
    rows = {m: where(runs.single("").table, method=m, d=10) for m in ("schur", *rivals)}
    seeds = min(len(set(own["seed"])) for own in rows.values())
    if seeds < SEEDS:
        raise NotRunError(f"`stablerep samples`, with {SEEDS} seeds or more")
    schur = transitions_needed(rows["schur"], 0.1)
    bounds = {rival: transitions_needed(rows[rival], 0.1) for rival in rivals}
    ratios = {rival: (schur[0] / high, schur[1] / low) for rival, (low, high) in bounds.items()}
    if any(low < 10 <= high for low, high in ratios.values()):
        raise NotRunError("`stablerep samples` over a wider range of transitions")
    early = {m: median(where(rows[m], transitions=50_000)["subspace_error"]) for m in rows}
    return Finding(
        [low >= 10 for low, _ in ratios.values()],
        f"over {seeds} seeds, Schur needs {_span(schur, '.1e')} transitions: "
        + ", ".join(f"{_span(ratio, '.1f')}× {rival}" for rival, ratio in ratios.items())
        + ". At 50,000 the median errors are "
        + ", ".join(f"{method} {number(error, '.1f')}" for method, error in early.items())
        + f", against a ceiling of {math.sqrt(20):.1f}",
    )


def _span(bounds: tuple[float, float], style: str) -> str:
    low, high = (format(bound, style) for bound in bounds)
    return low if low == high else f"over {low}" if high == "inf" else f"{low} to {high}"


CLAIM = Claim(
    "Schur needs ten times more data",
    "to reach median error 0.1 at d = 10, against each SVD and Laplacian method",
    _schur_needs_more_data,
)
STAGE = Stage(
    "samples",
    Spec,
    run,
    {"samples": COLUMNS},
    {"figure3": Plot(figure3, "Figure 3. Estimation from samples.")},
    [CLAIM],
    required=lambda folder: {"known_policy": False},
)
