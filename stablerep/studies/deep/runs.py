"""The settings and results of a run of the study: architectures, target updates and remedies."""

import math
from dataclasses import dataclass, field

from stablerep.guard.health import Health

STRIDE = 100  # steps between checks of a run's values


@dataclass(frozen=True)
class Architecture:
    """A ReLU network, and the backup that trains it. A continuous action is always an input."""

    widths: tuple[int, ...]
    heads: bool = False  # one output for each discrete action, as in DQN
    greedy: bool = False  # bootstrap from the best next action, and not from the controller's
    norm: bool = False  # LayerNorm, with no gain or shift, before each ReLU


ARCHITECTURES = {
    "plain": Architecture((64, 64)),
    "greedy": Architecture((64, 64), heads=True, greedy=True),
    "deep": Architecture((32, 32, 32), heads=True, greedy=True),
    "wide": Architecture((128, 128), heads=True),
    "layer-norm": Architecture((64, 64), norm=True),
}

# (period, τ): once in each period, the target network moves a share τ of the way to the critic.
TARGET_UPDATES = {"none": (1, 1.0), "soft": (1, 0.05), "periodic": (50, 1.0)}


@dataclass(frozen=True)
class Critic:
    """What the runs of one ensemble share, since it fixes the shapes of their arrays."""

    task: str
    architecture: str
    auxiliary: str | None = None  # a loss that is added to the TD error


@dataclass(frozen=True)
class Member:
    """The settings that may differ between the runs of one ensemble."""

    behaviour: str
    seed: int
    period: float = 1
    rate: float = 1.0
    step_size: float = 1e-3
    weight: float = 0.0  # of the auxiliary loss


@dataclass(frozen=True)
class Treatment:
    """A change to the plain critic with no target network."""

    knob: str  # the field of `Member` that is tuned
    architecture: str = "plain"
    auxiliary: str | None = None


REMEDIES = {
    "none": Treatment("step_size"),
    "target-network": Treatment("period"),
    "layer-norm": Treatment("step_size", architecture="layer-norm"),
    "dr3": Treatment("weight", auxiliary="dr3"),
    "schur": Treatment("weight", auxiliary="schur"),
    "krylov": Treatment("weight", auxiliary="krylov"),
}


@dataclass(frozen=True)
class Regimen:
    steps: int
    transitions: int
    discount: float
    checks: tuple[int, ...] = ()  # the steps at which the warning signals are read


@dataclass(frozen=True)
class Signals:
    health: Health
    seem: float


@dataclass
class Progress:
    """How a run went, filled in as it trains."""

    readings: dict[int, Signals] = field(default_factory=dict)  # by step, until it diverges
    impossible_at: int | None = None  # the first step at which |Q| passed the bound on values
    diverged_at: int | None = None
    value_ratio: float = 0.0  # at its last step
    error: float = math.nan  # ‖Q − returns‖/‖returns‖ at the end, unless it diverged
