"""The table of stages. Each is imported when it is needed, so that help loads no NumPy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stablerep.pipeline.stage import Stage


def _exact() -> "Stage":
    """Compute features from the true model, and measure stability and error (Figures 1 and 2)."""
    from stablerep.paper.exact import STAGE

    return STAGE


def _samples() -> "Stage":
    """Compute features from sampled transitions, and measure their error (Figure 3)."""
    from stablerep.paper.samples import STAGE

    return STAGE


def _sgd() -> "Stage":
    """Learn features by gradient descent (Figure 4)."""
    from stablerep.paper.sgd import STAGE

    return STAGE


def _td() -> "Stage":
    """Run TD or another algorithm on each method's features, to test the verdicts."""
    from stablerep.paper.td import STAGE

    return STAGE


def _control() -> "Stage":
    """Run policy iteration on each method's features, and judge them for Q-learning."""
    from stablerep.studies.control import STAGE

    return STAGE


def _deep() -> "Stage":
    """Rerun the study of `health` and of remedies, on small critics. Needs PyTorch."""
    from stablerep.studies.deep import STAGE

    return STAGE


def _guard() -> "Stage":
    """Rerun the study of `Guard` and its advice, on deep RL agents. Needs PyTorch."""
    from stablerep.studies.guard import STAGE

    return STAGE


# By command: the loader, whose docstring is the help, and the flags that stand for spec keys.
STAGES: dict[str, tuple[Callable[[], "Stage"], str]] = {
    "exact": (_exact, "problem method d_max"),
    "samples": (_samples, "problem method d_max seeds"),
    "sgd": (_sgd, "problem method seeds"),
    "td": (_td, "problem method d_max algorithm trace step_ratio"),
    "control": (_control, "problem method"),
    "deep": (_deep, ""),
    "guard": (_guard, ""),
}
