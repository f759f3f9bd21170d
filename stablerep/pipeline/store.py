"""Writing artifacts so that a failed run loses nothing."""

import os
import platform
from collections.abc import Callable, Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import scipy

from stablerep.exceptions import InputError

FORMAT_VERSION = 1

Writer: TypeAlias = Callable[[IO[bytes]], object]


def as_npz(arrays: Mapping[str, Any]) -> Writer:
    return lambda stream: np.savez(stream, **arrays)


def save(files: Mapping[Path, Writer | str]) -> None:
    """Write every file beside its place, and move them in only when all are whole."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.part") for path in files}
    begun = []
    try:
        for path, content in files.items():
            if path.is_dir():
                raise InputError(f"cannot write {path}: it is a folder.")
            path.parent.mkdir(parents=True, exist_ok=True)
            begun.append(drafts[path])
            with drafts[path].open("wb") as stream:
                stream.write(content.encode()) if isinstance(content, str) else content(stream)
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
    own = next((package.version for package in distributions(name="stablerep")), "not installed")
    versions = {"stablerep": own, "python": platform.python_version()}
    for library in (np, scipy):
        blas = library.show_config(mode="dicts")["Build Dependencies"]["blas"]
        versions[library.__name__] = library.__version__
        versions[f"{library.__name__}_blas"] = f"{blas.get('name')} {blas.get('version')}"
    return versions
