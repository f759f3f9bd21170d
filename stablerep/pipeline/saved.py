"""Reading a stage's artifacts back."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pandas import DataFrame
from pydantic import BaseModel

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array
from stablerep.pipeline.spec import Name
from stablerep.pipeline.store import FORMAT_VERSION, digest
from stablerep.problems.settings import validate
from stablerep.readers.files import open_arrays
from stablerep.readers.table_files import read_text


class ProblemFacts(BaseModel):
    name: str
    states: int
    actions: int
    pairs: int
    value_norm: float  # ‖Q‖_Ξ
    notes: tuple[str, ...] = ()
    guessing_error: float | None = None  # the policy error of choosing actions at random


class SweepRun(BaseModel):
    folder: Name
    values: dict[str, Any]
    spec: str = ""  # the run's `Record.settings`, if the release that wrote it kept them


class Record(BaseModel):
    """The contents of STAGE.json or STAGE.sweep.json."""

    format_version: int = FORMAT_VERSION
    spec: dict[str, Any] | None = None
    problem: ProblemFacts | None = None
    versions: dict[str, str] = {}
    runs: list[SweepRun] = []
    files: dict[str, str] = {}  # the SHA-256 of each; the first release recorded none

    def require_intact(self, path: Path) -> None:
        """Refuse a file that is not the one that the run wrote."""
        if path.name in self.files and self.files[path.name] != digest(path, path.suffix):
            raise InputError(
                f"{path} is damaged: it has changed since it was written. Run its stage again, or "
                f"to use it as it is, remove it from `files` in {path.name.split('.')[0]}.json."
            )

    @property
    def settings(self) -> str:
        """The SHA-256 of the spec."""
        return hashlib.sha256(json.dumps(self.spec, sort_keys=True).encode()).hexdigest()

    def text(self) -> str:
        values = {key: value for key, value in self.model_dump().items() if value}
        return json.dumps(values, indent=2, ensure_ascii=False) + "\n"


@dataclass(frozen=True)
class Saved:
    """The artifacts of one run of a stage. If it was not run, this is false, with empty tables."""

    folder: Path
    spec: Any  # of the stage's schema
    tables: Mapping[str, DataFrame]  # by file name, without `.csv`
    record: Record = field(default_factory=Record)
    point: Mapping[str, Any] = field(default_factory=dict)  # the swept values, in a sweep

    def __bool__(self) -> bool:
        return len(self.table) > 0

    @property
    def place(self) -> Path:
        """The folder that the stage was run into, which holds those of a sweep's runs."""
        return self.folder.parent if self.point else self.folder

    @property
    def problem(self) -> ProblemFacts:
        assert self.record.problem, "only a stage that has a problem asks for it"
        return self.record.problem

    @property
    def table(self) -> DataFrame:
        """The main table, STAGE.csv."""
        return next(iter(self.tables.values()))

    def arrays(self, name: str) -> dict[str, Array]:
        """Return the arrays of NAME.npz, or none if it is absent, as in a fresh clone."""
        if not (path := self.folder / f"{name}.npz").exists():
            return {}
        self.record.require_intact(path)
        with open_arrays(path) as stored:
            return {key: array.read() for key, array in stored.items()}


def stamp(runs: Iterable[Saved]) -> bytes:
    """Return the mark that a PNG carries of the runs that it was drawn from."""
    return hashlib.sha256("".join(s.record.text() for s in runs).encode()).hexdigest().encode()


def read_record(path: Path) -> Record:
    text = read_text(path, limits.SPEC_BYTES)
    try:
        record = json.loads(text)
        newer = record["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged. Run its stage again.") from None
    if newer:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this stablerep reads up to "
            f"{FORMAT_VERSION}. Upgrade stablerep."
        )
    return validate(Record, record, f"{path}: ")
