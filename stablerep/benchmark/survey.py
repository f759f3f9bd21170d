"""`survey`: compare methods and learners over many problems, sizes and amounts of data."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pandas import DataFrame
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from stablerep.benchmark import figures
from stablerep.benchmark.entrants import entrants
from stablerep.benchmark.merging import Part, joined, require_compatible
from stablerep.benchmark.runs import INSTANCES, OWN_MODEL, RUNS, draw_instances, run
from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.summary import (
    CELL,
    PAIRS,
    SUMMARY,
    compare,
    require_entrant,
    summarise,
    titles,
)
from stablerep.benchmark.tables import ALL_RUNS, Tables, headings
from stablerep.exceptions import InputError, suggest, whole
from stablerep.pipeline.columns import where
from stablerep.pipeline.gallery import draw_all, noting_glyphs
from stablerep.pipeline.records import record_of
from stablerep.pipeline.runner import Runner
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.stage import Plot, Result, Saved, Stage
from stablerep.pipeline.status import Status
from stablerep.pipeline.store import publish
from stablerep.pipeline.style import house_style
from stablerep.settings import validate

FIGURES = {"survey": figures.survey, "survey-data": figures.survey_data}


def _tell(note: str) -> None:
    tqdm.write(f"Note: {note}", file=sys.stderr)


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """What `survey` found. `runs` has a row for each run, and `summary` one for each cell."""

    spec: SurveySpec
    runs: DataFrame
    instances: DataFrame  # what tells each problem from another of its name
    summary: DataFrame

    @classmethod
    def of(cls, spec: SurveySpec, runs: DataFrame, instances: DataFrame) -> "Survey":
        return cls(spec, runs, instances, summarise(runs, spec.measure, spec.tolerance))

    @classmethod
    def from_saved(cls, saved: Saved) -> "Survey":
        tables = saved.tables
        return cls(saved.spec, saved.table, tables["survey.instances"], tables["survey.summary"])

    @classmethod
    def load(cls, folder: str | PathLike[str], *more: str | PathLike[str]) -> "Survey":
        """Open a saved survey, or merge several. The last one's `measure` sums them up.

        Problems of one name must be the same, and so must any run that two of them have.
        """

        def refuse(name: str) -> None:
            raise InputError(f"two entrants are named {name}, and their runs differ. Rename one.")

        parts = []
        for own in (folder, *more):
            if not (saved := STAGE.load(Path(own))):
                raise InputError(f"{own} holds no survey. It needs survey.json and survey.csv.")
            parts.append(cls.from_saved(saved))
        return reduce(lambda old, new: cls.of(*joined(old.part, new.part, refuse)), parts)

    @property
    def part(self) -> Part:
        return Part(self.spec, self.runs, self.instances)

    def add(
        self,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        quiet: bool = False,
        **keys: Any,
    ) -> "Survey":
        """Return this survey with more `methods` or `learners`, which alone are run.

        Other keywords are those of `survey`, and default to this one's. If an entrant that it has
        already gives other results now, that entrant keeps only its new runs.
        """
        if keys.keys() & set(self.spec.naming):
            keys = dict.fromkeys(self.spec.naming) | keys
        spec = validate(SurveySpec, dict(self.spec) | keys)
        return conduct(spec, _runner(jobs, scheduler, quiet), self)

    def compare(self, baseline: str | None = None, measure: str | None = None) -> DataFrame:
        """Return each cell's share of `wins` over an entrant on the same instances and logs.

        The `baseline` and the `measure` default to the survey's.
        """
        return compare(self.runs, self._spec(baseline=baseline, measure=measure))

    def latex(self, baseline: str | None = None, **keys: Any) -> str:
        """Return the tables of `survey.tex`. `baseline`, `measure` and `labels` replace its own."""
        return self.tables(baseline=baseline, **keys).latex()

    def markdown(self, baseline: str | None = None, **keys: Any) -> str:
        """Return the same tables as Markdown."""
        return self.tables(baseline=baseline, **keys).markdown()

    def tables(self, **keys: Any) -> Tables:
        spec = self._spec(**keys)
        same = spec.measure == self.spec.measure
        summary = self.summary if same else summarise(self.runs, spec.measure, spec.tolerance)
        return Tables(spec, summary, compare(self.runs, spec) if spec.baseline else None)

    def _spec(self, **keys: Any) -> SurveySpec:
        given = {key: value for key, value in keys.items() if value}
        return validate(SurveySpec, dict(self.spec) | given) if given else self.spec

    def plot(self, name: str = "survey", **keys: Any) -> Figure:
        """Return the figure `survey` or `survey-data`.

        Keywords are the keys of `plot`, such as `width`. `d` or `transitions` picks those runs.
        """
        if name not in FIGURES:
            raise InputError(f"there is no figure '{name}'. {suggest(name, FIGURES)}")
        picked = {key: keys.pop(key) or 0 for key in ("d", "transitions") if key in keys}
        cells = where(self.summary.fillna({"transitions": 0}), **picked) if picked else self.summary
        if cells.empty:
            raise InputError(f"the survey has no runs with {picked}.")
        with house_style(validate(PlotSpec, keys)), noting_glyphs(_tell):
            figure = FIGURES[name](self.spec, self.summary.loc[cells.index])
        if figure is None:
            raise InputError(f"{name} needs two values of `d`, or two numbers of `transitions`.")
        return figure

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the tables, the record and the figures, as the command does. Return their paths."""
        with STAGE.claim(Path(folder), self.spec) as earlier:
            return self.write(Path(folder), Path(folder), earlier, _tell)

    def write(
        self, out: Path, folder: Path, earlier: list[Path], tell: Callable[[str], None]
    ) -> list[Path]:
        """Save into a folder that is claimed."""
        files = STAGE.files(folder, self.result(), record_of(None, self.spec))
        publish(files, out, STAGE.name, tell, earlier)
        return [*files, *draw_all([STAGE], folder, PlotSpec(), tell)]

    def result(self) -> Result:
        tables = self.tables()
        frames = {"survey": self.runs, "survey.summary": self.summary}
        frames |= {"survey.instances": self.instances}
        frames |= {} if tables.pairs is None else {"survey.pairs": tables.pairs}
        logs = [name for name, own in headings(self.summary).items() if own != name]
        notes = [f"{name} is judged {OWN_MODEL}" for name in logs]
        return Result("", frames, texts=tables.pages(), notes=notes)

    def failures(self) -> list[str]:
        """Say, for each entrant, how many of its runs failed or are undefined, and why."""
        lost = self.runs[self.runs["status"] != Status.OK]
        return [
            f"{name}: {status} in {len(own):,} runs. "
            f"The first is on {own['problem'].iloc[0]}: {own['note'].iloc[0]}"
            for (name, status), own in lost.groupby([titles(lost), "status"], sort=False)
        ]

    def __repr__(self) -> str:
        return self.tables().brief()


