"""The cells of a table as numbers, flags and labels, however they are spelt."""

import math
import re
import zlib
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices, Mask, Vector

FLAGS = dict.fromkeys(("true", "yes", "t", "y"), True)
FLAGS |= dict.fromkeys(("false", "no", "f", "n", ""), False)
TRUTHS = {"true": "1", "false": "0"}  # the flags that may stand for numbers
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Line = tuple[int, list[str]]  # a row's line number, and its cells


class Table:
    """The `wanted` columns of some rows, as text, with the line or row that each came from.

    The `glimpsed` columns are not read, and nothing in them is refused. `glimpses` holds a number
    for each of their cells, which is enough to see a pattern in them.
    """

    def __init__(
        self,
        path: Path,
        header: list[str],
        rows: Iterable[Line],
        wanted: Sequence[str],
        unit: str,
        glimpsed: Sequence[str] = (),
    ):
        places = {name: header.index(name) for name in wanted if name in header}
        if repeated := [name for name in places if name and header.count(name) > 1]:
            raise InputError(f"{path}: two columns are named {repeated[0]}. Keep one.")
        self.path, self.unit, self.lines = path, unit, list[int]()
        self.columns = {name: list[str]() for name in places}
        self.ignored = [name for name in header if name and name not in places]
        unnamed = [place for place, name in enumerate(header) if place and not name]
        needed = max(places.values()) + 1
        shared: dict[str, str] = {}  # one string per distinct cell keeps long logs small
        codes = {header.index(name): array("d") for name in glimpsed}
        for number, cells in rows:
            if len(cells) < needed or any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cell{'s' * (len(cells) > 1)}, but the "
                    f"table has {len(header)} columns. Complete or remove the row, and quote cells "
                    "that hold a separator."
                )
            self.lines.append(number)
            if filled := [place for place in unnamed if any(cells[place : place + 1])]:
                unnamed = [place for place in unnamed if place not in filled]
                self.ignored += [f"{place + 1} (unnamed)" for place in filled]
            for name, place in places.items():
                self.columns[name].append(shared.setdefault(cells[place], cells[place]))
            for place, own in codes.items():
                own.append(_code(cells[place]) if place < len(cells) else _code(""))
        self.glimpses = {header[place]: np.array(own) for place, own in codes.items()}

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def keep(self, rows: Indices) -> None:
        """Keep these rows only, in this order."""
        self.lines = [self.lines[row] for row in rows]
        self.columns = {name: [own[row] for row in rows] for name, own in self.columns.items()}
        self.glimpses = {name: own[rows] for name, own in self.glimpses.items()}

    def fault(self, row: int, column: str, remedy: str) -> InputError:
        cell = self.columns[column][row]
        found = repr(cell[:60]) if cell else "empty"
        return InputError(f"{self.path}, {self.place(row)}: {column} is {found}. {remedy}")

    def require(self, good: Iterable[object], column: str, remedy: str) -> None:
        """Refuse the first row that is not `good`, naming its cell."""
        if (row := next((row for row, fine in enumerate(good) if not fine), None)) is not None:
            raise self.fault(row, column, remedy)

    def numbers(
        self, column: str, lowest: float = -math.inf, gaps: bool = False, barred: bool = False
    ) -> Vector:
        """Read finite numbers. A comma is a decimal mark, unless it could group thousands.

        With `gaps`, an empty cell is NaN. With `barred`, −inf may mark an unavailable action.
        """
        cells = self.columns[column]
        parsed = {cell: as_number(cell) for cell in dict.fromkeys(cells)}
        commas = sorted((cell for cell in parsed if "," in cell), key=lambda c: "." not in c)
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


def _code(cell: str) -> float:
    """Return the number in a cell, or else a checksum of its text."""
    value = as_number(cell)
    return value if value is not None and abs(value) < 1e300 else zlib.crc32(ascii(cell).encode())


def plain_label(cell: str) -> str:
    """Return '5' for the '5.0' that pandas may write, and for numpy.savetxt's '5.0e+00'."""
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
    """Return each label's index among the known ones, or −1.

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
