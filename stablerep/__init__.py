"""Reproduce Ghosh and Bellemare (ICML 2020): which features keep off-policy TD from diverging?

`features` builds the paper's representations, and `survey` compares them with yours over many
problems. `check` judges fixed features, against a model from `load_problem` or from transitions
alone, and `repair` and `stabilise` make them stable. `value` bounds a policy's value from a log.
`Guard` watches a network's values as it trains.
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
    "Survey",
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
    "survey",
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
