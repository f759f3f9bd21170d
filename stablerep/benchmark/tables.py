"""Lay a survey's summary out as tables, for a terminal, Markdown and LaTeX."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from textwrap import fill
from typing import NamedTuple

from pandas import DataFrame

from stablerep.benchmark.entrants import CONTROLS, shown
from stablerep.benchmark.runs import OWN_MODEL
from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.summary import titles
from stablerep.methods.basis import NOT_UNIQUE
from stablerep.pipeline.columns import Row
from stablerep.pipeline.status import Status
from stablerep.pipeline.text import aligned, latex, markdown, plain

ALL_RUNS = "the median takes unstable runs at their fixed points"  # as release 0.4.0 did
INFINITE = "A run that is not stable counts as infinitely wrong."
FEWEST = 6  # units that a median's interval needs
# What each measure is called, and what a useless answer scores.
MEASURES = {
    "normalised_error": "TD error on the problem's own reward, where the best constant scores 1",
    "relative_td_error": "TD error on the problem's own reward over ‖Q‖, where Q = 0 scores 1",
    "transfer_error": "TD error on new rewards, where the best constants score 1",
    "policy_error": "the share of greedy actions that are not greedy for Q",
}
KEY = (
    "Cells are medians over n instances (or seeds) with 95% intervals; lower is better. {} In "
    "parentheses is the share that are stable, if not all. † marks a span that is not unique."
)
WINS = (
    "Cells are the percentage of n instances (or seeds) on which the entrant has the lower error, "
    "with ties as half, and its 95% interval. The error is {}."
)


class Board(NamedTuple):
    data: str  # the d and the amount of data
    title: str
    key: str
    rows: list[list[str]]


def amount(transitions: float) -> str:
    return f"{transitions:,.0f} transitions" if math.isfinite(transitions) else "the true model"


def own_measure(spec: SurveySpec) -> tuple[str, str]:
    """Return the measure of the error on the own reward, and its column in the summary."""
    if spec.measure == "relative_td_error":
        return spec.measure, "median_error"
    return "normalised_error", "median_normalised_error"


def sections(spec: SurveySpec, cells: DataFrame) -> dict[str, list[str]]:
    """Return the entrants that have cells, in the spec's order, under their headings."""
    listed = {shown(kind, n): own.use for kind, own in spec.listings() for n, _ in own.points()}
    kinds = dict(zip(titles(cells), cells["kind"], strict=True))
    found: dict[str, list[str]] = {"methods": [], "learners": [], "controls": []}
    for name in (name for name in listed | kinds if name in kinds):
        found["controls" if listed.get(name) in CONTROLS else f"{kinds[name]}s"].append(name)
    return {heading: names for heading, names in found.items() if names}


def headings(cells: DataFrame) -> dict[str, str]:
    """Return the heading of each problem."""
    logs = {*cells["problem"][cells["note"].fillna("").str.contains(OWN_MODEL)]}
    return {p: f"{p} ({OWN_MODEL})" if p in logs else p for p in cells["problem"].unique()}


def labelled(name: str, labels: Mapping[str, str], default: Callable[[str], str] = str) -> str:
    """Return an entrant's label. That of a name also serves its grid, and its learner."""
    stem, mark, rest = name.partition(" (")
    return labels.get(name) or (labels.get(stem) or default(stem)) + mark + rest


def median(column: str, cell: Row) -> str:
    """Format one of a cell's medians, with all that a reader needs to trust it."""
    if cell["status"] != Status.OK:
        return str(cell["status"])
    text = _with_interval(column, cell) + "†" * (NOT_UNIQUE in str(cell["note"]))
    stable = min(round(100 * cell["stable"]), 99)  # never round a divergence away
    remarks = [f"{stable}%"] * (cell["stable"] < 1)
    remarks += [f"{cell[own]:.0f} {own}" for own in ("failed", "undefined") if cell[own]]
    return f"{text} ({', '.join(remarks)})" if remarks else text


def _with_interval(column: str, cell: Row) -> str:
    middle, low, high = (_number(cell[column + end]) for end in ("", "_low", "_high"))
    known = cell["units"] >= FEWEST and math.isfinite(cell[f"{column}_low"])
    return f"{middle} [{low}, {high}]" if known and high != "0" else middle


def _number(value: float) -> str:
    """Give two digits. A smaller error than 1e-9 is rounding."""
    if not math.isfinite(value):
        return "-" if math.isnan(value) else "∞"
    if 1e-3 <= value < 1e4:
        return f"{float(f'{value:.2g}'):g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return "0" if value < 1e-9 else f"{mantissa}e{int(exponent)}"


