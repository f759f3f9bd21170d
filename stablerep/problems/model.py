"""A decision process as a source gives it, before the target policy and the data are settled."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices, Mask, Matrix, Sparse, Vector
from stablerep.linalg.tolerances import TIE
from stablerep.problems.planning import choice_matrix, uniform


@dataclass(frozen=True, eq=False)
class Log:
    """Distinct transitions (s, a, r, s′), each with how often it occurs."""

    pairs: Indices  # s·A + a
    rewards: Vector
    next_states: Indices  # S, one past the last state, where the episode ended
    counts: Vector

    def take(self, rows: Mask) -> "Log":
        return Log(self.pairs[rows], self.rewards[rows], self.next_states[rows], self.counts[rows])

    def model(self, states: Array, actions: Array) -> "Model":
        """Return the model of these frequencies. An unlogged pair stays put with reward 0."""
        size = len(states) * len(actions)
        visits = np.bincount(self.pairs, self.counts, size)
        shares, unlogged = self.counts / visits[self.pairs], np.flatnonzero(visits == 0)
        places = np.r_[self.pairs, unlogged], np.r_[self.next_states, unlogged // len(actions)]
        chances = np.r_[shares, np.ones(len(unlogged))]
        moves = scipy.sparse.csr_array((chances, places), shape=(size, len(states) + 1))[:, :-1]
        reward = np.bincount(self.pairs, shares * self.rewards, size).astype(np.float64)
        return Model(moves, reward, states, actions, xi=visits / float(visits.sum()), log=self)

    def taken(self, shape: tuple[int, ...]) -> Mask:
        """Return which actions occur in each state, as (S, A). Where none does, all count."""
        seen = np.zeros(shape, dtype=bool)
        seen.flat[self.pairs] = True
        taken: Mask = seen | ~seen.any(axis=1, keepdims=True)
        return taken


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the states of a grid world lie."""

    rows: tuple[str, ...]  # the map, as '#', '.', 'S' and 'G'
    cells: Indices  # (S, 2): each state's row and column


@dataclass(frozen=True, eq=False)
class Example:
    """The features that a textbook example comes with, and the θ that it starts from."""

    features: Matrix
    start: Vector


@dataclass(frozen=True, eq=False)
class Model:
    """Fields mean what they do in `Problem`. The settings fill in those that are None."""

    transitions: Sparse
    reward: Vector
    states: Array
    actions: Array
    start: Vector | None = None
    policy: Matrix | None = None
    xi: Vector | None = None
    discount: float | None = None
    notes: tuple[str, ...] = ()
    grid: Grid | None = None
    example: Example | None = None
    log: Log | None = None
    unavailable: Mask | None = None  # (S, A). Such a pair has reward 0 and an empty row
    behaviour: Matrix | None = None  # (S, A)
    occupancy: Vector | None = None  # (S,): ξ over states, which the behaviour shares among actions
    ends: Mask | None = None  # (S,): states where episodes end, as `ending_in` leaves them

    @property
    def available(self) -> Mask:
        shape = len(self.states), len(self.actions)
        return np.ones(shape, dtype=bool) if self.unavailable is None else ~self.unavailable

    @property
    def start_distribution(self) -> Vector:
        return np.full(len(self.states), 1 / len(self.states)) if self.start is None else self.start

    @property
    def ongoing(self) -> Mask:
        """The states in which an agent acts, (S,)."""
        return np.ones(len(self.states), dtype=bool) if self.ends is None else ~self.ends

    def ending_in(self, ends: Mask) -> "Model":
        """Return the model in which a step into one of these states ends the episode.

        They get no data and no start, and nothing leads to them, so `Problem` drops them.
        """
        if not ends.any():
            return self
        if ends.all():
            raise InputError("every state is one where episodes end. Give some of them moves.")
        pairs = np.repeat(ends, len(self.actions))

        def outside(mass: Vector | None, dropped: Mask, name: str) -> Vector | None:
            if mass is not None and not mass[~dropped].any():
                raise InputError(
                    f"{name} has mass only where episodes end. Give it some elsewhere."
                )
            return None if mass is None else np.where(dropped, 0.0, mass / mass[~dropped].sum())

        moves = self.transitions.copy()
        moves.data[ends[moves.indices]] = 0.0
        moves.eliminate_zeros()
        return replace(
            self,
            transitions=moves,
            start=outside(self.start_distribution, ends, "start"),
            xi=outside(self.xi, pairs, "xi"),
            occupancy=outside(self.occupancy, ends, "xi"),
            unavailable=~self.available & ~ends[:, None],
            ends=ends,
        )

    def uniform_chain(self) -> Sparse:
        """Return the S × S chain of the policy that is uniform on the available actions."""
        return choice_matrix(uniform(self.available)) @ self.transitions

    def indifferent(self) -> Mask:
        """Return the states whose available actions all have the same reward and transitions."""
        available, actions = self.available, len(self.actions)
        first = np.repeat(np.arange(len(available)) * actions + available.argmax(axis=1), actions)
        alike = abs(self.transitions - self.transitions[first]).sum(axis=1) <= TIE
        alike &= np.isclose(self.reward, self.reward[first], rtol=TIE, atol=0)
        return np.asarray((alike.reshape(available.shape) | ~available).all(axis=1))

    def idle(self) -> Mask:
        """Return the states in which no action pays, or leads to another state."""
        moves, actions = self.transitions.tocoo(), len(self.actions)
        active = self.reward != 0
        active[moves.row[(moves.col != moves.row // actions) & (moves.data > 0)]] = True
        return np.asarray(~active.reshape(-1, actions).any(axis=1))

    def reachable(self) -> Mask:
        """Return which states some policy can reach from the start."""
        chain = scipy.sparse.csr_matrix(self.uniform_chain())
        sources = np.flatnonzero(self.start_distribution)
        return np.asarray(dijkstra(chain, indices=sources, unweighted=True, min_only=True) < np.inf)

    def visits(self, behaviour: Matrix | None, horizon: int) -> Vector:
        """Return ξ: the source's own, or that of `horizon` steps from the start (Appendix C.1).

        Without a `behaviour` (S, A), the policy is uniform on the available actions.
        """
        if self.xi is not None:
            return self.xi
        odds = self.available if behaviour is None else behaviour
        if (total := self.occupancy) is None:
            forward = (choice_matrix(uniform(odds)) @ self.transitions).T.tocsr()
            mass, total = self.start_distribution, np.zeros(len(self.states))
            for _ in range(horizon):
                total += mass
                mass = forward @ mass
        return np.ravel(odds * (total / (total.sum() * odds.sum(axis=1)))[:, None])

    def restrict(self, kept: Mask) -> "Model":
        """Keep a closed set of states that holds the start and the data. Policies are dropped."""
        pairs = np.repeat(kept, len(self.actions))
        return replace(
            self,
            transitions=self.transitions[pairs][:, kept],
            reward=self.reward[pairs],
            states=self.states[kept],
            start=self.start_distribution[kept],
            xi=None if self.xi is None else self.xi[pairs],
            occupancy=None if self.occupancy is None else self.occupancy[kept],
            policy=None,
            behaviour=None,
            ends=None,
            unavailable=~self.available[kept],
            grid=self.grid and replace(self.grid, cells=self.grid.cells[kept]),
        )
