"""`report`: the paper's claims, with a status for each, as Markdown."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stablerep.paper import exact, samples, sgd, td
from stablerep.paper.claims import Claim, Judgement, overall
from stablerep.paper.exact.claims import CLAIMS, sensitivity
from stablerep.paper.td import costs
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import save
from stablerep.pipeline.text import aligned, markdown, plain

# Each stage, with its claims and the sections that it adds.
PARTS: list[tuple[Stage, Sequence[Claim], list[Callable[[Runs], str]]]] = [
    (exact.STAGE, CLAIMS, [sensitivity]),
    (samples.STAGE, [samples.CLAIM], []),
    (sgd.STAGE, sgd.CLAIMS, []),
    (td.STAGE, [td.CLAIM], [costs.section, td.disagreements]),
]
CAPTIONS = {
    "figure1": "Figure 1. The problem and its data distribution.",
    "figure2": "Figure 2. Stability and policy error of the exact bases.",
    "errors": "The two other errors of Appendix C.2.",
    "sensitivity": "Stability under each reading.",
    "figure3": "Figure 3. Estimation from samples.",
    "figure4": "Figure 4. The paper's two gradient recipes.",
    "td": "TD(0) runs against their verdicts.",
    "transitions": "The transitions that sampled TD(0) needs.",
    "baird": "TD(0) on Baird's example, one transition at a time.",
}
TITLE = "# Which of the paper's claims hold?\n"
HEADER = ["claim", "finding under our reading", "readings that it holds under", "status"]
KEY = """\
These are the empirical claims of Ghosh and Bellemare (ICML 2020) in our words, judged by
`stablerep report` from the artifacts beside this file. The paper gives no thresholds, so the
criteria are ours, and they were chosen with results in sight.

The paper leaves some details open, and a *reading* is one way to fill them in. For exact bases,
a reading says what happens at the goal and how the optimal policy breaks ties. Ours is
`continue/uniform`. For trained features, it says whether the layers have biases, and ours have
none. The findings above are for our reading. Random runs are costly, so they are made only with
our rules for the goal and for ties.

Under one reading a claim **holds** if all of its criterion is met, and **fails** if any part is
missed. It is **inconclusive** if an interval straddles its threshold, or if undecided verdicts or
inconclusive runs could change the answer. Intervals are over seeds: exact binomial ones for shares,
order statistics for medians, and the percentile bootstrap for ratios of sample sizes. The interval
for the share of a gap that training closes combines the far ends of two medians' intervals. Exact
results have no interval.
"""


def write_report(out: Path, tell: Callable[[str], None]) -> str:
    """Write `report.md`, and return a short table of the statuses."""
    table, readings, details, figures, remarks = [], [], [], list[str](), list[str]()
    for stage, claims, more in PARTS:
        runs = Runs.of(stage, out)
        for claim in claims:
            table.append(_row(claim, found := claim.judgements(runs)))
            rows = [[name, f.measured, f.status] for name, f in found.items()]
            listed = markdown([["reading", "measurement [95% interval]", "status"], *rows])
            readings.append(f"### {claim.text}\n\nCriterion: {claim.criterion}.\n\n{listed}")
        details += [section(runs) for section in more]
        figures += runs.figures(CAPTIONS)
        remarks += runs.left_out()
    for remark in remarks:
        tell(remark)
    sections = [
        TITLE,
        markdown([HEADER, *table]),
        KEY,
        *(f"{plain(remark)}\n" for remark in remarks),
        "## Each claim in detail\n",
        *readings,
        *filter(None, details),
        "## Figures\n",
        *(figures or ["None is drawn from these artifacts yet: run `stablerep plot`.\n"]),
    ]
    save({out / "report.md": "\n".join(sections)})
    return aligned(
        [["status", "claim"], *([row[-1], row[0].partition(" (Sec")[0]] for row in table)]
    )


def _row(claim: Claim, found: Mapping[str, Judgement]) -> list[str]:
    ours, statuses = next(iter(found.values())), [judgement.status for judgement in found.values()]
    text, held = f"{claim.text} (Section {claim.section})", statuses.count("holds")
    return [text, ours.finding or ours.measured, f"{held} of {len(found)}", overall(statuses)]
