"""Logs with one row for each step, in which the next state is that of the episode's next row."""

import numpy as np

from stablerep.arrays import Indices, Mask, Vector
from stablerep.exceptions import InputError
from stablerep.tables import Table, as_number

CLOCKS = ("t", "timestep", "time_step")  # never read, but they can show that rows are out of order
INDEXES = ("", "unnamed:_0")  # so can a data frame's index, as it is written and as it is read back
IN_ORDER = (
    "Give each episode a label of its own, and either keep its rows together and in order or "
    "number them in a column `step`, which problem.columns can name, as in {step: t}."
)


def link_steps(table: Table, ended: Mask) -> tuple[Mask, list[str]]:
    """Give the table a `next_state`, and keep the rows that have one or that end an episode.

    Return which of those end, and notes. A row with no action holds an episode's last state.
    """
    acted = np.array([*map(bool, table.columns["action"])])
    after = _successors(table, ended, acted)
    # `terminated` may be on the row of the last state, and not on the step that leads to it.
    ended = ended | ((after >= 0) & (ended & ~acted)[after])
    table.require(acted | (after < 0), "action", "Only an episode's last row may have none.")
    named = np.array([*map(bool, table.labels("state", optional=~acted))])
    paid = np.array([bool(as_number(cell)) for cell in table.columns["reward"]])
    table.require(acted | ~(named & paid), "action", "Fill it in, or move its reward to a step.")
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
    table.columns["next_state"] = states.tolist()
    table.keep(np.flatnonzero(acted & known))
    return ended[acted & known], [note]


def _successors(table: Table, ended: Mask, acted: Mask) -> Indices:
    """Return each row's next one, or −1. Refuse an order that is in doubt."""
    episodes = np.unique(table.labels("episode"), return_inverse=True)[1]
    rows, numbered = np.arange(len(ended)), "step" in table.columns
    steps = table.numbers("step") if numbered else rows
    order = np.lexsort([steps, episodes])
    same = np.diff(episodes[order]) == 0
    first, second = order[:-1][same], order[1:][same]

    def refuse(bad: Mask, column: str, fault: str) -> None:
        if bad.any():
            raise table.fault(second[bad.argmax()], column, f"{fault}. {IN_ORDER}")

    strides = steps[second] - steps[first]
    refuse(strides == 0, "step", "Its episode has that step already")
    padded = ended[first] & acted[second] & (numbered | (strides == 1))
    refuse(padded, "episode", "That episode goes on after it has ended")
    # After a marked end, the same label may begin another episode.
    linked = ~((ended | table.flags("truncated"))[first] & acted[second])
    if numbered:  # a longer stride than usual passes over missing rows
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
