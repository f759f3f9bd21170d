"""Error curves of real runs."""

import numpy as np
from matplotlib.figure import Figure

from stablerep.algorithms import ALGORITHMS
from stablerep.experiments.td.compute import agrees, curve_name
from stablerep.pipeline.frames import where
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import canvas, legend_below, log_scale, look
from stablerep.pipeline.text import share

SHOWN = 1e-6, 1e10


def runs(td: Saved) -> Figure | None:
    if not (curves := td.arrays("td")):
        return None
    algorithm = ALGORITHMS[td.spec.algorithm].title.format(trace=td.spec.trace)
    title = f"{algorithm} on {td.problem.name}: solid if the verdict is stable, dashed if not"
    figure = canvas(title, 11, 4.8)
    panels = list(figure.subplots(1, 2, sharey=True))
    for axes, update in zip(panels, ("expected", "sampled"), strict=True):
        rows = where(td.table, update=update)
        for row in rows:
            if curve_name(row) in curves:
                updates, distances = curves[curve_name(row)]
                quality = row["relative_td_error"]
                label = f"{row['method']}, d = {row['d']:.0f}: {row['verdict']}"
                label += "" if np.isnan(quality) else f", TD error {share(quality)} of ‖Q‖"
                line = look(row["method"]) | {"ls": "-" if row["verdict"] == "stable" else "--"}
                shown = np.clip(distances, SHOWN[0] / 1e3, SHOWN[1] * 1e3)
                axes.plot(updates, shown, markevery=0.12, label=label, **line)
        setting = f", batch {rows['batch'][0]:,.0f}" if update == "sampled" and len(rows) else ""
        score = f"{agrees(rows).sum()} of {len(rows)} runs as predicted"
        axes.set(title=f"{update.capitalize()} updates{setting}: {score}", xlabel="updates")
        log_scale(axes, "x")
    log_scale(panels[0], "y")
    panels[0].set(ylabel="distance to the fixed point, relative to the start", ylim=SHOWN)
    legend_below(figure, panels, 2)
    return figure
