"""An entrant is a method, which is given a model, or a learner, which is given a log."""

import inspect
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from stablerep.benchmark.spec import Given, SurveySpec
from stablerep.exceptions import InputError, suggest, whole
from stablerep.linalg.arrays import Matrix
from stablerep.linalg.seeds import generator
from stablerep.methods import METHODS, bases, is_random
from stablerep.methods.learned.learners import built_in_learner, learned_basis
from stablerep.methods.learned.recipes import Recipe
from stablerep.methods.learned.training import Budget
from stablerep.problems.problem import Problem
from stablerep.problems.sampling import estimated
from stablerep.settings import validate
from stablerep.usercode import Function, OwnFunction, describe

CONTROLS = "random", "values", "neighbours"  # these know nothing, or solve a model for one reward


@dataclass(frozen=True)
class Entrant:
    name: str
    kind: str  # "method" or "learner"
    use: str | Recipe | OwnFunction  # a built-in method's name, a recipe, or a function
    params: Mapping[str, Any]
    solver: str = "auto"
    steps: int = Budget.steps  # of a recipe, unless `params` has them

    @classmethod
    def of(
        cls, name: str, kind: str, use: str | OwnFunction, params: Mapping[str, Any], **more: Any
    ) -> "Entrant":
        """Give the parameters to a built-in name or a function. Refuse any that it lacks."""
        found = built_in_learner(use) if kind == "learner" and isinstance(use, str) else use
        if isinstance(found, OwnFunction):
            _require_fit(name, kind, found.function(), params)
            return cls(name, kind, replace(found, params=params), params, **more)
        valid = [] if isinstance(found, str) else [*Recipe.model_fields, "steps", "batch"]
        _require_known(name, params, valid)
        if isinstance(found, Recipe):
            for key in params.keys() & {"steps", "batch"}:
                whole(f"{name}: params.{key}", params[key], 1 + (key == "batch"))
            keys = {key: params.get(key, value) for key, value in found}
            found = validate(Recipe, keys, f"{name}: params.")
        return cls(name, kind, found, params, **more)

    @property
    def own(self) -> bool:
        """Whether it runs the user's code."""
        return isinstance(self.use, OwnFunction) and self.use.own

    @property
    def takes_steps(self) -> bool:
        if isinstance(self.use, OwnFunction) and self.kind == "learner":
            return "steps" in inspect.signature(self.use.function()).parameters
        return isinstance(self.use, Recipe)

    @cached_property
    def random(self) -> bool:
        """Whether its features depend on the seed, even with the true model."""
        return isinstance(self.use, Recipe) or is_random(self.use)

    @property
    def columns(self) -> dict[str, str]:
        """Its columns in a table. `params` also has a recipe's steps, and a partial's keywords."""
        fixed = getattr(getattr(self.use, "given", None), "keywords", {})
        every = {
            **({"steps": self.steps} if isinstance(self.use, Recipe) else fixed),
            **self.params,
        }
        params = json.dumps(every, sort_keys=True, default=describe, ensure_ascii=False)
        return {"kind": self.kind, "method": self.name, "params": params}

    def features(
        self, known: Problem, sizes: Iterable[int], seed: int
    ) -> dict[int, tuple[Matrix, str]]:
        """Return the features for each d, with a note. A learner's are whitened on its log."""
        if self.kind == "learner":
            return {d: (self.trained(known, d, seed), "") for d in sizes}
        assert not isinstance(self.use, Recipe)
        found = bases(known, self.use, sizes, self.solver, seed, audit=False)
        return {d: (b.features[:, : b.width(d)], b.remarks(d)) for b, own in found for d in own}

    def trained(self, known: Problem, d: int, seed: int, drawn: bool = True) -> Matrix:
        """Return a learner's last features, orthonormal on the log if that was `drawn` for it."""
        assert not isinstance(self.use, str)
        own = {k: v for k, v in self.params.items() if k in ("steps", "batch")}
        budget = Budget(d, steps=self.steps, records=1 if drawn else Budget.records)
        budget = replace(budget, **own) if isinstance(self.use, Recipe) else budget
        return learned_basis(known, self.name, self.use, budget, seed, on_log=drawn)


def entrants(spec: SurveySpec) -> list[Entrant]:
    """Load a spec's entrants, one for each point of a grid. This runs the user's files."""
    listed = [(kind, own, own.points()) for kind, own in spec.listings()]
    find = cache(lambda name: OwnFunction.find(name, Path(spec.method_folder or "")))
    found: dict[str, Entrant] = {}
    for kind, listing, points in listed:
        use: str | OwnFunction = listing.use
        if (function := Given.behind(listing.use)) is not None:
            if not callable(function):
                raise InputError(f"{kind}s: {listing.use} is no name, function or mapping.")
            use = OwnFunction.find(function)
        elif ":" in listing.use:
            use = find(listing.use)
        for name, params in points:
            if (title := shown(kind, name)) in found:
                raise InputError(f"two entrants are named {title}. Give one another `name`.")
            more = {"solver": spec.solver, "steps": spec.learning.steps}
            found[title] = Entrant.of(name, kind, use, params, **more)
    return [*found.values()]


def is_learner(use: str | OwnFunction) -> bool:
    """Tell whether a name is only a learner's, or a function yields or takes `data` first."""
    if isinstance(use, str):
        return use not in METHODS
    first = [*inspect.signature(use.function()).parameters][:1]
    return inspect.isgeneratorfunction(use.function()) or first == ["data"]


def shown(kind: str, name: str) -> str:
    """Name an entrant so that a learner differs from the exact method of the same name."""
    return f"{name} (learned)" if kind == "learner" and name in METHODS else name


def given(problem: Problem, transitions: int | None, seed: int, number: int) -> tuple[Problem, int]:
    """Return the problem as an entrant knows it, and its seed. All entrants get the same."""
    rng = generator(seed, "survey", number, transitions or 0)
    own_seed = int(rng.integers(2**32))
    return estimated(problem, transitions, rng) if transitions else problem, own_seed


def _require_fit(name: str, kind: str, function: Function, params: Mapping[str, Any]) -> None:
    """Refuse a function that cannot be called with two arguments and these parameters."""
    every = [*inspect.signature(function).parameters.values()]
    if (
        len(every) < 2
        and not any(own.kind is own.VAR_POSITIONAL for own in every)
        and kind == "learner"
    ):
        raise InputError(f"{name} must take (data, d). If it is a loss, decorate it with @network.")
    others = every[2:]
    named = {p.name: p for p in others if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    named.pop("rng", None)
    free = any(own.kind is own.VAR_KEYWORD for own in others)
    _require_known(name, params, params.keys() - {"rng"} if free else named)
    for key in (key for key, own in named.items() if own.default is own.empty):
        if key not in params:
            raise InputError(f"{name}: params.{key} is missing, and the {kind} has no default.")


def _require_known(name: str, params: Iterable[str], valid: Iterable[str]) -> None:
    for key in (key for key in params if key not in valid):
        hint = suggest(key, valid) if valid else "It takes none."
        raise InputError(f"{name}: unknown parameter '{key}'. {hint}")
