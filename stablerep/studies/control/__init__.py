"""`control`: does stability last through policy iteration, and carry over to Q-learning?"""

from pandas import DataFrame

from stablerep.pipeline.columns import count, where
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Plot, Saved, Stage
from stablerep.pipeline.text import markdown, plain
from stablerep.studies.control import compute, figures

NEAR_OPTIMAL = 0.99


def section(runs: Runs) -> str:
    if not (control := next(iter(runs.having({})), None)):
        return ""
    parts = ["## Control\n", _iteration(control)]
    if len(verdicts := control.tables["control.verdicts"]):
        parts.append(_q_learning(verdicts))
    return "\n".join(parts)


def _iteration(control: Saved) -> str:
    rows, spec = control.table, control.spec
    lines = []
    for kind in compute.FEATURES:
        runs = [run for _, run in where(rows, features=kind).groupby(["method", "d"], sort=False)]
        first = [run for run in runs if run["verdict"].iloc[0] == "stable"]
        lasting = [run for run in runs if count(run, verdict="stable") == spec.iterations]
        # Judge the whole later half, since a run that cycles can end on a good policy by chance.
        good = [r for r in lasting if (r["relative_return"][len(r) // 2 :] >= NEAR_OPTIMAL).all()]
        keep = f"{len(good)} keep" if len(good) > 1 else f"{len(good) or 'none'} keeps"
        lines.append(
            f"- **{kind.capitalize()} features.** TD(0) is stable for the first policy in "
            f"{len(first)} of {len(runs)} runs, and for every policy in {len(lasting)}"
            f"{_named(lasting)}. Of those, {keep} {NEAR_OPTIMAL:.0%} of the optimal "
            f"return over the later half of the iterations{_named(good)}.\n"
        )
    return (
        "The paper's guarantees are for one fixed policy, so nothing here tests its claims.\n\n"
        f"**Policy iteration** ({spec.iterations} iterations, ε = {spec.epsilon:g}) improves on "
        "each TD fixed point, stable or not. After an unstable iteration, the returns are "
        "therefore not ones that TD(0) would reach. Fixed features are built once, and refreshed "
        f"ones again for each policy.\n\n{''.join(lines)}\n{markdown(compute.run_table(rows))}"
    )


def _q_learning(rows: DataFrame) -> str:
    safe = where(rows, td_verdict="stable")
    lost = where(safe, q_verdict="unstable")
    words = (
        f"**Q-learning**, on the bases of `exact` for d ≤ {rows['d'].max():.0f}. Of the "
        f"{len(safe)} that are stable for TD(0), {len(lost)} have starting weights from which "
        f"Q-learning diverges, {count(safe, q_verdict='stable')} are proved stable, and "
        f"{count(safe, q_verdict='undecided')} are undecided."
    )
    if len(lost):
        words += " So stability for TD(0) does not carry over, though a run from zero may converge."
    always = (rows["q_verdict"] == "stable").groupby(rows["method"], sort=False).all()
    words += f" Proved stable at every d: {plain(', '.join(always.index[always])) or 'no method'}."
    return f"{words}\n\n{markdown(compute.verdict_table(rows))}"


def _named(runs: list[DataFrame]) -> str:
    sizes: dict[str, list[str]] = {}
    for run in runs:
        sizes.setdefault(plain(run["method"].iloc[0]), []).append(f"{run['d'].iloc[0]:.0f}")
    names = "; ".join(f"{method} at d = {', '.join(own)}" for method, own in sizes.items())
    return f" ({names})" if names else ""


PLOTS = {"control": Plot(figures.iterations), "q-learning": Plot(figures.verdicts)}
STAGE = Stage("control", compute.ControlSpec, compute.run, compute.TABLES, PLOTS)
