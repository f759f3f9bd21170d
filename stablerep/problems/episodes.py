"""Whether episodes end. With γ = 1 they must, or the values are not defined."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Sparse, Vector
from stablerep.linalg.tolerances import rounding


def ending_chances(transitions: Sparse) -> Vector:
    """Return the mass that is missing from each row, where it is more than rounding."""
    missing = 1 - transitions.sum(axis=1)
    return np.where(missing > rounding(transitions.shape[1]), missing, 0.0)


def steps_to_end(transitions: Sparse, choices: Sparse) -> Vector:
    """Return the fewest steps from each state to one where the policy can end the episode."""
    last = np.flatnonzero(choices @ ending_chances(transitions))
    backward = scipy.sparse.csr_matrix((choices @ transitions).T > 0)
    return np.asarray(dijkstra(backward, indices=last, unweighted=True, min_only=True))


def require_ending(steps: Vector, states: Array, under: str) -> None:
    """Refuse a state with no way to an end. If all have one, every episode ends with chance 1."""
    if len(endless := states[np.isinf(steps)]):
        raise InputError(
            f"problem.discount is 1, but from state {endless[0]} an episode never ends under "
            f"{under}. Make it less than 1, or mark the steps that end an episode (`termination` "
            "in arrays, `terminated` in a table, `goal: terminate` on a map)."
        )


def progress(transitions: Sparse, steps: Vector) -> Vector:
    """Return each pair's chance of ending the episode, or of moving closer to an end."""
    moves, actions = transitions.tocoo(), transitions.shape[0] // len(steps)
    closer = steps[moves.col] < steps[moves.row // actions]
    return ending_chances(transitions) + np.bincount(moves.row, moves.data * closer, moves.shape[0])
