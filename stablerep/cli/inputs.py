"""Load what the flags of `check`, `features` and `repair` name, and save their features."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from stablerep.exceptions import InputError
from stablerep.files.table_files import table_suffix
from stablerep.linalg.arrays import Array, dense
from stablerep.pipeline.spec import ProblemOnly
from stablerep.pipeline.specfile import assignment, read_spec
from stablerep.pipeline.store import as_npz, save
from stablerep.problems.problem import Problem
from stablerep.readers.batches import NotABatchError, open_batch
from stablerep.readers.feature_files import read_features
from stablerep.readers.load import build
from stablerep.settings import ProblemSettings
from stablerep.stability.algorithms import PARAMETERS, find_algorithm
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.model import ModelSource
from stablerep.stability.projection.projection import Source

P = TypeVar("P", bound=ProblemOnly)

TWO_FORMS = (
    "Give features and a model (FEATURES --problem SOURCE), or transitions (an .npz or a folder "
    "with phi and next_phi, and --discount)."
)


def algorithm_from_flags(
    name: str, assignments: list[str] | None, **flags: float | None
) -> tuple[Algorithm, list[str]]:
    """Return the algorithm, and the `--set` assignments that are not among its parameters."""
    settings = {text: assignment(text) for text in assignments or []}
    parameters = {key: value for key, value in settings.values() if key in PARAMETERS}
    parameters |= {key: value for key, value in flags.items() if value is not None}
    others = [text for text, (key, _) in settings.items() if key not in PARAMETERS]
    return find_algorithm(name.lower(), **parameters), others


def spec_from_flags(
    schema: type[P],
    source: str | None,
    assignments: list[str] | None,
    discount: float | None,
    ignore: list[str] | None,
) -> P:
    flags: dict[str, object] = {"problem.source": source, "problem.discount": discount}
    spec = read_spec(schema, None, assignments or [], flags)
    flags["problem.ignore"] = [*spec.problem.ignore, *(ignore or [])]
    return read_spec(schema, None, assignments or [], flags)


def build_telling(settings: ProblemSettings, tell: Callable[[str], None], d: int = 1) -> Problem:
    problem = build(settings, d)
    for note in problem.notes:
        tell(note)
    return problem


def given(
    source: str | None,
    assignments: list[str] | None,
    discount: float | None,
    ignore: list[str] | None,
    tell: Callable[[str], None],
) -> tuple[ProblemSettings, Problem | None]:
    """Return what the flags of `check` and `repair` say. There is no default problem."""
    settings = spec_from_flags(ProblemOnly, source, assignments, discount, ignore).problem
    if "source" in settings.model_fields_set:
        return settings, build_telling(settings, tell)
    if settings.model_fields_set - {"discount", "ignore"}:
        raise InputError("--set changes a problem's settings, but there is no --problem. Add one.")
    return settings, None


@contextmanager
def opened(
    path: Path | None,
    settings: ProblemSettings,
    problem: Problem | None,
    tell: Callable[[str], None],
) -> Iterator[tuple[Source, list[str]]]:
    """Yield a file's features, with their model or as transitions, and notes on the file."""
    if problem and path:
        phi, priority = read_features(path, problem, settings, tell)
        if priority is not None:
            tell(f"{path} has priorities, so pairs are replayed in proportion to ξ × priority.")
        yield ModelSource.of(problem, phi, priority), []
    elif problem:
        if problem.example is None:
            raise InputError(f"{problem.name} has no features of its own. Name a FEATURES file.")
        yield ModelSource.of(problem, problem.example.features), []
    elif path is None or table_suffix(path):
        raise InputError(f"there is no problem to check against. {TWO_FORMS}")
    else:
        try:
            with open_batch(path, settings.ignore) as (batch, own, notes):
                if (discount := settings.discount) is None and (discount := own) is None:
                    raise InputError(f"{path} does not hold the discount. Give --discount.")
                if own not in (None, discount):
                    notes.append(f"--discount overrides the discount of {own} in {path}.")
                yield DataSource.of(batch, discount), notes
        except NotABatchError as error:
            raise InputError(f"{error}, and there is no --problem. {TWO_FORMS}") from None


def require_output(path: Path, suffixes: tuple[str, ...], *sources: Path) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}. Give it the ending {' or '.join(suffixes)}.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path} is also an input, and would be lost. Write to another file.")


def save_features(
    path: Path, problem: Problem, phi: Array, replayed: Problem | None = None
) -> None:
    """Save features with their labels and, if `replayed` has another ξ, the replay priorities."""
    (state, action), phi = problem.pair_labels(), dense(phi, "saving")
    labels = (
        {"state": state, "action": action} if len(phi) == len(state) else {"state": problem.states}
    )
    arrays = {"phi": phi} | labels
    if replayed and not np.array_equal(replayed.xi, xi := problem.xi):
        arrays["priority"] = np.divide(replayed.xi, xi, out=np.zeros_like(xi), where=xi > 0)
    save({path: as_npz(arrays)})
