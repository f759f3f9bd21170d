"""What check and repair say to a person."""

import math

from stablerep.algorithms import ALGORITHMS, td
from stablerep.analysis.accuracy import span_errors
from stablerep.analysis.check import Check
from stablerep.analysis.repair import Action, Transform
from stablerep.pipeline.text import aligned, number, share
from stablerep.projection.projection import Projection

CAUSES = {
    "basis": "basis. The span is stable, but this parametrisation of it is not.",
    "span": "span. These functions grow under the target policy faster than the discount shrinks "
    "them, whitened too.",
    "coverage": "coverage. {uncovered} of the bootstrap target lies where the data never goes.",
}
ACTIONS = {
    "unchanged": "Already stable: the features are unchanged.",
    "whitened": "Whitened: the span and the TD fixed point are unchanged.",
    "extended": "Extended: the span holds the original one on the visited pairs, and {added} more.",
    "reduced": "Reduced: the span is smaller by {dropped}, and the TD fixed point is another.",
}


def headline(check: Check) -> str:
    quality = check.relative_td_error
    return (
        f"{check.verdict} (margin {check.margin:.6g}, rank {check.rank} of {check.dimension}, "
        f"discount {check.discount})"
        + ("" if quality is None else f"; TD error {share(quality)} of ‖Q‖")
    )


def explain(check: Check, has_model: bool) -> str:
    algorithm = check.finding.algorithm
    lines = [
        ("TD(0)", headline(check)),
        ("Whitened", f"{check.whitened_verdict} (margin {check.whitened_margin:.6g})"),
    ]
    lines.insert(0 if algorithm == "fqe" else 2, ("Fitted Q", str(check.fqe_verdict)))
    if check.cause:
        lines.append(("Cause", CAUSES[check.cause].format(uncovered=share(check.uncovered_share))))
    elif check.verdict == "unstable":
        lines.append(("Cause", "basis or span; the whitened verdict, which tells, is undecided."))
    if check.diverging_pairs:
        lines.append(("Driven by", "; ".join(check.diverging_pairs)))
    if check.uncovered_share >= 1e-6 and check.cause != "coverage":
        lines.append(("Uncovered", f"{share(check.uncovered_share)} of the bootstrap target"))
    if check.max_expected_step_size is not None:
        bound = f"below {check.max_expected_step_size:.3g} for expected updates"
        lines.append(("Step size", f"{bound}; small batches can need a thousandth of it"))
    if check.critical_discount is not None:
        lines.append(("Discount", f"TD(0) is stable below {check.critical_discount:.6g}"))
    if check.stable_share is not None:
        lines.append(("Bootstrap", f"{check.stable_share:.0%} of resamples are stable"))
    if check.verdict != "stable":
        lines.append(("Remedy", "; or ".join(_remedies(check, has_model))))
    elif algorithm == "fqe" and check.fqe_verdict != "stable":
        lines.append(("Remedy", "use TD(0) without a target network, or lower the discount"))
    return aligned(
        [(f"{label}:", text) for label, text in [*lines, ("Scope", ALGORITHMS[algorithm].scope)]]
    )


def _remedies(check: Check, has_model: bool) -> list[str]:
    if check.whitened_verdict == "stable":
        remedies = ["whiten the features, which `stablerep repair` does"]
    elif check.cause == "coverage":
        remedies = ["collect more data where the target policy leads"]
    elif check.verdict == "undecided":
        remedies = ["rounding could flip the sign, so remove nearly dependent columns (--rank-tol)"]
    elif has_model:
        remedies = ["extend the span with `stablerep repair`"]
    else:
        remedies = ["collect more data, nearer to the target policy", "run `repair --reduce`"]
    if has_model and check.cause == "span" and check.uncovered_share:
        remedies.append("collect data on the unvisited pairs")
    if check.critical_discount is not None and check.critical_discount <= check.discount + 1e-9:
        safe = math.ceil(1_000 * check.critical_discount - 1.5) / 1_000
        remedies.append(f"lower the discount to {safe:g}" if safe > 0 else "lower the discount")
    return remedies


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
    return projection.verdict(td.given), margin, projection.dimension
