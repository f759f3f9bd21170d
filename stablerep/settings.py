"""The `problem:` block of a spec, and the validation that all spec blocks share."""

import json
import shlex
from collections.abc import Mapping, Sized
from operator import not_
from os import PathLike, fspath
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from stablerep.exceptions import InputError, suggest

DISCOUNT = 0.99
# The keys that only some kinds of source read.
OWNERS: dict[str, tuple[str, ...]] = {"layout": ("array",), "p": ("kolter",)}
OWNERS |= dict.fromkeys(("goal", "slip"), ("four-rooms", "maze", ".txt"))
OWNERS["seed"] = "maze", "garnet", "chain", "mountain-car", "pendulum", "puddle-world", "function"
OWNERS["options"] = *OWNERS["seed"], "gym"
OWNERS |= dict.fromkeys(("alignment", "endings", "order", "exact_labels"), ("table",))


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not yes/no or true/false")
    return value


def _policy(given: Any) -> Any:
    """Return a file's name, or chances (S, A) as tuples, which a record can hold."""
    if given is None or isinstance(given, str | PathLike):
        return given and fspath(given)
    try:
        if not hasattr(given, "columns"):  # whose labels would be lost
            return tuple(tuple(map(float, row)) for row in given)
    except (TypeError, ValueError):
        pass
    raise ValueError("Input should be a file's name, or chances in shape (S, A)")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value or []


Real = Annotated[float, BeforeValidator(_number), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(_number)]
Chance = Annotated[Real, Field(ge=0, le=1)]
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)
OrEmpty = BeforeValidator(lambda given: given or {})
Heading = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]
Alignment = Annotated[Literal["steps", "final-row", "arrival"], AnyCase]
Policy = Annotated[str | tuple[tuple[float, ...], ...] | None, BeforeValidator(_policy)]
Ending = Literal["terminated", "truncated"]
Headings = Annotated[list[Heading], BeforeValidator(_listed)]


class Block(BaseModel):
    """A mapping of known keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Target(Block):
    epsilon: Chance = 0.1
    ties: Annotated[Literal["uniform", "first"], AnyCase] = "uniform"
    file: Policy = None

    @model_validator(mode="before")
    @classmethod
    def _policy_alone(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, list) or hasattr(given, "shape") else given


class DataSettings(Block):
    horizon: Annotated[Whole, Field(ge=1, le=1_000_000)] | None = None
    uniform_mix: Chance = 0.0
    target_mix: Chance = Field(default=0.0, exclude_if=not_)
    policy: Policy = Field(default=None, exclude_if=not_)


class ProblemSettings(Block):
    source: str = "four-rooms"
    discount: Annotated[Real, Field(ge=0, le=1)] | None = None
    goal: Annotated[Literal["continue", "absorb", "restart", "terminate"], AnyCase] = "continue"
    slip: Chance = 0.0
    layout: Annotated[Literal["sas", "ass", "ssa"], AnyCase] | None = None
    p: Chance = 0.7
    seed: Annotated[Whole, Field(ge=0, exclude_if=not_)] = 0  # which instance of a family
    options: Annotated[dict[str, Any], OrEmpty] = Field(default={}, exclude_if=not_)
    # Our name for a column or an array, and the file's.
    columns: Annotated[dict[str, Headings], OrEmpty] = Field(default={}, exclude_if=not_)
    ignore: Headings = Field(default=[], exclude_if=not_)
    order: Heading | None = Field(default=None, exclude_if=not_)
    alignment: Alignment | None = Field(default=None, exclude_if=not_)  # steps, unless in doubt
    endings: Annotated[Ending | None, AnyCase] = Field(default=None, exclude_if=not_)
    exact_labels: bool = Field(default=False, exclude_if=not_)
    target: Target = Target()
    data: DataSettings = DataSettings()

    @property
    def rows_are_states(self) -> bool:
        """Whether a log has a row for each state, and so one more than it has steps."""
        return self.alignment in ("final-row", "arrival")

    def refuse_foreign_keys(self, kind: str) -> None:
        """Refuse a changed key that this kind of source would silently ignore."""
        for key in self.model_dump(exclude_defaults=True):
            if kind not in OWNERS.get(key, (kind,)):
                raise InputError(
                    f"problem.{key} applies to {', '.join(OWNERS[key])} problems only, "
                    f"not to {self.source}. Remove it."
                )


def setting(key: str, value: Any) -> str:
    """Return the flag and the keyword that give a dotted key of `problem:` this value."""
    typed = json.dumps(value, ensure_ascii=False).replace('"', "")
    outer, _, inner = key.partition(".")
    keyword = f"{outer}={ ({inner: value} if inner else value)!r}"
    return f"--set {shlex.quote(f'problem.{key}={typed}')} (in Python, {keyword})"


B = TypeVar("B", bound=BaseModel)


def validate(block: type[B], values: Mapping[str, Any], prefix: str = "") -> B:
    """Return the validated block, or refuse it with one line for each bad key."""
    try:
        return block.model_validate(values)
    except ValidationError as error:
        lines = [_explain(block, fault, prefix) for fault in error.errors()]
        raise InputError("\n".join(lines[:10])) from None


def _explain(block: type[BaseModel], fault: Mapping[str, Any], prefix: str) -> str:
    place = fault["loc"]
    key = prefix + ".".join(str(part) for part in place if part != "[key]")
    if fault["type"] == "extra_forbidden":
        for part in place[:-1]:
            if part in block.model_fields:
                block = _nested_block(block.model_fields[part].annotation) or block
        return f"unknown key '{key}'. {suggest(str(place[-1]), block.model_fields)}"
    if fault["type"] == "missing":
        return f"{key} is missing."
    message = fault["msg"].removeprefix("Value error, ").removesuffix(".")
    if fault["type"] in ("model_type", "dict_type"):
        message = "Input should be a mapping of keys to values"
    found, stop = fault["input"], "" if message.endswith("?") else "."
    if fault["type"] == "value_error" and isinstance(found, dict):
        return f"{key}: {message}{stop}".removeprefix(": ")
    bulky = isinstance(found, Sized) and not isinstance(found, str | tuple) and len(repr(found)) > 2
    shown = f"a {type(found).__name__}" if bulky else repr(found)
    return f"{key} is {shown[:80]}. {message}{stop}"


def _nested_block(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_nested_block, get_args(annotation))), None)
