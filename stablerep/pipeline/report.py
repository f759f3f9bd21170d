"""`report`: the paper's claims, with a status for each, as Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from stablerep.pipeline.claims import NotRunError, Runs
from stablerep.pipeline.saved import Saved
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import save
from stablerep.pipeline.text import aligned, markdown, plain
from stablerep.problems.settings import DISCOUNT, ProblemSettings

INTRODUCTION = """\
# Which of the paper's claims hold?

The empirical claims of Section 5 of Ghosh and Bellemare (ICML 2020), judged by `stablerep report`
from the artifacts beside this file. The paper gives no thresholds, so the criteria are ours. A
claim **holds** if all of its criterion is met, holds **partly** if some is, and **fails** if
none is.
"""


def write_report(stages: Iterable[Stage], out: Path, tell: Callable[[str], None]) -> str:
    """Write `report.md`, and return a short table of the statuses."""
    table, details, figures, remarks = [], [], [], list[str]()
    for stage in stages:
        runs = _vetted(stage, out, remarks.append)
        for text, criterion, judge in stage.claims:
            try:
                finding = judge(runs)
                table.append([text, criterion, finding.measured, finding.status])
            except NotRunError as missing:
                table.append([text, criterion, f"needs {missing}", "not run"])
        details.append(stage.section(runs))
        for name, plot in stage.plots.items():
            shown = plot.caption and (runs.sweep if plot.swept else runs.single)(plot.folder)
            if shown and (out / "figures" / f"{name}.png").exists():
                figures.append(f"{plot.caption}\n\n![{name}](figures/{name}.png)\n")
    for remark in remarks:
        tell(remark)
    tally = [f"{status}: {n}" for status, n in Counter(row[-1] for row in table).most_common()]
    sections = [
        INTRODUCTION,
        f"The {len(table)} claims by status are {', '.join(tally)}.\n",
        markdown([["claim", "criterion", "measured", "status"], *table]),
        *(f"{plain(remark)}\n" for remark in remarks),
        *filter(None, details),
        "## Figures\n",
        *(figures or ["None is drawn yet: run `stablerep plot`.\n"]),
    ]
    save({out / "report.md": "\n".join(sections)})
    return aligned([["status", "claim"], *([row[-1], row[0]] for row in table)])


def _vetted(stage: Stage, out: Path, remark: Callable[[str], None]) -> Runs:
    """Return a stage's artifacts, but for those of something that the claims are not about."""

    def fits(saved: Saved, folder: str) -> bool:
        problem = ProblemSettings(discount=DISCOUNT).model_dump()
        wanted = dict(_leaves({"problem": problem})) | dict(_leaves(stage.required(folder)))
        found = [(k, v) for k, v in _leaves(saved.spec.model_dump()) if k not in saved.point]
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
