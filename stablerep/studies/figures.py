"""TD's values on four rooms, and how error and stability depend on being off-policy."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stablerep.benchmark.figures import CLIPPED, CONSTANT, ONE, clipped
from stablerep.benchmark.tables import INFINITE
from stablerep.pipeline import style
from stablerep.pipeline.columns import where
from stablerep.pipeline.stage import Saved
from stablerep.pipeline.style import canvas, finish, label
from stablerep.readers.load import build
from stablerep.stability.projection.model import iteration_matrix


def rooms(exact: Saved) -> Figure | None:
    """The true state values beside those of each basis's TD fixed point."""
    if exact.spec.problem.source != "four-rooms" or not (bases := exact.arrays("exact")):
        return None
    problem, d = build(exact.spec.problem), exact.spec.d_max
    assert problem.layout
    shown = {"True values": problem.values}
    for row in where(exact.table, d=d).to_dict("records"):
        if (phi := bases.get(row["method"])) is not None:
            phi = phi[:, : row["rank"]]
            theta = np.linalg.solve(
                iteration_matrix(problem, phi), phi.T @ (problem.xi * problem.reward)
            )
            shown[f"{label(row['method'])}\nerror {row['normalised_error']:.2g}"] = phi @ theta
    title = (
        f"Four rooms at d = {d}: the state values that TD(0) reaches, and their normalised error"
    )
    figure, panels = canvas(title, len(shown), 1.75, 1.5)
    for axes, (name, values) in zip(panels, shown.items(), strict=True):
        picture = np.full((len(problem.layout.rows), len(problem.layout.rows[0])), np.nan)
        picture[tuple(problem.layout.cells.T)] = problem.choices @ values
        image = axes.imshow(picture, vmin=0, vmax=problem.values.max(), interpolation="nearest")
        axes.set_title(name, size=7)
        axes.set_axis_off()
    figure.colorbar(image, ax=panels, label="value", shrink=0.8, extend="both")
    return finish(figure)


def off_policy(survey: Saved) -> Figure:
    """For each family, the error and the stable share against `data.target_mix`."""
    entries, cells = survey.spec.problems, survey.tables["survey.summary"]
    cells = cells.assign(
        family=[entries[name].source for name in cells["problem"]],
        mix=[1 - entries[name].data.target_mix for name in cells["problem"]],
    ).sort_values("mix", kind="stable")
    families = cells["family"].unique()
    title = (
        f"Medians and shares at d = {cells['d'].max():.0f}, over {cells['units'].max()} instances"
    )
    title += f", with 95% intervals.\n{INFINITE}"
    wide = style.asked().width >= 1.5 * len(families)
    least = style.asked().width / (0.5 + (len(families) if wide else 2))
    figure, panels = canvas(title, 2 * len(families), 1.5, least)
    pairs = (
        np.reshape(np.array(panels), (2, -1)).T if wide else np.reshape(np.array(panels), (-1, 2))
    )
    for (errors, shares), family in zip(pairs, families, strict=True):
        methods = where(cells, family=family).groupby("method")
        for k, (method, own) in enumerate(methods):
            line = style.apart(method, k, methods.ngroups)
            stable = own[["stable", "stable_low", "stable_high"]].to_numpy().T
            for axes, (y, *ends) in ((errors, clipped(own, "median_error")), (shares, stable)):
                axes.plot(own["mix"], y, label=label(method), **line)
                axes.vlines(own["mix"], *ends, color=line["color"], lw=0.6, alpha=0.6)
        errors.axhline(1, label=CONSTANT, **ONE)
        errors.set(title=family, ylabel="normalised error")
        style.log_scale(errors, "y")
        shares.set(title="" if wide else family, ylabel="stable", ylim=(-0.05, 1.05))
        shares.yaxis.set_major_formatter(PercentFormatter(1))
        for axes in (errors, shares):
            axes.set(xlabel="share of random actions", xlim=(-0.05, 1.05))
    return finish(
        figure, f"The other actions follow the target. A lower error is better. {CLIPPED}"
    )
