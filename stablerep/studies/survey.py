"""What the survey says of the paper's findings, of data, and of our own bases."""

from functools import partial

from pandas import DataFrame

from stablerep.benchmark.entrants import CONTROLS
from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.summary import summarise, titles
from stablerep.benchmark.survey import Survey
from stablerep.benchmark.tables import INFINITE, KEY, amount, percent
from stablerep.pipeline.columns import Row, where
from stablerep.pipeline.intervals import share_interval
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.text import markdown, plain

OURS = "two-sided"
ERRORS = {"median_error": "its own reward", "median_transfer_error": "new rewards"}
LOOSE = """### What a looser score would claim

Cells give the percentage of runs that are solved, with an error of at most {:g}. In parentheses is
the percentage that come as near in units of ‖Q‖. Where that is higher, it does not survive: near
γ = 1 it asks only for the level of Q, and a constant can meet it.
"""
ANSWERS = {True: "yes", False: "no", None: "inconclusive"}
CARRY_OVER = """### Which of the paper's findings carry over

Each cell gives the share of runs, over every d, that bear the finding out. Each method and learner
had the most data that it was given. Low error is a policy error of at most 0.25 for Schur and 0.05
for the successor SVD, as in the report.

A cell is inconclusive if its 95% interval, over instances or seeds, contains the share needed. So
it takes at least 36 of them to confirm 90%. A finding that needs 100%, and the true model of a
fixed problem, are judged without an interval.
"""
# A finding of the paper, its methods, what is counted, and the least share that bears it out.
FINDINGS: list[tuple[str, str, list[str], str, float]] = [
    (
        "Schur and safe Laplacian bases are stable",
        "method",
        ["schur", "safe-laplacian"],
        "stable",
        1,
    ),
    ("The Schur basis has low error", "method", ["schur"], "policy_error <= 0.25", 0.5),
    ("The successor SVD has low error", "method", ["successor-svd"], "policy_error <= 0.05", 0.5),
    ("The successor SVD is mostly unstable", "method", ["successor-svd"], "unstable", 0.5),
    ("The orthogonal Krylov basis is stable", "method", ["orthogonal-krylov"], "stable", 0.9),
    ("The raw Krylov basis is unstable", "method", ["krylov"], "unstable", 0.9),
    ("The paper's Schur loss gives stable features", "learner", ["schur"], "stable", 0.9),
    ("The paper's Krylov loss gives stable features", "learner", ["krylov"], "stable", 0.9),
]


def section(runs: Runs) -> str:
    if not (saved := runs.named()):
        return ""
    found = Survey.from_saved(saved)
    if saved.spec.measure != "normalised_error":  # which the other answers rest on
        return (
            f"## The survey\n\nSee [survey.md](survey.md).\n\n{_findings(found.runs, saved.spec)}"
        )
    cells, tables = where(found.summary, d=(d := found.summary["d"].max())), found.tables()
    data = cells["transitions"].fillna(float("inf"))
    best = cells[data == data.groupby(titles(cells)).transform("max")]
    given = ", and ".join(
        f"{kind}s have {amount(own['transitions'].max(skipna=False))}"
        for kind, own in best[::-1].groupby("kind")
    )
    loose = summarise(where(found.runs, d=d), "relative_td_error", saved.spec.tolerance)
    best = best.assign(loose=loose.set_axis(cells.index)["solved"])
    parts = [
        f"## The survey\n\nAt d = {d:.0f}, {given}. {KEY.format(INFINITE)} The best constant "
        "scores 1. [survey.md](survey.md) has every other size and amount of data.\n",
        *(f"### Error on {on}\n\n{markdown(tables.errors(best, k))}" for k, on in ERRORS.items()),
        LOOSE.format(saved.spec.tolerance),
        markdown(tables.grid(best, _both_scores)),
        _findings(found.runs, saved.spec),
        "### What each basis costs\n\nThese updates, on batches of 32, bring TD(0) within about "
        "15% of its fixed point, however wrong that is. To reach the errors above, average the "
        "iterates over several times as many.\n",
        markdown(tables.errors(best, "median_updates")),
        "### How much data each method needs\n\nEach cell gives the least data tried with which "
        "the median error beats the best constant, on the own reward / on new rewards.\n",
        markdown(tables.grid(best, partial(_data_needed, cells))),
        f"### Where `{OURS}` does not help\n\n{_no_help(cells)}",
    ]
    if harder := runs.named("harder"):
        larger = Survey.from_saved(harder)
        for column, on in ERRORS.items():
            rows = larger.tables().errors(larger.summary, column)
            parts.append(f"On larger mazes, for {on}:\n\n{markdown(rows)}")
    runs.named("off-policy")  # so that the page shows its figure
    return "\n".join(parts)


def _both_scores(cell: Row) -> str:
    return percent("solved", cell) + (
        f" ({100 * cell['loose']:.0f})" if cell["status"] == "ok" else ""
    )


def _data_needed(cells: DataFrame, cell: Row) -> str:
    if cell["status"] != "ok":
        return str(cell["status"])
    own = where(cells, **{key: cell[key] for key in ("problem", "kind", "method")})
    enough = (own["transitions"][own[column] < 1] for column in ERRORS)
    words = (amount(found.min()) if len(found) else "never" for found in enough)
    return " / ".join(word.removesuffix(" transitions") for word in words)


def _no_help(cells: DataFrame) -> str:
    """List where another method has a lower median, that the best constant does not beat."""
    lines, cells = [], where(cells[~cells["method"].isin(CONTROLS)], kind="method")
    for (problem, data), own in cells.groupby(["problem", "transitions"], sort=False, dropna=False):
        for column, on in ERRORS.items():
            errors = own.set_index("method")[column].dropna()
            if OURS in errors and errors.min() < min(errors[OURS], 1):
                lines.append(
                    f"- On {plain(str(problem))}, from {amount(data)}, for {on}: "
                    f"{errors[OURS]:.2g}, against {errors.min():.2g} for "
                    f"{plain(errors.idxmin())}.\n"
                )
    return "".join(lines) or "No other method has a lower median that beats the best constant.\n"


def _findings(runs: DataFrame, spec: SurveySpec) -> str:
    runs = runs.assign(**{name: runs["verdict"] == name for name in ("stable", "unstable")})
    data = runs["transitions"].fillna(float("inf"))
    runs = runs[data == data.groupby(runs["kind"]).transform("max")]
    table = [["finding", "needs", *spec.problems]]
    for text, kind, methods, counted, least in FINDINGS:
        own = where(runs[runs["method"].isin(methods)], kind=kind)
        if own["method"].nunique() == len(methods):
            found = (
                _answer(where(own, problem=name), counted, least, entry.is_family)
                for name, entry in spec.problems.items()
            )
            table.append([text, f"{least:.0%}", *found])
    return f"{CARRY_OVER}\n{markdown(table)}" if len(table) > 1 else ""


def _answer(runs: DataFrame, counted: str, least: float, family: bool) -> str:
    """Say whether the share of one problem's runs that are `counted` reaches `least`."""
    units = runs.eval(counted).groupby(runs["instance" if family else "seed"]).mean()
    # A fixed problem's true model involves no sampling, and "always" stands until it is refuted.
    sure = least == 1 or (not family and runs["transitions"].isna().all())
    interval = share_interval(units.sum(), len(units))
    reached = units.mean() >= least if sure else interval.at_least(least)
    return f"{ANSWERS[reached]} ({units.mean():.0%})"
