"""The commands for a user's own features or policy: check, value, features and repair."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from stablerep.cli import options as o
from stablerep.exceptions import InputError

SEARCHES = ("critical_discount", "remedies", "value")
EXIT_CODES = {"stable": 0, "unstable": 3, "undecided": 4}


def check(
    features: Annotated[
        Path | None,
        Argument(
            metavar="[FEATURES]",
            help="With --problem: an (n, d) .npy, .csv, or .npz with phi. Without: an .npz or a "
            "folder of .npy files with phi and next_phi.",
        ),
    ] = None,
    problem: o.Source = None,
    discount: o.Discount = None,
    assignments: o.Assignments = None,
    ignore: o.Ignore = None,
    algorithm: o.Algorithm = None,
    trace: o.Trace = None,
    step_ratio: o.StepRatio = None,
    batch_size: Annotated[
        int | None,
        Option(metavar="B", help="Give the largest safe step and an advised one, for this batch."),
    ] = None,
    step_size: Annotated[
        float | None,
        Option(metavar="η", help="With --batch-size: judge this step. It sets the exit code."),
    ] = None,
    rank_tol: o.RankTol = None,
    bootstrap: Annotated[
        int, Option(metavar="N", min=0, help="From data: also judge N resamples of the episodes.")
    ] = 0,
    seed: o.Seed = 0,
    quick: Annotated[
        bool,
        Option("--quick", help="Leave out the critical discount, the remedies and a log's value."),
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the spectrum to a .png, .pdf or .svg.")
    ] = None,
    quiet: o.Quiet = False,
) -> None:
    """Will TD diverge on these features? Exit code 0 is stable, 3 unstable, 4 undecided."""
    from stablerep.cli import inputs, wording
    from stablerep.stability.analysis.diagnosis import diagnose
    from stablerep.stability.projection.project import project
    from stablerep.stability.runs.run import Minibatch

    tell = o.teller(quiet)
    chosen, assignments = inputs.algorithm_from_flags(
        "td" if algorithm is None else algorithm, assignments, trace=trace, step_ratio=step_ratio
    )
    minibatch = Minibatch.of(batch_size, step_size)
    if plot:
        inputs.require_output(plot, (".png", ".pdf", ".svg"))
    settings, model = inputs.given(problem, assignments, discount, ignore, tell)
    with inputs.opened(features, settings, model, tell) as (source, remarks):
        system = project(source, rank_tol)
        if not (minibatch or as_json):
            minibatch = Minibatch.unasked(system, chosen)
        result = diagnose(system, chosen, minibatch, bootstrap, seed, remarks=remarks, quiet=quiet)
    notes = [o.with_flags(note) for note in result.notes]
    notes += [f"--quick leaves out {', '.join(SEARCHES)}."] * (quick and as_json)
    for note in notes:
        tell(note)
    if as_json:
        typer.echo(json.dumps(result.to_dict(SEARCHES * quick) | {"notes": notes}))
    else:
        for line in wording.explain(result, chosen, model, quick, step_size is None):
            typer.echo(line)
    if plot and not len(result.eigenvalues):
        tell(f"did not draw {plot}: the spectrum of so many columns is not computed.")
    elif plot:
        from stablerep.cli.spectrum import save_spectrum

        save_spectrum(result, plot)
        tell(f"drew the spectrum to {plot}.")
    verdict: str = result.finding.verdict
    if step_size is not None and verdict == "stable":
        verdict = result.run.verdict if result.run else "undecided"
    raise typer.Exit(EXIT_CODES[verdict])


def value(
    problem: o.Source = None,
    discount: o.Discount = None,
    assignments: o.Assignments = None,
    ignore: o.Ignore = None,
    seed: o.Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    quiet: o.Quiet = False,
) -> None:
    """What is the target policy worth? From a log, the answer has a 95% interval."""
    from stablerep.cli import inputs, wording
    from stablerep.problems.value import value as policy_value
    from stablerep.stability.analysis.diagnosis import plain

    notes: list[str] = []
    if not (model := inputs.given(problem, assignments, discount, ignore, notes.append)[1]):
        raise InputError("value needs a log or a model. Name it with --problem.")
    found, tell = policy_value(model, seed=seed, quiet=quiet), o.teller(quiet)
    for note in notes:
        tell(note)
    if as_json:
        typer.echo(json.dumps(plain(found) | {"discount": model.discount}))
    else:
        typer.echo("\n".join([*wording.worth(found), f"γ:      {model.discount}"]))


def features(
    file: Annotated[Path, Argument(metavar="FILE", help="The .npz to write.")],
    method: Annotated[
        str,
        Option(metavar="NAME", help="A method, a learner, or FILE.py:FUNCTION."),
    ],
    d: Annotated[int, Option("-d", metavar="N", min=1, help="How many features.")],
    problem: o.Source = None,
    discount: o.Discount = None,
    assignments: o.Assignments = None,
    ignore: o.Ignore = None,
    learned: Annotated[
        bool, Option("--learned", help="For schur and krylov: train the paper's recipe.")
    ] = False,
    seed: o.Seed = 0,
    quiet: o.Quiet = False,
) -> None:
    """Export a basis as `phi` in an NPZ, with each row's state and action."""
    o.use_one_blas_thread()
    from stablerep import api
    from stablerep.cli import inputs, wording
    from stablerep.pipeline.spec import FeaturesSpec

    tell = o.teller(quiet)
    spec = inputs.spec_from_flags(FeaturesSpec, problem, assignments, discount, ignore)
    inputs.require_output(file, (".npz",), Path(spec.problem.source))
    model = inputs.build_telling(spec.problem, tell, d)
    training = learned, spec.steps, spec.transitions
    phi, note = api.noted_features(model, method, d, spec.solver, seed, *training)
    if note:
        tell(note)
    inputs.save_features(file, model, phi)
    result = api.check(phi, problem=model)
    typer.echo(f"{method} on {model.name}: {wording.headline(result, model)}")
    if result.verdict == "undecided":
        typer.echo(f"Because: {result.finding.evidence}")
    o.echo_written([file])


