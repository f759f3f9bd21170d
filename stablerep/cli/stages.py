"""The commands that run the experiments, and `plot` and `report`, which read their results."""

from collections.abc import Callable
from inspect import signature
from typing import Annotated

import typer
from typer import Option

from stablerep.cli import options as o
from stablerep.cli.table import STAGES

# The flags that a stage may have, and the spec key that each sets.
KEYS = {"d_max": "d_max", "seeds": "seeds", "problem": "problem.source", "method": "methods"}
KEYS |= {"algorithm": "algorithm", "trace": "trace", "step_ratio": "step_ratio"}
DMax = Annotated[int | None, Option("--d-max", metavar="N", help="The largest d (default 40).")]
Seeds = Annotated[int | None, Option("--seeds", metavar="N", help="The number of seeds to run.")]


def stage_command(name: str) -> Callable[..., None]:
    """Return the command that runs a stage, with only the flags that apply to it."""
    load, own = STAGES[name]

    def command(
        spec: o.Spec = None,
        d_max: DMax = None,
        seeds: Seeds = None,
        problem: o.Source = None,
        method: o.Methods = None,
        algorithm: o.Algorithm = None,
        trace: o.Trace = None,
        step_ratio: o.StepRatio = None,
        assignments: o.Assignments = None,
        out: o.Out = o.OUTPUTS,
        jobs: o.Jobs = None,
        scheduler: o.Scheduler = None,
        force: o.Force = False,
        quiet: o.Quiet = False,
    ) -> None:
        o.use_one_blas_thread()
        from stablerep.pipeline.runner import Runner
        from stablerep.pipeline.specfile import read_spec

        given = d_max, seeds, problem, method or None, algorithm, trace, step_ratio
        flags = dict(zip(KEYS.values(), given, strict=True))
        settings = read_spec((stage := load()).spec, spec, assignments or [], flags)
        tell = o.teller(quiet)
        runner = Runner(out / ".cache", jobs, scheduler, force, bool(method), not quiet, tell)
        summary, paths = stage.run(settings, out, runner)
        typer.echo(summary)
        o.echo_written(paths)

    whole = signature(command)
    kept = [p for flag, p in whole.parameters.items() if flag not in KEYS or flag in own.split()]
    vars(command)["__signature__"] = whole.replace(parameters=kept)
    command.__doc__ = load.__doc__
    return command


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
    drawn = draw_all([load() for load, _ in STAGES.values()], out, settings, o.teller(quiet))
    formats = " and ".join(settings.formats)
    typer.echo(f"Wrote {', '.join(drawn)} to {out / 'figures'}, as {formats}")


def report(out: o.Out = o.OUTPUTS, quiet: o.Quiet = False) -> None:
    """Judge the paper's claims from the saved results."""
    from stablerep.pipeline.report import write_report

    typer.echo(write_report([load() for load, _ in STAGES.values()], out, o.teller(quiet)))
    o.echo_written([out / "report.md"])
