"""What the survey of `networks.yaml` says of the networks' losses."""

from collections.abc import Iterable
from functools import partial

from pandas import DataFrame

from stablerep.benchmark.survey import Survey
from stablerep.benchmark.tables import INFINITE, KEY, amount
from stablerep.pipeline.columns import Row, where
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.text import markdown, number, plain

CONTROL, USUAL = "neighbours", 20_000
INTRODUCTION = """\
## Networks that must generalise

Each network learns d = {:.0f} features from a log, and is judged exactly on every pair. These are
the sources' losses on one trunk and one loop, not their whole systems. The controls have one
feature. {} The best constant scores 1.
"""


def section(runs: Runs) -> str:
    if not (saved := runs.named("networks")):
        return ""
    found = Survey.from_saved(saved)
    cells, tables = where(found.summary, d=(d := found.summary["d"].max())), found.tables()
    amounts = sorted(cells["transitions"].dropna().unique())
    usual = where(cells, transitions=(data := min(amounts, key=lambda own: abs(own - USUAL))))
    parts = [
        INTRODUCTION.format(d, KEY.format(INFINITE)),
        f"### Error on the own reward\n\nThis table and the next two are from {amount(data)}.\n",
        markdown(tables.errors(usual, "median_error")),
        "### What TD loses\n\nEach cell gives the median projection error / TD's. The first is the "
        "least that any weights have, so the gap is lost in TD's oblique projection.\n",
        markdown(tables.grid(usual, _beside_projection)),
        "### Error on new rewards\n",
        markdown(tables.errors(usual, "median_transfer_error")),
        "### Stability\n\nEach cell counts the runs that are stable, over every amount of data.\n",
        markdown(tables.grid(usual, partial(_stable, where(found.runs, d=d)))),
        "### The amount of data\n\nEach cell gives TD's median error on the own reward, from "
        f"{' / '.join(f'{own:,.0f}' for own in amounts)} transitions.\n",
        markdown(tables.grid(usual, partial(_by_amount, cells))),
        f"### Does a network beat `{CONTROL}`?\n\n{_against_control(cells)}",
    ]
    return "\n".join(parts)


def _stable(runs: DataFrame, cell: Row) -> str:
    own = where(runs, problem=cell["problem"], method=cell["method"])
    return f"{(own['verdict'] == 'stable').sum()} of {len(own)}"


def _by_amount(cells: DataFrame, cell: Row) -> str:
    own = where(cells, problem=cell["problem"], method=cell["method"]).sort_values("transitions")
    return _listed(own["median_error"])


def _beside_projection(cell: Row) -> str:
    return _listed([cell["median_projection_error"], cell["median_error"]])


def _listed(errors: Iterable[float]) -> str:
    return " / ".join(number(error, ".2f").replace("inf", "∞") for error in errors)


def _against_control(cells: DataFrame) -> str:
    """List where the best network has a lower median on the own reward."""
    lines = []
    for (problem, data), own in cells.groupby(["problem", "transitions"], sort=False):
        errors = own.set_index("method")["median_error"]
        nets = errors.filter(regex="^net-")
        if CONTROL in errors and nets.min() < errors[CONTROL]:
            lines.append(
                f"- On {plain(str(problem))}, from {amount(data)}: {nets.min():.2g} for "
                f"{plain(nets.idxmin())}, against {errors[CONTROL]:.2g}.\n"
            )
    if not lines:
        return "No network has a lower median error on the own reward, with any amount of data.\n"
    return f"A network has a lower median error on the own reward only here:\n\n{''.join(lines)}"
