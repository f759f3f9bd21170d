"""A model from a list of outcomes with their chances: an edge list, or a Gymnasium table."""

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices, Vector
from stablerep.problems.matrices import near_one, scale_rows
from stablerep.problems.model import Log, Model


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
