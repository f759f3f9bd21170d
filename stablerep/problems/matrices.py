"""A model from arrays, in any of the forms in which they are published."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.arrays import Array, Mask, Sparse, Vector, narrowed, numbers
from stablerep.exceptions import InputError
from stablerep.problems.model import Model
from stablerep.tolerances import ROW_SUM

# Where state, action and next state lie.
AXIS_ORDERS = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
Place = Callable[[int], str]  # names the entry at a flat index


def array_model(given: Mapping[str, Any], layout: str | None) -> Model:
    """Check the arrays of a model. Rows that sum to one within ROW_SUM are rescaled."""
    arrays = {key: _as_array(value, key) for key, value in given.items() if value is not None}
    if "P" not in arrays or "r" not in arrays:
        raise InputError("a model needs both P and r.")
    layout = _layout(arrays["P"].shape, layout, listed=_is_list(given["P"]))
    moves = _by_pair(arrays["P"], layout)
    size, states = moves.shape
    actions = size // states
    by_action = arrays["P"].ndim == 2 and layout == "ass" and actions > 1
    if _is_list(given["P"]) and _lists_vectors(given["r"]) and states == actions > 1:
        raise InputError(
            "r is a list of vectors, which could be one for each action, as P's matrices are, or "
            "one for each state. Give it as one array (S, A)."
        )

    def pair(index: int) -> str:
        return f"state {index // actions}, action {index % actions}"

    def entries(table: Sparse) -> Place:
        return lambda k: f"{pair(table.tocoo().row[k])}, next state {table.indices[k]}"

    def read(key: str, *shapes: tuple[int, ...]) -> Vector:
        # Beside a P whose rows are stacked by action, a flat vector could be in either order.
        shapes = shapes or ((states, actions), (size,))[: 2 - by_action]
        found = arrays[key].shape
        if found not in shapes and not any(
            found in ((1, *s), (*s, 1)) for s in shapes if not s[1:]
        ):
            raise InputError(
                f"{key} has shape {found}, but P has {states} states and {actions} "
                f"actions. Give it shape {' or '.join(map(str, shapes))}."
            )
        values = arrays[key].toarray() if scipy.sparse.issparse(arrays[key]) else arrays[key]
        return np.array(values, dtype=np.float64).ravel()

    def distribution(key: str, place: Place, *shapes: tuple[int, ...]) -> Vector | None:
        if key not in arrays:
            return None
        if not (mass := _checked(read(key, *shapes), key, place)).any():
            raise InputError(f"{key} is zero everywhere. Give it some mass.")
        return mass / float(mass.sum())

    available = np.ones(size, dtype=bool)
    if "available" in arrays:
        if not np.isin(flags := read("available"), (0, 1)).all():
            raise InputError("available must be true or false for each state and action.")
        available = flags == 1
    paid = None  # the reward of each move, where r depends on the next state
    if arrays["r"].shape == arrays["P"].shape and arrays["r"].shape != (states, actions):
        paid = _by_pair(arrays["r"], "ass" if _is_list(given["r"]) else layout)
        barred = paid == -np.inf
        available &= (barred.sum(axis=1) < states) & (barred.multiply(moves > 0).sum(axis=1) == 0)
        paid.data[np.isneginf(paid.data)] = 0.0
        paid = scale_rows(paid, available)
        _checked(paid.data, "r", entries(paid), signed=True)
    else:
        by_state = arrays["r"].shape in ((states,), (states, 1))
        reward = np.repeat(read("r", (states,)), actions) if by_state else read("r")
        available &= ~np.isneginf(reward)
        reward = _checked(np.where(available, reward, 0.0), "r", pair, signed=True)
    unavailable = _unavailable(available.reshape(states, actions))

    moves = scale_rows(moves, available)  # toolboxes leave anything in an unavailable action's row
    _checked(moves.data, "P", entries(moves))
    ending, name = np.zeros(size), "P"
    hint = " If episodes end there, give `termination`; if there is no such action, set r to -inf."
    if "termination" in arrays:
        ending = _checked(np.where(available, read("termination"), 0.0), "termination", pair)
        name, hint = "P plus termination", " Leave the chance of ending out of P's row."
    elif size == states and np.allclose(moves.sum(axis=0), 1):
        hint = " Its columns do, so give its transpose: a row is where a move starts."
    totals = near_one(moves.sum(axis=1) + ending + ~available, name, pair, hint)
    moves = scale_rows(moves, 1 / totals)
    notes: tuple[str, ...] = ()
    if paid is not None:
        reward = moves.multiply(paid).sum(axis=1)
        if ending.any():
            notes = ("r is given per next state, so a step that ends the episode pays 0.",)

    policy = None
    if "pi" in arrays:  # a row of zeros that was normalised is all NaN
        policy = read("pi").reshape(states, actions)
        policy[np.isnan(policy).all(axis=1)] = 0.0
        _checked(policy.ravel(), "pi", pair)
    xi = distribution("xi", pair)
    if xi is not None and len(stray := np.flatnonzero((xi > 0) & ~available)):
        raise InputError(f"xi has mass at {pair(stray[0])}, which is unavailable. Set it to 0.")
    start = distribution("start", "state {}".format, (states,))
    discount = one_discount(arrays["gamma"], "gamma") if "gamma" in arrays else None
    labels = np.arange(states), np.arange(actions)
    return Model(
        moves, reward, *labels, start, policy, xi, discount, notes, unavailable=unavailable
    )


def scale_rows(table: Sparse, factors: Array) -> Sparse:
    """Return a CSR table with each row multiplied. A factor of 0 empties a row, even of NaN."""
    scaled, each = table.copy(), np.repeat(factors, np.diff(table.indptr))
    scaled.data = np.where(each, scaled.data, 0.0) * each
    scaled.eliminate_zeros()
    return scaled


def near_one(totals: Vector, name: str, place: Place, hint: str = "") -> Vector:
    """Return sums of probabilities, or refuse the first that is not 1 within ROW_SUM."""
    if len(bad := np.flatnonzero(np.abs(totals - 1) > ROW_SUM)):
        if round(totals[bad[0]], 1) == 1:
            hint = f" If the chances were rounded, give more digits or rescale them.{hint}"
        raise InputError(
            f"{name} sums to {totals[bad[0]]:.6g} at {place(bad[0])}. It must sum to 1.{hint}"
        )
    return totals


def one_discount(gamma: Array, name: str) -> float:
    """Return the discount that a file holds."""
    if gamma.size != 1 or not 0 <= gamma.item() <= 1:
        raise InputError(f"{name} is {gamma}. It must be one number in [0, 1].")
    # By way of its shortest decimal, so that a float32 0.99 is 0.99.
    return float(str(gamma.ravel()[0] * 1))


def _is_list(given: Any) -> bool:
    """Tell whether this is one sparse matrix for each action, as MDP toolboxes keep them."""
    if isinstance(given, np.ndarray) and given.dtype == object:
        given = given.ravel().tolist()
    return isinstance(given, list | tuple) and any(map(scipy.sparse.issparse, given))


def _lists_vectors(given: Any) -> bool:
    return isinstance(given, list | tuple) and all(getattr(v, "ndim", 0) == 1 for v in given)


def _as_array(given: Any, name: str) -> Any:
    """Return real numbers, dense or sparse. A list of A sparse matrices becomes (A, S, S)."""
    if _is_list(given):
        parts = [_as_array(part, name) for part in getattr(given, "flat", given)]
        if len(shapes := {part.shape for part in parts}) > 1 or parts[0].ndim != 2:
            found = ", ".join(map(str, sorted(shapes)))
            raise InputError(f"{name} lists matrices of shape {found}. Each must be (S, S).")
        stacked = scipy.sparse.vstack([*map(scipy.sparse.coo_array, parts)], format="coo")
        return stacked.reshape(len(parts), *parts[0].shape)
    if scipy.sparse.issparse(given):
        numbers(np.empty(0, given.dtype), name)
        return scipy.sparse.coo_array(given)
    if np.ma.is_masked(given):
        raise InputError(
            f"{name} is a masked array, whose mask would be lost. Fill it, and mark the actions "
            "that can be taken in `available`."
        )
    return numbers(given, name)


def _layout(shape: tuple[int, ...], layout: str | None, listed: bool) -> str:
    """Return the order of P's axes, or of its rows if it has two axes."""
    fits = []
    if len(shape) == 3 and all(shape):
        fits = [name for name, (s, _, t) in AXIS_ORDERS.items() if shape[s] == shape[t]]
        fits = [name for name in fits if name == "ass" or not listed]
    elif len(shape) == 2 and all(shape) and not shape[0] % shape[1]:
        fits = list(AXIS_ORDERS) if shape[0] == shape[1] else ["sas", "ass"]
        layout = layout or "sas"
    if not fits:
        raise InputError(
            f"P has shape {shape}. Give it shape (S, A, S), (A, S, S), (S, S, A) or (S·A, S)."
        )
    if layout not in fits and (layout or (len(fits) > 1 and shape[0] > 1)):
        raise InputError(
            f"P has shape {shape}, and problem.layout is {layout or 'not set'}. "
            f"Set it to {' or '.join(fits)}: the order of the axes, s for a state and a for action."
        )
    return layout or fits[0]


