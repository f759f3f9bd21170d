"""Tables of transitions: a log of observed ones, or an edge list of their probabilities."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Mask
from stablerep.problems.edges import edge_model, without_placeholders
from stablerep.problems.model import Log, Model
from stablerep.problems.policies import read_policy_table
from stablerep.problems.settings import ProblemSettings
from stablerep.readers.masks import is_mask, mask_note, witnesses
from stablerep.readers.steps import CLOCKS, INDEXES, link_steps
from stablerep.readers.table_files import read_table
from stablerep.readers.tables import FLAGS, TRUTHS, Table, as_number, ordered, positions, some
from stablerep.readers.unread import DISCOUNTS, IN_EDGE_LISTS, IN_LOGS, IN_STEPS, unread_notes

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ("state", "action", "reward")
OPTIONAL = ("next_state", "terminated", "truncated", "count", "probability")
# The keys of `problem.columns`. `propensity` is not read: it marks a column as safe to ignore.
NAMES = (*COLUMNS, *OPTIONAL, "episode", "step", "mask", "not_done", "discount", "propensity")


def read_transitions(source: "Path | DataFrame", settings: ProblemSettings) -> Model:
    """Return the model in an edge list, which has a `probability` column, or in a log."""
    policy_file, columns = settings.target.file, dict(settings.columns)
    # With a policy file, the heading given for `probability` may be in that file only.
    aliases = {n: columns.pop(n) for n in ["probability"] if policy_file and n in columns}
    table = read_table(
        source, COLUMNS, OPTIONAL, also=_telling, columns=columns, aliases=aliases, glimpse=_by_step
    )
    path, stepwise = table.path, _by_step(table.columns)
    if stepwise and ("episode" not in table.columns or "probability" in table.columns):
        raise InputError(
            f"{path}: no column next_state (found: {', '.join([*table.columns, *table.ignored])}). "
            "A log with one row for each step may have `episode` in its place. If yours has "
            "another name, give it in problem.columns, as in {next_state: next_obs}."
        )
    ended, discount, notes = _endings(table, policy_file, stepwise)
    table.columns["reward"] = [TRUTHS.get(cell.lower(), cell) for cell in table.columns["reward"]]
    if stepwise:
        ended, remarks = link_steps(table, ended)
        notes += remarks
    table.flags("truncated")  # checked, but a truncated step bootstraps like any other
    is_log = "probability" not in table.columns
    if not is_log and "count" in table.columns:
        raise InputError(
            f"{path} has both `probability` and `count`. Keep the first for a model, whose ξ "
            "comes from problem.data, or the second for a log."
        )
    rewards, share = (
        table.numbers("reward", barred=not is_log),
        "count" if is_log else "probability",
    )
    counts = table.numbers(share, 0.0) if share in table.columns else np.ones(len(ended))
    if not counts.any():
        raise InputError(f"{path}: every {share} is zero. Give some rows a positive {share}.")

    origins, moves = table.labels("state"), table.labels("action")
    arrivals = table.labels("next_state", optional=ended)
    states = ordered([*origins, *(s for s, end in zip(arrivals, ended, strict=True) if not end)])
    actions = ordered(moves)
    if is_log and policy_file:  # which may take actions that the log never does
        actions = _with_planned(actions, read_policy_table(Path(policy_file), settings.columns))
    what = f"{path}, {len(states):,} states × {len(actions):,} actions"
    remedy = "For continuous states, check features from data instead."
    limits.require(what, len(states) * len(actions), limits.PAIRS, remedy)
    pairs = positions(origins, states) * len(actions) + positions(moves, actions)
    entered = positions(arrivals, states)
    successors = np.where(ended, len(states), entered)

    alike = [*_lookalikes(states, "states"), *_lookalikes(actions, "actions")]
    notes += alike
    if len(final := ordered(set(arrivals) - {*states.tolist(), ""})):
        notes.append(f"dropped {some(final, 'state')}, entered only on termination.")
    rows = Log(pairs, rewards, successors, counts)
    if is_log:
        model = _distinct(rows).model(states, actions)
        if len(idle := np.delete(states, pairs[counts > 0] // len(actions))):
            notes.append(
                f"no data from {some(idle, 'state')}, so the agent is taken to stay there with "
                "reward 0. If episodes end there, mark the rows that lead there `terminated`."
            )
    else:
        hint = (
            "If this is a log, and the column holds the logged action's probability, name it "
            "`propensity`."
        )
        rows = without_placeholders(rows, entered, len(actions))
        final = np.intersect1d(entered[ended], rows.pairs // len(actions))
        if len(final := np.setdiff1d(final, entered[~ended])):
            notes.append(
                f"episodes may start in {some(states[final], 'state')}, entered only on "
                "termination. If they only end there, remove the rows that lead out of there."
            )
        model = edge_model(
            rows, states, actions, f"{path}: probability", " " + (alike or [hint])[0]
        )
        notes.append(f"{path} has a probability column, so it is read as a model and not a log.")
    return replace(model, discount=discount, notes=(*notes, *model.notes))


def _by_step(header: Collection[str]) -> bool:
    return "next_state" not in header


def _telling(header: list[str]) -> list[str]:
    """Return the columns that may say where episodes end, or which row follows which."""
    indexes = [name for name in INDEXES if name or not header[0]]
    order = ("episode", "step", *CLOCKS, *indexes) if _by_step(header) else ()
    return [name for name in header if is_mask(name) or witnesses([name]) or name in order]


def _endings(
    table: Table, policy_file: str | None, stepwise: bool
) -> tuple[Mask, float | None, list[str]]:
    """Return which rows end an episode, the table's own discount, and notes on its columns."""
    path, read, discount, notes = table.path, {*COLUMNS, *OPTIONAL} & {*table.columns}, None, []
    masks = {name: _mask(table, name) for name in table.columns if is_mask(name)}
    read |= {*masks, "episode", "step", ""} & {*table.columns}
    for name in [name for name in DISCOUNTS if name in masks][:1]:
        low, high = masks[name].min(), masks[name].max()
        if 0 < low == high < 1 or (low == high == 1 and name == "gamma"):
            discount = float(masks.pop(name)[0])
            notes.append(f"{path}: `{name}` is {discount} in every row, so it is read as γ.")
    ended = table.flags("terminated")
    if masks:
        flags = {name: table.flags(name) for name in witnesses(table.columns)}
        remedy = "A table has one discount: set problem.discount, and mark endings in `terminated`."
        notes.append(mask_note(path, [masks | flags], table.place, remedy, mapped=True))
        ended = next(iter(masks.values())) == 0
        read.add("terminated")
    unread = [name for name in [*table.columns, *table.ignored] if name not in read]
    read |= {"policy file"} if policy_file else set()
    suspects = IN_EDGE_LISTS if "probability" in read else IN_STEPS if stepwise else IN_LOGS
    return (
        ended,
        discount,
        notes + unread_notes(path, "column", unread, read, suspects, mapped=True),
    )


