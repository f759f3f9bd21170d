"""A table of features, with or without a title, a header, an index and label columns."""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import multimode

import numpy as np

from stablerep import limits, tables
from stablerep.arrays import Array, Indices
from stablerep.exceptions import InputError
from stablerep.problems.problem import Problem
from stablerep.tables import SEPARATORS, Line, Table, as_number, column_name, positions, some

LABELS = ("state", "action")
_INDEX = re.compile(r"unnamed(:_| )\d+|index|level_0|id")  # as data frames name their row counters
_NUMBERS = re.compile(r"[-+.\d]+([,;|\t][-+.e\d]+)+")
_SPLIT = re.compile(r"-?\d+(,\d+)?")


def read_feature_table(
    path: Path, problem: Problem, tell: Callable[[str], None]
) -> dict[str, Array]:
    """Return `phi` and any labels. Without labels, rows are in the order of the index, if any."""
    table = _table(path, problem)
    indexes = [name for name in table.columns if _INDEX.fullmatch(name)]
    labels = {name: np.array(table.labels(name)) for name in LABELS if name in table.columns}
    names = [
        name
        for name, cells in table.columns.items()
        if name not in (*LABELS, *indexes)
        # A named column without a single number holds remarks.
        and (name.startswith("column ") or any(as_number(cell) is not None for cell in cells))
    ]
    if not names:
        raise InputError(f"{path} has no feature columns.")
    phi = np.column_stack([table.numbers(name) for name in names])
    for name, column in zip(names, phi.T, strict=True):
        if _is_counter(column):
            tell(
                f"{path}: {name} counts the rows, but is read as a feature. "
                "If it is not one, head it `index`."
            )
    if not labels:
        labels = _index_labels(table, indexes, problem)
        if not labels and (order := _index_order(table, indexes)) is not None:
            tell(f"{path}: the rows are put in the order of its index.")
            phi = phi[order]
    used = (*names, *LABELS)
    if unread := [n for n in table.columns if n not in used and not n.startswith("unnamed")]:
        tell(f"{path}: ignored {some(unread, 'column', None)} as features.")
    return {"phi": phi} | labels


def singular(name: str) -> str:
    return name[:-1] if name in ("states", "actions") else name


def _is_counter(column: Array) -> bool:
    """A few small whole numbers are as likely to be features, unless they run 0, 1, … in order."""
    count = np.arange(len(column))
    if len(column) > 3:
        return any(np.array_equal(np.sort(column), count + first) for first in (0, 1))
    return len(column) > 1 and np.array_equal(column, count)


def _index_labels(table: Table, indexes: list[str], problem: Problem) -> dict[str, Array]:
    """Return the labels in a frame's unnamed index: states and actions, or states by name."""
    cells = [[*map(tables.plain_label, table.columns[name])] for name in indexes[:2]]
    if not cells or (positions(problem.states.astype(str), np.array(cells[0])) < 0).any():
        return {}
    if len(set(cells[0])) == len(cells[0]):
        by_state = len(cells) == 1 and len(cells[0]) == len(problem.states)
        return {"state": np.array(cells[0])} if by_state else {}
    if len(cells) == 2 and (positions(cells[1], problem.actions, any_case=True) >= 0).all():
        return dict(zip(LABELS, map(np.array, cells), strict=True))
    return {}


def _ranks(cells: list[str]) -> Indices | None:
    """Return the order that sorts distinct numbers, or None if these are not that."""
    values = np.array([*map(as_number, cells)], dtype=np.float64)
    distinct = np.isfinite(values).all() and len(np.unique(values)) == len(values)
    return values.argsort() if distinct else None


def _index_order(table: Table, indexes: list[str]) -> Indices | None:
    """Return the order of a frame that was re-sorted before it was saved, or None if it was not."""
    orders = {n: order for n in indexes if (order := _ranks(table.columns[n])) is not None}
    if not (moved := [name for name, order in orders.items() if (np.diff(order) < 0).any()]):
        return None
    order, cells = orders[moved[0]], table.columns[moved[0]]
    counts = _is_counter(np.sort(np.array([*map(as_number, cells)])))
    if not counts or any(not np.array_equal(order, other) for other in orders.values()):
        raise table.fault(
            int(order[np.flatnonzero(np.diff(order) < 0)[0] + 1]),
            moved[0],
            "This index is out of order, so the order of the rows is in doubt. Remove it, or add "
            "state and action columns.",
        )
    return order


