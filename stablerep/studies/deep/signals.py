"""The warning signals of one critic at one step: `risk`, and the baselines max|Q| and SEEM."""

import numpy as np
import torch
from torch import Tensor

from stablerep.guard.health import head_features, health
from stablerep.studies.deep.network import Network, Pass, Transitions, next_values, values
from stablerep.studies.deep.runs import Signals

SEEM_ROWS = 512  # its eigenproblem has this size, and costs as much as all of the training


def read_signals(
    network: Network,
    parameters: Tensor,
    target: Tensor,
    batch: Transitions,
    discount: float,
    bound: float,
) -> Signals:
    """Read a single run. As in DQN, the target network picks the next action."""
    best = next_values(network, target, batch)[0].argmax(1)
    rows, parameters = torch.arange(len(best)), parameters.detach().requires_grad_()
    next_inputs = batch.next_inputs[0].expand(-1, batch.next_heads.shape[2], -1)[rows, best]
    here, ahead = network(parameters, batch.input), network(parameters, next_inputs[None])
    head, next_head = batch.head, batch.next_heads[:, rows, best]
    weights, biases = network.layers(parameters.detach())[-1]
    phi, next_phi = (
        head_features(forward.features[0].detach().numpy(), chosen[0].numpy(), network.sizes[-1])
        for forward, chosen in ((here, head), (ahead, next_head))
    )
    found = health(
        phi,
        next_phi,
        torch.cat([weights[0], biases[0]]).T.ravel().numpy(),
        discount=discount,
        continuation=batch.continuation[0].numpy(),
        value_bound=bound,
    )
    factors = gradient_factors(here, head), gradient_factors(ahead, next_head)
    return Signals(found, seem(*factors, discount * batch.continuation[0, :SEEM_ROWS]))


def gradient_factors(forward: Pass, head: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return (x, δ) for each layer: row i's gradient of Q is δᵢxᵢᵀ, and δᵢ for the bias."""
    deltas = torch.autograd.grad(values(forward, head).sum(), forward.outputs)
    pairs = zip(forward.inputs, deltas, strict=True)
    return [(x[0, :SEEM_ROWS].detach().double(), d[0, :SEEM_ROWS].double()) for x, d in pairs]


def seem(
    here: list[tuple[Tensor, Tensor]], ahead: list[tuple[Tensor, Tensor]], discounts: Tensor
) -> float:
    """Return the rightmost eigenvalue of γG′Gᵀ − GGᵀ over its Frobenius norm (Yue et al., 2023).

    G and G′ hold the gradients of Q in all parameters, at the logged and the next pairs.
    """

    def kernel(left: list[tuple[Tensor, Tensor]]) -> Tensor:
        layers = zip(left, here, strict=True)
        return torch.stack([(x @ y.T + 1) * (d @ e.T) for (x, d), (y, e) in layers]).sum(0)

    matrix = (discounts[:, None] * kernel(ahead) - kernel(here)).numpy()
    return float(np.linalg.eigvals(matrix).real.max() / np.linalg.norm(matrix))
