"""From a source and its settings to a `Problem`."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from stablerep import limits
from stablerep.exceptions import InputError, suggest
from stablerep.problems import examples, grids
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Model
from stablerep.problems.problem import Problem
from stablerep.problems.settings import DISCOUNT, ProblemSettings, validate
from stablerep.readers.files import open_arrays
from stablerep.readers.gym import gym_model
from stablerep.readers.logs import read_log
from stablerep.tables import read_text

MODEL_ARRAYS = ("P", "r", "pi", "xi", "gamma", "start", "termination")


def read_model(path: Path, axis_order: str | None) -> Model:
    """Read an `.npz` model. Letter case in the names of its arrays does not matter."""
    known = {key.lower(): key for key in MODEL_ARRAYS} | {"discount": "gamma"}
    with open_arrays(path) as stored:
        keys = {name: known[name.lower()] for name in stored if name.lower() in known}
        arrays = {key: stored[name].read() for name, key in keys.items()}
    if len(arrays) < len(keys) or not {"P", "r"} <= arrays.keys():
        raise InputError(
            f"{path} has the arrays: {', '.join(stored) or 'none'}. A model needs P and r, and "
            "no array twice under different names."
        )
    try:
        model = array_model(arrays, axis_order)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    unused = ", ".join(name for name in stored if name not in keys)
    note = f"{path}: ignored {unused}; a model has {', '.join(MODEL_ARRAYS)}."
    return replace(model, notes=(note, *model.notes)) if unused else model


BUILT_IN: dict[str, Callable[[ProblemSettings], Model]] = {
    "four-rooms": lambda s: grids.grid_model(grids.FOUR_ROOMS, s),
    "random-walk": lambda _: grids.random_walk(),
    "baird": lambda _: examples.baird(),
    "tsitsiklis-van-roy": lambda _: examples.tsitsiklis_van_roy(),
    "kolter": lambda s: examples.kolter(DISCOUNT if s.discount is None else s.discount, s.p),
}
SOURCES = BUILT_IN | {
    ".txt": lambda s: grids.grid_model(read_text(Path(s.source), limits.MAP_BYTES), s),
    ".npz": lambda s: read_model(Path(s.source), s.layout),
    ".csv": lambda s: read_log(Path(s.source), s.target.file),
    ".tsv": lambda s: read_log(Path(s.source), s.target.file),
    "gym": lambda s: gym_model(s.source[4:].strip()),
}


def load_problem(source: str | PathLike[str] = "four-rooms", **settings: Any) -> Problem:
    """Load a built-in problem, a `.txt` map, an `.npz` model, a `.csv` log or `gym:ID`.

    Keywords are the keys of a spec's `problem:` block, such as `discount=0.9` or
    `data={"uniform_mix": 0.01}`. What was assumed or dropped is listed in `Problem.notes`.
    """
    return build(validate(ProblemSettings, {"source": fspath(source), **settings}, "problem."))


def is_file(source: str) -> bool:
    """Tell whether a source names a file, whose path is then relative to the spec."""
    return source.lower() not in BUILT_IN and not source.lower().startswith("gym:")


def build(settings: ProblemSettings) -> Problem:
    """Return the problem that a validated `problem:` block describes."""
    source, path = settings.source, Path(settings.source)
    name, kind = (path.name, path.suffix) if is_file(source) else (source, source.split(":")[0])
    if kind.lower() not in SOURCES:
        raise InputError(
            f"unknown problem '{source}'. Give a .txt map, an .npz model, a .csv log, gym:ID "
            f"or a built-in name. {suggest(source, BUILT_IN)}"
        )
    settings.refuse_foreign_keys(kind.lower())
    return Problem.from_model(SOURCES[kind.lower()](settings), settings, name)
