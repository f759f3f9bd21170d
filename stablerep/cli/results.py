"""The commands that draw and judge saved results, and those that run many stages in turn."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from stablerep.cli import options as o
from stablerep.cli import stages

if TYPE_CHECKING:
    from stablerep.pipeline.stage import Stage

# Each run is a stage and a shipped spec.
FIGURES = ["exact exact", "samples figure3", "sgd figure4"]
READINGS = [
    "exact full",
    "exact sensitivity",
    "exact full-sensitivity",
    "sgd biases",
    "sgd penalty",
    "td td",
    "td baird",
    "td td-sensitivity",
]
STUDIES = ["control control", "td algorithms", "td traces", "sgd recipes", "exact rooms"]
LONG_STUDIES = ["survey survey", "survey harder", "survey off-policy", "sgd ablation", "sgd wider"]
SHORT_SURVEY = ["survey survey-part"]

Judge = Annotated[
    bool, Option("--report", help="Also run every reading of the paper, and judge its claims.")
]
Part = Annotated[bool, Option("--part", help="Leave out the longest runs, as CI does.")]


def reproduce(
    judge: Judge = False,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Draw Figures 1 to 4 from scratch, in a few minutes. If interrupted, it resumes."""
    _run_all(FIGURES + READINGS if judge else FIGURES, out, jobs, scheduler, force, quiet)
    if judge:
        report(out, quiet)


def studies(
    part: Part = False,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Run every study that needs no extra, and sum them up in studies.md."""
    from stablerep.studies.report import write_studies

    _run_all(STUDIES + (SHORT_SURVEY if part else LONG_STUDIES), out, jobs, scheduler, force, quiet)
    o.echo_written(write_studies(all_stages(), out, o.teller(quiet)))


def plot(
    spec: o.Spec = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    quiet: o.Quiet = False,
) -> None:
    """Draw the figures from the saved results."""
    from stablerep.pipeline.gallery import draw_all
    from stablerep.pipeline.spec import PlotSpec
    from stablerep.pipeline.specfile import read_spec

    settings = read_spec(PlotSpec, spec, assignments or [], {})
    drawn = draw_all(all_stages().values(), out, settings, _hinter(out, quiet))
    formats = " and ".join(dict.fromkeys(path.suffix[1:] for path in drawn))
    names = ", ".join(dict.fromkeys(path.stem for path in drawn))
    typer.echo(f"Wrote {names} to {out / 'figures'}, as {formats}")


def report(out: o.Out = o.OUTPUTS, quiet: o.Quiet = False) -> None:
    """Judge the paper's claims from the saved results, and sum up any studies."""
    from stablerep.paper.report import write_report
    from stablerep.studies.report import write_studies

    typer.echo(write_report(out, _hinter(out, quiet)))
    o.echo_written(
        [out / "report.md", out / "report.csv", *write_studies(all_stages(), out, o.teller(quiet))]
    )


def all_stages() -> dict[str, "Stage"]:
    from stablerep.benchmark import survey
    from stablerep.paper import exact, samples, sgd, td
    from stablerep.studies import control, guard
    from stablerep.studies.report import PLOTS

    found = (module.STAGE for module in (exact, samples, sgd, td, survey, control, guard))
    return {own.name: replace(own, plots={**own.plots, **PLOTS.get(own.name, {})}) for own in found}


def _hinter(out: Path, quiet: bool) -> Callable[[str], None]:
    """Return a printer of notes, whose commands write to this folder."""
    tell, flag = o.teller(quiet), "" if out == o.OUTPUTS else f" --out {shlex.quote(str(out))}"
    return lambda note: tell(re.sub(r"`stablerep [^`]*", lambda found: found[0] + flag, note))


def _run_all(
    runs: Iterable[str],
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    quiet: bool,
) -> None:
    """Run each stage on its shipped spec, and draw the figures."""
    from stablerep.pipeline.specfile import SHIPPED

    for stage, spec in map(str.split, runs):
        typer.echo(f"$ stablerep {stage} {spec}")
        path = SHIPPED / f"{spec}.yaml"
        if stage == "survey":
            stages.survey(path, out=out, jobs=jobs, scheduler=scheduler, force=force, quiet=quiet)
        else:
            stages.run(all_stages()[stage], path, {}, [], out, jobs, scheduler, force, quiet)
        typer.echo()
    plot(out=out, quiet=True)
