"""What the callbacks share: a `Learner` samples one library's Q, and a `GuardWatch` acts on it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from torch import Tensor, nn

from stablerep.exceptions import InputError, suggest, whole
from stablerep.guard.advice import RunSettings
from stablerep.guard.guard import FRESH_VALUES, OUT_OF_RANGE, Guard, Seen, flat
from stablerep.integrations.torch import undisturbed
from stablerep.linalg.arrays import Array, Matrix, Vector

TERMINAL = np.array([False, False, True, True])  # for each entry of `Learner._rewards`

Action: TypeAlias = Literal["warn", "stop", "restore"]
EVERY = 100  # updates between a guard's checks
ROWS = 128  # transitions in each check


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
    def unread(self) -> tuple[Array, Array]:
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
        reward, ended = self.unread()
        if not (finite := np.isfinite(reward)).all():
            self.guard.observe(reward[~finite])
        kinds: Matrix = np.where([finite & ~ended, finite & ended], reward, np.nan)
        known = np.column_stack([self._rewards.reshape(2, 2), kinds])
        self._rewards = np.column_stack(
            [np.fmin.reduce(known, 1), np.fmax.reduce(known, 1)]
        ).ravel()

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


class GuardWatch:
    """Check a learner every so many updates, and act when its values diverge."""

    learner: Learner

    def __init__(
        self, on_divergence: Action, every: int, rows: int, value_range: tuple[float, float] | None
    ) -> None:
        if on_divergence not in get_args(Action):
            hint = suggest(str(on_divergence), get_args(Action))
            raise InputError(f"on_divergence is {on_divergence!r}. {hint}")
        self.action, self.value_range = on_divergence, value_range
        self.every, self.rows = whole("every", every), whole("rows", rows)
        self.guard = Guard(0.0, value_range=value_range)  # until there is a learner
        self.checked_at = 0  # the number of updates at the last check
        self.stopped: str | None = None  # the message to show, once the run is to stop
        self._bad_reward_checked = False

    def start(self, learner: Learner, updates: int) -> None:
        self.learner, self.guard, self.checked_at = learner, learner.guard, updates
        self._keep("that it started with")

    def resume(self) -> None:
        """Forget why the last run stopped, at the start of another."""
        self.stopped, self._bad_reward_checked = None, False

    def is_due(self, updates: int) -> bool:
        # One update on a reward that is not finite can crash the library, so that cannot wait.
        if self.guard.bad_reward and not self._bad_reward_checked:
            return True
        return updates >= self.checked_at + self.every

    def look(self, step: int, updates: int) -> Seen | None:
        """Check the values, and restore if asked to. The caller stops if `stopped` is set."""
        self.checked_at, self.stopped = updates, None
        try:
            seen = self.guard.check(self.learner.measure(self.rows), step)
        except Exception as error:
            if isinstance(error, InputError) and not self.guard.history:
                raise  # at the first check little training is lost, and the run would go unguarded
            # Without the step in it, Python shows a recurring error only once.
            message = f"stablerep could not judge the critic, and skipped it: {error!r}"
            warnings.warn(message, stacklevel=2)
            return None
        finally:
            self._bad_reward_checked = bool(self.guard.bad_reward)
        if seen.excess <= OUT_OF_RANGE:  # tiny rewards can leave a sound critic `out-of-range`
            self._keep(f"of step {step}")
        elif seen.status == "diverging" and self.action != "warn":
            self.stopped = f"stablerep stopped training at step {step}"
            self.guard.reset_warnings()
            if self._kept:
                self.restore()
                self.stopped += f", and restored the parameters {self._kept[0]}"
        return seen

    def restore(self) -> None:
        if self._kept:
            self._kept[1]()

    def _keep(self, when: str) -> None:
        self._kept: tuple[str, Callable[[], None]] | None = (
            (when, self.learner.checkpoint()) if self.action == "restore" else None
        )
