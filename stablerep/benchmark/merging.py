"""Join the runs of several surveys, which must have had the same problems."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from pandas import DataFrame

from stablerep.benchmark.runs import INSTANCES, RUNS
from stablerep.benchmark.spec import KINDS, Listing, SurveySpec
from stablerep.benchmark.summary import titles
from stablerep.exceptions import InputError
from stablerep.pipeline.spec import settings_of

SAME = 1e-6  # the share within which two machines' numbers for one thing agree
COUNTS = "instances", "seeds"  # keys of a problem's entry that do not change it


class Part(Protocol):
    @property
    def spec(self) -> SurveySpec: ...
    @property
    def runs(self) -> DataFrame: ...
    @property
    def instances(self) -> DataFrame: ...


def require_compatible(old: Part, spec: SurveySpec, instances: DataFrame) -> None:
    """Refuse a problem that is another under the same name, and a measure that runs lack."""
    both = old.instances.merge(instances, on=INSTANCES.keys.split(), suffixes=("", "_new"))
    for name in (name for name in spec.problems if name in old.spec.problems):
        before, after = (dict(settings_of(own.problems[name])) for own in (old.spec, spec))
        moves = ((key, str(before.get(key)), str(after.get(key))) for key in before | after)
        found = [f"{k} was {a} and is {b}" for k, a, b in moves if a != b and k not in COUNTS]
        if len(own := both[both["problem"] == name]):  # release 0.4.0 saved only the settings
            numbers = INSTANCES.names.split()[2:]
            moved = [n for n in numbers if not np.allclose(own[n], own[f"{n}_new"], SAME, 0)]
            found = (found or [f"they differ in {', '.join(moved)}"]) if moved else []
        if found:
            raise InputError(f"two problems are named {name}: {'; '.join(found)}. Rename one.")
    if old.instances.empty and spec.measure not in ("relative_td_error", "policy_error"):
        raise InputError(
            f"a survey of release 0.4.0 has no {spec.measure}. Run it again, or give the new one "
            "`measure: relative_td_error`."
        )


def joined(old: Part, new: Part, replacing: bool) -> tuple[SurveySpec, DataFrame, DataFrame]:
    """Return the spec, runs and instances of both. The later one says how they are summed up.

    With `replacing`, its entrants' earlier runs on its problems go. Otherwise a run that both
    have, such as a baseline's, must agree.
    """
    require_compatible(old, new.spec, new.instances)
    earlier = old.runs
    if replacing:
        again = titles(earlier).isin({*titles(new.runs)})
        earlier = earlier[~(again & earlier["problem"].isin(new.spec.problems))]
    runs = pd.concat([earlier, new.runs], ignore_index=True)
    counts = runs.groupby(titles(runs))[["kind", "params"]].nunique().max(axis=1)
    shared = earlier.merge(new.runs, on=RUNS.keys.split(), suffixes=("", "_new"))
    errors = shared["relative_td_error"], shared["relative_td_error_new"]
    differs = ~np.isclose(*errors, rtol=SAME, atol=SAME, equal_nan=True)
    for name in (*counts.index[counts > 1], *titles(shared[differs])):
        raise InputError(
            f"two entrants are named {name}, and they differ. Give one another `name`."
        )
    instances = pd.concat([old.instances, new.instances]).drop_duplicates(INSTANCES.keys.split())
    runs = runs.drop_duplicates(RUNS.keys.split(), keep="last")
    spec = _both(old.spec, new.spec)
    runs = runs.sort_values("problem", key=lambda own: own.map([*spec.problems].index))
    return spec, RUNS.sorted(RUNS.frame(runs)), INSTANCES.sorted(INSTANCES.frame(instances))


def _both(old: SurveySpec, new: SurveySpec) -> SurveySpec:
    def names(listing: Listing) -> set[str]:
        return {name for name, _ in listing.points()}

    keys: dict[str, Any] = {
        key: getattr(old, key) | getattr(new, key) for key in ("problems", "labels")
    }
    for key in ("d", "transitions"):
        keys[key] = [*dict.fromkeys(getattr(old, key) + getattr(new, key))]
    for key in (f"{kind}s" for kind in KINDS):
        fresh = set().union(*map(names, getattr(new, key)))
        keys[key] = [own for own in getattr(old, key) if names(own) - fresh] + getattr(new, key)
    return new.model_copy(update=keys | {"baseline": new.baseline or old.baseline})
