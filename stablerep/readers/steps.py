"""Logs with one row for each step, in which the next state is that of the episode's next row."""

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Indices, Mask, Vector
from stablerep.readers.tables import Table, as_number, some

# These columns never order the rows, but they can show that the rows are out of order.
CLOCKS = ("t", "timestep", "time_step")
INDEXES = ("", "unnamed:_0")  # a DataFrame's index, as pandas writes it and as it reads it back
IN_ORDER = (
    "Give each episode of each environment a label of its own. Keep its rows together and in "
    "order, or number them in a column `step`, which problem.columns can name, as in {step: t}."
)


def link_steps(table: Table, ended: Mask) -> tuple[Mask, list[str]]:
    """Give the table a `next_state`, and keep the rows that have one or that end an episode.

    Return which of the kept rows end an episode, and notes. A row with no action only gives the
    last state of its episode.
    """
    acted = np.array([*map(bool, table.columns["action"])])
    after = _successors(table, ended, acted)
    # `terminated` may be on the row of the last state, and not on the step that leads to it.
    ended = ended | ((after >= 0) & (ended & ~acted)[after])
    table.require(acted | (after < 0), "action", "Only an episode's last row may have none.")
    named = np.array([*map(bool, table.labels("state", optional=~acted))])
    paid = np.array([bool(as_number(cell)) for cell in table.columns["reward"]])
    remedy = "Fill it in, or move its reward to the step that earned it."
    table.require(acted | ~(named & paid), "action", remedy)
    states = np.array([*table.columns["state"], ""], dtype=object)[after]
    known = ended | (states != "")
    if not (acted & known).any():
        raise InputError(f"{table.path}: no row has a next one in its episode. {IN_ORDER}")
    note = f"{table.path} has no next_state, so it is taken from the next row of each episode."
    if "step" not in table.columns:
        note += " The rows are taken to be in order, as there is no column `step`."
    if len(lost := np.flatnonzero(acted & ~known)):
        note += (
            f" Left out {len(lost):,} of {acted.sum():,} rows, which have no next row and are not "
            f"`terminated` (first: {table.place(lost[0])})."
        )
    notes, linked = [note], np.flatnonzero(after >= 0)
    if not _is_numbered_by_episode(table) and (doubt := _doubt(table, linked, after[linked])):
        notes.append(
            f"{table.path}: each episode's rows are taken to come from one environment, in order. "
            f"{doubt} If so, name the step's column in problem.columns, as in {{step: t}}, or give "
            "each environment's episodes labels of their own."
        )
    table.columns["next_state"] = states.tolist()
    table.keep(np.flatnonzero(acted & known))
    return ended[acted & known], notes


