"""`report`: the paper's claims, with a status for each, as Markdown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from stablerep.pipeline.claims import Claim, Judgement, Runs, overall
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import save
from stablerep.pipeline.text import aligned, markdown, plain
from stablerep.problems.settings import DISCOUNT, ProblemSettings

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


def write_report(stages: Iterable[Stage], out: Path, tell: Callable[[str], None]) -> str:
    """Write `report.md`, and return a short table of the statuses."""
    table, readings, details, figures, remarks = [], [], [], [], list[str]()
    for stage in stages:
        runs = _vetted(stage, out, remarks.append)
        for claim in stage.claims:
            table.append(_row(claim, found := claim.judgements(runs)))
            rows = [[name, f.measured, f.status] for name, f in found.items()]
            listed = markdown([["reading", "measurement [95% interval]", "status"], *rows])
            readings.append(f"### {claim.text}\n\nCriterion: {claim.criterion}.\n\n{listed}")
        details.append(stage.section(runs))
        for name, plot in stage.plots.items():
            shown = plot.caption and (runs.sweep if plot.swept else runs.single)(plot.folder)
            if shown and (out / "figures" / f"{name}.png").exists():
                figures.append(f"{plot.caption}\n\n![{name}](figures/{name}.png)\n")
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
        *(figures or ["None is drawn yet: run `stablerep plot`.\n"]),
    ]
    save({out / "report.md": "\n".join(sections)})
    return aligned(
        [["status", "claim"], *([row[-1], row[0].partition(" (Sec")[0]] for row in table)]
    )


def _row(claim: Claim, found: Mapping[str, Judgement]) -> list[str]:
    ours, statuses = next(iter(found.values())), [judgement.status for judgement in found.values()]
    text, held = f"{claim.text} (Section {claim.section})", statuses.count("holds")
    return [text, ours.finding or ours.measured, f"{held} of {len(found)}", overall(statuses)]


def _vetted(stage: Stage, out: Path, remark: Callable[[str], None]) -> Runs:
    """Return a stage's artifacts, leaving out runs with settings that the claims are not about."""

    def fits(saved: Saved, folder: str) -> bool:
        problem = ProblemSettings(discount=DISCOUNT).model_dump()
        problem["data"]["policy"] = None  # `model_dump` omits this key unless it is set
        wanted = dict(_leaves({"problem": problem})) | dict(_leaves(stage.required(folder)))
        found = [(k, v) for k, v in _leaves(saved.spec.model_dump()) if k not in saved.point]
        found = [pair for pair in found if pair != ("problem.data.horizon", 50)]  # a map's own
        if changes := saved and ", ".join(f"{k} = {v}" for k, v in found if wanted.get(k, v) != v):
            place = Path(folder, f"{stage.name}.csv").as_posix()
            remark(f"{place} is left out: it was run with {changes}.")
        return not changes

    def single(folder: str) -> Saved:
        return saved if fits(saved := stage.load(out / folder), folder) else stage.nothing(out)

    def sweep(folder: str) -> list[Saved]:
        runs = stage.load_sweep(out / folder)
        return runs if all(fits(saved, folder) for saved in runs) else []

    return Runs(cache(single), cache(sweep))


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting with its dotted key."""
    for key, value in values.items():
        key = prefix + key
        yield from _leaves(value, f"{key}.") if isinstance(value, dict) else [(key, value)]
