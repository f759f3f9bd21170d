"""The command line. Commands import their work when they run, so that --help is instant."""

import signal
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Annotated

import typer

from stablerep.cli import results, stages, verdicts
from stablerep.cli.options import use_one_blas_thread, with_flags
from stablerep.exceptions import InputError, NoConvergenceError, NoRepairError, Stopped

HELP = """Reproduce Ghosh and Bellemare, *Representations for Stable Off-Policy Reinforcement
Learning* (ICML 2020), and find out which features keep off-policy TD from diverging.

Start with `stablerep reproduce`, which draws the paper's figures.
"""
PANELS: dict[str, list[Callable[..., None]]] = {
    "The paper": [
        results.reproduce,
        stages.exact,
        stages.samples,
        stages.sgd,
        stages.td,
        results.plot,
        results.report,
    ],
    "Your own problem": [verdicts.check, verdicts.value, verdicts.repair, verdicts.features],
    "Studies": [stages.survey, results.studies, stages.control, stages.guard],
}
app = typer.Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"stablerep {metadata.version('stablerep')}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
]


@app.callback()
def _before(context: typer.Context, version: Version = False) -> None:
    if context.invoked_subcommand not in ("check", "repair", "features"):
        use_one_blas_thread()


EXIT_CODES = {InputError: 2, NoRepairError: 3, NoConvergenceError: 1, OSError: 1, MemoryError: 1}


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    Stopped.signal = 0
    handlers = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        app(prog_name="stablerep")
    except Stopped:
        sys.exit(128 + Stopped.signal)
    except tuple(EXIT_CODES) as error:
        typer.echo(f"Error: {with_flags(str(error)) or 'out of memory.'}", err=True)
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _stop(number: int, _: object) -> None:
    """Exit by an exception, so that workers are stopped and half-written files removed."""
    Stopped.signal = number
    raise Stopped
