"""What every computing stage shares: sweeps, methods that cannot run, and the saved record."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from stablerep.exceptions import InputError, NoConvergenceError, NotDefinedError
from stablerep.linalg.geometry import norm
from stablerep.pipeline.runner import Runner
from stablerep.pipeline.spec import StageSpec
from stablerep.pipeline.specfile import expand
from stablerep.pipeline.store import FORMAT_VERSION, Result, Writer, as_json, environment, save
from stablerep.problems.problem import Problem
from stablerep.readers.load import build
from stablerep.representations import decompose
from stablerep.representations.basis import Basis

S = TypeVar("S", bound=StageSpec)
R = TypeVar("R")


@dataclass(frozen=True)
class Failure:
    """Why a method has no result."""

    reason: str
    defined: bool  # False if the method does not exist here; True if its solver gave up


@dataclass(frozen=True)
class Context:
    runner: Runner
    strict: bool = False  # the methods were named by --method, so none may be skipped

    def tell(self, note: str) -> None:
        self.runner.tell(note)

    def cap(self, problem: Problem, key: str, d: int) -> int:
        if d > problem.size:
            self.tell(f"{key} is {d}, but the problem has {problem.size} pairs: stopping there.")
        return min(d, problem.size)

    def sift(self, results: Mapping[str, R | Failure]) -> dict[str, R]:
        """Return the methods that have a result, and say what became of the others."""
        failures = [result for result in results.values() if isinstance(result, Failure)]
        undefined = [failure.reason for failure in failures if not failure.defined]
        if undefined and (self.strict or len(undefined) == len(results)):
            raise InputError("\n".join(undefined))
        if len(failures) == len(results):
            raise NoConvergenceError("\n".join(failure.reason for failure in failures))
        for failure in failures:
            self.tell(f"{'no result' if failure.defined else 'skipped'}: {failure.reason}")
        return {name: result for name, result in results.items() if not isinstance(result, Failure)}


def attempt(
    problem: Problem, method: str, d: int, solver: str, seed: int, audit: bool = True
) -> Basis | Failure:
    """Decompose, with a failure as a value so that the other methods' results are kept."""
    try:
        return decompose(problem, method, d, solver, seed, audit)
    except NotDefinedError as error:
        return Failure(str(error), defined=False)
    except NoConvergenceError as error:
        return Failure(f"{method}: {error}", defined=True)


def run_stage(
    stage: str,
    compute: Callable[[Problem, S, Context], Result],
    spec: S,
    out: Path,
    context: Context,
) -> tuple[str, list[Path]]:
    """Run a spec, once per point if it is a sweep. Return the summary, and where the files went."""
    folder = out / (spec.folder or "")
    files: dict[Path, Writer] = {}
    summaries, runs = [], []
    for number, (point, settings) in enumerate(expand(spec), 1):
        problem = build(settings.problem)
        for note in problem.notes:
            context.tell(note)
        result = compute(problem, settings, context)
        place = folder / (f"{stage}-{number}" if point else "")
        files |= {place / name: write for name, write in result.files.items()}
        files[place / f"{stage}.json"] = as_json(_record(problem, settings))
        title = ", ".join(f"{key}={value}" for key, value in point.items()) or problem.name
        summaries.append(
            f"{title}: {problem.size:,} pairs, discount {problem.discount}\n{result.summary}"
        )
        runs.append({"folder": place.name, "values": point})
    if spec.sweep:
        files[folder / f"{stage}.sweep.json"] = as_json(
            {"format_version": FORMAT_VERSION, "runs": runs}
        )
    save(files)
    return "\n\n".join(summaries), [folder] if spec.sweep else list(files)


def _record(problem: Problem, spec: StageSpec) -> dict[str, Any]:
    resolved = spec.model_dump(mode="json")
    resolved["problem"]["discount"] = problem.discount
    return {
        "format_version": FORMAT_VERSION,
        "spec": resolved,
        "problem": {
            "name": problem.name,
            "states": len(problem.states),
            "actions": len(problem.actions),
            "pairs": problem.size,
            "value_norm": norm(problem.xi, problem.values),
            "notes": problem.notes,
        },
        "versions": environment(),
    }
