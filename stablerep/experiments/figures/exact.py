"""Figure 2, the other errors of Appendix C.2, and the sensitivity of the stability profiles."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stablerep.pipeline.saved import Rows, Saved
from stablerep.pipeline.style import GREY, canvas, count_axis, curve, legend_below, log_scale, look

ERROR_LABELS = {
    "policy_error": "policy error (lower is better)",
    "projection_error": "‖Q − ΠQ‖ in the Ξ norm (lower is better)",
    "td_error": "‖Q − Φθ*‖ in the Ξ norm (lower is better)",
    "invariance_error": "invariance error ε (lower is better)",
}


def figure2(exact: Saved) -> Figure:
    rows, methods = exact.table, exact.table.distinct("method")
    figure = canvas(f"Exact representations on {exact.problem['name']}", 11, 4.2)
    left, right = figure.subplots(1, 2, width_ratios=[1.15, 1])
    for height, method in enumerate(methods):
        _profile(left, rows.where(method=method), height, method, 4.5)
    left.set_yticks(range(len(methods)), methods)
    left.set(title="Stability: a marker where TD(0) is stable", ylim=(len(methods) - 0.5, -0.5))
    count_axis(left)
    if exact.problem["actions"] > 1:
        _errors(right, rows, "policy_error", "Error of the greedy policy")
        right.set_ylim(-0.03, 1.03)
    elif exact.problem["value_norm"]:  # one action leaves no policy to get wrong
        _errors(right, rows, "td_error", "Error of the TD fixed point")
    else:  # and Q = 0 leaves no value to get wrong
        _errors(right, rows, "invariance_error", "Distance from invariance")
    legend_below(figure, [right, left], 8)
    return figure


def errors(exact: Saved) -> Figure:
    title = (
        f"Value errors on {exact.problem['name']}, where ‖Q‖ = {exact.problem['value_norm']:.3g}"
    )
    figure = canvas(title, 11, 6.5)
    panels = figure.subplots(2, 2, sharex=True)
    titles = {"projection_error": "Best approximation in the span", "td_error": "TD fixed point"}
    for (linear, logarithmic), (column, name) in zip(panels.T, titles.items(), strict=True):
        _errors(linear, exact.table, column, name)
        _errors(logarithmic, exact.table, column, f"{name}, log scale")
        log_scale(logarithmic, "y")
        linear.set(xlabel="", ylim=(-0.03 * linear.get_ylim()[1], None))
    legend_below(figure, [panels[0, 0]], 7)
    return figure


def sensitivity(runs: list[tuple[dict[str, Any], Saved]]) -> Figure:
    """One panel per method, and in it one stability profile per point of the sweep."""
    methods = list(dict.fromkeys(m for _, saved in runs for m in saved.table.distinct("method")))
    keys = ", ".join(key.rpartition(".")[2] for key in runs[0][0])
    columns = min(4, len(methods))
    lines = math.ceil(len(methods) / columns)
    title = f"Stability for each choice of {keys}: a marker where TD(0) is stable"
    figure = canvas(title, 2 + 3 * columns, 0.8 + lines * (0.8 + 0.22 * len(runs)))
    panels = figure.subplots(lines, columns, sharey=True, squeeze=False)
    for axes, method in zip(panels.flat, methods, strict=False):
        for height, (_, saved) in enumerate(runs):
            _profile(axes, saved.table.where(method=method), height, method, 3)
        axes.set_yticks(
            range(len(runs)), [", ".join(map(str, point.values())) for point, _ in runs]
        )
        axes.set(title=method, ylim=(len(runs) - 0.5, -0.5))
        count_axis(axes)
    for axes in panels.flat[len(methods) :]:
        axes.set_visible(False)
    legend_below(figure, list(panels.flat))
    return figure


def _profile(axes: Axes, rows: Rows, height: int, method: str, size: float) -> None:
    axes.plot(rows["d"], np.full(len(rows), height), color="#DDDDDD", linewidth=0.6, zorder=0)
    undecided = {"color": GREY, "marker": "o", "markerfacecolor": "none", "label": "undecided"}
    for verdict, style in (("stable", look(method)), ("undecided", undecided)):
        if len(sizes := rows.where(verdict=verdict)["d"]):
            axes.plot(sizes, np.full(len(sizes), height), linestyle="", markersize=size, **style)


def _errors(axes: Axes, rows: Rows, column: str, title: str) -> None:
    for method in rows.distinct("method"):
        own = rows.where(method=method)
        curve(axes, own["d"], own[column], method)
    axes.set(title=title, ylabel=ERROR_LABELS[column])
    count_axis(axes)
