"""The spec of a survey: which problems, which methods and learners, and how much data."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stablerep.methods import TABLE_1, method_name
from stablerep.methods.learned.recipes import RECIPES
from stablerep.methods.learned.training import Budget
from stablerep.pipeline.spec import (
    Draws,
    Method,
    OwnCode,
    Positive,
    Seeds,
    Several,
    SeveralOrNone,
    Solver,
    Steps,
)
from stablerep.problems.families import FAMILIES
from stablerep.settings import Block, ProblemSettings, Real

Learner = Annotated[str, AfterValidator(lambda name: method_name(name, RECIPES))]
OrTrueModel = BeforeValidator(lambda given: [None] if given is None else given)


class Entry(ProblemSettings):
    """A problem's keys, and any numbers of instances (of a family) and of seeds of its own."""

    instances: Seeds | None = None
    seeds: Seeds | None = None

    @property
    def is_family(self) -> bool:
        return self.source.lower() in FAMILIES

    def instance(self, number: int) -> ProblemSettings:
        keys = {key: getattr(self, key) for key in ProblemSettings.model_fields}
        return ProblemSettings.model_validate(keys | {"seed": self.seed + number})


class Learning(Block):
    """Training is slow, so learners can be given a part of the survey."""

    instances: Seeds | None = None
    largest: bool = False  # true gives them only the largest d, and the largest log
    steps: Steps = Budget.steps  # of the built-in learners


def merged(keys: Any, more: Any) -> Any:
    if not (isinstance(keys, dict) and isinstance(more, dict)):
        return more
    return keys | {key: merged(keys.get(key), value) for key, value in more.items()}


def _label(name: str) -> str:
    if not name.isprintable() or name.strip()[:1] in "=+-@":
        raise ValueError("A spreadsheet would take this name for a formula. Choose another")
    return name


class SurveySpec(OwnCode):
    folder: None = None
    sweep: Annotated[dict[str, Any], Field(max_length=0)] = {}
    problems: Annotated[
        dict[Annotated[str, AfterValidator(_label)], Entry], Field(min_length=1)
    ] = {name: Entry(source=name) for name in FAMILIES}
    methods: SeveralOrNone[Method] = [*TABLE_1, "random", "values", "deflated-krylov"]
    learners: SeveralOrNone[Learner] = []
    d: Several[Positive] = [4, 8, 16]
    # None is the true model.
    transitions: Annotated[Several[Draws | None], OrTrueModel] = [None, 10**4, 10**6]
    instances: Seeds = 30  # of each family
    seeds: Seeds = 1
    tolerance: Annotated[Real, Field(ge=0)] = 0.1
    learning: Learning = Learning()
    solver: Solver = "auto"

    def learned(self, values: Sequence[int | None]) -> list[int]:
        """Return those of the sizes, of bases or of logs, that learners get."""
        sizes = sorted(filter(None, values))
        return sizes[-1:] if self.learning.largest else sizes

    @model_validator(mode="before")
    @classmethod
    def _fill_entries(cls, given: dict[str, Any]) -> dict[str, Any]:
        """An entry's name is its default source, and the keys under `problem` go to every entry."""
        entries = given.get("problems", dict.fromkeys(FAMILIES))
        if not isinstance(entries, dict) or not isinstance(given.get("problem", {}), dict):
            return given
        given, filled = dict(given), {}
        shared = given.pop("problem", {})
        for name, keys in entries.items():
            if isinstance(keys, dict | None):
                keys = merged({"source": str(name)} | (keys or {}), shared)
            filled[str(name)] = keys
        return given | {"problems": filled}

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.methods or self.learners):
            raise ValueError("There is nothing to compare. Give `methods` or `learners`")
        if self.learners and not any(self.transitions):
            raise ValueError("Learners never get the true model. Add a number to `transitions`")
        return self
