"""The cells of a table as numbers, flags and labels, however they are spelt."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import normalize

import numpy as np

from stablerep.exceptions import InputError
from stablerep.files.schema import Schema, column_name
from stablerep.files.table_files import FRAME, UNREADABLE, Header, Sheet, read_sheet
from stablerep.linalg.arrays import Array, Indices, Mask, Vector

if TYPE_CHECKING:
    from pandas import DataFrame

TRUTHS = {"true": 1.0, "false": 0.0}  # the flags that may stand for numbers
FLAGS = TRUTHS | dict.fromkeys(("yes", "t", "y"), 1.0) | dict.fromkeys(("no", "f", "n"), 0.0)
MISSING = ("", "na", "n/a", "nan", "none", "null", "-", "?")
LABELS = ("state", "action", "next_state", "episode")
INDEX = re.compile(r"unnamed:?_\d+|index|level_0")  # as data frames name their row counters
SAMPLED = 1_000  # distinct cells that show what an unknown column holds
_WHOLE = re.compile(r"-?(\d{1,99}\.0+|\d(\.\d+)?e\+\d\d)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# Numbers as a spreadsheet formats them or Python prints them, its errors, lists and records.
_DRESSED = re.compile(
    r"(?s)[-+$€£]*\d+([.,'\s]\d{3})*([.,]\d+)?\s?[%€]?|#[a-z/0]+[!?]?"
    r"|(np\.\w+|tensor|array)\(.*\)|[(\[][-+.\d\s(\['\"].*[)\]]|\{.*\}"
)


class Cells(NamedTuple):
    """A column as text, in which each distinct cell is spelt once."""

    codes: Indices
    texts: list[str]  # the last is "", so that the code −1 is an empty cell

    @classmethod
    def of(cls, column: Any) -> "Cells":
        """Spell a pandas Series of any type."""
        import pandas

        try:
            codes, cells = pandas.factorize(column, size_hint=SAMPLED)
            # `tolist` would widen float32, and so add digits.
            cells = cells.to_numpy() if cells.dtype.kind == "f" else cells.tolist()
        except (TypeError, NotImplementedError):  # lists and records cannot be hashed
            codes, cells = np.where(column.isna(), -1, np.arange(len(column))), column.tolist()
        return cls(codes, [*map(spell, cells), ""])

    def each(self, function: Callable[[str], Any] = str, dtype: Any = object) -> Array:
        """Return a function's value for each row."""
        return np.asarray(np.array([*map(function, self.texts)], dtype)[self.codes])

    def distinct(self, rows: Mask | slice = slice(None)) -> set[str]:
        """Return the cells of these rows that are not empty."""
        used = np.zeros(len(self.texts), dtype=bool)
        used[self.codes[rows]] = True
        return {*compress(self.texts, used)} - {""}

    def positions(self, known: Array, any_case: bool = False) -> Indices:
        """Return each row's index among the known labels, or −1.

        With `any_case`, letter case is ignored, unless it tells two known labels apart.
        """
        names = [str(label) for label in known.tolist()]
        fold = str.lower if any_case and len({*map(str.lower, names)}) == len(names) else str
        index = {fold(name): place for place, name in enumerate(names)}
        return self.each(lambda label: index.get(fold(label), -1), np.intp)

    def take(self, rows: Mask | Indices) -> "Cells":
        return Cells(self.codes[rows], self.texts)

    def rolled(self) -> "Cells":
        """Return each row's next cell."""
        return Cells(np.roll(self.codes, -1), self.texts)

    @property
    def filled(self) -> Mask:
        return self.each(bool, bool)


