"""The one type that every method, verdict and stage works on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.linalg import splu

from stablerep.arrays import Array, Indices, Mask, Matrix, Sparse, Vector


@dataclass(frozen=True, eq=False)
class Log:
    """Distinct transitions (s, a, r, s′), each with how often it occurs."""

    pairs: Indices  # s·A + a
    rewards: Vector
    next_states: Indices  # S, one past the last state, where the episode ended
    counts: Vector


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the states of a grid world lie."""

    rows: tuple[str, ...]  # the map, as '#', '.', 'S' and 'G'
    cells: Indices  # (S, 2): each state's row and column


@dataclass(frozen=True, eq=False)
class Example:
    """The features that a textbook example comes with, and its start weights."""

    features: Matrix
    start: Vector


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Evaluate a target policy from off-policy data. Build one by `load_problem` or `from_arrays`.

    P is kept as the product of two sparse factors: `transitions` (n × S) takes a pair to the next
    state, and `choices` (S × n) takes a state to its pair under the policy. The chance that an
    episode ends is missing from its row.
    """

    transitions: Sparse
    policy: Matrix  # π, (S, A)
    reward: Vector  # r, (n,)
    weights: Vector  # ξ, (n,), summing to one
    discount: float
    states: Array  # the user's labels, (S,)
    actions: Array  # the user's labels, (A,)
    name: str = "arrays"
    notes: tuple[str, ...] = ()
    layout: Layout | None = None
    example: Example | None = None
    log: Log | None = None
    kept: Mask | None = None  # which of the source's states remain, if not all

    @classmethod
    def from_arrays(
        cls,
        P: ArrayLike,
        r: ArrayLike,
        *,
        pi: ArrayLike | None = None,
        xi: ArrayLike | None = None,
        gamma: ArrayLike | None = None,
        start: ArrayLike | None = None,
        termination: ArrayLike | None = None,
        **settings: Any,
    ) -> "Problem":
        """Build a problem from the arrays of an `.npz` model and the keys of a `problem:` block.

        P is (S, A, S), (A, S, S), or (n, n) for a chain. It may also be a SciPy sparse array of
        shape (S·A, S).
        """
        from stablerep.readers.load import from_arrays  # which builds on this module

        given = {"P": P, "r": r, "pi": pi, "xi": xi, "gamma": gamma, "start": start}
        given["termination"] = termination
        return from_arrays({k: v for k, v in given.items() if v is not None}, settings)

    def __post_init__(self) -> None:
        # SciPy sorts indices in place when it sees fit, which would change later sums' rounding.
        self.transitions.sum_duplicates()

    def __repr__(self) -> str:
        states, actions = self.policy.shape
        return f"Problem({self.name!r}, {states=}, {actions=}, discount={self.discount})"

    @property
    def size(self) -> int:
        """n, the number of pairs."""
        return self.policy.size

    @property
    def xi(self) -> Vector:
        """ξ, the data distribution: `weights`, under a name that cannot mean θ."""
        return self.weights

    @cached_property
    def choices(self) -> Sparse:
        return choice_matrix(self.policy)

    @cached_property
    def chain(self) -> Sparse:
        """The S × S chain of states under the policy. It has the nonzero spectrum of P."""
        chain = self.choices @ self.transitions
        chain.sum_duplicates()
        return chain

    @cached_property
    def values(self) -> Vector:
        """Q = (I − γP)⁻¹ r, of shape (n,)."""
        return action_values(self.transitions, self.choices, self.reward, self.discount)

    def step(self, functions: Matrix) -> Matrix:
        """Return P·f, for f of shape (n,) or (n, d)."""
        result: Matrix = self.transitions @ (self.choices @ functions)
        return result

    def pair_labels(self) -> tuple[Array, Array]:
        """Return the state and the action of every row."""
        return np.repeat(self.states, len(self.actions)), np.tile(self.actions, len(self.states))

    def describe(self, pair: int) -> str:
        return describe_pair(self.states, self.actions, pair)


def describe_pair(states: Array, actions: Array, pair: int) -> str:
    """Name a pair in the user's own labels."""
    state, action = divmod(pair, len(actions))
    return f"state {states[state]}" + (f", action {actions[action]}" if len(actions) > 1 else "")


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
