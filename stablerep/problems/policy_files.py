"""Policy files: a table of states and actions, with or without chances, or an array (S, A)."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stablerep.exceptions import InputError, some
from stablerep.files.arrays import ARRAY_FILES, open_arrays
from stablerep.files.schema import Schema
from stablerep.files.tables import Table, ordered, read_table
from stablerep.linalg.arrays import Matrix, dense, sparse_or_numbers
from stablerep.problems.model import Model
from stablerep.settings import Policy, ProblemSettings

COLUMNS = ("state", "action", "probability")
WIDE = "A policy's table has a row for each state and action. Save an (S, A) array as .npy."


def with_policy_files(model: Model, settings: ProblemSettings) -> Model:
    """Return the model with the target and the behaviour that the settings' files hold."""
    if settings.data.policy and model.xi is None:
        chances, notes = _chances(settings.data.policy, "behaviour", model, settings)
        model = replace(model, behaviour=chances, notes=(*model.notes, *notes))
    if settings.target.file:
        chances, notes = _chances(settings.target.file, "target", model, settings)
        model = replace(model, policy=chances, notes=(*model.notes, *notes))
    return model


def policy_name(policy: Policy, otherwise: str) -> str:
    """Return what messages call a policy."""
    return policy if isinstance(policy, str) else otherwise


def policy_table(policy: Policy, role: str, settings: ProblemSettings) -> tuple[Table, list[str]]:
    """Read a policy, which may use our names or those of the problem's own table.

    The rows and columns of an array are labelled 0, 1, ….
    """
    if not _is_array(policy):
        schema = Schema(COLUMNS[:2], COLUMNS[2:], settings, shared=COLUMNS, advice={"action": WIDE})
        return read_table(Path(str(policy)), schema)
    name = policy_name(policy, role)
    given: Any = policy
    if isinstance(policy, str):
        with open_arrays(Path(policy)) as stored:
            if len(stored) != 1:
                raise InputError(f"{name} holds {', '.join(stored)}. Save the policy alone.")
            given = next(iter(stored.values())).read()
        given = np.atleast_2d(given) if policy.lower().endswith(".mat") else given
    if (chances := dense(sparse_or_numbers(given, name), name)).ndim != 2:
        raise InputError(
            f"{name} has shape {chances.shape}. Give chances in shape (S, A), such as "
            "numpy.eye(A)[actions]."
        )
    cells = (*np.indices(chances.shape).reshape(2, -1), chances.ravel())
    table, _ = read_table(dict(zip(COLUMNS, cells, strict=True)), Schema(COLUMNS))
    table.path = Path(name)
    return table, []


def require_places(policy: Policy, table: Table, name: str, labels: Iterable[Any]) -> None:
    """Refuse an array that has no row for one of these states, or no column for an action."""
    if _is_array(policy) and (missing := {*map(str, labels)} - table.labels(name).distinct()):
        shape = tuple(len(table.labels(own).distinct()) for own in COLUMNS[:2])
        raise InputError(
            f"{table.path} has shape {shape}, for states and actions that count from 0, but the "
            f"problem has the label {ordered(missing)[0]}. Give it a place for each, after "
            "lowering labels that count from 1, or give a table of state, action and probability."
        )


def _is_array(policy: Policy) -> bool:
    return not isinstance(policy, str) or Path(policy).suffix.lower() in ARRAY_FILES


def _chances(
    policy: Policy, role: str, model: Model, settings: ProblemSettings
) -> tuple[Matrix, list[str]]:
    """Return a policy's chances (S, A), with NaN where it has no row, and notes."""
    (table, notes), file = policy_table(policy, role, settings), policy_name(policy, role)
    named, moves = table.labels("state"), table.labels("action")
    states, actions = model.states, model.actions
    if _is_array(policy) and (model.grid or states.dtype.kind == "i"):
        states, actions = np.arange(len(states)), np.arange(len(actions))  # in their own order
    require_places(policy, table, "state", states[model.ongoing])
    require_places(policy, table, "action", actions)
    given = table.numbers("probability", 0) if "probability" in table else np.ones(len(table.lines))
    rows, taken = named.positions(states), moves.positions(actions, any_case=True)
    used, known = (rows >= 0) & model.ongoing[rows], ", ".join(map(str, actions[:10]))
    table.require((taken >= 0) | ~used, "action", f"The problem's actions are {known}.")
    first = np.unique(np.where(used, rows * len(actions) + taken, -1), return_index=True)[1]
    fresh = np.isin(np.arange(len(rows)), first) | ~used
    table.require(fresh, "action", "This state already has a row for it. Keep one.")
    if len(strangers := ordered(named.distinct(rows < 0))):
        notes.append(f"{file}: ignored {some(strangers, 'state')}, which the problem lacks.")
    chances = np.full((len(states), len(actions)), np.nan)
    chances[rows[used], taken[used]] = given[used]
    return chances, notes
