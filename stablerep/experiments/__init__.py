"""The table of stages. Each is imported when it is needed, so that help loads no NumPy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stablerep.pipeline.stage import Stage


def _exact() -> "Stage":
    """Stability and error for each method and each d."""
    from stablerep.experiments.exact import STAGE

    return STAGE


def _samples() -> "Stage":
    """Subspace error when P is estimated from samples."""
    from stablerep.experiments.samples import STAGE

    return STAGE


def _sgd() -> "Stage":
    """Learn features by gradient descent."""
    from stablerep.experiments.sgd import STAGE

    return STAGE


def _td() -> "Stage":
    """Run an algorithm on the features, to test each verdict."""
    from stablerep.experiments.td import STAGE

    return STAGE


def _control() -> "Stage":
    """Stability and return through policy iteration, and Q-learning's verdicts."""
    from stablerep.experiments.control import STAGE

    return STAGE


def _deep() -> "Stage":
    """Train small critics, to measure the warning of `health` and the remedies."""
    from stablerep.experiments.deep import STAGE

    return STAGE


def _guard() -> "Stage":
    """Train deep RL agents, to measure the alarms of `Guard` and its advice."""
    from stablerep.experiments.guard import STAGE

    return STAGE


# By command: the loader, whose docstring is the help, and the flags that stand for spec keys.
STAGES: dict[str, tuple[Callable[[], "Stage"], str]] = {
    "exact": (_exact, "problem method d_max"),
    "samples": (_samples, "problem method seeds"),
    "sgd": (_sgd, "problem method seeds"),
    "td": (_td, "problem method d_max algorithm trace step_ratio"),
    "control": (_control, "problem method"),
    "deep": (_deep, ""),
    "guard": (_guard, ""),
}
