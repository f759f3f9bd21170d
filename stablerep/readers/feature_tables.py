"""A table of features, with or without a title, a header, an index and label columns."""

import re
from pathlib import Path
from statistics import median_high

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError, some
from stablerep.files.schema import Schema, column_name
from stablerep.files.table_files import Header, read_sheet
from stablerep.files.tables import INDEX, TRUTHS, Table, as_number
from stablerep.linalg.arrays import Array
from stablerep.problems.problem import Problem
from stablerep.settings import setting

LABELS = ("state", "action")
MISNAMED = re.compile(r"(state|action)_?(ids?|idx|index|indices|no|num(ber)?|names?|labels?)")
UNLABELLED = (
    "This column puts the order of the rows in doubt. If it holds labels, name it `state` or "
    "`action` (in pandas, name the index). If not, remove it."
)


def read_feature_table(
    path: Path, problem: Problem, schema: Schema
) -> tuple[dict[str, Array], list[str]]:
    """Return `phi`, any labels, and notes. Without labels, rows follow the index, if any."""
    table = Table(path, read_sheet(path, lambda top: _header(path, top, schema)), schema)
    limits.require(f"{path}, columns", len(table.cells) - 4, limits.COLUMNS, "Is it transposed?")
    others = schema.unknown(table.cells)
    indexes = [name for name in others if INDEX.fullmatch(name) or name == "id"]
    names = [name for name in others if name not in indexes and table.value_share(name)]
    if not names:
        raise InputError(f"{path} has no feature column with a row of numbers.")
    table.drop_blanks([*names, *schema.used(table.cells)])
    for name in filter(MISNAMED.fullmatch, names) if {*"sa"} - {*names} else "s":
        mapping = setting("columns", {"state" if name[0] == "s" else "action": name})
        raise InputError(f"{path}: if `{name}` holds labels, add {mapping}. If not, rename it.")
    kind = np.result_type(*(table.dtype(name) for name in names))
    phi = np.column_stack([table.numbers(name) for name in names]).astype(kind)
    notes = [f"{path}: the features are {some(names, 'column', 50)}."]
    if names == [f"column_{k + 1}" for k in range(len(table.cells))]:  # there is no header
        return {"phi": phi[1:] if _is_default_header(phi, problem) else phi}, notes
    if labels := {name.removesuffix("s"): table.labels(name).each() for name in table.places}:
        return {"phi": phi} | labels, notes
    for name in (name for name in others if name not in (*names, *indexes)):
        foreign = table.labels(name, optional=True).positions(problem.states) < 0
        table.require(foreign, name, UNLABELLED)
    return {"phi": _in_order(table, phi, indexes)}, notes


def _in_order(table: Table, phi: Array, indexes: list[str]) -> Array:
    """Undo the sorting of a frame, whose index then counts the rows out of order."""
    order = np.arange(len(phi))
    for name in indexes:
        table.require(np.full(len(phi), table.is_numeric(name)), name, UNLABELLED)
        index = table.numbers(name)
        if name == indexes[0] and (np.diff(np.sort(index)) == 1).all():
            order = index.argsort()
        table.require(np.diff(index[order], prepend=-np.inf) > 0, name, UNLABELLED)
    return phi[order]


def _is_default_header(phi: Array, problem: Problem) -> bool:
    """A data frame's default header, 0, 1, 2, …, could be data, unless there is a row to spare."""
    states = {len(problem.states), len(problem.states if problem.kept is None else problem.kept)}
    pairs, rows = {count * len(problem.actions) for count in states}, len(phi)
    spare = rows - 1 in pairs or (rows - 1 in states and rows not in pairs | states)
    return spare and np.array_equal(phi[0], np.arange(phi.shape[1]))


def _header(path: Path, top: list[list[str]], schema: Schema) -> Header:
    """Find the row that names the labels, or else the one just above the first row of numbers."""
    rows = [[cell.strip() for cell in row] for row in top]
    valued = [k for k, row in enumerate(rows) if any(map(_is_value, row))]
    fit = sum(len(rows[k]) > 1 for k in valued), len(valued)
    for above, row in enumerate(rows, 1):
        labels = schema.used(names := [*map(column_name, row)])
        if labels and not any(map(_is_value, labels)) and (len(row) > 1 or not fit[0]):
            return Header((fit[0] + len(labels), fit[1]), above, names, labels=labels)
    if not valued:
        return Header(fit, len(rows), [""])
    first = rows[start := valued[0]]
    named = [cell for cell in first if cell]
    if not first[0] and named == [str(k) for k in range(len(named))]:  # pandas' default header
        return Header(fit, start + 1, first)
    heading = next(filter(any, reversed(rows[:start])), [""])
    _refuse_decimal_commas(path, [rows[k] for k in valued], heading)
    width = median_high(max(k for k, cell in enumerate(rows[n]) if cell) + 1 for n in valued)
    if len(heading) >= width and any(heading[min(1, width - 1) :]):  # a title has one cell
        return Header(fit, start, [*map(column_name, heading)])
    return Header(fit, start, [f"column_{k + 1}" for k in range(width)])


def _refuse_decimal_commas(path: Path, rows: list[list[str]], heading: list[str]) -> None:
    """Refuse 1,05 alone on its line, and 1,5 under one heading: each may be one number or two."""
    if all(len(row) == 1 and re.fullmatch(r"-?\d+(,\d+(e-?\d+)?)?", row[0], re.I) for row in rows):
        odd = r"," if re.fullmatch("[^,]+", " ".join(heading)) else r",(0\d|\d{4})"
        for cell in (cell for (cell,) in rows if re.search(odd, cell)):
            raise InputError(
                f"{path}: {cell} could be one number or two. Write decimals with a point, or name "
                "both columns."
            )


def _is_value(cell: str) -> bool:
    return as_number(cell) is not None or cell.lower() in TRUTHS
