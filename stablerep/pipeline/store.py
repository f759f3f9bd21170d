"""Writing artifacts so that a failed run loses nothing."""

import errno
import filecmp
import hashlib
import itertools
import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import scipy
from filelock import FileLock, SoftFileLock, Timeout

from stablerep.exceptions import InputError

FORMAT_VERSION = 1
PREVIOUS = ".previous"  # the subfolder for results that were replaced
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as some network file systems answer

Writer: TypeAlias = Callable[[IO[bytes]], object]


def as_npz(arrays: Mapping[str, Any]) -> Writer:
    return lambda stream: np.savez(stream, **arrays)


def publish(
    files: Mapping[Path, Writer | str],
    out: Path,
    name: str,
    tell: Callable[[str], None],
    earlier: Sequence[Path] = (),
    spare: Sequence[Path] = (),
) -> None:
    """Save files under `out`. Unless they repeat what is there exactly, move that aside.

    The `earlier` results move too, in their order, and `spare` files are simply replaced.
    """

    def keep() -> None:
        old = [*(p for p in files if p.exists() and p not in (*earlier, *spare)), *earlier]
        if all(own in files and filecmp.cmp(own, draft(own), shallow=False) for own in old):
            return
        folders = (out / PREVIOUS / f"{name}-{number}" for number in itertools.count(1))
        folder = next(own for own in folders if not own.exists())
        for path in old:
            with _writing(path):
                (moved := folder / path.relative_to(out)).parent.mkdir(parents=True, exist_ok=True)
                path.rename(moved)
        tell(f"moved the earlier results of {name} to {folder}.")

    for path in files:  # what a killed run has left
        for stale in path.parent.glob(f".{path.name}.*.part"):
            stale.unlink(missing_ok=True)
    save(files, keep)


def save(files: Mapping[Path, Writer | str], before: Callable[[], None] = lambda: None) -> None:
    """Write the files in order under temporary names, and rename them once all are complete.

    `before` is called just before that.
    """
    try:
        for path, content in files.items():
            with _writing(path):
                if path.is_dir():
                    raise InputError(f"cannot write {path}: it is a folder.")
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft(path).open("wb") as stream:
                    stream.write(content.encode()) if isinstance(content, str) else content(stream)
                    stream.flush()
                    os.fsync(stream.fileno())
        before()
    except BaseException:
        for path in files:
            with suppress(OSError):
                draft(path).unlink()
        raise
    for moved, path in enumerate(files):
        try:
            draft(path).replace(path)
        except OSError as error:
            raise OSError(
                f"cannot replace {path}: {error.strerror or error}. The work is kept: {moved} of "
                f"{len(files)} files are in place, and the others have temporary names such as "
                f"{draft(path).name}. Close any program that has {path.name} open. Then give "
                "them their real names, or delete them and run the command again."
            ) from None


def draft(path: Path) -> Path:
    """Return the temporary name under which `save` writes a file."""
    return path.with_name(f".{path.name}.{os.getpid()}.part")


def digest(path: Path, suffix: str) -> str:
    """Return a file's SHA-256. Git may change the line ends of a CSV, so CRLF counts as LF."""
    if suffix == ".csv":
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def sole_writer(folder: Path, stage: str) -> Iterator[None]:
    """Refuse a second run of a stage into a folder. The system frees the lock of a killed run."""
    lock = folder / ".cache" / f"{stage}.lock"
    with _writing(folder):
        try:
            held = _acquire(lock)
        except Timeout as taken:
            soft = taken.lock_file.endswith(".soft")
            stale = f" If that run was killed, delete {taken.lock_file}." if soft else ""
            raise InputError(
                f"another run of {stage} is writing to {folder}. Let it end, or use another "
                f"folder.{stale}"
            ) from None
    with held:
        yield


def _acquire(lock: Path) -> AbstractContextManager[object]:
    """Take the system's lock or, where the file system has none, create a file in its place."""
    try:
        return FileLock(lock, fallback_to_soft=False).acquire(blocking=False)
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
    return SoftFileLock(lock.with_suffix(".soft")).acquire(blocking=False)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Report an impossible path as bad input, and a full disk or the like as an OSError."""
    try:
        yield
    except (NotADirectoryError, FileExistsError):
        raise InputError(f"cannot write {path}: a file is in the way of its folder.") from None
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}.") from None


@cache
def environment() -> dict[str, str]:
    """Return the versions that results can depend on."""
    own = next((package.version for package in distributions(name="stablerep")), "not installed")
    versions = {"stablerep": own, "python": platform.python_version()}
    for library in (np, scipy):
        blas = library.show_config(mode="dicts")["Build Dependencies"]["blas"]
        versions[library.__name__] = library.__version__
        versions[f"{library.__name__}_blas"] = f"{blas.get('name')} {blas.get('version')}"
    extras = ("torch", "gymnasium")
    return versions | {name: found.version for name in extras for found in distributions(name=name)}
