"""A table of features, with or without a title, a header, an index and label columns."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import multimode

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices
from stablerep.problems.problem import Problem
from stablerep.readers import tables
from stablerep.readers.table_files import (
    SEPARATORS,
    read_parquet,
    read_text,
    renamed,
    split_rows,
    table_suffix,
)
from stablerep.readers.tables import TRUTHS, Line, Table, as_number, column_name, positions, some
from stablerep.readers.unread import misnamed, unread_notes

LABELS = ("state", "action")
_INDEX = re.compile(r"unnamed(:_| )\d+|index|level_0|id")  # as data frames name their row counters
_NUMBERS = re.compile(r"[-+.\d]+([,;|\t][-+.e\d]+)+")
# Numbers as a spreadsheet formats them or Python prints them, and a spreadsheet's errors.
_DRESSED = re.compile(
    r"(?i)true|false|[-+$€£]*\d+([.,'\s]\d{3})*([.,]\d+)?\s?[%€]?"
    r"|(np\.\w+|tensor)\(.*\)|#[a-z/0]+[!?]?"
)
_OF_THE_PROBLEM = re.compile(
    r"rewards?|weights?|xi|pi|count|prob(ability)?|next_state|terminated|(state|action)_idx?"
)
_SPLIT = re.compile(r"-?\d+(,\d+)?")


def read_feature_table(
    path: Path, problem: Problem, tell: Callable[[str], None]
) -> dict[str, Array]:
    """Return `phi` and any labels. Without labels, rows are in the order of the index, if any."""
    table = _table(path, problem)
    indexes = [name for name in table.columns if _INDEX.fullmatch(name)]
    labels = {name: np.array(table.labels(name)) for name in LABELS if name in table.columns}
    others = [name for name in table.columns if name not in (*LABELS, *indexes)]
    if not (names := [name for name in others if _holds_numbers(name, table.columns[name])]):
        raise InputError(f"{path} has no feature columns.")
    refuse_misnamed_labels(path, [*labels, *names])
    truths = [n for n in names if all(cell.lower() in TRUTHS for cell in table.columns[n])]
    phi = np.column_stack(
        [1.0 * table.flags(n) if n in truths else table.numbers(n) for n in names]
    )
    if truths:
        tell(f"{path}: true and false in {some(truths, 'column')} are read as features, 1 and 0.")
    for doubt in _doubts(names, phi, None if labels else problem):
        tell(f"{path}: {doubt}")
    unread = [name for name in table.columns if name not in (*names, *LABELS)]
    labels = labels or _index_labels(table, indexes, problem)
    remarks = [name for name in others if name not in names]
    if not labels and (labels := _index_labels(table, remarks, problem)):
        tell(f"{path}: the rows are matched by {some(remarks[: len(labels)], 'column')}.")
    if not labels and (order := _index_order(table, indexes)) is not None:
        tell(f"{path}: the rows are put in the order of its index.")
        phi = phi[order]
    elif not labels and any(_is_foreign(table.columns[n]) for n in indexes if "unnamed" in n):
        tell(
            f"{path}: ignored an unnamed column, which holds neither row numbers nor the problem's "
            "labels. The rows are taken in the order of the file."
        )
    if unread := [name for name in unread if not name.startswith("unnamed")]:
        tell(f"{path}: ignored {some(unread, 'column', None)} as features.")
    return {"phi": phi} | labels


def refuse_misnamed_labels(path: Path, names: list[str]) -> None:
    """Refuse a name like `state_id`, whose labels would be read as a feature or be ignored."""
    short = {"s", "a"} <= {*names}  # either alone is as likely to be something else
    suspects = [
        misnamed(
            rf"{label}_?(ids?|idx|index|indices|no|num(ber)?|names?|labels?)"
            + f"|{label[0]}" * short,
            f"each row's {label} (if it is a feature, name it otherwise)",
            label,
        )
        for label in LABELS
    ]
    unread_notes(path, "column", names, names, suspects, mapped=True)


def _holds_numbers(name: str, cells: list[str]) -> bool:
    """Tell features from remarks. A named column needs one number, or formatted ones throughout."""
    return (
        name.startswith("column ")
        or any(as_number(cell) is not None for cell in cells)
        or (any(cells) and all(_DRESSED.fullmatch(cell) for cell in cells if cell))
    )


def _doubts(names: list[str], phi: Array, unlabelled: Problem | None) -> Iterator[str]:
    """Yield a note on each column that is read as a feature, and may be something else."""
    for name, column in zip(names, phi.T, strict=True):
        if _is_counter(column):
            yield (
                f"{name} counts the rows, but is read as a feature. If it is not one, name it "
                "`index`."
            )
        elif _OF_THE_PROBLEM.fullmatch(name):
            yield f"{name} is read as a feature. If it is not one, remove it."
    if unlabelled and len(names) > 2 and len(phi) == unlabelled.size > 3:
        pairs = np.column_stack(unlabelled.pair_labels()).astype(str).tolist()
        if sorted(pairs) == sorted([f"{s:.15g}", f"{a:.15g}"] for s, a in phi[:, :2]):
            yield (
                f"{names[0]} and {names[1]} list the states and actions, but are read as "
                "features. If they are labels, name them `state` and `action`."
            )


def _is_foreign(index: list[str]) -> bool:
    """Tell whether an index holds anything but row numbers."""
    return not all(re.fullmatch(r"\d*", tables.plain_label(cell)) for cell in index)


def singular(name: str) -> str:
    return name[:-1] if name in ("states", "actions") else name


def _is_counter(column: Array) -> bool:
    """Tell whether a column numbers its rows. With three rows or fewer, it must be in order."""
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
    """Return the rows below any title and header. Without a header, columns are numbered."""
    rows = _split(path)
    # Spreadsheets pad rows with empty cells, and a title or a faulty row has a width of its own.
    numeric = [cells for _, cells in rows if any(map(_is_value, cells))] or [rows[-1][1]]
    usual = max(multimode(map(len, numeric)))
    filled = (cells for _, cells in rows if len(cells) == usual)
    width = max(max(place for place, cell in enumerate(cells) if cell) + 1 for cells in filled)
    limits.require(f"{path}, columns", width - len(LABELS), limits.COLUMNS, "Is it transposed?")
    rows = [(number, cells if any(cells[width:]) else cells[:width]) for number, cells in rows]

    header = [f"column {k + 1}" for k in range(width)]
    while not {*LABELS} & {*header}:
        cells = _in_our_names(rows[0][1], problem)
        if not _is_heading(cells, _has_spare_row(len(rows), problem)):
            break
        rows.pop(0)
        if not rows:
            raise InputError(f"{path} has no row of numbers. Give it one row of features per pair.")
        if len(cells) == 1 and width == 2 and all(_SPLIT.fullmatch(",".join(c)) for _, c in rows):
            raise InputError(
                f"{path} has one heading over two whole numbers, which may be one number with a "
                "decimal comma. Write decimals with a point, or name both columns."
            )
        index = 2 if cells[:2] == ["", ""] else 1  # the columns that need no name
        named = all(cells[index:]) or sum(map(bool, cells)) > 1  # a title has one cell
        if len(cells) == width and named and (width > 1 or cells[0] == "0"):
            header = [
                singular(column_name(cell)) or f"{'unnamed' if k < index else 'column'} {k + 1}"
                for k, cell in enumerate(cells)
            ]
    return Table(path, header, rows, header, "line")


def _in_our_names(cells: list[str], problem: Problem) -> list[str]:
    """Rename the label columns by `problem.columns`, except for headings that are numbers."""
    aliases = {n: a for n, a in problem.columns.items() if n in LABELS and as_number(a) is None}
    names = renamed(before := [*map(column_name, cells)], {}, aliases)
    return names if names != before and "state" in names else cells


def _has_spare_row(rows: int, problem: Problem) -> bool:
    """Tell whether the table has one row more than the problem has pairs or, else, states."""
    states = {len(problem.states), len(problem.states if problem.kept is None else problem.kept)}
    pairs = {count * len(problem.actions) for count in states}
    return rows - 1 in pairs or (rows - 1 in states and rows not in pairs | states)


def _as_text(path: Path) -> str:
    if table_suffix(path) == ".parquet":  # with tabs, a single column has a separator too
        return str(read_parquet(path).to_csv(sep="\t"))
    return read_text(path, limits.CSV_BYTES)


def _split(path: Path) -> list[Line]:
    # numpy.savetxt puts '#' before its header, and spaces between its numbers.
    lines = [line.removeprefix("# ") for line in _as_text(path).split("\n")]
    # The last row of numbers shows the separator, which a title or a footer may not.
    numeric = [line for line in lines if re.search(r"(?i)\d|\b(true|false)\b", line)]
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
                f"{path}, line {number}: {line.strip()} could be one number or two. "
                "Write decimals with a point, or separate columns with ';'."
            )
    return list(split_rows(path, lines, separator))


def _is_heading(cells: list[str], spare: bool) -> bool:
    """Tell a title or a header from data.

    A data frame's default header, 0, 1, 2, …, could be data, unless the table has a `spare` row.
    """
    named = [cell for cell in cells if cell and column_name(cell) not in LABELS]
    if named == [str(k) for k in range(len(named))]:
        return spare or not cells[0] or len(named) < sum(map(bool, cells))
    if {*LABELS} <= {*map(column_name, cells)}:
        return True
    return not any(map(_is_value, cells))


def _is_value(cell: str) -> bool:
    return as_number(cell) is not None or cell.lower() in TRUTHS
