"""Find out whether off-policy TD diverges on your features or network, and what to change.

`check` judges fixed features, against a model from `load_problem` or from transitions alone.
`repair` and `stabilise` make them stable. `Guard` watches a network's values as it trains.
`value` bounds a policy's value from a log. `features` builds the representations of Ghosh and
Bellemare (ICML 2020).
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stablerep.api import *  # noqa: F403

# ruff: noqa: F405
__all__ = [
    "Check",
    "Diverging",
    "Errors",
    "Finding",
    "Guard",
    "InputError",
    "Monitor",
    "NoConvergenceError",
    "NoRepairError",
    "Problem",
    "Remedy",
    "Run",
    "Seen",
    "Value",
    "Verdict",
    "check",
    "errors",
    "features",
    "invariance_bounds",
    "load_problem",
    "one_hot",
    "priorities",
    "repair",
    "stabilise",
    "value",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts at once and can still set BLAS threads.
    if name not in __all__:
        raise AttributeError(f"module 'stablerep' has no attribute {name!r}")
    from stablerep import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return list(__all__)
