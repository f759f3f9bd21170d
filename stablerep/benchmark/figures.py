"""The figure of all entrants on every problem, and that of what data and features are worth."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from pandas import DataFrame

from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.summary import require_entrant, titles
from stablerep.benchmark.tables import (
    FEWEST,
    INFINITE,
    amount,
    headings,
    labelled,
    own_measure,
    sections,
)
from stablerep.linalg.arrays import Matrix
from stablerep.pipeline import style
from stablerep.pipeline.status import Status
from stablerep.pipeline.style import canvas, finish, power_of_ten

LEAST, MOST = 1e-3, 1e3  # errors beyond these are drawn at them
BEST = 5  # entrants in `survey-data`, unless `show` names them
ROW, LETTER, PANEL, WIDE_PANEL = 0.125, 0.047, 0.6, 1.2  # in inches; the last two are the least
CLIPPED = "Errors are clipped at 0.001 and 1,000."
OWN: dict[str, Any] = {"color": "#0072B2", "marker": "o", "label": "own reward"}
NEW: dict[str, Any] = {"color": "#D55E00", "marker": "D", "mfc": "white", "label": "new rewards"}
ONE: dict[str, Any] = {"color": "black", "lw": 0.5, "zorder": 1}
CONSTANT = "best constant"
LIMIT: dict[str, Any] = {"color": NEW["color"], "lw": 0.8, "ls": (0, (2, 1.5)), "zorder": 1}
LIMIT["label"] = "limit on new rewards"
AXES = {
    "normalised_error": "normalised error",
    "relative_td_error": "TD error over ‖Q‖",
    "transfer_error": "transfer error",
    "policy_error": "policy error",
}


def survey(spec: SurveySpec, summary: DataFrame) -> Figure:
    """A row for each entrant and a panel for each problem, at its largest d and its most data."""
    cells, (measure, column) = _titled(summary), own_measure(spec)
    cells = _most_data(cells[cells["d"] == cells.groupby("title")["d"].transform("max")])
    largest, given = cells["d"].max(), cells.groupby("title")[["d", "transitions"]].first()
    marks = {column: OWN} | (
        {"median_transfer_error": NEW} if cells["transfer_limit"].any() else {}
    )
    ticks, places = list[str](), dict[str, int]()
    for heading, names in sections(spec, cells).items():
        for (d, most), own in given.loc[names].groupby(["d", "transitions"], sort=False):
            data = f"{power_of_ten(most)} transitions" if most < np.inf else "true model"
            ticks.append(f"{heading}, {data}" + (f", d = {d}" if d < largest else ""))
            places |= {name: len(ticks) + k for k, name in enumerate(own.index)}
            ticks += [_name(spec, name) for name in own.index]
    lines, width = [line for own in ticks for line in own.split("\n")], style.asked().width
    across = max(1, int((width - LETTER * max(map(len, lines))) / PANEL))
    height = 0.55 + ROW * len(ticks) * max(own.count("\n") + 1 for own in ticks)
    title = f"Survey at d = {largest}: medians with 95% intervals. {INFINITE}"
    title = title.removesuffix(f" {INFINITE}") if len(marks) == 1 else title
    problems = headings(cells)
    figure, panels = canvas(title, len(problems), height, width / (across + 0.5), sharey=True)
    for axes, (problem, heading) in zip(panels, problems.items(), strict=True):
        own = cells[cells["problem"] == problem]
        _dots(axes, own, places, marks)
        axes.axvline(1, label="Q = 0" if measure == "relative_td_error" else CONSTANT, **ONE)
        if len(marks) > 1:
            axes.axvline(
                np.clip(own.sort_values(["d", "units"])["transfer_limit"].iloc[-1], LEAST, MOST),
                **LIMIT,
            )
        axes.set_title(heading, size=7)
        axes.set(xscale="log", xlim=(LEAST / 2.5, MOST * 2.5))
        axes.set_xticks([0.01, 1, 100], ["0.01", "1", "100"], size=6)
        axes.set_xticks(np.geomspace(LEAST, MOST, 7), [""] * 7, minor=True)
        axes.set_yticks(range(len(ticks)), ticks, size=6)
        axes.set_ylim(len(ticks) - 0.4, -0.6)
        axes.tick_params("y", length=0)
        for place, text in enumerate(axes.get_yticklabels()):
            text.set_fontweight("normal" if place in places.values() else "bold")
    counts = " to ".join(f"{n:.0f}" for n in np.unique(cells["units"].agg(["min", "max"])))
    key = f"{AXES[measure]}; lower is better. {CLIPPED} Over {counts} instances or seeds."
    return finish(figure, key[0].upper() + key[1:])


def _dots(axes: Axes, cells: DataFrame, places: dict[str, int], marks: dict[str, Any]) -> None:
    """Draw one problem's cells. Where there is no finite median, a word says why."""
    heights = cells["title"].map(places).to_numpy()
    for height in heights[heights % 2 == 1]:
        axes.axhspan(height - 0.5, height + 0.5, color="#F2F2F2", lw=0, zorder=0)
    for k, (column, look) in enumerate(marks.items()):
        y, (middle, low, high) = heights + 0.4 * (k - (len(marks) - 1) / 2), clipped(cells, column)
        axes.hlines(y, low, high, color=look["color"], lw=0.7)
        axes.plot(middle, y, ls="", ms=2.8 - 0.4 * k, **look)
    for height, cell in zip(heights, cells.to_dict("records"), strict=True):
        if not any(np.isfinite(cell[column]) for column in marks):
            counts = {own: cell[own] for own in (Status.FAILED, Status.UNDEFINED)}
            unstable = (cell["runs"] - sum(counts.values())) * np.nan_to_num(1 - cell["stable"])
            words = [("-", 0), (f"{np.nan_to_num(cell['stable']):.0%} stable", unstable)]
            word = max([*words, *counts.items()], key=lambda own: own[1])[0]
            box = {"fc": "#F2F2F2" if height % 2 else "white", "lw": 0, "pad": 0}
            axes.text(1, height, word, size=6, color="#555555", ha="center", va="center", bbox=box)


