"""For each problem, the error and the stable share against d; then what more data is worth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from pandas import DataFrame

from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import FAINT, HOLLOW, canvas, finish, label, look, power_of_ten
from stablerep.studies.survey.scores import amount

SHOWN = 1e-3, 10.0
KEY = (
    "A bar is the share of runs that are stable. A marker is hollow if under half are, and absent "
    f"if half or more failed. Errors are clipped at {SHOWN[0]:g} and {SHOWN[1]:g}."
)
# A halo tells a learner from the exact method of the same name, even at a single d.
LEARNED = {"path_effects": [withStroke(linewidth=2.5, foreground="#BBBBBB")], "zorder": 1.9}


def survey(saved: Saved) -> Figure:
    cells = saved.tables["survey.summary"].fillna({"transitions": np.inf})  # the true model
    entrants = cells.groupby([cells["kind"] == "learner", "method"])
    # Each entrant has its own place around a tick, so that equal results stay visible.
    cells["shift"] = (entrants.ngroup() + 0.5) / entrants.ngroups - 0.5
    best = cells[cells["transitions"] == entrants["transitions"].transform("max")]
    problems, largest = best.groupby("problem", sort=False), cells[cells["d"] == cells["d"].max()]
    several = largest["transitions"].nunique() > 1
    runs = " to ".join(f"{count:.0f}" for count in np.unique(best["runs"].agg(["min", "max"])))
    title = f"Survey: medians with 95% intervals (runs for each point: {runs})"
    figure, panels = canvas(title, len(problems) + several, 1.55)
    for axes, (name, rows) in zip(panels, problems, strict=False):
        _errors(axes, rows.sort_values(["d", "shift"]))
        axes.set(title=name, ylabel="relative TD error (lower is better)")
    if several:
        _solved(panels[-1], largest, saved.spec.tolerance)
    given = best.groupby("kind")["transitions"].max().replace(np.inf, np.nan)
    data = " and ".join(f"each {kind} has {amount(most)}" for kind, most in given.items())
    return finish(figure, f"Against d, {data}. {KEY}")


def _line(rows: DataFrame) -> dict[str, Any]:
    kind, method = rows[["kind", "method"]].iloc[0]
    line = look(method) | {"label": label(method), "lw": 0.5, "ms": 3.2}
    return line | LEARNED | {"label": f"{label(method)} (learned)"} if kind == "learner" else line


def _errors(axes: Axes, rows: DataFrame) -> None:
    rows["x"] = np.arange(len(rows)) + rows["d"].rank(method="dense")
    sizes, shares = rows.groupby("d")["x"], axes.twinx()
    for _, own in rows.groupby("shift"):
        x, line = own["x"], _line(own)
        errors = own[["median_error", "median_error_low", "median_error_high"]]
        error, low, high = errors.clip(*SHOWN).where(own["median_error"] < np.inf).to_numpy().T
        axes.vlines(x, low, high, color=line["color"], alpha=0.4)
        axes.plot(x, error, **line)
        axes.plot(x, error, markevery=(own["stable"] < 0.5).to_numpy(), **line | HOLLOW)
        shares.bar(x, own["stable"], color=line["color"])
    # The bars take the lowest fifth of the panel.
    axes.set(yscale="log", ylim=(SHOWN[0] / 30, SHOWN[1] * 2), xlim=(0, rows["x"].max() + 1))
    axes.set_yticks(ticks := np.geomspace(*SHOWN, 5), map(power_of_ten, ticks))
    axes.set_xticks(sizes.mean(), [f"d = {d:.0f}" for d in sizes.groups])
    axes.minorticks_off()
    axes.vlines(sizes.min() - 1, *axes.get_ylim(), **FAINT)
    shares.set(ylim=(0, 5), yticks=[1], yticklabels=["100%\nstable"])
    shares.axhline(1, **FAINT)


def _solved(axes: Axes, rows: DataFrame, tolerance: float) -> None:
    amounts, d = np.unique(rows["transitions"]), rows["d"].max()
    for shift, own in rows.groupby("shift"):
        solved = own.groupby("transitions")["solved"].mean()
        axes.plot(np.searchsorted(amounts, solved.index) + 0.6 * shift, 100 * solved, **_line(own))
    axes.set_xticks(range(len(amounts)), [power_of_ten(n) if n < np.inf else "∞" for n in amounts])
    axes.set(xlabel="transitions (∞ is the true model)", ylabel="% solved (higher is better)")
    axes.set_title(f"Mean over problems at d = {d:.0f} (solved: stable, error ≤ {tolerance:g})")
