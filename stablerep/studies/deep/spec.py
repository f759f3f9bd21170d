"""The spec of the `deep` stage. The defaults are the committed study."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from stablerep.exceptions import suggest
from stablerep.pipeline.spec import Name, Seed, Several, StageSpec, Steps
from stablerep.problems.settings import Block, Real, Whole
from stablerep.studies.deep.runs import ARCHITECTURES, REMEDIES, STRIDE, TARGET_UPDATES
from stablerep.studies.deep.tasks import BEHAVIOURS, TASKS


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
    remedies: dict[Annotated[str, one_of("remedy", REMEDIES)], Several[Setting]] = {
        "none": [1e-4, 3e-4, 1e-3, 3e-3],
        "target-network": [10, 30, 100, 300],
        "layer-norm": [1e-4, 3e-4, 1e-3, 3e-3],
        "dr3": [0.01, 0.1, 1, 10],
        "schur": [1, 30, 1_000, 30_000],
        "krylov": [1, 30, 1_000, 30_000],
    }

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
