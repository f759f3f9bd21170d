"""CSV files as people save them: any common separator, blank rows, a title, loose headers."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from stablerep import limits
from stablerep.arrays import Array, Indices, Mask, Vector
from stablerep.exceptions import InputError

SEPARATORS = ",;\t|"
TITLE_LINES = 50  # how far down the header may be
FLAGS = dict.fromkeys(("true", "yes", "t", "y"), True)
FLAGS |= dict.fromkeys(("false", "no", "f", "n", ""), False)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Line = tuple[int, list[str]]  # a row's line number, and its cells


class Table:
    """The `wanted` columns of some rows, as text, with the line that each row came from."""

    def __init__(self, path: Path, header: list[str], rows: Iterable[Line], wanted: Sequence[str]):
        places = {name: header.index(name) for name in wanted if name in header}
        if repeated := [name for name in places if header.count(name) > 1]:
            raise InputError(f"{path}: two columns are named {repeated[0]}. Keep one.")
        self.path, self.lines = path, list[int]()
        self.columns = {name: list[str]() for name in places}
        self.ignored = [name for name in header if name and name not in places]
        unnamed = [place for place, name in enumerate(header) if place and not name]
        needed = max(places.values()) + 1
        shared: dict[str, str] = {}  # one string per distinct cell keeps long logs small
        for number, cells in rows:
            if len(cells) < needed or any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells, but the table has {len(header)} "
                    "columns. Complete or remove the row, and quote cells that hold a separator."
                )
            self.lines.append(number)
            if filled := [place for place in unnamed if any(cells[place : place + 1])]:
                unnamed = [place for place in unnamed if place not in filled]
                self.ignored += [f"{place + 1} (unnamed)" for place in filled]
            for name, place in places.items():
                self.columns[name].append(shared.setdefault(cells[place], cells[place]))

    def fault(self, row: int, column: str, remedy: str) -> InputError:
        cell = self.columns[column][row]
        found = repr(cell[:60]) if cell else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {column} is {found}. {remedy}")

    def require(self, good: Iterable[object], column: str, remedy: str) -> None:
        """Refuse the first row that is not `good`, naming its cell."""
        if (row := next((row for row, fine in enumerate(good) if not fine), None)) is not None:
            raise self.fault(row, column, remedy)

    def numbers(
        self, column: str, lowest: float = -math.inf, gaps: bool = False, barred: bool = False
    ) -> Vector:
        """Read finite numbers. A comma is a decimal mark, unless it could group thousands.

        With `gaps`, an empty cell is NaN. With `barred`, −inf is allowed.
        """
        cells = self.columns[column]
        parsed = {cell: as_number(cell) for cell in dict.fromkeys(cells)}
        commas = [cell for cell in parsed if "," in cell]
        if commas and (all(map(_GROUPED.fullmatch, commas)) or any("." in c for c in parsed)):
            remedy = "Its comma is ambiguous. Write decimals with a point, and do not group digits."
            raise self.fault(cells.index(commas[0]), column, remedy)
        values = np.array([parsed[cell] for cell in cells], dtype=np.float64)
        good = np.isfinite(values) & (values >= lowest) | (gaps and np.array(cells, str) == "")
        good |= barred & np.isneginf(values)
        least = f", at least {lowest:g}" if lowest > -math.inf else ""
        self.require(good, column, f"It must be a finite number{least}.")
        return values

    def flags(self, column: str) -> Mask:
        """Read true and false. An absent column or an empty cell is false."""
        cells = self.columns.get(column, [""] * len(self.lines))
        read = {cell: FLAGS.get(cell.lower(), as_number(cell)) for cell in set(cells)}
        remedy = "It must be true or false, or 1 or 0."
        self.require((read[cell] in (0, 1) for cell in cells), column, remedy)
        return np.array([read[cell] for cell in cells], dtype=bool)

    def labels(self, column: str, optional: Mask | bool = False) -> list[str]:
        """Read labels, which may be empty only in `optional` rows."""
        cells = self.columns[column]
        self.require(("\0" not in cell for cell in cells), column, "Remove its NUL character.")
        self.require(np.array([*map(bool, cells)]) | optional, column, "Fill it in.")
        plain = {cell: plain_label(cell) for cell in set(cells)}
        return [plain[cell] for cell in cells]


def read_text(path: Path, limit: int) -> str:
    """Return the text of a UTF-8 file of at most `limit` bytes."""
    try:
        limits.require(f"{path}, bytes", path.stat().st_size, limit, "Use a smaller file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start + 1}). Save it as UTF-8."
        ) from None


def split_rows(path: Path, lines: Sequence[str], separator: str) -> Iterator[Line]:
    """Yield the line number and the stripped cells of each row that is not blank."""
    for first, last, row in _records([*lines, ""], separator):
        if last > first and _swallows_rows(lines[first - 1 : last], row, separator):
            raise InputError(
                f'{path}, line {first}: an open quote (") is not closed in its cell, and would '
                "hide the rows below. Close it, or remove it."
            )
        if any(cells := [cell.strip() for cell in row]):
            yield first, cells


def _records(
    lines: Sequence[str], separator: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the first line, the last line and the cells of each row."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.CSV_BYTES))
    ended = (line + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    first = 1
    for row in reader:
        yield first, reader.line_num, row
        first = reader.line_num + 1


def _swallows_rows(lines: Sequence[str], row: list[str], separator: str) -> bool:
    """Tell a stray quote from a cell that has several lines, as a spreadsheet writes one."""
    try:
        list(_records(lines, separator, strict=True))
    except csv.Error:
        return True
    # A second stray quote can close the first. Each line is then as wide as a whole row.
    return len(row) > 1 and all(
        line.count(separator) >= len(row) - 1 for line in lines if line.strip()
    )


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    allow_empty: bool = False,
    also: Callable[[str], bool] = lambda name: False,
) -> Table:
    """Read the named columns below the first row that names all the required ones.

    Any other column is read if `also` accepts its name.
    """
    lines = read_text(path, limits.CSV_BYTES).split("\n")
    candidates = [
        (separator, number, _names(cells))
        for separator in SEPARATORS
        for number, _, cells in _records(lines[:TITLE_LINES], separator)
        if any(map(str.strip, cells))
    ]
    if not candidates:
        raise InputError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    separator, start, header = max(candidates, key=lambda c: len(set(c[2]) & set(required)))
    if missing := [name for name in required if name not in header]:
        next(split_rows(path, lines, separator), None)  # refuses an open quote that hides them
        raise InputError(
            f"{path}, line {start}: no column {', '.join(missing)} (found: "
            f"{', '.join(header)[:200]}). The header must name {', '.join(required)}."
        )
    rows = (  # files that were joined repeat their header
        (number, cells)
        for number, cells in split_rows(path, lines, separator)
        if number > start and (header[0] not in cells[0].lower() or _names(cells) != header)
    )
    table = Table(path, header, rows, [*required, *optional, *filter(also, header)])
    if not table.lines and not allow_empty:
        raise InputError(f"{path} has a header but no rows.")
    return table


def _names(header: list[str]) -> list[str]:
    """numpy.savetxt puts '#' before a header, and a file that was joined on may keep its mark."""
    return [column_name(re.sub(r"^\ufeff?(# ?(?=\w))?", "", cell)) for cell in header]


def plain_label(cell: str) -> str:
    """A data frame may write 5 as 5.0, and numpy.savetxt as 5.0e+00, so these are one label."""
    if re.fullmatch(r"-?\d\.\d+e\+0\d", cell) and float(cell).is_integer():
        return str(int(float(cell)))
    return normalize("NFC", re.sub(r"^(-?\d+)\.0+$", r"\1", cell))


def as_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def column_name(cell: str) -> str:
    """Return `next_state` for 'Next State', 'next-state' and 'nextState'."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell.strip())).lower()


def ordered(labels: Iterable[str]) -> Array:
    """Return the distinct labels, in numerical order if all are numbers and otherwise as text."""
    distinct = np.array(sorted(set(labels)), dtype=str)
    values = np.array([*map(as_number, distinct.tolist())], dtype=np.float64)
    return distinct[values.argsort(kind="stable")] if np.isfinite(values).all() else distinct


def positions(labels: Iterable[str], known: Array, any_case: bool = False) -> Indices:
    """Return each label's place among the known ones, or −1.

    With `any_case`, letter case is ignored, unless it tells two known labels apart.
    """
    names = [str(label) for label in known.tolist()]
    if any_case and len({name.lower() for name in names}) == len(names):
        names, labels = [name.lower() for name in names], map(str.lower, labels)
    index = {name: place for place, name in enumerate(names)}
    return np.array([index.get(label, -1) for label in labels], dtype=np.intp)


def some(labels: Sequence[object] | Array, kind: str, most: int | None = 3) -> str:
    """Return 'state a', or '4 states (a, b, c, …)'."""
    shown = ", ".join(map(str, labels[:most])) + (", …" if most and len(labels) > most else "")
    return f"{kind} {shown}" if len(labels) == 1 else f"{len(labels):,} {kind}s ({shown})"
