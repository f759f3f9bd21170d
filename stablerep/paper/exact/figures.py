"""Figure 2, the other errors of Appendix C.2, and the sensitivity of the stability profiles."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from stablerep.pipeline import style
from stablerep.pipeline.columns import where
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import ERROR_LABELS, canvas, count_axis, finish, log_scale

KEY = "A hollow marker is a basis that is unstable or undecided."
# The artifacts do not record why a method was skipped.
ABSENT = {"pvf": "not defined: needs a reversible chain, and on-policy data on every pair"}


def figure2(exact: Saved) -> Figure:
    rows, methods = exact.table, exact.spec.methods
    height = 0.6 + 0.24 * max(7, len(methods))
    figure, (left, right) = canvas(f"Exact representations on {exact.problem.name}", 2, height)
    for place, method in enumerate(methods):
        _profile(left, own := where(rows, method=method), place, method)
        if own.empty:
            why, edge = ABSENT.get(method, "not defined here"), left.get_yaxis_transform()
            left.text(0.01, place, why, va="center", size=6, transform=edge, in_layout=False)
    left.set_yticks(range(len(methods)), [*map(style.label, methods)])
    left.set(title="A marker where TD(0) is stable", ylim=(len(methods) - 0.5, -0.5))
    count_axis(left)
    if exact.problem.actions > 1:
        _errors(right, rows, "policy_error", "Error of the greedy policy")
        right.set_ylim(-0.03, 1.03)
        if (guessing := exact.problem.guessing_error) is not None:
            right.axhline(guessing, color=style.GREY, linestyle=":", zorder=0, label="guessing")
    elif exact.problem.value_norm:  # with one action, the policy error is always zero
        _errors(right, rows, "td_error", "Error of the TD fixed point")
    else:  # with Q = 0, so is the TD error
        _errors(right, rows, "invariance_error", "Distance from invariance")
    return finish(figure, KEY)


def errors(exact: Saved) -> Figure:
    name, size = exact.problem.name, exact.problem.value_norm
    figure, (left, right) = canvas(f"Value errors on {name}, where ‖Q‖ = {size:.3g}", 2, 2.6)
    _errors(left, exact.table, "projection_error", "Best approximation in the span")
    _errors(right, exact.table, "td_error", "TD fixed point")
    for axes in (left, right):
        log_scale(axes, "y")
    return finish(figure, KEY)


def sweep(runs: list[Saved]) -> Figure:
    """One panel per method, and in it one stability profile per point of the sweep."""
    methods = list(dict.fromkeys(m for saved in runs for m in saved.table["method"]))
    keys = ", ".join(key.rpartition(".")[2] for key in runs[0].point)
    title = f"Stability for each choice of {keys}: a marker where TD(0) is stable"
    figure, panels = canvas(title, len(methods), 0.65 + 0.13 * len(runs), sharey=True)
    for axes, method in zip(panels, methods, strict=True):
        for height, saved in enumerate(runs):
            _profile(axes, where(saved.table, method=method), height, method)
        axes.set_yticks(range(len(runs)), [", ".join(map(str, s.point.values())) for s in runs])
        axes.set(title=style.label(method), ylim=(len(runs) - 0.5, -0.5))
        count_axis(axes)
    return finish(figure)


def _profile(axes: Axes, rows: DataFrame, height: int, method: str) -> None:
    axes.plot(rows["d"], np.full(len(rows), height), **style.FAINT)
    undecided = {"color": style.GREY, "marker": "o", "mfc": "none", "label": "undecided"}
    for verdict, look in (("stable", style.look(method)), ("undecided", undecided)):
        if len(sizes := where(rows, verdict=verdict)["d"]):
            axes.plot(sizes, np.full(len(sizes), height), linestyle="", markersize=3, **look)


def _errors(axes: Axes, rows: DataFrame, column: str, title: str) -> None:
    for method, own in rows.groupby("method", sort=False):
        style.curve(axes, own.set_index("d")[column], method, own["verdict"].to_numpy() != "stable")
    axes.set(title=title, ylabel=ERROR_LABELS[column])
    count_axis(axes)
