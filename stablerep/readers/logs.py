"""Logs of transitions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from stablerep import limits
from stablerep.arrays import Array
from stablerep.exceptions import InputError
from stablerep.problems import policies
from stablerep.problems.model import Log, Model
from stablerep.tables import as_number, ordered, positions, read_table, some

COLUMNS = ("state", "action", "reward", "next_state")
_ENDING = re.compile(r"(^|_)(dones?|terminals?|terminat(e|ed|eds|es|ions?)|is_last|ended)$")


def read_log(path: Path, policy_file: str | None) -> Model:
    """Return the empirical model of a log. Actions that only the policy names are kept too."""
    table = read_table(path, COLUMNS, ("terminated", "truncated", "count"))
    refuse_vague_endings(path, [*table.columns, *table.ignored])
    ended, rewards = table.flags("terminated"), table.numbers("reward")
    table.flags("truncated")  # checked, but a truncated step bootstraps like any other
    counts = table.numbers("count", 0.0) if "count" in table.columns else np.ones(len(ended))
    if not counts.any():
        raise InputError(f"{path}: every count is zero. Give some rows a positive count.")

    origins, moves = table.labels("state"), table.labels("action")
    arrivals = table.labels("next_state", optional=ended)
    states = ordered([*origins, *(s for s, end in zip(arrivals, ended, strict=True) if not end)])
    planned = (
        read_table(Path(policy_file), policies.COLUMNS).labels("action") if policy_file else []
    )
    actions = ordered([*moves, *planned])
    what = f"{path}, {len(states):,} states × {len(actions):,} actions"
    remedy = "For continuous states, check features from data instead."
    limits.require(what, len(states) * len(actions), limits.PAIRS, remedy)
    pairs = positions(origins, states) * len(actions) + positions(moves, actions)
    steps = np.c_[pairs, rewards, np.where(ended, len(states), positions(arrivals, states))]
    rows, inverse = np.unique(steps[counts > 0], axis=0, return_inverse=True)
    totals = np.bincount(inverse.ravel(), counts[counts > 0]).astype(np.float64)
    log = Log(rows[:, 0].astype(np.intp), rows[:, 1], rows[:, 2].astype(np.intp), totals)

    notes = [*_lookalikes(states, "states"), *_lookalikes(actions, "actions")]
    if table.ignored:
        notes.append(f"{path}: ignored {some(table.ignored, 'column')}.")
    if len(final := ordered(set(arrivals) - {*states.tolist(), ""})):
        notes.append(f"dropped {some(final, 'state')}, entered only on termination.")
    if len(idle := np.delete(states, log.pairs // len(actions))):
        notes.append(f"no data from {some(idle, 'state')}: taken to stay put with reward 0.")
    return replace(log.model(states, actions), notes=tuple(notes))


def refuse_vague_endings(path: Path, names: Sequence[str]) -> None:
    """Refuse a `done` column or array, or one like it: ignoring it could flip the verdict."""
    if "terminated" not in names and (name := next(filter(_ENDING.search, names), None)):
        raise InputError(
            f"{path}: `{name}` is ambiguous. Name it `terminated` if the episode really ended, "
            "which stops bootstrapping, or `truncated` if it was only cut short."
        )


def _lookalikes(labels: Array, kind: str) -> list[str]:
    seen: dict[float | str, str] = {}
    for label in labels.tolist():
        value, folded = as_number(label), normalize("NFKC", label).casefold().removesuffix(".")
        if (first := seen.setdefault(folded if value is None else value, label)) != label:
            return [f"{first!r} and {label!r} are read as different {kind}."]
    return []
