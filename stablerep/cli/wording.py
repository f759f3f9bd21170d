"""What check and repair say to a person."""

from collections.abc import Iterator

from stablerep.algorithms.base import Algorithm
from stablerep.analysis.accuracy import span_errors
from stablerep.analysis.check import Check
from stablerep.analysis.repair import Action, Transform
from stablerep.pipeline.text import aligned, number, share
from stablerep.projection.operator import given
from stablerep.projection.projection import Projection

CAUSES = {
    "basis": "basis. The span is stable, but this parametrisation of it is not.",
    "span": "span. These functions grow under the target policy faster than the discount shrinks "
    "them, whitened too.",
    "coverage": "coverage. {uncovered} of the bootstrap target lies where the data never goes.",
}
REMEDIES = {
    "whiten": "whiten the features (`stablerep repair`)",
    "emphatic": "use emphatic TD",
    "trace": "use traces, with λ of {:g} or more",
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
}


def headline(check: Check) -> str:
    margin = "" if check.margin is None else f"margin {check.margin:.6g}, "
    return (
        f"{check.verdict} ({margin}rank {check.rank} of {check.dimension}, "
        f"discount {check.discount}){_quality(check.relative_td_error)}"
    )


def explain(check: Check, algorithm: Algorithm, quick: bool) -> Iterator[str]:
    """Yield the answer line by line, the verdict first, each as soon as it is known."""
    width = max(len(algorithm.title), len("Driven by")) + 3
    for label, text in _findings(check, algorithm, quick):
        yield f"{label and f'{label}:':{width}}{text}"


def _findings(check: Check, algorithm: Algorithm, quick: bool) -> Iterator[tuple[str, str]]:
    finding, title = check.finding, algorithm.title
    if title != "TD(0)":
        yield (
            title,
            f"{_judged(finding.verdict, finding.margin)}{_quality(finding.relative_td_error)}",
        )
        yield "Because", finding.evidence
    yield "TD(0)", headline(check)
    yield "Whitened", _judged(check.whitened_verdict, check.whitened_margin)
    if finding.algorithm != "fqe":
        yield "Fitted Q", check.fqe_verdict
    if check.cause:
        yield "Cause", CAUSES[check.cause].format(uncovered=share(check.uncovered_share))
    elif check.verdict == "unstable" and check.whitened_margin is not None:
        yield "Cause", "basis or span; the whitened verdict, which tells, is undecided."
    if check.diverging_pairs:
        yield "Driven by", "; ".join(check.diverging_pairs)
    if check.uncovered_share >= 1e-6 and check.cause != "coverage":
        yield "Uncovered", f"{share(check.uncovered_share)} of the bootstrap target"
    if check.max_expected_step_size is not None:
        bound = f"below {check.max_expected_step_size:.3g} for expected TD(0) updates"
        yield "Step size", f"{bound}; small batches can need a thousandth of it"
    if check.stable_share is not None:
        yield "Bootstrap", f"{check.stable_share:.0%} of resamples are stable"
    if not quick:
        if check.critical_discount is not None:
            yield "Discount", f"TD(0) is stable below {check.critical_discount:.6g}"
        heading = "Remedies" if title == "TD(0)" else "For TD(0)"
        yield from (("" if k else heading, line) for k, line in enumerate(_remedies(check)))
    if finding.algorithm == "fqe" and finding.verdict != "stable" and check.verdict == "stable":
        yield "Remedy", "use TD(0) without a target network, or lower the discount"
    yield "Scope", algorithm.scope


def _judged(verdict: str, margin: float | None) -> str:
    return verdict if margin is None else f"{verdict} (margin {margin:.6g})"


def _remedies(check: Check) -> list[str]:
    """Return a line for each remedy, with its price if that is known, and then any advice."""
    rows = [
        (REMEDIES[r.name].format(r.value), _quality(r.relative_td_error).removeprefix("; "))
        for r in check.remedies
    ]
    if check.verdict == "undecided" and check.whitened_verdict == "stable":
        rows.append((REMEDIES["whiten"], ""))
    elif check.verdict == "undecided" and 0 < len(check.eigenvalues) < check.dimension:
        rows.append(("remove dependent columns, or put all on one scale", ""))
    elif check.verdict == "unstable" and check.cause != "basis" and check.uncovered_share >= 1e-6:
        rows.append(("collect more data where the target policy leads", ""))
    return aligned(rows).splitlines() if rows else []


def _quality(error: float | None) -> str:
    return "" if error is None else f"; TD error {share(error)} of ‖Q‖"


def repaired(action: Action, before: Projection, after: Projection) -> str:
    table: list[list[object]] = [
        ["", "verdict", "margin", "features", "policy error", "projection error", "TD error/‖Q‖"]
    ]
    for label, projection in (("before", before), ("after", after)):
        score = span_errors(projection.modelled.problem, projection.basis)
        quality = number(score.policy_error, ".2f"), number(score.projection_error)
        table.append([label, *_standing(projection), *quality, share(score.relative_td_error)])
    added = after.rank - before.rank
    return f"{ACTIONS[action].format(added=added, dropped=-added)}\n{aligned(table)}"


def transformed(before: Projection, transform: Transform) -> str:
    found, size = transform.stability, transform.matrix.shape[1]
    header, after = (
        ["", "verdict", "margin", "features"],
        ["after", found.verdict, number(found.margin), size],
    )
    action = f"{transform.action.capitalize()}: use phi @ transform and next_phi @ transform."
    if transform.action == "unchanged":
        action = "Already stable: `transform` is the identity."
    return f"{action}\n{aligned([header, ['before', *_standing(before)], after])}"


def _standing(projection: Projection) -> tuple[object, ...]:
    margin = number(projection.operator.given.margin)
    return projection.verdict(given), margin, projection.dimension