def _by_pair(array: Array | Sparse, layout: str) -> Sparse:
    """Return P, or anything of its shape, as (n, S) in the row order s·A + a."""
    if array.ndim == 2:
        states = array.shape[1]
        layout = "ass" if layout == "ass" else "sas"
        array = array.reshape((-1, states, states) if layout == "ass" else (states, -1, states))
    array = array.transpose(AXIS_ORDERS[layout])
    states, actions, _ = array.shape
    limits.require("pairs", states * actions, limits.PAIRS, "Use a smaller model.")
    rows = scipy.sparse.csr_array(array.reshape(-1, states).astype(np.float64, copy=False))
    rows.sum_duplicates()
    return narrowed(rows)


def _unavailable(available: Mask) -> Mask:
    if len(stuck := np.flatnonzero(~available.any(axis=1))):
        raise InputError(
            f"state {stuck[0]} has no available action. If episodes end there, give it one with "
            "reward 0 and `termination` 1."
        )
    return ~available


def _checked(values: Vector, name: str, place: Place, signed: bool = False) -> Vector:
    if len(bad := np.flatnonzero(~np.isfinite(values) | ((values < 0) & (not signed)))):
        rule = "finite, or -inf for an unavailable action" if signed else "finite and not negative"
        raise InputError(f"{name} is {values[bad[0]]:.6g} at {place(bad[0])}. It must be {rule}.")
    return values