def _mask(table: Table, name: str) -> Array:
    words = all(cell and cell.lower() in FLAGS for cell in table.columns[name])
    return table.flags(name) if words else table.numbers(name)


def _with_planned(actions: Array, policy: Table) -> Array:
    """Return the log's actions, with those that only the policy file names."""
    planned = policy.labels("action")
    fresh = np.compress(positions(planned, actions, any_case=True) < 0, planned)
    return ordered([*actions.tolist(), *fresh.tolist()])


def _distinct(log: Log) -> Log:
    """Merge equal rows, and drop those that never occurred."""
    log = log.take(log.counts > 0)
    steps = np.c_[log.pairs, log.rewards, log.next_states]
    rows, inverse = np.unique(steps, axis=0, return_inverse=True)
    totals = np.bincount(inverse.ravel(), log.counts).astype(np.float64)
    return Log(rows[:, 0].astype(np.intp), rows[:, 1], rows[:, 2].astype(np.intp), totals)


def _lookalikes(labels: Array, kind: str) -> list[str]:
    """Return a note on the first two labels that may be one label spelt in two ways."""
    seen: dict[float | str, str] = {}
    for label in labels.tolist():
        value = as_number(label)
        folded = normalize("NFKC", label).casefold().removesuffix(".").replace(", ", ",")
        if (first := seen.setdefault(folded if value is None else value, label)) != label:
            return [f"{first!r} and {label!r} are read as different {kind}."]
    return []
