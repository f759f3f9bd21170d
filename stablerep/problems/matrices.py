"""A model from arrays, or from a list of outcomes with their chances, as in a Gymnasium table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices, Mask, Sparse, Vector, numbers, require_finite
from stablerep.linalg.tolerances import ROW_SUM
from stablerep.problems.model import Log, Model
from stablerep.problems.planning import with_endings
from stablerep.problems.shapes import ModelArrays, Place, checked


def array_model(given: Mapping[str, Any], layout: str | None, matlab: bool = False) -> Model:
    """Check the arrays of a model. Rows that sum to one within ROW_SUM are rescaled."""
    arrays = ModelArrays({**given, "observations": None}, layout, matlab)
    for name in filter(arrays.is_by_state, ("pi", "behaviour") if matlab else ()):
        if arrays[name].min() > 0:
            raise InputError(
                f"{name} may count actions from 1, as MATLAB does, or from 0. Give chances in its "
                f"place, in shape {arrays.shape}."
            )
    reward, available = _rewards(arrays)
    moves, ends = _moves(arrays, available)
    edges, notes = None, []
    if arrays.paid is not None:
        edges, reward = _edges(moves, reward.copy()).noisy(), moves.multiply(reward).sum(axis=1)
        if "termination" in arrays and arrays.read("termination").any():
            notes.append("r is given per next state, so a step that ends the episode pays 0.")
    ended = np.repeat(ends, arrays.actions)
    if len(lost := np.flatnonzero(ended & (reward != 0))):
        raise InputError(
            f"r is {reward[lost[0]]:g} at {arrays.pair(lost[0])}, where P is all zero. If episodes "
            "end on entering that state, make its r 0. If they end after a last step that pays r, "
            "give that step a `termination` of 1."
        )
    mass = arrays.distribution("xi", by_state := arrays.is_by_state("xi"))
    xi = None if by_state else mass
    if xi is not None and len(stray := np.flatnonzero((xi > 0) & ~available & ~ended)):
        place = arrays.pair(stray[0])
        raise InputError(f"xi has mass at {place}, which is unavailable. Set it to 0.")
    if xi is not None and "behaviour" in arrays:
        notes.append("behaviour is unused, since xi gives the share of each pair.")
    return Model(
        moves,
        reward,
        np.arange(arrays.states),
        np.arange(arrays.actions),
        arrays.distribution("start", by_state=True),
        arrays.policy("pi", ends),
        xi,
        one_discount(arrays["gamma"], "gamma") if "gamma" in arrays else None,
        tuple(notes),
        unavailable=~available.reshape(arrays.shape),
        behaviour=arrays.policy("behaviour", ends) if xi is None else None,
        occupancy=mass if by_state else None,
        edges=edges,
        observations=_observations(given.get("observations"), arrays.states),
    ).ending_in(ends)


def _observations(given: Any, states: int) -> Array | None:
    if given is None:
        return None
    if (rows := numbers(given, "observations")).shape[:1] != (states,) or not rows.size:
        raise InputError(f"observations has shape {rows.shape}. It needs {states} rows, by state.")
    require_finite(rows, "observations")
    return rows.copy()


def _rewards(arrays: ModelArrays) -> tuple[Any, Mask]:
    """Return the reward of each pair, or of each move if r is so given, and the available pairs."""
    available = np.ones(arrays.moves.shape[0], dtype=bool)
    if "available" in arrays:
        if not np.isin(flags := arrays.read("available"), (0, 1)).all():
            raise InputError("available must be true or false for each state and action.")
        available = flags == 1
    if (paid := arrays.paid) is None:
        by_state = arrays.is_by_state("r")
        reward = np.repeat(arrays.read("r", by_state), arrays.actions if by_state else 1)
        available &= ~np.isneginf(reward)
        return checked(np.where(available, reward, 0.0), "r", arrays.pair, signed=True), available
    barred = paid == -np.inf
    available &= barred.sum(axis=1) < arrays.states
    available &= barred.multiply(arrays.moves > 0).sum(axis=1) == 0
    paid.data[np.isneginf(paid.data)] = 0.0
    paid = scale_rows(paid, available)
    checked(paid.data, "r", arrays.entries(paid), signed=True)
    return paid, available


def _moves(arrays: ModelArrays, available: Mask) -> tuple[Sparse, Mask]:
    """Return the transitions (n, S), and the states whose rows are all zero, where episodes end."""
    listed = (abs(arrays.moves).sum(axis=1) != 0).reshape(arrays.shape).any(axis=1)
    if (stuck := listed & ~available.reshape(arrays.shape).any(axis=1)).any():
        raise InputError(
            f"state {stuck.argmax()} has no available action. If episodes end there, make its rows "
            "of P zero."
        )
    moves = scale_rows(arrays.moves, available)  # toolboxes leave anything in the other rows
    moves.data = checked(moves.data, "P", arrays.entries(moves))
    totals, name = moves.sum(axis=1), "P"
    hint = " If that step can end the episode, give `termination`. If it is barred, make r -inf."
    if "termination" in arrays:
        ending = np.where(available, arrays.read("termination"), 0.0)
        totals += checked(ending, "termination", arrays.pair)
        name, hint = "P plus termination", " Leave the chance of ending out of P's row."
    elif np.abs(arrays["P"].sum(axis=0) - 1).max() <= ROW_SUM:
        hint = " It sums to 1 over its first axis, so transpose it: that axis is the state left."
    ends = ~totals.reshape(arrays.shape).any(axis=1)
    totals += ~available | np.repeat(ends, arrays.actions)
    return scale_rows(moves, 1 / near_one(totals, name, arrays.pair, hint)), ends


def _edges(moves: Sparse, paid: Sparse) -> Log:
    """List each move with its own reward. A step that ends the episode pays 0."""
    table = with_endings(moves)
    pairs, following = (index.astype(np.intp) for index in table.coords)
    paid.resize(table.shape)
    return Log(pairs, paid[pairs, following], following, table.data)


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
    # Going through text turns a float32 0.99 into 0.99, and not 0.9900000095.
    return float(str(gamma.ravel()[0] * 1))


def edge_model(
    edges: Log, states: Array, actions: Array, name: str, hint: str, start: Vector | None = None
) -> Model:
    """Return the model whose chances are the `counts` of these edges.

    A pair with no edge, or with a reward of −inf, is unavailable. Episodes end in a state
    with no edge at all.
    """
    shape = len(states), len(actions)
    size, possible = shape[0] * shape[1], edges.counts > 0
    barred = np.isneginf(edges.rewards)
    listed = np.isin(np.arange(size), edges.pairs)
    offered = listed & ~np.isin(np.arange(size), edges.pairs[barred & possible])
    offered &= np.isin(np.arange(size), edges.pairs[~barred])

    def place(pair: int) -> str:
        return f"state {states[pair // shape[1]]}, action {actions[pair % shape[1]]}"

    totals = np.bincount(edges.pairs, edges.counts, size)
    if (totals[offered] == 0).any():
        hint = f" Leave out an action that cannot be taken.{hint}"
    near_one(np.where(offered, totals, 1.0), name, place, hint)
    if len(doomed := np.flatnonzero(listed.reshape(shape).any(1) & ~offered.reshape(shape).any(1))):
        raise InputError(
            f"{name}: every action of state {states[doomed[0]]} has reward -inf. Make one finite."
        )
    edges = edges.take(possible & offered[edges.pairs])
    counted = edges.model(states, actions)
    moves, available = scale_rows(counted.transitions, offered), offered.reshape(shape)
    model = Model(
        moves, counted.reward, states, actions, start, unavailable=~available, edges=edges.noisy()
    )
    return model.ending_in(available.sum(axis=1) == 0)


def without_placeholders(edges: Log, entered: Indices, actions: int) -> Log:
    """Remove the edges that Gymnasium's tables list for a state where episodes end.

    Such a state is entered from others only on termination, and each of its own edges pays 0 and
    either stays there or terminates. `entered` holds each edge's next state, even if it terminates.
    """
    origins, possible = edges.pairs // actions, edges.counts > 0
    leaves = possible & (entered != origins)
    goes_on = leaves & (entered == edges.next_states)
    active = origins[goes_on | (possible & (edges.rewards != 0))]
    ends = np.setdiff1d(entered[leaves], np.r_[entered[goes_on], active])
    return edges.take(~np.isin(origins, ends))
