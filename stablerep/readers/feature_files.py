"""Features saved as `.npy`, `.npz` or a table, for a problem with a model."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.sparse

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Features, sparse_or_numbers
from stablerep.problems.problem import Problem
from stablerep.readers.feature_tables import (
    LABELS,
    read_feature_table,
    refuse_misnamed_labels,
    singular,
)
from stablerep.readers.files import open_arrays
from stablerep.readers.table_files import renamed, table_suffix
from stablerep.readers.tables import plain_label, positions, some
from stablerep.readers.unread import unread_notes

Tell = Callable[[str], None]
LABEL_RULE = (
    "Give each row both a state and an action, or neither; or give one row per state, with a "
    "state alone."
)


def read_features(path: Path, problem: Problem, tell: Tell) -> tuple[Features, Array | None]:
    """Return a file's features, with a row for each pair or state, and any priorities of the pairs.

    Rows that carry labels are put in the problem's order.
    """
    if table_suffix(path):
        arrays = read_feature_table(path, problem, tell)
    elif path.suffix.lower() in (".npy", ".npz") or path.is_dir():
        arrays = _read_arrays(path, problem, tell)
    else:
        raise InputError(f"{path} is in a format that is not read. Give .npy, .npz or .csv.")
    if any(name in arrays for name in LABELS):
        phi = _by_label(path, arrays, problem, tell)
        if (priority := arrays.get("priority")) is None:
            return phi, None
        # Priorities are reordered as the rows are. A state's row has one for each action.
        shape = len(arrays["state"]), 1 if "action" in arrays else len(problem.actions)
        if priority.size != math.prod(shape):
            raise InputError(
                f"{path}: priority has shape {priority.shape}. Give one for each pair."
            )
        as_rows = arrays | {"phi": priority.reshape(shape)}
        return phi, _by_label(path, as_rows, problem, lambda note: None).ravel()
    # With named states, the user may expect another order of rows.
    if problem.states.dtype.kind == "U" and problem.layout is None:
        rows = [problem.describe(pair) for pair in range(min(3, problem.size))]
        if arrays["phi"].shape[:1] == problem.states.shape and arrays["phi"].ndim < 3:
            rows = [f"state {state}" for state in problem.states[:3]]
        tell(
            f"{path} has no state and action labels, so its rows are taken as: {'; '.join(rows)}; …"
        )
    return arrays["phi"], arrays.get("priority")


def _read_arrays(path: Path, problem: Problem, tell: Tell) -> dict[str, Array]:
    with open_arrays(path) as stored:
        aliases = {name: alias for name, alias in problem.columns.items() if name in LABELS}
        ours = renamed([singular(name.lower()) for name in stored], {}, aliases)
        keys = dict(zip(stored, ours, strict=True))
        if "next_phi" in keys.values():
            raise InputError(f"{path} holds transitions (next_phi). Leave out --problem.")
        if "phi" not in keys.values():
            raise InputError(
                f"{path} has no array 'phi' (it has: {', '.join(stored) or 'none'}). "
                "Save the features under that name."
            )
        wanted = "phi", "priority", *LABELS
        arrays = {key: stored[name].read() for name, key in keys.items() if key in wanted}
    unread = [name for name, key in keys.items() if key not in arrays]
    refuse_misnamed_labels(path, [*keys.values()])
    for note in unread_notes(path, "array", unread, arrays, ()):
        tell(f"{note} The policy, ξ and the discount come from the problem.")
    if scipy.sparse.issparse(phi := arrays["phi"]):
        arrays["phi"] = sparse_or_numbers(phi, str(path))
    return arrays


def _by_label(path: Path, arrays: dict[str, Array], problem: Problem, tell: Tell) -> Features:
    """Order the rows. Those of unavailable pairs may be left out, and are then zero."""
    phi = arrays["phi"]
    if "state" not in arrays or any(
        arrays[name].shape != phi.shape[:1] for name in LABELS if name in arrays
    ):
        raise InputError(f"{path}: {LABEL_RULE}")
    states = _texts(arrays["state"], path)
    places = positions(states, problem.states)
    foreign, needed = np.compress(places < 0, states), np.ones(len(problem.states), dtype=bool)
    if "action" in arrays:
        actions = _texts(arrays["action"], path)
        moves = positions(actions, problem.actions, any_case=True)
        places = np.where((places < 0) | (moves < 0), -1, places * len(problem.actions) + moves)
        needed = problem.available.ravel()
        if len(unknown := np.unique(np.compress(moves < 0, actions))):
            tell(f"{path}: ignored {some(unknown, 'action')}, which the problem lacks.")
    if len(foreign) and problem.kept is None:
        tell(f"{path}: ignored {some(np.unique(foreign), 'state')}, which the problem lacks.")

    def name(place: int) -> str:
        return problem.describe(place) if "action" in arrays else f"state {problem.states[place]}"

    counts = np.bincount(places[places >= 0], minlength=len(needed))
    if counts.max() > 1:
        remedy = "Keep one." if "action" in arrays else LABEL_RULE
        raise InputError(f"{path} has two rows for {name(int(counts.argmax()))}. {remedy}")
    if len(missing := np.flatnonzero(needed & (counts == 0))):
        extra = f", but has {some(np.unique(foreign), 'state')}" if len(foreign) else ""
        raise InputError(
            f"{path} has no row for {name(int(missing[0]))} of {problem.name}{extra}. "
            "Are these features for another problem?"
        )
    if scipy.sparse.issparse(phi):
        moved = (
            np.ones(int(np.sum(places >= 0)), phi.dtype),
            (places[places >= 0], np.flatnonzero(places >= 0)),
        )
        return scipy.sparse.csr_array(moved, shape=(len(needed), len(places))) @ phi
    features = np.zeros((len(needed), *phi.shape[1:]), phi.dtype)
    features[places[places >= 0]] = phi[places >= 0]
    return features


def _texts(labels: Array, path: Path) -> list[str]:
    try:
        texts = np.strings.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels
    except UnicodeDecodeError:
        raise InputError(f"{path} has labels in bytes that are not UTF-8. Save text.") from None
    return [plain_label(text) for text in texts.astype(str).tolist()]
