"""From a source and its settings to a `Problem`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError, suggest
from stablerep.files.arrays import open_arrays, select
from stablerep.files.schema import Schema, column_name
from stablerep.files.table_files import FRAME, Sheet, read_text, table_suffix
from stablerep.files.tables import LABELS
from stablerep.problems import examples, grids, policy_files
from stablerep.problems.families import FAMILIES
from stablerep.problems.matrices import array_model
from stablerep.problems.model import Model
from stablerep.problems.problem import Problem
from stablerep.readers import logs
from stablerep.readers.gym import gym_model, registered_model
from stablerep.readers.own import own_problem
from stablerep.settings import DISCOUNT, ProblemSettings, validate
from stablerep.usercode import NAMED, Function, OwnFunction

if TYPE_CHECKING:
    from gymnasium import Env

# A model's optional arrays. `phi` is not read here: the file may serve as the features too.
ARRAYS = ["pi", "behaviour", "xi", "gamma", "start", "termination", "available"]
ARRAYS += ["observations", "phi"]
SPELLINGS = {"discount": "gamma", "behavior": "behaviour"}  # other names for two of those
# Our names, for each kind of source that has any. Every kind may have a policy file.
NAMES = {"array": ("P", "r", *ARRAYS, *SPELLINGS), "table": (*logs.COLUMNS, *logs.OPTIONAL)}
KINDS = {".npz": "array", ".mat": "array"}


def read_model(settings: ProblemSettings) -> Model:
    """Read a model from an `.npz` or `.mat` file, or from a folder."""
    path = Path(settings.source)
    with open_arrays(path, unnamed="P") as stored:
        only_moves = list(stored) == ["P"] and not path.is_dir()
        required = ["P"] if only_moves else ["P", "r"]
        advice = {"P": "A log as arrays needs state, action and reward, and has no P."}
        schema = Schema(required, (*ARRAYS, *SPELLINGS), settings, advice=advice)
        ours, notes = select(path, stored, schema)
        for other, name in SPELLINGS.items():
            if other in ours and ours.setdefault(name, ours[other]) is not ours.pop(other):
                raise InputError(f"{path} has both {name} and {other}. Keep one.")
        unread = {"phi": True, "pi": settings.target.file, "behaviour": settings.data.policy}
        arrays = {name: array.read() for name, array in ours.items() if not unread.get(name)}
    if only_moves and scipy.sparse.issparse(arrays["P"]):
        arrays["r"] = scipy.sparse.coo_array(arrays["P"].shape)
        notes.append(
            f"{path} holds only P, so every reward is 0 and the default target is uniform. To give "
            "more, put it in a folder as P.npz, beside r.npy and pi.npy."
        )
    try:
        model = array_model(arrays, settings.layout, matlab=path.suffix.lower() == ".mat")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return replace(model, notes=(*notes, *model.notes))


def read_map(settings: ProblemSettings) -> Model:
    """Read a map, which unlike ours has no horizon that is known to suit it."""
    text = read_text(Path(settings.source), limits.MAP_BYTES)
    return replace(grids.grid_model(text, settings), horizon=None)


def _holds_log(path: Path, settings: ProblemSettings) -> bool:
    """Tell the arrays of a log from those of a model, which has P and no actions to list."""
    with open_arrays(path, unnamed="P") as stored:
        names = {*map(column_name, stored)}
    actions = {"action", "actions", *map(column_name, settings.columns.get("action", ()))}
    return "P" not in settings.columns and "p" not in names and bool(names & actions)


BUILT_IN: dict[str, Callable[[ProblemSettings], Model]] = {
    "four-rooms": lambda s: grids.grid_model(grids.FOUR_ROOMS, s),
    "random-walk": lambda _: grids.random_walk(),
    "baird": lambda _: examples.baird(),
    "tsitsiklis-van-roy": lambda _: examples.tsitsiklis_van_roy(),
    "kolter": lambda s: examples.kolter(DISCOUNT if s.discount is None else s.discount, s.p),
    **FAMILIES,
}
SOURCES = BUILT_IN | {
    ".txt": read_map,
    "array": read_model,
    "table": lambda s: logs.read_transitions(Path(s.source), s),
    "gym": lambda s: registered_model(s.source, s.options),
}


def load_problem(
    source: "str | PathLike[str] | Env[Any, Any] | Sheet | Function" = "four-rooms",
    **settings: Any,
) -> Problem:
    """Load a problem, or raise `InputError`.

    The source is a built-in name, a `.txt` map, a model (`.npz`, `.mat` or a folder of arrays), a
    log or an edge list (a DataFrame, arrays, `.csv`, `.jsonl`, `.xlsx` or `.parquet`), `gym:ID`, or
    a Gymnasium environment that has a transition table. Your own family is a function
    `(rng, **options) -> Problem`, which may also be named as `FILE.py:FUNCTION`.

    Keywords are the keys of a spec's `problem:` block, such as `discount=0.9`, `ignore=["age"]`
    or `columns={"state": "obs"}`. What was assumed or dropped is listed in `Problem.notes`.
    """
    if isinstance(source, str | PathLike):
        return build(validate(ProblemSettings, {"source": fspath(source), **settings}, "problem."))
    if isinstance(source, Mapping) and not any(isinstance(name, str) for name in source):
        raise InputError("this dict names no arrays. Give a log's state, action and reward.")
    if isinstance(source, Mapping) or (hasattr(source, "iloc") and hasattr(source, "columns")):
        keys = validate(ProblemSettings, {"source": FRAME.name, **settings}, "problem.")
        _refuse_unused(keys, "table")
        return Problem.from_model(logs.read_transitions(source, keys), keys, FRAME.name)
    if callable(source):
        family = OwnFunction.find(source)
        keys = validate(ProblemSettings, {"source": family.name, **settings}, "problem.")
        return own_problem(family, keys)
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


def is_function(source: str) -> bool:
    return bool(NAMED.fullmatch(source)) and not source.lower().startswith("gym:")


def is_file(source: str) -> bool:
    """Tell whether a source names a file, whose path is then relative to the spec."""
    if is_function(source):
        return ".py:" in source.lower()
    return source.lower() not in BUILT_IN and not source.lower().startswith("gym:")


def build(settings: ProblemSettings, d: int = 1) -> Problem:
    """Return the problem that a validated `problem:` block describes, if d features would fit."""
    source, path = settings.source, Path(settings.source)
    if is_function(source):
        return own_problem(OwnFunction.find(source), settings)
    name, kind = (path.name, path.suffix) if is_file(source) else (source, source.split(":")[0])
    if source and is_file(source):
        kind = "table" if table_suffix(path) else "array" if path.is_dir() else kind
    if (kind := KINDS.get(kind.lower(), kind.lower())) not in SOURCES:
        fault = f"{path} is in a format that is not read" if path.is_file() else ""
        raise InputError(
            f"{fault or f'unknown problem {source!r}'}. Give a .txt map, a model (.npz, .mat or a "
            "folder), a table (.csv, .jsonl, .xlsx or .parquet), gym:ID or a built-in name. "
            f"{suggest(source, BUILT_IN)}"
        )
    kind = "table" if kind == "array" and _holds_log(path, settings) else kind
    _refuse_unused(settings, kind)
    model = SOURCES[kind](settings)
    if len(model.reward) * d > limits.ARRAY_ENTRIES:  # refuse now, since planning can take minutes
        limits.require_basis(int(model.reachable().sum()) * len(model.actions), d)
    return Problem.from_model(model, settings, name)


def _refuse_unused(settings: ProblemSettings, kind: str) -> None:
    """Refuse a key that this kind of source would ignore."""
    settings.refuse_foreign_keys(kind)
    ours = dict.fromkeys([*NAMES.get(kind, ()), *policy_files.COLUMNS])
    theirs = [column_name(own) for headings in settings.columns.values() for own in headings]
    for name, headings in settings.columns.items():
        if name not in ours:
            raise InputError(
                f"problem.columns has the key '{name}', which is not one of our names. Ours come "
                f"first and the file's second, as in {{state: obs}}. {suggest(name, ours)}"
            )
        if len(headings) != 1 and not (headings and name in LABELS):
            raise InputError(f"problem.columns must give `{name}` one column, not {headings}.")
        for heading in (own for own in headings if theirs.count(column_name(own)) > 1):
            raise InputError(f"problem.columns gives '{heading}' two meanings. Keep one.")
