"""The target policy: from a file, from the model's own array, or ε-greedy (Appendix C.1)."""

from pathlib import Path

import numpy as np

from stablerep.arrays import Mask, Matrix
from stablerep.exceptions import InputError
from stablerep.problems.episodes import progress, steps_to_end
from stablerep.problems.matrices import near_one
from stablerep.problems.model import Model
from stablerep.problems.planning import choice_matrix, epsilon_greedy, optimal_actions, uniform
from stablerep.problems.settings import Target
from stablerep.tables import ordered, positions, read_table, some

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


def given_policy(model: Model, target: Target, kept: Mask) -> tuple[Matrix | None, list[str]]:
    """Return the user's policy (S, A), if there is one, and notes. Only `kept` states matter."""
    policy, notes = None, list[str]()
    if model.log:
        kept = np.isin(np.arange(len(kept)), model.log.pairs // len(model.actions))
    try:
        if target.file:
            chances, notes = _read(Path(target.file), model)
            policy, remarks = _completed(chances, target.file, model, kept)
            notes += remarks
        elif model.policy is not None:
            policy, notes = _completed(model.policy, "pi", model, kept)
    except InputError as error:  # a misspelt state, which a note names, is the likely cause
        raise InputError("\n".join([str(error), *notes])) from None
    if (policy is not None or len(model.actions) == 1) and target != Target(file=target.file):
        notes.append("problem.target.epsilon and ties are unused, since the policy is given.")
    return policy, notes


def _completed(chances: Matrix, name: str, model: Model, needed: Mask) -> tuple[Matrix, list[str]]:
    """Make rows sum to one exactly. A blank row is uniform, where the choice changes no value."""
    states, blank, notes = model.states, np.nansum(chances, axis=1) == 0, []
    if (blank & needed).any():
        if len(missing := np.flatnonzero(blank & needed & ~model.indifferent())):
            fault = "has no row for" if np.isnan(chances[missing[0]]).all() else "sums to 0 at"
            raise InputError(
                f"{name} {fault} {some(states[missing], 'state')}. Give chances that sum to 1 in "
                "every state whose actions differ."
            )
        notes.append(
            f"{name} chooses nothing in {some(states[blank & needed], 'state')}, where all "
            "actions are alike: taken as uniform."
        )
    policy = np.where(blank[:, None], uniform(model.available), np.nan_to_num(chances))
    if len(barred := np.argwhere((policy > 0) & ~model.available & needed[:, None])):
        state, action = barred[0]
        raise InputError(
            f"{name} takes action {model.actions[action]} in state {states[state]}, where it is "
            "unavailable. Give it probability 0."
        )
    return policy / near_one(policy.sum(axis=1), name, lambda s: f"state {states[s]}")[
        :, None
    ], notes


def _read(path: Path, model: Model) -> tuple[Matrix, list[str]]:
    """Return a table's chances (S, A), with NaN where it has no row, and notes."""
    table, states, actions = read_table(path, COLUMNS), model.states, model.actions
    given, named, moves = table.numbers("probability", 0), *map(table.labels, COLUMNS[:2])
    rows, columns = positions(named, states), positions(moves, actions, any_case=True)
    known = ", ".join(map(str, actions[:10]))
    table.require(columns >= 0, "action", f"The problem's actions are {known}.")
    first = np.unique(rows * len(actions) + columns, return_index=True)[1]
    fresh = np.isin(np.arange(len(rows)), first) | (rows < 0)
    table.require(fresh, "action", "This state has it already. Keep one row.")

    notes = [f"{path}: ignored {some(table.ignored, 'column', None)}."] * bool(table.ignored)
    if len(strangers := ordered(np.compress(rows < 0, named))):
        notes.append(f"{path}: ignored {some(strangers, 'state')}, which the problem lacks.")
    chances = np.full((len(states), len(actions)), np.nan)
    chances[rows[rows >= 0], columns[rows >= 0]] = given[rows >= 0]
    return chances, notes
