"""A table file as a DataFrame. pandas reads it, once its header and its separator are found."""

import csv
import gzip
import io
import json
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.files.arrays import reading
from stablerep.files.schema import column_name

if TYPE_CHECKING:
    from pandas import DataFrame

SEPARATORS = "\t;|, "  # in a tie the first wins, since a comma may be a decimal mark
TITLE_LINES = 50  # how far down the header may be
BLOCK = 1 << 20  # bytes unpacked at a time
FRAME = Path("DataFrame")  # its name in messages


class Header(NamedTuple):
    """What a `Finder` makes of a table's first rows."""

    fit: tuple[int, ...]  # the separator or the worksheet with the best fit is taken
    above: int  # the number of rows above the data
    names: list[str]  # as `column_name` spells them
    needed: int = 0  # the number of cells that every row must have
    labels: Collection[str] = ()  # the columns to keep as text, so that 007 is not 7


Finder = Callable[[list[list[str]]], Header]


def table_suffix(path: Path) -> str | None:
    return next((suffix for suffix in READERS if path.name.lower().endswith(suffix)), None)


def read_sheet(source: "Path | DataFrame", find: Finder) -> "DataFrame":
    """Return a table's rows. The index numbers them, and its name says as what: lines or rows."""
    if not isinstance(source, Path):
        return _flattened(source)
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
    import pandas

    book = pandas.read_excel(
        path, None, header=None, dtype=object, keep_default_na=False, na_values=[""]
    )
    tops = {name: sheet[:TITLE_LINES].map(str, "ignore") for name, sheet in book.items()}
    found = {name: find(top.to_numpy(object, na_value="").tolist()) for name, top in tops.items()}
    best, *others = sorted(found, key=lambda name: found[name].fit, reverse=True)
    if others and found[others[0]].fit[0] == found[best].fit[0] > 0:
        raise InputError(f"{path} has two such tables, in {best} and {others[0]}. Keep one sheet.")
    rows, names = book[best][found[best].above :], found[best].names
    names = names + [""] * (rows.shape[1] - len(names))
    return rows.set_axis(names, axis=1).set_axis(rows.index + 1).rename_axis("row")


def _text(path: Path, find: Finder) -> "DataFrame":
    import pandas

    with _open(path) as file:
        top = [line.removeprefix("# ") for line in islice(file, TITLE_LINES)]
        found = {mark: find([*_records(top, mark)]) for mark in SEPARATORS}
        separator, header = max(found.items(), key=lambda item: item[1].fit)
        above = _records(top, separator)
        list(islice(above, header.above))
        file.buffer.seek(0)
        data = file.buffer.read()
    if b"\r" in data or not data.endswith(b"\n"):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\n") + b"\n"
    data = data.split(b"\n", above.line_num)[-1] or b"\n"
    lines, width = _row_lines(path, data, separator, header, above.line_num + 1)
    names = header.names + [""] * (width - len(header.names))
    inexact = pandas.__version__ < "3.1"  # by default, in the last digits
    with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        frame = pandas.read_csv(
            io.BytesIO(data),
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


def _records(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CSV_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _row_lines(
    path: Path, data: bytes, separator: str, header: Header, first: int
) -> tuple[Collection[int], int]:
    """Return the line on which each row starts, and the most cells in one. Name a bad line."""
    width, marks = len(header.names), f'{separator}\n"\0'.encode()
    outline = data.translate(None, bytes({*range(256)} - {*marks}))
    count = outline.count(b"\n")
    if outline == (marks[:1] * (width - 1) + b"\n") * count:  # no quotes, and all rows are full
        return range(first, first + count), width
    if (before := outline.partition(b"\0"))[1]:
        line = first + before[0].count(b"\n")
        raise InputError(f"{path}, line {line} holds a NUL character. Save it as UTF-8 text.")
    # After a quote that is never closed, the blank line that is added here is part of a cell.
    reader = _records(map(bytes.decode, io.BytesIO(data + b"\n")), separator)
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
