"""What the callbacks need from any library's model: a sample of its values, and their range."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from stablerep.guard.advice import RunSettings
from stablerep.guard.guard import OUT_OF_RANGE, Guard
from stablerep.guard.values import FRESH_VALUES, flat
from stablerep.integrations.torch import undisturbed
from stablerep.linalg.arrays import Array, Matrix, Vector

TERMINAL = np.array([False, False, True, True])  # for each entry of `Learner._rewards`


@dataclass(frozen=True)
class Replayed:
    """Transitions as the algorithm trains on them, after its scalers."""

    batch: Any  # the library's own, with `observations`, `actions` and `next_observations`
    reward: Vector
    terminated: Vector  # a time limit does not count
    continuation: Vector  # γⁿ⁻¹ for a row of n steps


class Learner(ABC):
    """One model in training, and the `guard` that holds the range of its values.

    `resumed` says that the critic has learned from rewards that its buffer no longer holds.
    """

    def __init__(
        self,
        critic: nn.Module,
        nets: Iterable[nn.Module],
        discount: float,
        value_range: tuple[float, float] | None,
        resumed: bool,
    ) -> None:
        self.critic, self.nets, self.resumed = critic, list(nets), resumed
        self.guard = Guard(discount, value_range=value_range)
        self.guard.advice = lambda: self.settings().advice()
        self.start = deepcopy(critic.state_dict())
        # The smallest and largest non-terminal reward, then the same for terminal rewards, or NaN
        # if there is none yet. They are kept unscaled, since a scaler can change in training.
        self._rewards = np.full(4, np.nan)

    @abstractmethod
    def unread(self) -> Iterable[tuple[Array, Array]]:
        """Return the unscaled rewards that the buffer has gained, and whether each terminated."""

    @abstractmethod
    def scaled(self, reward: Vector) -> Array: ...

    @abstractmethod
    def draw(self, rows: int) -> Replayed: ...

    @abstractmethod
    def values(self, batch: Any) -> Tensor:
        """Return each twin's Q of the logged pairs, or the mean of its quantiles."""

    @abstractmethod
    def bonuses(self, batch: Any) -> list[float]:
        """Return what entropy and penalties may add to the reward of a step."""

    @abstractmethod
    def settings(self) -> RunSettings: ...

    @abstractmethod
    def checkpoint(self) -> Callable[[], None]:
        """Return a function that puts the networks and optimisers back as they are now."""

    @property
    def has_layer_norm(self) -> bool:
        return any(isinstance(module, nn.LayerNorm) for module in self.critic.modules())

    def read_rewards(self) -> None:
        for reward, ended in self.unread():
            if not (finite := np.isfinite(reward)).all():
                self.guard.observe(reward[~finite])
            kinds: Matrix = np.where([finite & ~ended, finite & ended], reward, np.nan)
            known = np.column_stack([self._rewards.reshape(2, 2), kinds.reshape(2, -1)])
            self._rewards = np.column_stack([np.fmin.reduce(known, 1), np.fmax.reduce(known, 1)])
            self._rewards = self._rewards.ravel()

    def measure(self, rows: int) -> Vector:
        """Return the values of a sample, and bring the guard's range up to date."""
        self.read_rewards()
        with undisturbed(*self.nets):
            drawn = self.draw(rows)
            q = flat(self.values(drawn.batch), "q")
            # A policy whose critic has overflowed may have no distribution to sample.
            bonuses = self.bonuses(drawn.batch) if np.isfinite(q).all() else []
            known = ~np.isnan(self._rewards)
            extremes = self.scaled(self._rewards[known])
            # The sample can hold rewards that the buffer does not, as in hindsight replay.
            self.guard.observe(
                [extremes, drawn.reward],
                [TERMINAL[known], drawn.terminated],
                continuation=[np.ones(len(extremes)), drawn.continuation],
                bonus=bonuses,
            )
            if self.guard.range.excess(q) > OUT_OF_RANGE:
                self.guard.allow(self._starting_values(drawn.batch))
        return q

    def _starting_values(self, batch: Any) -> Vector:
        """Return those of the critic's initial values on these pairs that the range should allow.

        Initial values decay slowly, and are no sign of divergence. A resumed critic is allowed all
        of them. Any other is allowed those up to the size of its inputs, as an untrained one's are.
        """
        now = deepcopy(self.critic.state_dict())
        try:
            self.critic.load_state_dict(self.start)
            q = flat(self.values(batch), "q")
        finally:
            self.critic.load_state_dict(now)
        if self.resumed:
            return q
        seen = batch.observations
        inputs = flat(list(seen.values()) if isinstance(seen, Mapping) else seen, "observations")
        return np.extract((np.abs(q) > FRESH_VALUES) & (np.abs(q) <= np.abs(inputs).max()), q)
