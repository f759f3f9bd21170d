"""The parts from which each stage builds the schema of its spec."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from stablerep.exceptions import suggest
from stablerep.methods import TABLE_1, AnyMethod, find_method, method_name
from stablerep.settings import AnyCase, Block, ProblemSettings, Real, Whole

T = TypeVar("T")


def known_method(name: str, valid: Iterable[str]) -> str:
    if name not in valid:
        raise ValueError(f"There is no method '{name}'. {suggest(name, valid)}")
    return name


def settings_of(value: Any, lists: bool = False, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting of a spec with its dotted key, and with `lists` each entry of a list."""
    if isinstance(value, BaseModel | Mapping):
        for name, part in dict(value).items():
            yield from settings_of(part, lists, f"{key}.{name}" if key else str(name))
    elif lists and isinstance(value, list):
        for part in value:
            yield from settings_of(part, lists, key)
    else:
        yield key, value


def _plain_name(name: str) -> str:
    """Accept only what is safe as a file name, as a CSV cell and in a figure."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError("Use up to 64 letters, digits, - and _, with a letter or digit first")
    return name


Method = Annotated[str, AfterValidator(method_name)]
# A list of distinct values, or one value alone.
_LISTED = BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
_DISTINCT = AfterValidator(lambda values: list(dict.fromkeys(values)))
Several = Annotated[list[T], Field(min_length=1), _LISTED, _DISTINCT]
SeveralOrNone = Annotated[list[T], _LISTED, _DISTINCT, BeforeValidator(lambda given: given or [])]
Solver = Annotated[Literal["auto", "dense", "sparse"], AnyCase]
Positive = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0)]
Seeds = Annotated[Whole, Field(ge=1, le=1_000)]
Steps = Annotated[Whole, Field(ge=1, le=100_000_000)]
Draws = Annotated[Whole, Field(ge=1, le=10**15)]
Name = Annotated[str, AfterValidator(_plain_name)]
Labels = dict[str, Annotated[str, Field(pattern=r"^\P{C}+$", max_length=48)]]
# A name, or two with a slash between them.
Folder = Annotated[str, AfterValidator(lambda path: "/".join(map(_plain_name, path.split("/", 1))))]


class ProblemOnly(Block):
    """What `--set` may change in `check` and `repair`."""

    problem: ProblemSettings = ProblemSettings()


class FeaturesSpec(ProblemOnly):
    solver: Solver = "auto"
    steps: Steps | None = None
    transitions: Draws | None = None


class PlotSpec(ProblemOnly):
    """Its `problem` is unused: each artifact records its own."""

    formats: Several[Annotated[Literal["png", "pdf"], AnyCase]] = ["png", "pdf"]
    dpi: Annotated[Whole, Field(ge=30, le=600)] = 150
    width: Annotated[Real, Field(ge=3, le=20)] = 6.75  # inches
    titles: bool = True
    labels: Labels = {}
    show: SeveralOrNone[str] = []  # for a figure that has room for a few methods only


class StageSpec(Block):
    folder: Folder | None = None  # write to this subfolder of --out
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}

    @classmethod
    def anchored(cls, keys: dict[str, Any], anchor: Callable[[Any], Any]) -> dict[str, Any]:
        """Return a file's keys. `anchor` mends the paths of any further blocks like `problem`."""
        return keys


class ProblemSpec(StageSpec, ProblemOnly):
    """The spec of a stage that runs on a problem."""

    @property
    def widest(self) -> int:
        """The most features that it asks for."""
        return int(max(np.max(getattr(self, key, None) or 1) for key in ("d", "d_max")))


class OwnCode(StageSpec):
    """The spec of a stage that can run the user's own functions."""

    naming: ClassVar[tuple[str, ...]] = ("methods",)  # the keys that may name them
    # The folder in which they are looked up, so that their names stay as written.
    method_folder: str | None = Field(default=None, exclude_if=lambda folder: folder is None)


class BasesSpec(ProblemSpec, OwnCode):
    """The spec of a stage that computes bases from the model."""

    methods: Several[Method] = list(TABLE_1)
    solver: Solver = "auto"

    def loaded_methods(self) -> dict[str, AnyMethod]:
        return {name: find_method(name, Path(self.method_folder or "")) for name in self.methods}


class MethodsSpec(BasesSpec):
    """The spec of a stage that judges the bases of every size."""

    d_max: Positive = 40
