"""`report`: the paper's claims, with a status for each, as Markdown."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from stablerep.experiments.claims import CLAIMS, Artifacts, NotRunError
from stablerep.experiments.td import agreeing
from stablerep.learning.recipes import PAPER_RECIPES, RECIPES
from stablerep.pipeline.saved import Rows, Saved, load, load_sweep
from stablerep.pipeline.spec import SgdSpec
from stablerep.pipeline.store import Row, as_text, save
from stablerep.pipeline.text import aligned
from stablerep.problems.settings import DISCOUNT, ProblemSettings

CAPTIONS = {  # each with the stage and folder that it shows
    "figure1": ("exact", "", "Figure 1. The problem and its data distribution."),
    "figure2": ("exact", "", "Figure 2. Stability and policy error of the exact representations."),
    "errors": ("exact", "", "The two other errors of Appendix C.2."),
    "figure3": ("samples", "", "Figure 3. Estimation from samples."),
    "figure4": ("sgd", "", "Figure 4. The paper's two gradient recipes."),
    "td": ("td", "", "TD(0) runs against their verdicts."),
    "baird": ("td", "baird", "TD(0) on Baird's example, one transition at a time."),
    "sensitivity": (
        "exact",
        "sensitivity",
        "Stability under the choices that the paper leaves open.",
    ),
    "recipes": ("sgd", "recipes", "The paper's recipes, and two that learn from a log alone."),
}
LISTED_DISAGREEMENTS = 20
INTRODUCTION = """\
# Which of the paper's claims hold?

The empirical claims of Section 5 of Ghosh and Bellemare (ICML 2020), judged by `stablerep report`
from the artifacts beside this file. The paper gives no thresholds, so the criteria are ours. A
claim **holds** if all of its criterion is met, holds **partly** if some is, and **fails** if
none is.
"""


def write_report(out: Path, tell: Callable[[str], None]) -> tuple[str, Path]:
    """Write `report.md`, and return a short table of the statuses and the file's path."""
    remarks: list[str] = []
    foreign: set[tuple[str, str]] = set()

    def vetted(
        stage: str, folder: str, saved: Saved | None, free: Iterable[str] = ()
    ) -> Saved | None:
        """Pass a stage's artifacts, unless they are of something that the claims are not about."""
        changes = (
            _departures(saved, "baird" if folder == "baird" else "four-rooms") if saved else {}
        )
        if listed := [f"{key} = {value}" for key, value in changes.items() if key not in free]:
            place = f"{folder}/{stage}.csv".lstrip("/")
            remarks.append(f"{place} is left out: it was run with {', '.join(listed)}.")
            foreign.add((stage, folder))
            return None
        return saved

    places = [
        ("exact", ""),
        ("exact", "full"),
        ("samples", ""),
        ("sgd", ""),
        ("td", ""),
        ("td", "baird"),
    ]
    artifacts = Artifacts(*(vetted(stage, sub, load(out / sub, stage)) for stage, sub in places))
    vetted("sgd", "recipes", load(out / "recipes", "sgd"))
    sweep = load_sweep(out / "sensitivity", "exact")
    if not all(vetted("exact", "sensitivity", saved, free=point) for point, saved in sweep):
        sweep = []
    table = []
    for claim in CLAIMS:
        try:
            finding = claim.judge(artifacts)
            table.append([claim.text, claim.criterion, finding.measured, finding.status])
        except NotRunError as missing:
            table.append([claim.text, claim.criterion, f"needs {missing}", "not run"])
    for remark in remarks:
        tell(remark)

    counts = Counter(row[-1] for row in table)
    tally = [f"{s}: {counts[s]}" for s in ("holds", "partly", "fails", "not run") if counts[s]]
    sections = [
        INTRODUCTION,
        f"The {len(table)} claims by status are {', '.join(tally)}.\n",
        _markdown(["claim", "criterion", "measured", "status"], table),
        *(f"{_plain(remark)}\n" for remark in remarks),
        _disagreements([saved for saved in (artifacts.td, artifacts.baird) if saved]),
        _sensitivity(sweep),
        _figures(out, foreign),
    ]
    path = out / "report.md"
    save({path: as_text("\n".join(filter(None, sections)))})
    return aligned([["status", "claim"], *([row[-1], row[0]] for row in table)]), path


def _departures(saved: Saved, source: str) -> dict[str, Any]:
    """Return the settings in which a run departs from the paper's experiment."""
    paper: dict[str, Any] = {
        "problem": ProblemSettings(source=source, discount=DISCOUNT).model_dump()
    }
    if saved.stage == "samples":
        paper["known_policy"] = False
    if saved.stage == "sgd":
        paper |= SgdSpec().model_dump(include={"d", "batch", "steps"})
        paper["recipes"] = {name: RECIPES[name].model_dump() for name in PAPER_RECIPES}
    return dict(_differences(paper, saved.spec, ""))


def _differences(wanted: Any, found: Any, key: str) -> list[tuple[str, Any]]:
    if isinstance(wanted, dict) and isinstance(found, dict):
        shared = (name for name in wanted if name in found)
        return [d for k in shared for d in _differences(wanted[k], found[k], f"{key}.{k}")]
    return [] if wanted == found else [(key[1:], found)]


def _disagreements(runs: list[Saved]) -> str:
    table = []
    for saved in runs:
        for row in saved.table.rows:
            if not len(agreeing(Rows([row]))):
                basis = f"{_plain(row['method'])}, d = {row['d']:.0f}"
                table.append([basis, row["update"], row["verdict"], row["outcome"], _why(row)])
    if not table:
        return ""
    header = ["basis", "update", "verdict", "outcome", "why"]
    more = (
        f"\nThe td.csv files hold all {len(table)}.\n" if len(table) > LISTED_DISAGREEMENTS else ""
    )
    listed = _markdown(header, table[:LISTED_DISAGREEMENTS])
    return f"## TD runs that do not agree with their verdict\n\n{listed}{more}"


def _why(row: Row) -> str:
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


def _sensitivity(runs: list[tuple[dict[str, Any], Saved]]) -> str:
    if not runs:
        return ""
    methods = runs[0][1].table.distinct("method")
    table = [
        [_plain(", ".join(map(str, point.values())))]
        + [_stable_count(saved.table.where(method=method)) for method in methods]
        for point, saved in runs
    ]
    header = [", ".join(key.rpartition(".")[2] for key in runs[0][0]), *methods]
    return (
        "## Sensitivity\n\nFor how many d each method is stable, of the first "
        f"{len(runs[0][1].table.distinct('d'))}, under each reading of the paper.\n\n"
        + _markdown([_plain(cell) for cell in header], table)
    )


def _stable_count(rows: Rows) -> str:
    if not len(rows):
        return "not run"
    stable, undecided = (len(rows.where(verdict=verdict)) for verdict in ("stable", "undecided"))
    return f"{stable}, and {undecided} undecided" if undecided else str(stable)


def _figures(out: Path, foreign: set[tuple[str, str]]) -> str:
    drawn = [
        f"{caption}\n\n![{name}](figures/{name}.png)\n"
        for name, (stage, folder, caption) in CAPTIONS.items()
        if (out / "figures" / f"{name}.png").exists() and (stage, folder) not in foreign
    ]
    return "## Figures\n\n" + ("\n".join(drawn) or "None is drawn yet: run `stablerep plot`.\n")


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _plain(text: str) -> str:
    """Keep a user's text from being read as Markdown, HTML or maths."""
    return re.sub(r"[\\`*_\[\]<>|$&~]", r"\\\g<0>", " ".join(text.split()))
