"""Reading a spec: flags override the YAML file, and the file overrides the defaults."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import yaml

from stablerep import limits
from stablerep.exceptions import InputError, suggest
from stablerep.files.table_files import read_text
from stablerep.pipeline.spec import OwnCode, StageSpec, settings_of
from stablerep.readers.load import is_file
from stablerep.settings import Block, validate

B = TypeVar("B", bound=Block)
S = TypeVar("S", bound=StageSpec)

# A wheel holds the specs in the package, and a clone beside it.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = (_PACKAGE if (_PACKAGE / "pipelines").is_dir() else _PACKAGE.parent) / "pipelines"
BLANKS = {"\t": "tab", "\xa0": "no-break space"}  # these look like spaces, but not to YAML


class _Loader(yaml.SafeLoader):
    """Unlike PyYAML's loader, this reads 010 as 10, 1e3 as 1000 and 1:30 as text.

    It also refuses repeated keys.
    """

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Check here, before a merge key (<<) brings in keys that this mapping may rightly override.
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key '{key.value}' is repeated. Keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode) and node.tag.endswith((":int", ":float")):
            if ":" in node.value:
                return node.value
            if node.tag.endswith(":int") and re.fullmatch(r"[-+]?0[\d_]*\d", node.value):
                return int(node.value.replace("_", ""))
            if re.fullmatch(r"\d+[eE]\+?1?\d", node.value):  # a count, such as 1e6
                return int(Decimal(node.value))
        return super().construct_object(node, deep)


_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, "-+.0123456789")


def read_spec(
    schema: type[B],
    source: Path | dict[str, Any] | None,
    assignments: Sequence[str],
    flags: Mapping[str, Any],
) -> B:
    """Return the validated spec. `flags` maps dotted keys to values, with None for "not given"."""
    values = _read(_locate(source), schema) if isinstance(source, Path) else dict(source or {})
    given = [(key, value) for key, value in flags.items() if value is not None]
    for key, value in [*map(assignment, assignments), *given]:
        if _names_code(schema, _with({}, key, value)):  # these start at the working folder
            values.pop("method_folder", None)
        values = _with(values, key, value)
        if isinstance(values.get("sweep"), dict):
            values["sweep"] = dict(_overridden(values["sweep"], key, value))
    return validate(schema, values)


def shipped_default(stage: str, key: str) -> Any:
    """Return a key's value in a stage's shipped spec, so that a long default is written once."""
    path = SHIPPED / f"{stage}.yaml"
    return _parse(path.read_text("utf-8"), str(path))[key]


def expand(spec: S) -> list[tuple[dict[str, Any], S]]:
    """Return each combination of a sweep's values, with the ordinary spec that it stands for."""
    runs = math.prod(map(len, spec.sweep.values()))
    limits.require("runs of the sweep", runs, limits.SWEEP_RUNS, "Sweep fewer values.")
    if own := {"folder", "sweep"} & {key.partition(".")[0] for key in spec.sweep}:
        raise InputError(f"sweep: '{own.pop()}' cannot be swept. Remove it.")
    points = []
    for combination in itertools.product(*spec.sweep.values()):
        point = dict(zip(spec.sweep, combination, strict=True))
        values = spec.model_dump(exclude={"sweep"})
        for key, value in point.items():
            values = _with(values, key, value)
        points.append((point, validate(type(spec), values)))
    return points


def _overridden(sweep: dict[Any, Any], key: str, value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the entries of a sweep once a flag has set `key`, overriding any swept values."""
    if isinstance(value, dict):
        for inner, part in value.items():
            sweep = dict(_overridden(sweep, f"{key}.{inner}", part))
    for swept, options in sweep.items():
        if key.startswith(f"{swept}.") and isinstance(options, list):
            yield swept, [_with(option, key.removeprefix(f"{swept}."), value) for option in options]
        elif swept != key or isinstance(value, dict):
            yield swept, options


def _parse(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        causes = [f" It holds a {name}: use spaces." for c, name in BLANKS.items() if c in text]
        raise InputError(f"{origin}{place}: {error.problem}.{''.join(causes)}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def _locate(path: Path) -> Path:
    """Return the file that a spec's name stands for. A bare name means a shipped spec."""
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return path
    shipped = {own.stem: own for own in sorted(SHIPPED.glob("*.yaml"))}
    if (name := path.name.lower()) not in shipped:
        raise InputError(f"'{path}' is no file and no shipped spec. {suggest(name, shipped)}")
    return shipped[name]


def _read(path: Path, schema: type[Block]) -> dict[str, Any]:
    values = _parse(read_text(path, limits.SPEC_BYTES), str(path))
    if not isinstance(values, dict):
        fault = "is empty" if values is None else "is not a spec"
        raise InputError(f"{path} {fault}. It must hold `key: value` lines.")
    if issubclass(schema, StageSpec):
        values = schema.anchored(values, lambda block: _anchor("problem", block, path.parent))
    values = _without_empty_blocks(values, schema().model_dump())
    if _names_code(schema, values):
        values.setdefault("method_folder", ".")
    return {key: _anchor(str(key), value, path.parent) for key, value in values.items()}


def _names_code(schema: type[Block], values: dict[str, Any]) -> bool:
    """Tell whether these keys, swept or not, name a function of the user's."""
    return issubclass(schema, OwnCode) and any(
        key.removeprefix("sweep.").partition(".")[0] in schema.naming and ":" in str(value)
        for key, value in settings_of(values, lists=True)
    )


def _without_empty_blocks(values: Any, defaults: Any) -> Any:
    """Drop each block whose lines are all commented out, which YAML reads as null."""
    if not (isinstance(values, dict) and isinstance(defaults, dict)):
        return values
    kept = (k for k in values if values[k] is not None or not isinstance(defaults.get(k), dict))
    return {key: _without_empty_blocks(values[key], defaults.get(key)) for key in kept}


def _anchor(key: str, value: Any, folder: Path) -> Any:
    """Make the paths under a dotted key, swept or not, relative to the spec's folder."""
    if key in ("sweep", "problem", "problem.target", "problem.data") and isinstance(value, dict):
        return {k: _anchor(f"{key}.{k}", v, folder) for k, v in value.items()}
    if key.startswith("sweep.") and isinstance(value, list):
        return [_anchor(key.removeprefix("sweep."), option, folder) for option in value]
    if isinstance(value, str) and (
        key in ("problem.target.file", "problem.data.policy", "method_folder")
        or (
            key == "problem.source"
            and is_file(value)
            and (Path(value).suffix or (folder / value).is_dir())
        )
    ):
        return str(folder / value)
    return value


def assignment(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"`set` {text}: write it as dotted.key=value.")
    return key, _parse(value, f"`set` {key}")


def _with(values: Any, key: str, value: Any) -> dict[str, Any]:
    """Return a copy with a dotted key set. A mapping is merged into the one that is there."""
    head, dot, rest = key.partition(".")
    copy: dict[str, Any] = dict(values) if isinstance(values, dict) else {}
    if dot:
        copy[head] = _with(copy.get(head), rest, value)
    elif isinstance(value, dict) and isinstance(copy.get(head), dict):
        copy[head] = copy[head] | value
    else:
        copy[head] = value
    return copy
