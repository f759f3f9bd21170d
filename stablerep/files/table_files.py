"""A table file as a DataFrame. pandas reads it, once its header and its separator are found."""

import csv
import gzip
import io
import json
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.files.arrays import ARRAY_FILES, open_arrays, reading
from stablerep.files.schema import DISCOUNTS, column_name

if TYPE_CHECKING:
    from pandas import DataFrame

SEPARATORS = "\t;|, "  # in a tie the first wins, since a comma may be a decimal mark
TITLE_LINES = 50  # how far down the header may be
BLOCK = 1 << 20  # bytes unpacked at a time
FRAME = Path("DataFrame")  # its name in messages
# What stands for a workbook's cell that has no value of its own, and what to do about it.
UNREADABLE = {
    "#MERGED!": "That cell is merged with another. Unmerge it, and give each cell its value.",
    "#FORMULA!": "That formula has no saved value. Open the workbook and save it again.",
}


class Header(NamedTuple):
    """What a `Finder` makes of a table's first rows."""

    fit: tuple[int, ...]  # the separator or the worksheet with the best fit is taken
    above: int  # the number of rows above the data
    names: list[str]  # as `column_name` spells them
    needed: int = 0  # the number of cells that every row must have
    labels: Collection[str] = ()  # the columns to keep as text, so that 007 is not 7
    used: Collection[str] = ()  # the columns that are read


Sheet: TypeAlias = "Path | DataFrame | Mapping[str, Any]"  # a mapping holds a column for each name
Finder = Callable[[list[list[str]]], Header]


def table_suffix(path: Path) -> str | None:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), None)


def read_sheet(source: Sheet, find: Finder) -> "DataFrame":
    """Return a table's rows. The index numbers them, and its name says as what: lines or rows."""
    if not isinstance(source, Path):
        return _columns(FRAME, source, find) if isinstance(source, Mapping) else _flattened(source)
    if source.is_dir() or source.suffix.lower() in ARRAY_FILES:
        with open_arrays(source) as stored:
            used = find([[*stored]]).used
            plain = {k: v for k, v in stored.items() if column_name(k) in used or v.dtype != object}
            return _columns(source, {name: own.read() for name, own in plain.items()}, find)
    with reading(source):
        _require_size(source, limits.CSV_BYTES)
        return READERS[table_suffix(source) or ".csv"](source, find)


def read_text(path: Path, limit: int) -> str:
    """Return the text of a UTF-8 file of at most `limit` bytes."""
    with reading(path):
        _require_size(path, limit)
        return path.read_text(encoding="utf-8-sig")


