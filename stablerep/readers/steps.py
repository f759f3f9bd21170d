"""A log's episodes in order. With one row for each step, the next row holds the next state."""

import re
import warnings
from typing import NamedTuple

import numpy as np

from stablerep.files.schema import Schema
from stablerep.files.tables import INDEX, Table, as_number
from stablerep.linalg.arrays import Array, Indices, Mask, Vector
from stablerep.settings import setting

# These columns never order the rows, but they can show that the rows are out of order.
CLOCKS = ("t", "timestep", "time_step")
SKIPPED = 1.5  # a stride this many times the shortest means that a step is missing
DATE = re.compile(
    r"(?i)\d([-/.])\d+\1\d|\d:\d\d|\d\W[a-z]{3,9}\W+\d|[a-z]{3}\W+(\d+\W+)?\d{4}"
    r"|^\d{4}[-/]\d\d$|^\d{8}t\d"
)
TIME_OF_DAY = re.compile(r"(?i)\d+:[\d:.]+ ?([ap]m)?")
IN_ORDER = (
    "Keep each episode's rows together and in order, or name the column that sorts them, as in "
    f"{setting('order', 'time')}. If environments share labels, map `episode` to both columns."
)


class Order(NamedTuple):
    """For each row of a table that has been sorted by episode and by time."""

    places: Indices  # where it was before
    same: Mask  # whether the next row has the same episode label
    strides: Vector | None  # to the next row's `order` or `step`, if there is such a column


def sort_episodes(table: Table) -> Order:
    """Sort the table. Beside `next_state` nothing rests on the order, so cells may be missing."""
    free = "next_state" in table
    labels, times = table.labels("episode", optional=free), None
    if "order" in table and (readings := _dates(table, "order")):
        table.require(np.isfinite(times := readings[0]), "order", "It must be a date.")
        alike = times.argsort(kind="stable") == readings[-1].argsort(kind="stable")
        table.require(alike, "order", "Day and month are in doubt. Write dates as 2024-01-31.")
    elif "order" in table or ("step" in table and (not free or table.is_numeric("step"))):
        times = table.numbers("order" if "order" in table else "step", gaps=free)
    episodes = labels.each({text: k for k, text in enumerate(labels.texts)}.get, np.intp)
    # Complex numbers sort by their two parts in turn, and unlike lexsort at once if in order.
    keys = episodes if times is None else episodes + 1j * np.where(np.isnan(times), 0, times)
    table.keep(places := keys.argsort(kind="stable"))
    strides = None if times is None else _change(times[places])
    same = np.diff(episodes[places], append=-1) == 0
    if "order" in table and readings and TIME_OF_DAY.fullmatch(table.text("order").texts[0]):
        remedy = "Without a date, this may be the next day. Add the date."
        table.require(~same | (_change(places) > 0), "order", remedy)
    return Order(places, same, strides)


def link_steps(
    table: Table, order: Order, schema: Schema, ended: Mask
) -> tuple[Mask, Mask, Mask, Vector]:
    """Return which rows lead to the next, are an episode's last, and end it; and their rewards.

    A row with no action holds an outcome, whose reward and ending go to the step before.
    """
    acted, marked = table.text("action").filled, ended | table.flags("truncated")
    # After a marked end, the same label may begin another episode.
    linked = order.same & ~(marked & _next(acted))
    last = ~linked
    if order.strides is None:
        _require_in_order(table, order, schema, linked)
    else:
        name = "order" if "order" in table else "step"
        _refuse(table, order.same & (order.strides == 0), name, "Its episode has that already")
        if name == "step":
            linked &= order.strides < SKIPPED * order.strides[order.same].min(initial=np.inf)
    padded = order.same & ended & _next(acted)
    padded &= order.strides is not None or _change(order.places) == 1
    _refuse(table, padded, "episode", "That episode goes on after it has ended")
    table.require(acted | ~linked, "action", "Only an episode's last row may have none.")

    rewards, before = np.nan_to_num(table.numbers("reward", gaps=~acted)), linked & ~_next(acted)
    earned = np.roll(before, 1) & table.text("state").filled
    remedy = "A row with no action may only pay in the state that the step before led to."
    table.require(acted | earned | (rewards == 0), "reward", remedy)
    ended = ended | (before & _next(ended))
    if schema.settings.endings == "terminated":
        ended |= ~marked & (last | (before & ~_next(marked)))
    return linked, last, ended, rewards + before * _next(rewards)


def _require_in_order(table: Table, order: Order, schema: Schema, linked: Mask) -> None:
    """Refuse rows whose place in the file, a clock, a date or the index puts in doubt."""
    places, strides = order.places, _change(order.places)
    # Vector environments interleave their episodes row by row. If consecutive rows of another
    # episode lie between two rows of this one, its label was reused or the rows were sorted.
    runs = np.bincount(_next(places), order.same & (strides == 1)).cumsum()
    apart = linked & (runs[_next(places) - 1] > runs[places])
    _refuse(table, apart, "episode", "Its rows are far apart")
    clocks = [name for name in CLOCKS if name in table]
    for name in clocks + schema.unknown(table.cells):
        if readings := _dates(table, name):
            falls = min((linked & (_change(times) < 0) for times in readings), key=np.sum)
            _refuse(table, falls, name, "It is earlier than in the row before")
        elif name in clocks or (not clocks and INDEX.fullmatch(name) and table.is_numeric(name)):
            ticks = _change(table.numbers(name, gaps=not clocks))
            skips = ticks >= SKIPPED * ticks[linked & (ticks > 0)].min(initial=np.inf)
            if clocks:
                _refuse(table, linked & (skips | (ticks <= 0)), name, "It does not rise evenly")
            else:
                fault = "This index shows that rows were sorted or filtered. If not, reset it"
                _refuse(table, linked & ((skips & (ticks != strides)) | (ticks < 0)), name, fault)


def _dates(table: Table, name: str) -> list[Vector]:
    """Return a column in seconds, for each way in which most of it reads as dates."""
    import pandas

    if table.is_numeric(name):
        return []
    codes, cells = table.text(name)
    sample = next(filter(DATE.search, cells[:9]), "0")
    if as_number(sample) is not None:
        return []
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on day and month
        guess = pandas.tseries.api.guess_datetime_format
        forms = [(guess(sample, early) or "mixed", early) for early in (False, True)]
        dates = [
            pandas.to_datetime(cells, errors="coerce", dayfirst=early, format=form, utc=True)
            for form, early in ([("ISO8601", False)] if re.match(r"\d{4}\D", sample) else forms)
        ]
    most = max(len({*cells} - {""}) / 2, *(own.notna().sum() for own in dates))
    best = (own for own in dates if own.notna().sum() == most)
    return [(own - own.min()).total_seconds().to_numpy()[codes] for own in best]


def _refuse(table: Table, bad: Mask, name: str, fault: str) -> None:
    """Refuse the row that follows the first `bad` one."""
    table.require(~np.roll(bad, 1), name, f"{fault}. {IN_ORDER}")


def _next(values: Array) -> Array:
    return np.roll(values, -1)


def _change(values: Array) -> Array:
    return np.asarray(_next(values) - values)
