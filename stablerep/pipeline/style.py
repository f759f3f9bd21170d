"""One look for every figure, and one colour and marker for each method."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import Affine2D
from pandas import DataFrame

from stablerep.linalg.arrays import Array
from stablerep.pipeline.store import Writer

# The colour-blind-safe palette of Okabe and Ito, and four more from Paul Tol's muted one.
LOOKS = {
    "pvf": ("#999933", "p"),
    "laplacian": ("#E69F00", "v"),
    "safe-laplacian": ("#56B4E9", "^"),
    "svd": ("#CC79A7", "D"),
    "successor-svd": ("#D55E00", "s"),
    "schur": ("#0072B2", "o"),
    "krylov": ("#000000", "x"),
    "orthogonal-krylov": ("#009E73", ">"),
    "bebf": ("#882255", "+"),
    "orthogonal-iteration": ("#332288", "1"),
    "random": ("#888888", "."),
    "bootstrapped-krylov": ("#117733", "P"),
    "orthogonal-schur": ("#AA4499", "h"),
    "deflated-krylov": ("#CC3311", "*"),
    "values": ("#44AA99", "H"),
    "example": ("#D55E00", "X"),
    "example-whitened": ("#0072B2", "d"),
}
# For the user's own methods and recipes. No built-in one has any of these colours or markers.
# Their numbers are coprime, so taking both in turn gives 42 different pairs.
OWN_COLOURS = "#7A28FF", "#EE3377", "#7F3C00", "#66C000", "#00A0B0", "#C00000", "#004848"
BOW_TIE = (-1, -0.7), (-1, 0.7), (1, -0.7), (1, 0.7), (-1, -0.7)
OWN_MARKERS: tuple[Any, ...] = "<", (3, 1, 0), BOW_TIE, (8, 2, 0), (4, 1, 0), (6, 1, 0)
OWN_SCALE = 1.6  # at the size of the built-in markers, these stars all look alike
_own_numbers: dict[str, int] = {}  # in the order of first drawing, since `house_style` was called
LONGEST_NAME = 36
GREY = "#888888"
QUARTILES = (0.25, 0.5, 0.75)
BAND = "median and interquartile range"
ERROR_LABELS = {
    "policy_error": "policy error (lower is better)",
    "projection_error": "‖Q − ΠQ‖ in the Ξ norm (lower is better)",
    "td_error": "‖Q − Φθ*‖ in the Ξ norm (lower is better)",
    "invariance_error": "invariance error ε (lower is better)",
}
SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "stablerep",
    "text.parse_math": False,  # a user's label such as $x_1 stays text
}
NO_DATE: dict[str, Any] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def house_style() -> AbstractContextManager[None]:
    """Draw and save within this, so that no matplotlibrc changes a figure.

    Within one such block, each of the user's methods keeps the same look in every figure.
    """
    _own_numbers.clear()
    return matplotlib.style.context(["default", SETTINGS])


def canvas(title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title)
    return figure


def writer(figure: Figure, path: Path, dpi: int, stamp: bytes = b"") -> Writer:
    suffix = path.suffix.lower()
    metadata = NO_DATE.get(suffix, {"Source": stamp.decode()})
    return lambda stream: figure.savefig(stream, format=suffix[1:], dpi=dpi, metadata=metadata)


def look(method: str) -> dict[str, Any]:
    """Return a method's colour and marker. A user's method or recipe gets the next unused pair."""
    if method in LOOKS:
        return dict(zip(("color", "marker"), LOOKS[method], strict=True))
    k = _own_number(method)
    marker = MarkerStyle(OWN_MARKERS[k % len(OWN_MARKERS)], transform=Affine2D().scale(OWN_SCALE))
    return {"color": OWN_COLOURS[k % len(OWN_COLOURS)], "marker": marker, "markeredgewidth": 0.6}


def _own_number(method: str) -> int:
    return _own_numbers.setdefault(method, len(_own_numbers))


def label(method: str) -> str:
    """Return a method's name for a figure. A long path is cut, and numbered to keep it distinct."""
    if len(method) > LONGEST_NAME and ":" in method:
        return f"…{method[5 - LONGEST_NAME :]} ({_own_number(method) + 1})"
    return f" {method}" if method.startswith("_") else method  # Matplotlib's legends skip "_name"


def curve(axes: Axes, x: Array, y: Array, method: str, shares_span: bool = True) -> None:
    """Draw a method's curve. `krylov` is dashed and on top where another could hide it."""
    style = look(method)
    # Staggered markers keep curves that coincide apart.
    spacing, earlier = max(1, len(x) // 8), len(axes.get_legend_handles_labels()[1])
    style |= {"markevery": (earlier % spacing, spacing), "label": label(method)}
    if method == "krylov" and shares_span:
        style |= {"linestyle": (0, (2, 3)), "linewidth": 0.9, "zorder": 3}
    axes.plot(np.asarray(x), np.asarray(y), **style)


def band(axes: Axes, rows: DataFrame, by: str, column: str, method: str) -> None:
    """Draw the median over seeds, and shade from the first to the third quartile."""
    seeds = rows.dropna(subset=column).groupby(by)[column]
    low, median, high = map(seeds.quantile, QUARTILES)
    curve(axes, median.index, median, method, shares_span=by != "step")
    axes.fill_between(low.index, low, high, color=look(method)["color"], alpha=0.15, linewidth=0)


def log_scale(axes: Axes, which: str) -> None:
    """Make an axis logarithmic if it has anything positive to show."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if not np.max(axis.get_data_interval()) > 0:
        return
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis.set_major_formatter(FuncFormatter(power_of_ten))
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(FuncFormatter(power_of_ten) if high < 12 * low else NullFormatter())


def power_of_ten(value: float, _: object = None) -> str:
    """Format a tick label without mathtext, which is switched off."""
    if value == 0 or 1e-2 <= abs(value) <= 1e3:
        return f"{value:.4g}".replace("-", "−")
    mantissa, exponent = f"{value:.0e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return {"1": "", "-1": "−"}.get(mantissa, f"{mantissa}×") + power


def count_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins="auto", steps=[1, 2, 5, 10]))
    axes.set_xlabel("number of features d")


def legend_below(figure: Figure, panels: Sequence[Axes], columns: int = 4) -> None:
    """Put one legend under all panels, where it covers no data."""
    entries = {
        name: handle
        for axes in panels
        for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        if columns > 1 and legend.get_window_extent().width > figure.bbox.width:
            legend.remove()
            legend_below(figure, panels, columns - 1)
