"""Policy files: a table of states and actions, with or without their probabilities."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stablerep.exceptions import some
from stablerep.files.schema import Schema
from stablerep.files.tables import Table, ordered, read_table
from stablerep.linalg.arrays import Matrix
from stablerep.problems.model import Model
from stablerep.settings import ProblemSettings

COLUMNS = ("state", "action", "probability")


def with_policy_files(model: Model, settings: ProblemSettings) -> Model:
    """Return the model with the target and the behaviour that the settings' files hold."""
    if settings.data.policy and model.xi is None:
        chances, notes = _chances(settings.data.policy, model, settings)
        model = replace(model, behaviour=chances, notes=(*model.notes, *notes))
    if settings.target.file:
        chances, notes = _chances(settings.target.file, model, settings)
        model = replace(model, policy=chances, notes=(*model.notes, *notes))
    return model


def policy_table(file: str, settings: ProblemSettings) -> tuple[Table, list[str]]:
    """Read a policy file, which may use our names or those of the problem's own table."""
    return read_table(Path(file), Schema(COLUMNS[:2], COLUMNS[2:], settings, shared=COLUMNS))


def _chances(file: str, model: Model, settings: ProblemSettings) -> tuple[Matrix, list[str]]:
    """Return a table's chances (S, A), with NaN where it has no row, and notes."""
    (table, notes), states, actions = policy_table(file, settings), model.states, model.actions
    named, moves = table.labels("state"), table.labels("action")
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
