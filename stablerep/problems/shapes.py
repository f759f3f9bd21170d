"""The arrays of a model, in any of the shapes in which they are published, read pair by pair."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Mask, Matrix, Sparse, Vector, narrowed, numbers, summed
from stablerep.linalg.tolerances import ROW_SUM

# Where state, action and next state lie.
AXIS_ORDERS = {"sas": (0, 1, 2), "ass": (1, 0, 2), "ssa": (0, 2, 1)}
Place = Callable[[int], str]  # names the entry at a flat index


class ModelArrays(dict[str, Any]):
    """The arrays that were given, by name. The shape of P says how the others are read."""

    def __init__(self, given: Mapping[str, Any], layout: str | None, matlab: bool) -> None:
        super().__init__({k: _as_array(a, k) for k, a in given.items() if a is not None})
        if "P" not in self or "r" not in self:
            raise InputError("a model needs both P and r.")
        layout = _layout(self["P"].shape, layout, _is_list(given["P"]), matlab)
        self.moves = _by_pair(self["P"], layout)
        size, self.states = self.moves.shape
        self.actions = size // self.states
        self.shape = self.states, self.actions
        # From MATLAB, or beside a P that is stacked by action, a vector could be in either order.
        by_action = (matlab or (self["P"].ndim == 2 and layout == "ass")) and self.actions > 1
        self._pair_shapes = (self.shape, (size,))[: 2 - (by_action and self.states > 1)]
        if _is_list(given["P"]) and _lists_vectors(given["r"]) and self.states == self.actions > 1:
            raise InputError(
                "r is a list of vectors, which could be one for each action, as P's matrices are, "
                "or one for each state. Give it as one array (S, A)."
            )
        self.paid = None  # the reward of each move, where r depends on the next state
        if self["r"].shape == self["P"].shape != self.shape:
            if (
                matlab
                and _is_list(given["P"]) > _is_list(given["r"])
                and self.states == self.actions > 1
            ):
                raise InputError(
                    "r has three axes of one length, whose order the cells of P do not show. Give "
                    "it as cells too, or in shape (S, A)."
                )
            self.paid = _by_pair(self["r"], "ass" if _is_list(given["r"]) else layout)

    def pair(self, index: int) -> str:
        return f"state {index // self.actions}, action {index % self.actions}"

    def entries(self, table: Sparse) -> Place:
        return lambda k: f"{self.pair(table.tocoo().row[k])}, next state {table.indices[k]}"

    def read(self, key: str, by_state: bool = False) -> Vector:
        """Return one number for each pair, or for each state."""
        shapes, found = [(self.states,)] if by_state else self._pair_shapes, self[key].shape
        if not any(found == s or (len(s) == 1 and found in ((1, *s), (*s, 1))) for s in shapes):
            wanted = " or ".join(map(str, shapes))
            raise InputError(
                f"{key} has shape {found}, but P has {self.states} states and {self.actions} "
                f"actions. Give it shape {wanted}{'' if by_state else ', as in (S, A)'}."
            )
        values = self[key].toarray() if scipy.sparse.issparse(self[key]) else self[key]
        return np.array(values, dtype=np.float64).ravel()

    def is_by_state(self, key: str) -> bool:
        """Tell one entry for each state from one for each pair. With one action they are alike."""
        shapes = (self.states,), (self.states, 1), (1, self.states)
        return self.actions > 1 and key in self and self[key].shape in shapes

    def distribution(self, key: str, by_state: bool) -> Vector | None:
        if key not in self:
            return None
        place = "state {}".format if by_state else self.pair
        mass = self.read(key, by_state)
        scale = float(mass.max(initial=0.0, where=np.isfinite(mass)))
        if not (mass := checked(mass, key, place, scale=scale)).any():
            raise InputError(f"{key} is zero everywhere. Give it some mass.")
        return mass / float(mass.sum())

    def policy(self, key: str, ignored: Mask) -> Matrix | None:
        """Return chances (S, A). A row is zero where the array chooses nothing, or is `ignored`."""
        if key not in self:
            return None
        if not self.is_by_state(key):
            chances = self.read(key).reshape(self.shape)
            chances[np.isnan(chances).all(axis=1) | ignored] = 0.0  # zeros normalise to NaN
            return checked(chances.ravel(), key, self.pair).reshape(self.shape)
        chosen = self.read(key, by_state=True)
        chosen[np.isnan(chosen) | ignored] = -1
        if len(bad := np.flatnonzero(~np.isin(chosen, range(-1, self.actions)))):
            raise InputError(
                f"{key} is {chosen[bad[0]]:g} at state {bad[0]}. Give each state an action from 0 "
                f"to {self.actions - 1}, or give chances, in shape {self.shape}."
            )
        return np.asarray(chosen[:, None] == np.arange(self.actions), np.float64)


def checked(
    values: Vector, name: str, place: Place, signed: bool = False, scale: float = 1.0
) -> Vector:
    """Refuse NaN, infinity and, unless `signed`, values further below 0 than rounding explains."""
    lowest = -np.inf if signed else -ROW_SUM * scale
    if len(bad := np.flatnonzero(~np.isfinite(values) | (values < lowest))):
        rule = "finite, or -inf for an unavailable action" if signed else "finite and not negative"
        raise InputError(f"{name} is {values[bad[0]]:.6g} at {place(bad[0])}. It must be {rule}.")
    return values if signed else np.maximum(values, 0.0)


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
        return scipy.sparse.coo_array(summed(given))
    if np.ma.is_masked(given):
        raise InputError(
            f"{name} is a masked array, whose mask would be lost. Fill it, and mark the actions "
            "that can be taken in `available`."
        )
    return numbers(given, name)


def _layout(shape: tuple[int, ...], layout: str | None, listed: bool, matlab: bool) -> str:
    """Return the order of P's axes, or of its rows if it has two axes."""
    fits = []
    if len(shape) == 3 and all(shape):
        fits = [name for name, (s, _, t) in AXIS_ORDERS.items() if shape[s] == shape[t]]
        fits = [name for name in fits if name == "ass" or not listed]
    elif len(shape) == 2 and all(shape) and not shape[0] % shape[1]:
        fits = list(AXIS_ORDERS) if shape[0] == shape[1] else ["sas", "ass"]
        if not matlab or shape[0] == shape[1] or shape[1] == 1:  # its reshape stacks by action
            layout = layout or "sas"
    if not fits:
        raise InputError(
            f"P has shape {shape}. Give it shape (S, A, S), (A, S, S), (S, S, A) or (S·A, S)."
        )
    if layout not in fits and (layout or (len(fits) > 1 and shape[0] > 1)):
        raise InputError(
            f"P has shape {shape}, and problem.layout is {layout or 'not set'}. "
            f"Set it to {' or '.join(fits)}: the order of the axes (s for state, a for action). "
            "An array for each pair is (S, A) in any layout."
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
