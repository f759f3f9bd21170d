"""Features saved as `.npy`, `.npz` or `.csv`, for a problem with a model."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from stablerep import limits, tables
from stablerep.arrays import Array
from stablerep.exceptions import InputError
from stablerep.problems.problem import Problem
from stablerep.readers.files import open_arrays
from stablerep.tables import SEPARATORS, Line, Table, as_number, column_name, plain_label

LABELS = ("state", "action")
INDEXES = ("", "unnamed:_0", "index", "id")  # as data frames and spreadsheets name a row counter
_SPLIT = re.compile(r"-?\d+(,\d+)?")


def read_features(path: Path, problem: Problem, tell: Callable[[str], None]) -> Array:
    """Return the features in a file. Rows that carry labels are put in the problem's order."""
    if path.suffix.lower() in (".csv", ".tsv"):
        arrays = _read_csv(path, problem, tell)
    elif path.suffix.lower() in (".npy", ".npz") or path.is_dir():
        with open_arrays(path) as stored:
            named = {_singular(name.lower()): array for name, array in stored.items()}
            if "next_phi" in named:
                raise InputError(f"{path} holds transitions (next_phi). Check it with no problem.")
            if "phi" not in named:
                raise InputError(
                    f"{path} has no array 'phi' (it has: {', '.join(stored) or 'none'}). "
                    "Save the features under that name."
                )
            arrays = {name: named[name].read() for name in ("phi", *LABELS) if name in named}
    else:
        raise InputError(f"cannot read features from {path}. Give a .npy, .npz or .csv file.")
    if any(name in arrays for name in LABELS):
        return _by_label(path, arrays, problem)
    if problem.log is not None:  # whose labels are sorted, and not in the order of its rows
        first = "; ".join(problem.describe(pair) for pair in range(min(3, problem.size)))
        tell(f"{path} has no state and action labels, so its rows are taken as: {first}; …")
    return arrays["phi"]


def _singular(name: str) -> str:
    return name[:-1] if name in ("states", "actions") else name


def _by_label(path: Path, arrays: dict[str, Array], problem: Problem) -> Array:
    phi = arrays["phi"]
    if "action" not in arrays and len(problem.actions) == 1:
        arrays["action"] = np.repeat(problem.actions, arrays["state"].size)
    if any(name not in arrays or arrays[name].shape != phi.shape[:1] for name in LABELS):
        raise InputError(f"{path}: give each row of phi both a state and an action, or neither.")
    rows: dict[tuple[str, ...], int] = {}
    given = (map(plain_label, arrays[name].astype(str).tolist()) for name in LABELS)
    for row, key in enumerate(zip(*given, strict=True)):
        if rows.setdefault(key, row) != row:
            raise InputError(f"{path} has two rows for state {key[0]}, action {key[1]}. Keep one.")
    wanted = zip(*(labels.astype(str).tolist() for labels in problem.pair_labels()), strict=True)
    order = np.array([rows.get(key, -1) for key in wanted], dtype=np.intp)
    if order.min() < 0:
        raise InputError(
            f"{path} has no row for {problem.describe(int(order.argmin()))} of {problem.name}. "
            "Are these features for another problem?"
        )
    return phi.take(order, axis=0)


def _read_csv(path: Path, problem: Problem, tell: Callable[[str], None]) -> dict[str, Array]:
    """Read a table of numbers, with or without a title, a header, an index and label columns."""
    rows = _split(path)
    width = max(place for place, cell in enumerate(rows[-1][1]) if cell) + 1
    limits.require(f"{path}, columns", width - len(LABELS), limits.COLUMNS, "Is it transposed?")
    rows = [(number, cells if any(cells[width:]) else cells[:width]) for number, cells in rows]

    sizes = {problem.size, 0 if problem.kept is None else problem.kept.size * len(problem.actions)}
    header = [f"column {k + 1}" for k in range(width)]
    while _is_heading(rows[0][1], spare=len(rows) - 1 in sizes and len(rows) > 1):
        _, cells = rows.pop(0)
        if not rows:
            raise InputError(f"{path} has no row of numbers. Give it one row of features per pair.")
        if len(cells) == 1 and width == 2 and all(_SPLIT.fullmatch(",".join(c)) for _, c in rows):
            raise InputError(
                f"{path} has one heading over two whole numbers, which may be one decimal. "
                "Write decimals with a point, or name both columns."
            )
        if len(cells) == width and all(cells[1:]) and (width > 1 or cells[0] == "0"):
            header = [_singular(column_name(cell)) for cell in cells]
    table = Table(path, header, rows, header)
    names, others = list[str](), list[str]()
    for name, cells in table.columns.items():
        # A named column without a single number holds remarks.
        numeric = name.startswith("column ") or any(as_number(c) is not None for c in cells)
        if name not in LABELS:
            (names if numeric and name not in INDEXES else others).append(name)
    if any(others):
        tell(f"{path}: ignored the columns {', '.join(filter(None, others))}.")
    if not names:
        raise InputError(f"{path} has no feature columns.")
    phi = np.column_stack([table.numbers(name) for name in names])
    return {"phi": phi} | {name: np.array(table.labels(name)) for name in LABELS if name in header}


def _split(path: Path) -> list[Line]:
    # numpy.savetxt puts '#' before its header, and spaces between its numbers.
    lines = [
        line.removeprefix("# ") for line in tables.read_text(path, limits.CSV_BYTES).split("\n")
    ]
    last = next((line for line in reversed(lines) if line.strip(f' "{SEPARATORS}')), None)
    if last is None:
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
        return spare or len(named) < len(cells)
    return all(as_number(cell) is None for cell in cells)
