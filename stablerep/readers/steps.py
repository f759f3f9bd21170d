"""A log's episodes in order. Without `next_state`, the next row holds the next state."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from stablerep.exceptions import InputError
from stablerep.files.schema import Schema, ignoring
from stablerep.files.tables import INDEX, Table
from stablerep.linalg.arrays import Array, Indices, Mask, Vector
from stablerep.settings import setting

# These columns never order the rows, but they can show that the rows are out of order.
CLOCKS = ("t", "timestep", "time_step")
# These mark an episode's ends by the given words, in a log that has a row for each state.
FIRST = {"is_first": ("1", "true"), "step_type": ("0", "first", "steptype.first")}
LAST = {"is_last": ("1", "true"), "step_type": ("2", "last", "steptype.last")}
SKIPPED = 1.5  # a stride this many times the shortest means that a step is missing
DATE_DIGITS = 3  # pandas takes shorter labels, such as May or T1, for dates too
TIME_OF_DAY = re.compile(r"(?i)\d+:[\d:.,]+ ?([ap]m)?")
IN_ORDER = (
    "Keep each episode's rows together and in order, or name the column that sorts them, as in "
    f"{setting('order', 'time')}. If episodes share a label, give each its own, or map `episode` "
    "to several columns."
)


class Order(NamedTuple):
    """For each row of a table that has been sorted by episode and by time."""

    places: Indices  # where it was before
    same: Mask  # whether the next row has the same episode label
    strides: Vector | None  # to the next row's `order` or `step`, if there is such a column


def sort_episodes(table: Table) -> Order | None:
    """Sort the table. Beside `next_state` only the starts rest on it, so cells may be missing."""
    free, times = "next_state" in table, None
    if "episode" in table:
        labels = table.labels("episode", optional=free)
        episodes = labels.each({text: k for k, text in enumerate(labels.texts)}.get, np.intp)
    elif (begins := _beginnings(table)).any():
        episodes = begins.cumsum()
    else:
        return None
    if dated := "order" in table and not table.is_numeric("order"):
        if not (readings := _dates(table, "order")):
            raise InputError(
                f"{table.path}: {table.places['order'][0]} sorts the rows, so it must hold numbers "
                "or dates. Write dates as 2024-01-31 09:00."
            )
        table.require(np.isfinite(times := readings[0]), "order", "It must be a date.")
        alike = times.argsort(kind="stable") == readings[-1].argsort(kind="stable")
        table.require(alike, "order", "Day and month are in doubt. Write dates as 2024-01-31.")
    elif "order" in table or ("step" in table and (not free or table.is_numeric("step"))):
        times = table.numbers("order" if "order" in table else "step", gaps=free)
    # Complex numbers sort by their two parts in turn, and unlike lexsort at once if in order.
    keys = episodes if times is None else episodes + 1j * np.where(np.isnan(times), 0, times)
    table.keep(places := keys.argsort(kind="stable"))
    same = np.diff(episodes[places], append=-1) == 0
    if dated and TIME_OF_DAY.fullmatch(table.text("order").texts[0]):
        remedy = "Without a date, this may be the next day. Add the date."
        table.require(~same | (_change(places) > 0), "order", remedy)
    refuse(table, same & ahead(_beginnings(table)), "episode", "Another one begins here")
    return Order(places, same, None if times is None else _change(times[places]))


def require_starts(table: Table, order: Order, schema: Schema, ended: Mask) -> None:
    """Refuse a table with `next_state` in which an episode's first row may not be its start."""
    if "episode" in table:
        table.labels("episode")
    follows = table.labels("next_state", ended).each() == table.labels("state").rolled().each()
    if "step" in table and table.is_numeric("step"):
        repeats = order.same & (_change(table.numbers("step", gaps=True)) <= 0)
        refuse(table, repeats, "step", "Its episode has had that step, as in logs that were joined")
    # Where a column sorts the rows, some may be missing. But two episodes may also meet there.
    gap = (order.strides is not None and order.strides > 0) & ~table.flags("truncated")
    broken = order.same & ~follows
    for name in text_columns(table, schema):
        refuse(table, broken & _changes(table, name), name, "It changes where the episode breaks")
    refuse(table, broken & ~gap, "state", "The row before it in its episode does not lead there")
    fault = "That episode goes on after it has ended, as if an autoreset was logged as a step"
    refuse(table, order.same & ended, "episode", fault)


