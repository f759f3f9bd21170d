"""The columns of a stage's table: its rows as a DataFrame, as CSV, and back."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pandas import DataFrame

from stablerep.exceptions import InputError
from stablerep.files.schema import Schema
from stablerep.files.tables import open_table

Row: TypeAlias = dict[str, Any]


class Columns(NamedTuple):
    """A table's columns. Each field is a list of names, separated by spaces."""

    names: str  # in the order of the file
    keys: str  # together, these identify a row
    text: str  # these hold text; the others hold numbers, with NaN for an empty cell

    def frame(self, rows: Iterable[Row]) -> DataFrame:
        kinds = {n: object if n in self.text.split() else float for n in self.names.split()}
        return DataFrame(list(rows), columns=list(kinds)).astype(kinds)

    def csv(self, rows: Iterable[Row]) -> str:
        """Format rows as CSV, with ten significant digits and an empty cell for a missing value."""
        cells = [[_cell(row.get(name)) for name in self.names.split()] for row in rows]
        table = DataFrame(cells, columns=self.names.split(), dtype=object)
        return str(table.to_csv(index=False, lineterminator="\n"))

    def read(self, path: Path) -> DataFrame:
        """Return the rows in the order of their keys. The first key keeps the file's order."""
        schema, keys, text = Schema(self.names.split()), self.keys.split(), self.text.split()
        file = open_table(path, schema, text)
        schema.vet(path, "column", file.cells, lambda name: False)
        cells = {
            n: file.text(n).each() if n in text else file.numbers(n, gaps=True)
            for n in schema.required
        }
        rows = DataFrame(cells, index=file.lines)
        if len(again := rows.index[rows.duplicated(keys)]):
            raise InputError(f"{path}, line {again[0]} repeats an earlier observation. Remove it.")
        rows["place"] = rows[keys[0]].factorize()[0]
        return rows.sort_values(["place", *keys[1:]], ignore_index=True).drop(columns="place")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else None
    return value


def where(rows: DataFrame, **equal: Any) -> DataFrame:
    return rows[np.all([rows[column] == value for column, value in equal.items()], axis=0)]


def count(rows: DataFrame, **equal: Any) -> int:
    return len(where(rows, **equal))
