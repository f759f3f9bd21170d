"""Make calls in processes on this machine, or on a Dask cluster, each with one BLAS thread."""

import logging
import os
import pickle
import re
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from typing import Any, TypeVar

import cloudpickle
import joblib
from threadpoolctl import threadpool_limits

from stablerep.exceptions import InputError
from stablerep.pipeline.cache import code_fingerprint
from stablerep.usercode import scope

R = TypeVar("R")

CONNECT_SECONDS = 10
WATCH_SECONDS = 0.2  # between a worker's looks at whether its stage still runs
OTHER_CODE = "a worker runs another version of stablerep. Install this one there, and restart it."
MEMORY = "a worker was killed, perhaps for lack of memory. Run again with fewer jobs to resume."
CRASH = "a worker crashed ({}), most likely in a method's own code or in a library that it calls."


def on_cores(jobs: int | None, run: str, calls: Sequence[Callable[[], R]]) -> Generator[R]:
    """Yield each result when it is ready. Workers are reused only by calls of the same `run`."""
    jobs = max(1, min(len(calls), jobs or joblib.cpu_count()))
    options = {"initializer": _follow, "initargs": (os.getpid(), run), "max_nbytes": None}
    try:
        with joblib.parallel_config("loky", inner_max_num_threads=1, **options):
            parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
            yield from parallel(joblib.delayed(call)() for call in calls)
    except BrokenExecutor as error:
        ending = re.search(r"exit codes of the workers are \{(.*)\}", str(error))
        cause = (
            ending[1] if ending else str(error.__cause__ or error).strip("\n'\"").split("\n")[-1]
        )
        raise OSError(MEMORY if "SIGKILL" in cause else CRASH.format(cause)) from None


def _follow(parent: int, run: str) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere a process keeps the number of a dead parent
        threading.Thread(target=watch, daemon=True).start()


def on_cluster(address: str, run: str, calls: Sequence[Callable[[], R]]) -> Generator[R]:
    """Make the calls on a Dask cluster, whose workers must run the same source as this process."""
    try:
        from distributed import Client, KilledWorker, as_completed
        from distributed.comm.core import CommClosedError
        from distributed.utils import silence_logging_cmgr

        client = Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'dask[distributed]'.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        with silence_logging_cmgr(logging.CRITICAL), client:  # faults get our own messages
            # A worker whose version lacks this function returns an exception, which differs too.
            if {*client.run(code_fingerprint, on_error="return").values()} - {code_fingerprint()}:
                raise InputError(OTHER_CODE)
            packed = map(cloudpickle.dumps, calls)
            futures = (client.submit(_unpacked, run, call, pure=False) for call in packed)
            for future in as_completed(futures):  # type: ignore[no-untyped-call]
                yield future.result()
    except KilledWorker:
        raise OSError(f"{CRASH.format('on Dask')} It may also have lacked memory.") from None
    except (CancelledError, CommClosedError):
        raise OSError(
            f"the Dask scheduler at {address} was lost. Restart it, and run again to resume."
        ) from None


def _unpacked(run: str, packed: bytes) -> Any:
    """A standing worker must import the user's modules anew, and unpickling may import them."""
    threadpool_limits(1)
    with scope(run):
        call = pickle.loads(packed)
    return call()
