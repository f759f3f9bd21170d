"""`neighbours`: the control that a network must beat. It generalises, but trains nothing."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from stablerep.exceptions import NotDefinedError, whole
from stablerep.linalg.arrays import Vector
from stablerep.methods.learned.learners import Data
from stablerep.methods.learned.observations import standardised
from stablerep.problems.planning import action_values, choice_matrix

DRAWS = 100_000  # in the place of a log, if there is none


def neighbours(data: Data, d: int, k: int = 8) -> Iterator[tuple[int, Vector]]:
    """Yield one feature: the Q of a model in which each pair borrows its k nearest logged rows.

    These are the rows with its action whose standardised observations are nearest. The pair has
    their mean reward, and moves by each one's displacement to the nearest state, or ends as it did.
    An action that was never logged pays 0 and ends the episode.
    """
    seen, log, k = standardised(data), data.log or data.sample(DRAWS), whole("k", k)
    if data.discount == 1:
        raise NotDefinedError("neighbours needs a discount below 1, since its model may never end.")
    states, actions = data.policy.shape
    origins, every = seen[log.pair // actions], KDTree(seen)
    displacements = seen[log.next_pair // actions] - origins
    moves, reward = scipy.sparse.csr_array((data.size, states)), np.zeros(data.size)
    for action in np.unique(log.pair % actions):
        rows = np.flatnonzero(log.pair % actions == action)
        pairs, count = np.arange(action, data.size, actions), min(k, len(rows))
        nearest = rows[KDTree(origins[rows]).query(seen, range(1, count + 1))[1]]  # (S, count)
        landings = every.query(seen[:, None] + displacements[nearest])[1]
        entries = log.continuation[nearest].ravel() / count, (pairs.repeat(count), landings.ravel())
        moves += scipy.sparse.csr_array(entries, shape=moves.shape)
        reward[pairs] = log.reward[nearest].mean(axis=1)
    yield 0, action_values(moves, choice_matrix(data.policy), reward, data.discount)
