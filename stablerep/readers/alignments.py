"""Which cells of a log make up each transition, however its episodes are stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from stablerep.exceptions import InputError
from stablerep.files.schema import DONES, MASKS, Schema, ignoring, read_mask
from stablerep.files.tables import FLAGS, Cells, Table, as_number
from stablerep.linalg.arrays import Array, Indices, Mask, Vector
from stablerep.readers import steps
from stablerep.readers.steps import Order, ahead
from stablerep.settings import setting

ALIGNED = (
    "If each episode has one more row, which only holds its final state, add "
    f"{setting('alignment', 'final-row')}. If a row holds the action and reward that led to its "
    f"state, add {setting('alignment', 'arrival')}."
)
STEPWISE = (
    "A log without `next_state` needs `episode`, unless every row is `terminated` or, as for a "
    "bandit, the discount is 0. With `episode` and no column that marks endings, it needs "
    f"{setting('endings', 'terminated')}, or `truncated` there if the recording just stops. "
    f"{ALIGNED}"
)
GOES_ON = "That episode goes on after it has ended"
UNLIKELY = 1e-6  # a smaller chance is no coincidence


class Steps(NamedTuple):
    """What a table says of each of its transitions, besides the action."""

    origins: Cells
    rewards: Vector
    arrivals: Cells  # the next states
    continuation: Vector  # 0 where the episode ended
    episodes: Indices | None  # if they are known, each one's rows are together
    doubt: str = ""  # why the states in which episodes start are not known


def read_steps(table: Table, schema: Schema, myopic: bool, notes: list[str]) -> Steps:
    """Read the transitions, and leave in the table only their rows. `myopic` says that γ = 0."""
    order = None if "probability" in table else steps.sort_episodes(table)
    read: Callable[..., Steps] = _whole_rows
    aligned, alignment = schema.settings.rows_are_states, schema.settings.alignment
    if order and "next_state" not in table:
        read = _between_rows if aligned else _linked
    elif aligned:
        raise InputError(
            f"{table.path}: problem.alignment is {alignment}, which is for a log that has "
            "`episode` and no `next_state`. Remove it, or map or ignore that column."
        )
    marked = schema.settings.endings or table.places.keys() & {"terminated", "continuation", *MASKS}
    if order and not (marked or myopic):
        steps.refuse_worded_endings(table, order, schema)
    late = steps.late_start(table, order) if order else ""
    found = read(table, order, schema, myopic, notes)
    return found._replace(doubt=found.doubt or late)


def _whole_rows(
    table: Table, order: Order | None, schema: Schema, myopic: bool, notes: list[str]
) -> Steps:
    """Each row names its next state, or needs none."""
    continuation, origins = _continuation(table, _endings(table), notes), table.labels("state")
    if "next_state" in table:
        _require_endings(table, schema, marked=True, needed=False)
        arrivals = table.labels("next_state", optional=continuation == 0)
    elif continuation.any() and not myopic:
        raise InputError(f"{table.path}: no column next_state, and no episode. {STEPWISE}")
    else:
        arrivals, continuation = Cells(np.full_like(origins.codes, -1), [""]), 0 * continuation
    table.flags("truncated")  # checked, but a truncated step bootstraps like any other
    rewards, doubt = table.numbers("reward", barred="probability" in table), ""
    episodes = np.roll(~order.same, 1).cumsum() - 1 if order else None
    if order:
        try:
            steps.require_starts(table, order, schema, continuation == 0)
        except InputError as error:
            doubt = str(error)
    elif names := steps.text_columns(table, schema):
        episodes = np.zeros(len(rewards), np.intp)
        doubt = (
            f"{table.path} has no `episode`, and text in {', '.join(names)}. If a column tells "
            f"episodes apart, map it, as in {setting('columns', {'episode': names[0]})}. For the "
            f"others, add {ignoring(names)}."
        )
    return Steps(origins, rewards, arrivals, continuation, episodes, doubt)


def _linked(table: Table, order: Order, schema: Schema, myopic: bool, notes: list[str]) -> Steps:
    """Each row is a step. One with no action holds the outcome of the step before."""
    with _perhaps_aligned():
        continuation = _continuation(table, _endings(table), notes)
    acted, ended = table.text("action").filled, continuation == 0
    marked = ended | table.flags("truncated")
    _require_endings(table, schema, "terminated" in table or ended.any(), needed=not myopic)
    # After a marked end, the same label may begin another episode.
    resumed = order.same & marked & ahead(acted)
    last = ~order.same | resumed
    linked = steps.link(table, order, schema, ~last)
    with _perhaps_aligned():
        adjacent = order.strides is not None or ahead(order.places) == order.places + 1
        padded = resumed & (ended & adjacent | ahead(last))
        steps.refuse(table, padded, "episode", GOES_ON)
        table.require(acted | ~linked, "action", "Only an episode's last row may have none.")
        rewards = np.nan_to_num(table.numbers("reward", gaps=~acted))
        before = linked & ~ahead(acted)
        earned = np.roll(before, 1) & table.text("state").filled
        remedy = "A row with no action may only pay in the state that the step before led to."
        table.require(acted | earned | (rewards == 0), "reward", remedy)
        if not schema.settings.alignment:
            _refuse_filled_firsts(table, np.roll(last, 1), rewards)
    ended |= before & ahead(ended) | last & myopic
    if schema.settings.endings == "terminated":
        ended |= ~marked & (last | (before & ~ahead(marked)))
    states = table.labels("state", optional=~acted)
    arrivals = Cells(np.where(linked, ahead(states.codes), -1), states.texts)
    kept = acted & (ended | arrivals.filled)
    episodes, doubt = _keep(table, acted, kept, last, notes)
    rewards, continuation = rewards + before * ahead(rewards), continuation * ~ended
    return Steps(
        states.take(kept), rewards[kept], arrivals.take(kept), continuation[kept], episodes, doubt
    )


def _refuse_filled_firsts(table: Table, first: Mask, rewards: Vector) -> None:
    """Refuse first rows that all take one action for no reward, as later rows there do not."""
    states, actions = table.text("state").codes, table.text("action").codes
    idle = (actions == actions[0]) & (rewards == 0)
    if idle[first].all() and len(later := idle[~first & np.isin(states, states[first])]):
        remedy = (
            "Every episode starts with that action and no reward, as if these cells were only "
            f"filled in. If they are real, add {setting('alignment', 'steps')}."
        )
        chance = ((later.sum() + 1) / (len(later) + 1)) ** min(first.sum(), len(later))
        table.require(~first | (chance > UNLIKELY), "action", remedy)


def _between_rows(
    table: Table, order: Order, schema: Schema, myopic: bool, notes: list[str]
) -> Steps:
    """Each row is a state. A step's cells are in the row that it leaves, or that it enters."""
    arrival, last = schema.settings.alignment == "arrival", ~order.same
    linked, spare = steps.link(table, order, schema, order.same), np.roll(last, int(arrival))
    states = table.labels("state", optional=last)
    paying = np.flatnonzero(spare if arrival else spare & ~table.text("action").filled)
    paid = Cells.of(table.column("reward").iloc[paying]).each(as_number, float)
    remedy = "No step earns it under this problem.alignment. Change that, or make it 0."
    table.require(~np.isin(np.arange(len(last)), paying[np.abs(paid) > 0]), "reward", remedy)

    def by_step(values: Array) -> Array:
        return ahead(values) if arrival else values

    ends = {name: by_step(values) for name, values in _endings(table, spare).items()}
    cut, closing = by_step(table.flags("truncated")), order.same & ahead(last)
    if not arrival:  # Minari marks the last step, and RLDS and DICE mark the final row
        cut = cut | closing & ahead(cut)
        for name in ends.keys() & {"terminated", *DONES}:
            ends[name] = ends[name] | closing & ahead(ends[name])
        for name in ends.keys() & MASKS:  # a final row's 0 is padding, if anything else marks ends
            if "terminated" in ends:
                ends[name] = ends[name] * ~(closing & ends["terminated"])
            elif ends[name][~last].all():
                ends[name] = np.where(closing, ahead(ends[name]), ends[name])
    ends = {
        name: np.where(last, name in (*MASKS, "continuation"), own) for name, own in ends.items()
    }
    continuation = _continuation(table, ends, notes)
    ended = continuation == 0
    steps.refuse(table, ~last & ~closing & (ended | cut), "episode", GOES_ON)
    _require_endings(table, schema, "terminated" in table or ended.any(), needed=not myopic)
    ended |= closing & ~cut & (schema.settings.endings == "terminated")
    kept = linked & (ended | ahead(states.filled))
    episodes, doubt = _keep(table, ~last, kept, last, notes, int(arrival))
    origins, arrivals = states.take(kept), states.rolled().take(kept)
    continuation = (continuation * ~ended)[kept]
    return Steps(origins, table.numbers("reward"), arrivals, continuation, episodes, doubt)


