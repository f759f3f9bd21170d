"""Resample blocks of transitions, and judge each resample as the batch itself is judged."""

from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral
from typing import Any

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.inertia import Verdict
from stablerep.linalg.seeds import generator
from stablerep.stability.projection.blocks import Blocks
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.operator import given
from stablerep.stability.projection.project import System, narrow, project
from stablerep.stability.projection.projection import Source

FEW_BLOCKS = 20  # with fewer, a share near 0 or 1 is often on the wrong side
RESAMPLES = 10_000


@dataclass(frozen=True)
class Resampling:
    resamples: int
    seed: int
    blocks: Blocks | None = None  # a monitor's; a batch is cut into blocks when it is judged

    def __post_init__(self) -> None:
        if not isinstance(self.resamples, Integral) or not 0 < self.resamples <= RESAMPLES:
            raise InputError(
                f"bootstrap is {self.resamples}. It must lie between 0 and {RESAMPLES:,}."
            )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"seed is {self.seed}. It must be a whole number, at least 0.")

    def stable_share(self, system: System) -> tuple[float, list[str]]:
        """Return the share of resamples on which TD(0) is judged stable, and any cautions."""
        require_width(system.dimension)
        whole = narrow(system)
        blocks = self.blocks or _blocks(whole.source)
        factors = [blocks.parts[key] for key in sorted(blocks.parts)]
        if (size := len(factors)) < 2:
            raise InputError("the bootstrap needs at least two episodes, but there is one.")
        sums, stable = [factor.sums() for factor in factors], 0
        rng = generator(self.seed, "bootstrap")
        for counts in rng.multinomial(size, [1 / size] * size, self.resamples).tolist():
            if any(count and not part.blank for part, count in zip(sums, counts, strict=True)):
                reread = partial(_combined, factors, counts)
                source = DataSource(_combined(sums, counts), whole.discount, reread)
                stable += project(source, whole.rank_tol).verdict(given) is Verdict.STABLE
        return stable / self.resamples, _notes(blocks)


def require_width(width: int) -> None:
    remedy = "Leave out the bootstrap, or use fewer features."
    limits.require("columns with the bootstrap", width, limits.BOOTSTRAP_COLUMNS, remedy)


def _blocks(source: Source) -> Blocks:
    if not (batch := source.batch):
        raise InputError("`bootstrap` resamples transitions. With a problem there are none.")
    empty = Blocks(batch.width, batch.episode is not None, batch.sparse)
    return reduce(Blocks.with_rows, batch.chunks(), empty)


def _combined(parts: list[Any], counts: list[int]) -> Any:
    """Return the moments of a resample that holds part k `counts[k]` times."""
    first, *others = (k for k, count in enumerate(counts) if count)
    moments = parts[first].plus(parts[first], counts[first] - 1)
    for k in others:
        moments = moments.plus(parts[k], counts[k])
    return moments


def _notes(blocks: Blocks) -> list[str]:
    notes = []
    if not blocks.by_episode:
        notes.append("no `episode` array, so the bootstrap resamples runs of consecutive rows.")
    if (size := len(blocks.parts)) < FEW_BLOCKS:
        notes.append(
            f"too few blocks for the bootstrap: {size}. With under {FEW_BLOCKS} episodes, "
            "stable_share can be near 0 or 1 and still wrong."
        )
    return notes
