"""The text output of `check`, `value` and `repair`."""

import math
from collections.abc import Iterator

from stablerep.linalg.geometry import weighted_qr
from stablerep.pipeline.text import aligned, number, share
from stablerep.problems.problem import Problem
from stablerep.problems.value import Value
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.analysis.accuracy import span_errors
from stablerep.stability.analysis.diagnosis import Check
from stablerep.stability.analysis.remedies import Remedy, three_digits
from stablerep.stability.analysis.repair import Action, Transform
from stablerep.stability.projection.operator import given
from stablerep.stability.projection.projection import Projection
from stablerep.stability.runs.run import Run

CAUSES = {
    "basis": "basis. TD is stable on this subspace once the features are whitened.",
    "span": "span. TD diverges on this subspace even after whitening.",
    "coverage": "coverage. {uncovered} of the bootstrap target lies where the data never goes.",
}
REMEDIES = {
    "whiten": "whiten the features (`stablerep repair`)",
    "reweight": "replay with priorities (`repair --reweight`)",
    "tdc": "use TDC, with a step ratio of {:g}",
    "emphatic": "use emphatic TD",
    "trace": "use traces, with λ = {:g}",
    "extend": "extend to {:g} features (`stablerep repair`)",
    "reduce": "reduce to {:g} features (`repair --reduce`)",
    "discount": "lower the discount to {:g}",
    "weight-decay": "add weight decay of {:g}",
}
ACTIONS = {
    "unchanged": "Already stable: the features are unchanged.",
    "whitened": "Whitened: the span and the TD fixed point are unchanged.",
    "extended": "Extended: the span holds the original one on the visited pairs, and {added} more.",
    "reduced": "Reduced: the span is smaller by {dropped}, and the TD fixed point is another.",
    "reweighted": "Reweighted: the features are unchanged. Replay each transition in proportion to "
    "its pair's `priority`.",
}

EXACT = 1e-12  # a smaller relative error is rounding, and is shown as 0
SLOW = "the slowest mode is lost in rounding. Whiten the features (`transform`), and check again."
TARGETS = (
    "With a target network, a short period behaves like TD(0) and a very long one like fitted Q. "
    "Periods between are not judged, and all need more updates. "
    "TDC, traces and emphasis are judged without one."
)
AVERAGED = "this is for next actions averaged under π. Sampling them adds noise."
NO_REWARDS = "without rewards the noise at this step is unknown, and can be large. Give `reward`."


def headline(check: Check, problem: Problem | None) -> str:
    margin = "" if check.margin is None else f"margin {check.margin:.6g}, "
    return (
        f"{check.verdict} ({margin}rank {check.rank} of {check.dimension}, "
        f"discount {check.discount}){_quality(check.relative_td_error, problem)}"
    )


def explain(
    check: Check, algorithm: Algorithm, problem: Problem | None, quick: bool, advised: bool
) -> Iterator[str]:
    """Yield the answer line by line, the verdict first, each as soon as it is known."""
    width = max(len(algorithm.title), len("Driven by")) + 3
    for label, text in _findings(check, algorithm, problem, quick, advised):
        yield f"{label and f'{label}:':{width}}{text}"


def _findings(
    check: Check, algorithm: Algorithm, problem: Problem | None, quick: bool, advised: bool
) -> Iterator[tuple[str, str]]:
    finding, title = check.finding, algorithm.title
    if title != "TD(0)":
        quality = _quality(finding.relative_td_error, problem)
        yield title, _judged(finding.verdict, finding.margin) + quality
        yield "Because", finding.evidence
        yield from _run(check, problem, advised)
    yield "TD(0)", headline(check, problem)
    if title == "TD(0)" and check.verdict == "undecided":
        yield "Because", finding.evidence
    if (error := check.normalised_error) is not None:
        shown = error * ((check.relative_td_error or 0) > EXACT)
        yield "Error", f"{shown:.3g} normalised, where the best constant scores 1"
    if not quick and (value := check.value):
        yield from _worth(value)
    yield "Whitened", _judged(check.whitened_verdict, check.whitened_margin)
    if finding.algorithm != "fqe":
        yield "Fitted Q", check.fqe_verdict
    if check.cause:
        yield "Cause", CAUSES[check.cause].format(uncovered=share(check.uncovered_share))
    elif check.verdict == "unstable" and check.whitened_margin is not None:
        yield (
            "Cause",
            "basis or span. Which one depends on the whitened verdict, which is undecided.",
        )
    if check.diverging_pairs:
        yield "Driven by", "; ".join(check.diverging_pairs)
    if check.uncovered_share >= 1e-6 and check.cause != "coverage":
        yield "Uncovered", f"{share(check.uncovered_share)} of the bootstrap target"
    if title == "TD(0)":
        yield from _run(check, problem, advised)
    if not check.run and check.max_expected_step_size is not None:
        bound = f"below {check.max_expected_step_size:.3g} for expected TD(0) updates"
        yield "Step size", f"{bound}. Minibatches can need a far smaller one: see --batch-size."
    if check.stable_share is not None:
        yield "Bootstrap", f"{check.stable_share:.0%} of resamples are stable"
    if not quick:
        if check.critical_discount is not None:
            yield "Discount", f"TD(0) is stable below {check.critical_discount:.6g}"
        heading = "Remedies" if title == "TD(0)" else "For TD(0)"
        yield from _listed(heading, _remedies(check))
        yield from _listed(
            "Doubtful", [[*_remedy(r), r.caveat] for r in check.remedies if r.caveat]
        )
    if finding.algorithm == "fqe" and finding.verdict != "stable" and check.verdict == "stable":
        yield "Remedy", "use TD(0) without a target network, or lower the discount"
    if check.target_discount is not None:
        yield "Target", f"the default, ε-greedy and built for discount {check.target_discount}"
    yield "Scope", f"{algorithm.scope} {TARGETS}" if title == "TD(0)" else algorithm.scope


