"""`studies.md`: what the saved studies found, as Markdown."""

from collections.abc import Callable, Mapping
from pathlib import Path

from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import save
from stablerep.studies import algorithms, control
from stablerep.studies.survey import findings

INTRODUCTION = """\
# Beyond the paper

`stablerep studies` wrote this page from the artifacts beside it. Nothing here tests a claim of
Ghosh and Bellemare (ICML 2020): `report.md` does that.
"""
RECIPES = """\
## Learning features from a log

Each recipe has the paper's budget. Ours need only a log of one-step transitions.
"""
# By the name of the stage whose runs it reads.
SECTIONS: dict[str, Callable[[Runs], str]] = {
    "survey": findings.section,
    "sgd": lambda runs: RECIPES if runs.having({}) else "",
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


def write_studies(stages: Mapping[str, Stage], out: Path) -> Path:
    parts = [INTRODUCTION]
    for name, section in SECTIONS.items():
        runs = Runs.of(stages[name], out)
        parts += [section(runs), *runs.figures(CAPTIONS)]
    save({out / "studies.md": "\n".join(filter(None, parts))})
    return out / "studies.md"
