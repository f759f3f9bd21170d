"""Models given as arrays, in memory or in an `.npz` file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.arrays import Array, Matrix, Sparse, Vector, numbers
from stablerep.exceptions import InputError
from stablerep.problems.model import Model
from stablerep.readers.files import open_arrays
from stablerep.tolerances import ROW_SUM

KEYS = ("P", "r", "pi", "xi", "gamma", "start", "termination")


def read_model(path: Path, layout: str | None) -> Model:
    """Read an `.npz` model. Letter case in the names of its arrays does not matter."""
    known = {key.lower(): key for key in KEYS} | {"discount": "gamma"}
    arrays: dict[str, Array] = {}
    with open_arrays(path) as stored:
        unused = [name for name in stored if name.lower() not in known]
        for name in stored:
            if key := known.get(name.lower()):
                if key in arrays:
                    raise InputError(f"{path} has two arrays that both read as '{key}'. Keep one.")
                arrays[key] = stored[name].read()
        if missing := [key for key in ("P", "r") if key not in arrays]:
            raise InputError(
                f"{path} has no array '{missing[0]}' (it has: {', '.join(stored) or 'none'}). "
                "A model needs P and r."
            )
    notes = (f"{path}: ignored {', '.join(unused)}; a model has {', '.join(KEYS)}.",)
    try:
        return array_model(arrays, layout, notes if unused else ())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def array_model(given: Mapping[str, Any], layout: str | None, notes: tuple[str, ...] = ()) -> Model:
    """Check the arrays of a model. Rows that sum to one within ROW_SUM are rescaled."""
    arrays = {key: numbers(value, key) for key, value in given.items() if key != "P"}
    transitions, action_major = _transitions(given["P"], layout)
    size, states = transitions.shape
    actions = size // states
    limits.require("pairs", size, limits.PAIRS, "Use a smaller model.")

    def pair(index: int) -> str:
        return f"state {index // actions}, action {index % actions}"

    def per_pair(key: str, lowest: float) -> Vector:
        if arrays[key].shape not in ((states, actions), (size,)):
            raise InputError(
                f"{key} has shape {arrays[key].shape}, but P has {states} states and {actions} "
                f"actions. Give it shape ({states}, {actions}) or ({size},)."
            )
        return _checked(arrays[key].ravel(), key, pair, lowest)

    def entry(index: int) -> str:
        row = int(np.searchsorted(transitions.indptr, index, side="right")) - 1
        return f"{pair(row)}, next state {transitions.indices[index]}"

    _checked(transitions.data, "P", entry, 0.0)
    ending = per_pair("termination", 0.0) if "termination" in arrays else np.zeros(size)
    totals = transitions.sum(axis=1) + ending
    if "termination" in arrays:
        _require_ones(totals, "P plus termination", pair)
    else:
        _require_ones(totals, "P", pair, " If episodes end there, give `termination`.")
    transitions = scipy.sparse.csr_array(scipy.sparse.diags_array(1 / totals) @ transitions)

    if arrays["r"].ndim == 3:
        reward = _expected_reward(arrays["r"], transitions, action_major, pair)
        if ending.any():
            notes += ("r is given per next state, so a step that ends the episode pays 0.",)
    else:
        reward = per_pair("r", -np.inf)

    policy = weights = start = None
    if "pi" in arrays:
        policy = normalised_policy(
            per_pair("pi", 0.0).reshape(states, actions), "pi", np.arange(states)
        )
    if "xi" in arrays:
        weights = _distribution(per_pair("xi", 0.0), "xi")
    if "start" in arrays:
        if arrays["start"].shape != (states,):
            raise InputError(f"start has shape {arrays['start'].shape}. Give it shape ({states},).")
        start = _distribution(_checked(arrays["start"], "start", "state {}".format, 0.0), "start")
    discount = _discount(arrays["gamma"]) if "gamma" in arrays else None
    labels = np.arange(states), np.arange(actions)
    return Model(transitions, reward, *labels, start, policy, weights, discount, notes)


def normalised_policy(policy: Matrix, name: str, states: Array) -> Matrix:
    """Return a policy whose rows sum to one exactly, if they nearly do."""
    totals = policy.sum(axis=1)
    _require_ones(totals, name, lambda state: f"state {states[state]}")
    result: Matrix = policy / totals[:, None]
    return result


def _transitions(given: Any, layout: str | None) -> tuple[Sparse, bool]:
    """Return T as (n, S), and whether the input had actions on its first axis."""
    if scipy.sparse.issparse(given):
        if given.ndim != 2 or 0 in given.shape or given.shape[0] % given.shape[1]:
            raise InputError(f"a sparse P has shape {given.shape}. Give it shape (S·A, S).")
        return scipy.sparse.csr_array(given, dtype=np.float64), False
    array = numbers(given, "P")
    shape = array.shape
    if array.size and array.ndim == 2 and shape[0] == shape[1]:
        return scipy.sparse.csr_array(array.astype(np.float64, copy=False)), False
    fits = []
    if array.size and array.ndim == 3:
        fits = [name for name, axis in (("sas", 0), ("ass", 1)) if shape[axis] == shape[2]]
    if not fits:
        raise InputError(f"P has shape {shape}. Give it shape (S, A, S), (A, S, S) or (n, n).")
    if layout is None and len(fits) == 2 and shape[0] > 1:
        raise InputError(
            f"P has shape {shape}, which reads as (S, A, S) and as (A, S, S). "
            "Set problem.layout to sas or ass."
        )
    if layout is not None and layout not in fits:
        raise InputError(
            f"problem.layout is {layout}, but P has shape {shape}. Set it to {fits[0]}."
        )
    action_major = (layout or fits[0]) == "ass"
    rows = (array.swapaxes(0, 1) if action_major else array).reshape(-1, shape[2])
    return scipy.sparse.csr_array(rows.astype(np.float64, copy=False)), action_major


def _expected_reward(
    reward: Array, transitions: Sparse, action_major: bool, pair: Callable[[int], str]
) -> Vector:
    size, states = transitions.shape
    shape = (size // states, states, states) if action_major else (states, size // states, states)
    if reward.shape != shape:
        raise InputError(f"r has shape {reward.shape}. With three axes it must have shape {shape}.")
    rows = (reward.swapaxes(0, 1) if action_major else reward).ravel()
    rows = _checked(rows, "r", lambda i: f"{pair(i // states)}, next state {i % states}", -np.inf)
    expected: Vector = transitions.multiply(rows.reshape(size, states)).sum(axis=1)
    return expected


def _checked(values: Array, name: str, place: Callable[[int], str], lowest: float) -> Vector:
    bad = np.flatnonzero(~np.isfinite(values) | (values < lowest))
    if len(bad):
        rule = "finite" if lowest < 0 else "finite and not negative"
        raise InputError(f"{name} is {values[bad[0]]:.6g} at {place(bad[0])}. It must be {rule}.")
    return values.astype(np.float64)


def _require_ones(totals: Vector, name: str, place: Callable[[int], str], hint: str = "") -> None:
    bad = np.flatnonzero(np.abs(totals - 1) > ROW_SUM)
    if len(bad):
        raise InputError(
            f"{name} sums to {totals[bad[0]]:.6g} at {place(bad[0])}. It must sum to 1.{hint}"
        )


def _distribution(mass: Vector, name: str) -> Vector:
    if not mass.any():
        raise InputError(f"{name} is zero everywhere. Give it some mass.")
    return mass / float(mass.sum())


def _discount(gamma: Array) -> float:
    if gamma.size != 1 or not 0 <= gamma.item() < 1:
        raise InputError(f"gamma is {gamma}. It must be one number in [0, 1).")
    # By way of its shortest decimal, so that a float32 0.99 is 0.99.
    return float(str(gamma.ravel()[0] * 1))
