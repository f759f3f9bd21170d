"""From the flags of check, features and repair to problems, features and files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from stablerep.arrays import Array, Features, dense
from stablerep.exceptions import InputError
from stablerep.pipeline.spec import ProblemOnly
from stablerep.pipeline.specfile import read_spec
from stablerep.pipeline.store import as_npz, save
from stablerep.problems.problem import Problem
from stablerep.problems.settings import ProblemSettings
from stablerep.projection.data import project_batch
from stablerep.projection.model import project_any_width
from stablerep.projection.projection import Projection
from stablerep.projection.wide import WideSystem
from stablerep.readers.batches import NotABatchError, open_batch
from stablerep.readers.feature_files import read_features
from stablerep.readers.load import build

P = TypeVar("P", bound=ProblemOnly)

TWO_FORMS = (
    "Give features and a model (FEATURES --problem SOURCE), or transitions (an .npz or a folder "
    "with phi and next_phi, and --discount)."
)


def spec_from_flags(
    schema: type[P], source: str | None, assignments: list[str] | None, discount: float | None
) -> P:
    flags = {"problem.source": source, "problem.discount": discount}
    return read_spec(schema, None, assignments or [], flags)


def build_telling(settings: ProblemSettings, tell: Callable[[str], None]) -> Problem:
    problem = build(settings)
    for note in problem.notes:
        tell(note)
    return problem


def problem_from_flags(
    source: str | None,
    assignments: list[str] | None,
    discount: float | None,
    tell: Callable[[str], None],
) -> Problem | None:
    """Return the problem that the flags name. There is no default one."""
    if source is None and not assignments:
        return None
    settings = spec_from_flags(ProblemOnly, source, assignments, discount).problem
    if "source" not in settings.model_fields_set:
        raise InputError(
            "--set changes a problem, but none is named. Add --problem, or use --discount."
        )
    return build_telling(settings, tell)


def model_features(path: Path | None, problem: Problem, tell: Callable[[str], None]) -> Features:
    if path is not None:
        return read_features(path, problem, tell)
    if problem.example is None:
        raise InputError(f"{problem.name} brings no features of its own. Name a FEATURES file.")
    return problem.example.features


@contextmanager
def projected(
    path: Path | None,
    problem: Problem | None,
    discount: float | None,
    rank_tol: float | None,
    tell: Callable[[str], None],
) -> Iterator[tuple[Projection | WideSystem, list[str]]]:
    """Project the features in a file, with a model or as transitions, and yield notes on it."""
    if problem:
        yield project_any_width(problem, model_features(path, problem, tell), rank_tol), []
        return
    if path is None or path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"there is no problem to check against. {TWO_FORMS}")
    try:
        with open_batch(path) as file:
            if discount is None and (discount := file.discount) is None:
                raise InputError("from data alone the discount is not known. Give --discount.")
            notes = list(file.notes)
            if file.discount not in (None, discount):
                notes.append(f"{path}: its discount of {file.discount} gives way to --discount.")
            yield project_batch(file.batch, discount, rank_tol), notes
    except NotABatchError as error:
        raise InputError(f"{error}, and there is no --problem. {TWO_FORMS}") from None


def require_output(path: Path, suffixes: tuple[str, ...], *sources: Path) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}. Give it the ending {' or '.join(suffixes)}.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path} is also an input, and would be lost. Write to another file.")


def save_features(path: Path, problem: Problem, phi: Array) -> None:
    state, action = problem.pair_labels()
    labels, phi = {"state": state, "action": action}, dense(phi, "saving")
    save(
        {
            path: as_npz(
                {"phi": phi} | (labels if len(phi) == len(state) else {"state": problem.states})
            )
        }
    )
