"""`report`: the paper's claims, with a status for each, as Markdown."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stablerep.paper import exact, samples, sgd, td
from stablerep.paper.claims import Claim, Judgement, overall
from stablerep.pipeline.columns import Columns
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import publish
from stablerep.pipeline.text import aligned, markdown, plain

# Each stage, with its claims and the sections that it adds.
PARTS: list[tuple[Stage, Sequence[Claim], list[Callable[[Runs], str]]]] = [
    (exact.STAGE, exact.CLAIMS, [exact.sensitivity]),
    (samples.STAGE, [samples.CLAIM], []),
    (sgd.STAGE, sgd.CLAIMS, []),
    (td.STAGE, [td.CLAIM], [td.costs, td.disagreements]),
]
CAPTIONS = {
    "figure1": "Figure 1. The problem and its data distribution.",
    "figure2": "Figure 2. Stability and policy error of the exact bases.",
    "errors": "The two other errors of Appendix C.2.",
    "sensitivity": "Stability under each reading.",
    "figure3": "Figure 3. Estimation from samples. A curve has a gap where most seeds give "
    "fewer than d features, as the Krylov bases do until some sampled path has reached the goal.",
    "figure4": "Figure 4. The paper's two gradient recipes.",
    "td": "TD(0) runs against their verdicts.",
    "transitions": "The transitions that sampled TD(0) needs.",
    "baird": "TD(0) on Baird's example, one transition at a time.",
}
TITLE = "# Which of the paper's claims hold?\n"
READINGS = Columns(
    "claim reading status measurement", "claim reading", "claim reading status measurement"
)
KEY = """\
## How the claims are judged

These are the empirical claims of Ghosh and Bellemare (ICML 2020) in our words, judged by
`stablerep report` from the artifacts beside this file. The paper gives no thresholds, so the
criteria are ours. We chose them after seeing the results.

For exact bases, a reading says what happens at the goal and how the optimal policy breaks ties.
Ours is `continue/uniform`. For trained features, it says whether the layers have biases, and
whether the Krylov loss has a penalty on correlated features. Ours has neither. Random runs are
costly, so they are made only with our rules for the goal and for ties. [report.csv](report.csv)
has the measurements under every reading.

Under one reading a claim **holds** if all of its criterion is met, and **fails** if any part is
missed. It is **inconclusive** if an interval straddles its threshold, or if undecided verdicts or
inconclusive runs could change the answer. Intervals are 95% ones over seeds: exact binomial ones
for shares, order statistics for medians, and the percentile bootstrap for ratios of sample sizes.
The interval for the share of a gap that training closes combines the far ends of two medians'
intervals. Exact results have no interval.
"""
# What to conclude of a claim, by the first test that its statuses pass.
CONCLUSIONS: list[tuple[Callable[[list[str]], bool], str]] = [
    (lambda found: "not run" in found, "The artifacts do not yet suffice to judge {}."),
    (lambda found: {*found} == {"holds"}, "Under every reading, the paper is right about {}."),
    (
        lambda found: {*found} == {"holds", "inconclusive"},
        "No reading contradicts the paper on {}, though some cannot tell.",
    ),
    (
        lambda found: "holds" in found,
        "What the paper says of {} holds only under some readings.",
    ),
    (
        lambda found: "fails" in found,
        "We could not reproduce what the paper says of {} under any reading.",
    ),
    (lambda found: True, "Our test can neither confirm nor refute what the paper says of {}."),
]


def write_report(out: Path, tell: Callable[[str], None]) -> str:
    """Write `report.md` and `report.csv`, and return a short table of the statuses."""
    judged, details, figures, remarks = [], [], list[str](), list[str]()
    for stage, claims, more in PARTS:
        runs = Runs.of(stage, out)
        judged += [(claim, claim.judgements(runs)) for claim in claims]
        details += [section(runs) for section in more]
        figures += runs.figures(CAPTIONS)
        remarks += runs.left_out()
    for remark in remarks:
        tell(remark)
    table = [_row(claim, [*found.values()]) for claim, found in judged]
    sections = [
        TITLE,
        "The paper leaves details open, and a *reading* is one way to fill them in.\n",
        markdown([["claim", "finding under our reading", "status, by readings"], *table]),
        _conclusions(judged),
        *(f"{plain(remark)}\n" for remark in remarks),
        KEY,
        "## Each claim in detail\n",
        *(_detail(claim, found) for claim, found in judged),
        *filter(None, details),
        "## Figures\n",
        *(figures or ["None is drawn from these artifacts yet: run `stablerep plot`.\n"]),
    ]
    rows = [
        {"claim": claim.text, "reading": name, "status": own.status, "measurement": own.measured}
        for claim, found in judged
        for name, own in found.items()
    ]
    files = {out / "report.md": "\n".join(sections), out / "report.csv": READINGS.csv(rows)}
    publish(files, out, "report", tell)
    statuses = ([row[-1], claim.text] for row, (claim, _) in zip(table, judged, strict=True))
    needs = {own.measured for _, found in judged for own in found.values() if not own.parts}
    for need in sorted(needs):
        tell(f"a reading {need}.")
    return aligned([["status", "claim"], *statuses])


def _row(claim: Claim, found: list[Judgement]) -> list[str]:
    text, ours = f"{claim.text} (Section {claim.section})", found[0]
    return [text, ours.finding or ours.measured, overall([own.status for own in found])]


def _conclusions(judged: Sequence[tuple[Claim, Mapping[str, Judgement]]]) -> str:
    topics: dict[str, list[str]] = {sentence: [] for _, sentence in CONCLUSIONS}
    for claim, found in judged:
        statuses = [own.status for own in found.values()]
        topics[next(words for test, words in CONCLUSIONS if test(statuses))].append(claim.topic)
    return "".join(f"- {words.format(_listed(own))}\n" for words, own in topics.items() if own)


def _detail(claim: Claim, found: Mapping[str, Judgement]) -> str:
    """Give the criterion, our reading's measurement, and the readings that have each status."""
    readings: dict[str, list[str]] = {}
    for name, own in found.items():
        verb = "is inconclusive" if own.status == "inconclusive" else own.status
        readings.setdefault(verb if own.parts else own.measured, []).append(f"`{name}`")
    lines = "".join(f"- It {key} under {_listed(own)}.\n" for key, own in readings.items())
    ours = next(iter(found.values())).measured
    return f"### {claim.text}\n\nCriterion: {claim.criterion}.\n\nOur reading: {ours}.\n\n{lines}"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
