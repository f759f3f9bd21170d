"""Tables of transitions: a log of observed ones, or an edge list of their probabilities."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError, some
from stablerep.files.schema import DISCOUNTS, DONES, MASKS, Schema, read_mask
from stablerep.files.tables import FLAGS, Cells, Table, as_number, ordered, read_table
from stablerep.linalg.arrays import Array, Indices, Mask, Vector
from stablerep.problems.matrices import edge_model, without_placeholders
from stablerep.problems.model import Episodes, Log, Model
from stablerep.problems.policy_files import policy_table
from stablerep.problems.value import NO_STARTS
from stablerep.readers.steps import CLOCKS, link_steps, sort_episodes
from stablerep.settings import ProblemSettings, setting

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ("state", "action", "reward")
OPTIONAL = (
    *("next_state", "terminated", "truncated", "continuation", "count", "probability"),
    *("episode", "step", "propensity", *CLOCKS, *MASKS, *DONES),  # `propensity` is not read
)
STEPWISE = (
    "A log without `next_state` needs `episode`, and each episode's rows in order, or else "
    f"{setting('order', 'COLUMN')}. Unless a column marks its endings, it also needs "
    f"{setting('endings', 'terminated')}, or `truncated` there if the recording just stops."
)


class Steps(NamedTuple):
    """What a table says of each of its transitions, besides the state and the action."""

    rewards: Vector
    arrivals: Cells  # the next states
    continuation: Vector  # 0 where the episode ended
    episodes: Indices | None  # if they are known, each one's rows are together
    in_order: bool = True  # whether each episode's first row is surely its start


def read_transitions(source: "Path | DataFrame", settings: ProblemSettings) -> Model:
    """Return the model in an edge list, which has a `probability` column, or in a log."""
    order = {"order": [settings.order]} if settings.order else {}
    keys = settings.model_copy(update={"columns": settings.columns | order})
    shared = ["probability"] if settings.target.file or settings.data.policy else []
    schema = Schema(COLUMNS, (*OPTIONAL, *order), keys, shared, advice={"next_state": STEPWISE})
    table, notes = read_table(source, schema)
    discount = _take_discount(table, notes)
    steps = _steps(table, schema, notes)
    path, is_log, ended = table.path, "probability" not in table, steps.continuation == 0
    if not is_log and ("count" in table or (steps.continuation % 1).any()):
        raise InputError(
            f"{path} has both `probability`, which makes it a model, and what only a log can have: "
            "a `count`, or a `continuation` between 0 and 1. Keep one."
        )
    share = "count" if is_log else "probability"
    counts = table.numbers(share, 0.0) if share in table else np.ones(len(ended))
    if not counts.any():
        raise InputError(f"{path}: every {share} is zero. Give some rows a positive {share}.")

    origins, moves = table.labels("state"), table.labels("action")
    del table  # a long one takes more memory than all that follows
    states = ordered(origins.distinct() | steps.arrivals.distinct(~ended))
    actions = ordered(moves.distinct())
    if is_log and settings.target.file:  # which may take actions that the log never does
        planned = policy_table(settings.target.file, settings)[0].labels("action")
        fresh = planned.distinct(planned.positions(actions, any_case=True) < 0)
        actions = ordered(moves.distinct() | fresh)
    what = f"{path}, {len(states):,} states × {len(actions):,} actions"
    remedy = "For continuous states, check features from data instead."
    limits.require(what, len(states) * len(actions), limits.PAIRS, remedy)
    for labels in () if settings.exact_labels else (states, actions):
        _refuse_lookalikes(path, labels)
    pairs = origins.positions(states) * len(actions) + moves.positions(actions)
    entered = steps.arrivals.positions(states)
    if len(final := ordered(steps.arrivals.distinct(entered < 0))):
        notes.append(f"dropped {some(final, 'state')}, entered only on termination.")
    rows = Log(pairs, steps.rewards, np.where(ended, len(states), entered), counts)
    if is_log:
        model = _log_model(rows, steps, states, actions)
    else:
        model = _edge_list_model(path, rows, entered, states, actions)
    return replace(model, discount=discount, notes=(*notes, *model.notes))


def _take_discount(table: Table, notes: list[str]) -> float | None:
    """Remove and return a column that holds γ in every row."""
    for name in (name for name in DISCOUNTS if name in table):
        if len(values := {*map(as_number, table.text(name).distinct())}) == 1:
            value = values.pop() or 0.0
            if 0 < value < 1 or (value == 1 and name == "gamma"):
                notes.append(f"{table.path}: `{name}` is {value} in every row, so it is read as γ.")
                del table.places[name]
                return value
    return None


def _steps(table: Table, schema: Schema, notes: list[str]) -> Steps:
    """Read the transitions, and leave in the table only their rows."""
    path, endings = table.path, schema.settings.endings
    order = sort_episodes(table) if "episode" in table and "probability" not in table else None
    continuation = _continuation(table, notes)
    marked = (ended := continuation == 0).any() or "terminated" in table
    if endings and (marked or "next_state" in table):
        raise InputError(f"{path} has next states or marks its endings. Remove problem.endings.")
    if "next_state" in table:
        table.flags("truncated")  # checked, but a truncated step bootstraps like any other
        arrivals, episodes, in_order = table.labels("next_state", optional=ended), None, True
        if order:
            episodes = np.roll(~order.same, 1).cumsum() - 1
            in_order = order.strides is not None or all(_follow_on(table, arrivals)[order.same])
        notes += [] if in_order else [f"{path}: {NO_STARTS}"]
        rewards = table.numbers("reward", barred="probability" in table)
        return Steps(rewards, arrivals, continuation, episodes, in_order)
    if not order or not (endings or marked or "truncated" in table):
        lacking = "nothing says how its episodes end" if order else "cannot link its rows"
        raise InputError(f"{path}: no column next_state, and {lacking}. {STEPWISE}")
    linked, last, ended, rewards = link_steps(table, order, schema, ended)
    acted = table.text("action").filled
    codes, texts = table.labels("state", optional=~acted)
    codes = np.where(linked, np.roll(codes, -1), -1)
    if not (kept := acted & (ended | Cells(codes, texts).filled)).any():
        raise InputError(f"{path}: no row has a next one in its episode. {STEPWISE}")
    if len(lost := np.flatnonzero(acted & ~kept)):
        notes.append(
            f"{path}: left out {len(lost):,} of {acted.sum():,} rows, which have no next row and "
            f"are not `terminated` (first: {table.place(lost[0])})."
        )
    table.keep(np.flatnonzero(kept))
    episodes = (np.diff(np.roll(last, 1).cumsum()[kept], prepend=0) > 0).cumsum() - 1
    return Steps(rewards[kept], Cells(codes[kept], texts), (continuation * ~ended)[kept], episodes)


def _follow_on(table: Table, arrivals: Cells) -> Mask:
    """Tell which rows lead to the next row's state, as rows that are in order do."""
    return np.asarray(arrivals.each() == np.roll(table.labels("state").each(), -1))


