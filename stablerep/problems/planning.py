"""Values of a policy, and the ε-greedy optimal policy that is the default target (Appendix C.1)."""

from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from stablerep.arrays import Mask, Matrix, Sparse, Vector
from stablerep.exceptions import NoConvergenceError
from stablerep.tolerances import TIE, rounding

# A sweep of value iteration costs about a hundredth of a policy evaluation, and carries an
# improvement one step further. On large maps this saves most of the evaluations.
SWEEPS = 100
EVALUATIONS = 1_000


def choice_matrix(policy: Matrix) -> Sparse:
    """Return the S × n matrix that averages a function of pairs over the policy's actions."""
    pairs = np.flatnonzero(policy)
    entries = (policy.ravel()[pairs], (pairs // policy.shape[1], pairs))
    return scipy.sparse.csr_array(entries, shape=(len(policy), policy.size))


def resolvent(chain: Sparse, discount: float) -> Any:
    """Factor I − γC for a substochastic C.

    The matrix is diagonally dominant, so it needs no pivoting. Without pivoting the factors keep
    their signs, and values far from any reward stay accurate however small they are.
    """
    matrix = (scipy.sparse.eye_array(chain.shape[0]) - discount * chain).tocsc()
    return splu(
        matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}
    )


def action_values(transitions: Sparse, choices: Sparse, reward: Vector, discount: float) -> Vector:
    """Return Q = r + γTV, where V solves the Bellman equation of the state chain."""
    state_values = resolvent(choices @ transitions, discount).solve(choices @ reward)
    values: Vector = reward + discount * (transitions @ state_values)
    return values


def best(values: Matrix) -> Vector:
    """Return the maximum of each row. Rows are short, and NumPy is slow to reduce along them."""
    result: Vector = reduce(np.maximum, values.T)
    return result


def optimal_values(transitions: Sparse, reward: Vector, discount: float) -> Matrix:
    """Return Q* as (S, A), by policy iteration with value-iteration sweeps between evaluations."""
    states = transitions.shape[1]
    policy = np.full((states, len(reward) // states), states / len(reward))
    for _ in range(EVALUATIONS):
        choices = choice_matrix(policy)
        values = action_values(transitions, choices, reward, discount)
        gain = best(values.reshape(states, -1)) - choices @ values
        scale = np.abs(reward) + discount * (transitions @ (choices @ np.abs(values)))
        noise = rounding(states) / (1 - discount) * best(scale.reshape(states, -1))
        if (gain <= noise + np.finfo(np.float64).tiny).all():
            return values.reshape(states, -1)
        for _ in range(SWEEPS):
            values = reward + discount * (transitions @ best(values.reshape(states, -1)))
        policy = np.eye(policy.shape[1])[values.reshape(states, -1).argmax(axis=1)]
    raise NoConvergenceError(
        f"policy iteration did not settle in {EVALUATIONS:,} rounds. "
        "Give the target policy in problem.target.file."
    )


def epsilon_greedy(values: Matrix, epsilon: float, ties: str) -> Matrix:
    """Return the policy that is greedy with chance 1 − ε, and otherwise uniform on all actions.

    Ties are judged against each state's own values, which shrink as γ^distance from the reward.
    """
    greedy: Mask = values >= (best(values) - TIE * best(np.abs(values)))[:, None]
    if ties == "first":
        greedy &= greedy.cumsum(axis=1) == 1
    policy: Matrix = (1 - epsilon) * greedy / greedy.sum(axis=1, keepdims=True)
    policy += epsilon / values.shape[1]
    return policy
