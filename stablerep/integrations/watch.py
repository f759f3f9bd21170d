"""What the callbacks do at each check, in any library."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Literal, TypeAlias, get_args

from stablerep.exceptions import InputError, suggest
from stablerep.guard.guard import Guard, Seen
from stablerep.integrations.learner import Learner

Action: TypeAlias = Literal["warn", "stop", "restore"]
EVERY = 100  # updates between a guard's checks
ROWS = 128  # transitions in each check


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
        self.every, self.rows = _positive("every", every), _positive("rows", rows)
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


def _positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} is {value!r}. It must be a whole number, at least 1.")
    return value
