"""The spec of the `deep` stage, and the settings and results of one of its runs.

The defaults are the committed study.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from stablerep.exceptions import suggest
from stablerep.guard.health import Health
from stablerep.pipeline.spec import Name, Seed, Several, StageSpec, Steps
from stablerep.pipeline.specfile import shipped_default
from stablerep.problems.settings import Block, Real, Whole
from stablerep.studies.deep.tasks import BEHAVIOURS, TASKS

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


def one_of(kind: str, table: Iterable[str]) -> Any:
    def known(name: str) -> str:
        if not (found := [key for key in table if key.lower() == name.lower()]):
            raise ValueError(f"There is no {kind} '{name}'. {suggest(name, table)}")
        return found[0]

    return AfterValidator(known)


Step = Annotated[Steps, Field(multiple_of=STRIDE)]
Setting = Annotated[Real, Field(gt=0, le=1e12)]
Tasks = Several[Annotated[str, one_of("task", TASKS)]]
Architectures = Several[Annotated[str, one_of("architecture", ARCHITECTURES)]]
Remedy = Annotated[str, one_of("remedy", REMEDIES)]
Seeds = Annotated[Several[Seed], Field(max_length=100)]


class Tuning(Block):
    """The runs on which the score, its threshold and each remedy's setting are chosen."""

    tasks: Tasks = ["CartPole-v1", "MountainCar-v0", "Pendulum-v1"]
    architectures: Architectures = [name for name in ARCHITECTURES if name != "wide"]
    seeds: Seeds = [0, 1]  # the remedies use the first


class HeldOut(Block):
    """The runs that are reported."""

    tasks: Tasks = list(TASKS)
    architectures: Architectures = list(ARCHITECTURES)
    seeds: Seeds = [2, 3]


class DeepSpec(StageSpec):
    folder: Name | None = "deep"
    steps: Step = 10_000
    transitions: Annotated[Whole, Field(ge=64, le=100_000)] = 4_000
    discount: Annotated[Real, Field(gt=0, le=0.999)] = 0.99
    checks: Several[Step] = [500, 1_000, 2_000, 4_000]
    judged_at: Step = 1_000  # the check that the ROC curves are for
    behaviours: Several[Annotated[str, one_of("behaviour", BEHAVIOURS)]] = list(BEHAVIOURS)
    targets: Several[Annotated[str, one_of("target", TARGET_UPDATES)]] = list(TARGET_UPDATES)
    tuning: Tuning = Tuning()
    held_out: HeldOut = HeldOut()
    remedies: dict[Remedy, Several[Setting]] = shipped_default("deep", "remedies")

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        if shared := set(self.tuning.seeds) & set(self.held_out.seeds):
            raise ValueError(f"Seed {min(shared)} is in both tuning and held_out. Keep them apart.")
        if len({len(settings) for settings in self.remedies.values()}) > 1:
            raise ValueError("Give every remedy the same number of settings.")
        if any(period % 1 for period in self.remedies.get("target-network", [])):
            raise ValueError("The settings of target-network are periods, in whole steps.")
        if self.judged_at not in self.checks or max(self.checks) > self.steps:
            raise ValueError("judged_at must be one of the checks, and none may be past steps.")
        return self