def survey(
    *, jobs: int | None = None, scheduler: str | None = None, quiet: bool = False, **keys: Any
) -> Survey:
    """Compare methods and learners on the same instances and logs. Nothing is written.

    The keywords are the keys of a survey's spec. The main ones are these:

    - `problems`: each name with its keys, a `Problem`, or a family `(rng, **options) -> Problem`.
    - `methods`, `learners`: names, functions, or mappings with `use`, `name` and `params`, in which
      a list is a grid. A method `(problem, d)` returns features (n, d), and a learner `(data, d)`
      yields `(step, features)`. Either gets a NumPy generator if it has a parameter `rng`.
    - `d` and `transitions`: the sizes of the bases and of the logs, where None is the true model.
    - `instances` of each family, and `seeds` on each.
    - `measure` and `tolerance`: a run is solved if it is stable, and has at most that error.
    - `baseline`: the entrant against which the tables count wins.

    It uses `jobs` processes (all cores by default), or the Dask `scheduler`. `quiet` hides notes
    and progress. Bad input raises `InputError`, but a run that fails is a row with that `status`.
    """
    return conduct(validate(SurveySpec, keys), _runner(jobs, scheduler, quiet))


def _runner(jobs: int | None, scheduler: str | None, quiet: bool) -> Runner:
    tell = (lambda note: None) if quiet else cache(_tell)  # each note once
    jobs = None if jobs is None else whole("jobs", jobs)
    return Runner(None, jobs, scheduler, progress=not quiet, tell=tell)