def _successors(table: Table, ended: Mask, acted: Mask) -> Indices:
    """Return each row's next one, or −1. Refuse an order that is in doubt."""
    episodes = np.unique(table.labels("episode"), return_inverse=True)[1]
    rows, numbered = np.arange(len(ended)), "step" in table.columns
    steps = table.numbers("step") if numbered else rows
    order = np.lexsort([steps, episodes])
    same = np.diff(episodes[order]) == 0
    first, second = order[:-1][same], order[1:][same]
    # After a marked end, the same label may begin another episode.
    linked = ~((ended | table.flags("truncated"))[first] & acted[second])

    def refuse(bad: Mask, column: str, fault: str) -> None:
        if bad.any():
            doubt = _doubt(table, first, second)
            advice = " ".join(filter(None, (f"{fault}.", doubt, IN_ORDER)))
            raise table.fault(second[bad.argmax()], column, advice)

    strides = steps[second] - steps[first]
    refuse(strides == 0, "step", "Its episode has that step already")
    if not _is_numbered_by_episode(table):
        chains = np.cumsum(~np.isin(order, second[linked]), dtype=np.intp)
        counted = numbered or any(name in table.columns for name in CLOCKS)
        for name, cells in table.glimpses.items():
            if _takes_turns(cells[order][acted[order]], chains[acted[order]]):
                raise InputError(
                    f"{table.path}: the values of `{name}` take turns within an episode, as if "
                    "several environments shared its label. If they do, give each episode a label "
                    f"of its own, such as `{name}` and `episode` joined. If not, remove `{name}`."
                )
            if not counted and _is_shuffled_counter(cells[order], episodes[order]):
                raise InputError(
                    f"{table.path}: `{name}` seems to number the steps of each episode, and the "
                    f"rows are not in its order. If it does, add {{step: {name}}} to "
                    "problem.columns. If not, remove it."
                )
    padded = ended[first] & acted[second] & (numbered | (strides == 1))
    refuse(padded, "episode", "That episode goes on after it has ended")
    if numbered:  # a longer stride than usual means that rows are missing
        linked &= strides < 1.5 * strides.min(initial=np.inf)
    else:
        # Vector environments interleave their episodes row by row. If consecutive rows of another
        # episode lie between two rows of this one, its label was reused or the rows were sorted.
        runs = np.cumsum(np.diff(episodes, prepend=-1) == 0)
        refuse(linked & (runs[second - 1] > runs[first]), "episode", "Its rows are far apart")
        for clock, times in _clocks(table).items():
            ticks = times[second] - times[first]
            usual = ticks[linked & (ticks > 0)].min(initial=np.inf)
            even = (ticks > 0) & (ticks < 1.5 * usual)
            if clock in CLOCKS:
                refuse(linked & ~even, clock, "It does not follow on from the row before")
            else:
                fault = (
                    "The table's index shows that its rows were sorted or filtered, so this may "
                    "not be its next step. If it is, reset the index"
                )
                refuse(linked & ~even & (ticks != strides), "episode", fault)
    after = np.full(len(rows), -1)
    after[first[linked]] = second[linked]
    return after


def _clocks(table: Table) -> dict[str, Vector]:
    """Return the columns that count steps or, without any, an index of distinct numbers."""
    clocks = [name for name in CLOCKS if name in table.columns]
    for name in clocks:
        remedy = "It must count the steps of an episode. If it holds dates, rename or remove it."
        table.require((as_number(c) is not None for c in table.columns[name]), name, remedy)
    for name in () if clocks else INDEXES:
        cells = table.columns.get(name, [""])
        if all(map(str.isdecimal, cells)) and len({*cells}) == len(cells):
            clocks.append(name)
    return {name: table.numbers(name) for name in clocks}


def _is_numbered_by_episode(table: Table) -> bool:
    """Tell whether the count of steps restarts with each episode.

    Two environments that shared a label would then repeat a step, and be refused for that.
    """
    counters = [table.columns[name] for name in ("step", *CLOCKS) if name in table.columns]
    return any(len({*cells}) < len(cells) for cells in counters[:1])


def _doubt(table: Table, rows: Indices, following: Indices) -> str:
    """Name the unread columns that may change between some row and the one that follows it."""
    steady = [n for n, cells in table.glimpses.items() if (cells[rows] == cells[following]).all()]
    if not (names := [name for name in table.ignored if name not in steady]):
        return ""
    return f"The unread {some(names, 'column', 10)} may number steps or tell environments apart."


def _takes_turns(values: Vector, groups: Indices) -> bool:
    """Tell whether values keep coming back in rotation, as 0 1 2 0 1 2 0 2, within each group."""
    order = np.lexsort([values, groups])
    again = (np.diff(values[order]) == 0) & (np.diff(groups[order]) == 0)
    before, after = order[:-1][again], order[1:][again]
    in_turn = (np.diff(after[before.argsort()]) > 0).all()
    return bool(in_turn and np.sum(after - before > 1) > max(1, len(values) / 4))


def _is_shuffled_counter(values: Vector, groups: Indices) -> bool:
    """Tell whether each group's values are distinct and mostly evenly spaced, but not in order."""
    same = np.diff(groups) == 0
    ticks, gaps = np.diff(values)[same], np.diff(values[np.lexsort([values, groups])])[same]
    mixed = (ticks > 0).any() and (ticks < 0).any()
    return bool(mixed and gaps.min() > 0 and np.isclose(gaps, gaps.min(), atol=0).mean() > 0.5)
