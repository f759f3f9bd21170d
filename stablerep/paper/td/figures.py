"""The distance to the fixed point over the course of each run, and what the runs cost."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from stablerep.paper.td.compute import agrees, curve_name
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import canvas, count_axis, curve, finish, label, log_scale, look
from stablerep.pipeline.text import share
from stablerep.stability.simulation.trial import NOT_RUN

SHOWN = {"expected": (1e-6, 1e10), "sampled": (1e-2, 1e4)}
MOST_NAMED = 10  # past this many bases, only some are drawn


def runs(td: Saved) -> Figure | None:
    if not (curves := td.arrays("td")):
        return None
    title = f"{td.spec.chosen().title} on {td.problem.name}"
    made = td.table[~td.table["outcome"].isin(NOT_RUN)]
    # A basis whose sampled run was not made still has an expected one, but is the last choice.
    sampled = where(td.table, update="sampled")
    if len(sampled) > MOST_NAMED:
        sampled = sampled.sort_values("outcome", key=lambda o: ~o.isin(NOT_RUN), kind="stable")
        sampled = sampled.groupby(["method", "verdict"], sort=False).tail(1)
        title += ". For each method and verdict: the largest d with a sampled run, if there is one"
    figure, panels = canvas(title, 2, 2.7)
    bases = {*zip(sampled["method"], sampled["d"], strict=True)}
    for axes, update in zip(panels, ("expected", "sampled"), strict=True):
        rows = where(made, update=update)
        for _, row in rows.iterrows():
            if curve_name(row) in curves and (row["method"], row["d"]) in bases:
                updates, distances = curves[curve_name(row)]
                line, dashes = look(row["method"]), "-" if row["verdict"] == "stable" else "--"
                shown = np.clip(distances, SHOWN[update][0] / 1e3, SHOWN[update][1] * 1e3)
                axes.plot(updates, shown, ls=dashes, markevery=0.12, label=_label(row), **line)
        batches = " to ".join(f"{n:,.0f}" for n in rows["batch"].agg(["min", "max"]).unique())
        setting = f", batch {batches}" if update == "sampled" and len(rows) else ""
        unsettled = count(rows, outcome="inconclusive")
        score = f"{agrees(rows).sum()} of {len(rows)} runs as predicted, {unsettled} inconclusive"
        if left := count(td.table, update=update) - len(rows):
            score += f"; {left} more not run"
        axes.set(title=f"{update.capitalize()} updates{setting}\n{score}", xlabel="updates")
        log_scale(axes, "x")
        axes.set(ylabel="distance to the fixed point (1 at the start)", ylim=SHOWN[update])
        log_scale(axes, "y")
    return finish(figure, "A line is solid if the verdict is stable, and dashed if not.")


def costs(td: Saved) -> Figure | None:
    if (rows := td.tables["td.costs"])["transitions"].isna().all():
        return None
    title = f"{td.spec.chosen().title} on {td.problem.name}, in batches of {td.spec.cost_batch:,}"
    figure, (axes,) = canvas(f"{title} at the advised step", height=3)
    for method in rows.dropna(subset="transitions")["method"].unique():
        curve(axes, where(rows, method=method).set_index("d")["transitions"], method)
    axes.set_ylabel("transitions to converge (fewer is better)")
    count_axis(axes)
    log_scale(axes, "y")
    return finish(figure, "A gap is a basis that is not stable.")


def _label(row: Any) -> str:
    name = f"{label(row['method'])}, d = {row['d']:.0f}: {row['verdict']}"
    error = row["relative_td_error"]
    return name if np.isnan(error) else f"{name}, TD error {share(error)} of ‖Q‖"
