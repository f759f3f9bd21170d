"""The spec of a survey: which problems, which methods and learners, and how much data."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stablerep.methods import TABLE_1, method_name
from stablerep.methods.learned.recipes import RECIPES
from stablerep.methods.learned.training import Budget
from stablerep.pipeline.spec import Draws, Method, OwnCode, Positive, Seeds, Several, Solver, Steps
from stablerep.problems.families import FAMILIES
from stablerep.problems.settings import Block, ProblemSettings, Real

Learner = Annotated[str, AfterValidator(lambda name: method_name(name, RECIPES))]


class Entry(ProblemSettings):
    """A problem's keys, and its own numbers of instances and seeds, if it has any."""

    instances: Seeds | None = None
    seeds: Seeds | None = None

    @property
    def is_family(self) -> bool:
        return self.source.lower() in FAMILIES

    @model_validator(mode="after")
    def _has_instances(self) -> Self:
        if not self.is_family and self.instances not in (None, 1):
            raise ValueError(f"{self.source} is one problem, and no family. Remove `instances`")
        return self

    def instance(self, number: int) -> ProblemSettings:
        keys = {key: getattr(self, key) for key in ProblemSettings.model_fields}
        return ProblemSettings.model_validate(keys | {"seed": self.seed + number})


class Learning(Block):
    """Training is slow, so learners can be given a part of the survey. None is all of it."""

    instances: Seeds | None = None
    d: Several[Positive] | None = None
    transitions: Several[Draws] | None = None
    steps: Steps = Budget.steps  # of the built-in learners


def _entries(given: Any) -> Any:
    """Name each source of a plain list after itself. An entry's name is its default source."""
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list) and all(isinstance(source, str) for source in given):
        short = len({Path(source).name for source in given}) == len({*given})
        return {Path(source).name if short else source: {"source": source} for source in given}
    if not isinstance(given, dict):
        return given
    return {
        str(name): {"source": str(name)} | (keys or {}) if isinstance(keys, dict | None) else keys
        for name, keys in given.items()
    }


def _label(name: str) -> str:
    if not name.isprintable() or name.strip()[:1] in "=+-@":
        raise ValueError("A spreadsheet would take this name for a formula. Choose another")
    return name


Problems = Annotated[
    dict[Annotated[str, AfterValidator(_label)], Entry],
    Field(min_length=1),
    BeforeValidator(_entries),
]


class SurveySpec(OwnCode):
    problems: Problems = {name: Entry(source=name) for name in FAMILIES}
    methods: Several[Method] | tuple[()] = [*TABLE_1, "random", "values", "deflated-krylov"]
    learners: Several[Learner] | tuple[()] = ()
    d: Several[Positive] = [4, 8, 16]
    transitions: Several[Draws | None] = [None, 10**4, 10**6]  # None is the true model
    instances: Seeds = 30  # of each family
    seeds: Seeds = 1
    tolerance: Annotated[Real, Field(ge=0)] = 0.1
    learning: Learning = Learning()
    solver: Solver = "auto"

    @property
    def logs(self) -> list[int]:
        """The sizes of the logs that learners get."""
        return self.learning.transitions or [size for size in self.transitions if size]

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.methods or self.learners):
            raise ValueError("There is nothing to compare. Give `methods` or `learners`")
        if self.learners and not self.logs:
            raise ValueError("Learners never get the true model. Add a number to `transitions`")
        return self
