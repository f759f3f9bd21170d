"""Run a stage's units of work in parallel, and cache the finished ones.

The cache has one file for each finished unit, named by a hash of all its inputs.
"""

import gzip
import hashlib
import os
import pickle
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, fields
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import joblib
from scipy.sparse import issparse
from tqdm import tqdm

from stablerep.exceptions import InputError, NoConvergenceError, NotDefinedError
from stablerep.pipeline.store import environment, save
from stablerep.problems.problem import Problem
from stablerep.usercode import OwnFunction

R = TypeVar("R")
# Why a method has no result: it does not exist here, or its solver gave up.
Failure = NotDefinedError | NoConvergenceError

CONNECT_SECONDS = 10
KILLED = "a worker was killed, perhaps for lack of memory. Run again with fewer jobs to resume."
OTHER_CODE = "a worker runs another version of stablerep. Install this one there, and restart it."

CACHE_BYTES = 2_000_000_000  # past this, the least recently used files are deleted


@dataclass(frozen=True)
class Work:
    """Units that differ in one item, such as the seed.

    `function(*arguments, item)` returns an item's result, which must not be None. With `together`,
    it takes a list of up to that many items, and returns a list of their results. These must not
    depend on which items are batched together.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    items: Sequence[Any]
    together: int | None = None


@dataclass(frozen=True)
class Runner:
    cache: Path | None = None
    jobs: int | None = 1  # None is all cores
    scheduler: str | None = None
    force: bool = False
    strict: bool = False  # the user named the methods, so none may be skipped
    progress: bool = False
    tell: Callable[[str], None] = lambda note: None
    own_units: set[str] = field(default_factory=set)  # the keys of those that run the user's code

    @contextmanager
    def forgetting_own_code(self) -> Iterator[None]:
        """Keep results of the user's code only if interrupted: no key holds all that it reads."""
        try:
            yield
        except InputError:
            self._forget_own_units()
            raise
        self._forget_own_units()

    def _forget_own_units(self) -> None:
        if self.cache:
            for key in self.own_units:
                (self.cache / f"{key}.pkl").unlink(missing_ok=True)

    def run(self, works: Sequence[Work]) -> list[list[Any]]:
        """Return the results of each work's items, computing only those that are not cached."""
        keys, calls, results = [], [], dict[str, Any]()
        for work in works:
            keys.append(units := unit_keys(work.function, work.arguments, work.items))
            for key, item in units.items():
                if any(isinstance(part, OwnFunction) for part in (*work.arguments, item)):
                    self.own_units.add(key)
            if self.cache and not self.force:
                known = ((key, recall(self.cache, key, self.tell)) for key in units)
                results |= {key: result for key, result in known if result is not None}
            missing, step = [u for u in units.items() if u[0] not in results], work.together or 1
            calls += [(work, dict(missing[k : k + step])) for k in range(0, len(missing), step)]
        total = sum(map(len, keys))
        if results:
            self.tell(f"reused {len(results)} of {total} results; `force` recomputes them.")

        code = code_fingerprint()
        hidden = None if self.progress else True  # None hides the bar unless on a terminal
        with (
            closing(self._finish([partial(_call, code, *call) for call in calls])) as finished,
            tqdm(total=total, initial=len(results), disable=hidden, leave=False) as bar,
        ):
            for found in finished:
                results |= found
                # Results are stored here and not by the workers, which may share no disk with us.
                if self.cache:
                    for key, result in found.items():
                        remember(self.cache, key, result)
                bar.update(len(found))
        if self.cache:
            trim(self.cache)
        return [[results[key] for key in units] for units in keys]

    def cap(self, problem: Problem, key: str, d: int) -> int:
        if d > problem.size:
            self.tell(f"{key} is {d}, but the problem has {problem.size} pairs: stopping there.")
        return min(d, problem.size)

    def sift(self, results: Mapping[str, R | Failure]) -> dict[str, R]:
        """Return the methods that have a result, and say what became of the others."""
        found = {name: r for name, r in results.items() if not isinstance(r, Failure)}
        failures = [result for name, result in results.items() if name not in found]
        undefined = [failure for failure in failures if isinstance(failure, NotDefinedError)]
        if undefined and (self.strict or len(undefined) == len(results)):
            raise InputError("\n".join(map(str, undefined)))
        if not found:
            raise NoConvergenceError("\n".join(map(str, failures)))
        for failure in failures:
            self.tell(f"{'skipped' if failure in undefined else 'no result'}: {failure}")
        return found

    def _finish(self, calls: Sequence[Callable[[], R]]) -> Generator[R]:
        """Yield the result of each call as soon as it is ready."""
        if self.scheduler is not None:
            yield from _on_cluster(self.scheduler, calls)
            return
        jobs = max(1, min(len(calls), self.jobs or joblib.cpu_count()))
        try:
            with joblib.parallel_config("loky", inner_max_num_threads=1, max_nbytes=None):
                parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
                yield from parallel(joblib.delayed(call)() for call in calls)
        except BrokenExecutor:
            raise OSError(KILLED) from None


