"""The one type that every method, verdict and stage works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stablerep.arrays import Array, Mask, Matrix, Sparse, Vector
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Example, Grid, Log, Model
from stablerep.problems.planning import action_values, choice_matrix, epsilon_greedy, optimal_values
from stablerep.problems.policies import given_policy
from stablerep.problems.settings import DISCOUNT, Data, ProblemSettings, Target, validate
from stablerep.tolerances import TIE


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
    layout: Grid | None = None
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
        keys = validate(ProblemSettings, {"source": "arrays", **settings}, "problem.")
        keys.refuse_foreign_keys(".npz")
        given = {"pi": pi, "xi": xi, "gamma": gamma, "start": start, "termination": termination}
        return cls.from_model(array_model({"P": P, "r": r} | given, keys.layout), keys, keys.source)

    @classmethod
    def from_model(cls, model: Model, settings: ProblemSettings, name: str) -> "Problem":
        """Fill in the discount, the target policy and ξ wherever the source leaves them open."""
        discount = next(g for g in (settings.discount, model.discount, DISCOUNT) if g is not None)
        target, data, notes = settings.target, settings.data, list(model.notes)
        states, actions = len(model.states), len(model.actions)
        kept = model.reachable() if model.xi is None else np.ones(states, dtype=bool)
        if model.xi is not None and data.horizon != Data().horizon:
            notes.append("problem.data.horizon is unused, since the source brings its own ξ.")
        if target.file:
            needed = np.isin(range(states), model.log.pairs // actions) if model.log else kept
            given, remarks = given_policy(target.file, model, optional=~needed)
            model, notes = replace(model, policy=given), notes + remarks
        if (model.policy is not None or actions == 1) and target != Target(file=target.file):
            notes.append("problem.target.epsilon and ties are unused, since the policy is given.")
        if not kept.all():
            notes.append(
                f"dropped {np.sum(~kept):,} of {states:,} states that no policy can act in from "
                f"the start (first: state {model.states[~kept][0]})."
            )
            model = model.restrict(kept)
        if (policy := model.policy) is None:
            values = optimal_values(model.transitions, model.reward, discount)
            policy = epsilon_greedy(values, target.epsilon, target.ties)
            if 1 - discount < 100 * TIE and actions > 1:
                notes.append("this close to a discount of 1, the best actions may tie with others.")
        visits = model.visits(data.horizon) if model.xi is None else model.xi
        if model.log:
            origin = (
                target.file or f"ε-greedy (ε = {target.epsilon:g}) on the log's empirical model"
            )
            share = visits @ model.transitions @ choice_matrix(policy) @ (visits == 0)
            notes.append(
                f"the target policy is {origin}; {share:.1%} of its next pairs are unlogged."
            )
        return cls(
            model.transitions,
            policy,
            model.reward,
            (1 - data.uniform_mix) * visits + data.uniform_mix / len(visits),
            discount,
            model.states,
            model.actions,
            name,
            tuple(notes),
            layout=model.grid,
            example=model.example,
            log=model.log,
            kept=None if kept.all() else kept,
        )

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
        """Name a pair in the user's own labels."""
        state, action = divmod(pair, len(self.actions))
        named = f", action {self.actions[action]}" if len(self.actions) > 1 else ""
        return f"state {self.states[state]}{named}"
