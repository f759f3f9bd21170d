"""The spec of a survey: which problems, which methods and learners, and how much data."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.methods import METHODS, TABLE_1, method_name
from stablerep.methods.learned.learners import LEARNERS
from stablerep.methods.learned.training import Budget
from stablerep.pipeline.spec import Draws, Labels, OwnCode, Positive, Seeds, Several, Solver, Steps
from stablerep.problems.families import FAMILIES
from stablerep.readers.load import is_function
from stablerep.settings import AnyCase, Block, OrEmpty, ProblemSettings, Real
from stablerep.usercode import describe

MOST_POINTS = 1_000  # of one grid
MEASURES = Literal["normalised_error", "relative_td_error", "policy_error", "transfer_error"]
KINDS: dict[str, Iterable[str]] = {"method": METHODS, "learner": LEARNERS}  # the built-in names


class Given(str):
    """A Python object in the place of a name. A record keeps only the text `<its name>`."""

    value: Any

    @classmethod
    def of(cls, value: Any, handler: Callable[[Any], str]) -> str:
        if isinstance(value, Given):
            return value
        if isinstance(value, str | PathLike | int | float | list | dict | None):
            return handler(fspath(value) if isinstance(value, PathLike) else value)
        given = cls(f"<{describe(value)}>")
        given.value = value
        return given

    @staticmethod
    def behind(text: str) -> Any:
        """Return the object that a text stands for, or None if it is only a name."""
        if isinstance(text, Given) or not re.fullmatch("<.*>", text):
            return getattr(text, "value", None)
        raise InputError(
            f"{text} was given as a Python object, which no folder holds. Give it again, in "
            "`problems`, `methods` or `learners`."
        )


def _label(name: str) -> str:
    if not name.isprintable() or name.strip()[:1] in "=+-@":
        raise ValueError("A spreadsheet would take this name for a formula. Choose another")
    return name


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Mapping) or callable(given) else given or []


def _as_list(value: Any) -> Any:
    return np.asarray(value).tolist() if isinstance(value, range | np.ndarray) else value


Source = Annotated[str, WrapValidator(Given.of)]
Label = Annotated[str, AfterValidator(_label), Field(coerce_numbers_to_str=True)]
OrTrueModel = BeforeValidator(lambda given: [None] if given is None else given)


class Entry(ProblemSettings):
    """A problem's keys, and any numbers of instances (of a family) and of seeds of its own."""

    source: Source = "four-rooms"
    instances: Seeds | None = None
    seeds: Seeds | None = None

    @property
    def is_family(self) -> bool:
        drawn = is_function(self.source) or callable(getattr(self.source, "value", None))
        return drawn or self.source.lower() in FAMILIES

    def instance(self, number: int) -> ProblemSettings:
        keys = {key: getattr(self, key) for key in ProblemSettings.model_fields}
        return ProblemSettings.model_validate(keys | {"seed": self.seed + number})


class Listing(Block):
    """An entry of `methods` or `learners`: a name or a function, or a mapping with more keys."""

    use: Source
    name: Label | None = None
    params: Annotated[dict[str, Annotated[Any, BeforeValidator(_as_list)]], OrEmpty] = {}

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping | Listing) else {"use": given}

    @model_serializer(mode="wrap")
    def _briefly(self, handler: Callable[[Any], Any]) -> Any:
        return handler(self) if self.name or self.params else str(self.use)

    def points(self) -> list[tuple[str, dict[str, Any]]]:
        """Return the name and the parameters of each point of its grid."""
        title = self.name or self.use.strip("<>")
        grid = {key: value for key, value in self.params.items() if isinstance(value, list)}
        for key in (key for key, values in grid.items() if not values):
            raise InputError(f"{title}: params.{key} is an empty list. Give it a value.")
        count = math.prod(map(len, grid.values()))
        limits.require(f"{title}, points of the grid", count, MOST_POINTS, "List fewer values.")
        found = []
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            shown = ", ".join(f"{key}={describe(value)}" for key, value in point.items())
            found.append((f"{title} ({shown})" if grid else title, self.params | point))
        return found

    def at(self, point: Mapping[str, Any]) -> "Listing":
        """Return the listing of one point of its grid, under the same name."""
        params = {k: [v] if isinstance(self.params[k], list) else v for k, v in point.items()}
        return self.model_copy(update={"params": params})


