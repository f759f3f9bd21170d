"""`plot`: draw every figure that has artifacts, and name the commands that make the others."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from stablerep.exceptions import InputError
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.stage import Stage
from stablerep.pipeline.store import Writer, save
from stablerep.pipeline.style import house_style, writer


def draw_all(
    stages: Iterable[Stage], out: Path, spec: PlotSpec, tell: Callable[[str], None]
) -> list[str]:
    """Draw into `out/figures`, and return the figures' names."""
    files: dict[Path, Writer] = {}
    notes, extras = [], []
    with house_style():
        for stage in stages:
            load, missing = cache(stage.load), []
            for name, plot in stage.plots.items():
                saved = (stage.load_sweep if plot.swept else load)(out / plot.folder)
                if figure := saved and plot.draw(saved):
                    paths = (out / "figures" / f"{name}.{suffix}" for suffix in spec.formats)
                    files |= {path: writer(figure, path, spec.dpi) for path in paths}
                elif plot.folder:
                    extras.append(f"{name} (`stablerep {stage.name} pipelines/{plot.folder}.yaml`)")
                elif not plot.swept:  # a user's own sweep is optional, so it gets no note
                    missing.append(name)
            if missing:
                notes += [f"no artifacts for {', '.join(missing)}: run `stablerep {stage.name}`."]
        if not files:
            raise InputError(f"{out} holds no artifacts to draw. Run `stablerep exact` first.")
        save(files)
    notes += [f"specs in the source tree make the others: {', '.join(extras)}."] if extras else []
    for note in notes:
        tell(note)
    return list(dict.fromkeys(path.stem for path in files))
