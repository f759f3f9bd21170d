"""The history of a `Guard`, as a figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure


def draw(checks: list[dict[str, Any]], least_size: float) -> Figure:
    """Draw the smallest and largest Q against the range, on a log scale far outside it."""
    table = pd.DataFrame(checks).replace([np.inf, -np.inf], np.nan).astype({"step": float})
    # A range that is open on one side is drawn as far as the values reach.
    table["low"] = table.low.fillna(np.minimum(table.q_min, table.high))
    table["high"] = table.high.fillna(np.maximum(table.q_max, table.low))
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    size = np.nanmax([least_size, *table[["low", "high"]].abs().max()])
    if table[["q_min", "q_max"]].abs().max().max() > 10 * size:
        axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(size)), linscale=2)
    # Training that is started again counts its steps from 0.
    for _, part in table.groupby((table.step.diff() < 0).cumsum()):
        axes.fill_between(part.step, part.low, part.high, color="#DDDDDD", label="possible values")
        if len(part) == 1:  # a band needs two checks, and a run can be stopped at its first
            axes.vlines(part.step, part.low, part.high, color="#DDDDDD", linewidth=40, zorder=1)
        axes.plot(part.step, part.q_max, ".-", color="#D55E00", markersize=3, label="largest Q")
        axes.plot(part.step, part.q_min, ".--", color="#0072B2", markersize=3, label="smallest Q")
    if len(alarms := table.step[table.status == "diverging"]):
        axes.axvline(alarms.iloc[0], color="black", linestyle=":", label="first diverging")
    axes.set(xlabel="step", ylabel="Q")
    axes.spines[["top", "right"]].set_visible(False)
    handles, labels = axes.get_legend_handles_labels()
    entries = dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
    return figure
