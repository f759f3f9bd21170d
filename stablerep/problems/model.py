"""A decision process as a source gives it, before the target policy and the data are settled."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices, Mask, Matrix, Sparse, Vector
from stablerep.linalg.tolerances import TIE
from stablerep.problems.planning import choice_matrix, distances, uniform


@dataclass(frozen=True, eq=False)
class Log:
    """Distinct transitions (s, a, r, s′), each with how often it occurs."""

    pairs: Indices  # s·A + a
    rewards: Vector
    next_states: Indices  # S, one past the last state, where the episode ended
    counts: Vector

    def take(self, rows: Mask | Indices) -> "Log":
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

    def distinct(self) -> tuple["Log", Indices]:
        """Merge equal rows. Also return the place of each of these rows among the merged ones."""
        keys = self.pairs * (self.next_states.max() + 1) + self.next_states
        if int(keys.max()) * len(keys) >= 2**62:  # the next line would overflow
            keys = np.unique(keys, return_inverse=True)[1]
        # Sorting numbers that carry their place is several times faster than a second argsort.
        order = self.rewards.argsort()
        packed = np.sort(keys[order] * len(keys) + np.arange(len(keys)))
        keys = packed // len(keys)
        order = order[packed - keys * len(keys)]
        rewards, places = self.rewards[order], np.empty_like(order)
        fresh = np.r_[True, (keys[1:] != keys[:-1]) | (rewards[1:] != rewards[:-1])]
        places[order], rows = fresh.cumsum() - 1, order[fresh]
        counts = np.bincount(places, self.counts).astype(np.float64, copy=False)
        return Log(self.pairs[rows], rewards[fresh], self.next_states[rows], counts), places

    def noisy(self) -> "Log | None":
        """Return these rows, unless every pair always pays the same."""
        one = np.zeros(self.pairs.max(initial=0) + 1)
        one[self.pairs] = self.rewards
        return self if (self.rewards != one[self.pairs]).any() else None

    def within(self, kept: Mask, actions: int) -> "Log":
        """Return the rows of the kept states, renumbered. A step to any other is an ending."""
        own = self.take(kept[self.pairs // actions])
        number = np.where(np.r_[kept, False], np.r_[kept.cumsum() - 1, 0], kept.sum())
        pairs = number[own.pairs // actions] * actions + own.pairs % actions
        return Log(pairs, own.rewards, number[own.next_states], own.counts)

    def taken(self, shape: tuple[int, ...]) -> Mask:
        """Return which actions occur in each state, as (S, A). Where none does, all count."""
        seen = np.zeros(shape, dtype=bool)
        seen.ravel()[self.pairs] = True
        taken: Mask = seen | ~seen.any(axis=1, keepdims=True)
        return taken


@dataclass(frozen=True, eq=False)
class Episodes:
    """The E episodes of a `Log`. A resample is a weighted sum of the rows of `counts`."""

    counts: Sparse  # (E, rows of the log): how often each episode has each distinct transition
    starts: Indices | None  # (E,): the state in which each begins; None if the order is in doubt
    repeats: Vector  # (E,): how often each occurred, which is its first row's `count`
    doubt: str = ""  # why the starts are not known, and what would settle them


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
    horizon: int | None = None  # the source's own limit on the steps of an episode
    edges: Log | None = None
    episodes: Episodes | None = None
    observations: Array | None = None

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
        return np.isfinite(distances(self.uniform_chain(), self.start_distribution))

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
            observations=None if self.observations is None else self.observations[kept],
            policy=None,
            behaviour=None,
            ends=None,
            unavailable=~self.available[kept],
            grid=self.grid and replace(self.grid, cells=self.grid.cells[kept]),
            edges=self.edges and self.edges.within(kept, len(self.actions)),
        )