def _keep(
    table: Table, taken: Mask, kept: Mask, last: Mask, notes: list[str], shift: int = 0
) -> tuple[Indices, str]:
    """Keep some of the steps `taken`. Return their episodes, and any doubt of their starts."""
    if not kept.any():
        raise InputError(f"{table.path}: no row has a next one in its episode. {STEPWISE}")
    if len(lost := np.flatnonzero(taken & ~kept)):
        notes.append(
            f"{table.path}: left out {len(lost):,} of {taken.sum():,} rows, which have no next row "
            f"and are not `terminated` (first: {table.place(lost[0])})."
        )
    first, doubt = np.roll(last, 1), ""
    if (headless := first & ~last & ~kept).any():
        doubt = (
            f"{table.path}, {table.place(int(headless.argmax()))}: this row starts an episode, but "
            "the step after it is missing. Add that step, or remove the episode."
        )
    table.keep(np.flatnonzero(kept) + shift, only=("action", "reward", "count"))
    return (np.diff(first.cumsum()[kept], prepend=0) > 0).cumsum() - 1, doubt


def _require_endings(table: Table, schema: Schema, marked: bool, needed: bool) -> None:
    """Refuse a log in which both a column and `endings` say how episodes end, or neither."""
    if marked and schema.settings.endings:
        raise InputError(
            f"{table.path} has next states or marks its endings. Remove problem.endings."
        )
    if needed and not (marked or schema.settings.endings or "truncated" in table):
        raise InputError(f"{table.path}: nothing says how its episodes end. {STEPWISE}")


