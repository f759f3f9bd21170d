"""Run a stage's units of work in parallel, and remember the finished ones. joblib does both."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import joblib
from tqdm import tqdm

from stablerep.exceptions import InputError
from stablerep.pipeline.store import environment
from stablerep.problems.problem import Problem

R = TypeVar("R")

CACHE_BYTES = 2_000_000_000  # past this, the units that were used longest ago are forgotten
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Work(Generic[R]):
    """Units that differ in one item, such as the seed.

    `function(problem, *arguments, items)` returns one result per item, whichever others it is with.
    """

    function: Callable[..., list[R]]
    arguments: tuple[Any, ...]
    items: Sequence[Any]
    together: int = 1  # the most items in one call


@dataclass(frozen=True)
class Runner:
    cache: Path | None = None
    jobs: int | None = 1  # None is all cores
    scheduler: str | None = None
    force: bool = False
    progress: bool = False
    tell: Callable[[str], None] = lambda note: None

    def run(self, problem: Problem, works: Sequence[Work[R]]) -> list[list[R]]:
        """Return the results of each work's items, computing only those that are not cached."""
        # Results are stored here and not by the workers, which may share no disk with us.
        memory = joblib.Memory(self.cache, verbose=0)
        stored = memory.cache(_unit, ignore=["result"])
        common = _code_fingerprint(), _problem_fingerprint(problem)
        keys: dict[tuple[int, int], str] = {}
        results: dict[tuple[int, int], R] = {}
        calls = []
        for w, work in enumerate(works):
            prefix = joblib.hash((common, work.function.__qualname__, work.arguments))
            for i, item in enumerate(work.items):
                key = keys[w, i] = f"{prefix} {item!r}"
                known = not self.force and stored.check_call_in_cache(key)
                if known and (result := stored(key)) is not None:
                    results[w, i] = result
            missing = [i for i in range(len(work.items)) if (w, i) not in results]
            calls += [
                (w, missing[start : start + work.together])
                for start in range(0, len(missing), work.together)
            ]
        if results:
            self.tell(f"reused {len(results)} of {len(keys)} units; --force recomputes them.")

        hidden = None if self.progress else True  # None hides the bar unless on a terminal
        with (
            self._parallel(len(calls)) as parallel,
            tqdm(total=len(keys), initial=len(results), disable=hidden, leave=False) as bar,
        ):
            tasks = (joblib.delayed(_call)(problem, works[w], w, places) for w, places in calls)
            for w, places, values in parallel(tasks):
                for i, value in zip(places, values, strict=True):
                    results[w, i] = value
                    stored.call(keys[w, i], value)
                bar.update(len(places))
        memory.reduce_size(bytes_limit=CACHE_BYTES)
        return [[results[w, i] for i in range(len(work.items))] for w, work in enumerate(works)]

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


def _call(
    problem: Problem, work: Work[R], number: int, places: list[int]
) -> tuple[int, list[int], list[R]]:
    return number, places, work.function(problem, *work.arguments, [work.items[i] for i in places])


def _unit(key: str, result: Any = None) -> Any:
    """Hand a result to joblib's cache under a key; without one, a cached call hands it back."""
    return result


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install it: pip install 'dask[distributed]'."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    return client


@cache
def _code_fingerprint() -> str:
    digest = hashlib.sha256(repr(environment()).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _problem_fingerprint(problem: Problem) -> str:
    """Hash the numbers and labels themselves, which covers the spec and every input file."""
    table = problem.transitions
    parts = (
        table.data,
        table.indices,
        table.indptr,
        problem.policy,
        problem.reward,
        problem.xi,
    )
    labels = problem.states, problem.actions
    return str(joblib.hash((parts, labels, problem.discount, problem.log, problem.example)))
