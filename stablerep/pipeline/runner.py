"""Run a stage's units of work in parallel, and cache the finished ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from stablerep import usercode
from stablerep.exceptions import InputError, NoConvergenceError, Stopped
from stablerep.pipeline.cache import code_fingerprint, recall, remember, trim, unit_keys
from stablerep.pipeline.status import Failure, Status
from stablerep.pipeline.workers import OTHER_CODE, on_cluster, on_cores
from stablerep.problems.problem import Problem

R = TypeVar("R")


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

    def runs_own_code(self, *items: Any) -> bool:
        return any(getattr(part, "own", False) for part in (*self.arguments, *items))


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
    name: str = field(default_factory=lambda: uuid4().hex)  # tells this run from all others

    @contextmanager
    def forgetting_own_code(self) -> Iterator[None]:
        """Keep results of the user's code only if interrupted: it may read more than files."""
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
        keys, calls, results, current = [], [], dict[str, Any](), cache(usercode.fingerprint)
        code, watch = code_fingerprint(), bool(self.cache)
        for number, work in enumerate(works):
            places = [f"{number} {place}" for place in range(len(work.items))]
            keys.append(unit_keys(work.function, work.arguments, work.items) if watch else places)
            units = dict(zip(keys[-1], work.items, strict=True))
            self.own_units.update(key for key, item in units.items() if work.runs_own_code(item))
            if self.cache and not self.force:
                known = ((key, recall(self.cache, key, self.tell, current)) for key in units)
                results |= {key: result for key, result in known if result is not None}
            missing, step = [u for u in units.items() if u[0] not in results], work.together or 1
            parts = (dict(missing[k : k + step]) for k in range(0, len(missing), step))
            calls += [partial(_call, code, self.name, watch, work, part) for part in parts]
        total = sum(map(len, keys))
        if results:
            self.tell(f"reused {len(results)} of {total} results; `force` recomputes them.")

        if self.scheduler is None:  # fresh workers see the user's code as it is now
            finished = on_cores(self.jobs, self.name if self.own_units else "", calls)
        else:
            finished = on_cluster(self.scheduler, self.name, calls)
        hidden = None if self.progress else True  # None hides the bar unless on a terminal
        bar = tqdm(total=total, initial=len(results), disable=hidden, leave=False)
        with threadpool_limits(1), closing(finished), bar:
            for found, files in finished:
                Stopped.check()
                results |= found
                # Results are stored here and not by the workers, which may share no disk with us.
                if self.cache:
                    for key, result in found.items():
                        remember(self.cache, key, result, files)
                bar.update(len(found))
        if self.cache:
            trim(self.cache)
        return [[results[key] for key in units] for units in keys]

    def cap(self, problem: Problem, key: str, d: int) -> int:
        if d > problem.size:
            self.tell(f"{key} is {d}, but the problem has {problem.size} pairs: stopping there.")
        return min(d, problem.size)

    def usable(self, results: Mapping[str, R | Failure]) -> dict[str, R]:
        """Return the methods that have a result, and give the status of the others."""
        found = {name: r for name, r in results.items() if not isinstance(r, Failure)}
        failures = {name: r for name, r in results.items() if isinstance(r, Failure)}
        undefined = [own.note for own in failures.values() if own.status is Status.UNDEFINED]
        if undefined and (self.strict or len(undefined) == len(results)):
            raise InputError("\n".join(undefined))
        failed = [f"{m}: {own.note}" for m, own in failures.items() if own.status is Status.FAILED]
        if not found:
            raise NoConvergenceError("\n".join(failed))
        for note in (*map("skipped: {}".format, undefined), *map("failed: {}".format, failed)):
            self.tell(note)
        return found


def _call(
    code: str, run: str, watch: bool, work: Work, units: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return each unit's result and, with `watch`, the user's files on which they may depend."""
    if code != code_fingerprint():  # a worker may join a cluster at any time
        raise InputError(OTHER_CODE)
    if (own := work.runs_own_code(*units.values())) and watch:
        usercode.watch_files()
    within: Any = usercode.scope(run) if own else nullcontext({})
    with within as files:
        if work.together:
            results = work.function(*work.arguments, [*units.values()])
        else:
            results = [work.function(*work.arguments, item) for item in units.values()]
        return dict(zip(units, results, strict=True)), dict(files)
