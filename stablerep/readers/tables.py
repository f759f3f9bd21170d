"""CSV files as people save them: any common separator, blank rows, a title, loose headers."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from stablerep import limits
from stablerep.arrays import Mask, Vector
from stablerep.exceptions import InputError
from stablerep.readers.files import read_text

SEPARATORS = ",;\t|"
TITLE_LINES = 50  # how far down the header may be
FLAGS = dict.fromkeys(("true", "yes", "t", "y", "1", "1.0", "1,0"), True)
FLAGS |= dict.fromkeys(("false", "no", "f", "n", "0", "0.0", "0,0", ""), False)
_ENDING = re.compile(r"(^|_)(dones?|terminals?|terminat(e|ed|eds|es|ions?)|is_last|ended)$")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Columns of text, with the line that each row came from."""

    path: Path
    lines: list[int]
    columns: dict[str, list[str]]
    ignored: tuple[str, ...] = ()  # the names of the file's other columns

    def fault(self, row: int, column: str, remedy: str) -> InputError:
        cell = self.columns[column][row]
        found = repr(cell[:60]) if cell else "empty"
        return InputError(f"{self.path}, line {self.lines[row]}: {column} is {found}. {remedy}")

    def numbers(self, column: str, lowest: float = -math.inf, gaps: bool = False) -> Vector:
        """Read finite numbers. A comma is a decimal mark, unless it could group thousands.

        With `gaps`, an empty cell is NaN.
        """
        cells = self.columns[column]
        distinct = dict.fromkeys(cells)
        commas = [cell for cell in distinct if "," in cell]
        if commas and (all(map(_GROUPED.fullmatch, commas)) or any("." in c for c in distinct)):
            remedy = "Its comma is ambiguous. Write decimals with a point, and do not group digits."
            raise self.fault(cells.index(commas[0]), column, remedy)
        values = {cell: as_number(cell) for cell in distinct if cell or not gaps}
        parsed = {"": math.nan}
        for cell, value in values.items():
            if value is None or not math.isfinite(value) or value < lowest:
                rule = "a finite number" + (f", at least {lowest:g}" if lowest > -math.inf else "")
                raise self.fault(cells.index(cell), column, f"It must be {rule}.")
            parsed[cell] = value
        return np.array([parsed[cell] for cell in cells], dtype=np.float64)

    def flags(self, column: str) -> Mask:
        """Read true and false. An absent column or an empty cell is false."""
        cells = self.columns.get(column, [""] * len(self.lines))
        for cell in dict.fromkeys(cells):
            if cell.lower() not in FLAGS:
                raise self.fault(cells.index(cell), column, "It must be true or false, or 1 or 0.")
        return np.array([FLAGS[cell.lower()] for cell in cells])

    def labels(self, column: str) -> list[str]:
        cells = self.columns[column]
        plain = {cell: plain_label(cell) for cell in set(cells)}
        if broken := [cell for cell in plain if "\0" in cell]:
            raise self.fault(min(map(cells.index, broken)), column, "Remove its NUL character.")
        return [plain[cell] for cell in cells]


def plain_label(cell: str) -> str:
    """A data frame writes 5 as 5.0 in a column with gaps, so these are one label."""
    return normalize("NFC", re.sub(r"^(-?\d+)\.0+$", r"\1", cell))


def as_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def column_name(cell: str) -> str:
    """Return `next_state` for 'Next State', 'next-state' and 'nextState'."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell.strip())).lower()


def read_lines(path: Path) -> list[str]:
    return read_text(path, limits.CSV_BYTES).split("\n")


def split_rows(path: Path, lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row that is not blank."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), allow_empty: bool = False
) -> Table:
    """Read the named columns below the first row that names all the required ones."""
    lines = read_lines(path)
    candidates = [
        (separator, number, [column_name(cell) for cell in cells])
        for separator in SEPARATORS
        for number, cells in split_rows(path, lines[:TITLE_LINES], separator)
    ]
    if not candidates:
        raise InputError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    separator, start, header = max(candidates, key=lambda c: len(set(c[2]) & set(required)))
    if missing := [name for name in required if name not in header]:
        raise InputError(
            f"{path}, line {start}: no column {', '.join(missing)} (found: "
            f"{', '.join(header)[:200]}). The header must name {', '.join(required)}."
        )
    places = {name: header.index(name) for name in (*required, *optional) if name in header}
    if repeated := [name for name in places if header.count(name) > 1]:
        raise InputError(f"{path}, line {start}: two columns are named {repeated[0]}. Keep one.")

    ignored = tuple(name for name in header if name and name not in places)
    table = Table(path, [], {name: [] for name in places}, ignored)
    width = max(place for place, name in enumerate(header) if name) + 1
    needed = max(places.values()) + 1
    shared: dict[str, str] = {}  # one string per distinct cell keeps long logs small
    for number, cells in split_rows(path, lines, separator):
        if number <= start or (
            cells[0].lower() == header[0] and [*map(column_name, cells)] == header
        ):
            continue
        if len(cells) < needed or any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} cells, but the header has {width}. "
                f"Complete or remove the row, and quote any cell that holds {separator!r}."
            )
        table.lines.append(number)
        for name, place in places.items():
            table.columns[name].append(shared.setdefault(cells[place], cells[place]))
    if not table.lines and not allow_empty:
        raise InputError(f"{path} has a header but no rows.")
    return table


def refuse_vague_endings(path: Path, names: Sequence[str]) -> None:
    """Refuse a `done` column or array, or one like it: ignoring it could flip the verdict."""
    for name in names:
        if "terminated" not in names and _ENDING.search(name):
            raise InputError(
                f"{path}: `{name}` is ambiguous. Name it `terminated` if the episode really ended, "
                "which stops bootstrapping, or `truncated` if it was only cut short."
            )
