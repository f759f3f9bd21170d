"""For each problem, the error against d, and the share of runs solved against the data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from pandas import DataFrame

from stablerep.pipeline import style
from stablerep.pipeline.saved import Saved

SHOWN = 1e-4, 10.0  # errors beyond these are drawn at them


def survey(saved: Saved) -> Figure:
    cells = saved.tables["survey.summary"]
    cells = cells[cells.groupby(["kind", "method"])["median_error"].transform("count") > 0]
    problems = cells.groupby("problem", sort=False)
    figure = style.canvas("A marker is filled by the share of runs that are stable", 11, 6)
    panels = figure.subplots(1, max(1, len(problems)), sharey=True, squeeze=False)
    for axes, (name, own) in zip(panels[0], problems, strict=False):
        for (kind, method), rows in own.groupby(["kind", "method"], sort=False):
            data = rows["transitions"].fillna(np.inf)
            _errors(axes, rows[data == data.max()], kind, method)
        axes.set(title=name, ylim=(SHOWN[0] / 2, SHOWN[1] * 2))
        style.count_axis(axes)
        style.log_scale(axes, "y")
    style.legend_below(figure, list(panels.flat), 6)
    return figure


def _errors(axes: Axes, rows: DataFrame, kind: str, method: str) -> None:
    look, errors = style.look(method), rows["median_error"].clip(*SHOWN)
    axes.plot(rows["d"], errors, ls="-" if kind == "method" else "--", label=method, **look)
    fills = 1 - rows["stable"].to_numpy()[:, None] * (1 - np.array(to_rgb(look["color"])))
    axes.scatter(
        rows["d"], errors, c=fills, edgecolors=look["color"], marker=look["marker"], zorder=3
    )
