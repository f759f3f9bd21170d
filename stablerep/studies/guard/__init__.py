"""`guard`: is the guard silent on runs that succeed, and does its advice rescue those that fail?

Only training needs the deep learning libraries.
"""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Annotated, Any

from pandas import DataFrame, Series
from pydantic import AfterValidator, Field

from stablerep.exceptions import InputError, suggest
from stablerep.guard.advice import RunSettings
from stablerep.pipeline.columns import Columns, Row, where
from stablerep.pipeline.intervals import median_interval, share_interval
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.spec import Name, StageSpec
from stablerep.pipeline.specfile import shipped_default
from stablerep.pipeline.stage import Result, Stage
from stablerep.pipeline.text import aligned, number
from stablerep.settings import Real, Whole
from stablerep.studies.guard.setups import RETURNS, SETUPS, SOUND, UNSOUND, Setup

RUN, TEXT = "setup remedy seed", "setup remedy settings mode status subset measure"
OUTCOME = "settings mode steps final_return progress excess diverging_at"
TABLES = {
    "guard": Columns(f"{RUN} {OUTCOME}", RUN, TEXT),
    "guard.checks": Columns(f"{RUN} step status excess low high q_min q_max", f"{RUN} step", TEXT),
    "guard.scores": Columns("subset measure value low high runs", "subset measure", TEXT),
}


def _setup(given: str) -> str:
    if (name := given.lower()) not in SETUPS:
        raise ValueError(f"There is no setup '{name}'. {suggest(name, SETUPS)}")
    return name


class GuardSpec(StageSpec):
    folder: Name | None = "guard"
    # The number of seeds for each setup. They start at 1: seed 0 was used to choose the setups.
    runs: Annotated[
        dict[Annotated[str, AfterValidator(_setup)], Annotated[Whole, Field(ge=0, le=100)]],
        Field(min_length=1),
    ] = shipped_default("guard", "runs")
    length: Annotated[Real, Field(ge=0.1, le=100)] = 1.0  # multiplies the steps of every run


def run(_: None, spec: GuardSpec, runner: Runner) -> Result:
    if missing := [name for name in ("sb3_contrib", "d3rlpy") if find_spec(name) is None]:
        raise InputError(f"guard needs {' and '.join(missing)}, which pip can install.")
    plan = {
        (name, "none", seed): replace(SETUPS[name], steps=round(spec.length * SETUPS[name].steps))
        for name, count in spec.runs.items()
        for seed in range(1, count + 1)
    }
    done = _train(plan, runner)
    remedied = {
        (name, remedy, seed): changed
        for (name, _, seed), setup in plan.items()
        if name in UNSOUND and _progress(setup, done[name, "none", seed]) < 1
        for remedy, changed in _advised(setup, done[name, "none", seed].settings)
    }
    plan, done = plan | remedied, done | _train(remedied, runner)

    runs, checks = [], []
    for key, found in done.items():
        names = dict(zip(RUN.split(), key, strict=True))
        runs.append(names | _outcome(plan[key], found, key[0] in SOUND))
        checks += [names | {"step": step} | vars(seen) for step, seen in found.checks]
    scores = summarise(TABLES["guard"].frame(runs))
    shown = [[r["subset"], r["runs"], r["measure"], number(r["value"])] for r in scores]
    summary = aligned([["subset", "runs", "measure", "value"], *shown])
    return Result(summary, dict(zip(TABLES, (runs, checks, scores), strict=True)))


def _advised(setup: Setup, found: RunSettings) -> Iterator[tuple[str, Setup]]:
    """Yield a remedy's name and its setup, for each line of advice that the guard gave a run."""
    if knob := found.slower_target:
        yield "slower-target", setup.but(**{knob.name: knob.value})
    yield "layer-norm", replace(setup, layer_norm=True)
    if knob := found.lower_rate:
        yield "lower-rate", setup.but(**{knob.name: knob.value})


def _train(plan: dict[tuple[str, str, int], Setup], runner: Runner) -> dict[Any, Any]:
    from stablerep.studies.guard.training import train

    works = [Work(train, (setup,), [seed]) for (_, _, seed), setup in plan.items()]
    return {key: found for key, (found,) in zip(plan, runner.run(works), strict=True)}


def _progress(setup: Setup, found: Any) -> float:
    """Return 0 for the return of a random policy, and 1 or more for success."""
    random, goal = RETURNS[setup.task]
    return float(found.final_return - random) / (goal - random)


def _outcome(setup: Setup, found: Any, sound: bool) -> Row:
    return {
        "settings": "sound" if sound else "unsound",
        "mode": "offline" if setup.log else "online",
        "steps": setup.steps,
        "final_return": found.final_return,
        "progress": _progress(setup, found),
        "excess": max((seen.excess for _, seen in found.checks), default=None),
        "diverging_at": next((k for k, seen in found.checks if seen.status == "diverging"), None),
    }


def summarise(runs: DataFrame) -> list[Row]:
    """Return each share and median, with its 95% interval over runs.

    Returns alone decide which runs are healthy and which have failed.
    """
    runs = runs.assign(succeeded=runs.progress >= 1)
    plain, scores = where(runs, remedy="none"), []
    subsets = {
        "healthy": where(plain, settings="sound", succeeded=True),
        "failed": where(plain, settings="unsound", succeeded=False),
        "sound, fell short": where(plain, settings="sound", succeeded=False),
        "unsound, succeeded": where(plain, settings="unsound", succeeded=True),
    }
    for name, rows in subsets.items():
        first = (rows.diverging_at / rows.steps).dropna()
        scores += _share(name, "diverging", rows.diverging_at.notna())
        scores += _median(name, "first diverging, in the run", first)

    # Remedies are compared on the failed runs that were advised all of them.
    tried = runs[runs.remedy != "none"]
    common = tried[
        tried.groupby(["setup", "seed"]).remedy.transform("size") == tried.remedy.nunique()
    ]
    for (remedy, mode), rows in common.groupby(["remedy", "mode"], sort=False):
        scores += _share(f"{remedy}, {mode}", "succeeded", rows.succeeded)
        scores += _median(f"{remedy}, {mode}", "progress", rows.progress)
        scores += _share(f"{remedy}, {mode}", "diverging", rows.diverging_at.notna())
    return scores


def _share(subset: str, measure: str, hits: Series) -> list[Row]:
    low, high = share_interval(int(hits.sum()), len(hits))
    return _row(subset, measure, hits.mean(), low, high, len(hits))


def _median(subset: str, measure: str, values: Series) -> list[Row]:
    return _row(subset, measure, values.median(), *median_interval(values.to_numpy()), len(values))


def _row(subset: str, measure: str, value: float, low: float, high: float, runs: int) -> list[Row]:
    row = {"subset": subset, "measure": measure, "value": value, "low": low, "high": high}
    return [row | {"runs": runs}] if runs else []


STAGE = Stage("guard", GuardSpec, run, TABLES)
