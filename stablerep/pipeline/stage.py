"""What a stage is, how one is run into a folder, and how that folder is read back."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from pandas import DataFrame

from stablerep.exceptions import InputError
from stablerep.files.arrays import open_arrays
from stablerep.linalg.arrays import Array
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.records import ProblemFacts, Record, SweepRun, read_record, record_of
from stablerep.pipeline.runner import Runner
from stablerep.pipeline.spec import ProblemSpec, StageSpec, settings_of
from stablerep.pipeline.specfile import expand
from stablerep.pipeline.store import Writer, as_npz, digest, draft, publish, sole_writer
from stablerep.readers.load import build
from stablerep.settings import validate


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


class Result(NamedTuple):
    """What one run found. Tables and archives go by their file names, without the suffix."""

    summary: str  # a short table, for a person
    tables: Mapping[str, Sequence[Row] | DataFrame]
    archives: Mapping[str, Mapping[str, Array]] = {}
    texts: Mapping[str, str] = {}  # by their whole file names
    notes: Sequence[str] = ()  # for the record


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
    others: tuple[str, ...] = ()  # the files that it may write beside its tables and its record
    # Brings the spec and the tables of an earlier release up to date, in place.
    upgrade: Callable[[dict[str, Any], dict[str, DataFrame]], None] = lambda spec, tables: None
    pages: Callable[[Saved, Mapping[str, str]], Mapping[str, str]] | None = None  # under new labels

    def run(self, spec: StageSpec, out: Path, runner: Runner) -> tuple[str, list[Path]]:
        """Run a spec, once per point if it is a sweep. Return the summary, and what was written."""
        folder, points = out / (spec.folder or ""), expand(spec)
        places = [folder / f"{self.name}-{k + 1}" for k in range(len(points))] if spec.sweep else []
        files: dict[Path, Writer | str] = {}
        summaries, runs = [], []
        with ExitStack() as stack:
            stack.enter_context(runner.forgetting_own_code())
            for place, (point, settings) in zip(places or [folder], points, strict=True):
                problem = None
                if isinstance(settings, ProblemSpec):
                    problem = build(settings.problem, settings.widest)
                if not files:  # only now, so that a bad problem leaves no folder behind
                    earlier = stack.enter_context(self.claim(folder, spec, places))
                title = ", ".join(f"{key}={value}" for key, value in point.items())
                if problem:
                    title = f"{title or problem.name}: {problem.size:,} pairs"
                    title += f", discount {problem.discount}"
                    for note in problem.notes:
                        runner.tell(note)
                result = self.compute(problem, settings, runner)
                files |= self.files(place, result, record := record_of(problem, settings))
                summaries.append(f"{title}\n{result.summary}".lstrip("\n"))
                if point:
                    runs.append(SweepRun(folder=place.name, values=point, spec=record.settings))
            if spec.sweep:
                files[folder / f"{self.name}.sweep.json"] = Record(runs=runs).text()
            publish(files, out, self.name, runner.tell, earlier)
        return "\n\n".join(summaries), [folder] if spec.sweep else list(files)

    @contextmanager
    def claim(
        self, folder: Path, spec: StageSpec, swept: Sequence[Path] = ()
    ) -> Iterator[list[Path]]:
        """Lock a folder, and yield the earlier results that a run replaces, each record last.

        Refuse to write over a file that the spec reads, or that no record of this stage lists.
        """
        names = [*(f"{name}.csv" for name in self.tables), *self.others, f"{self.name}.json"]
        index, earlier = folder / f"{self.name}.sweep.json", []
        with sole_writer(folder, self.name):
            runs = read_record(index).runs if swept and index.exists() else []
            places = dict.fromkeys([*(swept or [folder]), *(folder / run.folder for run in runs)])
            for place in (own for own in places if (own / names[-1]).exists()):
                record = read_record(place / names[-1])
                listed = [*record.files, names[-1]] if record.files else names
                earlier += [place / n for n in names if n in listed and (place / n).exists()]
            named = (Path(own) for _, own in settings_of(spec, True) if isinstance(own, str))
            inputs = {path.resolve() for path in named if path.suffix}
            for path in (place / name for place in places for name in names):
                if path.exists() and (path.resolve() in inputs or path not in earlier):
                    fault = "an input" if path.resolve() in inputs else f"no result of {self.name}"
                    raise InputError(
                        f"{path} is {fault}, and would be lost. Move it, or use another folder."
                    )
            yield earlier + [index] * bool(runs)

    def files(self, place: Path, result: Result, record: Record) -> dict[Path, Writer | str]:
        """Return what to write for one run."""
        files: dict[Path, Writer | str] = {}
        for name, rows in result.tables.items():
            files[place / f"{name}.csv"] = self.tables[name].csv(rows)
        files |= {place / f"{name}.npz": as_npz(arrays) for name, arrays in result.archives.items()}
        files |= {place / name: text for name, text in result.texts.items()}

        def write_record(stream: IO[bytes]) -> None:  # called last, so it can hash the others
            record.notes = list(result.notes)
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
        self.upgrade(keys := dict(record.spec), tables)
        return Saved(folder, validate(self.spec, keys, f"{path}: spec."), tables, record)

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