def late_start(table: Table, order: Order) -> str:
    """Say so if an episode lacks its first steps. If one spans them all, `step` is no clock."""
    if "step" not in table or not table.is_numeric("step"):
        return ""
    ticks, firsts = table.numbers("step", gaps=True), np.flatnonzero(np.roll(~order.same, 1))
    late = ticks[firsts] > np.fmin.reduce(ticks)
    if not (late.any() and (ticks[~order.same][~late] == np.fmax.reduce(ticks)).any()):
        return ""
    return (
        f"{table.path}, {table.place(firsts[late][0])}: this episode's first steps are missing. "
        "Add them, or remove it. If `step` is a clock that episodes share, rename it, and give it "
        "as `order`."
    )


def refuse_worded_endings(table: Table, order: Order, schema: Schema) -> None:
    """Refuse a text that recurs in the last rows of episodes, and nowhere else."""
    for name in text_columns(table, schema):
        cells = table.text(name)
        final = cells.filled & ~np.isin(cells.codes, cells.codes[order.same])
        closing = cells.codes[final & np.roll(order.same, 1)]
        if len(closing) > len({*closing}) and not _dates(table, name):
            remedy = (
                "Only last rows say that, and no column marks endings. Add `terminated`, as true "
                f"or false. If no episode really ends, add {ignoring([name])}."
            )
            table.require(cells.codes != np.bincount(closing).argmax(), name, remedy)


def link(table: Table, order: Order, schema: Schema, within: Mask) -> Mask:
    """Return which rows lead to the next, among those whose next row is `within` their episode."""
    if order.strides is None:
        _require_in_order(table, order, schema, within)
        return within
    name = "order" if "order" in table else "step"
    refuse(table, order.same & (order.strides == 0), name, "Its episode has that already")
    if "step" not in table or not table.is_numeric("step"):
        # Times sort the rows of two environments into one episode, and a text then alternates.
        texts = text_columns(table, schema)
        _refuse_texts(table, {own: within & _returns(table, own, order) for own in texts})
        return within
    strides = order.strides if name == "step" else _change(table.numbers("step"))
    refuse(table, within & (strides <= 0), "step", "Its episode has had that step")
    return np.asarray(within & (strides < SKIPPED * strides[within].min(initial=np.inf)))


def text_columns(table: Table, schema: Schema) -> list[str]:
    """Return the unknown columns that were let through, as they hold text or dates."""
    unknown = (name for name in schema.unknown(table.cells) if not INDEX.fullmatch(name))
    return [name for name in unknown if table.cells[name].notna().any()]


def _beginnings(table: Table) -> Mask:
    """Return the rows that a column marks as an episode's first, or that follow a last one."""
    begins = np.zeros(len(table.lines), dtype=bool)
    for shift, marks in enumerate((FIRST, LAST)):
        for name in filter(table.__contains__, marks):
            words = table.labels(name, optional=True)
            begins |= np.roll(np.isin(words.each(str.lower, str), marks[name]), shift)
    return begins


