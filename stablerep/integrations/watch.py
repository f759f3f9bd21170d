"""What the callbacks do at each check, in any library."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, TypeAlias, get_args

from stablerep.exceptions import InputError, suggest
from stablerep.guard.advice import GENERAL
from stablerep.guard.guard import LOG, Guard, Seen
from stablerep.guard.health import (
    STATUSES,
    Health,
    checked_bound,
    health,
    not_finite,
    reward_bound,
)
from stablerep.guard.values import FRESH_VALUES
from stablerep.integrations.learner import Learner, Twin
from stablerep.integrations.torch import undisturbed
from stablerep.linalg.arrays import Array

Action: TypeAlias = Literal["warn", "stop", "restore"]
EVERY = 100  # updates between a guard's checks
GUARD_ROWS = 128  # transitions in each check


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
        self.every, self.rows = positive("every", every), positive("rows", rows)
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
            seen = self.guard.check(self.learner.measure(self.rows)[1], step)
        except Exception as error:
            if isinstance(error, InputError) and not self.guard.history:
                raise  # at the first check little training is lost, and the run would go unguarded
            _could_not_judge(error)
            return None
        finally:
            self._bad_reward_checked = bool(self.guard.bad_reward)
        if seen.status == "in-range":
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


@dataclass(frozen=True)
class Sample:
    """Replayed transitions as each critic's last layer sees them."""

    twins: list[Twin]
    reward: Array
    terminated: Array
    continuation: Array
    largest_reward: float


class HealthWatch:
    """Judge each twin's last layer, and keep the worse."""

    def __init__(self, rows: int, value_bound: float | None) -> None:
        self.rows = positive("rows", rows)
        self.value_bound = bound = None if value_bound is None else checked_bound(value_bound)
        self.value_range = None if bound is None else (-bound, bound)
        self.history: list[tuple[int, Health]] = []
        # The bound on |Q|. It never falls, since Q reflects rewards that have left the buffer.
        self._explained = FRESH_VALUES

    def require_bound(self, discount: float) -> None:
        if discount >= 1 and self.value_bound is None:
            raise InputError("with a discount of 1, rewards do not bound Q. Give `value_bound`.")

    def start(self) -> None:
        self.history, self._explained = [], FRESH_VALUES

    def sample(self, learner: Learner) -> Sample:
        drawn, _ = learner.measure(self.rows)
        with undisturbed(*learner.nets):
            learner.draw(self.rows)  # so that action noise does not reuse the sample's random draws
            twins = learner.twins(drawn.batch)
        rows = drawn.reward, drawn.terminated, drawn.continuation
        return Sample(twins, *rows, learner.largest_reward)

    def look(self, step: int, learner: Learner) -> Health | None:
        try:
            found = self._judge(learner)
        except Exception as error:
            _could_not_judge(error)
            return None
        if found.status == "diverged" and all(p.status != "diverged" for _, p in self.history):
            LOG.warning("stablerep, step %d: %s", step, found)
        self.history.append((step, found))
        return found

    def _judge(self, learner: Learner) -> Health:
        sample, guard = self.sample(learner), learner.guard
        if guard.bad_reward:
            return not_finite(len(sample.twins[0].weights), guard.bad_reward)
        if self.value_bound is None:
            horizon = 1 / (1 - guard.discount)
            seen = reward_bound(sample.reward, guard.discount, sample.continuation)
            bound = max(seen, horizon * learner.largest_reward) + horizon * learner.largest_bonus
            self._explained = max(self._explained, bound, *map(abs, guard.range))
        twins = (
            health(
                twin.phi,
                twin.next_phi,
                twin.weights,
                discount=guard.discount,
                terminated=sample.terminated,
                continuation=sample.continuation,
                value_bound=self.value_bound or self._explained,
                value_range=guard.range,
            )
            for twin in sample.twins
        )
        worse = max(twins, key=lambda found: (STATUSES.index(found.status), found.risk))
        if GENERAL in worse.notes:
            return replace(worse, notes=(*worse.notes[:-1], *guard.advice()))
        return worse


def _could_not_judge(error: Exception) -> None:
    """Warn without naming the step, so that Python shows a recurring error only once."""
    warnings.warn(f"stablerep could not judge the critic, and skipped it: {error!r}", stacklevel=3)


def positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is {value!r}. It must be a whole number, at least 1.")
    return value
