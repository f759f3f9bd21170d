"""The cache has one file for each finished unit of work, named by a hash of all its inputs."""

import gzip
import hashlib
import os
import pickle
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import joblib
from scipy.sparse import issparse

from stablerep.pipeline.store import environment, save
from stablerep.problems.problem import Problem
from stablerep.usercode import ANY, fingerprint

CACHE_BYTES = 2_000_000_000  # past this, the least recently used files are deleted


@cache
def code_fingerprint() -> str:
    """Hash the package's source, in a way that does not depend on the operating system."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def unit_keys(
    function: Callable[..., Any], arguments: Sequence[Any], items: Sequence[Any]
) -> list[str]:
    """Return the key of each `function(*arguments, item)`."""
    name = function.__module__, function.__qualname__
    shared = joblib.hash((code_fingerprint(), environment(), name, [*map(content, arguments)]))
    return [hashlib.sha256(f"{shared} {item!r}".encode()).hexdigest() for item in items]


def content(argument: Any) -> Any:
    """Return what to hash: its own `key`, or a problem's fields without its cached properties."""
    if not isinstance(argument, Problem):
        return getattr(argument, "key", argument)
    parts = (getattr(argument, field.name) for field in fields(argument))
    return [(p.data, p.indices, p.indptr) if issparse(p) else p for p in parts]


def recall(
    folder: Path, key: str, tell: Callable[[str], None], current: Callable[[str], str] = fingerprint
) -> Any:
    """Return a unit's result, or None if it is missing or damaged, or if a file of its changed."""
    path = folder / f"{key}.pkl"
    try:
        result, files = pickle.loads(gzip.decompress(path.read_bytes()))
        os.utime(path)
    except FileNotFoundError:
        return None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        tell(f"{folder} held damaged results, which are computed again.")
        return None
    fresh = all(known in (ANY, current(file)) for file, known in files.items())
    return result if fresh else None


def remember(folder: Path, key: str, result: Any, files: Mapping[str, str]) -> None:
    """Store a result, with the fingerprints of the user's files that were read to make it."""
    # gzip is here for its checksum: a pickle with a flipped bit may still load.
    packed = gzip.compress(pickle.dumps((result, files)), compresslevel=0)
    save({folder / f"{key}.pkl": lambda stream: stream.write(packed)})


def trim(folder: Path) -> None:
    with suppress(FileNotFoundError):  # another stage is trimming too
        units = sorted((path.stat().st_mtime, path) for path in folder.rglob("*.pkl"))
        excess = sum(path.stat().st_size for _, path in units) - CACHE_BYTES
        for _, path in units:
            if excess <= 0:
                return
            excess -= path.stat().st_size
            path.unlink()