class Table:
    """A table's rows that are not blank. Its columns answer to our names, and else to its own."""

    def __init__(self, path: Path, frame: "DataFrame", schema: Schema) -> None:
        self.path, self.unit, self.lines = path, frame.index.name, frame.index.to_numpy()
        self.seams = self.lines[:0]  # the lines that repeat the header
        self.cells: dict[str, Any] = {}
        self._spelt: dict[str, Cells] = {}
        header, leading = [*frame.columns], True
        for place, (name, cells) in enumerate(frame.items()):
            leading = leading and not name
            if name in self.cells and name in schema.used(header):
                raise InputError(f"{path}: two columns are named {name}. Keep one.")
            if not name or name in self.cells:
                name = f"unnamed_{place + 1}" if leading else f"column_{place + 1}"
            if header[place] or cells.notna().any():
                self.cells[name] = cells
        self.places = schema.places(self.cells)

    def __contains__(self, name: str) -> bool:
        return name in self.places

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def keep(self, rows: Indices, only: Collection[str] = ()) -> None:
        """Keep these rows, in this order, of all columns or `only` of those with our names."""
        if wanted := {own for name in only for own in self.places.get(name, ())}:
            self.cells = {name: self.cells[name] for name in wanted}
            self._spelt = {name: self._spelt[name] for name in wanted & self._spelt.keys()}
        if not np.array_equal(rows, np.arange(len(self.lines))):
            self.lines = self.lines[rows]
            self.cells = {name: cells.iloc[rows] for name, cells in self.cells.items()}
            self._spelt = {name: own.take(rows) for name, own in self._spelt.items()}

    def dtype(self, name: str) -> np.dtype[Any]:
        """Return the type of a column's numbers, which is float64 if they are text or flags."""
        own = self.column(name).dtype
        return np.dtype(getattr(own, "numpy_dtype", own) if own.kind in "iuf" else float)

    def is_numeric(self, name: str) -> bool:
        cells = self.column(name)
        return cells.dtype.kind in "biuf" or None not in map(as_number, map(spell, cells.dropna()))

    def column(self, name: str) -> Any:
        return self.cells[self.places.get(name, [name])[0]]

    def drop_blanks(self, names: Collection[str]) -> None:
        """Drop the rows that have none of these cells, and the headers of joined files."""
        columns = [self.cells[name] for name in names]
        if any(own.dtype.kind in "biuf" and not own.hasnans for own in columns):
            return
        self.keep(np.flatnonzero(np.any([own.notna() for own in columns], axis=0)))
        if all(own.dtype.kind in "OU" for own in columns):
            repeats = [Cells.of(self.cells[name]).each(column_name) == name for name in names]
            self.seams = self.lines[headers := np.all(repeats, axis=0)]
            self.keep(np.flatnonzero(~headers))

    def text(self, name: str) -> Cells:
        """Return a column as text. Several columns make a tuple."""
        for own in {*self.places.get(name, [name])} - self._spelt.keys():
            self._spelt[own] = Cells.of(self.cells[own])
        if len(parts := [self._spelt[own] for own in self.places.get(name, [name])]) == 1:
            return parts[0]
        if (partial := np.ptp([1 * part.filled for part in parts], axis=0)).any():
            raise InputError(f"{self.path}, {self.place(partial.argmax())}: {name} lacks a part.")
        rows = zip(*(part.each() for part in parts), strict=True)
        seen: dict[tuple[str, ...], int] = {}
        codes = [seen.setdefault(row, len(seen)) if row[0] else -1 for row in rows]
        return Cells(np.array(codes, np.intp), [*map(spell, seen), ""])

    def require(self, good: Mask, name: str, remedy: str) -> None:
        """Refuse the first row that is not `good`, naming its cell."""
        if not good.all():
            row, own = int(good.argmin()), self.places.get(name, [name])
            cell = self.text(name).each()[row]
            found = f"{', '.join(own)} is {repr(cell[:60]) if cell else 'empty'}"
            remedy = UNREADABLE.get(cell, remedy)
            raise InputError(f"{self.path}, {self.place(row)}: {found}. {remedy}")

    def numbers(
        self,
        name: str,
        lowest: float = -math.inf,
        gaps: Mask | bool = False,
        barred: bool = False,
        words: Mapping[str, float] = TRUTHS,
    ) -> Vector:
        """Read finite numbers. A comma is a decimal mark, unless it could group thousands.

        In the rows `gaps`, a missing value is NaN. With `barred`, −inf is allowed.
        """
        if (cells := self.column(name)).dtype.kind in "biuf":
            values: Vector = cells.to_numpy(np.float64, na_value=np.nan)
            empty = np.isnan(values)
        else:
            text = self.text(name)
            commas = {cell for cell in text.texts if "," in cell}
            if all(map(_GROUPED.fullmatch, commas)) or any("." in cell for cell in text.texts):
                remedy = "Its comma is ambiguous. Write decimals with a point, and group no digits."
                self.require(~text.each(commas.__contains__, bool), name, remedy)
            values = text.each(lambda cell: words.get(cell.lower(), as_number(cell)), np.float64)
            empty = text.each(lambda cell: cell.lower() in MISSING, bool)
        good = (np.isfinite(values) & (values >= lowest)) | (gaps & empty)
        good |= barred & np.isneginf(values)
        least = f", at least {lowest:g}" if lowest > -math.inf else ""
        self.require(good, name, f"It must be a finite number{least}.")
        return values

    def flags(self, name: str, gaps: Mask | bool = False) -> Mask:
        """Read flags. An absent column, an empty cell, or a missing value in `gaps` is false."""
        if name not in self:
            return np.zeros(len(self.lines), dtype=bool)
        if self.column(name).dtype == bool:
            return np.asarray(self.column(name))
        read = self.text(name).each(lambda c: FLAGS.get(c.lower(), as_number(c or "0")), float)
        missing = gaps & self.text(name).each(lambda cell: cell.lower() in MISSING, bool)
        self.require(
            (read == 0) | (read == 1) | missing, name, "It must be true or false, or 1 or 0."
        )
        return np.asarray(read == 1)

    def labels(self, name: str, optional: Mask | bool = False) -> Cells:
        """Read labels, which may be empty only in `optional` rows."""
        self.require(
            (cells := self.text(name)).filled | optional,
            name,
            "Fill it in, or remove the row if it is a total.",
        )
        for own in self.places.get(name, [name]):
            if errors := {*filter(_ERROR.fullmatch, (part := self._spelt[own]).texts)}:
                remedy = "That is a spreadsheet's error. Put the label in its place."
                self.require(~part.each(errors.__contains__, bool) | optional, own, remedy)
        return Cells(cells.codes, [*map(plain_label, cells.texts)])

    def value_share(self, name: str) -> float:
        """Return the share of a column's distinct cells that are numbers, flags or lists."""
        cells = self.cells[name].dropna()
        try:
            found = {spell(cell).lower() for cell in cells.unique()[:SAMPLED]} - {*MISSING}
        except (TypeError, NotImplementedError):  # lists and records cannot be hashed
            return 1.0
        values = [c in FLAGS or as_number(c) is not None or _DRESSED.fullmatch(c) for c in found]
        return 1.0 if cells.dtype.kind == "m" else sum(map(bool, values)) / max(len(values), 1)


