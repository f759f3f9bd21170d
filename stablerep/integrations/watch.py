"""What the libraries' watchers share: judge each twin, keep the worse, and never stop a run."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import torch
from torch import Tensor

from stablerep.arrays import Array
from stablerep.critics.health import ROWS, STATUSES, Health, checked_bound, health, reward_bound
from stablerep.exceptions import InputError

LOG = logging.getLogger("stablerep")
# An untrained network's outputs are up to about this size, however small the rewards are.
FRESH_VALUES = 1.0


@dataclass(frozen=True)
class Twin:
    """One critic's last layer on a sample."""

    phi: Array
    next_phi: Array
    weights: Array


@dataclass(frozen=True)
class Sample:
    """Transitions as the algorithm trains on them: scaled, and with its own next actions."""

    twins: list[Twin]
    reward: Array
    terminated: Array  # a time limit does not count
    discount: float
    continuation: Array  # γⁿ⁻¹ for a row of n steps
    largest_reward: float  # of one step, in all the data: a sample can miss a rare one
    bonus: float = 0.0  # what entropy adds to a step's reward


class Watch:
    """The history of one run."""

    def __init__(self, rows: int = ROWS, value_bound: float | None = None) -> None:
        self.rows = positive("rows", rows)
        self.value_bound = None if value_bound is None else checked_bound(value_bound)
        self.history: list[tuple[int, Health]] = []
        # This only rises, since values outlive the rewards that built them.
        self._explained = FRESH_VALUES

    def require_bound(self, discount: float) -> None:
        if discount >= 1 and self.value_bound is None:
            raise InputError("with a discount of 1, rewards do not bound Q. Give `value_bound`.")

    def look(self, step: int, draw: Callable[[], Sample]) -> Health | None:
        """Judge a sample and record the worse twin, or warn and return None."""
        try:
            found = self._judge(draw())
        except Exception as error:
            warnings.warn(f"stablerep could not judge step {step}: {error!r}", stacklevel=2)
            return None
        worst = max((STATUSES.index(past.status) for _, past in self.history), default=0)
        if STATUSES.index(found.status) > worst:
            LOG.warning("stablerep, step %d: %s", step, found)
        self.history.append((step, found))
        return found

    def _judge(self, sample: Sample) -> Health:
        if self.value_bound is None:
            horizon = 1 / (1 - sample.discount)
            # Relabelled rewards, as in hindsight replay, are in the sample alone.
            seen = reward_bound(sample.reward, sample.discount, sample.continuation)
            bound = max(seen, horizon * sample.largest_reward) + horizon * sample.bonus
            self._explained = max(self._explained, bound)
        twins = (
            health(
                twin.phi,
                twin.next_phi,
                twin.weights,
                discount=sample.discount,
                reward=sample.reward,
                terminated=sample.terminated,
                continuation=sample.continuation,
                value_bound=self.value_bound or self._explained,
            )
            for twin in sample.twins
        )
        return max(twins, key=lambda found: (STATUSES.index(found.status), found.risk))


def smoothed(action: Tensor, deviation: float, clip: float) -> Tensor:
    """Return TD3's next action: the target actor's, with clipped noise."""
    return (action + (deviation * torch.randn_like(action)).clamp(-clip, clip)).clamp(-1, 1)


def positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is {value!r}. It must be a whole number, at least 1.")
    return value
