"""Auxiliary losses on a critic's features φ(s, a), the inputs of its last layer.

Each takes the forward pass at the logged pairs, a function that gives the forward pass at the next
pairs (by the critic, or by a frozen copy), and the minibatch. It returns one loss for each run. The
first head is Q, and a loss may use the others for its own predictions.
"""

from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from stablerep.studies.deep.network import Pass, Transitions

Ahead: TypeAlias = Callable[[bool], Pass]  # frozen or not -> the pass at the next pairs

REFRESH = 100  # steps between copies to the frozen network


def dr3(here: Pass, ahead: Ahead, batch: Transitions) -> Tensor:
    """The mean of φ·φ′, with gradients through both (Kumar et al., 2022)."""
    return ((here.features * ahead(False).features).sum(2) * batch.continuation).mean(1)


def schur(here: Pass, ahead: Ahead, batch: Transitions) -> Tensor:
    """Predict the frozen φ′, with each feature scaled to unit mean square (Appendix C.4)."""
    target = torch.nn.functional.normalize(ahead(True).features, dim=1) * batch.head.shape[1] ** 0.5
    return _miss(here, target * batch.continuation[..., None])


def krylov(here: Pass, ahead: Ahead, batch: Transitions) -> Tensor:
    """Predict Pⁱr (Appendix C.4). A log has no rollouts, so head i + 1 bootstraps from head i."""
    later = ahead(True).heads[..., 1:-1] * batch.continuation[..., None]
    return _miss(here, torch.cat([batch.reward[..., None], later], dim=2))


def _miss(here: Pass, target: Tensor) -> Tensor:
    return (here.heads[..., 1:] - target).square().mean((1, 2))


LOSSES = {"dr3": dr3, "schur": schur, "krylov": krylov}
PREDICTIVE = ("schur", "krylov")  # these need one more head for each feature