def worth(value: Value) -> Iterator[str]:
    """Yield the lines of `stablerep value`."""
    return (f"{label and f'{label}:':8}{text}" for label, text in _worth(value))


def _worth(value: Value) -> Iterator[tuple[str, str]]:
    interval = f" (95% interval {value.low:.4g} to {value.high:.4g})"
    yield "Value", f"{value.estimate:.4g}{interval * (value.low < value.high)}"
    yield "Start", value.start
    yield from (("", note) for note in value.notes)


def _judged(verdict: str, margin: float | None) -> str:
    return verdict if margin is None else f"{verdict} (margin {margin:.6g})"


def _run(check: Check, problem: Problem | None, advised: bool) -> Iterator[tuple[str, str]]:
    if (run := check.run) is None or (advised and run.verdict == "unstable"):
        return
    batch = f"at batch size {run.batch_size:,}"
    if not advised:
        yield "Step size", f"{run.step_size} is {run.verdict} in mean square {batch}"
    elif run.step_size:
        yield "Step size", f"use {run.step_size:.3g} {batch}"
    else:
        yield "Step size", f"none is known to be safe {batch}"
        if check.finding.verdict == check.whitened_verdict == "stable":
            yield "", SLOW
    if run.max_step_size:
        safe, unsafe = run.max_step_size, run.min_diverging_step_size
        limit = f"the mean square of the weights stays bounded up to {_rounded_down(safe):.3g}"
        yield "", limit + (f", and not from {-_rounded_down(-unsafe):.3g}" if unsafe else "")
    if run.updates:
        noise = "" if run.noise is None else f"; then noise of {share(run.noise)} remains"
        yield "Updates", f"about {_about(run.updates)} to come near the fixed point{noise}"
        if problem and len(problem.actions) > 1:
            yield "", AVERAGED
        if run.noise is None and check.weights is None:
            yield "", NO_REWARDS


def _rounded_down(value: float) -> float:
    return three_digits(value, math.floor)


def _about(count: int) -> str:
    return f"{float(f'{count:.2g}'):,.0f}" if count < 1e6 else f"{count:.1e}"


def _listed(heading: str, rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    """Lay out rows under one heading, without the columns that are empty in all of them."""
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    for k, line in enumerate(aligned(list(zip(*columns, strict=True))).splitlines()):
        yield "" if k else heading, line


def _remedy(remedy: Remedy) -> list[str]:
    quality = _quality(remedy.relative_td_error).removeprefix("; ") or remedy.note
    return [REMEDIES[remedy.name].format(remedy.value), quality]


def _course(run: Run | None) -> str:
    if not (run and run.updates):
        return ""
    return f"step {run.step_size:.2g}, {_about(run.updates)} updates of {run.batch_size:,}"


def _remedies(check: Check) -> list[list[str]]:
    """Return a row for each remedy without a caveat, and then any other advice."""
    rows = [[*_remedy(r), _course(r.run)] for r in check.remedies if not r.caveat]
    if check.verdict == "undecided" and check.whitened_verdict == "stable":
        rows.append([REMEDIES["whiten"], "", ""])
    elif check.verdict == "undecided" and 0 < len(check.eigenvalues) < check.dimension:
        rows.append(["remove dependent columns, or put all on one scale", "", ""])
    elif check.verdict == "unstable" and check.cause != "basis" and check.uncovered_share >= 1e-6:
        rows.append(["collect more data where the target policy leads", "", ""])
    elif check.verdict == "unstable" and not rows and check.relative_td_error is not None:
        rows.append(["try other features: no sound change to these beats predicting 0", "", ""])
    return rows


def _quality(error: float | None, problem: Problem | None = None) -> str:
    against = " in the log's own model" if problem and problem.log else ""
    return "" if error is None else f"; TD error {share(error * (error > EXACT))} of ‖Q‖{against}"


def repaired(action: Action, before: Projection, after: Projection) -> str:
    table: list[list[object]] = [
        ["", "verdict", "margin", "features", "policy error", "projection error", "TD error/‖Q‖"]
    ]
    for label, projection in (("before", before), ("after", after)):
        model, basis = projection.modelled, projection.basis
        nearest = span_errors(model.asked, weighted_qr(model.asked.xi, basis)).projection_error
        quality = number(span_errors(model.problem, basis).policy_error, ".2f"), number(nearest)
        table.append([label, *_standing(projection), *quality, share(projection.relative_error)])
    added = after.rank - before.rank
    against = "\nThe errors are in the log's own model." if model.behaviour.pairs.log else ""
    return f"{ACTIONS[action].format(added=added, dropped=-added)}\n{aligned(table)}{against}"


def transformed(before: Projection, transform: Transform) -> str:
    found, size = transform.stability, transform.matrix.shape[1]
    header = ["", "verdict", "margin", "features"]
    after = ["after", found.verdict, number(found.margin), size]
    action = f"{transform.action.capitalize()}: use phi @ transform and next_phi @ transform."
    if transform.action == "unchanged":
        action = "Already stable: `transform` is the identity."
    return f"{action}\n{aligned([header, ['before', *_standing(before)], after])}"


def _standing(projection: Projection) -> tuple[object, ...]:
    margin = number(projection.operator.given.margin)
    return projection.verdict(given), margin, projection.dimension