def survey_data(spec: SurveySpec, summary: DataFrame) -> Figure | None:
    """The error against transitions at the largest d, and against d with the most data."""
    cells = _titled(summary)
    largest = cells[cells["d"] == cells["d"].max()]
    views = {"transitions": largest[largest["transitions"] < np.inf], "d": _most_data(cells)}
    if not (views := {x: own for x, own in views.items() if own[x].nunique() > 1}):
        return None
    problems, width, names = headings(cells), style.asked().width, _chosen(spec, largest)
    wide = width >= WIDE_PANEL * len(problems)
    order = [(p, x) for x in views for p in problems] if wide else [*product(problems, views)]
    least = width / (0.5 + (len(problems) if wide else max(len(views), int(width / 3.2) * 2)))
    title = f"Medians with 95% intervals. {INFINITE} An infinite median is left out."
    figure, panels = canvas(title, len(order), 1.55 if wide else 1.25, least, sharey=True)
    for axes, (problem, x) in zip(panels, order, strict=True):
        own = views[x][views[x]["problem"] == problem].sort_values(x)
        for k, name in enumerate(names):
            rows, look = own[own["title"] == name], style.apart(name, k, len(names))
            middle, low, high = clipped(rows, "median_error")
            axes.vlines(rows[x], low, high, color=look["color"], lw=0.6, alpha=0.6)
            axes.plot(rows[x], middle, label=_name(spec, name), **look)
        if spec.measure in ("normalised_error", "transfer_error"):
            axes.axhline(1, label=CONSTANT, **ONE)
        axes.set_title(problems[problem], size=7)
        axes.set(xscale="log", yscale="log")
        values = np.unique(views[x][x])
        values = values[:: -(-len(values) // 4)]
        axes.set_xticks(values, [_tick(value) for value in values], size=6)
        axes.set_xlim(views[x][x].min() / 1.3, views[x][x].max() * 1.3)
        axes.yaxis.set_major_formatter(FuncFormatter(power_of_ten))
        axes.minorticks_off()
        axes.set_xlabel("features d" if x == "d" else f"transitions (d = {cells['d'].max():.0f})")
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(AXES[spec.measure])
    most = _most_data(cells[cells["title"].isin(names)]).groupby("kind")["transitions"].max()
    data = " and ".join(f"{k}s have {amount(n)}" for k, n in most[::-1].items())
    return finish(figure, f"Lower is better. {CLIPPED}" + f" Against d, {data}." * ("d" in views))


def _chosen(spec: SurveySpec, cells: DataFrame) -> list[str]:
    """Return the entrants in `show`, or else those with the best mean rank, without controls."""
    for name in (show := style.asked().show):
        require_entrant("show", name, cells["title"])
    groups, best = sections(spec, cells), _most_data(cells)
    names = [name for heading, own in groups.items() if heading != "controls" for name in own]
    ranks = best["median_error"].fillna(np.inf).groupby(best["problem"]).rank()
    first = ranks.groupby(best["title"]).mean()[names or groups["controls"]]
    return show or [*first.sort_values(kind="stable").index[:BEST]]


def _titled(summary: DataFrame) -> DataFrame:
    return summary.assign(title=titles(summary)).fillna({"transitions": np.inf})  # the true model


def _most_data(cells: DataFrame) -> DataFrame:
    return cells[cells["transitions"] == cells.groupby("title")["transitions"].transform("max")]


def clipped(cells: DataFrame, column: str) -> Matrix:
    """Return the finite medians and their intervals, as three rows."""
    found = cells[[column, f"{column}_low", f"{column}_high"]].to_numpy(float, copy=True).T
    found[1:, cells["units"] < FEWEST] = np.nan
    return np.where(np.isfinite(found[0]), found.clip(LEAST, MOST), np.nan)


def _name(spec: SurveySpec, name: str) -> str:
    labels = spec.labels | style.asked().labels
    return style.wrapped(labelled(name, labels, style.label), name, name.partition(" (")[0])


def _tick(value: float) -> str:
    return power_of_ten(value) if value != 1_000 else "10³"
