"""The one type that every method, verdict and stage works on."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stablerep.exceptions import InputError, some
from stablerep.linalg.arrays import Array, Features, Mask, Matrix, Sparse, Vector, sparse_or_numbers
from stablerep.linalg.resolvent import Resolvent
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Episodes, Example, Grid, Log, Model
from stablerep.problems.planning import (
    action_values,
    choice_matrix,
    horizon,
    require_ending,
    steps_to_end,
    uniform,
)
from stablerep.problems.policies import default_policy, given_policy, log_notes, visits
from stablerep.problems.policy_files import policy_name, with_policy_files
from stablerep.problems.tiles import refuse_indices
from stablerep.settings import DISCOUNT, ProblemSettings, Target, validate


class ByPair(np.ndarray[Any, Any]):
    """Features that are known to have a row for each pair, where their shape cannot show it."""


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
    - `observations` (S, ...): what a learner may see of each state, or None.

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
    horizon: int | None = None  # the steps after which the episodes that give ξ are cut, if known
    edges: Log | None = None  # a model's outcomes and their chances, if a pair's reward varies
    episodes: Episodes | None = None  # of the `log`, if it labels them
    target_discount: float | None = None  # the γ that the default target is optimal for, if used
    observations: Array | None = None
    fitted: Target | None = None  # the rule that gave the default target, if it is used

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
        observations: ArrayLike | None = None,
        **settings: Any,
    ) -> "Problem":
        """Build a problem from the arrays of an `.npz` model and the keys of a `problem:` block.

        P is (S, A, S), (A, S, S), (S, S, A), (S·A, S), or (n, n) for a chain, dense or SciPy
        sparse; or a list of A sparse (S, S) matrices. r is (S, A), (S,), or shaped as P. An action
        is unavailable where r is −inf or `available` (S, A) is false, and episodes end in a state
        whose rows of P are all zero. The target `pi` and the `behaviour` (or `behavior`) are
        (S, A), or one action for each state. `xi` is (S, A), or (S,) to be shared among actions by
        the behaviour. `observations` has a row for each state. Bad arrays raise `InputError`.
        """
        keys = validate(ProblemSettings, {"source": "arrays", **settings}, "problem.")
        keys.refuse_foreign_keys("array")
        if behaviour is not None and behavior is not None:
            raise InputError("behaviour and behavior are one array. Give one of them.")
        given = {"P": P, "r": r, "pi": pi, "xi": xi, "gamma": gamma, "start": start}
        given |= {"termination": termination, "available": available, "observations": observations}
        given["behaviour"] = behavior if behaviour is None else behaviour
        return cls.from_model(array_model(given, keys.layout), keys, keys.source)

    @classmethod
    def from_model(cls, model: Model, settings: ProblemSettings, name: str) -> "Problem":
        """Fill in the discount, the target policy and ξ wherever the source leaves them open."""
        model = with_policy_files(model, settings)
        discount = next(g for g in (settings.discount, model.discount, DISCOUNT) if g is not None)
        target, data, notes = settings.target, settings.data, list(model.notes)
        own_xi = model.xi is not None or model.occupancy is not None
        kept, behaviour, policy = model.ongoing if own_xi else model.reachable(), None, None
        if own_xi and data.horizon:
            notes.append("problem.data.horizon is unused, since the source brings its own ξ.")
        if model.xi is not None and data.policy:
            notes.append("problem.data.policy is unused, since the source brings its own ξ.")
        if model.behaviour is not None:
            called = policy_name(data.policy, "behaviour")
            behaviour, said = given_policy(model, model.behaviour, called, kept)
            notes += said
        if model.policy is not None:
            called = policy_name(target.file, "target" if target.file else "pi")
            policy, said = given_policy(model, model.policy, called, kept)
            notes += said
        given = policy is not None or len(model.actions) == 1
        if given and target != Target(file=target.file):
            notes.append("problem.target.epsilon and ties are unused, since the policy is given.")
        if not kept.all():
            notes += _dropped(model, kept)
            model = model.restrict(kept)
        policy = default_policy(model, target, discount) if policy is None else policy
        if mix := data.target_mix:
            if own_xi:
                raise InputError(
                    f"problem.data.target_mix changes the behaviour, but {name} brings its own ξ. "
                    "Remove one of them."
                )
            usual = uniform(model.available) if behaviour is None else behaviour
            behaviour = (1 - mix) * usual + mix * policy
        xi, steps = visits(model, behaviour, data.horizon, mixed=data.uniform_mix > 0)
        available = model.available
        if model.log:
            notes += log_notes(model, model.log, policy, target)
        notes += _unmarked_endings(model, xi)
        return cls(
            model.transitions,
            policy,
            model.reward,
            (1 - data.uniform_mix) * xi + data.uniform_mix * available.ravel() / available.sum(),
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
            horizon=None if data.uniform_mix else steps,
            edges=model.edges,
            episodes=model.episodes,
            target_discount=None if given else discount,
            observations=model.observations,
            fitted=None if given else target,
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
        """Return (I − γP)⁻¹f, or (I − γPᵀ)⁻¹f, for f of shape (n,) or (n, d) and this γ."""
        return self.solver(discount)(functions, transpose)

    def solver(self, discount: float) -> Callable[..., Matrix]:
        """Return `solve` as a function of f and `transpose`, whose calls share one factorisation.

        With T = `transitions` and C = `choices`, P = TC and the inverse is I + γT(I − γCT)⁻¹C. That
        needs S × S solves only, which are accurate to rounding or raise `NoConvergenceError`.
        """
        resolvent, forward = Resolvent(self.chain, discount), (self.transitions, self.choices)
        backward = self.choices.T, self.transitions.T

        def solve(functions: Matrix, transpose: bool = False) -> Matrix:
            lift, lower = backward if transpose else forward
            on_states = resolvent.solve(lower @ functions, transpose)
            result: Matrix = functions + discount * (lift @ on_states)
            return result

        return solve

    def snapshot(self) -> "Problem":
        """Return a copy that is safe from later changes to ξ, r and π in place."""
        own = copy(self)
        arrays = {name: getattr(self, name).copy() for name in ("xi", "reward", "policy")}
        vars(own).update(arrays, choices=self.choices)
        return own

    def by_pair(self, phi: Array) -> Array:
        """Return features of the pairs in a form that `unambiguous` accepts."""
        return phi.view(ByPair) if self._fits_both(phi) else phi

    def unambiguous(self, phi: ArrayLike) -> Features:
        """Return a user's features as an array, or refuse them if they can mean two things."""
        features, (states, actions) = sparse_or_numbers(phi, "phi"), self.policy.shape
        if self._fits_both(features) and not isinstance(phi, ByPair):
            raise InputError(
                f"phi has {self.size:,} rows, which fits both the pairs of {self.name} and its "
                f"states with the dropped ones. For pairs, give phi.reshape({states}, {actions}, "
                "-1). For states, give phi[problem.kept], which leaves out the dropped ones. In a "
                "file, label the rows: `state` and `action`, or `state` alone."
            )
        refuse_indices(features)
        return features

    def _fits_both(self, phi: Features) -> bool:
        dropped = self.kept is not None and len(self.kept) == self.size
        return dropped and phi.ndim < 3 and phi.shape[:1] == (self.size,)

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