def open_table(source: Sheet, schema: Schema, text: Collection[str] = LABELS) -> Table:
    """Read the rows below the one that has the most of our names. `text` names the labels."""

    def find(top: list[list[str]]) -> Header:
        headers = []
        for above, row in enumerate(top, 1):
            places = schema.places(names := [*map(column_name, row)])
            needed = max((names.index(name) + 1 for name in schema.used(names)), default=0)
            labels = [name for ours in text for name in places.get(ours, ())]
            fit = len(used := schema.used(names)), len(row)
            headers.append(Header(fit, above, names, needed, labels, used))
        return max(headers, key=lambda header: header.fit, default=Header((0,), 0, [""]))

    table = Table(source if isinstance(source, Path) else FRAME, read_sheet(source, find), schema)
    if not table.cells:
        raise InputError(f"{table.path} is empty. Give it a header and rows.")
    if used := schema.used(table.cells):
        table.drop_blanks(used)
    return table


def read_table(source: Sheet, schema: Schema) -> tuple[Table, list[str]]:
    """Return a table that has rows and obeys its schema, and a note on what is not read."""
    table = open_table(source, schema)
    used = schema.used(table.cells)
    names = [name for name in table.cells if name in used or not INDEX.fullmatch(name)]
    notes = schema.vet(table.path, "column", names, lambda name: table.value_share(name) > 0.5)
    if not len(table.lines):
        raise InputError(f"{table.path} is empty: it has a header but no rows.")
    return table, notes


def spell(cell: Any) -> str:
    """Spell a cell by its values alone, in full, so that equal ones are one label."""
    if isinstance(cell, str | bytes):
        return (cell if isinstance(cell, str) else cell.decode(errors="backslashreplace")).strip()
    if isinstance(cell, float | np.floating):
        return str(int(cell) if cell.is_integer() and abs(float(cell)) < 1e19 else cell)
    if isinstance(cell, Mapping):
        return "{" + ", ".join(sorted(f"{key}: {spell(own)}" for key, own in cell.items())) + "}"
    if not isinstance(cell := cell.tolist() if hasattr(cell, "tolist") else cell, list | tuple):
        return str(cell)
    parts = [repr(p) if isinstance(p, str) and "," in p else plain_label(spell(p)) for p in cell]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def plain_label(cell: str) -> str:
    """Return '5' for the '5.0' that pandas may write, and for numpy.savetxt's '5.0e+00'."""
    if _WHOLE.fullmatch(cell) and float(cell).is_integer():
        return str(int(Decimal(cell)))
    return normalize("NFC", cell)


def as_number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def ordered(labels: Iterable[str]) -> Array:
    """Return the distinct labels, in numerical order if all are numbers and otherwise as text."""
    distinct = np.array(sorted(set(labels)), dtype=str)
    values = np.array([*map(as_number, distinct.tolist())], dtype=np.float64)
    return distinct[values.argsort(kind="stable")] if np.isfinite(values).all() else distinct
