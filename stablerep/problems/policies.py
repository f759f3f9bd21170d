"""A target policy that the user gives as a table of states, actions and probabilities."""

from pathlib import Path

import numpy as np

from stablerep.arrays import Mask, Matrix
from stablerep.exceptions import InputError
from stablerep.problems.matrices import normalised_policy
from stablerep.problems.model import Model
from stablerep.tables import ordered, positions, read_table, some

COLUMNS = ("state", "action", "probability")


def given_policy(path: str, model: Model, optional: Mask) -> tuple[Matrix, list[str]]:
    """Return the policy (S, A), and notes. An `optional` state that it leaves out is uniform."""
    table, states, actions = read_table(Path(path), COLUMNS), model.states, model.actions
    chances, named, moves = table.numbers("probability", 0), *map(table.labels, COLUMNS[:2])
    rows, columns = positions(named, states), positions(moves, actions)
    if len(set(folded := np.char.lower(actions.astype(str)))) == len(actions):
        columns = positions(map(str.lower, moves), folded)
    known = ", ".join(map(str, actions[:10]))
    table.require(columns >= 0, "action", f"The problem's actions are {known}.")
    first = np.unique(rows * len(actions) + columns, return_index=True)[1]
    fresh = np.isin(np.arange(len(rows)), first) | (rows < 0)
    table.require(fresh, "action", "This state has it already. Keep one row.")

    strangers = ordered(np.compress(rows < 0, named))
    notes = [f"{path}: ignored {some(strangers, 'state')}, which the problem lacks."]
    notes *= bool(len(strangers))
    absent = ~np.isin(np.arange(len(states)), rows)
    policy = np.outer(absent, np.full(len(actions), 1 / len(actions)))
    policy[rows[rows >= 0], columns[rows >= 0]] = chances[rows >= 0]
    try:
        if len(missing := states[absent & ~optional]):
            raise InputError(f"{path} has no row for {some(missing, 'state')}. Add every state.")
        return normalised_policy(policy, f"{path}: probability", states), notes
    except InputError as error:  # a misspelt state is the likely cause
        raise InputError("\n".join([str(error), *notes])) from None
