"""Sum a survey's runs up, with 95% intervals, and lay the sums out as a scoreboard."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pandas import DataFrame

from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.intervals import median_interval, share_interval
from stablerep.pipeline.text import latex, markdown

CELL = "problem kind method d transitions"
MEASURES = " ".join(f"{m} {m}_low {m}_high" for m in ("stable", "solved", "median_error"))
COLUMNS = Columns(f"{CELL} runs {MEASURES}", keys=CELL, text="problem kind method")
KEY = (
    "Each cell is the percentage of runs that are solved, with a 95% interval if there are "
    "several, and then the percentage that are stable. Solved means stable, with a relative TD "
    "error of at most {:g}."
)


def summarise(runs: DataFrame, tolerance: float) -> Iterator[Row]:
    """Yield a row for each cell. Its independent units are instances or, if there is one, seeds.

    A run with no error, as when the method failed, counts as the worst.
    """
    runs = runs.assign(stable=runs["verdict"] == "stable")
    runs["error"] = runs["relative_td_error"].fillna(np.inf)
    runs["solved"] = runs["stable"] & (runs["error"] <= tolerance)
    several = runs.groupby("problem")["instance"].transform("max") > 0
    runs["unit"] = runs["instance"].where(several, runs["seed"])
    units = runs.groupby([*CELL.split(), "unit"], sort=False, dropna=False).agg(
        runs=("seed", "size"),
        stable=("stable", "mean"),
        solved=("solved", "mean"),
        error=("error", "median"),
    )
    for key, cell in units.reset_index().groupby(CELL.split(), sort=False, dropna=False):
        row = dict(zip(CELL.split(), key, strict=True)) | {"runs": cell["runs"].sum()}
        low, high = median_interval(cell["error"].to_numpy())
        found = {"median_error": (cell["error"].median(), max(low, 0.0), high)}
        for share in ("stable", "solved"):
            found[share] = cell[share].mean(), *share_interval(cell[share].sum(), len(cell))
        for name, values in found.items():
            # One unit has no spread to measure, and with the true model it may have none at all.
            known = values if len(cell) > 1 else values[:1]
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), known, strict=False))
        yield row


def entrant(row: Any) -> str:
    """Name a row's method, so that a learner differs from the exact method of the same name."""
    return f"{row['method']} (learned)" if row["kind"] == "learner" else str(row["method"])


def amount(transitions: float) -> str:
    return "the true model" if math.isnan(transitions) else f"{transitions:,.0f} transitions"


def boards(summary: DataFrame) -> Iterator[tuple[str, list[list[str]]]]:
    """Yield a title and a table for each d and amount of data, the largest first."""
    problems = [*summary["problem"].unique()]
    ordered = summary.sort_values(
        ["d", "transitions"], ascending=False, na_position="first", kind="stable"
    )
    for (d, transitions), cells in ordered.groupby(["d", "transitions"], sort=False, dropna=False):
        table: dict[str, list[str]] = {}
        for _, row in cells.sort_values("kind", ascending=False, kind="stable").iterrows():
            solved, low, high, stable = 100 * row[["solved", "solved_low", "solved_high", "stable"]]
            interval = "" if math.isnan(low) else f" [{low:.0f}, {high:.0f}]"
            cell = f"{solved:.0f}{interval} / {stable:.0f}"
            line = table.setdefault(entrant(row), ["-"] * len(problems))
            line[problems.index(row["problem"])] = cell
        lines = [[name, *line] for name, line in table.items()]
        yield f"d = {d:.0f}, from {amount(transitions)}", [["method", *problems], *lines]


def markdown_page(summary: DataFrame, tolerance: float) -> str:
    parts = [f"## {title}\n\n{markdown(table)}" for title, table in boards(summary)]
    return "\n".join([f"# Survey\n\n{KEY.format(tolerance)}\n", *parts])


def latex_page(summary: DataFrame, tolerance: float) -> str:
    key = KEY.format(tolerance)
    return "\n".join(latex(table, f"{title}. {key}") for title, table in boards(summary))
