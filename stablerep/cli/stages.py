"""The commands of the pipeline."""

from collections.abc import Callable
from importlib import import_module
from typing import Annotated

import typer

from stablerep.cli import options as o
from stablerep.exceptions import InputError

# Each stage has one flag of its own, for the spec key that sets how much it computes.
EXTENTS = {
    "d_max": typer.Option("--d-max", metavar="N", help="The most features (default 40)."),
    "seeds": typer.Option("--seeds", metavar="N", help="How many seeds."),
}


def _command(stage: str, extent_key: str, purpose: str) -> Callable[..., None]:
    def command(
        spec: o.Spec = None,
        extent: Annotated[int | None, EXTENTS[extent_key]] = None,
        problem: o.Source = None,
        method: o.Methods = None,
        assignments: o.Assignments = None,
        out: o.Out = o.OUTPUTS,
        jobs: o.Jobs = None,
        scheduler: o.Scheduler = None,
        force: o.Force = False,
        quiet: o.Quiet = False,
    ) -> None:
        o.use_one_blas_thread()
        from stablerep.pipeline.runner import Runner
        from stablerep.pipeline.spec import SCHEMAS
        from stablerep.pipeline.specfile import read_spec
        from stablerep.pipeline.stage import Context, run_stage

        flags = {extent_key: extent, "problem.source": problem, "methods": method or None}
        settings = read_spec(SCHEMAS[stage], spec, assignments or [], flags)
        if any(place.exists() and not place.is_dir() for place in (out, *out.parents)):
            raise InputError(f"--out {out}: a file is in the way. Name a folder.")
        runner = Runner(out / ".cache", jobs, scheduler, force, not quiet, o.teller(quiet))
        compute = import_module(f"stablerep.experiments.{stage}").compute
        context = Context(runner, strict=bool(method))
        summary, paths = run_stage(stage, compute, settings, out, context)
        typer.echo(summary)
        o.echo_written(paths)

    command.__name__, command.__doc__ = stage, purpose
    return command


exact = _command("exact", "d_max", "Stability and error for each method and each d.")
samples = _command("samples", "seeds", "Subspace error when P is estimated from samples.")
sgd = _command("sgd", "seeds", "Learn features by gradient descent.")
td = _command("td", "d_max", "Run TD(0) on the features, to test each verdict.")


def plot(
    spec: o.Spec = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    quiet: o.Quiet = False,
) -> None:
    """Draw the figures from saved artifacts."""
    from stablerep.experiments.figures.gallery import draw_all
    from stablerep.pipeline.spec import PlotSpec
    from stablerep.pipeline.specfile import read_spec

    settings = read_spec(PlotSpec, spec, assignments or [], {})
    drawn = draw_all(out, settings, o.teller(quiet))
    typer.echo(
        f"Wrote {', '.join(drawn)} to {out / 'figures'}, as {' and '.join(settings.formats)}"
    )


def report(out: o.Out = o.OUTPUTS, quiet: o.Quiet = False) -> None:
    """Judge the paper's claims from saved artifacts."""
    from stablerep.experiments.report import write_report

    summary, path = write_report(out, o.teller(quiet))
    typer.echo(summary)
    o.echo_written([path])
