"""From the flags of check, features and repair to problems, features and files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from stablerep.analysis.batches import COLUMNS
from stablerep.analysis.diagnosis import Check
from stablerep.analysis.monitor import check_data
from stablerep.arrays import Array
from stablerep.exceptions import InputError
from stablerep.pipeline.spec import ProblemOnly
from stablerep.pipeline.specfile import read_spec
from stablerep.pipeline.store import as_npz, save
from stablerep.problems.problem import Problem
from stablerep.problems.settings import ProblemSettings
from stablerep.readers.feature_files import read_features
from stablerep.readers.files import open_arrays
from stablerep.readers.load import build
from stablerep.readers.logs import refuse_vague_endings
from stablerep.tables import column_name

P = TypeVar("P", bound=ProblemOnly)

TWO_FORMS = (
    "Give features and a model (FEATURES --problem SOURCE), or transitions (an .npz or a folder "
    "with phi and next_phi, and --discount)."
)
# Ignoring one of these would change the answer without a word.
MISNAMED = {"rewards": "reward", "weights": "weight", "episodes": "episode"}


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


def model_features(path: Path | None, problem: Problem, tell: Callable[[str], None]) -> Array:
    if path is not None:
        return read_features(path, problem, tell)
    if problem.example is None:
        raise InputError(f"{problem.name} brings no features of its own. Name a FEATURES file.")
    return problem.example.features


def check_file(
    path: Path | None,
    discount: float | None,
    rank_tol: float | None,
    bootstrap: int = 0,
    seed: int = 0,
) -> Check:
    """Check the transitions in an `.npz` file or a folder, reading them in chunks."""
    if path is None or path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"there is no problem to check against. {TWO_FORMS}")
    with open_arrays(path) as stored:
        arrays = {column_name(name): array for name, array in stored.items()}
        if missing := [name for name in ("phi", "next_phi") if name not in arrays]:
            raise InputError(f"{path} has no {missing[0]}, and there is no --problem. {TWO_FORMS}")
        refuse_vague_endings(path, list(arrays))
        for name in arrays:
            if name in MISNAMED and MISNAMED[name] not in arrays:
                raise InputError(f"{path}: `{name}` would be ignored. Name it `{MISNAMED[name]}`.")
        if discount is None:
            raise InputError("from data alone the discount is not known. Give --discount.")
        batch = {name: arrays[name] for name in ("phi", "next_phi", *COLUMNS) if name in arrays}
        check = check_data(batch, discount, rank_tol, bootstrap, seed)
    if ignored := [name for name in arrays if name not in batch and name != "truncated"]:
        return replace(check, notes=(f"{path}: ignored {', '.join(ignored)}.", *check.notes))
    return check


def require_output(path: Path, suffixes: tuple[str, ...], *sources: Path) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}. Give it the ending {' or '.join(suffixes)}.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path} is also an input, and would be lost. Write to another file.")


def save_features(path: Path, problem: Problem, phi: Array) -> None:
    state, action = problem.pair_labels()
    save({path: as_npz({"phi": phi, "state": state, "action": action})})
