"""Figure 3: how much data each representation needs."""

from matplotlib.figure import Figure

from stablerep.pipeline.saved import Saved
from stablerep.pipeline.style import BAND, band, canvas, count_axis, legend_below, log_scale

ERROR = "subspace error (lower is better)"


def figure3(samples: Saved) -> Figure:
    spec, rows = samples.spec, samples.table
    d, transitions = min(spec["d"], samples.problem["pairs"]), spec["d_max_transitions"]
    title = f"Estimation from samples on {samples.problem['name']}: {BAND} of {spec['seeds']} seeds"
    figure = canvas(title, 11, 4.2)
    panels = list(figure.subplots(1, 2 if transitions else 1, squeeze=False)[0])
    for method in rows.distinct("method"):
        own = rows.where(method=method)
        band(panels[-1], own.where(d=d), "transitions", "subspace_error", method)
        if transitions:
            band(panels[0], own.where(transitions=transitions), "d", "subspace_error", method)
    if transitions:
        panels[0].set(title=f"{transitions:,} transitions", ylabel=ERROR)
        panels[0].set_ylim(bottom=0)
        count_axis(panels[0])
    panels[-1].set(title=f"d = {d}", xlabel="transitions", ylabel=ERROR)
    at_d = rows.where(d=d, transitions=transitions)
    # A basis that stops short has fewer directions to get wrong, which flatters it.
    short = [m for m in at_d.distinct("method") if at_d.where(method=m).median("rank") < d - 1]
    if short:
        remark = f"rank falls short of d = {d} in most seeds: {', '.join(short)}"
        panels[0].set_title(f"{transitions:,} transitions\n{remark}")
    log_scale(panels[-1], "x")
    log_scale(panels[-1], "y")
    legend_below(figure, panels, 7)
    return figure
