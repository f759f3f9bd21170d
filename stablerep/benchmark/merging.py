"""Join the runs of two surveys, in which one name must stand for one problem or one entrant."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas import DataFrame

from stablerep.benchmark.entrants import shown
from stablerep.benchmark.runs import INSTANCES, RUNS
from stablerep.benchmark.spec import KINDS, SurveySpec
from stablerep.benchmark.summary import titles
from stablerep.exceptions import InputError
from stablerep.pipeline.spec import settings_of

AGREE = 1e-6  # the share within which two machines' numbers for one thing agree
COUNTS = "instances", "seeds"  # keys of a problem's entry that do not change it


class Part(NamedTuple):
    spec: SurveySpec
    runs: DataFrame  # before any work, it needs only a row for each entrant
    instances: DataFrame


def require_compatible(old: Part, new: Part) -> None:
    """Refuse two problems or two entrants of one name, and a measure that the earlier runs lack."""
    both = old.instances.merge(new.instances, on=INSTANCES.keys.split(), suffixes=("", "_new"))
    for name in (name for name in new.spec.problems if name in old.spec.problems):
        before, after = (dict(settings_of(own.spec.problems[name])) for own in (old, new))
        moves = ((key, str(before.get(key)), str(after.get(key))) for key in before | after)
        found = [f"{k} was {a} and is {b}" for k, a, b in moves if a != b and k not in COUNTS]
        if len(own := both[both["problem"] == name]):  # release 0.4.0 saved only the settings
            numbers = INSTANCES.names.split()[2:]
            moved = [n for n in numbers if not np.allclose(own[n], own[f"{n}_new"], AGREE, 0)]
            found = (found or [f"they differ in {', '.join(moved)}"]) if moved else []
        if found:
            raise InputError(f"two problems are named {name}: {'; '.join(found)}. Rename one.")
    first, second = _identities(old), _identities(new)
    for name in sorted(first.keys() & second.keys()):
        if found := [
            f"{a} and {b}" for a, b in zip(first[name], second[name], strict=False) if a != b
        ]:
            raise InputError(f"two entrants are named {name}: {found[0]}. Give one another `name`.")
    if old.instances.empty and new.spec.measure not in ("relative_td_error", "policy_error"):
        raise InputError(
            f"a survey of release 0.4.0 has no {new.spec.measure}. Run it again, or give the new "
            "one `measure: relative_td_error`."
        )


def _identities(part: Part) -> dict[str, list[str]]:
    """Return each entrant's kind and function, wherever that is kept, and its parameters."""
    params = dict(zip(titles(part.runs), part.runs["params"], strict=True))
    return {
        title: [kind, own.use.strip("<>").rpartition(":")[2], *filter(pd.notna, [params[title]])]
        for kind, own in part.spec.listings()
        for name, _ in own.points()
        if (title := shown(kind, name)) in params
    }


def joined(old: Part, new: Part, changed: Callable[[str], None]) -> Part:
    """Return all the runs of both. The later spec says how they are summed up.

    If a run that both have differs, its entrant has changed. `changed` is then called with its
    name and, unless that raises, the entrant keeps none of its earlier runs.
    """
    require_compatible(old, new)
    shared = old.runs.merge(new.runs, on=RUNS.keys.split(), suffixes=("", "_new"))
    errors = shared["relative_td_error"], shared["relative_td_error_new"]
    others = titles(shared[~np.isclose(*errors, AGREE, AGREE, equal_nan=True)]).unique()
    for name in others:
        changed(name)
    spec, runs = _both(old.spec, new.spec), [old.runs[~titles(old.runs).isin(others)], new.runs]
    found = []
    for columns, tables in ((RUNS, runs), (INSTANCES, [old.instances, new.instances])):
        rows = pd.concat(tables).drop_duplicates(columns.keys.split(), keep="last")
        rows = rows.sort_values("problem", key=lambda own: own.map([*spec.problems].index))
        found.append(columns.sorted(columns.frame(rows)))
    return Part(spec, *found)


def _both(old: SurveySpec, new: SurveySpec) -> SurveySpec:
    """Return a spec that lists all that either does."""
    keys: dict[str, Any] = {key: max(getattr(old, key), getattr(new, key)) for key in COUNTS}
    keys |= {"labels": old.labels | new.labels, "baseline": new.baseline or old.baseline}
    keys["problems"] = problems = old.problems | new.problems
    for name, key in ((name, key) for name in old.problems for key in COUNTS):
        most = getattr(old.problems[name], key) or getattr(old, key)
        if most > (getattr(problems[name], key) or keys[key]):
            problems[name] = problems[name].model_copy(update={key: most})
    for key in ("d", "transitions"):
        keys[key] = [*dict.fromkeys(getattr(old, key) + getattr(new, key))]
    for key in (f"{kind}s" for kind in KINDS):
        fresh, keys[key] = {name for own in getattr(new, key) for name, _ in own.points()}, []
        for own in getattr(old, key):
            kept = [(name, params) for name, params in own.points() if name not in fresh]
            keys[key] += [own] if len(kept) == len(own.points()) else [own.at(p) for _, p in kept]
        keys[key] += getattr(new, key)
    return new.model_copy(update=keys)