def _table(path: Path, problem: Problem) -> Table:
    rows = _split(path)
    # Spreadsheets pad rows with empty cells, and a title or a faulty row has a width of its own.
    numeric = [c for _, c in rows if any(as_number(cell) is not None for cell in c)] or [
        rows[-1][1]
    ]
    usual = max(multimode(map(len, numeric)))
    filled = (cells for _, cells in rows if len(cells) == usual)
    width = max(max(place for place, cell in enumerate(cells) if cell) + 1 for cells in filled)
    limits.require(f"{path}, columns", width - len(LABELS), limits.COLUMNS, "Is it transposed?")
    rows = [(number, cells if any(cells[width:]) else cells[:width]) for number, cells in rows]

    header = [f"column {k + 1}" for k in range(width)]
    while not {*LABELS} & {*header} and _is_heading(rows[0][1], _has_spare_row(len(rows), problem)):
        _, cells = rows.pop(0)
        if not rows:
            raise InputError(f"{path} has no row of numbers. Give it one row of features per pair.")
        if len(cells) == 1 and width == 2 and all(_SPLIT.fullmatch(",".join(c)) for _, c in rows):
            raise InputError(
                f"{path} has one heading over two whole numbers, which may be one decimal. "
                "Write decimals with a point, or name both columns."
            )
        named = cells[2 if cells[:2] == ["", ""] else 1 :]  # an index has no name
        if len(cells) == width and all(named) and (width > 1 or cells[0] == "0"):
            header = [singular(column_name(c)) or f"unnamed {k + 1}" for k, c in enumerate(cells)]
    return Table(path, header, rows, header)


def _has_spare_row(rows: int, problem: Problem) -> bool:
    """Tell whether the rows fit the problem without their first. Pairs come before states."""
    states = {len(problem.states), len(problem.states if problem.kept is None else problem.kept)}
    pairs = {count * len(problem.actions) for count in states}
    return rows - 1 in pairs or (rows - 1 in states and rows not in pairs | states)


def _split(path: Path) -> list[Line]:
    # numpy.savetxt puts '#' before its header, and spaces between its numbers.
    lines = [
        line.removeprefix("# ") for line in tables.read_text(path, limits.CSV_BYTES).split("\n")
    ]
    numeric = [line for line in lines if re.search(r"\d", line)]  # a footer has its own form
    filled = (line for line in reversed(numeric or lines) if line.strip(f' "{SEPARATORS}'))
    last, above = next(filled, ""), next(filled, "")
    if as_number(last) is not None and as_number(above) is None and _NUMBERS.fullmatch(above):
        last = above  # the last row is cut short, and shows no separator
    if not last:
        raise InputError(f"{path} is empty. Give it one row of features per pair.")
    # Commas come last, since they may be decimal marks or stand in labels.
    separator = next((mark for mark in "\t;|," if mark in last), " ")
    if separator == " ":
        lines = [line.strip() for line in lines]
    for number, line in enumerate(lines, 1):
        if re.fullmatch(r"-?\d+,(0\d+|\d{4,})(e-?\d+)?", line.strip(), re.IGNORECASE):
            raise InputError(
                f"{path}, line {number}: {line.strip()} reads as one number and as two. "
                "Write decimals with a point, or separate columns with ';'."
            )
    return list(tables.split_rows(path, lines, separator))


def _is_heading(cells: list[str], spare: bool) -> bool:
    """Tell a title or a header from data.

    A data frame's default header, 0, 1, 2, …, could be data, unless the table has a `spare` row.
    """
    named = [cell for cell in cells if cell and column_name(cell) not in LABELS]
    if named == [str(k) for k in range(len(named))]:
        return spare or not cells[0] or len(named) < sum(map(bool, cells))
    return all(as_number(cell) is None for cell in cells)
