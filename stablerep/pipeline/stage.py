"""What a stage is, how one is run into a folder, and how that folder is read back."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from pandas import DataFrame
from pydantic import BaseModel

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.files.arrays import open_arrays
from stablerep.files.table_files import read_text
from stablerep.linalg.arrays import Array
from stablerep.linalg.geometry import norm
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.runner import Runner
from stablerep.pipeline.spec import Name, ProblemSpec, StageSpec
from stablerep.pipeline.specfile import expand
from stablerep.pipeline.store import (
    FORMAT_VERSION,
    Writer,
    as_npz,
    digest,
    draft,
    environment,
    save,
    sole_writer,
)
from stablerep.problems.problem import Problem
from stablerep.readers.load import build
from stablerep.settings import validate
from stablerep.stability.analysis.accuracy import Ranking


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
    """The artifacts of one run of a stage."""

    folder: Path
    spec: Any  # of the stage's schema
    tables: Mapping[str, DataFrame]  # by file name, without `.csv`
    record: Record
    point: Mapping[str, Any] = field(default_factory=dict)  # the swept values, in a sweep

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


class Result(NamedTuple):
    """What one run found. Tables and archives go by their file names, without the suffix."""

    summary: str  # a short table, for a person
    tables: Mapping[str, Sequence[Row]]
    archives: Mapping[str, Mapping[str, Array]] = {}
    texts: Mapping[str, str] = {}  # by their whole file names


class Plot(NamedTuple):
    draw: Callable[[Any], Any]  # from a run, or a sweep's runs, to a figure or None
    spec: str = ""  # the shipped spec of its run, whose folder has that name; "" for `--out`
    swept: bool = False


@dataclass(frozen=True)
class Stage:
    name: str
    spec: type[StageSpec]
    compute: Callable[[Any, Any, Runner], Result]  # from the problem (or None) and the spec
    tables: Mapping[str, Columns]  # the one named after the stage comes first
    plots: Mapping[str, Plot] = field(default_factory=dict)

    def run(self, spec: StageSpec, out: Path, runner: Runner) -> tuple[str, list[Path]]:
        """Run a spec, once per point if it is a sweep. Return the summary, and what was written."""
        folder, points = out / (spec.folder or ""), expand(spec)
        files: dict[Path, Writer | str] = {}
        summaries, runs = [], []
        with ExitStack() as stack:
            stack.enter_context(runner.forgetting_own_code())
            for number, (point, settings) in enumerate(points, 1):
                problem = build(settings.problem) if isinstance(settings, ProblemSpec) else None
                if number == 1:  # only now, so that a bad problem leaves no folder behind
                    stack.enter_context(sole_writer(folder, self.name))
                title = ", ".join(f"{key}={value}" for key, value in point.items())
                if problem:
                    title = f"{title or problem.name}: {problem.size:,} pairs"
                    title += f", discount {problem.discount}"
                    for note in problem.notes:
                        runner.tell(note)
                result = self.compute(problem, settings, runner)
                place = folder / (f"{self.name}-{number}" if point else "")
                files |= self._files(place, result, record := _record(problem, settings))
                summaries.append(f"{title}\n{result.summary}".lstrip("\n"))
                if point:
                    runs.append(SweepRun(folder=place.name, values=point, spec=record.settings))
            if spec.sweep:
                files[folder / f"{self.name}.sweep.json"] = Record(runs=runs).text()
            save(files)
        return "\n\n".join(summaries), [folder] if spec.sweep else list(files)

    def _files(self, place: Path, result: Result, record: Record) -> dict[Path, Writer | str]:
        files: dict[Path, Writer | str] = {}
        for name, rows in result.tables.items():
            files[place / f"{name}.csv"] = self.tables[name].csv(rows)
        files |= {place / f"{name}.npz": as_npz(arrays) for name, arrays in result.archives.items()}
        files |= {place / name: text for name, text in result.texts.items()}

        def write_record(stream: IO[bytes]) -> None:  # called last, so it can hash the others
            record.files = {path.name: digest(draft(path), path.suffix) for path in files}
            stream.write(record.text().encode())

        return files | {place / f"{self.name}.json": write_record}

    def load(self, folder: Path) -> Saved | None:
        """Return what a run left in a folder, if any. A table that it did not write is empty."""
        path, main = folder / f"{self.name}.json", folder / f"{self.name}.csv"
        if not (path.exists() and main.exists()):
            return None
        record, tables = read_record(path), {name: c.frame([]) for name, c in self.tables.items()}
        if record.spec is None or (record.problem is None and issubclass(self.spec, ProblemSpec)):
            raise InputError(f"{path} is damaged. Run `stablerep {self.name}` again.")
        for name, columns in self.tables.items():
            if (file := folder / f"{name}.csv").exists():
                record.require_intact(file)
                tables[name] = columns.read(file)
        if not len(tables[self.name]):
            raise InputError(f"{main} has no rows. Run `stablerep {self.name}` again.")
        # Validation fills in the default of any key that an older release did not record.
        spec = validate(self.spec, record.spec, f"{path}: spec.")
        return Saved(folder, spec, tables, record)

    def load_sweep(self, folder: Path) -> list[Saved]:
        index = folder / f"{self.name}.sweep.json"
        loaded = []
        for run in read_record(index).runs if index.exists() else []:
            saved = self.load(place := folder / run.folder)
            if not saved or run.spec not in ("", saved.record.settings):
                fault = "holds a run that is not of this sweep" if saved else "is missing"
                raise InputError(f"{place} {fault}. Run the sweep again, or remove {index}.")
            loaded.append(replace(saved, point=run.values))
        return loaded


def _record(problem: Problem | None, spec: StageSpec) -> Record:
    resolved = spec.model_dump(mode="json")
    if problem is None:
        return Record(spec=resolved, versions=environment())
    resolved["problem"]["discount"] = problem.discount
    data = resolved["problem"]["data"]
    data["horizon"] = data["horizon"] or problem.horizon
    facts = ProblemFacts(
        name=problem.name,
        states=len(problem.states),
        actions=len(problem.actions),
        pairs=problem.size,
        value_norm=norm(problem.xi, problem.values),
        notes=problem.notes,
        guessing_error=Ranking.of(problem).error(np.zeros(problem.policy.shape)),
    )
    return Record(spec=resolved, problem=facts, versions=environment())
