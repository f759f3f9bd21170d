"""Figures 1 and 2, the other errors of Appendix C.2, and the sensitivity of the profiles."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from pandas import DataFrame

from stablerep.linalg.arrays import Matrix
from stablerep.pipeline import style
from stablerep.pipeline.columns import where
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import (
    ERROR_LABELS,
    canvas,
    count_axis,
    finish,
    log_scale,
    power_of_ten,
)

ENDS = {"S": ("start", "#0072B2", "o"), "G": ("goal", "#E69F00", "*")}
WALLS = ListedColormap(["black"])
# Without its darkest part, which would pass for a wall in grey.
HEAT = ListedColormap(colormaps["viridis"](np.linspace(0.25, 1, 256))).with_extremes(bad="white")
MOST_TICKS, LONGEST = 14, 18

KEY = "A hollow marker is a basis that is unstable or undecided."
# The artifacts do not record why a method was skipped.
ABSENT = {"pvf": "not defined: needs a reversible chain, and on-policy data on every pair"}


def figure1(exact: Saved) -> Figure | None:
    """The problem and its data distribution."""
    if not (arrays := exact.arrays("exact.problem")):
        return None
    title, xi = f"The problem: {exact.problem.name}", arrays["xi"]
    if "map" not in arrays:
        figure, (axes,) = canvas(title, height=3.2)
        _heat(axes, xi.T, "share of the data on each pair (white: none)", "auto")
        for axis, name in ((axes.xaxis, "state"), (axes.yaxis, "action")):
            labels = [*map(str, arrays[f"{name}s"])]
            every = -(-len(labels) // MOST_TICKS)
            cut = [s if len(s) <= LONGEST else s[: LONGEST - 1] + "…" for s in labels[::every]]
            axis.set_ticks(range(0, len(labels), every), cut)
            axis.set_label_text(name)
        axes.tick_params(axis="x", labelrotation=90)
        return finish(figure)

    figure, (left, right) = canvas(title, 2, 2.6)
    figure.set_layout_engine("compressed")  # for panels of a fixed aspect
    marks = np.array([list(row) for row in arrays["map"]])
    for mark, (name, colour, marker) in ENDS.items():
        rows, columns = np.nonzero(marks == mark)
        left.plot(columns, rows, marker, color=colour, mec="black", markersize=8, label=name)
    left.set_title("Map")
    mass = np.zeros(marks.shape)
    mass[tuple(arrays["cells"].T)] = xi.sum(axis=1)
    _heat(right, mass, "share of the data in each state", "equal")
    for axes in (left, right):
        axes.imshow(np.ma.masked_equal(marks == "#", 0), cmap=WALLS, interpolation="nearest")
        axes.set(xlabel="column", ylabel="row")
        axes.locator_params(integer=True)
    return finish(figure)


def _heat(axes: Axes, mass: Matrix, label: str, aspect: str) -> None:
    low, high = float(mass[mass > 0].min()), float(mass.max())
    if high < 100 * low:  # widen to whole decades, so that the colour bar has labels
        low, high = 10 ** np.floor(np.log10(0.99 * low)), 10 ** np.ceil(np.log10(high))
    shown = np.ma.masked_equal(mass, 0)
    image = axes.imshow(shown, norm=LogNorm(low, high), cmap=HEAT, interpolation="nearest")
    axes.set(title="Data distribution ξ", aspect=aspect)
    bar = axes.figure.colorbar(image, label=label, format=FuncFormatter(power_of_ten))
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def figure2(exact: Saved) -> Figure:
    rows, methods = exact.table, exact.spec.methods
    height = 0.6 + 0.24 * max(7, len(methods))
    figure, (left, right) = canvas(f"Exact representations on {exact.problem.name}", 2, height)
    for place, method in enumerate(methods):
        _profile(left, own := where(rows, method=method), place, method)
        if own.empty:
            why, edge = ABSENT.get(method, "not defined here"), left.get_yaxis_transform()
            left.text(0.01, place, why, va="center", size=6, transform=edge, in_layout=False)
    left.set_yticks(range(len(methods)), [*map(style.label, methods)])
    left.set(title="A marker where TD(0) is stable", ylim=(len(methods) - 0.5, -0.5))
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
    return finish(figure, KEY)


def errors(exact: Saved) -> Figure:
    name, size = exact.problem.name, exact.problem.value_norm
    figure, (left, right) = canvas(f"Value errors on {name}, where ‖Q‖ = {size:.3g}", 2, 2.6)
    _errors(left, exact.table, "projection_error", "Best approximation in the span")
    _errors(right, exact.table, "td_error", "TD fixed point")
    for axes in (left, right):
        log_scale(axes, "y")
    return finish(figure, KEY)


def sweep(runs: list[Saved]) -> Figure:
    """One panel per method, and in it one stability profile per point of the sweep."""
    methods = list(dict.fromkeys(m for saved in runs for m in saved.table["method"]))
    keys = ", ".join(key.rpartition(".")[2] for key in runs[0].point)
    title = f"Stability for each choice of {keys}: a marker where TD(0) is stable"
    figure, panels = canvas(title, len(methods), 0.65 + 0.13 * len(runs), sharey=True)
    for axes, method in zip(panels, methods, strict=True):
        for height, saved in enumerate(runs):
            _profile(axes, where(saved.table, method=method), height, method)
        axes.set_yticks(range(len(runs)), [", ".join(map(str, s.point.values())) for s in runs])
        axes.set(title=style.label(method), ylim=(len(runs) - 0.5, -0.5))
        count_axis(axes)
    return finish(figure)


def _profile(axes: Axes, rows: DataFrame, height: int, method: str) -> None:
    axes.plot(rows["d"], np.full(len(rows), height), **style.FAINT)
    undecided = {"color": style.GREY, "marker": "o", "mfc": "none", "label": "undecided"}
    for verdict, look in (("stable", style.look(method)), ("undecided", undecided)):
        if len(sizes := where(rows, verdict=verdict)["d"]):
            axes.plot(sizes, np.full(len(sizes), height), linestyle="", markersize=3, **look)


def _errors(axes: Axes, rows: DataFrame, column: str, title: str) -> None:
    for method, own in rows.groupby("method", sort=False):
        style.curve(axes, own.set_index("d")[column], method, own["verdict"].to_numpy() != "stable")
    axes.set(title=title, ylabel=ERROR_LABELS[column])
    count_axis(axes)
