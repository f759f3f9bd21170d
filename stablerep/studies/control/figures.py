"""Stability and return through policy iteration, and TD(0) beside Q-learning."""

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
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import GREY, canvas, count_axis, finish, label, look
from stablerep.studies.control.compute import FEATURES

# The background for each verdict. Stable is left white.
SHADES: dict[str, dict[str, Any]] = {
    "unstable": {"facecolor": "#D6D6D6", "linewidth": 0},
    "undecided": {"facecolor": "white", "edgecolor": "#BBBBBB", "hatch": "/////", "linewidth": 0},
}
STOPPED: dict[str, Any] = {"facecolor": "#FBE3D0", "linewidth": 0, "label": "the run had stopped"}


def iterations(control: Saved) -> Figure:
    """One panel for each method, kind of features and d."""
    rows, last = control.table, control.spec.iterations
    runs = [*product(rows["method"].unique(), FEATURES, np.unique(rows["d"]))]
    title = f"Policy iteration on {control.problem.name}, ε = {control.spec.epsilon:g}"
    figure, panels = canvas(title, len(runs), 1.05, least=1.05, sharey=True)
    for axes, (method, kind, d) in zip(panels, runs, strict=True):
        run = where(rows, method=method, features=kind, d=d)
        _shade(axes, run["iteration"], run["verdict"], 0, 1, axes.get_xaxis_transform())
        axes.plot(run["iteration"], run["relative_return"], ms=2.5, **look(method))
        if len(run) < last:  # left white, the rest would read as stable
            axes.axvspan(len(run) + 0.5, last + 0.5, **STOPPED)
        axes.set_title(f"{label(method)}\n{kind}, d = {d:.0f}", size=6.5)
        axes.set_xlim(0.5, last + 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 5, 10], min_n_ticks=1))
    panels[0].update_datalim([(1, 0), (1, 1)])  # always show the returns 0 and 1
    panels[0].margins(y=0.12)
    panels[0].yaxis.set_major_locator(MaxNLocator(3, integer=True))
    stopped = [Patch(**STOPPED)] if len(rows) < len(runs) * last else []
    shades = _verdicts(Patch(facecolor="white", edgecolor=GREY, linewidth=0.6), "TD(0) is ")
    key = "Each panel: the greedy policy's return over the optimal one (1 is best), by iteration."
    return finish(figure, key, shades + stopped)


def verdicts(control: Saved) -> Figure | None:
    if not len(rows := control.tables["control.verdicts"]):
        return None
    methods = rows.groupby("method", sort=False)
    title = f"The same features under TD(0) and under Q-learning, on {control.problem.name}"
    figure, (axes,) = canvas(title, height=0.6 + 0.36 * len(methods))
    heights = 2.7 * np.arange(len(methods))[:, None] + np.arange(2)
    for places, (method, own) in zip(heights, methods, strict=True):
        for height, column in zip(places, ("td_verdict", "q_verdict"), strict=True):
            _shade(axes, own["d"], own[column], height - 0.45, 0.9, axes.transData)
            stable = own["d"][own[column] == "stable"]
            axes.plot(stable, np.full(len(stable), height), ls="", ms=3, **look(method))
    names = [(f"{label(method)}: TD(0)", "Q-learning") for method, _ in methods]
    axes.set_yticks(heights.ravel(), np.ravel(names))
    axes.set(xlim=(0.5, rows["d"].max() + 0.5), ylim=(heights.max() + 0.8, -0.8))
    count_axis(axes)
    return finish(figure, handles=_verdicts(Line2D([], [], color=GREY, marker="o", ls=""), ""))


def _shade(axes: Axes, x: Vector, verdict: Array, low: float, height: float, space: Any) -> None:
    for name, shade in SHADES.items():
        # One bar for each unbroken stretch, so that no seams show.
        at = np.asarray(x[verdict == name])
        stretches = np.split(at, np.flatnonzero(np.diff(at) > 1) + 1) if len(at) else []
        bars = [(part[0] - 0.5, len(part)) for part in stretches]
        axes.broken_barh(bars, (low, height), transform=space, **shade)


def _verdicts(stable: Artist, subject: str) -> list[Artist]:
    stable.set_label(f"{subject}stable")
    return [stable, *(Patch(label=subject + name, **shade) for name, shade in SHADES.items())]
