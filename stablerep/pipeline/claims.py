"""A claim of the paper, and how it is judged from saved artifacts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stablerep.pipeline.saved import Saved

SEEDS = 10  # the fewest from which a claim about medians is judged


class NotRunError(Exception):
    """The artifacts lack what a claim needs."""


class Runs(NamedTuple):
    """A stage's artifacts, by their folder under `--out`."""

    single: Callable[[str], Saved]
    sweep: Callable[[str], list[Saved]]


class Finding(NamedTuple):
    parts: list[bool]  # one for each part of the criterion
    measured: str

    @property
    def status(self) -> str:
        return "holds" if all(self.parts) else "partly" if any(self.parts) else "fails"


class Claim(NamedTuple):
    text: str
    criterion: str
    judge: Callable[[Runs], Finding]


def require_values(*values: float) -> None:
    """Refuse to judge a claim by a value that the artifacts do not hold."""
    if np.isnan(values).any():
        raise NotRunError("values that are empty in the artifacts")
