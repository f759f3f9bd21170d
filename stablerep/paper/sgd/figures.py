"""Figure 4, and the comparison of recipes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from pandas import DataFrame

from stablerep.paper.sgd.compute import final
from stablerep.pipeline import style
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import ERROR_LABELS, canvas, legend_below, look, power_of_ten

MARGIN = "whitened margin (above 0 is stable)"
LINEAR_WITHIN = 0.01  # the margin of an invariant span that holds the constant, at γ = 0.99
FLOOR = 1e-8  # an exact basis has no invariance error, which a log scale cannot show


def figure4(sgd: Saved) -> Figure:
    methods, references = sgd.table.groupby("method", sort=False), sgd.tables["sgd.reference"]
    title = f"Gradient descent on {_setting(sgd)}: {style.BAND} of {sgd.spec.seeds} seeds"
    figure = canvas(title, max(8, 4.6 * len(methods)), 6.2)
    panels = figure.subplots(2, len(methods), sharex=True, sharey="row", squeeze=False)
    for (top, bottom), (method, rows) in zip(panels.T, methods, strict=True):
        for axes, column in ((top, "invariance_error"), (bottom, "whitened_margin")):
            style.band(axes, rows, "step", column, method)
            for basis, known in where(references, method=method).groupby("basis", sort=False):
                label = "random features" if basis == "random" else f"exact {basis} basis"
                line = {"ls": ":" if basis == "random" else "--", "color": look(basis)["color"]}
                axes.axhline(known[column].median(), label=label, **line)
        last = final(rows)
        stable, diverged = _tally(last)
        top.set_title(f"{method}: {stable} of {len(last)} end stable once whitened{diverged}")
        bottom.axhspan(-1e9, 0, color="#D55E00", alpha=0.07, linewidth=0, label="unstable")
        bottom.set_xlabel("training step")
        bottom.xaxis.set_major_formatter(FuncFormatter(lambda step, _: f"{step:,.0f}"))
    margins = np.nan_to_num(sgd.table["whitened_margin"])
    panels[1, 0].set_yscale("symlog", linthresh=LINEAR_WITHIN)
    panels[1, 0].yaxis.set_major_formatter(FuncFormatter(power_of_ten))
    shown = min(margins.min(), -LINEAR_WITHIN), max(1.5, margins.max())
    panels[1, 0].set(ylabel=MARGIN, ylim=shown)
    panels[0, 0].set_ylabel(ERROR_LABELS["invariance_error"])
    legend_below(figure, list(panels[1]), 6 if len(methods) > 1 else 4)
    return figure


def recipes(sgd: Saved) -> Figure:
    """Final scores, one line per recipe, below them the exact bases and random features."""
    ends = final(sgd.table).groupby("method", sort=False)
    references, entries = sgd.tables["sgd.reference"].groupby("basis", sort=False), []
    for method, rows in ends:
        # A collapsed span is trivially invariant, so say when that is why.
        collapsed = (rank := rows["rank"].median()) < min(sgd.spec.d, sgd.problem.pairs)
        entries.append((f"{method} (rank {rank:g})" if collapsed else method, method, rows))
    for basis, rows in sorted(references, key=lambda item: item[0] == "random"):
        label = "random features" if basis == "random" else f"exact {basis}"
        entries.append((label, basis, where(rows, method=rows["method"].iloc[0])))
    budget = f"{sgd.spec.steps:,} steps of batch {sgd.spec.batch}"
    title = f"Recipes on {_setting(sgd)}, after {budget}\n"
    size = 1.7 + 0.32 * len(entries)
    figure = canvas(f"{title}one marker per seed, and a bar at the median", 11, size)
    left, middle, right = figure.subplots(1, 3, sharey=True, width_ratios=[1.3, 1.3, 0.8])
    error = "policy_error" if sgd.problem.actions > 1 else "td_error"
    for height, (_, name, rows) in enumerate(entries):
        # A variant of a recipe is named after it, and keeps its look.
        family = name.partition("_")[0]
        _seeds(left, np.maximum(rows["invariance_error"], FLOOR), height, family)
        _seeds(middle, rows[error], height, family)
        stable, diverged = _tally(rows)
        right.barh(height, stable / len(rows), 0.55, color=look(family)["color"])
        right.text(1.04, height, f"{stable} of {len(rows)}{diverged}", va="center")
    left.set_yticks(range(len(entries)), [label for label, _, _ in entries])
    left.set_ylim(len(entries) - 0.5, -0.5)
    left.set_xlabel(f"{ERROR_LABELS['invariance_error']}, floored at {power_of_ten(FLOOR)}")
    style.log_scale(left, "x")
    middle.set_xlabel(ERROR_LABELS[error])
    right.set(xlabel="share of seeds stable once whitened", xlim=(0, 1), xticks=[0, 0.5, 1])
    for axes in (left, middle):
        axes.grid(axis="y", color="#EEEEEE")
    for axes in (left, middle, right):
        axes.axhline(len(ends) - 0.5, color=style.GREY, linewidth=0.6)
    return figure


def _seeds(axes: Axes, values: np.ndarray, height: int, method: str) -> None:
    if len(values := values[np.isfinite(values)]):
        axes.plot(values, np.full(len(values), height), linestyle="", alpha=0.6, **look(method))
        axes.vlines(np.median(values), height - 0.35, height + 0.35, color=look(method)["color"])


def _tally(rows: DataFrame) -> tuple[int, str]:
    diverged = rows["rank"].isna().sum()
    return count(rows, whitened_verdict="stable"), f", {diverged} diverged" if diverged else ""


def _setting(sgd: Saved) -> str:
    return f"{sgd.problem.name} at d = {min(sgd.spec.d, sgd.problem.pairs)}"