def attempt(
    function: Callable[..., R], problem: Problem, method: object, *more: Any, **keys: Any
) -> R | Failure:
    """Return `function(problem, method, ...)`, or its failure, so that other results are kept."""
    try:
        return function(problem, method, *more, **keys)
    except NotDefinedError as error:
        return error
    except NoConvergenceError as error:
        return NoConvergenceError(f"{method}: {error}")


def _call(code: str, work: Work, units: dict[str, Any]) -> dict[str, Any]:
    if code != code_fingerprint():  # a worker may join a cluster at any time
        raise InputError(OTHER_CODE)
    if work.together:
        return dict(zip(units, work.function(*work.arguments, [*units.values()]), strict=True))
    return {key: work.function(*work.arguments, item) for key, item in units.items()}


def _on_cluster(address: str, calls: Sequence[Callable[[], R]]) -> Iterator[R]:
    """Make the calls on a Dask cluster, whose workers must run the same source as this process."""
    try:
        from distributed import Client, KilledWorker, as_completed

        client = Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'dask[distributed]'.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        # A worker whose version lacks this function returns an exception, which differs too.
        if set(client.run(code_fingerprint, on_error="return").values()) - {code_fingerprint()}:
            raise InputError(OTHER_CODE)
        try:
            futures = (client.submit(call, pure=False) for call in calls)
            for future in as_completed(futures):  # type: ignore[no-untyped-call]
                yield future.result()
        except KilledWorker:
            raise OSError(KILLED) from None


@cache
def code_fingerprint() -> str:
    """Hash the package's source, in a way that does not depend on the operating system."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def unit_keys(
    function: Callable[..., Any], arguments: Sequence[Any], items: Sequence[Any]
) -> dict[str, Any]:
    """Map the cache key of each `function(*arguments, item)` to its item."""
    name = function.__module__, function.__qualname__
    shared = joblib.hash((code_fingerprint(), environment(), name, [*map(_content, arguments)]))
    return {hashlib.sha256(f"{shared} {item!r}".encode()).hexdigest(): item for item in items}


def _content(argument: Any) -> Any:
    """Return what to hash. For a problem that is its fields, without its cached properties."""
    if not isinstance(argument, Problem):
        return argument
    parts = (getattr(argument, field.name) for field in fields(argument))
    return [(p.data, p.indices, p.indptr) if issparse(p) else p for p in parts]


def recall(folder: Path, key: str, tell: Callable[[str], None]) -> Any:
    """Return a unit's cached result, or None if it is missing or damaged."""
    path = folder / f"{key}.pkl"
    try:
        result = pickle.loads(gzip.decompress(path.read_bytes()))
        os.utime(path)
    except FileNotFoundError:
        return None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        tell(f"{folder} held damaged results, which are computed again.")
        return None
    return result


def remember(folder: Path, key: str, result: Any) -> None:
    # gzip is here for its checksum: a pickle with a flipped bit may still load.
    packed = gzip.compress(pickle.dumps(result), compresslevel=0)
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
