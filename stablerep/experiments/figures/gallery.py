"""Which figure comes from which artifacts, and which command makes those."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from stablerep.exceptions import InputError
from stablerep.experiments.figures import exact, learning, problem, samples, td
from stablerep.pipeline.saved import load, load_sweep
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.store import Writer, save
from stablerep.pipeline.style import house_style, writer


@dataclass(frozen=True)
class Entry:
    draw: Callable[[Any], Figure | None]
    stage: str
    folder: str = ""  # the `folder` of the spec in pipelines/ that makes it, and that spec's name
    swept: bool = False

    @property
    def command(self) -> str:
        return f"stablerep {self.stage}" + (f" pipelines/{self.folder}.yaml" if self.folder else "")


FIGURES = {
    "figure1": Entry(problem.figure1, "exact"),
    "figure2": Entry(exact.figure2, "exact"),
    "errors": Entry(exact.errors, "exact"),
    "figure3": Entry(samples.figure3, "samples"),
    "figure4": Entry(learning.figure4, "sgd"),
    "td": Entry(td.runs, "td"),
    "baird": Entry(td.runs, "td", "baird"),
    "sensitivity": Entry(exact.sensitivity, "exact", "sensitivity", swept=True),
    "recipes": Entry(learning.recipes, "sgd", "recipes"),
    "ablation": Entry(learning.recipes, "sgd", "ablation"),
    "sweep": Entry(exact.sensitivity, "exact", swept=True),  # a user's own, so never missed
}


def draw_all(out: Path, spec: PlotSpec, tell: Callable[[str], None]) -> list[str]:
    """Draw every figure that has artifacts under `out`, and return their names."""

    @cache
    def artifacts(stage: str, folder: str, swept: bool) -> object:
        return (load_sweep if swept else load)(out / folder, stage)

    files: dict[Path, Writer] = {}
    drawn, missing = [], dict[Entry, str]()
    with house_style():
        for name, entry in FIGURES.items():
            saved = artifacts(entry.stage, entry.folder, entry.swept)
            if figure := entry.draw(saved) if saved else None:
                paths = (out / "figures" / f"{name}.{suffix}" for suffix in spec.formats)
                files |= {path: writer(figure, path, spec.dpi) for path in paths}
                drawn.append(name)
            elif name != "sweep":
                missing[entry] = name
        if not drawn:
            raise InputError(
                f"{out} holds no artifacts to draw. Run `stablerep exact` first, or give --out."
            )
        save(files)
    for command in dict.fromkeys(entry.command for entry in missing if not entry.folder):
        names = [name for entry, name in missing.items() if entry.command == command]
        tell(f"no artifacts for {', '.join(names)}: run `{command}`.")
    if extras := [f"{name} (`{entry.command}`)" for entry, name in missing.items() if entry.folder]:
        tell(f"specs in the source tree make the others: {', '.join(extras)}.")
    return drawn
