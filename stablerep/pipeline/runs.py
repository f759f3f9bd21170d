"""Find a stage's runs by what their records say, wherever under `--out` they were saved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stablerep.pipeline.spec import settings_of
from stablerep.pipeline.stage import Plot, Saved, Stage, stamp
from stablerep.settings import DISCOUNT, ProblemSettings

DEPTH = 2  # of the subfolders that are searched
PAPER_HORIZON = 50


@dataclass
class Runs:
    """Every run of one stage, those nearest to `out` first, and which of them were asked for."""

    stage: Stage
    out: Path
    every: list[Saved]
    used: set[Path] = field(default_factory=set)
    # For a folder, the settings in which its run differs from the first that were asked for.
    unlike: dict[Path, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, stage: Stage, out: Path) -> "Runs":
        patterns = ("[!.]*/" * depth + f"{stage.name}*.json" for depth in range(DEPTH + 1))
        every: list[Saved] = []
        for folder in dict.fromkeys(p.parent for own in patterns for p in sorted(out.glob(own))):
            if all(saved.folder != folder for saved in every):  # else it is part of a sweep
                every += filter(None, [stage.load(folder), *stage.load_sweep(folder)])
        return cls(stage, out, every)

    def having(self, settings: Mapping[str, Any]) -> list[Saved]:
        """Return the runs on the paper's problem that have these settings, which may change it."""
        paper = dict(_leaves({"problem": ProblemSettings(discount=DISCOUNT)}))
        wanted, found = paper | dict(_leaves(settings)), []
        for saved in self.every:
            unlike = {k: v for k, v in _leaves(saved.spec) if wanted.get(k, v) != v}
            self.unlike.setdefault(saved.folder, unlike)
            found += [] if unlike else [saved]
        self.used |= {saved.folder for saved in found}
        return found

    def behind(self, plot: Plot) -> list[Saved]:
        """Return the run, or the runs of the sweep, that a figure is drawn from."""
        runs = [saved for saved in self.every if bool(saved.point) == plot.swept]
        places = [s.place for s in runs if s.place.relative_to(self.out).name == plot.spec]
        return [saved for saved in runs if saved.place in places[:1]]

    def named(self, spec: str = "") -> Saved | None:
        """Return the run of a shipped spec that has its own folder, or else the one in `out`."""
        found = self.behind(Plot(lambda saved: None, spec))
        self.used |= {saved.folder for saved in found}
        return next(iter(found), None)

    def figures(self, captions: Mapping[str, str]) -> Iterator[str]:
        """Yield, as Markdown, each of these figures that was drawn from runs that were used."""
        for name, plot in self.stage.plots.items():
            runs, path = self.behind(plot), self.out / "figures" / f"{name}.png"
            used = runs and all(saved.folder in self.used for saved in runs)
            if name in captions and used and path.exists() and stamp(runs) in path.read_bytes():
                yield f"{captions[name]}\n\n![{name}](figures/{name}.png)\n"

    def left_out(self) -> Iterator[str]:
        """Say so if the run in `out` itself was of no use, and why."""
        if self.out not in self.used and (unlike := self.unlike.get(self.out)):
            changes = ", ".join(f"{key} = {value}" for key, value in unlike.items())
            yield f"{self.stage.name}.csv is left out: it was run with {changes}."


def _leaves(values: BaseModel | Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """On the paper's map, a horizon that is not set is the paper's."""
    for key, value in settings_of(values):
        yield key, PAPER_HORIZON if key.endswith(".horizon") and not value else value
