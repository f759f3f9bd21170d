"""Run a stage's units of work in parallel, and remember the finished ones. joblib does both."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import joblib
from scipy.sparse import issparse
from tqdm import tqdm

from stablerep.exceptions import InputError, NoConvergenceError, NotDefinedError
from stablerep.pipeline.store import environment
from stablerep.problems.problem import Problem

R = TypeVar("R")
# Why a method has no result: it does not exist here, or its solver gave up.
Failure = NotDefinedError | NoConvergenceError

CACHE_BYTES = 2_000_000_000  # past this, the units that were used longest ago are forgotten
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Work:
    """Units that differ in one item, such as the seed.

    `function(*arguments, item)` returns an item's result, which is not None. With `together`, it
    takes a list of up to that many items, and returns a result for each that no other affects.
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

    def run(self, works: Sequence[Work]) -> list[list[Any]]:
        """Return the results of each work's items, computing only those that are not cached."""
        # Results are stored here and not by the workers, which may share no disk with us.
        memory = joblib.Memory(self.cache, verbose=0)
        stored = memory.cache(_unit, ignore=["result"])
        keys, calls, results = [], [], dict[str, Any]()
        for work in works:
            name = work.function.__module__, work.function.__qualname__
            prefix = joblib.hash((_code_fingerprint(), name, [*map(_content, work.arguments)]))
            keys.append(units := {f"{prefix} {item!r}": item for item in work.items})
            known = [key for key in units if not self.force and stored.check_call_in_cache(key)]
            results |= {key: result for key in known if (result := stored(key)) is not None}
            missing, step = [u for u in units.items() if u[0] not in results], work.together or 1
            calls += [(work, dict(missing[k : k + step])) for k in range(0, len(missing), step)]
        total = sum(map(len, keys))
        if results:
            self.tell(f"reused {len(results)} of {total} units; --force recomputes them.")

        hidden = None if self.progress else True  # None hides the bar unless on a terminal
        with (
            self._parallel(len(calls)) as parallel,
            tqdm(total=total, initial=len(results), disable=hidden, leave=False) as bar,
        ):
            for found in parallel(joblib.delayed(_call)(*call) for call in calls):
                for key, result in found.items():
                    stored.call(key, result)
                results |= found
                bar.update(len(found))
        memory.reduce_size(bytes_limit=CACHE_BYTES)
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

    @contextmanager
    def _parallel(self, calls: int) -> Iterator[Any]:
        options = {"return_as": "generator_unordered", "batch_size": 1}
        if self.scheduler is None:
            jobs = max(1, min(calls, self.jobs or joblib.cpu_count()))
            with joblib.parallel_config("loky", inner_max_num_threads=1, max_nbytes=None):
                yield joblib.Parallel(jobs, **options)
        else:
            with _connect(self.scheduler), joblib.parallel_config("dask"):
                yield joblib.Parallel(-1, **options)


def attempt(
    function: Callable[..., R], problem: Problem, method: str, *more: Any, **keys: Any
) -> R | Failure:
    """Return `function(problem, method, ...)`, or its failure, so that other results are kept."""
    try:
        return function(problem, method, *more, **keys)
    except NotDefinedError as error:
        return error
    except NoConvergenceError as error:
        return NoConvergenceError(f"{method}: {error}")


def _call(work: Work, units: dict[str, Any]) -> dict[str, Any]:
    if work.together:
        return dict(zip(units, work.function(*work.arguments, [*units.values()]), strict=True))
    return {key: work.function(*work.arguments, item) for key, item in units.items()}


def _unit(key: str, result: Any = None) -> Any:
    """Hand a result to joblib's cache under a key; without one, a cached call hands it back."""
    return result


def _connect(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'dask[distributed]'.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None


@cache
def _code_fingerprint() -> str:
    digest = hashlib.sha256(repr(environment()).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _content(argument: Any) -> Any:
    """A problem counts by its own numbers and labels, and not by what it has computed so far."""
    if not isinstance(argument, Problem):
        return argument
    parts = (getattr(argument, field.name) for field in fields(argument))
    return [(p.data, p.indices, p.indptr) if issparse(p) else p for p in parts]
