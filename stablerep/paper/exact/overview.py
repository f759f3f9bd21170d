"""Figure 1: the problem and its data distribution."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from stablerep.linalg.arrays import Array, Matrix
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import canvas, power_of_ten

MARKS = {"#": ("wall", "#444444"), ".": ("floor", "#F2F2F2")}
MARKS |= {"S": ("start", "#0072B2"), "G": ("goal", "#E69F00")}
MOST_TICKS, LONGEST_LABEL = 30, 18


def figure1(exact: Saved) -> Figure | None:
    if not (arrays := exact.arrays("exact.problem")):
        return None
    figure, xi = canvas(f"The problem: {exact.problem.name}", 8.5, 4), arrays["xi"]
    if "map" not in arrays:
        axes = figure.subplots()
        _heat(axes, xi.T, "share of the data on each pair (white: none)", "auto")
        for axis, name in ((axes.xaxis, "state"), (axes.yaxis, "action")):
            labels = arrays[f"{name}s"]
            ticks = np.arange(0, len(labels), -(-len(labels) // MOST_TICKS))
            axis.set_ticks(ticks, [_short(str(labels[tick])) for tick in ticks])
            axis.set_label_text(name)
        axes.tick_params(axis="x", labelrotation=90 if len(xi) > 8 else 0)
        return figure

    left, right = figure.subplots(1, 2)
    marks = np.array([list(row) for row in arrays["map"]])
    _map(left, marks)
    mass = np.zeros(marks.shape)
    mass[tuple(arrays["cells"].T)] = xi.sum(axis=1)
    walls = np.ma.masked_where(marks != "#", np.ones(marks.shape))
    _heat(right, mass, "share of the data in each state (log scale)", "equal")
    right.imshow(walls, cmap=ListedColormap([MARKS["#"][1]]), interpolation="nearest")
    for axes in (left, right):
        axes.set(xlabel="column", ylabel="row")
        axes.locator_params(integer=True)
    return figure


def _map(axes: Axes, marks: Array) -> None:
    codes = sum((code * (marks == mark) for code, mark in enumerate(MARKS)), np.zeros(marks.shape))
    colours = ListedColormap([colour for _, colour in MARKS.values()])
    axes.imshow(codes, cmap=colours, vmin=0, vmax=len(MARKS) - 1, interpolation="nearest")
    for mark in "SG":  # a marker stays visible where a cell is smaller than a pixel
        rows, columns = np.nonzero(marks == mark)
        axes.plot(columns, rows, "s", color=MARKS[mark][1], markersize=5)
    patches = [Patch(color=MARKS[mark][1], label=MARKS[mark][0]) for mark in "SG"]
    axes.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_title("Map")


def _heat(axes: Axes, mass: Matrix, label: str, aspect: str) -> None:
    low, high = float(mass[mass > 0].min()), float(mass.max())
    if high < 100 * low:  # widen to whole decades, so that the colour bar has labels
        low, high = 10 ** np.floor(np.log10(0.99 * low)), 10 ** np.ceil(np.log10(high))
    image = axes.imshow(
        np.ma.masked_equal(mass, 0),
        norm=LogNorm(low, high),
        cmap=colormaps["viridis"].with_extremes(bad="white"),
        interpolation="nearest",
    )
    axes.set(title="Data distribution ξ", aspect=aspect)
    bar = axes.figure.colorbar(image, label=label, format=FuncFormatter(power_of_ten))
    bar.ax.yaxis.set_minor_formatter(NullFormatter())


def _short(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"
