"""One look for every figure, and one colour and marker for each method."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from io import BytesIO
from pathlib import Path
from textwrap import fill
from types import SimpleNamespace
from typing import Any, cast

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.markers import MarkerStyle
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import Affine2D
from pandas import DataFrame, Series

from stablerep.linalg.arrays import Array
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.store import Writer

BAR = (-1, -0.4), (-1, 0.4), (1, 0.4), (1, -0.4), (-1, -0.4)
BOW_TIE = (-1, -0.7), (-1, 0.7), (1, -0.7), (1, 0.7), (-1, -0.7)
WEDGE = (-1, -1), (-1, 1), (1, -1), (-1, -1)
DART = (-1, -1), (0, 1), (1, -1), (0, -0.2), (-1, -1)
# Each method's colour, marker and proper name. The colours are the colour-blind-safe palette of
# Okabe and Ito, and more from Paul Tol's. Each marker can be hollow, and is distinct in grey.
LOOKS: dict[str, tuple[str, Any, str]] = {
    "pvf": ("#999933", "p", "PVF"),
    "laplacian": ("#E69F00", "v", "Laplacian"),
    "safe-laplacian": ("#56B4E9", "^", "Safe Laplacian"),
    "svd": ("#CC79A7", "D", "SVD"),
    "successor-svd": ("#D55E00", "s", "Successor SVD"),
    "schur": ("#0072B2", "o", "Schur"),
    "krylov": ("#000000", "X", "Krylov"),
    "orthogonal-krylov": ("#009E73", ">", "Orthogonal Krylov"),
    "bebf": ("#882255", "d", "BEBF"),
    "orthogonal-iteration": ("#332288", WEDGE, "Orthogonal iteration"),
    "random": ("#888888", BAR, "Random"),
    "bootstrapped-krylov": ("#117733", "P", "Bootstrapped Krylov"),
    "orthogonal-schur": ("#AA4499", tuple((y, x) for x, y in BOW_TIE), "Orthogonal Schur"),
    "deflated-krylov": ("#CC3311", "*", "Deflated Krylov"),
    "two-sided": ("#661100", "h", "Two-sided"),
    "values": ("#44AA99", tuple((y, x) for x, y in BAR), "Values"),
    "example": ("#D55E00", tuple((-x, y) for x, y in WEDGE), "Example"),
    "example-whitened": ("#0072B2", tuple((x, -y) for x, y in DART), "Example, whitened"),
}
# For the user's own methods and recipes. No built-in one has any of these colours or markers.
# Their numbers are coprime, so taking both in turn gives 42 different pairs.
OWN_COLOURS = "#7A28FF", "#EE3377", "#7F3C00", "#66C000", "#00A0B0", "#C00000", "#004848"
OWN_MARKERS: tuple[Any, ...] = "<", (3, 1, 0), BOW_TIE, DART, (4, 1, 0), (6, 1, 0)
OWN_SCALE = 1.6  # at the size of the built-in markers, these stars all look alike
# What `house_style` was given, and since then the methods named and a number for each user's one.
_house: Any = SimpleNamespace(spec=PlotSpec(), named=set())
_house.own = defaultdict(lambda: len(_house.own))
LONGEST_NAME = 36
ROOM = 0.97  # the share of a width that text may take
GREY = "#888888"
FAINT: dict[str, Any] = {"color": "#DDDDDD", "linewidth": 0.6, "zorder": 0}
HOLLOW: dict[str, Any] = {"ls": "", "mfc": "white", "label": ""}  # drawn over a filled marker
BAND = "median and interquartile range"
ERROR_LABELS = {
    "policy_error": "policy error (lower is better)",
    "projection_error": "‖Q − ΠQ‖ in the Ξ norm (lower is better)",
    "td_error": "‖Q − Φθ*‖ in the Ξ norm (lower is better)",
    "invariance_error": "invariance error ε (lower is better)",
}
SETTINGS: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1,
    "lines.markeredgewidth": 0.6,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "svg.hashsalt": "stablerep",
    "text.hinting": "no_hinting",  # so that text is as wide at any dpi, and in a PDF
    "text.parse_math": False,  # a user's label such as $x_1 stays text
}
NO_DATE: dict[str, Any] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
MAKER = "stablerep"  # each figure's file names it, which tells ours from the user's


class Sheet(Figure):
    """A figure that keeps its look when it is saved or shown later, as in a notebook."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with matplotlib.style.context(["default", SETTINGS]):
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        self.savefig(stream := BytesIO(), format="png", dpi=150)
        return stream.getvalue()


