"""Policies from a file or from the model's own arrays, and the default target (Appendix C.1)."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Mask, Matrix
from stablerep.problems.matrices import near_one
from stablerep.problems.model import Log, Model
from stablerep.problems.planning import (
    choice_matrix,
    epsilon_greedy,
    optimal_actions,
    progress,
    steps_to_end,
    uniform,
)
from stablerep.problems.settings import Target
from stablerep.readers.table_files import read_table
from stablerep.readers.tables import Table, ordered, positions, some

COLUMNS = ("state", "action", "probability")


def default_policy(model: Model, target: Target, discount: float) -> Matrix:
    """Return the ε-greedy optimal policy. An action that a log never took has no part in it."""
    allowed = model.log.taken(model.available.shape) if model.log else model.available
    greedy = optimal_actions(model.transitions, model.reward, discount, allowed, model.states)
    if target.ties == "first":
        if discount == 1:  # a step that goes nowhere can tie with the best, and never end
            steps = steps_to_end(model.transitions, choice_matrix(uniform(greedy)))
            onward = greedy & (progress(model.transitions, steps).reshape(greedy.shape) > 0)
            greedy = np.where(onward.any(axis=1, keepdims=True), onward, greedy)
        greedy &= greedy.cumsum(axis=1) == 1
    return epsilon_greedy(greedy, allowed, target.epsilon)


def given_policy(
    model: Model, name: str, file: str | None, columns: Mapping[str, str], kept: Mask
) -> tuple[Matrix | None, list[str]]:
    """Return the policy in a file, or else the model's own `pi` or `behaviour`, and notes.

    Only `kept` states matter, and the policy has a row for each of those.
    """
    chances = model.policy if name == "pi" else model.behaviour
    needed, notes = kept, list[str]()
    if model.log:
        needed = np.isin(np.arange(len(kept)), model.log.pairs // len(model.actions))
    if file:
        chances, notes = _read(Path(file), model, columns)
    if chances is None:
        return None, notes
    try:
        policy, remarks = _completed(chances, file or name, model, needed)
    except InputError as error:  # a misspelt state, which a note names, is the likely cause
        raise InputError("\n".join([str(error), *notes])) from None
    return policy[kept], notes + remarks


def log_notes(model: Model, log: Log, policy: Matrix, target: Target) -> Iterator[str]:
    """Say where the target, or a maximum over actions, goes beyond what a log holds."""
    origin = target.file or (
        f"ε-greedy (ε = {target.epsilon:g}) on the log's empirical model, among each state's "
        "logged actions"
    )
    assert model.xi is not None
    arrivals, logged = model.xi @ model.transitions, model.xi.reshape(policy.shape) > 0
    share, reach = arrivals @ (policy * ~logged).sum(axis=1), arrivals @ ~logged.all(axis=1)
    note = f"the target policy is {origin}; {share:.1%} of its next pairs are unlogged."
    if reach > share:
        note += (
            f" Q-learning's maximum can reach an unlogged action after {100 * reach:.3g}% of rows."
        )
    yield note
    if len(apart := np.flatnonzero(~(log.taken(policy.shape) & (policy > 0)).any(axis=1))):
        yield (
            f"in {some(model.states[apart], 'state')} the target takes none of the logged actions, "
            f"so their rewards count for nothing: state {model.states[apart[0]]} has only "
            f"{some(model.actions[logged[apart[0]]], 'action', 10)}."
        )


def _completed(chances: Matrix, name: str, model: Model, needed: Mask) -> tuple[Matrix, list[str]]:
    """Make rows sum to one exactly. A blank row is uniform, where the choice changes no value."""
    states, blank, notes = model.states, (np.nansum(chances, axis=1) == 0) | ~model.ongoing, []
    if (blank & needed).any():
        if len(missing := np.flatnonzero(blank & needed & ~model.indifferent())):
            fault = "has no row for" if np.isnan(chances[missing[0]]).all() else "sums to 0 at"
            raise InputError(
                f"{name} {fault} {some(states[missing], 'state')}. Give chances that sum to 1 in "
                "every state whose actions differ."
            )
        notes.append(
            f"{name} chooses nothing in {some(states[blank & needed], 'state')}, where all "
            "actions are alike, so it is taken to be uniform there."
        )
    policy = np.where(blank[:, None], uniform(model.available), np.nan_to_num(chances))
    if len(barred := np.argwhere((policy > 0) & ~model.available & needed[:, None])):
        state, action = barred[0]
        raise InputError(
            f"{name} takes action {model.actions[action]} in state {states[state]}, where it is "
            "unavailable. Give it probability 0."
        )
    totals = near_one(policy.sum(axis=1), name, lambda s: f"state {states[s]}")
    return policy / totals[:, None], notes


def read_policy_table(path: Path, columns: Mapping[str, str]) -> Table:
    """Read a policy file, which may use our names or those of the problem's own table."""
    return read_table(path, COLUMNS, aliases={n: columns[n] for n in COLUMNS if n in columns})


def _read(path: Path, model: Model, columns: Mapping[str, str]) -> tuple[Matrix, list[str]]:
    """Return a table's chances (S, A), with NaN where it has no row, and notes."""
    table, states, actions = read_policy_table(path, columns), model.states, model.actions
    given, named, moves = table.numbers("probability", 0), *map(table.labels, COLUMNS[:2])
    rows, taken = positions(named, states), positions(moves, actions, any_case=True)
    used, known = (rows >= 0) & model.ongoing[rows], ", ".join(map(str, actions[:10]))
    table.require((taken >= 0) | ~used, "action", f"The problem's actions are {known}.")
    first = np.unique(np.where(used, rows * len(actions) + taken, -1), return_index=True)[1]
    fresh = np.isin(np.arange(len(rows)), first) | ~used
    table.require(fresh, "action", "This state already has a row for it. Keep one.")

    notes = [f"{path}: ignored {some(table.ignored, 'column', None)}."] * bool(table.ignored)
    if len(strangers := ordered(np.compress(rows < 0, named))):
        notes.append(f"{path}: ignored {some(strangers, 'state')}, which the problem lacks.")
    chances = np.full((len(states), len(actions)), np.nan)
    chances[rows[used], taken[used]] = given[used]
    return chances, notes
