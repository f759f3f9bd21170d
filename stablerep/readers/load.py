"""From a source and its settings to a `Problem`."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError, suggest
from stablerep.problems import examples, grids
from stablerep.problems.model import Model
from stablerep.problems.planning import epsilon_greedy, optimal_values
from stablerep.problems.problem import Problem
from stablerep.problems.settings import Data, ProblemSettings, Target, validate
from stablerep.readers.files import read_text
from stablerep.readers.gym import gym_model
from stablerep.readers.logs import read_log, read_policy
from stablerep.readers.matrices import array_model, read_model
from stablerep.tolerances import TIE

DISCOUNT = 0.99
BUILT_IN = ("four-rooms", "random-walk", "baird", "tsitsiklis-van-roy", "kolter")


def load_problem(source: str | PathLike[str] = "four-rooms", **settings: Any) -> Problem:
    """Load a built-in problem, a `.txt` map, an `.npz` model, a `.csv` log or `gym:ID`.

    Keywords are the keys of a spec's `problem:` block, such as `discount=0.9` or
    `data={"uniform_mix": 0.01}`. What was assumed or dropped is listed in `Problem.notes`.
    """
    target = settings.get("target")
    if isinstance(target, Mapping) and isinstance(target.get("file"), PathLike):
        settings["target"] = {**target, "file": fspath(target["file"])}
    return build(validate(ProblemSettings, {"source": fspath(source), **settings}, "problem."))


def from_arrays(arrays: Mapping[str, Any], keys: Mapping[str, Any]) -> Problem:
    settings = validate(ProblemSettings, {"source": "arrays", **keys}, "problem.")
    _refuse_foreign_keys(settings, ".npz")
    return _settle(array_model(arrays, settings.layout), settings)


def is_file(source: str) -> bool:
    """Tell whether a source names a file, whose path is then relative to the spec."""
    return source.lower() not in BUILT_IN and not source.lower().startswith("gym:")


def build(settings: ProblemSettings) -> Problem:
    """Return the problem that a validated `problem:` block describes."""
    source, path = settings.source, Path(settings.source)
    kind = path.suffix.lower() if is_file(source) else source.lower().partition(":")[0]
    match kind:
        case "four-rooms":
            model = grids.grid_model(grids.FOUR_ROOMS, source, settings.goal, settings.slip)
        case ".txt":
            text = read_text(path, limits.MAP_BYTES)
            free = sum(map(text.count, ".SGsg "))
            limits.require(f"{path}, pairs", 4 * free, limits.PAIRS, "Use a smaller map.")
            model = grids.grid_model(text, source, settings.goal, settings.slip)
        case ".npz":
            model = read_model(path, settings.layout)
        case ".csv" | ".tsv":
            model = read_log(path, Path(settings.target.file) if settings.target.file else None)
        case "gym":
            model = gym_model(source[4:].strip())
        case "random-walk":
            model = grids.random_walk()
        case "baird":
            model = examples.baird()
        case "tsitsiklis-van-roy":
            model = examples.tsitsiklis_van_roy()
        case "kolter":
            discount = DISCOUNT if settings.discount is None else settings.discount
            model = examples.kolter(discount, settings.p)
        case _:
            raise InputError(
                f"unknown problem '{source}'. Give a .txt map, an .npz model, a .csv log, gym:ID "
                f"or a built-in name. {suggest(source, BUILT_IN)}"
            )
    _refuse_foreign_keys(settings, kind)
    return _settle(model, settings)


def _refuse_foreign_keys(settings: ProblemSettings, kind: str) -> None:
    """Refuse a changed key that this source would silently ignore."""
    owners = {
        "goal": ("four-rooms", ".txt"),
        "slip": ("four-rooms", ".txt"),
        "layout": (".npz",),
        "p": ("kolter",),
    }
    for key, kinds in owners.items():
        if kind not in kinds and getattr(settings, key) != getattr(ProblemSettings(), key):
            raise InputError(
                f"problem.{key} applies to {' and '.join(kinds)} problems only, "
                f"not to {settings.source}. Remove it."
            )


def _settle(model: Model, settings: ProblemSettings) -> Problem:
    """Fill in the discount, the target policy and ξ wherever the source leaves them open."""
    discount = next(g for g in (settings.discount, model.discount, DISCOUNT) if g is not None)
    target, data, notes = settings.target, settings.data, list(model.notes)
    shape = len(model.states), len(model.actions)
    if model.weights is None:
        kept, idle = model.reachable(), np.zeros(shape[0], dtype=bool)
    else:
        kept, idle = (
            np.ones(shape[0], dtype=bool),
            np.asarray(model.weights.reshape(shape).sum(axis=1) == 0),
        )
        if data.horizon != Data().horizon:
            notes.append("problem.data.horizon is unused, since the source brings its own ξ.")

    if target.file:
        optional = ~kept | (idle if model.log else False)
        given, remarks = read_policy(Path(target.file), model.states, model.actions, optional)
        model, notes = replace(model, policy=given), notes + remarks
    if (model.policy is not None or shape[1] == 1) and target != Target(file=target.file):
        notes.append("problem.target.epsilon and ties are unused, since the policy is given.")
    if not kept.all():
        notes.append(
            f"dropped {np.sum(~kept):,} of {shape[0]:,} states that no policy can act in from the "
            f"start (first: state {model.states[~kept][0]})."
        )
        model = model.restrict(kept)

    policy = model.policy
    if policy is None:
        values = optimal_values(model.transitions, model.reward, discount)
        policy = epsilon_greedy(values, target.epsilon, target.ties)
        if 1 - discount < 100 * TIE and shape[1] > 1:
            notes.append("this close to a discount of 1, optimal actions may tie with worse ones.")
    visits = model.visits(data.horizon) if model.weights is None else model.weights
    problem = Problem(
        model.transitions,
        policy,
        model.reward,
        (1 - data.uniform_mix) * visits + data.uniform_mix / len(visits),
        discount,
        model.states,
        model.actions,
        name=Path(settings.source).name if is_file(settings.source) else settings.source,
        layout=model.layout,
        example=model.example,
        log=model.log,
        kept=None if kept.all() else kept,
    )
    if model.log:
        origin = target.file or f"ε-greedy (ε = {target.epsilon:g}) on the log's empirical model"
        unlogged = visits @ problem.step((visits == 0).astype(np.float64))
        notes.append(
            f"the target policy is {origin}; {unlogged:.1%} of its next pairs are unlogged."
        )
    return replace(problem, notes=tuple(notes))
