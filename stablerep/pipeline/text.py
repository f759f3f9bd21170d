"""Numbers and tables for a person to read."""

import math
import re
from collections.abc import Sequence

_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_NAMED |= {"<": "less", ">": "greater", "|": "bar"}
LATEX = {m: f"\\{m}" for m in "#$%&_{}"} | {m: f"\\text{name}{{}}" for m, name in _NAMED.items()}


def number(value: float | None, style: str = ".3g") -> str:
    return "-" if value is None or math.isnan(value) else format(value, style)


def share(value: float | None) -> str:
    """Format a ratio as a percentage, without rounding a small one to zero."""
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.1%}" if 1e-3 <= value < 1e3 else f"{100 * value:.2g}%"


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Lay out a header and rows in columns."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a header and rows as a Markdown table. Its first row and column stay text."""
    body = ([plain(name), *cells] for name, *cells in rows[1:])
    ruled = [[*map(plain, rows[0])], ["---"] * len(rows[0]), *body]
    return "".join(f"| {' | '.join(row)} |\n" for row in ruled)


def plain(text: str) -> str:
    """Keep a user's text from being read as Markdown, HTML or maths."""
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(text.split()))


def latex(rows: Sequence[Sequence[str]], caption: str) -> str:
    """Lay out a header and rows as a LaTeX table that needs no package. All of it stays text."""
    # The braces keep a first [ or * from being read as an argument of the line break before it.
    header, *body = ("{}" + " & ".join(map(_typeset, row)) + r" \\" for row in rows)
    columns = "l" + "r" * (len(rows[0]) - 1)
    lines = [r"\begin{table*}", rf"\caption{{{_typeset(caption)}}}", r"\centering\footnotesize"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table*}", ""])


def _typeset(text: str) -> str:
    return "".join(LATEX.get(mark, mark) for mark in text)
