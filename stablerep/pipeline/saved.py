"""Reading a stage's artifacts back."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from stablerep import limits
from stablerep.arrays import Array, Vector
from stablerep.exceptions import InputError
from stablerep.pipeline.spec import SCHEMAS, Name
from stablerep.pipeline.store import FORMAT_VERSION, Row
from stablerep.problems.settings import validate
from stablerep.readers.files import open_arrays
from stablerep.tables import read_table, read_text

# The columns of each table, in order.
COLUMNS = {
    "exact": "method d rank verdict margin policy_error projection_error td_error invariance_error "
    "note relative_td_error",
    "exact.raw": "method d policy_error projection_error td_error invariance_error",
    "samples": "method transitions d seed rank subspace_error note",
    "sgd": "method seed step loss verdict margin whitened_verdict whitened_margin policy_error "
    "projection_error td_error invariance_error relative_td_error rank note",
    "sgd.reference": "method basis seed rank whitened_verdict whitened_margin policy_error "
    "projection_error td_error invariance_error relative_td_error",
    "td": "method d verdict update step_size outcome rank margin relative_td_error batch updates "
    "distance",
}
KEYS = ("method", "basis", "update", "transitions", "seed", "d", "step")  # these name a row
TEXT = {"method", "basis", "verdict", "whitened_verdict", "update", "outcome", "note"}


def columns(table: str) -> list[str]:
    return COLUMNS[table].split()


@dataclass(frozen=True)
class Rows:
    """The rows of a table. An empty number is NaN."""

    rows: list[Row]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        return np.array([row[column] for row in self.rows])

    def where(self, **equal: Any) -> "Rows":
        return Rows([row for row in self.rows if all(row[k] == v for k, v in equal.items())])

    def within(self, column: str, low: float, high: float) -> "Rows":
        return Rows([row for row in self.rows if low <= row[column] <= high])

    def distinct(self, column: str) -> list[Any]:
        return list(dict.fromkeys(row[column] for row in self.rows))

    def quantiles(self, column: str, by: str, shares: Iterable[float]) -> tuple[Vector, Array]:
        """Return the sorted values of `by`, and a row of `column`'s quantiles for each share."""
        groups: dict[float, list[float]] = {}
        for row in self.rows:
            if not math.isnan(row[column]):
                groups.setdefault(row[by], []).append(row[column])
        places, levels = sorted(groups), list(shares)
        values = np.array([np.quantile(groups[place], levels) for place in places])
        return np.array(places), values.reshape(len(places), len(levels)).T

    def median(self, column: str) -> float:
        """Return the median of the values that exist, or NaN."""
        values = [row[column] for row in self.rows if not math.isnan(row[column])]
        return float(np.median(values)) if values else math.nan


class ProblemFacts(BaseModel):
    name: str
    states: int
    actions: int
    pairs: int
    value_norm: float


class SweepRun(BaseModel):
    folder: Name
    values: dict[str, Any]


class Record(BaseModel):
    """STAGE.json, or STAGE.sweep.json."""

    spec: dict[str, Any] | None = None
    problem: ProblemFacts | None = None
    runs: list[SweepRun] = Field(default_factory=list)


@dataclass(frozen=True)
class Saved:
    """One run of a stage."""

    folder: Path
    stage: str
    spec: dict[str, Any]
    problem: dict[str, Any]
    table: Rows  # STAGE.csv, with each method's rows in order

    def side_table(self, name: str) -> Rows:
        path = self.folder / f"{self.stage}.{name}.csv"
        return _rows(path, f"{self.stage}.{name}") if path.exists() else Rows([])

    def arrays(self, file: str) -> dict[str, Array] | None:
        if not (self.folder / file).exists():
            return None
        with open_arrays(self.folder / file) as stored:
            return {name: array.read() for name, array in stored.items()}


def load(folder: Path, stage: str) -> Saved | None:
    """Return a stage's artifacts, or None if it has not been run into this folder."""
    record, table = folder / f"{stage}.json", folder / f"{stage}.csv"
    if not (record.exists() and table.exists()):
        return None
    facts, rows = _record(record), _rows(table, stage)
    if facts.spec is None or facts.problem is None:
        raise InputError(f"{record} is damaged. Run `stablerep {stage}` again.")
    if not len(rows):
        raise InputError(f"{table} has no rows. Run `stablerep {stage}` again.")
    # Through the schema, so that a key that an older release lacked gets its default.
    spec = validate(SCHEMAS[stage], facts.spec, f"{record}: spec.").model_dump()
    return Saved(folder, stage, spec, facts.problem.model_dump(), rows)


def load_sweep(folder: Path, stage: str) -> list[tuple[dict[str, Any], Saved]]:
    """Return the swept values and the artifacts of each run of a sweep."""
    index = folder / f"{stage}.sweep.json"
    runs = _record(index).runs if index.exists() else []
    return [(run.values, saved) for run in runs if (saved := load(folder / run.folder, stage))]


def _record(path: Path) -> Record:
    try:
        record = json.loads(read_text(path, limits.SPEC_BYTES))
    except json.JSONDecodeError:
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{path} is damaged. Run its stage again.")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this stablerep reads up to "
            f"{FORMAT_VERSION}. Upgrade stablerep."
        )
    return validate(Record, record, f"{path}: ")


def _rows(path: Path, name: str) -> Rows:
    table = read_table(path, columns(name), allow_empty=True)
    values = {
        column: cells if column in TEXT else table.numbers(column, gaps=True).tolist()
        for column, cells in table.columns.items()
    }
    rows: dict[tuple[Any, ...], Row] = {}
    for line, cells in zip(table.lines, zip(*values.values(), strict=True), strict=True):
        row = dict(zip(values, cells, strict=True))
        if rows.setdefault(tuple(row[key] for key in KEYS if key in row), row) is not row:
            raise InputError(f"{path}, line {line} repeats an earlier observation. Remove it.")
    methods = {method: place for place, method in enumerate(dict.fromkeys(values["method"]))}
    return Rows([rows[key] for key in sorted(rows, key=lambda key: (methods[key[0]], key))])
