"""A model from a list of outcomes with their chances: an edge list, or a Gymnasium table."""

import numpy as np

from stablerep.arrays import Array
from stablerep.exceptions import InputError
from stablerep.problems.matrices import near_one, scale_rows
from stablerep.problems.model import Log, Model
from stablerep.tables import some


def edge_model(edges: Log, states: Array, actions: Array, name: str, hint: str) -> Model:
    """Return the model whose chances are the `counts` of these edges.

    A pair with no edge, or with a reward of −inf, is unavailable. In a state with no edge at
    all nothing more can happen, so there every action ends the episode.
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
            f"{name}: every action of state {states[doomed[0]]} has reward -inf. Leave it one."
        )
    used = possible & offered[edges.pairs]
    counted = Log(
        edges.pairs[used], edges.rewards[used], edges.next_states[used], edges.counts[used]
    ).model(states, actions)
    idle = offered.reshape(shape).sum(axis=1) == 0
    note = f"no action is listed for {some(states[idle], 'state')}: episodes end there."
    return Model(
        scale_rows(counted.transitions, offered),
        counted.reward,
        states,
        actions,
        notes=(note,) * bool(idle.any()),
        unavailable=~offered.reshape(shape) & ~idle[:, None],
    )
