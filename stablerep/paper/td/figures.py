"""The distance to the fixed point over the course of each run."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stablerep.linalg.arrays import Vector
from stablerep.paper.td.compute import agrees, curve_name
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import canvas, label, legend_below, log_scale, look, power_of_ten
from stablerep.pipeline.text import share
from stablerep.stability.simulation.trial import NOT_RUN

SHOWN = {"expected": (1e-6, 1e10), "sampled": (1e-2, 1e4)}
MOST_NAMED = 10  # past this many bases, only some are drawn


def runs(td: Saved) -> Figure | None:
    if not (curves := td.arrays("td")):
        return None
    algorithm = td.spec.chosen().title
    title = f"{algorithm} on {td.problem.name}: solid if the verdict is stable, dashed if not"
    made = td.table[~td.table["outcome"].isin(NOT_RUN)]
    # A basis whose sampled run was not made still has an expected one, but is the last choice.
    sampled = where(td.table, update="sampled")
    if len(sampled) > MOST_NAMED:
        sampled = sampled.sort_values("outcome", key=lambda o: ~o.isin(NOT_RUN), kind="stable")
        sampled = sampled.groupby(["method", "verdict"], sort=False).tail(1)
        title += "\nFor each method and verdict: the largest d with a sampled run, if there is one"
    figure, bases = canvas(title, 11, 4.8), {*zip(sampled["method"], sampled["d"], strict=True)}
    panels = list(figure.subplots(1, 2))
    for axes, update in zip(panels, ("expected", "sampled"), strict=True):
        rows = where(made, update=update)
        for _, row in rows.iterrows():
            if curve_name(row) in curves and (row["method"], row["d"]) in bases:
                updates, distances = curves[curve_name(row)]
                line = look(row["method"]) | {"ls": "-" if row["verdict"] == "stable" else "--"}
                shown = np.clip(distances, SHOWN[update][0] / 1e3, SHOWN[update][1] * 1e3)
                axes.plot(updates, shown, markevery=0.12, label=_label(row), **line)
        setting = _batches(rows["batch"]) if update == "sampled" and len(rows) else ""
        unsettled = count(rows, outcome="inconclusive")
        score = f"{agrees(rows).sum()} of {len(rows)} runs as predicted, {unsettled} inconclusive"
        if left := count(td.table, update=update) - len(rows):
            score += f"; {left} more not run"
        axes.set(title=f"{update.capitalize()} updates{setting}\n{score}", xlabel="updates")
        log_scale(axes, "x")
        axes.set(ylabel="distance to the fixed point (1 at the start)", ylim=SHOWN[update])
        log_scale(axes, "y")
    legend_below(figure, panels, 2)
    return figure


def _batches(sizes: Vector) -> str:
    low, high = sizes.min(), sizes.max()
    span = f"{low:,.0f}" if low == high else f"{power_of_ten(low)} to {power_of_ten(high)}"
    return f", batch {span}"


def _label(row: Any) -> str:
    name = f"{label(row['method'])}, d = {row['d']:.0f}: {row['verdict']}"
    error = row["relative_td_error"]
    return name if np.isnan(error) else f"{name}, TD error {share(error)} of ‖Q‖"
