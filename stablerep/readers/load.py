"""From a source and its settings to a `Problem`."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Protocol

import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError, suggest
from stablerep.problems import examples, grids
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Model
from stablerep.problems.problem import Problem
from stablerep.problems.settings import DISCOUNT, ProblemSettings, validate
from stablerep.readers.files import open_arrays
from stablerep.readers.gym import gym_model, make
from stablerep.readers.logs import read_transitions
from stablerep.readers.unread import IN_MODELS, unread_file_notes, unread_notes
from stablerep.tables import read_text

MODEL_ARRAYS = ("P", "r", "pi", "xi", "gamma", "start", "termination", "available")


class Environment(Protocol):
    """A Gymnasium environment, wrapped or not."""

    @property
    def unwrapped(self) -> Any: ...


def read_model(path: Path, layout: str | None, policy_file: str | None) -> Model:
    """Read a model from an `.npz` file or a folder. Letter case in names does not matter."""
    known = {key.lower(): key for key in MODEL_ARRAYS} | {"discount": "gamma"}
    with open_arrays(path, unnamed="P") as stored:
        keys = {name: known[name.lower()] for name in stored if name.lower() in known}
        arrays = {key: stored[name].read() for name, key in keys.items()}
    notes = []
    if list(stored) == ["P"] and scipy.sparse.issparse(arrays["P"]) and not path.is_dir():
        arrays["r"] = scipy.sparse.coo_array(arrays["P"].shape)
        notes.append(
            f"{path} holds only P, so every reward is 0 and the default target is uniform. To give "
            "more, put it in a folder as P.npz, beside r.npy and pi.npy."
        )
    if len(set(keys.values())) < len(keys) or not {"P", "r"} <= arrays.keys():
        raise InputError(
            f"{path} has the arrays: {', '.join(stored) or 'none'}. A model needs P and r, and "
            "no array twice under different names."
        )
    read = {*arrays, *["layout"] * bool(layout), *["pi"] * bool(policy_file)}
    notes += unread_notes(path, "array", [n for n in stored if n not in keys], read, IN_MODELS)
    wanted = "|".join(name for name, key in known.items() if key not in read)
    notes += unread_file_notes(path, [*stored, Path(policy_file or "").stem], wanted)
    try:
        model = array_model(arrays, layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return replace(model, notes=(*notes, *model.notes))


BUILT_IN: dict[str, Callable[[ProblemSettings], Model]] = {
    "four-rooms": lambda s: grids.grid_model(grids.FOUR_ROOMS, s),
    "random-walk": lambda _: grids.random_walk(),
    "baird": lambda _: examples.baird(),
    "tsitsiklis-van-roy": lambda _: examples.tsitsiklis_van_roy(),
    "kolter": lambda s: examples.kolter(DISCOUNT if s.discount is None else s.discount, s.p),
}
SOURCES = BUILT_IN | {
    ".txt": lambda s: grids.grid_model(read_text(Path(s.source), limits.MAP_BYTES), s),
    ".npz": lambda s: read_model(Path(s.source), s.layout, s.target.file),
    ".csv": lambda s: read_transitions(Path(s.source), s.target.file),
    ".tsv": lambda s: read_transitions(Path(s.source), s.target.file),
    "gym": lambda s: gym_model(make(s.source[4:].strip(), s.options), s.source),
}


def load_problem(
    source: str | PathLike[str] | Environment = "four-rooms", **settings: Any
) -> Problem:
    """Load a problem, or raise `InputError`.

    The source is a built-in name, a `.txt` map, an `.npz` model or a folder of its arrays, a `.csv`
    log or edge list, `gym:ID`, or a Gymnasium environment that has a transition table.

    Keywords are the keys of a spec's `problem:` block, such as `discount=0.9` or
    `data={"uniform_mix": 0.01}`. What was assumed or dropped is listed in `Problem.notes`.
    """
    if isinstance(source, str | PathLike):
        return build(validate(ProblemSettings, {"source": fspath(source), **settings}, "problem."))
    if not hasattr(source, "unwrapped"):
        raise InputError(
            f"cannot load a problem from a {type(source).__name__}. Give a name, a path or a "
            "Gymnasium environment, or use Problem.from_arrays."
        )
    if hasattr(source, "num_envs"):
        raise InputError("this is a vector of environments. Give one, as gymnasium.make returns.")
    registered = getattr(getattr(source.unwrapped, "spec", None), "id", None)
    name = f"gym:{registered or type(source.unwrapped).__name__}"
    keys = validate(ProblemSettings, {"source": name, **settings}, "problem.")
    if keys.options:
        raise InputError("problem.options cannot change an environment that exists. Remove it.")
    keys.refuse_foreign_keys("gym")
    return Problem.from_model(gym_model(source, name), keys, name)


def is_file(source: str) -> bool:
    """Tell whether a source names a file, whose path is then relative to the spec."""
    return source.lower() not in BUILT_IN and not source.lower().startswith("gym:")


def build(settings: ProblemSettings) -> Problem:
    """Return the problem that a validated `problem:` block describes."""
    source, path = settings.source, Path(settings.source)
    name, kind = (path.name, path.suffix) if is_file(source) else (source, source.split(":")[0])
    if source and is_file(source) and path.is_dir():
        kind = ".npz"
    if kind.lower() not in SOURCES:
        raise InputError(
            f"unknown problem '{source}'. Give a .txt map, an .npz model or a folder of its "
            f"arrays, a .csv table, gym:ID or a built-in name. {suggest(source, BUILT_IN)}"
        )
    settings.refuse_foreign_keys(kind.lower())
    return Problem.from_model(SOURCES[kind.lower()](settings), settings, name)
