"""A policy's values, whether its episodes end, and the optimal policy (Appendix C.1)."""

from functools import reduce

import numpy as np
import scipy.sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.csgraph import dijkstra

from stablerep.exceptions import InputError, NoConvergenceError
from stablerep.linalg.arrays import Array, Indices, Mask, Matrix, Sparse, Vector, narrowed
from stablerep.linalg.resolvent import SMALL, Resolvent
from stablerep.linalg.tolerances import LONGEST_EPISODE, TIE, rounding

# A sweep of value iteration costs about a hundredth of a policy evaluation, and carries an
# improvement one step further. On large maps this saves most of the evaluations.
SWEEPS = 100
SETTLING = 10  # sweeps without a change of action, after which more would be wasted
EVALUATIONS = 1_000
# With this many states and this share of entries, LAPACK factors several times faster than SuperLU.
DENSE_FROM, FILLED = 200, 0.05


def choice_matrix(policy: Matrix) -> Sparse:
    """Return the S × n matrix that averages a function of pairs over the policy's actions."""
    pairs = np.flatnonzero(policy)
    entries = (policy.ravel()[pairs], (pairs // policy.shape[1], pairs))
    return narrowed(scipy.sparse.csr_array(entries, shape=(len(policy), policy.size)))


def paid_by_state(available: Mask, rewards: Matrix) -> Matrix:
    """Return rewards on states, (S,) or (S, K), as rewards on the `available` (S, A) pairs."""
    repeated = np.repeat(rewards, available.shape[1], axis=0)
    return np.asarray((repeated.T * available.ravel()).T)


def action_values(transitions: Sparse, choices: Sparse, reward: Vector, discount: float) -> Vector:
    """Return Q = r + γTV, where V solves the Bellman equation of the state chain."""
    chain, size = choices @ transitions, choices.shape[0]
    if discount < 1 and DENSE_FROM < size <= SMALL and chain.nnz > FILLED * size**2:
        # The transpose is dominant by columns, so no rows are swapped and small values stay exact.
        matrix = (-discount * chain).toarray().T
        matrix[np.diag_indices(size)] += 1
        factors = lu_factor(matrix, overwrite_a=True, check_finite=False)
        state_values = lu_solve(factors, choices @ reward, trans=1, check_finite=False)
    else:
        state_values = Resolvent(chain, discount).solve(choices @ reward)
    values: Vector = reward + discount * (transitions @ state_values)
    return values


def best(values: Matrix) -> Vector:
    """Return the maximum of each row. Rows are short, and NumPy is slow to reduce along them."""
    result: Vector = reduce(np.maximum, values.T)
    return result


def uniform(allowed: Array) -> Matrix:
    """Return each row divided by its sum: for a mask, the uniform policy on its actions."""
    policy: Matrix = allowed / allowed.sum(axis=1, keepdims=True)
    return policy


def ending_chances(transitions: Sparse) -> Vector:
    """Return the mass that is missing from each row, where it is more than rounding."""
    missing = 1 - transitions.sum(axis=1)
    return np.where(missing > rounding(transitions.shape[1]), missing, 0.0)


def with_endings(transitions: Sparse) -> Sparse:
    """Return the transitions as a COO array, with the chance of ending as one more column."""
    ending = scipy.sparse.csr_array(ending_chances(transitions)[:, None])
    return scipy.sparse.hstack([transitions, ending]).tocoo()


def distances(chain: Sparse, sources: Array) -> Vector:
    """Return the fewest steps to each state from one where `sources` is not 0, or infinity."""
    graph, first = scipy.sparse.csr_matrix(chain > 0), np.flatnonzero(sources)
    return np.asarray(dijkstra(graph, indices=first, unweighted=True, min_only=True))


def steps_to_end(transitions: Sparse, choices: Sparse) -> Vector:
    """Return the fewest steps from each state to one where the policy can end the episode."""
    return distances((choices @ transitions).T, choices @ ending_chances(transitions))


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


def horizon(transitions: Sparse, choices: Sparse, discount: float, states: Array) -> float:
    """Bound ‖(I − γP)⁻¹‖_∞: by 1/(1 − γ), or at γ = 1 by the longest expected episode."""
    if discount < 1:
        return 1 / (1 - discount)
    try:
        lengths = action_values(transitions, choices, np.ones(transitions.shape[0]), discount)
    except NoConvergenceError:
        raise
    except RuntimeError:  # singular to working precision
        lengths = np.full(transitions.shape[0], np.inf)
    if len(endless := np.flatnonzero(~((lengths > 0) & (lengths < LONGEST_EPISODE)))):
        state = states[endless[0] * len(states) // len(lengths)]
        raise InputError(
            f"problem.discount is 1, but from state {state} an episode lasts over "
            f"{LONGEST_EPISODE:.0e} steps on average, so rounding would decide the values. "
            "Make it less than 1."
        )
    return float(lengths.max())


def optimal_values(
    transitions: Sparse, reward: Vector, discount: float, available: Mask, states: Array
) -> Matrix:
    """Return Q* as (S, A), by policy iteration over the available actions.

    At γ = 1 it starts from a policy that ends every episode and makes only strict improvements,
    which keep that property unless some cycle pays for ever.
    """
    shape, offered = available.shape, np.where(available.ravel(), reward, -np.inf)
    merit = offered.reshape(shape)  # a greedy start keeps huge penalties out of the solves
    if discount == 1:
        steps = steps_to_end(transitions, choice_matrix(uniform(available)))
        require_ending(steps, states, "any policy")
        merit = progress(transitions, steps).reshape(shape) * available
    policy, tried = uniform(merit == best(merit)[:, None]), set[int]()
    for _ in range(EVALUATIONS):
        choices = choice_matrix(policy)
        if discount == 1:
            require_ending(steps_to_end(transitions, choices), states, "the best policy")
        values = action_values(transitions, choices, reward, discount)
        terms = np.abs(reward) + discount * (transitions @ (choices @ np.abs(values)))
        noise = np.maximum(terms.reshape(shape), (choices @ terms)[:, None])
        noise *= rounding(len(states)) * horizon(transitions, choices, discount, states)
        gain = values.reshape(shape) - (choices @ values)[:, None]
        better = available & (gain > noise + np.finfo(np.float64).tiny)
        # Only rounding can bring back a policy that was tried before.
        if not better.any() or (key := hash(policy.tobytes())) in tried:
            return values.reshape(shape)
        tried.add(key)
        if discount == 1:
            improved = np.eye(shape[1])[np.where(better, gain, 0.0).argmax(axis=1)]
            policy = np.where(better.any(axis=1, keepdims=True), improved, policy)
            continue
        values = np.where(available.ravel(), values, -np.inf)
        policy = np.eye(shape[1])[
            _look_ahead(transitions, offered, discount, values.reshape(shape))
        ]
    raise NoConvergenceError(
        f"policy iteration did not settle in {EVALUATIONS:,} rounds. "
        "Give the target policy in problem.target.file."
    )


def _look_ahead(transitions: Sparse, reward: Vector, discount: float, values: Matrix) -> Indices:
    """Return the greedy actions after sweeps of value iteration, which end once these settle."""
    actions: Indices = values.argmax(axis=1)
    for sweep in range(1, SWEEPS + 1):
        values = (reward + discount * (transitions @ best(values))).reshape(values.shape)
        if sweep % SETTLING == 0:
            before, actions = actions, values.argmax(axis=1)
            if (before == actions).all():
                break
    return actions


def optimal_actions(
    transitions: Sparse, reward: Vector, discount: float, available: Mask, states: Array
) -> Mask:
    """Return which actions tie for the best in Q*, as (S, A).

    The tolerance is relative to |r| + γT|V*| of the two actions compared. So small values far
    from any reward are still told apart, and a third action's large penalty hides no difference.
    """
    values = optimal_values(transitions, reward, discount, available, states)
    values = np.where(available, values, -np.inf)
    top = best(values)
    terms = (np.abs(reward) + discount * (transitions @ np.abs(top))).reshape(values.shape)
    leading = best(np.where(values == top[:, None], terms, 0.0))
    greedy: Mask = values >= top[:, None] - TIE * np.maximum(terms, leading[:, None])
    return greedy


def epsilon_greedy(greedy: Mask, available: Mask, epsilon: float) -> Matrix:
    """Return the policy that shares 1 − ε among greedy actions, and ε among available ones."""
    policy: Matrix = (1 - epsilon) * greedy / greedy.sum(axis=1, keepdims=True)
    policy += epsilon * available / available.sum(axis=1, keepdims=True)
    return policy
