"""Features saved as `.npy`, `.npz` or a table, for a problem with a model."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse

from stablerep.exceptions import InputError, some
from stablerep.files.arrays import open_arrays, select
from stablerep.files.schema import Schema, column_name
from stablerep.files.table_files import table_suffix
from stablerep.files.tables import Cells, plain_label, spell
from stablerep.linalg.arrays import Array, Features, sparse_or_numbers
from stablerep.problems.problem import Problem
from stablerep.problems.tiles import refuse_indices
from stablerep.readers.feature_tables import LABELS, read_feature_table
from stablerep.settings import ProblemSettings

Tell = Callable[[str], None]
NAMES = (*LABELS, "states", "actions")
LABEL_RULE = "Give each row both a state and an action, or neither; or give each state one row."


def read_features(
    path: Path, problem: Problem, settings: ProblemSettings, tell: Tell
) -> tuple[Features, Array | None]:
    """Return a file's features, with a row for each pair or state, and any priorities of the pairs.

    Rows that carry labels are put in the problem's order.
    """
    if table_suffix(path):
        arrays, notes = read_feature_table(path, problem, Schema((), NAMES, settings, NAMES))
    else:
        arrays, notes = _read_arrays(path, settings)
    for note in notes:
        tell(note)
    priority = arrays.get("priority")
    if not arrays.keys() & LABELS:
        phi = problem.unambiguous(arrays["phi"])
        # With named states, the user may expect another order of rows.
        if problem.states.dtype.kind == "U" and problem.layout is None:
            rows = [problem.describe(pair) for pair in range(min(3, problem.size))]
            if phi.shape[:1] == problem.states.shape and phi.ndim < 3:
                rows = [f"state {state}" for state in problem.states[:3]]
            tell(f"{path} has no labels, so its rows are taken as: {'; '.join(rows)}; …")
        return phi, priority
    refuse_indices(arrays["phi"])
    phi = _by_label(path, arrays, problem, tell)
    if priority is None:
        return phi, None
    # Priorities are reordered as the rows are. A state's row has one for each action.
    shape = len(arrays["state"]), 1 if "action" in arrays else len(problem.actions)
    if priority.size != math.prod(shape):
        raise InputError(f"{path}: priority has shape {priority.shape}. Give one for each pair.")
    as_rows = arrays | {"phi": priority.reshape(shape)}
    return phi, _by_label(path, as_rows, problem, lambda note: None).ravel()


def _read_arrays(path: Path, settings: ProblemSettings) -> tuple[dict[str, Array], list[str]]:
    with open_arrays(path) as stored:
        if "next_phi" in map(column_name, stored):
            raise InputError(f"{path} holds transitions (next_phi). Leave out --problem.")
        if path == Path(settings.source):  # its other arrays are the model's
            stored = {name: array for name, array in stored.items() if column_name(name) == "phi"}
        ours, notes = select(path, stored, Schema(["phi"], ("priority", *NAMES), settings, NAMES))
        arrays = {name.removesuffix("s"): array.read() for name, array in ours.items()}
    phi = sparse_or_numbers(arrays["phi"], str(path))
    one_row = path.suffix.lower() == ".mat" and phi.shape[:-1] == (1,)  # as savemat keeps a vector
    arrays["phi"] = phi.T if one_row and np.size(arrays.get("state", ())) != 1 else phi
    return arrays, notes


def _by_label(path: Path, arrays: dict[str, Array], problem: Problem, tell: Tell) -> Features:
    """Order the rows. Those of unavailable pairs may be left out, and are then zero."""
    phi = arrays["phi"]
    if "state" not in arrays or any(
        arrays[name].shape != phi.shape[:1] for name in LABELS if name in arrays
    ):
        raise InputError(f"{path}: {LABEL_RULE}")
    states = _labels(arrays["state"])
    places = states.positions(problem.states)
    foreign, needed = sorted(states.distinct(places < 0)), np.ones(len(problem.states), dtype=bool)
    if "action" in arrays:
        actions = _labels(arrays["action"])
        moves = actions.positions(problem.actions, any_case=True)
        places = np.where((places < 0) | (moves < 0), -1, places * len(problem.actions) + moves)
        needed = problem.available.ravel()
        if len(unknown := sorted(actions.distinct(moves < 0))):
            tell(f"{path}: ignored {some(unknown, 'action')}, which the problem lacks.")
    if len(foreign) and problem.kept is None:
        tell(f"{path}: ignored {some(foreign, 'state')}, which the problem lacks.")

    def name(place: int) -> str:
        return problem.describe(place) if "action" in arrays else f"state {problem.states[place]}"

    counts = np.bincount(places[places >= 0], minlength=len(needed))
    if counts.max() > 1:
        remedy = "Keep one." if "action" in arrays else LABEL_RULE
        raise InputError(f"{path} has two rows for {name(int(counts.argmax()))}. {remedy}")
    if len(missing := np.flatnonzero(needed & (counts == 0))):
        extra = f", but has {some(foreign, 'state')}" if len(foreign) else ""
        raise InputError(
            f"{path} has no row for {name(int(missing[0]))} of {problem.name}{extra}. "
            "Are these features for another problem?"
        )
    rows = np.flatnonzero(places >= 0)
    if scipy.sparse.issparse(phi):
        moved = np.ones(len(rows), phi.dtype), (places[rows], rows)
        return scipy.sparse.csr_array(moved, shape=(len(needed), len(places))) @ phi
    features = np.zeros((len(needed), *phi.shape[1:]), phi.dtype)
    features[places[rows]] = phi[rows]
    return features


def _labels(labels: Array) -> Cells:
    return Cells(np.arange(len(labels)), [*(plain_label(spell(label)) for label in labels), ""])
