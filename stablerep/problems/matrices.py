"""Checks on the arrays that a model is built from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.arrays import Array, Matrix, Sparse, Vector, numbers
from stablerep.exceptions import InputError
from stablerep.problems.model import Model
from stablerep.tolerances import ROW_SUM

AXIS_ORDERS = {"sas": (0, 1, 2), "ass": (1, 0, 2)}  # where state, action and next state lie
Place = Callable[[int], str]  # names the entry at a flat index


def array_model(given: Mapping[str, Any], axis_order: str | None) -> Model:
    """Check the arrays of a model. Rows that sum to one within ROW_SUM are rescaled."""
    arrays = {k: numbers(value, k) for k, value in given.items() if k != "P" and value is not None}
    moves, axes = _transitions(given["P"], axis_order)
    size, states = moves.shape
    actions = size // states
    limits.require("pairs", size, limits.PAIRS, "Use a smaller model.")

    def pair(index: int) -> str:
        return f"state {index // actions}, action {index % actions}"

    def step(index: int) -> str:
        return f"{pair(index // states)}, next state {index % states}"

    def read(key: str, *shapes: tuple[int, ...], place: Place = pair) -> Vector:
        shapes = shapes or ((states, actions), (size,))
        if arrays[key].shape not in shapes:
            raise InputError(
                f"{key} has shape {arrays[key].shape}, but P has {states} states and {actions} "
                f"actions. Give it shape {' or '.join(map(str, shapes))}."
            )
        values = arrays[key].transpose(axes) if arrays[key].ndim == 3 else arrays[key]
        return _checked(values.ravel(), key, place, signed=key == "r")

    def distribution(key: str, *shapes: tuple[int, ...], place: Place = pair) -> Vector | None:
        if key in arrays and not arrays[key].any():
            raise InputError(f"{key} is zero everywhere. Give it some mass.")
        return (mass := read(key, *shapes, place=place)) / mass.sum() if key in arrays else None

    _checked(moves.data, "P", lambda k: step(int(moves.tocoo().row[k]) * states + moves.indices[k]))
    if "termination" in arrays:
        ending = read("termination")
        totals = _near_one(moves.sum(axis=1) + ending, "P plus termination", pair)
    else:
        ending, hint = np.zeros(size), " If episodes end there, give `termination`."
        totals = _near_one(moves.sum(axis=1), "P", pair, hint)
    moves = scipy.sparse.csr_array(scipy.sparse.diags_array(1 / totals) @ moves)

    notes: tuple[str, ...] = ()
    if arrays["r"].ndim == 3:
        paid = read("r", tuple(np.take((states, actions, states), axes).tolist()), place=step)
        reward = moves.multiply(paid.reshape(size, states)).sum(axis=1)
        if ending.any():
            notes = ("r is given per next state, so a step that ends the episode pays 0.",)
    else:
        reward = read("r")
    labels = np.arange(states), np.arange(actions)
    policy = normalised_policy(read("pi"), "pi", labels[0]) if "pi" in arrays else None
    start = distribution("start", (states,), place="state {}".format)
    discount = _discount(arrays["gamma"]) if "gamma" in arrays else None
    return Model(moves, reward, *labels, start, policy, distribution("xi"), discount, notes)


def normalised_policy(chances: Array, name: str, states: Array) -> Matrix:
    """Return a policy (S, A) whose rows sum to one exactly, if they nearly do."""
    policy: Matrix = chances.reshape(len(states), -1)
    return policy / _near_one(policy.sum(axis=1), name, lambda s: f"state {states[s]}")[:, None]


def _transitions(given: Any, axis_order: str | None) -> tuple[Sparse, tuple[int, ...]]:
    """Return T as (n, S), and the transposition that takes three given axes to (S, A, S)."""
    array = given if scipy.sparse.issparse(given) else numbers(given, "P")
    shape = array.shape if 0 not in array.shape else ()
    if len(shape) == 2 and not shape[0] % shape[1] and (array is given or shape[0] == shape[1]):
        return scipy.sparse.csr_array(array, dtype=np.float64), AXIS_ORDERS["sas"]
    fits = [k for k, (s, _, t) in AXIS_ORDERS.items() if len(shape) == 3 and shape[s] == shape[t]]
    if not fits:
        raise InputError(
            f"P has shape {array.shape}. Give it shape (S, A, S), (A, S, S) or (S·A, S)."
        )
    if axis_order not in fits and (axis_order or (len(fits) > 1 and shape[0] > 1)):
        raise InputError(
            f"P has shape {shape}, and problem.layout is {axis_order or 'not set'}. "
            f"Set it to {' or '.join(fits)}: the order of the axes, s for a state and a for action."
        )
    axes = AXIS_ORDERS[axis_order or fits[0]]
    rows = array.transpose(axes).reshape(-1, shape[axes[2]])
    return scipy.sparse.csr_array(rows.astype(np.float64, copy=False)), axes


def _checked(values: Array, name: str, place: Place, signed: bool = False) -> Vector:
    if len(bad := np.flatnonzero(~np.isfinite(values) | ((values < 0) & (not signed)))):
        rule = "finite" if signed else "finite and not negative"
        raise InputError(f"{name} is {values[bad[0]]:.6g} at {place(bad[0])}. It must be {rule}.")
    return values.astype(np.float64)


def _near_one(totals: Vector, name: str, place: Place, hint: str = "") -> Vector:
    if len(bad := np.flatnonzero(np.abs(totals - 1) > ROW_SUM)):
        raise InputError(
            f"{name} sums to {totals[bad[0]]:.6g} at {place(bad[0])}. It must sum to 1.{hint}"
        )
    return totals


def _discount(gamma: Array) -> float:
    if gamma.size != 1 or not 0 <= gamma.item() < 1:
        raise InputError(f"gamma is {gamma}. It must be one number in [0, 1).")
    # By way of its shortest decimal, so that a float32 0.99 is 0.99.
    return float(str(gamma.ravel()[0] * 1))
