"""From a source and its settings to a `Problem`."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError, suggest
from stablerep.problems import examples, grids, policies
from stablerep.problems.families import FAMILIES
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Model
from stablerep.problems.problem import Problem
from stablerep.problems.settings import DISCOUNT, ProblemSettings, validate
from stablerep.readers.files import open_arrays
from stablerep.readers.gym import gym_model, registered_model
from stablerep.readers.logs import NAMES, read_transitions
from stablerep.readers.table_files import FRAME, SUFFIXES, read_text, table_suffix
from stablerep.readers.tables import column_name
from stablerep.readers.unread import IN_MODELS, unread_file_notes, unread_notes

if TYPE_CHECKING:
    from pandas import DataFrame

MODEL_ARRAYS = ("P", "r", "pi", "behaviour", "xi", "gamma", "start", "termination", "available")
SPELLINGS = {"discount": "gamma", "behavior": "behaviour"}  # other names for two of those


class Environment(Protocol):
    """A Gymnasium environment, wrapped or not."""

    @property
    def unwrapped(self) -> Any: ...


def read_model(settings: ProblemSettings) -> Model:
    """Read a model from an `.npz` file or a folder. Letter case in names does not matter."""
    path, layout = Path(settings.source), settings.layout
    files = {"pi": settings.target.file, "behaviour": settings.data.policy}
    ours = {key: key for key in MODEL_ARRAYS} | SPELLINGS
    named = {name.lower(): ours[key] for key, name in settings.columns.items() if key in ours}
    known = {name.lower(): key for name, key in ours.items()}
    known = {name: key for name, key in known.items() if key not in named.values()} | named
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
    if len(set(keys.values())) < len(keys) or not {"P", "r", *named.values()} <= arrays.keys():
        raise InputError(
            f"{path} has the arrays: {', '.join(stored) or 'none'}. A model needs P and r, and "
            "no array twice under different names. If yours have other names, give them in "
            "problem.columns, as in {P: T, r: R}."
        )
    read = {*arrays, *["layout"] * bool(layout), *(key for key in files if files[key])}
    settled = read | {"behaviour"} if "xi" in read else read
    unread = [name for name in stored if name not in keys]
    notes += unread_notes(path, "array", unread, settled, IN_MODELS, mapped=True)
    wanted = "|".join(name for name, key in known.items() if key not in settled)
    notes += unread_file_notes(
        path, [*stored, *(Path(f).stem for f in files.values() if f)], wanted
    )
    try:
        model = array_model(arrays, layout)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if model.occupancy is not None:  # a ξ over states needs the behaviour, so refuse its lookalikes
        unread_notes(path, "array", unread, read, IN_MODELS, mapped=True)
    return replace(model, notes=(*notes, *model.notes))


BUILT_IN: dict[str, Callable[[ProblemSettings], Model]] = {
    "four-rooms": lambda s: grids.grid_model(grids.FOUR_ROOMS, s),
    "random-walk": lambda _: grids.random_walk(),
    "baird": lambda _: examples.baird(),
    "tsitsiklis-van-roy": lambda _: examples.tsitsiklis_van_roy(),
    "kolter": lambda s: examples.kolter(DISCOUNT if s.discount is None else s.discount, s.p),
    **FAMILIES,
}
SOURCES = BUILT_IN | {
    ".txt": lambda s: grids.grid_model(read_text(Path(s.source), limits.MAP_BYTES), s),
    ".npz": read_model,
    "gym": lambda s: registered_model(s.source, s.options),
    **dict.fromkeys(SUFFIXES, lambda s: read_transitions(Path(s.source), s)),
}


def load_problem(
    source: "str | PathLike[str] | Environment | DataFrame" = "four-rooms", **settings: Any
) -> Problem:
    """Load a problem, or raise `InputError`.

    The source is a built-in name, a `.txt` map, an `.npz` model or a folder of its arrays, a log
    or an edge list (a pandas DataFrame, `.csv`, `.csv.gz` or `.parquet`), `gym:ID`, or a Gymnasium
    environment that has a transition table.

    Keywords are the keys of a spec's `problem:` block, such as `discount=0.9` or
    `columns={"state": "obs"}`. What was assumed or dropped is listed in `Problem.notes`.
    """
    if isinstance(source, str | PathLike):
        return build(validate(ProblemSettings, {"source": fspath(source), **settings}, "problem."))
    if hasattr(source, "iloc") and hasattr(source, "columns"):  # without importing pandas
        keys = validate(ProblemSettings, {"source": FRAME, **settings}, "problem.")
        _refuse_unused(keys, ".csv")
        return Problem.from_model(read_transitions(source, keys), keys, FRAME)
    if not hasattr(source, "unwrapped"):
        raise InputError(
            f"cannot load a problem from a {type(source).__name__}. Give a name, a path, a "
            "pandas DataFrame or a Gymnasium environment, or use Problem.from_arrays."
        )
    if hasattr(source, "num_envs"):
        raise InputError("this is a vector of environments. Give one, as gymnasium.make returns.")
    registered = getattr(getattr(source.unwrapped, "spec", None), "id", None)
    name = f"gym:{registered or type(source.unwrapped).__name__}"
    keys = validate(ProblemSettings, {"source": name, **settings}, "problem.")
    if keys.options:
        raise InputError(
            "problem.options cannot change an environment that already exists. Remove it."
        )
    _refuse_unused(keys, "gym")
    return Problem.from_model(gym_model(source, name), keys, name)


def is_file(source: str) -> bool:
    """Tell whether a source names a file, whose path is then relative to the spec."""
    return source.lower() not in BUILT_IN and not source.lower().startswith("gym:")


def build(settings: ProblemSettings) -> Problem:
    """Return the problem that a validated `problem:` block describes."""
    source, path = settings.source, Path(settings.source)
    name, kind = (path.name, path.suffix) if is_file(source) else (source, source.split(":")[0])
    if source and is_file(source):
        kind = table_suffix(path) or (".npz" if path.is_dir() else kind)
    if (kind := kind.lower()) not in SOURCES:
        fault = f"{path} is in a format that is not read" if path.is_file() else ""
        raise InputError(
            f"{fault or f'unknown problem {source!r}'}. Give a .txt map, an .npz model or a folder "
            "of its arrays, a .csv, .csv.gz or .parquet table, gym:ID or a built-in name. "
            f"{suggest(source, BUILT_IN)}"
        )
    _refuse_unused(settings, kind)
    return Problem.from_model(SOURCES[kind](settings), settings, name)


def _refuse_unused(settings: ProblemSettings, kind: str) -> None:
    """Refuse a key that this kind of source would ignore. Any kind may have a policy file."""
    settings.refuse_foreign_keys(kind)
    own = NAMES if kind in SUFFIXES else (*MODEL_ARRAYS, *SPELLINGS) if kind == ".npz" else ()
    ours, theirs = dict.fromkeys([*own, *policies.COLUMNS]), [*settings.columns.values()]
    for name, heading in settings.columns.items():
        if name not in ours:
            raise InputError(
                f"problem.columns has the key '{name}', which is not one of our names. Ours come "
                f"first and the file's second, as in {{state: obs}}. {suggest(name, ours)}"
            )
        if [*map(column_name, theirs)].count(column_name(heading)) > 1:
            raise InputError(f"problem.columns gives '{heading}' two meanings. Keep one.")