def _continuation(table: Table, notes: list[str]) -> Vector:
    """Return the factor on γ with which each row bootstraps."""

    def factor(name: str) -> Vector:
        idle = ~table.text("action").filled
        return np.nan_to_num(table.numbers(name, 0.0, gaps=idle, words=FLAGS), nan=1.0)

    arrays: dict[str, Array] = {name: factor(name) for name in MASKS if name in table}
    ends = ["terminated"] if "terminated" in table else [name for name in DONES if name in table]
    arrays |= {name: table.flags(name) for name in ends}
    mask, said = read_mask(table.path, arrays, table.place)
    notes += said
    continuation = factor("continuation") if "continuation" in table else np.ones(len(table.lines))
    table.require(continuation <= 1, "continuation", "It must lie in [0, 1].")
    return continuation * (1 - arrays.get("terminated", 0) if mask is None else mask)


def _log_model(rows: Log, steps: Steps, states: Array, actions: Array) -> Model:
    """Count the rows. One that goes on with a factor c counts as c steps and 1 − c endings."""
    labels, factors = steps.episodes, steps.continuation
    firsts = rows.take(np.flatnonzero([] if labels is None else np.diff(labels, prepend=-1) > 0))
    starts = firsts.pairs // len(actions) if steps.in_order else None
    if len(split := np.flatnonzero((factors > 0) & (factors < 1))):
        rows = rows.take(source := np.r_[: len(factors), split])
        rows.next_states[len(factors) :] = len(states)
        rows.counts[len(factors) :] *= 1 - factors[split]
        rows.counts[split] *= factors[split]
        labels = None if labels is None else labels[source]
    log, merged = rows.distinct()
    each = None if labels is None else scipy.sparse.csr_array((rows.counts, (labels, merged)))
    if not (occurred := log.counts > 0).all():
        log, each = log.take(occurred), None if each is None else each[:, occurred]
    episodes = None if each is None else Episodes(each, starts, firsts.counts)
    notes = []
    if len(idle := np.delete(states, log.pairs // len(actions))):
        notes.append(
            f"no data from {some(idle, 'state')}, so the agent is taken to stay there with "
            "reward 0. If episodes end there, mark the rows that lead there `terminated`."
        )
    return replace(log.model(states, actions), episodes=episodes, notes=tuple(notes))


def _edge_list_model(
    path: Path, rows: Log, entered: Indices, states: Array, actions: Array
) -> Model:
    """`entered` holds each row's next state, even if the row terminates."""
    ended, notes = rows.next_states == len(states), []
    rows = without_placeholders(rows, entered, len(actions))
    final = np.intersect1d(entered[ended], rows.pairs // len(actions))
    if len(final := np.setdiff1d(final, entered[~ended])):
        notes.append(
            f"episodes may start in {some(states[final], 'state')}, entered only on "
            "termination. If they only end there, remove the rows that lead out of there."
        )
    hint = " If this is a log, and that is the logged action's probability, name it `propensity`."
    model = edge_model(rows, states, actions, f"{path}: probability", hint)
    return replace(model, notes=tuple(notes))


def _refuse_lookalikes(path: Path, labels: Array) -> None:
    """Refuse two labels that may be one label spelt in two ways, and one that may be a gap."""
    seen: dict[float | str, str] = {}
    for label in labels.tolist():
        value = as_number(label)
        folded = (
            normalize("NFKC", label).casefold().removesuffix(".").replace(", ", ",").strip("()[]")
        )
        if folded in ("na", "n/a", "nan", "null"):
            raise InputError(
                f"{path} has the label {label!r}. If that is a missing value, leave the cell "
                f"empty. If it is a name, add {setting('exact_labels', True)}."
            )
        key = value if value is not None and abs(value) < 2**53 else folded
        if (first := seen.setdefault(key, label)) != label:
            raise InputError(
                f"{path} has the labels {first!r} and {label!r}. If they are one, spell them "
                f"alike. If they differ, add {setting('exact_labels', True)}."
            )
