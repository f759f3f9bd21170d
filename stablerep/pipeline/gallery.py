"""`plot`: draw every figure that has artifacts, and name the commands that make the others."""

from collections.abc import Callable, Iterable
from pathlib import Path

from stablerep.exceptions import InputError
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.stage import Stage, stamp
from stablerep.pipeline.store import Writer, save
from stablerep.pipeline.style import house_style, named, writer


def draw_all(
    stages: Iterable[Stage], out: Path, spec: PlotSpec, tell: Callable[[str], None]
) -> list[str]:
    """Draw into `out/figures`, say which commands make the rest, and return the figures' names."""
    files: dict[Path, Writer] = {}
    missing = []
    with house_style(spec):
        for stage in stages:
            runs = Runs.of(stage, out)
            for name, plot in stage.plots.items():
                found = runs.behind(plot)
                if figure := found and plot.draw(found if plot.swept else found[0]):
                    paths = (out / "figures" / f"{name}.{suffix}" for suffix in spec.formats)
                    files |= {path: writer(figure, path, spec.dpi, stamp(found)) for path in paths}
                elif name.startswith("figure"):  # only the paper's own are missed
                    missing.append(f"{name} (`stablerep {stage.name}`)")
        if not files:
            raise InputError(
                f"{out} holds no artifacts to draw. Run a stage such as exact into it first."
            )
        save(files)
    if unused := sorted(spec.labels.keys() - named()):
        tell(f"no label is used for {', '.join(unused)}. The figures show {', '.join(named())}.")
    if missing:
        tell(f"not drawn, for lack of artifacts: {', '.join(missing)}.")
    return list(dict.fromkeys(path.stem for path in files))
