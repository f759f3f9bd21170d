"""`td`: run an algorithm on each basis, to test the verdicts against what happens."""

from typing import Any

import numpy as np

from stablerep.experiments.exact.claims import D_MAX
from stablerep.experiments.td import compute, figures
from stablerep.experiments.td.algorithms import SWEEPS, other_algorithms
from stablerep.pipeline.claims import Claim, Finding, NotRunError, Runs
from stablerep.pipeline.frames import count, where
from stablerep.pipeline.stage import Plot, Stage
from stablerep.pipeline.text import markdown, plain
from stablerep.representations import TABLE_1

PLACES = {"": "", "baird": " on Baird's example"}  # by folder
MOST_LISTED = 20


def _theory_matches_practice(runs: Runs) -> Finding:
    own = runs.single("").table
    covered = set(where(own, update="expected")[["method", "d"]].tolist())
    wanted = {(method, d) for method in TABLE_1 if method != "pvf" for d in range(1, D_MAX + 1)}
    if not (wanted <= covered and count(own, update="sampled")):
        raise NotRunError("`stablerep td`, with its default methods and sizes")
    parts, words = {"expected": True, "sampled": True}, []
    for folder in filter(runs.single, PLACES):
        for update in parts:
            agree = compute.agrees(where(runs.single(folder).table, update=update))
            parts[update] &= bool(agree.all())
            words.append(f"{agree.sum()} of {len(agree)} {update} runs{PLACES[folder]}")
    return Finding(list(parts.values()), ", ".join(words) + " agree")


def _disagreements(runs: Runs) -> str:
    rows = np.concatenate([runs.single(folder).table for folder in PLACES])
    if not len(rows := rows[~compute.agrees(rows)]):
        return ""
    table = [["basis", "update", "verdict", "outcome", "why"]]
    for row in rows[:MOST_LISTED]:
        basis = f"{plain(row['method'])}, d = {row['d']:.0f}"
        table.append([basis, row["update"], row["verdict"], row["outcome"], _why(row)])
    more = f"\nThe td.csv files hold all {len(rows)}.\n" if len(rows) > MOST_LISTED else ""
    return f"## TD runs that do not agree with their verdict\n\n{markdown(table)}{more}"


def _why(row: Any) -> str:
    folds = abs(row["margin"]) * row["step_size"] * row["updates"]
    if row["verdict"] == "undecided":
        return "an undecided verdict predicts nothing"
    if row["update"] == "expected" and row["outcome"] != "inconclusive":
        return "unexplained: the verdict or the run is wrong"
    if row["outcome"] == "diverged":
        return "the verdict is for small expected steps; this step is too large for this batch"
    if row["outcome"] == "converged":
        return f"too short for the growing direction to show: it grew by a factor of e^{folds:.2g}"
    return (
        f"the distance ended at {row['distance']:.2g} of its start, and the margin allows a factor "
        f"of e^{folds:.2g} in these updates: it needs more updates, or less noise"
    )


def _required(folder: str) -> dict[str, Any]:
    """The paper's claim is about TD(0) alone."""
    source = {"problem.source": "baird"} if folder == "baird" else {}
    return {} if folder in SWEEPS else source | {"algorithm": "td", "trace": 0}


PLOTS = {
    "td": Plot(figures.runs, "TD(0) runs against their verdicts."),
    "baird": Plot(figures.runs, "TD(0) on Baird's example, one transition at a time.", "baird"),
}
CRITERION = "every TD outcome agrees with its verdict"
STAGE = Stage(
    "td",
    compute.Spec,
    compute.run,
    {"td": compute.COLUMNS},
    PLOTS,
    [Claim("Theory matches practice", CRITERION, _theory_matches_practice)],
    lambda runs: "\n".join(filter(None, [_disagreements(runs), other_algorithms(runs)])),
    _required,
)