def house_style(spec: PlotSpec | None = None) -> AbstractContextManager[None]:
    """Draw and save within this, so that no matplotlibrc changes a figure.

    Within one such block, each of the user's methods keeps the same look in every figure.
    """
    _house.spec = spec or PlotSpec()
    _house.named.clear()
    _house.own.clear()
    return matplotlib.style.context(["default", SETTINGS])


def asked() -> PlotSpec:
    """Return what `house_style` was given."""
    return cast(PlotSpec, _house.spec)


def canvas(
    title: str, count: int = 1, height: float = 2.3, least: float = 3, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure of `count` panels, in as many rows as keep each `least` inches wide."""
    rows = -(-count // max(1, int(_house.spec.width / least)))
    figure = Sheet(figsize=(_house.spec.width, rows * height), layout="constrained")
    panels = [*figure.subplots(rows, -(-count // rows), squeeze=False, **options).flat]
    for spare in panels[count:]:
        spare.remove()
    if _house.spec.titles:
        _wrap(heading := figure.suptitle(title), title, figure.bbox.width)
        figure.set_figheight(rows * height + heading.get_window_extent().height / figure.dpi)
    return figure, panels[:count]


def _wrap(text: Text, words: str, room: float) -> None:
    """Set a text to these words, in lines that fit in `room` pixels."""
    lines = words.replace(" (", "\n(").split("\n")
    broken = ("\n".join(fill(line, n) for line in lines) for n in range(len(words), 4, -2))
    for attempt in (words, *broken):
        text.set_text(attempt)
        if text.get_window_extent().size[int(text.get_rotation() == 90)] <= ROOM * room:
            return


def _fit(figure: Figure) -> None:
    """Wrap each panel's title, notes and axis labels to the panel's size."""
    texts = [(a, t, 0) for a in figure.axes for t in (a.title, a.xaxis.label, *a.texts)]
    texts += [(axes, axes.yaxis.label, 1) for axes in figure.axes]
    # Wrapping changes the layout, so wrap the same words a second time.
    for words in 2 * [[text.get_text() for _, text, _ in texts]]:
        cast(LayoutEngine, figure.get_layout_engine()).execute(figure)
        for (axes, text, side), own in zip(texts, words, strict=True):
            _wrap(text, own, axes.bbox.size[side])


def writer(figure: Figure, path: Path, dpi: int, stamp: bytes = b"") -> Writer:
    suffix = path.suffix.lower()
    metadata = NO_DATE.get(suffix, {"Source": stamp.decode()}) | {"Creator": MAKER}
    return lambda stream: figure.savefig(stream, format=suffix[1:], dpi=dpi, metadata=metadata)


def look(method: str) -> dict[str, Any]:
    """Return a method's colour and marker. A user's method or recipe gets the next unused pair."""
    if method in LOOKS:
        return {"color": LOOKS[method][0], "marker": LOOKS[method][1]}
    k = _house.own[method]
    marker = MarkerStyle(OWN_MARKERS[k % len(OWN_MARKERS)], transform=Affine2D().scale(OWN_SCALE))
    return {"color": OWN_COLOURS[k % len(OWN_COLOURS)], "marker": marker}


def apart(method: str, k: int, count: int) -> dict[str, Any]:
    """Return the look of the k-th of some curves, so that equal ones all show."""
    dashes = "-", (0, (4, 1.5)), (0, (1, 1))
    size = (6 - 3.5 * k / count) / (1 if method in LOOKS else OWN_SCALE)
    return look(method) | {"ls": dashes[k % 3], "lw": 0.8, "ms": size, "mfc": "white"}


def label(method: str) -> str:
    """Return a method's name for a figure. A long path is cut, and numbered to keep it distinct."""
    name = _house.spec.labels.get(method, LOOKS[method][2] if method in LOOKS else method)
    if name == method and len(name) > LONGEST_NAME and ":" in name:
        name = f"…{name[6 - LONGEST_NAME :]} ({_house.own[method] + 1})"
    return wrapped(name, method)


def wrapped(name: str, *methods: str) -> str:
    """Break the name of these methods into lines that leave room for the data."""
    _house.named.update(methods)
    name = fill(name.strip(), min(LONGEST_NAME, int(10 * _house.spec.width)))
    return f" {name}" if name.startswith("_") else name  # Matplotlib's legends skip "_name"


def named() -> list[str]:
    """Return the methods that a figure has named since `house_style` was entered."""
    return sorted(_house.named)


def curve(axes: Axes, values: Series, method: str, hollow: Array | None = None) -> None:
    """Draw a method's values against their index, with a gap at each NaN."""
    x, y, earlier = values.index, values.to_numpy(float), len(axes.get_legend_handles_labels()[1])
    style, known, spacing = look(method), np.isfinite(y), max(1, values.count() // 10)
    # Unless it is learned, `krylov` has the span of `orthogonal-krylov`, which would hide it.
    if method == "krylov" and x.name != "step":
        style, spacing = style | {"ls": (0, (2, 2)), "zorder": 3}, max(2, spacing)
    # Staggered markers keep curves that coincide apart. A point between gaps has no line.
    marked = np.arange(len(y)) % spacing == earlier % spacing
    marked |= np.convolve(known, [1, 1, 1])[1:-1] == 1
    axes.plot(x, y, markevery=marked, label=label(method), **style)
    if hollow is not None:
        axes.plot(x, y, markevery=marked & hollow, **style | HOLLOW)


def band(axes: Axes, rows: DataFrame, by: str, column: str, method: str) -> None:
    """Draw the median over seeds, and shade from the first to the third quartile."""
    low, median, high = map(rows.groupby(by)[column].quantile, (0.25, 0.5, 0.75))
    curve(axes, median, method)
    axes.fill_between(low.index, low, high, color=look(method)["color"], alpha=0.15, linewidth=0)


def log_scale(axes: Axes, which: str) -> None:
    """Make an axis logarithmic if it has anything positive to show."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    if not 0 < np.max(axis.get_data_interval()) < np.inf:
        return
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis.set_major_formatter(FuncFormatter(power_of_ten))
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(FuncFormatter(power_of_ten) if high < 12 * low else NullFormatter())


def power_of_ten(value: float, _: object = None) -> str:
    """Format a tick label without mathtext, which is switched off."""
    if value == 0 or 1e-2 <= abs(value) <= 1e3:
        return f"{value:.4g}".replace("-", "−")
    mantissa, exponent = f"{value:.3e}".split("e")
    mantissa = f"{float(mantissa):g}"
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return {"1": "", "-1": "−"}.get(mantissa, f"{mantissa}×") + power


def count_axis(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins="auto", steps=[1, 2, 5, 10]))
    axes.set_xlabel("number of features d")


def finish(figure: Figure, key: str = "", handles: Sequence[Artist] = ()) -> Figure:
    """Put one legend under all panels, headed by `key`, and wrap the text of the panels."""
    handles = handles or [h for axes in figure.axes for h in axes.get_legend_handles_labels()[0]]
    entries = {str(handle.get_label()): handle for handle in handles}
    for rows in range(1, (len(entries) or bool(key)) + 1):
        columns = max(1, -(-len(entries) // rows))
        figure.legends.clear()
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        if legend.get_window_extent().width <= ROOM * figure.bbox.width:
            break
    for legend in figure.legends:
        legend.set_title(key)
        for text in legend.texts:
            _wrap(text, text.get_text(), 0.85 * figure.bbox.width)  # the rest is for its marker
        _wrap(legend.get_title(), key, figure.bbox.width)
        figure.set_figheight((figure.bbox.height + legend.get_window_extent().height) / figure.dpi)
    _fit(figure)
    return figure
