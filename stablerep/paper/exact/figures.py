"""Figure 2, the other errors of Appendix C.2, and the sensitivity of the stability profiles."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from stablerep.pipeline import style
from stablerep.pipeline.columns import where
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import ERROR_LABELS, canvas, count_axis, legend_below, log_scale


def figure2(exact: Saved) -> Figure:
    rows, methods = exact.table, exact.table["method"].unique()
    figure = canvas(f"Exact representations on {exact.problem.name}", 11, 4.2)
    left, right = figure.subplots(1, 2, width_ratios=[1.15, 1])
    for height, method in enumerate(methods):
        _profile(left, where(rows, method=method), height, method, 4.5)
    left.set_yticks(range(len(methods)), [*map(style.label, methods)])
    left.set(title="Stability: a marker where TD(0) is stable", ylim=(len(methods) - 0.5, -0.5))
    count_axis(left)
    if exact.problem.actions > 1:
        _errors(right, rows, "policy_error", "Error of the greedy policy")
        right.set_ylim(-0.03, 1.03)
        if (guessing := exact.problem.guessing_error) is not None:
            right.axhline(guessing, color=style.GREY, linestyle=":", zorder=0, label="guessing")
    elif exact.problem.value_norm:  # with one action, the policy error is always zero
        _errors(right, rows, "td_error", "Error of the TD fixed point")
    else:  # with Q = 0, so is the TD error
        _errors(right, rows, "invariance_error", "Distance from invariance")
    legend_below(figure, [right, left], 8)
    return figure


def errors(exact: Saved) -> Figure:
    name, size = exact.problem.name, exact.problem.value_norm
    figure = canvas(f"Value errors on {name}, where ‖Q‖ = {size:.3g}", 11, 7.6)
    panels = figure.subplots(2, 2, sharex=True)
    titles = {"projection_error": "Best approximation in the span", "td_error": "TD fixed point"}
    for (linear, logarithmic), (column, name) in zip(panels.T, titles.items(), strict=True):
        _errors(linear, exact.table, column, name)
        _errors(logarithmic, exact.table, column, f"{name}, log scale")
        log_scale(logarithmic, "y")
        linear.set(xlabel="", ylim=(-0.03 * linear.get_ylim()[1], None))
    legend_below(figure, [panels[0, 0]], 7)
    return figure


def sweep(runs: list[Saved]) -> Figure:
    """One panel per method, and in it one stability profile per point of the sweep."""
    methods = list(dict.fromkeys(m for saved in runs for m in saved.table["method"]))
    keys = ", ".join(key.rpartition(".")[2] for key in runs[0].point)
    columns = min(4, len(methods))
    lines = math.ceil(len(methods) / columns)
    title = f"Stability for each choice of {keys}: a marker where TD(0) is stable"
    figure = canvas(title, 2 + 3 * columns, 0.8 + lines * (0.8 + 0.22 * len(runs)))
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False)
    for axes, method in zip(panels.flat, methods, strict=False):
        for height, saved in enumerate(runs):
            _profile(axes, where(saved.table, method=method), height, method, 3)
        axes.set_yticks(range(len(runs)), [", ".join(map(str, s.point.values())) for s in runs])
        axes.set(title=style.label(method), ylim=(len(runs) - 0.5, -0.5))
        count_axis(axes)
    for axes in panels.flat[len(methods) :]:
        axes.set_visible(False)
    legend_below(figure, list(panels.flat))
    return figure


def _profile(axes: Axes, rows: DataFrame, height: int, method: str, size: float) -> None:
    axes.plot(rows["d"], np.full(len(rows), height), color="#DDDDDD", linewidth=0.6, zorder=0)
    undecided = {"color": style.GREY, "marker": "o", "mfc": "none", "label": "undecided"}
    for verdict, look in (("stable", style.look(method)), ("undecided", undecided)):
        if len(sizes := where(rows, verdict=verdict)["d"]):
            axes.plot(sizes, np.full(len(sizes), height), linestyle="", markersize=size, **look)


def _errors(axes: Axes, rows: DataFrame, column: str, title: str) -> None:
    for method, own in rows.groupby("method", sort=False):
        style.curve(axes, own["d"], own[column], method)
    axes.set(title=title, ylabel=ERROR_LABELS[column])
    count_axis(axes)
