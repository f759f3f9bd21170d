"""The one type that every method, verdict and stage works on."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Mask, Matrix, Sparse, Vector
from stablerep.linalg.resolvent import Resolvent
from stablerep.linalg.tolerances import TIE
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Example, Grid, Log, Model
from stablerep.problems.planning import (
    action_values,
    choice_matrix,
    horizon,
    require_ending,
    steps_to_end,
)
from stablerep.problems.policies import default_policy, given_policy, log_notes
from stablerep.problems.settings import DISCOUNT, Data, ProblemSettings, Target, validate
from stablerep.readers.tables import some


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Evaluate a target policy from off-policy data. Build one by `load_problem` or `from_arrays`.

    S states and A actions make n = S·A pairs, and pair (s, a) has the index s·A + a. In the
    notation of Ghosh and Bellemare (2020), Section 2:

    - `P` (n, n), sparse: the chance of the next pair under the target policy. The chance that the
      episode ends is missing from its row.
    - `reward` (n,): r, the mean reward of each pair.
    - `xi` (n,): ξ, the share of the data on each pair.
    - `policy` and `behaviour` (S, A): the target π(a | s), and the μ(a | s) that gave the data.
    - `discount`: γ.
    - `values` (n,): Q = (I − γP)⁻¹r.
    - `states` (S,) and `actions` (A,): the source's labels. `pair_labels()` gives them by pair.
    - `available` (S, A): the actions that can be taken. Any other pair keeps its row, with no
      moves, no reward, no data and no chance under the policy.

    P is the product of two sparse factors, which are cheaper to apply: `transitions` (n × S) takes
    a pair to the next state, and `choices` (S × n) takes a state to its pair under the policy.
    """

    transitions: Sparse
    policy: Matrix  # π, (S, A)
    reward: Vector  # r, (n,)
    xi: Vector  # ξ, (n,), summing to one
    discount: float
    states: Array  # the user's labels, (S,)
    actions: Array  # the user's labels, (A,)
    name: str = "arrays"
    notes: tuple[str, ...] = ()
    layout: Grid | None = None
    example: Example | None = None
    log: Log | None = None
    kept: Mask | None = None  # which of the source's states remain, if not all
    available: Mask = field(default_factory=lambda: np.empty(0, dtype=bool))  # (S, A); all if empty
    start: Vector | None = None  # where episodes begin, (S,); uniform if None
    horizon: int | None = None  # the steps of the episodes that give ξ; None if it came otherwise
    columns: Mapping[str, str] = field(default_factory=dict)  # from our names to the user's

    @classmethod
    def from_arrays(
        cls,
        P: ArrayLike | Sequence[Sparse],
        r: ArrayLike | Sequence[Sparse],
        *,
        pi: ArrayLike | None = None,
        xi: ArrayLike | None = None,
        gamma: ArrayLike | None = None,
        start: ArrayLike | None = None,
        termination: ArrayLike | None = None,
        available: ArrayLike | None = None,
        behaviour: ArrayLike | None = None,
        behavior: ArrayLike | None = None,
        **settings: Any,
    ) -> "Problem":
        """Build a problem from the arrays of an `.npz` model and the keys of a `problem:` block.

        P is (S, A, S), (A, S, S), (S, S, A), (S·A, S), or (n, n) for a chain, dense or SciPy
        sparse; or a list of A sparse (S, S) matrices. r is (S, A), (S,), or shaped as P. An action
        is unavailable where r is −inf or `available` (S, A) is false, and episodes end in a state
        whose rows of P are all zero. The target `pi` and the `behaviour` (or `behavior`) are
        (S, A), or one action for each state. `xi` is (S, A), or (S,) to be shared among actions by
        the behaviour. Bad arrays raise `InputError`.
        """
        keys = validate(ProblemSettings, {"source": "arrays", **settings}, "problem.")
        keys.refuse_foreign_keys(".npz")
        if behaviour is not None and behavior is not None:
            raise InputError("behaviour and behavior are one array. Give one of them.")
        given = {"P": P, "r": r, "pi": pi, "xi": xi, "gamma": gamma, "start": start}
        given |= {"termination": termination, "available": available}
        given["behaviour"] = behavior if behaviour is None else behaviour
        return cls.from_model(array_model(given, keys.layout), keys, keys.source)

    @classmethod
    def from_model(cls, model: Model, settings: ProblemSettings, name: str) -> "Problem":
        """Fill in the discount, the target policy and ξ wherever the source leaves them open."""
        discount = next(g for g in (settings.discount, model.discount, DISCOUNT) if g is not None)
        target, data, notes = settings.target, settings.data, list(model.notes)
        own_xi = model.xi is not None or model.occupancy is not None
        kept, behaviour = model.ongoing if own_xi else model.reachable(), None
        if own_xi and data.horizon != Data().horizon:
            notes.append("problem.data.horizon is unused, since the source brings its own ξ.")
        if model.xi is None:
            behaviour, said = given_policy(model, "behaviour", data.policy, settings.columns, kept)
            notes += said
        elif data.policy:
            notes.append("problem.data.policy is unused, since the source brings its own ξ.")
        policy, said = given_policy(model, "pi", target.file, settings.columns, kept)
        notes += said
        given = policy is not None or len(model.actions) == 1
        if given and target != Target(file=target.file):
            notes.append("problem.target.epsilon and ties are unused, since the policy is given.")
        if not kept.all():
            notes += _dropped(model, kept)
            model = model.restrict(kept)
        if not given and 0 < 1 - discount < 100 * TIE:
            notes.append("the discount is so close to 1 that worse actions may tie with the best.")
        policy = default_policy(model, target, discount) if policy is None else policy
        visits, available = model.visits(behaviour, data.horizon), model.available
        if model.log:
            notes += log_notes(model, model.log, policy, target)
        notes += _unmarked_endings(model, visits)
        return cls(
            model.transitions,
            policy,
            model.reward,
            (1 - data.uniform_mix) * visits
            + data.uniform_mix * available.ravel() / available.sum(),
            discount,
            model.states,
            model.actions,
            name,
            tuple(notes),
            layout=model.grid,
            example=model.example,
            log=model.log,
            kept=None if kept.all() else kept,
            available=available,
            start=model.start,
            horizon=data.horizon if not (own_xi or data.uniform_mix) else None,
            columns=settings.columns,
        )

    def __post_init__(self) -> None:
        # SciPy sorts indices in place when it sees fit, which would change later sums' rounding.
        self.transitions.sum_duplicates()
        if self.available.shape != self.policy.shape:
            object.__setattr__(self, "available", np.ones(self.policy.shape, dtype=bool))
        if self.discount == 1:
            steps = steps_to_end(self.transitions, self.choices)
            require_ending(steps, self.states, "the target policy")
            horizon(self.transitions, self.choices, self.discount, self.states)

    def __repr__(self) -> str:
        states, actions = self.policy.shape
        return f"Problem({self.name!r}, {states=}, {actions=}, discount={self.discount})"

    @property
    def size(self) -> int:
        """n, the number of pairs."""
        return self.policy.size

    @property
    def behaviour(self) -> Matrix:
        """μ(a | s) = ξ(s, a)/ξ(s), as (S, A). It is uniform where the data never go."""
        visits = self.xi.reshape(self.policy.shape)
        shares = np.where(visits.any(axis=1, keepdims=True), visits, self.available)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @cached_property
    def known(self) -> Mask:
        """The actions whose values are known, (S, A): those available or, in a log, logged."""
        return self.log.taken(self.policy.shape) if self.log else self.available

    @cached_property
    def choices(self) -> Sparse:
        return choice_matrix(self.policy)

    @cached_property
    def P(self) -> Sparse:
        """P(s′, a′ | s, a) = T(s′ | s, a) π(a′ | s′), as a SciPy CSR array (n, n)."""
        return (self.transitions @ self.choices).sorted_indices()

    @cached_property
    def chain(self) -> Sparse:
        """The S × S chain of states under the policy. Its nonzero eigenvalues are those of P."""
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

    def solve(self, functions: Matrix, discount: float, transpose: bool = False) -> Matrix:
        """Return (I − γP)⁻¹f, or (I − γPᵀ)⁻¹f, for f of shape (n,) or (n, d) and this γ.

        With T = `transitions` and C = `choices`, P = TC and the inverse is I + γT(I − γCT)⁻¹C. That
        needs S × S solves only, which are accurate to rounding or raise `NoConvergenceError`.
        """
        lift, lower = self.transitions, self.choices
        if transpose:
            lift, lower = lower.T, lift.T
        on_states = Resolvent(self.chain, discount).solve(lower @ functions, transpose)
        result: Matrix = functions + discount * (lift @ on_states)
        return result

    def snapshot(self) -> "Problem":
        """Return a copy that is safe from later changes to ξ, r and π in place."""
        own = copy(self)
        arrays = {name: getattr(self, name).copy() for name in ("xi", "reward", "policy")}
        vars(own).update(arrays, choices=self.choices)
        return own

    def pair_labels(self) -> tuple[Array, Array]:
        """Return the state and the action of every row."""
        return np.repeat(self.states, len(self.actions)), np.tile(self.actions, len(self.states))

    def describe(self, pair: int) -> str:
        """Name a pair in the user's own labels."""
        state, action = divmod(pair, len(self.actions))
        named = f", action {self.actions[action]}" if len(self.actions) > 1 else ""
        return f"state {self.states[state]}{named}"


