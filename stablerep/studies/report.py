"""`studies.md`: what the saved studies found, as Markdown."""

from collections.abc import Callable, Mapping
from pathlib import Path

from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import save
from stablerep.studies import algorithms, control, recipes
from stablerep.studies.survey import findings

INTRODUCTION = """\
# Beyond the paper

This page is written from the artifacts that `stablerep studies` saves. It judges no claim of
Ghosh and Bellemare (ICML 2020): [report.md](report.md) does that.
"""
# By the name of the stage whose runs it reads.
SECTIONS: dict[str, Callable[[Runs], str]] = {
    "survey": findings.section,
    "sgd": recipes.section,
    "control": control.section,
    "td": algorithms.section,
}
CAPTIONS = {
    "survey": "The survey's errors against d, and what it solves with each amount of data.",
    "recipes": "The paper's recipes beside ours.",
    "ablation": "Our recipes with one ingredient changed at a time, and on smaller logs.",
    "control": "Policy iteration, with features built once or for each policy.",
    "q-learning": "Each basis's verdicts for TD(0) and for Q-learning.",
}


def write_studies(stages: Mapping[str, Stage], out: Path) -> list[Path]:
    """Write the page, if any study has been run, and return what was written."""
    parts: list[str] = []
    for name, section in SECTIONS.items():
        runs = Runs.of(stages[name], out)
        parts += filter(None, [section(runs), *runs.figures(CAPTIONS)])
    save(page := {out / "studies.md": "\n".join([INTRODUCTION, *parts])} if parts else {})
    return [*page]
