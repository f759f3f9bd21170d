"""The JSON record of a run: its settings, and the files that it wrote."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.files.table_files import read_text
from stablerep.linalg.geometry import norm
from stablerep.pipeline.spec import Name, StageSpec
from stablerep.pipeline.store import FORMAT_VERSION, digest, environment
from stablerep.problems.problem import Problem
from stablerep.settings import validate
from stablerep.stability.analysis.accuracy import Ranking
from stablerep.usercode import describe


class ProblemFacts(BaseModel):
    name: str
    states: int
    actions: int
    pairs: int
    value_norm: float  # ‖Q‖_Ξ
    notes: tuple[str, ...] = ()
    guessing_error: float | None = None  # the policy error of choosing actions at random


class SweepRun(BaseModel):
    folder: Name
    values: dict[str, Any]
    spec: str = ""  # the run's `Record.settings`, if the release that wrote it kept them


class Record(BaseModel):
    """The contents of STAGE.json or STAGE.sweep.json."""

    format_version: int = FORMAT_VERSION
    spec: dict[str, Any] | None = None
    problem: ProblemFacts | None = None
    versions: dict[str, str] = {}
    notes: list[str] = []
    runs: list[SweepRun] = []
    files: dict[str, str] = {}  # the SHA-256 of each; the first release recorded none

    def require_intact(self, path: Path) -> None:
        """Refuse a file that is not the one that the run wrote."""
        if path.name in self.files and self.files[path.name] != digest(path, path.suffix):
            raise InputError(
                f"{path} is damaged: it has changed since it was written. Run its stage again, or "
                f"to use it as it is, remove it from `files` in {path.name.split('.')[0]}.json."
            )

    @property
    def settings(self) -> str:
        """The SHA-256 of the spec."""
        return hashlib.sha256(json.dumps(self.spec, sort_keys=True).encode()).hexdigest()

    def text(self) -> str:
        values = {key: value for key, value in self.model_dump().items() if value}
        return json.dumps(values, indent=2, ensure_ascii=False) + "\n"


def read_record(path: Path) -> Record:
    text = read_text(path, limits.SPEC_BYTES)
    try:
        record = json.loads(text)
        newer = record["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path} is damaged, or is no record of ours. Move it away.") from None
    if newer:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this stablerep reads up to "
            f"{FORMAT_VERSION}. Upgrade stablerep."
        )
    return validate(Record, record, f"{path}: ")


def record_of(problem: Problem | None, spec: StageSpec) -> Record:
    resolved = spec.model_dump(mode="json", fallback=describe)
    if problem is None:
        return Record(spec=resolved, versions=environment())
    resolved["problem"]["discount"] = problem.discount
    data = resolved["problem"]["data"]
    data["horizon"] = data["horizon"] or problem.horizon
    facts = ProblemFacts(
        name=problem.name,
        states=len(problem.states),
        actions=len(problem.actions),
        pairs=problem.size,
        value_norm=norm(problem.xi, problem.values),
        notes=problem.notes,
        guessing_error=Ranking.of(problem).error(np.zeros(problem.policy.shape)),
    )
    return Record(spec=resolved, problem=facts, versions=environment())
