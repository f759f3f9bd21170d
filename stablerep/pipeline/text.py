"""Numbers and tables for a person to read."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import product

_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_NAMED |= {"<": "less", ">": "greater", "|": "bar"}
LATEX = {m: f"\\{m}" for m in "#$%&_{}"} | {m: f"\\text{name}{{}}" for m, name in _NAMED.items()}
_MATHS = {
    "∞": "infty",
    "†": "dagger",
    "‖": "|",
    "≤": "leq",
    "≥": "geq",
    "≈": "approx",
    "ϵ": "epsilon",
}
# LaTeX has no command for a Greek letter that looks like a Latin one.
_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].lower().replace("lamda", "lambda")
    _MATHS[_letter] = _name.capitalize() if _letter.isupper() else _name
LATEX |= {mark: f"$\\{name}$" for mark, name in _MATHS.items()} | _LATIN | {"−": "$-$"}
LINE, PAGE = 125, 45  # the characters and the rows of a table that fit on a page of 6.75 inches


def number(value: float | None, style: str = ".3g") -> str:
    return "-" if value is None or math.isnan(value) else format(value, style)


def share(value: float | None) -> str:
    """Format a ratio as a percentage, without rounding a small one to zero."""
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.1%}" if 1e-3 <= value < 1e3 else f"{100 * value:.2g}%"


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Lay out a header and rows in columns."""
    cells = [[*map(str, row), *[""] * (len(rows[0]) - len(row))] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """Lay out a header and rows as a Markdown table. Its first row and column stay text.

    A row with one cell heads those below it.
    """
    width = len(rows[0])
    body = (
        [plain(name), *cells] if cells or width == 1 else [f"*{plain(name)}*", *[""] * (width - 1)]
        for name, *cells in rows[1:]
    )
    ruled = [[*map(plain, rows[0])], ["---"] * width, *body]
    return "".join(f"| {' | '.join(row)} |\n" for row in ruled)


def plain(text: str) -> str:
    """Keep a user's text from being read as Markdown, HTML or maths."""
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(text.split()))


def latex(rows: Sequence[Sequence[str]], caption: str) -> str:
    """Lay out the same as LaTeX that needs no package, in as many tables as fit a page each."""
    widths = [max(len(row[k]) for row in rows if len(row) > 1) + 3 for k in range(len(rows[0]))]
    groups = [[0]]
    for k in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[j] for j in groups[-1]) + widths[k] > LINE:
            groups.append([0])
        groups[-1].append(k)
    tables = []
    for columns, first in product(groups, range(1, len(rows), PAGE)):
        header, *body = (_line(row, columns) for row in (rows[0], *rows[first : first + PAGE]))
        lines = [
            r"\begin{table*}",
            rf"\caption{{{_typeset(caption)}}}",
            r"\smallskip\centering\scriptsize",
        ]
        lines += [
            rf"\begin{{tabular}}{{l{'r' * (len(columns) - 1)}}}",
            r"\hline",
            header,
            r"\hline",
        ]
        tables += [*lines, *body, r"\hline", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(tables)


def _line(row: Sequence[str], columns: Sequence[int]) -> str:
    if len(row) == 1:
        return rf"\hline \emph{{{_typeset(row[0])}}} \\"
    # The braces keep a first [ or * from being read as an argument of the line break before it.
    return "{}" + " & ".join(_typeset(row[k]) for k in columns) + r" \\"


def _typeset(text: str) -> str:
    return "".join(LATEX.get(mark, mark) for mark in text)
