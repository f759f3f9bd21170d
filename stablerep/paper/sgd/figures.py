"""Figure 4, and the comparison of recipes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from stablerep.paper.sgd.compute import final
from stablerep.pipeline import style
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.intervals import share_interval
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import ERROR_LABELS, canvas, finish, label, look, power_of_ten

STABLE = "stable once whitened (higher is better)"
FLOOR = 1e-8  # an exact basis has no invariance error, which a log scale cannot show


def figure4(sgd: Saved) -> Figure:
    """The loss, if any learner reports one, the invariance error and the stable share."""
    title = f"Gradient descent on {_setting(sgd)}, {sgd.spec.seeds} seeds\n"
    title += f"Curves show the {style.BAND}, or the share and its 95% interval"
    figure, panels = canvas(title, 2 + int(sgd.table["loss"].notna().any()), 1.9, least=2.2)
    *losses, errors, shares = panels
    for method, rows in sgd.table.groupby("method", sort=False):
        for axes in losses:
            style.band(axes, rows, "step", "loss", method)
        style.band(errors, rows, "step", "invariance_error", method)
        # A seed keeps its verdict until its next record: a user's learner chooses its steps.
        verdicts = rows.pivot(index="step", columns="seed", values="whitened_verdict").ffill()
        stable, seeds = (verdicts == "stable").sum(axis=1), verdicts.count(axis=1)
        style.curve(shares, stable / seeds, method)
        low, high = zip(*map(share_interval, stable, seeds), strict=True)
        shares.fill_between(stable.index, low, high, color=look(method)["color"], alpha=0.15, lw=0)
    for basis, known in sgd.tables["sgd.reference"].groupby("basis", sort=False):
        ends = [0, sgd.table["step"].max()], [known["invariance_error"].median()] * 2
        errors.plot(*ends, ls=":", label=_reference(basis), **look(basis))
    for axes in losses:
        axes.set_ylabel("training loss (lower is better)")
        style.log_scale(axes, "y")
    errors.set_ylabel(ERROR_LABELS["invariance_error"])
    shares.set(ylabel=STABLE, ylim=(-0.03, 1.03))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in panels:
        axes.xaxis.set(label_text="training step", major_formatter=EngFormatter(sep=""))
        axes.locator_params("x", nbins=4, integer=True)
    diverged = final(sgd.table)["rank"].isna().sum()
    return finish(figure, f"Diverged, so not in later medians: {diverged}." if diverged else "")


def recipes(sgd: Saved) -> Figure:
    """Final scores, one line per recipe, below them the exact bases and random features."""
    ends = final(sgd.table).groupby("method", sort=False)
    references, entries = sgd.tables["sgd.reference"].groupby("basis", sort=False), []
    for method, rows in ends:
        # A collapsed span is trivially invariant, so say when that is why.
        collapsed = (rank := rows["rank"].median()) < min(sgd.spec.d, sgd.problem.pairs)
        entries.append((label(method) + (f" (rank {rank:g})" if collapsed else ""), method, rows))
    for basis, rows in sorted(references, key=lambda item: item[0] == "random"):
        entries.append((_reference(basis), basis, where(rows, method=rows["method"].iloc[0])))
    budget = f"{sgd.spec.steps:,} steps of batch {sgd.spec.batch}"
    title = f"Recipes on {_setting(sgd)}, after {budget}: a marker per seed, a bar at the median"
    figure, (left, middle, right) = canvas(title, 3, 0.7 + 0.22 * len(entries), 2.2, sharey=True)
    error = "policy_error" if sgd.problem.actions > 1 else "td_error"
    for height, (_, name, rows) in enumerate(entries):
        # A variant of a recipe is named after it, and keeps its look.
        family = name.partition("_")[0]
        _seeds(left, np.maximum(rows["invariance_error"], FLOOR), height, family)
        _seeds(middle, rows[error], height, family)
        stable, diverged = count(rows, whitened_verdict="stable"), rows["rank"].isna().sum()
        right.barh(height, stable / len(rows), 0.55, zorder=2, color=look(family)["color"])
        tally = f"{stable} of {len(rows)}" + (f"\n{diverged} diverged" if diverged else "")
        right.text(1.04, height, tally, va="center", size=6, linespacing=1)
    left.set_yticks(range(len(entries)), [name for name, _, _ in entries])
    left.set_ylim(len(entries) - 0.5, -0.5)
    left.set_xlabel(f"{ERROR_LABELS['invariance_error']}\nfloored at {power_of_ten(FLOOR)}")
    style.log_scale(left, "x")
    middle.set_xlabel(ERROR_LABELS[error])
    right.set(xlabel=STABLE, xlim=(0, 1), xticks=[0, 0.5, 1])
    for axes in (left, middle, right):
        axes.grid(axis="y", color="#EEEEEE")
        axes.axhline(len(ends) - 0.5, color=style.GREY, linewidth=0.6)
    return finish(figure)


def _seeds(axes: Axes, values: np.ndarray, height: int, method: str) -> None:
    if len(values := values[np.isfinite(values)]):
        axes.plot(values, np.full(len(values), height), linestyle="", alpha=0.6, **look(method))
        axes.vlines(np.median(values), height - 0.35, height + 0.35, color=look(method)["color"])


def _reference(basis: str) -> str:
    return f"{label(basis)} features" if basis == "random" else f"{label(basis)} (exact)"


def _setting(sgd: Saved) -> str:
    return f"{sgd.problem.name} at d = {min(sgd.spec.d, sgd.problem.pairs)}"
