"""What the network is asked to predict. Each objective is a squared error to one of these targets.

A target function takes the target network's features (n, d) and output layer (d, d), and some
transitions, and returns one row of d targets for each transition.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stablerep.arrays import Indices, Matrix, Sparse
from stablerep.learning.replay import Transitions
from stablerep.problems.planning import choice_matrix
from stablerep.problems.problem import Problem
from stablerep.representations.krylov import reward_powers

Targets: TypeAlias = Callable[[Matrix, Matrix, Transitions, np.random.Generator], Matrix]


def next_features(policy: Matrix) -> Targets:
    """The Schur objective: E_π φ(s′, a′). Fitting it is one step of orthogonal iteration."""
    choices = choice_matrix(policy)

    def targets(features: Matrix, _: Matrix, batch: Transitions, __: object) -> Matrix:
        return _at_next_state(choices @ features, batch)

    return targets


def next_heads(policy: Matrix) -> Targets:
    """Bootstrapped Krylov: head 1 predicts r, and head i + 1 predicts E_π f_i(s′, a′).

    Its fixed point is f_i = P^(i−1) r, and it needs one-step transitions only.
    """
    choices = choice_matrix(policy)

    def targets(features: Matrix, head: Matrix, batch: Transitions, _: object) -> Matrix:
        shifted = _at_next_state(choices @ features @ np.roll(head, 1, axis=1), batch)
        shifted[:, 0] = batch.rewards
        return shifted

    return targets


def expected_rewards(problem: Problem, width: int) -> Targets:
    """The paper's Krylov objective, with the expectation P^(i−1) r taken from the model."""
    powers = np.ascontiguousarray(reward_powers(problem, width))
    return lambda _, __, batch, ___: powers.take(batch.pairs, 0)


def rollout_rewards(problem: Problem, width: int) -> Targets:
    """The paper's Krylov objective, with the rewards of one rollout of the target policy."""
    advance = _sampler(problem.transitions @ problem.choices)
    reward = np.append(problem.reward, 0.0)

    def targets(_: Matrix, __: Matrix, batch: Transitions, rng: np.random.Generator) -> Matrix:
        path = [batch.pairs]
        while len(path) < width:
            path.append(advance(path[-1], rng))
        return reward[np.stack(path, axis=1)]

    return targets


def _at_next_state(table: Matrix, batch: Transitions) -> Matrix:
    """Look up a function of states, which is zero once the episode has ended."""
    return np.vstack([table, np.zeros(table.shape[1])]).take(batch.next_states, 0)


def _sampler(chain: Sparse) -> Callable[[Indices, np.random.Generator], Indices]:
    """Return one random step of a substochastic n × n chain, in which n means "ended"."""
    size = chain.shape[0]
    edges = np.concatenate([[0.0], np.cumsum(chain.data)])
    starts, successors = np.append(chain.indptr, chain.nnz), np.append(chain.indices, size)

    def advance(pairs: Indices, rng: np.random.Generator) -> Indices:
        entry = np.searchsorted(edges, edges[starts[pairs]] + rng.random(len(pairs)), "right") - 1
        following: Indices = np.where(entry < starts[pairs + 1], successors[entry], size)
        return following

    return advance
