"""`studies.md`: what the saved studies found, as Markdown."""

from collections.abc import Callable, Mapping
from pathlib import Path

from pandas import DataFrame

from stablerep.methods.learned.recipes import PAPER_RECIPES
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Plot, Stage
from stablerep.pipeline.store import publish
from stablerep.pipeline.text import markdown, number, share
from stablerep.stability.simulation.trial import PREDICTED, Outcome
from stablerep.studies import control, figures, networks, survey

INTRODUCTION = """\
# Beyond the paper

This page is written from the artifacts that `stablerep studies` saves. It judges no claim of
Ghosh and Bellemare (ICML 2020): [report.md](report.md) does that.
"""
# The figures that the studies draw from other folders' stages, by the stage's name.
PLOTS = {
    "exact": {"rooms": Plot(figures.rooms, "rooms")},
    "survey": {"off-policy": Plot(figures.off_policy, "off-policy")},
}
CAPTIONS = {
    "survey": "Every entrant's error on the problem's own reward and on new ones.",
    "survey-data": "The best five, against the amount of data and against d.",
    "off-policy": "Error and stability, from nearly on-policy data on the left to uniform actions.",
    "rooms": "The true values of four rooms, beside TD's on 8 features.",
    "recipes": "The paper's recipes beside ours.",
    "ablation": "Our recipes with one ingredient changed at a time, and on smaller logs.",
    "control": "Policy iteration, with features built once or for each policy.",
    "q-learning": "Each basis's verdicts for TD(0) and for Q-learning.",
}

RECIPES = """\
## Learning features from a log

Each line gives medians over seeds on four rooms, at the end of training. After the `_` in a name
comes the one ingredient that was changed.
"""

ALGORITHMS = """\
## Runs of other algorithms

Each cell gives the outcomes of the runs on those four-room bases whose verdict heads its column.
A run is `over-budget` if it would need more updates than are allowed, and `no-step` if no step
size is proved safe. Neither kind is made.
"""


def write_studies(
    stages: Mapping[str, Stage], out: Path, tell: Callable[[str], None]
) -> list[Path]:
    """Write the page, if any study has been run, and return what was written."""
    # Each with the name of the stage whose runs it reads.
    sections: list[tuple[str, Callable[[Runs], str]]] = [
        ("survey", survey.section),
        ("exact", lambda runs: "### Four rooms\n" if runs.named("rooms") else ""),
        ("survey", networks.section),
        ("sgd", _recipes),
        ("control", control.section),
        ("td", _algorithms),
    ]
    parts: list[str] = []
    for name, section in sections:
        runs = Runs.of(stages[name], out)
        parts += filter(None, [section(runs), *runs.figures(CAPTIONS)])
    page = {out / "studies.md": "\n".join([INTRODUCTION, *parts])} if parts else {}
    publish(page, out, "studies", tell)
    return [*page]


def _recipes(runs: Runs) -> str:
    """Sum up `sgd` runs of recipes that the paper does not have."""
    lines = {}
    for saved in runs.having({}):
        if {*saved.spec.methods} <= {*PAPER_RECIPES}:
            continue
        ends = where(saved.table, step=saved.spec.steps)
        for method, rows in ends.groupby("method", sort=False):
            stable = f"{count(rows, whitened_verdict='stable')} of {len(rows)}"
            invariance, policy = rows[["invariance_error", "policy_error"]].median()
            errors = number(invariance, ".2g"), number(policy, ".2f")
            td_error = share(rows["relative_td_error"].median())
            lines[method, saved.spec.d] = [stable, *errors, td_error]
    header = ["recipe", "d", "stable, whitened", "invariance error", "policy error", "TD error/‖Q‖"]
    table = [[name, str(d), *line] for (name, d), line in sorted(lines.items())]
    return f"{RECIPES}\n{markdown([header, *table])}" if table else ""


def _algorithms(runs: Runs) -> str:
    """Sum up runs of the algorithms that the paper does not cover."""
    verdicts = "stable", "unstable", "undecided"
    table = [["algorithm", "d up to", "updates", *verdicts]]
    decided = agreeing = open_ended = noisy = 0
    for saved in runs.having({}):
        if (title := saved.spec.chosen().title) == "TD(0)":
            continue
        for update in ("expected", "sampled"):
            if len(rows := where(saved.table, update=update)):
                cells = [_outcomes(where(rows, verdict=verdict)) for verdict in verdicts]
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
    return f"{ALGORITHMS}\n{markdown(table)}\n{words}\n"


def _outcomes(rows: DataFrame) -> str:
    counts = {outcome: count(rows, outcome=outcome) for outcome in Outcome}
    return ", ".join(f"{n} {outcome}" for outcome, n in counts.items() if n) or "none"
