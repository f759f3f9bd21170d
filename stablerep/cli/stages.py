"""The commands that each run one experiment. They import it when run, so that help is instant."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from stablerep.cli import options as o

if TYPE_CHECKING:
    from stablerep.pipeline.stage import Stage

DMax = Annotated[int | None, Option("--d-max", metavar="N", help="The largest d (default 40).")]
Seeds = Annotated[int | None, Option("--seeds", metavar="N", help="The number of seeds to run.")]
Sources = Annotated[
    list[str] | None,
    Option(
        "--problem",
        metavar="SOURCE",
        help="A family such as maze or FILE.py:FUNCTION, or any other problem. Repeatable.",
    ),
]
Learners = Annotated[
    list[str] | None,
    Option(
        "--learner", metavar="NAME", help="A built-in learner, or FILE.py:FUNCTION. Repeatable."
    ),
]
Instances = Annotated[
    int | None, Option("--instances", metavar="N", help="How many to draw from each family.")
]
Baseline = Annotated[
    str | None,
    Option("--baseline", metavar="NAME", help="Count each entrant's wins over this one."),
]
Add = Annotated[
    bool, Option("--add", help="Keep the other entrants of the survey in --out, and use its spec.")
]


def exact(
    spec: o.Spec = None,
    problem: o.Source = None,
    ignore: o.Ignore = None,
    method: o.Methods = None,
    d_max: DMax = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Compute features from the true model, and measure stability and error (Figures 1 and 2)."""
    from stablerep.paper.exact import STAGE

    flags = _by_key(problem, ignore, method, d_max=d_max)
    run(STAGE, spec, flags, assignments, out, jobs, scheduler, force, quiet)


def samples(
    spec: o.Spec = None,
    problem: o.Source = None,
    ignore: o.Ignore = None,
    method: o.Methods = None,
    d_max: DMax = None,
    seeds: Seeds = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Compute features from sampled transitions, and measure their error (Figure 3)."""
    from stablerep.paper.samples import STAGE

    flags = _by_key(problem, ignore, method, d_max=d_max, seeds=seeds)
    run(STAGE, spec, flags, assignments, out, jobs, scheduler, force, quiet)


def sgd(
    spec: o.Spec = None,
    problem: o.Source = None,
    ignore: o.Ignore = None,
    method: o.Methods = None,
    seeds: Seeds = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Learn features by gradient descent (Figure 4)."""
    from stablerep.paper.sgd import STAGE

    flags = _by_key(problem, ignore, method, seeds=seeds)
    run(STAGE, spec, flags, assignments, out, jobs, scheduler, force, quiet)


def td(
    spec: o.Spec = None,
    problem: o.Source = None,
    ignore: o.Ignore = None,
    method: o.Methods = None,
    d_max: DMax = None,
    algorithm: o.Algorithm = None,
    trace: o.Trace = None,
    step_ratio: o.StepRatio = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Run TD or another algorithm on each method's features, to test the verdicts."""
    from stablerep.paper.td import STAGE

    flags = _by_key(problem, ignore, method, d_max=d_max)
    flags |= {"algorithm": algorithm, "trace": trace, "step_ratio": step_ratio}
    run(STAGE, spec, flags, assignments, out, jobs, scheduler, force, quiet)


def survey(
    spec: o.Spec = None,
    problem: Sources = None,
    ignore: o.Ignore = None,
    method: o.Methods = None,
    learner: Learners = None,
    instances: Instances = None,
    seeds: Seeds = None,
    baseline: Baseline = None,
    add: Add = False,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Compare methods and learners, your own included, over many problems."""
    from stablerep.benchmark.spec import SurveySpec
    from stablerep.benchmark.survey import STAGE, Survey, conduct
    from stablerep.pipeline.runner import Runner
    from stablerep.pipeline.specfile import SHIPPED, read_spec

    # `--problem` replaces the spec's problems, before `--set` changes them.
    named = ["problems=", f"problems={json.dumps(dict.fromkeys(problem))}"] if problem else []
    flags: dict[str, Any] = {"problem.instances": instances, "problem.seeds": seeds}
    flags |= {"problem.ignore": ignore, "methods": method, "learners": learner}
    if method or learner:  # either one replaces both of the spec's lists
        named += ["methods=[]", "learners=[]"]
    source: Any = spec or SHIPPED / "survey.yaml"
    if add and not spec:  # on the folder's own problems and data
        source = Survey.load(out).spec.model_dump(exclude={"folder"})
    flags |= {"baseline": baseline}
    settings = read_spec(SurveySpec, source, named + (assignments or []), flags)
    folder = out / (settings.folder or "")
    runner = Runner(out / ".cache", jobs, scheduler, force, False, not quiet, o.teller(quiet))
    with STAGE.claim(folder, settings) as earlier, runner.forgetting_own_code():
        result = conduct(settings, runner, Survey.load(folder) if add else None)
        paths = result.write(out, folder, earlier, runner.tell)
    typer.echo(result)
    o.echo_written(paths)


def control(
    spec: o.Spec = None,
    problem: o.Source = None,
    ignore: o.Ignore = None,
    method: o.Methods = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Run policy iteration on each method's features, and judge them for Q-learning."""
    from stablerep.studies.control import STAGE

    flags = _by_key(problem, ignore, method)
    run(STAGE, spec, flags, assignments, out, jobs, scheduler, force, quiet)


def guard(
    spec: o.Spec = None,
    assignments: o.Assignments = None,
    out: o.Out = o.OUTPUTS,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    force: o.Force = False,
    quiet: o.Quiet = False,
) -> None:
    """Rerun the study of `Guard` and its advice, on deep RL agents. Needs PyTorch."""
    from stablerep.studies.guard import STAGE

    run(STAGE, spec, {}, assignments, out, jobs, scheduler, force, quiet)


def _by_key(problem: o.Source, ignore: o.Ignore, method: o.Methods, **more: Any) -> dict[str, Any]:
    """Return the values of flags by their keys in a spec."""
    return {"problem.source": problem, "problem.ignore": ignore, "methods": method, **more}


def run(
    stage: "Stage",
    spec: Path | None,
    flags: Mapping[str, Any],
    assignments: list[str] | None,
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    quiet: bool,
) -> None:
    """Run a stage, and print its summary. `flags` go by spec key, and are None if not given."""
    from stablerep.pipeline.runner import Runner
    from stablerep.pipeline.specfile import read_spec

    settings = read_spec(stage.spec, spec, assignments or [], flags)
    named = bool(flags.get("methods"))
    runner = Runner(out / ".cache", jobs, scheduler, force, named, not quiet, o.teller(quiet))
    summary, paths = stage.run(settings, out, runner)
    typer.echo(summary)
    o.echo_written(paths)