def conduct(spec: SurveySpec, runner: Runner, earlier: Survey | None = None) -> Survey:
    """Run a spec. With an `earlier` survey, keep the rows of its other entrants."""
    listed = entrants(spec)
    planned = DataFrame([own.columns for own in listed])
    if spec.baseline:
        names = [*titles(planned), *(titles(earlier.runs) if earlier else ())]
        require_entrant("baseline", spec.baseline, names)
    with threadpool_limits(1):
        drawn = draw_instances(spec, listed, runner)
        instances = INSTANCES.sorted(INSTANCES.frame(own.row for own in drawn))
        for name, own in instances.drop(columns="instance").groupby("problem"):
            if len(own) > 1 == len(own.drop_duplicates()):
                runner.tell(f"all instances of {name} are one problem. A family draws from `rng`.")
        if earlier:
            require_compatible(earlier.part, Part(spec, planned, instances))
        runs = RUNS.sorted(RUNS.frame(run(spec, listed, drawn, runner)))
    found = Survey.of(spec, runs, instances)
    if not (runs["status"] == Status.OK).any():
        raise InputError("\n".join(found.failures()))
    for note in found.failures():
        runner.tell(note)
    if not earlier:
        return found
    changed = "{} gives other results than before, so it keeps only its new runs.".format
    return Survey.of(*joined(earlier.part, found.part, lambda name: runner.tell(changed(name))))


def _upgrade(spec: dict[str, Any], tables: dict[str, DataFrame]) -> None:
    """Release 0.4.0 had one measure, and only its notes told a run's status."""
    if "measure" in spec:
        return
    spec["measure"], runs = "relative_td_error", tables["survey"]
    notes = runs["note"].fillna("").astype(str)
    undefined = notes.str.match(r"failed: ([\w-]+ (needs|starts from|is Q|predicts)|estimating P)")
    runs["status"] = notes.str.startswith("failed").map({True: "failed", False: "ok"})
    runs["status"] = runs["status"].mask(undefined, "undefined")
    fresh = summarise(runs, spec["measure"], spec.get("tolerance", 0.1)).set_index(CELL)
    fresh["note"] = (fresh["note"].fillna("") + f"; {ALL_RUNS}").str.removeprefix("; ")
    saved = tables["survey.summary"].set_index(CELL).dropna(axis=1, how="all")
    tables["survey.summary"] = fresh.assign(**saved).reset_index()


def _plot(figure: Callable[[SurveySpec, DataFrame], Figure | None]) -> Plot:
    """Return the plot of a figure of the summary."""
    return Plot(lambda saved: figure(saved.spec, saved.tables["survey.summary"]))


def _pages(saved: Saved, labels: Mapping[str, str]) -> dict[str, str]:
    return Survey.from_saved(saved).tables(labels=saved.spec.labels | dict(labels)).pages()


STAGE = Stage(
    "survey",
    SurveySpec,
    lambda _, spec, runner: conduct(spec, runner).result(),
    {
        "survey": RUNS,
        "survey.summary": SUMMARY,
        "survey.pairs": PAIRS,
        "survey.instances": INSTANCES,
    },
    {name: _plot(figure) for name, figure in FIGURES.items()},
    ("survey.md", "survey.tex"),
    _upgrade,
    _pages,
)
