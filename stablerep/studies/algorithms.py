"""The summary of runs of the algorithms that the paper does not cover."""

from pandas import DataFrame

from stablerep.pipeline.columns import count, where
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.text import markdown
from stablerep.stability.simulation.trial import PREDICTED, Outcome

HEADER = ["algorithm", "d up to", "updates", "stable", "unstable", "undecided"]
INTRODUCTION = """\
## Runs of other algorithms

Each cell gives the outcomes of the runs on those four-room bases whose verdict heads its column.
A run is `over-budget` if it would need more updates than are allowed, and `no-step` if no step
size is proved safe. Neither kind is made.
"""


def section(runs: Runs) -> str:
    table, decided, agreeing, open_ended, noisy = [HEADER], 0, 0, 0, 0
    for saved in runs.having({}):
        if (title := saved.spec.chosen().title) == "TD(0)":
            continue
        for update in ("expected", "sampled"):
            if len(rows := where(saved.table, update=update)):
                cells = [_outcomes(where(rows, verdict=verdict)) for verdict in HEADER[3:]]
                table.append([title, f"{rows['d'].max():.0f}", update, *cells])
        rows = where(saved.table[saved.table["verdict"] != "undecided"], update="expected")
        decided += len(rows)
        agreeing += int((rows["verdict"].map(PREDICTED) == rows["outcome"]).sum())
        open_ended += count(rows, outcome=Outcome.INCONCLUSIVE)
        noisy += count(saved.table, update="sampled", verdict="stable", outcome=Outcome.DIVERGED)
    if len(table) == 1:
        return ""
    words = (
        f"Of {decided} verdicts, expected runs confirm {agreeing} and contradict "
        f"{decided - agreeing - open_ended}; {open_ended} ran out of updates."
    )
    if noisy:
        words += (
            f" Sampled runs diverged on {noisy} of the stable bases: a verdict is about the mean "
            "update, and importance ratios can make the variance of traces explode."
        )
    return f"{INTRODUCTION}\n{markdown(table)}\n{words}\n"


def _outcomes(rows: DataFrame) -> str:
    counts = {outcome: count(rows, outcome=outcome) for outcome in Outcome}
    return ", ".join(f"{n} {outcome}" for outcome, n in counts.items() if n) or "none"
