"""The report's lines on runs of the algorithms that the paper does not cover."""

from pandas import DataFrame

from stablerep.paper.td.compute import agrees
from stablerep.pipeline.claims import Runs
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.text import markdown
from stablerep.stability.simulation.trial import Outcome

SWEEPS = "algorithms", "traces"  # by folder
HEADER = ["algorithm", "d up to", "updates", "stable", "unstable", "undecided"]
INTRODUCTION = """\
## Beyond the paper: runs of other algorithms

Each cell gives the outcomes of the runs on those four-room bases whose verdict heads its column.
A run is `over-budget` if it would need more updates than are allowed, and `no-step` if no step
size is proved safe. Neither kind is made.
"""


def other_algorithms(runs: Runs) -> str:
    table, decided, agreeing, open_ended, noisy = [HEADER], 0, 0, 0, 0
    for saved in (saved for folder in SWEEPS for saved in runs.sweep(folder)):
        title = saved.spec.chosen().title
        for update in ("expected", "sampled"):
            if len(rows := where(saved.table, update=update)):
                cells = [_outcomes(where(rows, verdict=verdict)) for verdict in HEADER[3:]]
                table.append([title, f"{rows['d'].max():.0f}", update, *cells])
        rows = where(saved.table[saved.table["verdict"] != "undecided"], update="expected")
        decided, agreeing = decided + len(rows), agreeing + int(agrees(rows).sum())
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