def percent(column: str, cell: Row) -> str:
    """Format a share, with its interval if it has one."""
    if cell.get("status", Status.OK) != Status.OK:
        return str(cell["status"])
    share, low, high = (100 * cell[column + end] for end in ("", "_low", "_high"))
    interval = "" if math.isnan(low) else f" [{low:.0f}, {high:.0f}]"
    return "-" if math.isnan(share) else f"{share:.0f}{interval}"


@dataclass(frozen=True)
class Tables:
    spec: SurveySpec
    summary: DataFrame
    pairs: DataFrame | None

    def grid(
        self, cells: DataFrame, show: Callable[[Row], str], count: str = "units"
    ) -> list[list[str]]:
        """Return a row for each entrant, and a column for each problem."""
        problems, records = headings(cells), cells.to_dict("records")
        found = {(t, own["problem"]): own for t, own in zip(titles(cells), records, strict=True)}
        usual = cells.groupby("problem")[count].agg(lambda counts: counts.mode().max())

        def text(cell: Row | None) -> str:
            if cell is None:
                return "-"
            return show(cell) + (
                "" if cell[count] == usual[cell["problem"]] else f", n={cell[count]}"
            )

        rows = [["entrant", *problems.values()], ["n", *(str(usual[own]) for own in problems)]]
        for heading, names in sections(self.spec, cells).items():
            rows.append([heading])
            for name in names:
                line = (text(found.get((name, own))) for own in problems)
                rows.append([labelled(name, self.spec.labels), *line])
        return rows

    def errors(self, cells: DataFrame, column: str) -> list[list[str]]:
        """Return a table of medians. That of new rewards ends with their limit."""
        rows = self.grid(cells, partial(median, column))
        if column == "median_transfer_error":
            widest = cells.loc[cells.groupby("problem", sort=False)["units"].idxmax()]
            limits = (_with_interval("transfer_limit", own) for own in widest.to_dict("records"))
            rows += [["the best possible"], ["limit", *limits]]
        return rows

    def boards(self) -> Iterator[Board]:
        """Yield the tables of each d and amount of data, the largest first."""
        old = self.summary["note"].fillna("").str.contains(ALL_RUNS).any()
        key = KEY.format(f"{ALL_RUNS.capitalize()}." if old else INFINITE)
        columns = dict([own_measure(self.spec)])
        columns |= {name: f"median_{name}" for name in ("transfer_error", "policy_error")}
        pairs = {} if self.pairs is None else dict(_by_data(self.pairs))
        for data, cells in _by_data(self.summary):
            for measure, column in columns.items():
                if (
                    cells[column][cells["stable"] > 0].notna().any()
                    or measure == own_measure(self.spec)[0]
                ):
                    title = MEASURES[measure][0].upper() + MEASURES[measure][1:]
                    yield Board(data, title, key, self.errors(cells, column))
            if data in pairs:
                title = (
                    f"Wins against {labelled(pairs[data]['baseline'].iloc[0], self.spec.labels)}"
                )
                rows = self.grid(pairs[data], partial(percent, "wins"), "pairs")
                yield Board(data, title, WINS.format(MEASURES[self.spec.measure]), rows)

    def markdown(self) -> str:
        parts = ["# Survey\n"]
        for data, title, key, rows in self.boards():
            parts += [own for own in (f"{key}\n", f"## {data}\n") if own not in parts]
            parts.append(f"### {plain(title)}\n\n{markdown(rows)}")
        return "\n".join([*parts, "<!-- written by stablerep -->\n"])

    def latex(self) -> str:
        """LaTeX holds few floats at a time, so each d and amount of data starts a page."""
        pages: dict[str, str] = {}
        for data, title, key, rows in self.boards():
            pages[data] = pages.get(data, "") + latex(rows, f"{title}; {data}. {key}")
        return "% written by stablerep\n" + "\\clearpage\n".join(pages.values())

    def pages(self) -> dict[str, str]:
        return {"survey.md": self.markdown(), "survey.tex": self.latex()}

    def brief(self) -> str:
        """Return the tables of the most data, and those of the most that a learner had."""
        minor = MEASURES["policy_error"] if self.spec.measure != "policy_error" else ""
        boards = [own for own in self.boards() if own.title.lower() != minor.lower()]
        learned = self.summary[self.summary["kind"] == "learner"]
        wanted = boards[0].data, *[data for data, _ in _by_data(learned)][:1]
        boards = [own for own in boards if own.data in wanted]
        keys = dict.fromkeys(fill(own.key, 100) for own in boards)
        return "\n\n".join([*(f"{b.title}; {b.data}\n{aligned(b.rows)}" for b in boards), *keys])


def _by_data(cells: DataFrame) -> Iterator[tuple[str, DataFrame]]:
    keys = ["d", "transitions"]
    ordered = cells.sort_values(keys, ascending=False, na_position="first", kind="stable")
    for (d, transitions), own in ordered.groupby(keys, sort=False, dropna=False):
        yield f"d = {d:.0f}, from {amount(transitions)}", own
