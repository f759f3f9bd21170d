"""Logs of transitions, and policy files."""

import math
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.arrays import Array, Indices, Mask, Matrix
from stablerep.exceptions import InputError
from stablerep.problems.model import Model
from stablerep.problems.problem import Log
from stablerep.readers.matrices import normalised_policy
from stablerep.readers.tables import Table, as_number, read_table, refuse_vague_endings


def read_log(path: Path, policy_file: Path | None) -> Model:
    """Return the empirical model of a log. Actions that only the policy names are kept too."""
    table = read_table(
        path,
        ("state", "action", "reward", "next_state"),
        ("terminated", "truncated", "count"),
    )
    refuse_vague_endings(path, [*table.columns, *table.ignored])
    ended = table.flags("terminated")
    table.flags("truncated")  # checked, but a truncated step bootstraps like any other
    rewards = table.numbers("reward")
    counts = table.numbers("count", 0.0) if "count" in table.columns else np.ones(len(ended))
    if not counts.any():
        raise InputError(f"{path}: every count is zero. Give some rows a positive count.")

    origins, moves = _labels(table, "state"), _labels(table, "action")
    arrivals = _labels(table, "next_state", optional=ended)
    states = _ordered([*origins, *(s for s, end in zip(arrivals, ended, strict=True) if not end)])
    planned = _labels(_policy_table(policy_file), "action") if policy_file else []
    actions = _ordered([*moves, *planned])
    limits.require(
        f"{path}, {len(states):,} states × {len(actions):,} actions",
        len(states) * len(actions),
        limits.PAIRS,
        "For continuous states, check features from data instead.",
    )
    pairs = _positions(origins, states) * len(actions) + _positions(moves, actions)
    next_states = np.where(ended, len(states), _positions(arrivals, states))

    rows, inverse = np.unique(
        np.column_stack([pairs, rewards, next_states])[counts > 0], axis=0, return_inverse=True
    )
    totals = np.bincount(inverse.ravel(), counts[counts > 0]).astype(np.float64)
    log = Log(rows[:, 0].astype(np.intp), rows[:, 1], rows[:, 2].astype(np.intp), totals)

    notes = [*_lookalikes(states, "states"), *_lookalikes(actions, "actions")]
    if table.ignored:
        notes.append(f"{path}: ignored {_some(list(table.ignored), 'column')}.")
    if final := _ordered(set(arrivals) - set(states.tolist()) - {""}).tolist():
        notes.append(f"dropped {_some(final, 'state')}, entered only on termination.")
    if idle := np.delete(states, log.pairs // len(actions)).tolist():
        notes.append(f"no data from {_some(idle, 'state')}: taken to stay put with reward 0.")
    return empirical_model(log, states, actions, tuple(notes))


def empirical_model(log: Log, states: Array, actions: Array, notes: tuple[str, ...] = ()) -> Model:
    """Return the model of a log's frequencies. An unlogged pair stays put with reward 0."""
    size = len(states) * len(actions)
    visits = np.bincount(log.pairs, log.counts, size)
    shares = log.counts / visits[log.pairs]
    unlogged = np.flatnonzero(visits == 0)
    rows, columns = np.r_[log.pairs, unlogged], np.r_[log.next_states, unlogged // len(actions)]
    transitions = scipy.sparse.csr_array(
        (np.r_[shares, np.ones(len(unlogged))], (rows, columns)), shape=(size, len(states) + 1)
    )[:, :-1]
    reward = np.bincount(log.pairs, shares * log.rewards, size).astype(np.float64)
    weights = visits / float(visits.sum())
    return Model(transitions, reward, states, actions, weights=weights, notes=notes, log=log)


def read_policy(path: Path, states: Array, actions: Array, idle: Mask) -> tuple[Matrix, list[str]]:
    """Return the policy (S, A) in a file, and notes. It may leave out `idle` states."""
    table = _policy_table(path)
    chances = table.numbers("probability", 0.0)
    named = _labels(table, "state")
    rows = _positions(named, states)
    moves = _labels(table, "action")
    if len(actions) == len({str(action).lower() for action in actions}):
        columns = _positions([m.lower() for m in moves], np.char.lower(actions.astype(str)))
    else:
        columns = _positions(moves, actions)
    if (columns < 0).any():
        known = ", ".join(map(str, actions[:10]))
        raise table.fault(int(columns.argmin()), "action", f"The problem's actions are {known}.")

    policy = np.full((len(states), len(actions)), np.nan)
    for row in np.flatnonzero(rows >= 0):
        if not np.isnan(policy[rows[row], columns[row]]):
            raise table.fault(
                int(row), "action", f"State {named[row]} has it already. Keep one row."
            )
        policy[rows[row], columns[row]] = chances[row]
    absent = np.isnan(policy).all(axis=1)
    notes = []
    if strangers := _ordered(named[row] for row in np.flatnonzero(rows < 0)).tolist():
        notes.append(f"{path}: ignored {_some(strangers, 'state')}, which the problem lacks.")
    try:
        if (absent & ~idle).any():
            raise InputError(
                f"{path} has no row for {_some(states[absent & ~idle].tolist(), 'state')}. "
                "Give every state its probabilities."
            )
        policy[absent] = 1 / len(actions)
        return normalised_policy(np.nan_to_num(policy), f"{path}: probability", states), notes
    except InputError as error:  # a misspelt state is the likely cause
        raise InputError("\n".join([str(error), *notes])) from None


def _policy_table(path: Path) -> Table:
    return read_table(path, ("state", "action", "probability"))


def _labels(table: Table, column: str, optional: Mask | None = None) -> list[str]:
    labels = table.labels(column)
    for row, label in enumerate(labels):
        if not label and (optional is None or not optional[row]):
            raise table.fault(row, column, "Fill it in, or remove the row.")
    return labels


def _ordered(labels: Iterable[str]) -> Array:
    """Return the distinct labels, in numerical order if all are numbers and otherwise as text."""
    distinct = sorted(set(labels))
    values = {label: as_number(label) for label in distinct}
    if all(value is not None and math.isfinite(value) for value in values.values()):
        distinct.sort(key=lambda label: values[label] or 0.0)
    return np.array(distinct, dtype=str)


def _positions(labels: list[str], known: Array) -> Indices:
    """Return each label's place among the known ones, or −1."""
    index = {str(label): place for place, label in enumerate(known.tolist())}
    return np.array([index.get(label, -1) for label in labels], dtype=np.intp)


def _lookalikes(labels: Array, kind: str) -> list[str]:
    seen: dict[float | str, str] = {}
    for label in labels.tolist():
        value = as_number(label)
        folded = normalize("NFKC", label).casefold().removesuffix(".")
        first = seen.setdefault(folded if value is None else value, label)
        if first != label:
            return [f"{first!r} and {label!r} are read as different {kind}."]
    return []


def _some(labels: list[str], kind: str) -> str:
    if len(labels) == 1:
        return f"{kind} {labels[0]}"
    more = ", …" if len(labels) > 3 else ""
    return f"{len(labels):,} {kind}s ({', '.join(map(str, labels[:3]))}{more})"
