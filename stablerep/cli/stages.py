"""The commands of the pipeline."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from stablerep.cli import options as o
from stablerep.faults import InputError


def _compute(
    stage: str,
    own_flags: dict[str, Any],
    spec: Path | None,
    problem: str | None,
    method: list[str] | None,
    assignments: list[str] | None,
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    quiet: bool,
) -> None:
    o.use_one_blas_thread()
    from stablerep.stages.pipeline import Context, run_stage
    from stablerep.stages.runner import Runner
    from stablerep.stages.spec import SCHEMAS
    from stablerep.stages.specfile import read_spec

    flags = own_flags | {"problem.source": problem, "methods": method or None}
    settings = read_spec(SCHEMAS[stage], spec, assignments or [], flags)
    if any(place.exists() and not place.is_dir() for place in (out, *out.parents)):
        raise InputError(f"--out {out}: a file is in the way. Name a folder.")
    runner = Runner(out / ".cache", jobs, scheduler, force, not quiet, o.teller(quiet))
    compute = import_module(f"stablerep.stages.{stage}").compute
    summary, paths = run_stage(stage, compute, settings, out, Context(runner, strict=bool(method)))
    typer.echo(summary)
    o.echo_written(paths)


def _up_to_d_max(stage: str, purpose: str) -> Callable[..., None]:
    def command(
        spec: o.Spec = None,
        d_max: o.DMax = None,
        problem: o.Source = None,
        method: o.Methods = None,
        assignments: o.Assignments = None,
        out: o.Out = o.OUTPUTS,
        jobs: o.Jobs = None,
        scheduler: o.Scheduler = None,
        force: o.Force = False,
        quiet: o.Quiet = False,
    ) -> None:
        shared = spec, problem, method, assignments, out, jobs, scheduler, force, quiet
        _compute(stage, {"d_max": d_max}, *shared)

    command.__name__, command.__doc__ = stage, purpose
    return command


def _over_seeds(stage: str, purpose: str) -> Callable[..., None]:
    def command(
        spec: o.Spec = None,
        seeds: o.Seeds = None,
        problem: o.Source = None,
        method: o.Methods = None,
        assignments: o.Assignments = None,
        out: o.Out = o.OUTPUTS,
        jobs: o.Jobs = None,
        scheduler: o.Scheduler = None,
        force: o.Force = False,
        quiet: o.Quiet = False,
    ) -> None:
        shared = spec, problem, method, assignments, out, jobs, scheduler, force, quiet
        _compute(stage, {"seeds": seeds}, *shared)

    command.__name__, command.__doc__ = stage, purpose
    return command


exact = _up_to_d_max("exact", "Stability and error for each method and each d.")
samples = _over_seeds("samples", "Subspace error when P is estimated from samples.")
sgd = _over_seeds("sgd", "Learn features by gradient descent.")
td = _up_to_d_max("td", "Run TD(0) on the features, to test each verdict.")


def plot(
    spec: o.Spec = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    quiet: o.Quiet = False,
) -> None:
    """Draw the figures from saved artifacts."""
    from stablerep.figures.gallery import draw_all
    from stablerep.stages.spec import PlotSpec
    from stablerep.stages.specfile import read_spec

    settings = read_spec(PlotSpec, spec, assignments or [], {})
    drawn = draw_all(out, settings, o.teller(quiet))
    typer.echo(
        f"Wrote {', '.join(drawn)} to {out / 'figures'}, as {' and '.join(settings.formats)}"
    )


def report(out: o.Out = o.OUTPUTS, quiet: o.Quiet = False) -> None:
    """Judge the paper's claims from saved artifacts."""
    from stablerep.stages.report import write_report

    summary, path = write_report(out, o.teller(quiet))
    typer.echo(summary)
    o.echo_written([path])
