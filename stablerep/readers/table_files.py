"""Finding the header and the rows of a table: CSV, gzipped CSV, Parquet or a DataFrame."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.readers.tables import Line, Table, column_name, plain_label

if TYPE_CHECKING:
    from pandas import DataFrame

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
SEPARATORS = ",;\t|"
TITLE_LINES = 50  # how far down the header may be
GLIMPSES = 32  # unread columns that are looked at, so that a wide table stays quick to read
FRAME = "DataFrame"  # its name in messages


class Sheet(NamedTuple):
    """A table whose header has been found."""

    path: Path
    header: list[str]
    rows: Callable[[Sequence[bool]], Iterator[Line]]  # given which columns are needed
    unit: str = "row"
    place: str = ""  # where the header is, for messages
    bulky: Sequence[str] = ()  # the columns of arrays, which are costly to turn into text


def table_suffix(path: Path) -> str | None:
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)


def read_table(
    source: "Path | DataFrame",
    required: Sequence[str],
    optional: Sequence[str] = (),
    allow_empty: bool = False,
    also: Callable[[list[str]], list[str]] = lambda header: [],
    columns: Mapping[str, str] = {},
    aliases: Mapping[str, str] = {},
    glimpse: Callable[[list[str]], bool] = lambda header: False,
) -> Table:
    """Read the named columns below the first row that names all the required ones.

    `also` picks more columns from the header, and `glimpse` tells from it whether to fill
    `Table.glimpses`. `columns` maps our names to headings that the table must have, and `aliases`
    to headings that it may have.
    """

    def fit(found: list[str]) -> list[int]:
        ours = {*renamed(found, columns, aliases)}
        return [len(ours.intersection(names)) for names in (required, optional)]

    if not isinstance(source, Path):
        sheet = _frame_sheet(Path(FRAME), source)
    elif table_suffix(source) == ".parquet":
        sheet = _frame_sheet(source, read_parquet(source))
    else:
        sheet = _text_sheet(source, required, fit)
    header = renamed(sheet.header, columns, aliases)
    missing = [theirs for theirs in columns.values() if _heading(theirs) not in sheet.header]
    if missing := missing or [name for name in required if name not in header]:
        next(sheet.rows([]), None)  # an open quote may hide the columns, and is refused first
        raise InputError(
            f"{sheet.path}{sheet.place}: no column {', '.join(missing)} (found: "
            f"{', '.join(sheet.header)[:200]}). The header must name {', '.join(required)}. If "
            "yours have other names, give them in problem.columns, as in {state: obs, action: act}."
        )
    wanted = [*required, *optional, *also(header)]
    others = [name for name in header if name and name not in (*wanted, *sheet.bulky)]
    glimpsed = others[:GLIMPSES] if glimpse(header) else []
    rows = sheet.rows([name in wanted or name in glimpsed for name in header])
    table = Table(sheet.path, header, rows, wanted, sheet.unit, glimpsed)
    if not table.lines and not allow_empty:
        raise InputError(f"{sheet.path} has a header but no rows.")
    return table


def renamed(header: list[str], columns: Mapping[str, str], aliases: Mapping[str, str]) -> list[str]:
    """Give columns our names. One that has our name already yields to `columns`, not `aliases`."""
    chosen = {name: alias for name, alias in aliases.items() if name not in header} | {**columns}
    ours = {_heading(theirs): name for name, theirs in chosen.items()}
    return [ours.get(name, f"{name} (replaced)" if name in columns else name) for name in header]


def _heading(cell: object) -> str:
    """Remove the '#' of numpy.savetxt, and the byte-order mark of a file that was appended."""
    return column_name(re.sub(r"^\ufeff?(# ?(?=\w))?", "", str(cell)))


def read_parquet(path: Path) -> "DataFrame":
    import pandas

    try:
        size = path.stat().st_size
        limits.require(f"{path}, bytes", size, limits.CSV_BYTES, "Use a smaller file.")
        return pandas.read_parquet(path)
    except InputError:
        raise
    except ImportError:
        raise InputError(
            f"{path} needs pyarrow (the extra `parquet`): pip install pyarrow."
        ) from None
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def _frame_sheet(path: Path, frame: "DataFrame") -> Sheet:
    """Lay out a DataFrame as `to_csv` would, with its index first. Rows count from 0."""
    from pandas.api.types import is_scalar

    header, index = [*map(_heading, frame.columns)], frame.index
    levels = ["" if name is None else _heading(name) for name in index.names]
    kept = [k for k, name in enumerate(levels) if name not in header and (name or len(levels) == 1)]
    parts = [*map(index.get_level_values, kept), *(column for _, column in frame.items())]
    header = [*(levels[k] for k in kept), *header]

    def cells(part: Any) -> Any:
        # As objects, so that the spelling of a tuple or a date does not depend on its column.
        plain = part.dtype.kind in "biuf" or part.dtype == "str"
        text = part if plain else part.astype(object).map(_text, na_action="ignore")
        return text.astype(str).fillna("").str.strip().tolist()

    def rows(asked: Sequence[bool]) -> Iterator[Line]:
        texts = (cells(parts[k]) if a else [""] * len(frame) for k, a in enumerate(asked))
        first = header[:1] == [""]  # a row that has only its index is blank
        return ((k, [*row]) for k, row in enumerate(zip(*texts, strict=True)) if any(row[first:]))

    firsts = [next(iter(part), None) for part in parts]
    bulky = [name for name, cell in zip(header, firsts, strict=True) if not is_scalar(cell)]
    return Sheet(path, header, rows, bulky=bulky)


def _text(cell: Any) -> str:
    """Spell an array or a tuple by its values alone, in full, so that equal ones are one label."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if not isinstance(cell, list | tuple):
        return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    parts = [plain_label(_text(part)) for part in cell]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def _text_sheet(
    path: Path, required: Sequence[str], fit: Callable[[list[str]], list[int]]
) -> Sheet:
    """Find the header and the separator together, as those that give the most known names."""
    lines = read_text(path, limits.CSV_BYTES).split("\n")
    candidates = [
        (separator, number, [*map(_heading, cells)])
        for separator in SEPARATORS
        for number, _, cells in _records(lines[:TITLE_LINES], separator)
        if any(map(str.strip, cells))
    ]
    if not candidates:
        raise InputError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    separator, start, header = max(candidates, key=lambda candidate: fit(candidate[2]))
    rows = (  # files that were joined repeat their header
        (number, cells)
        for number, cells in split_rows(path, lines, separator)
        if number > start
        and (header[0] not in cells[0].lower() or [*map(_heading, cells)] != header)
    )
    return Sheet(path, header, lambda _: rows, "line", f", line {start}")


def _unreadable(path: Path, error: Exception) -> InputError:
    reason = str(getattr(error, "strerror", None) or error)
    return InputError(f"cannot read {path}: {reason.removesuffix('.')}.")


def read_text(path: Path, limit: int) -> str:
    """Return the text of a UTF-8 file, gzipped or not, of at most `limit` bytes."""
    try:
        limits.require(f"{path}, bytes", path.stat().st_size, limit, "Use a smaller file.")
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start + 1}). Save it as UTF-8."
        ) from None
    limits.require(f"{path}, unpacked bytes", len(text), limit, "Use a smaller file.")
    return text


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
