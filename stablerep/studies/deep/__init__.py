"""`deep`: does `health` foresee that a network will diverge, and what prevents it?

Only training needs PyTorch and Gymnasium. The spec, the scores and the figures need neither.
"""

from dataclasses import asdict, replace
from importlib.util import find_spec
from itertools import product

from stablerep.exceptions import InputError
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.runner import Runner, Work
from stablerep.pipeline.stage import Plot, Result, Stage
from stablerep.pipeline.text import aligned, number
from stablerep.studies.deep import figures, scores
from stablerep.studies.deep.spec import (
    REMEDIES,
    TARGET_UPDATES,
    Critic,
    DeepSpec,
    HeldOut,
    Member,
    Progress,
    Regimen,
    Tuning,
)

RUN = "split task architecture behaviour target seed"
TRIAL = "remedy split setting task behaviour seed"
TEXT = "split task architecture behaviour target remedy status subset measure"
READING = "status risk value_ratio growth_rate rank dimension"
TABLES = {
    "deep": Columns(f"{RUN} impossible_at diverged_at value_ratio", RUN, TEXT),
    "deep.signals": Columns(
        f"{RUN} step {READING} seem impossible_at diverged_at", f"{RUN} step", TEXT
    ),
    "deep.remedies": Columns(f"{TRIAL} diverged_at error", TRIAL, TEXT),
    "deep.scores": Columns("subset measure value low high runs diverging", "subset measure", TEXT),
}

# The runs of each ensemble, each with the columns that identify it in a table.
Plan = list[tuple[Critic, list[tuple[Member, Row]]]]


def run(_: None, spec: DeepSpec, runner: Runner) -> Result:
    """Group the runs into ensembles, train them, and tabulate the results."""
    if missing := [name for name in ("torch", "gymnasium") if find_spec(name) is None]:
        raise InputError(
            f"deep needs {' and '.join(missing)}. Install stablerep with its extras torch and gym."
        )
    schedule = Regimen(spec.steps, spec.transitions, spec.discount)
    plan = _watched(spec, "tuning", spec.tuning) + _watched(spec, "held-out", spec.held_out)
    runs = _train(plan, replace(schedule, checks=tuple(spec.checks)), runner)
    readings = [
        row | asdict(reading.health) | {"step": step, "seem": reading.seem}
        for row in runs
        for step, reading in row["readings"].items()
    ]

    first = spec.tuning.model_copy(update={"seeds": spec.tuning.seeds[:1]})
    trials = _train(_remedied(spec, "tuning", first, spec.remedies), schedule, runner)
    best = best_settings(trials)
    chosen = {remedy: [setting] for remedy, setting in best.items()}
    trials += _train(_remedied(spec, "held-out", spec.held_out, chosen), schedule, runner)

    found = [
        *scores.warning_scores(TABLES["deep.signals"].frame(readings), spec),
        *scores.remedy_scores(TABLES["deep.remedies"].frame(trials)),
    ]
    tables = dict(zip(TABLES, (runs, readings, trials, found), strict=True))
    return Result(_summary(found), tables)


def best_settings(trials: list[Row]) -> dict[str, float]:
    """Return each remedy's setting with the least geometric mean error. A tie takes the first."""
    rows = TABLES["deep.remedies"].frame(trials).assign(log_error=scores.log_errors)
    errors = rows.groupby(["remedy", "setting"], sort=False)["log_error"].mean()
    return dict(errors.groupby("remedy", sort=False).idxmin().tolist())


def _watched(spec: DeepSpec, name: str, split: Tuning | HeldOut) -> Plan:
    members = [
        (Member(behaviour, seed, *TARGET_UPDATES[target]), {"split": name, "target": target})
        for behaviour, target, seed in product(spec.behaviours, spec.targets, split.seeds)
    ]
    return [(Critic(*key), members) for key in product(split.tasks, split.architectures)]


def _remedied(
    spec: DeepSpec, name: str, split: Tuning | HeldOut, settings: dict[str, list[float]]
) -> Plan:
    plan = []
    for key, task in product(settings, split.tasks):
        remedy = REMEDIES[key]
        members = [
            (
                replace(Member(behaviour, seed), **{remedy.knob: setting}),  # type: ignore[arg-type]
                {"remedy": key, "split": name, "setting": setting},
            )
            for setting, behaviour, seed in product(settings[key], spec.behaviours, split.seeds)
        ]
        plan.append((Critic(task, remedy.architecture, remedy.auxiliary), members))
    return plan


def _train(plan: Plan, schedule: Regimen, runner: Runner) -> list[Row]:
    """Train each ensemble whole, since its size changes the rounding, which training amplifies."""
    from stablerep.studies.deep.training import train

    works = [Work(train, (schedule, [run for run, _ in members]), [c]) for c, members in plan]
    outcomes: list[list[list[Progress]]] = runner.run(works)
    return [
        vars(critic) | vars(run) | cells | vars(outcome)
        for (critic, members), (ensemble,) in zip(plan, outcomes, strict=True)
        for (run, cells), outcome in zip(members, ensemble, strict=True)
    ]


def _summary(found: list[Row]) -> str:
    table = [["runs", "diverging", "measure", "value", "95% interval"]]
    for row in found:
        if row["subset"] in ("held-out", "every check") or row["subset"].startswith("remedy"):
            value, low, high = (number(row[key], ".4g") for key in ("value", "low", "high"))
            count = f"{row['diverging']} of {row['runs']}"
            table.append([row["subset"], count, row["measure"], value, f"{low} to {high}"])
    return aligned(table)


PLOTS = {
    "deep-warning": Plot(figures.warning, "deep"),
    "deep-remedies": Plot(figures.remedies, "deep"),
}
STAGE = Stage("deep", DeepSpec, run, TABLES, PLOTS)
