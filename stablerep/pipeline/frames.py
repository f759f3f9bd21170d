"""A stage's tables, as NumPy structured arrays: `rows["margin"]` is a column, `rows[0]` a row."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stablerep.arrays import Array, Vector
from stablerep.exceptions import InputError
from stablerep.tables import read_table

Row: TypeAlias = dict[str, Any]
Frame: TypeAlias = Array


class Columns(NamedTuple):
    """The columns of a table. Each field holds names with spaces between."""

    names: str  # in the order of the file
    keys: str  # these name a row
    text: str  # the others hold numbers, and NaN where there is none

    def frame(self, rows: Iterable[Row]) -> Frame:
        kinds = [(n, object if n in self.text.split() else float) for n in self.names.split()]
        return np.array([tuple(row.get(name) for name, _ in kinds) for row in rows], kinds)

    def csv(self, rows: Iterable[Row]) -> str:
        """A value that does not exist is an empty cell. Numbers get ten significant digits."""
        text, names = io.StringIO(), self.names.split()
        cells = ([_cell(row.get(name)) for name in names] for row in rows)
        csv.writer(text, lineterminator="\n").writerows([names, *cells])
        return text.getvalue()

    def read(self, path: Path) -> Frame:
        """Return the rows in the order of their keys. The first key keeps the file's order."""
        file = read_table(path, self.names.split(), allow_empty=True)
        rows = self.frame({} for _ in file.lines)
        for name, cells in file.columns.items():
            rows[name] = cells if name in self.text.split() else file.numbers(name, gaps=True)
        keys = rows[self.keys.split()].tolist()
        places = {first: k for k, first in enumerate(dict.fromkeys(key[0] for key in keys))}
        order = sorted(range(len(keys)), key=lambda k: (places[keys[k][0]], keys[k]))
        if again := [file.lines[k] for j, k in itertools.pairwise(order) if keys[j] == keys[k]]:
            raise InputError(f"{path}, line {again[0]} repeats an earlier observation. Remove it.")
        return rows[order]


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else None
    return value


def where(rows: Frame, **equal: Any) -> Frame:
    return rows[np.all([rows[column] == value for column, value in equal.items()], axis=0)]


def count(rows: Frame, **equal: Any) -> int:
    return len(where(rows, **equal))


def groups(rows: Frame, column: str) -> dict[Any, Frame]:
    """Return the rows for each value of a column, in the order in which the values first occur."""
    return {value: rows[rows[column] == value] for value in dict.fromkeys(rows[column].tolist())}


def median(values: Vector) -> float:
    """Return the median of the values that exist, or NaN."""
    return math.nan if np.isnan(values).all() else float(np.nanmedian(values))


def quantiles(rows: Frame, column: str, by: str, shares: Sequence[float]) -> tuple[Vector, Array]:
    """Return the sorted values of `by`, and a row of `column`'s quantiles for each share."""
    rows = rows[~np.isnan(rows[column])]
    places = np.unique(rows[by])
    values = [np.quantile(rows[column][rows[by] == place], shares) for place in places]
    return places, np.reshape(values, (len(places), len(shares))).T
