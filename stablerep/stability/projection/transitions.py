"""The transitions that a minibatch is drawn from, held in memory for repeated passes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

from stablerep.linalg.arrays import Features, Vector
from stablerep.problems.batch import Batch
from stablerep.problems.model import Log
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import outcomes
from stablerep.stability.projection.backup import Behaviour

BLOCK_ROWS = 2_048  # of a model's transitions: few enough to stay in cache


class Transitions(NamedTuple):
    """Some of the transitions, in float64."""

    phi: Features
    next_phi: Features  # averaged over the next action, and zero after an ending
    reward: Vector
    weights: Vector  # for second moments: each one's probability, times (π/μ)² when predicting V
    reward_std: Vector  # over the logged rows that each transition stands for, or 0 without a log


def batch_transitions(batch: Batch, mass: float) -> Iterator[Transitions]:
    """Yield copies of the rows, with their weights divided by the total weight `mass`."""
    for chunk in batch.chunks():
        root = np.sqrt(np.where(chunk.row_weights > 0, chunk.row_weights, 1.0))
        unweight = scipy.sparse.diags_array(1 / root)
        reward = np.zeros(len(root)) if chunk.reward is None else chunk.reward / root
        sides = unweight @ chunk.phi, unweight @ chunk.next_phi
        yield Transitions(*sides, reward, chunk.row_weights / mass, np.zeros(len(root)))


def model_transitions(behaviour: Behaviour, features: Features) -> Iterator[Transitions]:
    """Yield each visited pair with each next state, or ending.

    Its reward is the pair's mean, unless a log or the model's edges tell how the rewards vary.
    """
    problem, features = behaviour.pairs, features.astype(np.float64)
    table, states = outcomes(problem), len(problem.states)
    rows, weights, (offsets, stds) = table.pairs, table.counts, _reward_noise(problem, table)
    rewards = table.rewards + offsets
    if behaviour.of_states:
        ratios = problem.policy.ravel()[rows] / problem.behaviour.ravel()[rows]
        rows, weights = rows // len(problem.actions), weights * ratios**2
    averaged = features if behaviour.of_states else problem.choices @ features
    following = scipy.sparse.eye_array(states + 1, states) @ averaged
    for first in range(0, len(rows), BLOCK_ROWS):
        part = slice(first, first + BLOCK_ROWS)
        sides = features[rows[part]], following[table.next_states[part]]
        yield Transitions(*sides, rewards[part], weights[part], stds[part])


def _reward_noise(problem: Problem, table: Log) -> tuple[Vector, Vector]:
    """Return the mean and the standard deviation of r − r(s, a) in each transition's log rows."""
    if not (log := problem.log or problem.edges):
        return (np.zeros(len(table.pairs)),) * 2
    noise = log.rewards - log.model(problem.states, problem.actions).reward[log.pairs]
    unit, shape = float(np.abs(noise).max()) or 1.0, (problem.size, len(problem.states) + 1)

    def sums(power: int) -> Vector:
        terms = log.counts * (noise / unit) ** power, (log.pairs, log.next_states)
        return np.asarray(scipy.sparse.csr_array(terms, shape)[table.pairs, table.next_states])

    counts = sums(0)
    mean, square = (sums(power) / np.where(counts > 0, counts, 1.0) for power in (1, 2))
    return unit * mean, unit * np.sqrt(np.maximum(square - mean**2, 0.0))
