"""The command line. Commands import their work when they run, so that --help is instant."""

import signal
import sys

import typer

from stablerep.cli import stages, verdicts
from stablerep.cli.options import with_flags
from stablerep.cli.table import STAGES
from stablerep.exceptions import InputError, NoConvergenceError, NoRepairError

HELP = """Find out whether off-policy TD diverges on your features or network, and what to change.

For your own features, start with `check`. To reproduce Ghosh and Bellemare (ICML 2020), run
`exact`, `samples`, `sgd` and `td`, then `plot` and `report`. To watch a network as it trains, use
stablerep.Guard from Python, or the callbacks in stablerep.integrations.
"""
app = typer.Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
COMMANDS = {
    **{f.__name__: f for f in (verdicts.check, verdicts.repair, verdicts.features)},
    **{name: stages.stage_command(name) for name in STAGES},
    **{f.__name__: f for f in (stages.plot, stages.report)},
}
for name, command in COMMANDS.items():
    # Without `short_help`, the list of commands cuts each summary off in mid-sentence.
    app.command(name, short_help=(command.__doc__ or "").partition("\n\n")[0])(command)

EXIT_CODES = {InputError: 2, NoRepairError: 3, NoConvergenceError: 1, OSError: 1, MemoryError: 1}


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Exit by an exception, so that workers are stopped and half-written files removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="stablerep")
    except tuple(EXIT_CODES) as error:
        typer.echo(f"Error: {with_flags(str(error)) or 'out of memory.'}", err=True)
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))
