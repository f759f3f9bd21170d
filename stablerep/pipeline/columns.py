"""The columns of a stage's table: its rows as a DataFrame, as CSV, and back."""

from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from pandas import DataFrame

from stablerep.exceptions import InputError

Row: TypeAlias = dict[str, Any]


class Columns(NamedTuple):
    """A table's columns. Each field is a list of names, separated by spaces."""

    names: str  # in the order of the file
    keys: str  # together, these identify a row
    text: str  # these hold text; the others hold numbers, with NaN for an empty cell

    def frame(self, rows: Iterable[Row] | DataFrame) -> DataFrame:
        """Return rows just as they are when saved and read again."""
        return self._parse(StringIO(self.csv(rows)))

    def csv(self, rows: Iterable[Row] | DataFrame) -> str:
        """Format rows as CSV, with ten significant digits and an empty cell for a missing value."""
        records = rows.to_dict("records") if isinstance(rows, DataFrame) else rows
        names = self.names.split()
        cells = [[_cell(row.get(name)) for name in names] for row in records]
        return str(DataFrame(cells, None, names, object).to_csv(index=False, lineterminator="\n"))

    def read(self, path: Path) -> DataFrame:
        try:
            rows = self._parse(path)
        except ValueError as error:
            raise InputError(f"{path} is damaged: {str(error).strip()}") from None
        if len(again := rows.index[rows.duplicated(self.keys.split())]):
            raise InputError(f"{path}, line {again[0] + 2} repeats an observation. Remove it.")
        return self.sorted(rows)

    def sorted(self, rows: DataFrame) -> DataFrame:
        """Return the rows in the order of their keys. The first key keeps the order that it has."""
        first, *others = self.keys.split()
        placed = rows.assign(place=rows[first].factorize()[0])
        return placed.sort_values(["place", *others], ignore_index=True).drop(columns="place")

    def _parse(self, source: Path | StringIO) -> DataFrame:
        """A column that an earlier release did not write is empty."""
        text = [name for name in self.names.split() if name in self.text.split()]
        kinds = dict.fromkeys(text, str)
        rows = pd.read_csv(source, dtype=kinds, keep_default_na=False, na_values=[""])
        if missing := [key for key in self.keys.split() if key not in rows]:
            raise ValueError(f"it has no column {missing[0]}.")
        absent = dict.fromkeys({*text} - {*rows}, object)
        rows = rows.reindex(columns=self.names.split()).astype(absent)
        return rows.assign(**{n: pd.to_numeric(rows[n]) for n in rows if n not in text})


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}" if value == value else None
    return value


def where(rows: DataFrame, **equal: Any) -> DataFrame:
    return rows[np.all([rows[column] == value for column, value in equal.items()], axis=0)]


def count(rows: DataFrame, **equal: Any) -> int:
    return len(where(rows, **equal))