class Learning(Block):
    """Training is slow, so learners can be given a part of the survey."""

    instances: Seeds | None = None
    largest: bool = False  # true gives them only the largest d, and the largest log
    steps: Steps = Budget.steps  # of the recipes


def merged(keys: Any, more: Any) -> Any:
    if not (isinstance(keys, dict) and isinstance(more, dict)):
        return more
    return keys | {key: merged(keys.get(key), value) for key, value in more.items()}


def _entries(given: Any) -> Any:
    """Return each entry's keys. A name is its default source, and what is no mapping is one."""
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        given = dict.fromkeys(given)
    if not isinstance(given, dict):
        return given
    found = {}
    for name, own in given.items():
        keys = own.model_dump() | {"source": own.source} if isinstance(own, Entry) else own
        keys = keys if isinstance(keys, dict) else {} if keys is None else {"source": keys}
        found[name] = {"source": str(name)} | keys
    return found


class SurveySpec(OwnCode):
    naming: ClassVar[tuple[str, ...]] = "methods", "learners"

    sweep: Annotated[dict[str, Any], Field(max_length=0)] = {}
    problems: Annotated[dict[Label, Entry], Field(min_length=1)] = {
        name: Entry(source=name) for name in ("maze", "garnet", "chain")
    }
    methods: Annotated[list[Listing], BeforeValidator(_listed)] = [
        Listing(use=name) for name in (*TABLE_1, "random", "values", "deflated-krylov", "two-sided")
    ]
    learners: Annotated[list[Listing], BeforeValidator(_listed)] = []
    d: Several[Positive] = [4, 8, 16]
    # None is the true model.
    transitions: Annotated[Several[Draws | None], OrTrueModel] = [None, 10**4, 10**6]
    instances: Seeds = 30  # of each family
    seeds: Seeds = 1
    measure: Annotated[MEASURES, AnyCase] = "normalised_error"
    tolerance: Annotated[Real, Field(ge=0)] = 0.1
    baseline: str | None = None
    labels: Labels = {}
    learning: Learning = Learning()
    solver: Solver = "auto"

    def listings(self) -> list[tuple[str, Listing]]:
        """Return each entry of `methods` and of `learners`, with its kind."""
        return [(kind, own) for kind in KINDS for own in getattr(self, f"{kind}s")]

    def learned(self, values: Sequence[int | None]) -> list[int]:
        """Return those of the sizes, of bases or of logs, that learners get."""
        sizes = sorted(filter(None, values))
        return sizes[-1:] if self.learning.largest else sizes

    @classmethod
    def anchored(cls, keys: dict[str, Any], anchor: Callable[[Any], Any]) -> dict[str, Any]:
        if not isinstance(entries := _entries(keys.get("problems")), dict):
            return keys
        return keys | {"problems": {k: anchor(v) for k, v in entries.items()}}

    @model_validator(mode="before")
    @classmethod
    def _fill_entries(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The keys under `problem` go to every entry."""
        entries = _entries(given.get("problems", cls.model_fields["problems"].default))
        if not isinstance(entries, dict) or not isinstance(given.get("problem", {}), dict):
            return given
        shared = (given := dict(given)).pop("problem", {})
        filled = {name: merged(own, shared) for name, own in entries.items()}
        return given | {"problems": filled}

    @field_validator("methods", "learners")
    @classmethod
    def _known(cls, listed: list[Listing], field: Any) -> list[Listing]:
        """Spell built-in names alike, and drop a name that is only repeated."""
        found: list[Listing] = []
        for own in listed:
            if named := not re.fullmatch("<.*>", own.use):
                use = method_name(own.use, KINDS[field.field_name[:-1]])
                own = own.model_copy(update={"use": use})
            found += [] if named and not own.params and own in found else [own]
        return found

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.methods or self.learners):
            raise ValueError("There is nothing to compare. Give `methods` or `learners`")
        if self.learners and not any(self.transitions):
            raise ValueError("Learners never get the true model. Add a number to `transitions`")
        return self
