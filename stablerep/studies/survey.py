"""`survey`: compare methods and learners over many problems, sizes and amounts of data.

Here is what its table says of the paper's findings, of data, and of the deflated basis.
"""

from pandas import DataFrame

from stablerep.benchmark.spec import SurveySpec
from stablerep.benchmark.survey import STAGE as STAGE
from stablerep.pipeline.columns import where
from stablerep.pipeline.intervals import share_interval
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.text import markdown

OURS = "deflated-krylov"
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
    return ""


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
