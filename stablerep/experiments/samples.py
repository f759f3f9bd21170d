"""`samples`: how far a basis from an empirical P lies from the true one (Appendix C.3)."""

import numpy as np

from stablerep.linalg.geometry import subspace_distance
from stablerep.pipeline.runner import Work
from stablerep.pipeline.saved import Rows, columns
from stablerep.pipeline.spec import SamplesSpec
from stablerep.pipeline.stage import Context, Failure, attempt
from stablerep.pipeline.store import Result, Row, as_csv
from stablerep.pipeline.text import aligned, number
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import empirical
from stablerep.representations.basis import Basis
from stablerep.seeds import generator

SEEDS_TOGETHER = 5


def compute(problem: Problem, spec: SamplesSpec, context: Context) -> Result:
    d = context.cap(problem, "d", spec.d)
    sizes = {transitions: [d] for transitions in spec.transitions}
    if spec.d_max_transitions is not None:
        d_max = context.cap(problem, "d_max", spec.d_max)
        sizes[spec.d_max_transitions] = sorted({d, *range(1, d_max + 1)})
    most = max(map(max, sizes.values()))
    found = {method: attempt(problem, method, most, spec.solver, 0) for method in spec.methods}
    if "random" in found:
        found["random"] = Failure(
            "random does not depend on P, so it has no sampling error.", False
        )
    truths = context.sift(found)
    works = [
        Work(
            estimate_seeds,
            (method, truth, transitions, sizes[transitions], spec.known_policy, spec.solver),
            range(spec.seeds),
            SEEDS_TOGETHER,
        )
        for method, truth in truths.items()
        for transitions in sorted(sizes)
    ]
    rows = [row for work in context.runner.run(problem, works) for unit in work for row in unit]

    at_d = Rows(rows).where(d=d)
    table: list[list[object]] = [["transitions", *(f"{t:.5g}" for t in sorted(sizes))]]
    for method in truths:
        cells = (at_d.where(method=method, transitions=t) for t in sorted(sizes))
        table.append([method, *(number(cell.median("subspace_error"), ".2g") for cell in cells)])
    summary = f"median subspace error at d = {d}, over {spec.seeds} seeds\n{aligned(table)}"
    return Result({"samples.csv": as_csv(columns("samples"), rows)}, summary)


def estimate_seeds(
    problem: Problem,
    method: str,
    truth: Basis,
    transitions: int,
    sizes: list[int],
    known_policy: bool,
    solver: str,
    seeds: list[int],
) -> list[list[Row]]:
    results = []
    for seed in seeds:
        # The stream is not named after the method, so all methods see the same sample.
        sample = empirical(
            problem, transitions, known_policy, generator(seed, "samples", transitions)
        )
        found = attempt(sample, method, max(sizes), solver, 0, audit=False)
        unit = {"method": method, "transitions": transitions, "seed": seed}
        results.append([unit | {"d": d} | _compare(problem, truth, found, d) for d in sizes])
    return results


def _compare(problem: Problem, truth: Basis, found: Basis | Failure, d: int) -> Row:
    if isinstance(found, Failure):
        return {"rank": 0, "subspace_error": np.nan, "note": f"on this sample, {found.reason}"}
    exact, estimate = truth.columns[:, : truth.rank(d)], found.columns[:, : found.rank(d)]
    notes = [found.note(d), truth.note(d) and f"in the true basis, {truth.note(d)}"]
    return {
        "rank": found.rank(d),
        "subspace_error": subspace_distance(problem.xi, exact, estimate),
        "note": "; ".join(filter(None, notes)),
    }
