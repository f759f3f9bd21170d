"""`plot`: draw every figure that has artifacts, and name the commands that make the others."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stablerep.exceptions import InputError
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.spec import PlotSpec
from stablerep.pipeline.stage import Stage, stamp
from stablerep.pipeline.store import Writer, publish
from stablerep.pipeline.style import MAKER, house_style, named, writer


def draw_all(
    stages: Iterable[Stage], out: Path, spec: PlotSpec, tell: Callable[[str], None]
) -> list[Path]:
    """Draw into `out/figures`, say which commands make the rest, and return what was written."""
    files: dict[Path, Writer | str] = {}
    missing, folder = [], out / "figures"
    with house_style(spec), noting_glyphs(tell):
        for stage in stages:
            runs = Runs.of(stage, out)
            for name, plot in stage.plots.items():
                found = runs.behind(plot)
                if figure := found and plot.draw(found if plot.swept else found[0]):
                    paths = (folder / f"{name}.{suffix}" for suffix in spec.formats)
                    files |= {path: writer(figure, path, spec.dpi, stamp(found)) for path in paths}
                elif name.startswith("figure"):  # only the paper's own are missed
                    missing.append(f"{name} (`stablerep {stage.name}`)")
            for saved in (own for own in runs.every if own.folder == out and spec.labels):
                pages = stage.pages(saved, spec.labels) if stage.pages else {}
                files |= {folder / name: text for name, text in pages.items()}
        if not files:
            raise InputError(
                f"{out} holds no artifacts to draw. Run a stage such as exact into it first."
            )
        # Our own figures can be drawn again from their results, so only other files are kept.
        images = (path for path in files if callable(files[path]) and path.is_file())
        publish(
            files, out, "plot", tell, spare=[p for p in images if MAKER.encode() in p.read_bytes()]
        )
    if unused := sorted(spec.labels.keys() - named()):
        tell(f"no label is used for {', '.join(unused)}. The figures show {', '.join(named())}.")
    if missing:
        tell(f"not drawn, for lack of artifacts: {', '.join(missing)}.")
    return list(files)


@contextmanager
def noting_glyphs(tell: Callable[[str], None]) -> Iterator[None]:
    """Turn Matplotlib's warnings on each missing glyph into one note."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        yield
    glyphs = set()
    for own in caught:
        if found := re.match(r"Glyph (\d+)", str(own.message)):
            glyphs.add(chr(int(found[1])))
        elif not str(own.message).startswith("Matplotlib currently does not support"):
            warnings.warn(own.message, stacklevel=2)
    if glyphs:
        tell(f"the figures' font lacks {' '.join(sorted(glyphs))}. Use other names, or `labels`.")