def _require_size(path: Path, limit: int) -> None:
    """Refuse a file that is too large when unpacked, without holding it in memory."""
    size = path.stat().st_size
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            size = sum(len(file.read(BLOCK)) for _ in range(limit // BLOCK + 1))
    limits.require(f"{path}, unpacked bytes", size, limit, "Use a smaller file.")


def _open(path: Path) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig")


def _flattened(frame: "DataFrame") -> "DataFrame":
    """Lay out a DataFrame as `to_csv` would, with its index first. Rows count from 0."""
    header = [*map(column_name, frame.columns)]
    levels = ["" if name is None else column_name(name) for name in frame.index.names]
    kept = [k for k, name in enumerate(levels) if not (name and name in header + levels[:k])]
    flat = frame.set_axis(range(len(header)), axis=1).reset_index(drop=True)
    for k in reversed(kept):
        flat.insert(0, -1 - k, frame.index.get_level_values(k))
    return flat.set_axis([*(levels[k] for k in kept), *header], axis=1).rename_axis("row")


def _columns(path: Path, given: Mapping[str, Any], find: Finder) -> "DataFrame":
    """Lay out arrays side by side. γ fills its column, and further axes make lists."""
    import pandas

    columns, sizes, used = {}, {}, find([[*given]]).used
    for name, values in given.items():
        array = values if isinstance(values, list) else np.asarray(values)
        if isinstance(array, np.ndarray) and array.ndim != 1:
            array = array.ravel() if array.shape[1:] in ((), (1,)) else array.tolist()
        columns[name] = pandas.Series(array)
        if column_name(name) in used and (len(array) != 1 or column_name(name) not in DISCOUNTS):
            sizes[name] = len(array)
    if len({*sizes.values()}) > 1:
        raise InputError(
            f"{path}: the arrays of a log need one length, but have {sizes}. If each episode has "
            "one more state, pad the others and set problem.alignment to final-row."
        )
    rows = np.arange(max(sizes.values(), default=1))
    # An array that is not ours may have any length, and is kept only so that it can be refused.
    filled = {k: own.array[rows % len(own)] for k, own in columns.items() if len(own)}
    return pandas.DataFrame(filled).rename(columns=column_name).rename_axis("row")


def _parquet(path: Path, find: Finder) -> "DataFrame":
    import pandas

    # NumPy's types would turn whole numbers into floats beside a missing one.
    return _flattened(pandas.read_parquet(path, dtype_backend="pyarrow"))


def _json_lines(path: Path, find: Finder) -> "DataFrame":
    """Parse each line apart, since `pandas.read_json` names no bad one and rounds long labels."""
    import pandas

    rows = {}
    with _open(path) as file:
        for number, line in enumerate(file, 1):
            try:
                rows[number] = {**json.loads(line.strip() or "{}")}
            except (ValueError, TypeError):
                raise InputError(f"{path}, line {number} is not one JSON object.") from None
    frame = pandas.DataFrame([*rows.values()], index=[*rows], dtype=object)
    return frame.rename(columns=column_name).rename_axis("line")


def _excel(path: Path, find: Finder) -> "DataFrame":
    """Read the one visible table. pandas would take errors and merged cells for empty ones."""
    import openpyxl  # type: ignore[import-untyped]
    import pandas

    def header(sheet: Any) -> Header:
        top = islice(sheet.values, TITLE_LINES)
        return find([["" if cell is None else str(cell) for cell in row] for row in top])

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that are not read
        sheets = openpyxl.load_workbook(path, data_only=True).worksheets
        found = {sheet: header(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
        best, *others = sorted(found, key=lambda sheet: found[sheet].fit, reverse=True)
        if others and found[others[0]].fit[0] >= min(2, max(1, found[best].fit[0])):
            raise InputError(
                f"{path} has two tables, in the sheets {best.title} and {others[0].title}. Join "
                "them if they are one, and hide or remove all but one sheet."
            )
        cells = np.array([*best.values] or [[None]], dtype=object)
        for merged in best.merged_cells.ranges:
            for row, column in islice(merged.cells, 1, None):
                cells[row - 1, column - 1] = "#MERGED!"
        with closing(openpyxl.load_workbook(path, read_only=True)) as formulas:
            (sheet := formulas[best.title]).reset_dimensions()
            for cell in (cell for row in sheet.rows for cell in row if cell.data_type == "f"):
                saved = best.cell(cell.row, cell.column)
                if saved.value is None and saved.data_type == "n":  # and not an empty text
                    cells[cell.row - 1, cell.column - 1] = "#FORMULA!"
    cells[cells == ""] = None
    rows = pandas.DataFrame(cells, dtype=object)[found[best].above :]
    names = found[best].names + [""] * (rows.shape[1] - len(found[best].names))
    return rows.set_axis(names, axis=1).set_axis(rows.index + 1).rename_axis("row")


def _text(path: Path, find: Finder) -> "DataFrame":
    import pandas

    with _open(path) as file:
        top = [line.removeprefix("# ") for line in islice(file, TITLE_LINES)]
        if not "".join(top).strip():
            return pandas.DataFrame()
        found = {mark: find([*_records(top, mark)]) for mark in SEPARATORS}
        separator, header = max(found.items(), key=lambda item: item[1].fit)
        above = _records(top, separator)
        list(islice(above, header.above))
        file.buffer.seek(0)
        data = file.buffer.read()
    if b"\r" in data or not data.endswith(b"\n"):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\n") + b"\n"
    data += b"\n" * (len(top) == above.line_num)  # pandas needs a row, which may be blank
    lines, width = _row_lines(path, data, separator, header, above.line_num + 1)
    names = header.names + [""] * (width - len(header.names))
    inexact = pandas.__version__ < "3.1"  # by default, in the last digits
    with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        frame = pandas.read_csv(
            _from_line(data, above.line_num + 1),
            sep=separator,
            names=range(width),
            dtype={k: object for k, name in enumerate(names) if name in header.labels},
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            **({"float_precision": "round_trip"} if inexact else {}),
        )
    return frame.set_axis(names, axis=1).set_axis(lines).rename_axis("line")


def _from_line(data: bytes, first: int) -> io.BytesIO:
    """Return a stream that starts at this line. Slicing would copy the whole file."""
    list(islice(stream := io.BytesIO(data), first - 1))
    return stream


def _records(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CSV_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _row_lines(
    path: Path, data: bytes, separator: str, header: Header, first: int
) -> tuple[Collection[int], int]:
    """Return the line on which each row starts, and the most cells in one. Name a bad line."""
    width, marks = len(header.names), f'{separator}\n"\0'.encode()
    outline = data.translate(None, bytes({*range(256)} - {*marks})).split(b"\n", first - 1)[-1]
    count = outline.count(b"\n")
    if outline == (marks[:1] * (width - 1) + b"\n") * count:  # no quotes, and all rows are full
        return range(first, first + count), width
    if (before := outline.partition(b"\0"))[1]:
        line = first + before[0].count(b"\n")
        raise InputError(f"{path}, line {line} holds a NUL character. Save it as UTF-8 text.")
    # After a quote that is never closed, the blank line that is added here is part of a cell.
    reader = _records(map(bytes.decode, _from_line(data + b"\n", first)), separator)
    starts, widest = [first], width
    for row in reader:
        line, widest = starts[-1], max(widest, len(row))
        starts.append(first + reader.line_num)
        if starts[-1] > line + 1 and (
            reader.line_num > count or _hides_rows(row, separator, width)
        ):
            raise InputError(
                f'{path}, line {line}: an open quote (") is not closed in its cell, and would '
                "hide the rows below. Close it, or remove it."
            )
        if (len(row) < header.needed or any(row[width:])) and "".join(row).strip():
            raise InputError(
                f"{path}, line {line}: {len(row)} cell{'s' * (len(row) > 1)}, but the table has "
                f"{width} columns. Complete or remove the row, and quote cells with a separator."
            )
    return starts[:-2], widest


def _hides_rows(row: list[str], separator: str, width: int) -> bool:
    """Tell a cell of several lines from two stray quotes, between which lie whole rows."""
    return any(
        lines[0].count(separator) >= width - 1 - k and lines[-1].count(separator) >= k
        for k, cell in enumerate(row)
        if len(lines := cell.split("\n")) > 1
    )


READERS: dict[str, Callable[[Path, Finder], "DataFrame"]] = {
    **dict.fromkeys((".csv", ".tsv", ".csv.gz", ".tsv.gz"), _text),
    **dict.fromkeys((".jsonl", ".jsonl.gz"), _json_lines),
    ".parquet": _parquet,
    ".xlsx": _excel,
}
