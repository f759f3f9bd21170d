"""Figure 1: the problem and its data distribution."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from stablerep.linalg.arrays import Matrix
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import canvas, finish, power_of_ten

ENDS = {"S": ("start", "#0072B2", "o"), "G": ("goal", "#E69F00", "*")}
WALLS = ListedColormap(["black"])
# Without its darkest part, which would pass for a wall in grey.
HEAT = ListedColormap(colormaps["viridis"](np.linspace(0.25, 1, 256))).with_extremes(bad="white")
MOST_TICKS, LONGEST = 14, 18


def figure1(exact: Saved) -> Figure | None:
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
