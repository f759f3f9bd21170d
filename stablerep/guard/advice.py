"""What to change in a run whose values diverge, using its library's names for the settings."""

import math
from dataclasses import dataclass
from typing import NamedTuple

SLOW_TARGET = 200  # updates by which a target should lag, as it does at the usual τ of 0.005
LOWER_RATE = 10  # the factor by which the learning rate is cut

GENERAL = (
    f"Slow the target network until it lags by {SLOW_TARGET} updates or more (τ of "
    f"{1 / SLOW_TARGET} or less). If the critic has no LayerNorm, add it to each hidden layer. "
    "Then try a tenth of the learning rate."
)


def general_advice() -> tuple[str, ...]:
    """Return the advice for a run whose settings are not known. Unlike a lambda, it pickles."""
    return (GENERAL,)


class Knob(NamedTuple):
    """A setting, by the library's name for it."""

    name: str
    value: float

    def __str__(self) -> str:
        return f"{self.name}={self.value if isinstance(self.value, int) else f'{self.value:.3g}'}"


@dataclass(frozen=True)
class RunSettings:
    """The settings that the advice is based on, and how this library changes them."""

    target: Knob | None  # `tau`, or a period; None if the algorithm has no target network
    lag: float  # about how many updates the target is behind the critic, at that setting
    rate: Knob  # the critic's learning rate
    updates_per_step: float | None  # None offline
    layer_norm: str | None  # how to add it; None if the critic has it, or no setting adds it
    one_update_per_step: str  # how to get it

    @property
    def slower_target(self) -> Knob | None:
        """The setting that makes the target lag by `SLOW_TARGET` or more, or None if it does."""
        if self.target is None or self.lag >= SLOW_TARGET:
            return None
        name, value = self.target
        if name == "tau":  # the usual one, which a policy delay or a period only slows further
            return Knob(name, 1 / SLOW_TARGET)
        return Knob(name, math.ceil(round(value * SLOW_TARGET / self.lag, 6)))

    @property
    def lower_rate(self) -> Knob:
        return Knob(self.rate.name, self.rate.value / LOWER_RATE)

    def advice(self) -> tuple[str, ...]:
        """Return the changes to try, most promising first, then the settings that look fine."""
        changes, facts = [], []
        if self.slower_target:
            changes.append(
                f"Slow the target network: change {self.target} to {self.slower_target}."
            )
        elif self.target:
            facts.append(
                f"The target network is slow already ({self.target}): it lags by {SLOW_TARGET} "
                "updates or more."
            )
        if self.layer_norm:
            changes.append(f"Add LayerNorm, in a new model: {self.layer_norm}.")
        changes.append(f"Lower the learning rate: change {self.rate} to {self.lower_rate}.")
        if self.updates_per_step is not None:
            found = f"The ratio of updates to environment steps is {self.updates_per_step:.3g}."
            if self.updates_per_step > 1:
                changes.append(f"{found} Lower it to 1: {self.one_update_per_step}.")
            else:
                facts.append(found)
        return (*changes, *facts)
