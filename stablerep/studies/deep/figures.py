"""The two figures of the `deep` stage. Both show only the held-out runs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stablerep.linalg.arrays import Matrix
from stablerep.pipeline.columns import where
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import GREY, canvas, finish, log_scale
from stablerep.studies.deep import scores
from stablerep.studies.deep.spec import REMEDIES

# By signal: its label, colour and marker.
LOOKS = {
    "risk": ("risk", "#0072B2", "o"),
    "value_ratio": ("largest |Q|", "#E69F00", "v"),
    "seem": ("SEEM", "#CC79A7", "D"),
}
SHARES = np.linspace(0, 1, 101)
BANDS = "95% bootstrap intervals over logs"


def warning(saved: Saved) -> Figure | None:
    readings = where(saved.tables["deep.signals"], split="held-out")
    rows, watched = scores.judged(readings, saved.spec.judged_at), scores.Watched(readings)
    positive, counts = scores.diverges(rows), scores.resample(rows)
    if positive.all() or not positive.any():
        return None
    figure, (left, right) = canvas(f"Warning of divergence, on held-out runs ({BANDS})", 2, 2.9)
    areas = []
    for signal, (label, _, _) in LOOKS.items():
        _band(left, scores.roc(counts, rows[signal], positive, SHARES), signal)
        _band(right, watched.lead(signal, SHARES), signal)
        area, low, high = scores.interval(scores.auc(counts, rows[signal], positive))
        areas.append(f"{label}: {area:.2f} ({low:.2f} to {high:.2f})")
    left.text(1, 0.02, "\n".join(["AUC", *areas]), ha="right", va="bottom")
    left.plot([0, 1], [0, 1], ":", color=GREY, label="chance")
    flagged = rows["risk"] >= scores.FLAGGED
    points = (
        (flagged[~positive].mean(), flagged[positive].mean()),
        [draws[0, 0] for draws in watched.alarms("risk", np.array([scores.FLAGGED]))],
    )
    for axes, point in zip((left, right), points, strict=True):
        axes.plot(*point, "k*", markersize=10, label=f"a risk of {scores.FLAGGED:g}")
    left.set(
        title=f"At step {saved.spec.judged_at:,}: {positive.sum()} of {len(rows)} diverge later",
        xlabel="share of the other runs flagged (lower is better)",
        ylabel="share of the diverging runs flagged (higher is better)",
    )
    later = scores.diverges(watched.first)
    right.set(
        title=f"Over all checks: {later.sum()} of {len(later)} diverge",
        xlabel="share of the other runs ever flagged (lower is better)",
        ylabel="mean lead time in steps (higher is better)",
    )
    return finish(figure)


def remedies(saved: Saved) -> Figure | None:
    found = where(saved.tables["deep.remedies"], split="held-out").groupby("remedy", sort=False)
    if not len(found):
        return None
    title = f"Remedies, on {found.size().max()} held-out runs each ({BANDS}; binomial at 0)"
    figure, (left, right) = canvas(title, 2, 2.6, sharey=True)
    for place, (_, rows) in enumerate(found):
        errors = np.exp(scores.log_errors(rows))
        spread = place + np.linspace(-0.3, 0.3, len(rows))
        right.plot(errors, spread, ".", color=GREY, alpha=0.6, label="one run")
        for axes, row in zip((left, right), scores.remedy_scores(rows), strict=True):
            axes.plot([row["low"], row["high"]], [place] * 2, color="#0072B2")
            axes.plot(row["value"], place, "o", color="#0072B2", label="mean (right: geometric)")
    labels = [
        f"{name}\n{REMEDIES[name].knob.replace('_', ' ')} {setting:g}"
        for name, setting in found["setting"].first().items()
    ]
    left.set_yticks(range(len(found)), labels)
    left.invert_yaxis()
    left.set(xlim=(-0.03, 1.03), xlabel="share diverged (lower is better)")
    right.axvline(1, linestyle=":", color=GREY, label="the error of Q = 0")
    right.set_xlabel(
        f"relative error against returns, capped at {scores.WORST_ERROR:g} (lower is better)"
    )
    log_scale(right, "x")
    return finish(figure)


def _band(axes: Axes, draws: Matrix, signal: str) -> None:
    label, colour, marker = LOOKS[signal]
    value, low, high = scores.interval(draws)
    every = 3 * list(LOOKS).index(signal), 10
    axes.plot(SHARES, value, color=colour, marker=marker, markevery=every, label=label)
    axes.fill_between(SHARES, low, high, color=colour, alpha=0.15, linewidth=0)
