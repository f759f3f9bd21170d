"""Stability and return through policy iteration, and TD(0) beside Q-learning."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from stablerep.linalg.arrays import Array, Vector
from stablerep.pipeline.columns import where
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import GREY, canvas, count_axis, label, look
from stablerep.studies.control.compute import FEATURES

# The background for each verdict. Stable is left white.
SHADES: dict[str, dict[str, Any]] = {
    "unstable": {"facecolor": "#D6D6D6", "linewidth": 0},
    "undecided": {"facecolor": "white", "edgecolor": "#BBBBBB", "hatch": "/////", "linewidth": 0},
}
STOPPED: dict[str, Any] = {"facecolor": "#FBE3D0", "linewidth": 0, "label": "the run had stopped"}


def iterations(control: Saved) -> Figure:
    """One panel for each run: methods down, and d across for each kind of features."""
    rows, last = control.table, control.spec.iterations
    methods, sizes = rows.groupby("method", sort=False), np.unique(rows["d"])
    title = f"Policy iteration on {control.problem.name}, ε = {control.spec.epsilon:g}"
    figure = canvas(title, max(7, 2 + 3 * len(sizes)), max(3.2, 1.7 + 0.78 * len(methods)))
    widths = [*[1.0] * len(sizes), 0.08, *[1.0] * len(sizes)]
    grid = figure.subplots(
        len(methods), len(widths), sharex=True, sharey=True, squeeze=False, width_ratios=widths
    )
    for gap in grid[:, len(sizes)]:
        gap.set_visible(False)
    grid = np.delete(grid, len(sizes), axis=1)
    for panels, (method, own) in zip(grid, methods, strict=True):
        for axes, (kind, d) in zip(panels, product(FEATURES, sizes), strict=True):
            run = where(own, features=kind, d=d)
            _shade(axes, run["iteration"], run["verdict"], 0, 1, axes.get_xaxis_transform())
            axes.plot(run["iteration"], run["relative_return"], ms=3.5, lw=1, **look(method))
            if len(run) < last:  # left white, the rest would read as stable
                axes.axvspan(len(run) + 0.5, last + 0.5, **STOPPED)
            if axes in grid[0]:
                axes.set_title(f"{kind}, d = {d:.0f}")
        panels[0].set_ylabel(label(method), rotation=0, ha="right", va="center")
    returns = np.append(rows["relative_return"], [0, 1])
    low, high = np.nanmin(returns), np.nanmax(returns)
    corner, room = grid[0, 0], 0.12 * (high - low)
    corner.set(xlim=(0.5, last + 0.5), ylim=(low - room, high + room))
    corner.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    corner.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    for axes in grid[-1]:
        axes.set_xlabel("iteration")
    figure.supylabel("greedy policy's return over the optimal one (1 is best)", size="medium")
    stopped = [Patch(**STOPPED)] if len(rows) < grid.size * last else []
    _legend(figure, Patch(facecolor="white", edgecolor=GREY, linewidth=0.6), "TD(0) is ", stopped)
    return figure


def verdicts(control: Saved) -> Figure | None:
    if not len(rows := control.tables["control.verdicts"]):
        return None
    methods = rows.groupby("method", sort=False)
    title = f"The same features under TD(0) and under Q-learning, on {control.problem.name}"
    figure = canvas(title, 9.5, 1.4 + 0.52 * len(methods))
    axes, lines = figure.subplots(), {"td_verdict": "TD(0)", "q_verdict": "Q-learning"}
    heights = 2.7 * np.arange(len(methods))[:, None] + np.arange(len(lines))
    for places, (method, own) in zip(heights, methods, strict=True):
        for height, column in zip(places, lines, strict=True):
            _shade(axes, own["d"], own[column], height - 0.45, 0.9, axes.transData)
            stable = own["d"][own[column] == "stable"]
            axes.plot(stable, np.full(len(stable), height), ls="", ms=4.5, **look(method))
    axes.set_yticks(heights.ravel(), [*lines.values()] * len(methods), size="small")
    axes.set(xlim=(0.5, rows["d"].max() + 0.5), ylim=(heights.max() + 0.8, -0.8))
    names = axes.secondary_yaxis("left")
    names.set_yticks(heights.mean(axis=1), [*map(label, rows["method"].unique())])
    names.tick_params(length=0, pad=58)
    axes.tick_params(axis="y", length=0)
    count_axis(axes)
    _legend(figure, Line2D([], [], color=GREY, marker="o", ls=""), "")
    return figure


def _shade(axes: Axes, x: Vector, verdict: Array, low: float, height: float, space: Any) -> None:
    for name, shade in SHADES.items():
        # One bar for each unbroken stretch, so that no seams show.
        at = np.asarray(x[verdict == name])
        stretches = np.split(at, np.flatnonzero(np.diff(at) > 1) + 1) if len(at) else []
        bars = [(part[0] - 0.5, len(part)) for part in stretches]
        axes.broken_barh(bars, (low, height), transform=space, **shade)


def _legend(figure: Figure, stable: Artist, subject: str, more: Sequence[Artist] = ()) -> None:
    stable.set_label(f"{subject}stable")
    shades = [Patch(label=subject + name, **shade) for name, shade in SHADES.items()]
    handles = [stable, *shades, *more]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
