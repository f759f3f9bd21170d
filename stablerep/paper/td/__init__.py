"""`td`: run an algorithm on each basis, to test the verdicts against what happens."""

from typing import Any

import pandas as pd

from stablerep.methods import TABLE_1
from stablerep.paper.claims import SEEDS, Claim, Judgement, NotRunError
from stablerep.paper.exact import D_MAX, Reading, each_reading
from stablerep.paper.td import compute, figures
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.intervals import share_interval
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Plot, Stage
from stablerep.pipeline.text import markdown, plain
from stablerep.stability.simulation.trial import NOT_RUN, Outcome

TD_0 = {"algorithm": "td", "trace": 0}  # the paper is about TD(0) alone
MOST_LISTED = 20
BASIS = ["method", "d"]


def _theory_matches_practice(reading: Reading) -> Judgement:
    wanted = {(method, d) for method in TABLE_1 if method != "pvf" for d in range(1, D_MAX + 1)}
    for saved in reading.runs.having(TD_0 | reading.settings):
        made = {*where(saved.table, update="expected").set_index(BASIS).index}
        # Listed bases are not a random sample.
        drawn = saved.spec.bases is None and _tally(saved.table, "sampled")[2] >= SEEDS
        if wanted <= made and (drawn or not reading.ours):
            break
    else:
        raise NotRunError(f"`stablerep td{'' if reading.ours else ' td-sensitivity'}`")
    agree, settled, runs, words = _tally(saved.table, "expected")
    parts: list[bool | None] = [agree == settled and (settled == runs or None)]
    if not reading.ours:
        return Judgement(parts, words)
    finding = f"{agree} of {runs} expected runs do what the verdict says"
    agree, settled, runs, more = _tally(saved.table, "sampled")
    chance = share_interval(agree, settled)
    batch = where(saved.table, update="sampled")["batch"].max()
    words += f"; {more}; share that agree {chance:.0%}, with batches of at most {batch:,.0f}"
    finding += f", and so do {agree} of the {settled} sampled runs that settle, of {runs} drawn."
    return Judgement([*parts, chance.at_least(0.9)], words, finding)


def _tally(rows: pd.DataFrame, update: str) -> tuple[int, int, int, str]:
    """Count the runs that agree, those that settle and all with a verdict, and describe them."""
    undecided = count(rows, update=update, verdict="undecided")
    rows = where(rows[rows["verdict"] != "undecided"], update=update)
    agree, unsettled = int(compute.agrees(rows).sum()), count(rows, outcome="inconclusive")
    made = len(rows[~rows["outcome"].isin(NOT_RUN)])
    words = (
        f"of {made} {update} runs {agree} agree, {made - agree - unsettled} disagree "
        f"and {unsettled} are inconclusive"
    )
    aside = {
        "undecided bases are left out": undecided,
        "more would need more updates than the budget": count(rows, outcome=Outcome.OVER_BUDGET),
        "more have no step that is proved safe": count(rows, outcome=Outcome.NO_STEP),
    }
    if any(aside.values()):
        words += f" ({'; '.join(f'{n} {why}' for why, n in aside.items() if n)})"
    return agree, made - unsettled, len(rows), words


def costs(runs: Runs) -> str:
    """Say how many transitions the stable bases need at their advised steps."""
    saved = next(iter(runs.having(TD_0)), None)
    if not saved or (rows := saved.tables["td.costs"].dropna(subset="transitions")).empty:
        return ""
    medians = rows.groupby("method", sort=False)["transitions"].median()
    listed = ", ".join(f"{plain(str(method))} {median:.1e}" for method, median in medians.items())
    return (
        "## What the stable bases cost\n\n"
        f"At the advised step and a batch of {saved.spec.cost_batch:,}, TD(0) is predicted to "
        f"need a median of {rows['transitions'].median():.1e} transitions to come near its fixed "
        f"point, over {len(rows)} stable bases. Each method's median over d is: {listed}. The "
        "paper's condition for stability does not show this cost.\n"
    )


def disagreements(runs: Runs) -> str:
    """List the runs, on four rooms and on Baird's example, that do not confirm their verdict."""
    found = runs.having(TD_0)[:1] + runs.having(TD_0 | {"problem.source": "baird"})[:1]
    rows = pd.concat([saved.table for saved in found] or [compute.COLUMNS.frame([])])
    if not len(rows := rows[~compute.agrees(rows) & ~rows["outcome"].isin(NOT_RUN)]):
        return ""
    table = [["basis", "update", "verdict", "outcome", "why"]]
    for _, row in rows.head(MOST_LISTED).iterrows():
        basis = f"{row['method']}, d = {row['d']:.0f}"
        table.append([basis, row["update"], row["verdict"], row["outcome"], _why(row)])
    more = f"\nThe td.csv files hold all {len(rows)}.\n" if len(rows) > MOST_LISTED else ""
    return f"## TD runs that do not confirm their verdict\n\n{markdown(table)}{more}"


def _why(row: Any) -> str:
    folds = abs(row["margin"]) * row["step_size"] * row["updates"]
    if row["verdict"] == "undecided":
        return "an undecided verdict predicts nothing"
    if row["update"] == "expected" and row["outcome"] != "inconclusive":
        return "unexplained: the verdict or the run is wrong"
    if row["outcome"] == "diverged":
        return "the verdict is for small expected steps; this step is too large for this batch"
    if row["outcome"] == "converged":
        return f"the run was too short: the unstable direction grew only by e^{folds:.2g}"
    return (
        f"the distance ended at {row['distance']:.2g} of its start, and the margin allows a factor "
        f"of e^{folds:.2g} in these updates: it needs more updates, or less noise"
    )


PLOTS = {
    "td": Plot(figures.runs),
    "transitions": Plot(figures.costs),
    "baird": Plot(figures.runs, "baird"),
}
CLAIM = Claim(
    "the match of theory and practice",
    "The theoretical conditions match stability in practice",
    "5",
    "on each basis with d ≤ 40, expected TD(0) does what the verdict says. Under our reading, so "
    "do at least 90% of the sampled runs that settle, which means that they converge or diverge. "
    "Those are made on bases drawn at random, and stable ones use the advised step",
    each_reading(_theory_matches_practice),
)
TABLES = {"td": compute.COLUMNS, "td.costs": compute.COSTS}
STAGE = Stage("td", compute.TdSpec, compute.run, TABLES, PLOTS, ("td.npz",))
