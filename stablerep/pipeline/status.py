"""What became of a run. Every stage and every table uses these three words."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from numpy.linalg import LinAlgError

from stablerep.exceptions import NoConvergenceError, NotDefinedError

R = TypeVar("R")


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"  # the code raised, a solver gave up, or training diverged
    UNDEFINED = "undefined"  # the method does not apply to the problem


@dataclass(frozen=True)
class Failure:
    """Why a run has no result."""

    status: Status
    note: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        status = Status.UNDEFINED if isinstance(error, NotDefinedError) else Status.FAILED
        return cls(status, " ".join(str(error).split()))

    @property
    def row(self) -> dict[str, Any]:
        return {"status": self.status, "note": self.note, "rank": 0, "verdict": "undecided"}


def guarded(function: Callable[..., R], *arguments: Any, **keywords: Any) -> R | Failure:
    """Return a function's result, or else its failure, so that other results are kept."""
    try:
        return function(*arguments, **keywords)
    except (NotDefinedError, NoConvergenceError, LinAlgError) as error:
        return Failure.of(error)
