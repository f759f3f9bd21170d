"""The errors that a user can act on. Each message says what was found, where, and what to do."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A file, spec, flag or argument cannot be used as it is."""


class NotDefinedError(InputError):
    """The method does not exist for this problem."""


class MethodError(InputError):
    """The user's own function could not be loaded, raised, or returned something else."""


class NoConvergenceError(RuntimeError):
    """An iterative solver used up its budget."""


class NoRepairError(RuntimeError):
    """Neither whitening nor a larger span makes the features stable."""


class Diverging(RuntimeError):
    """A guard stopped a diverging run, by the only means that its RL library offers."""


class Stopped(BaseException):
    """A signal asked the command to end. It is no `Exception`, so it is no method's failure."""

    signal = 0  # the one that has arrived

    @classmethod
    def check(cls) -> None:
        """Raise again after a signal, which the user's code may have caught."""
        if cls.signal:
            raise cls


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return a sentence that names the nearest valid word, or else all of them."""
    choices = list(valid)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."


def whole(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """Return an argument that must be a whole number, or refuse it."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limit = f"at least {least}" if most == math.inf else f"from {least} to {most:,}"
    raise InputError(f"{name} is {value!r}. It must be a whole number, {limit}.")


def some(labels: Any, kind: str, most: int | None = 3) -> str:
    """Return 'state a', or '4 states (a, b, c, …)'."""
    shown = ", ".join(map(str, labels[:most])) + (", …" if most and len(labels) > most else "")
    return f"{kind} {shown}" if len(labels) == 1 else f"{len(labels):,} {kind}s ({shown})"
