"""Writing artifacts so that a failed run loses nothing."""

import csv
import io
import json
import math
import os
import platform
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import scipy

from stablerep.arrays import Array
from stablerep.exceptions import InputError

FORMAT_VERSION = 1

Row: TypeAlias = dict[str, Any]
Writer: TypeAlias = Callable[[IO[bytes]], object]


@dataclass(frozen=True)
class Result:
    """What one run of a stage found."""

    files: dict[str, Writer]  # by file name
    summary: str  # a short table, for a person


def as_csv(columns: Sequence[str], rows: Sequence[Row]) -> Writer:
    """A value that does not exist is an empty cell. Numbers get ten significant digits."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.10g}" if math.isfinite(value) else None
        return value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    return as_text(text.getvalue())


def as_npz(arrays: Mapping[str, Array]) -> Writer:
    """As `numpy.savez`, which cannot take an array named `file`."""

    def write(stream: IO[bytes]) -> None:
        with zipfile.ZipFile(stream, "w") as archive:
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)

    return write


def as_json(values: Mapping[str, Any]) -> Writer:
    return as_text(json.dumps(values, indent=2, ensure_ascii=False) + "\n")


def as_text(text: str) -> Writer:
    return lambda stream: stream.write(text.encode())


def save(files: Mapping[Path, Writer]) -> None:
    """Write every file beside its place, and move them in only when all are whole."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in files}
    begun = []
    try:
        for path, write in files.items():
            if path.is_dir():
                raise InputError(f"cannot write {path}: it is a folder.")
            path.parent.mkdir(parents=True, exist_ok=True)
            begun.append(drafts[path])
            with drafts[path].open("wb") as stream:
                write(stream)
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        for draft in begun:
            draft.unlink(missing_ok=True)


def environment() -> dict[str, str]:
    """Return the versions that results can depend on."""
    try:
        own = version("stablerep")
    except PackageNotFoundError:
        own = "not installed"
    versions = {"stablerep": own, "python": platform.python_version()}
    for library in (np, scipy):
        blas = library.show_config(mode="dicts")["Build Dependencies"]["blas"]
        versions[library.__name__] = library.__version__
        versions[f"{library.__name__}_blas"] = f"{blas.get('name')} {blas.get('version')}"
    return versions