def _require_in_order(table: Table, order: Order, schema: Schema, linked: Mask) -> None:
    """Refuse rows whose place in the file, a text, a date, a clock or the index puts in doubt."""
    changes = {n: linked & _changes(table, n) for n in text_columns(table, schema)}
    dates = {name: _dates(table, name) for name in changes if changes[name].any()}
    _refuse_texts(table, {name: changes[name] for name in dates if not dates[name]})
    places, strides = order.places, _change(order.places)
    # Vector environments interleave their episodes row by row. If consecutive rows of another
    # episode lie between two rows of this one, its label was reused or the rows were sorted.
    runs = np.bincount(ahead(places), order.same & (strides == 1)).cumsum()
    apart = linked & (runs[ahead(places) - 1] > runs[places])
    refuse(table, apart, "episode", "Its rows are far apart")
    if len(table.seams):
        joined = linked & (_change(table.seams.searchsorted(table.lines)) != 0)
        refuse(table, joined, "episode", "It goes on after a second header, as in joined logs")
    clocks = [name for name in CLOCKS if name in table]
    for name in (*dates, *(clocks or filter(INDEX.fullmatch, schema.unknown(table.cells)))):
        if readings := dates.get(name) or _dates(table, name):
            falls = min((linked & (_change(times) < 0) for times in readings), key=np.sum)
            sort = f"To sort each episode by it, add {setting('order', name)}."
            table.require(~np.roll(falls, 1), name, f"It is earlier than the row before. {sort}")
        elif clocks or table.is_numeric(name):
            ticks = _change(table.numbers(name, gaps=not clocks))
            skips = ticks >= SKIPPED * ticks[linked & (ticks > 0)].min(initial=np.inf)
            if clocks:
                steps = setting("columns", {"step": name})
                fault = f"It does not rise evenly. If rows are missing, add {steps}"
                refuse(table, linked & (skips | (ticks <= 0)), name, fault)
            else:
                fault = "This index shows that rows were sorted or filtered. If not, reset it"
                refuse(table, linked & ((skips & (ticks != strides)) | (ticks < 0)), name, fault)


def _refuse_texts(table: Table, changes: dict[str, Mask]) -> None:
    """Refuse the first of these text columns that has a row after which it changes."""
    if texts := [name for name in changes if changes[name].any()]:
        both = setting("columns", {"episode": [texts[0], *table.places.get("episode", ())]})
        sort = f" If it sorts their rows, add {setting('order', texts[0])}." * (
            "order" not in table
        )
        remedy = (
            f"It changes within an episode. If it tells episodes apart, add {both}.{sort} To leave "
            f"out what does not matter, add {ignoring(texts)}."
        )
        table.require(~np.roll(changes[texts[0]], 1), texts[0], remedy)


def _returns(table: Table, name: str, order: Order) -> Mask:
    """Return the rows after which a text changes back to one that its episode has had."""
    keys = np.roll(~order.same, 1).cumsum() * len(table.text(name).texts) + table.text(name).codes
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(_changes(table, name) & ahead(first[places] < np.arange(len(keys))))


def _dates(table: Table, name: str) -> list[Vector]:
    """Return a column in seconds, for each order of day and month in which pandas reads it all."""
    import pandas

    if table.is_numeric(name) or sum(map(str.isdigit, table.text(name).texts[0])) < DATE_DIGITS:
        return []
    (codes, cells), readings = table.text(name), list[Vector]()
    # No one writes the day between the year and the month, but pandas would read it there.
    orders = (False,) if cells[0][:4].isdigit() else (False, True)
    for form in (None, "mixed"):  # one format for all cells, or else one for each
        for dayfirst in () if readings else orders:
            with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
                dates = pandas.to_datetime(cells, dayfirst=dayfirst, format=form, utc=True)
                readings.append((dates - dates.min()).total_seconds().to_numpy()[codes])
    return readings


def refuse(table: Table, bad: Mask, name: str, fault: str) -> None:
    """Refuse the row that follows the first `bad` one."""
    shown = "state" if name == "episode" and name not in table else name
    table.require(~np.roll(bad, 1), shown, f"{fault}. {IN_ORDER}")


def ahead(values: Array) -> Array:
    """Return each row's next value."""
    return np.roll(values, -1)


def _changes(table: Table, name: str) -> Mask:
    return np.asarray(_change(table.text(name).codes) != 0)


def _change(values: Array) -> Array:
    return np.asarray(ahead(values) - values)
