"""A claim of the paper, and how it is judged from saved artifacts."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from stablerep.pipeline.runs import Runs

SEEDS = 40  # the fewest from which a claim about random runs is judged


class NotRunError(Exception):
    """The artifacts lack what a claim needs."""


class Judgement(NamedTuple):
    parts: list[bool | None]  # one for each part of the criterion; None where it is not settled
    measured: str
    finding: str = ""  # the measurement in at most 30 words

    @property
    def status(self) -> str:
        if not self.parts:
            return "not run"
        if any(part is not None and not part for part in self.parts):
            return "fails"
        return "inconclusive" if None in self.parts else "holds"


Judge: TypeAlias = Callable[[Runs], Judgement]


class Claim(NamedTuple):
    topic: str  # a few words that name it in a sentence
    text: str  # in our words, with the paper's qualifiers
    section: str
    criterion: str
    readings: Mapping[str, Judge]  # one for each way to fill in the paper's gaps, ours first

    def judgements(self, runs: Runs) -> dict[str, Judgement]:
        found = {}
        for reading, judge in self.readings.items():
            try:
                found[reading] = judge(runs)
            except NotRunError as missing:
                found[reading] = Judgement([], f"needs {missing}")
        return found


def overall(statuses: Collection[str]) -> str:
    """Return a claim's status, which counts its readings."""
    counts, total = Counter(statuses), len(statuses)
    if counts["not run"]:
        return "not run" if counts["not run"] == total else "incomplete"
    if counts["inconclusive"] == total:
        return f"inconclusive under {total} of {total}"
    others = (f", {s} under {counts[s]}" for s in ("fails", "inconclusive") if counts[s])
    return f"holds under {counts['holds']} of {total}{''.join(others)}"


def require_values(*values: float) -> None:
    """Refuse to judge a claim by a value that the artifacts do not hold."""
    if np.isnan(values).any():
        raise NotRunError("values that are empty in the artifacts")
