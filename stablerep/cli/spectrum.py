"""The spectrum of A_Φ against the stability boundary, for `check --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from stablerep.linalg.arrays import Complex
from stablerep.pipeline.store import save
from stablerep.pipeline.style import canvas, finish, house_style, power_of_ten, writer
from stablerep.pipeline.text import share
from stablerep.stability.analysis.diagnosis import Check

DPI = 150
MOST_DECADES = 12


def save_spectrum(check: Check, path: Path) -> None:
    with house_style():
        title = f"Eigenvalues of the TD(0) iteration matrix at discount {check.discount:g}"
        if check.relative_td_error is not None:
            title += f"; TD error {share(check.relative_td_error)} of ‖Q‖"
        figure, (left, right) = canvas(title, 2, 2.8)
        _panel(left, check.eigenvalues, f"As given: {check.verdict}")
        _panel(right, check.whitened_eigenvalues, f"Whitened: {check.whitened_verdict}")
        save({path: writer(finish(figure), path, DPI)})


def _panel(axes: Axes, values: Complex, title: str) -> None:
    """Both axes are logarithmic away from zero, since real features span many decades."""
    top = float(np.ceil(np.log10(1.5 * np.abs(values).max() or 1.0)))
    nearest = np.log10(max(np.abs(values.real).min(), 10 ** (top - MOST_DECADES)))
    bottom = min(float(np.floor(nearest)), top - 1)
    decades = 10 ** np.arange(top, bottom - 1, -np.ceil((top - bottom) / 3))
    for scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
        scale("symlog", linthresh=10**bottom, linscale=max(1.0, (top - bottom) / 3))
        axis.set_ticks(np.concatenate([-decades, [0], decades]))
        axis.set_major_formatter(FuncFormatter(power_of_ten))
    axes.axvspan(-(10**top), 0, color="#D55E00", alpha=0.08, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8, label="stability boundary")
    for chosen, marker, colour, label in (
        (values.real > 0, "o", "#0072B2", "decaying direction"),
        (values.real <= 0, "X", "#D55E00", "growing direction"),
    ):
        if chosen.any():
            points = values[chosen]
            axes.plot(points.real, points.imag, marker, color=colour, markersize=5, label=label)
    limits = -(10**top), 10**top
    axes.set(xlim=limits, ylim=limits, xlabel="real part", ylabel="imaginary part")
    axes.set_title(f"{title} (margin {values.real.min():.3g})")
