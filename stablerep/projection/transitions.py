"""The transitions that a minibatch is drawn from, held in memory for repeated passes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from stablerep.arrays import Features, Vector
from stablerep.problems.batch import Batch
from stablerep.problems.sampling import outcomes
from stablerep.projection.behaviour import Behaviour

BLOCK_ROWS = 2_048  # of a model's transitions: few enough to stay in cache


class Transitions(NamedTuple):
    """Some of the transitions, in float64."""

    phi: Features
    next_phi: Features  # averaged over the next action, and zero after an ending
    reward: Vector
    weights: Vector  # in a second moment: the chance of each, times the square of its ratio π/μ


def batch_transitions(batch: Batch, mass: float) -> Iterator[Transitions]:
    """Yield copies of the rows, whose weights sum to `mass`."""
    for chunk in batch.chunks():
        root = np.sqrt(np.where(chunk.row_weights > 0, chunk.row_weights, 1.0))
        unweight = scipy.sparse.diags_array(1 / root)
        reward = np.zeros(len(root)) if chunk.reward is None else chunk.reward / root
        yield Transitions(
            unweight @ chunk.phi, unweight @ chunk.next_phi, reward, chunk.row_weights / mass
        )


def model_transitions(behaviour: Behaviour, features: Features) -> Iterator[Transitions]:
    """Yield each visited pair with each next state, or ending. Its reward is the pair's mean."""
    problem, features = behaviour.pairs, features.astype(np.float64)
    table, states = outcomes(problem), len(problem.states)
    rows, weights = table.pairs, table.counts
    if behaviour.of_states:
        ratios = problem.policy.ravel()[rows] / problem.behaviour.ravel()[rows]
        rows, weights = rows // len(problem.actions), weights * ratios**2
    averaged = features if behaviour.of_states else problem.choices @ features
    following = scipy.sparse.eye_array(states + 1, states) @ averaged
    for first in range(0, len(rows), BLOCK_ROWS):
        part = slice(first, first + BLOCK_ROWS)
        sides = features[rows[part]], following[table.next_states[part]]
        yield Transitions(*sides, table.rewards[part], weights[part])