def _unmarked_endings(model: Model, xi: Vector) -> Iterator[str]:
    """Yield a note on states that look like the end of an episode, but are trained on."""
    shares = xi.reshape(model.available.shape).sum(axis=1) * model.idle()
    if shares.any() and not model.example:
        yield (
            f"{shares.sum():.1%} of the data are in {some(model.states[shares > 0], 'state')}, "
            "where no action pays or leads to another state. Such a state is trained on and "
            "bootstrapped from. If episodes end on entering it, set its rows of P and its "
            "`termination` to 0. In a table, remove its rows and mark the steps into it "
            "`terminated`."
        )


def _dropped(model: Model, kept: Mask) -> Iterator[str]:
    """Yield the notes on the states that a problem leaves out."""
    if not model.ongoing.all():
        yield (
            f"episodes end in {some(model.states[~model.ongoing], 'state')}, where nothing more "
            "happens. Such a state is dropped: it has no data and no value, and needs no features."
        )
    if (unreached := ~kept & model.ongoing).any():
        yield (
            f"dropped {unreached.sum():,} of {len(kept):,} states that no policy can act in from "
            f"the start (first: state {model.states[unreached][0]})."
        )
    if len(kept) == kept.sum() * len(model.actions):
        yield (
            f"features with {len(kept):,} rows are read as those of the pairs that remain. If "
            "yours are features of states, leave out the rows of the dropped states."
        )