def repair(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="FEATURES FILE", help="The features, as for check, and the .npz to write."
        ),
    ],
    problem: o.Source = None,
    discount: o.Discount = None,
    assignments: o.Assignments = None,
    ignore: o.Ignore = None,
    rank_tol: o.RankTol = None,
    reduce: Annotated[
        bool, Option("--reduce", help="If whitening is not enough, drop the unstable directions.")
    ] = False,
    reweight: Annotated[
        bool,
        Option("--reweight", help="Keep the features, and add a replay priority for each pair."),
    ] = False,
    quiet: o.Quiet = False,
) -> None:
    """Make features stable: whiten, extend, reduce or reweight. Exit code 3 if nothing will do."""
    from stablerep.cli import inputs, wording
    from stablerep.pipeline.store import as_npz, save
    from stablerep.stability.algorithms.td import TD
    from stablerep.stability.analysis.diagnosis import diagnose
    from stablerep.stability.analysis.repair import (
        Action,
        repair_model,
        reweighted,
        stabilising_transform,
    )
    from stablerep.stability.projection.project import narrow, project, reproject

    tell = o.teller(quiet)
    settings, model = inputs.given(problem, assignments, discount, ignore, tell)
    if len(paths) != 2 and not (len(paths) == 1 and model and model.example):
        raise InputError("repair takes two paths: the features, and the .npz file to write.")
    if reweight and (reduce or not model):
        raise InputError("--reweight needs a model or a tabular log in --problem, and no --reduce.")
    *sources, file = paths
    inputs.require_output(file, (".npz",), *sources, Path(problem or ""))
    with inputs.opened(sources[0] if sources else None, settings, model, tell) as (source, remarks):
        before = narrow(project(source, rank_tol))
        for note in diagnose(before, TD(), remarks=remarks).notes:
            tell(note)
    action: Action
    if reweight:
        action, after = "reweighted", reweighted(before)
    elif model and not reduce:
        action, after = repair_model(before)
    else:
        transform = stabilising_transform(before, reduce)
        action, after = transform.action, before
        if transform.note:
            typer.echo(transform.note[0].upper() + transform.note[1:])
        if model and action != "unchanged":
            after = reproject(before, before.modelled.features @ transform.matrix)
    if model:
        inputs.save_features(file, model, after.modelled.features, after.modelled.behaviour.pairs)
        typer.echo(wording.repaired(action, before, after))
    else:
        save({file: as_npz({"transform": transform.matrix})})
        typer.echo(wording.transformed(before, transform))
    o.echo_written([file])