def _endings(table: Table, spare: Mask | bool = False) -> dict[str, Array]:
    """Read the columns that say whether a row bootstraps. In `spare` rows they may be missing."""
    arrays: dict[str, Array] = {}
    for name in filter(table.__contains__, (*MASKS, "continuation")):
        gaps = spare | ~table.text("action").filled
        arrays[name] = np.nan_to_num(table.numbers(name, 0.0, gaps, words=FLAGS), nan=1.0)
    ends = ["terminated"] if "terminated" in table else [*filter(table.__contains__, DONES)]
    for name in (name for name in ends if table.column(name).hasnans):
        if len(np.unique(table.flags(name, spare)[said := table.text(name).filled])) > 1:
            remedy = "Other rows say true or false, so this may be unknown. Fill it in."
            table.require(said | spare | ~table.text("action").filled, name, remedy)
    return arrays | {name: table.flags(name, spare) for name in ends}


def _continuation(table: Table, arrays: dict[str, Array], notes: list[str]) -> Vector:
    """Return the factor on γ with which each row bootstraps."""
    mask, said = read_mask(table.path, arrays, table.place)
    notes += said
    continuation: Vector = arrays.get("continuation", np.ones(len(table.lines)))
    table.require(continuation <= 1, "continuation", "It must lie in [0, 1].")
    return continuation * (1 - arrays.get("terminated", 0) if mask is None else mask)


@contextmanager
def _perhaps_aligned() -> Iterator[None]:
    """Add to a refusal that another alignment may settle it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error}\n{ALIGNED}") from None
