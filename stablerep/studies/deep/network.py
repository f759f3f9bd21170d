"""Many small critics in one array, which a few batched products update; their logs and signals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from stablerep.guard.health import head_features, health
from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.studies.deep.spec import ARCHITECTURES, Critic, Signals
from stablerep.studies.deep.tasks import TASKS, Experience

GRID = 3  # a max over a continuous push tries this many, evenly spaced

SEEM_ROWS = 512  # its eigenproblem has this size, and costs as much as all of the training


@dataclass(frozen=True)
class Pass:
    """A forward pass. Every tensor is (runs, rows, width)."""

    inputs: list[Tensor]  # of each linear layer
    outputs: list[Tensor]

    @property
    def features(self) -> Tensor:
        return self.inputs[-1]

    @property
    def heads(self) -> Tensor:
        return self.outputs[-1]


@dataclass(frozen=True)
class Network:
    """The shape of a critic. Its parameters are one row of an array (runs, count)."""

    sizes: tuple[int, ...]  # inputs, hidden widths, outputs
    norm: bool

    def initial(self, rng: np.random.Generator) -> Vector:
        """Draw as `torch.nn.Linear` does. More outputs leave the earlier ones' draws unchanged."""
        draws = [rng.uniform(-1, 1, (n, m + 1)) / math.sqrt(m) for m, n in pairwise(self.sizes)]
        return np.concatenate([part for w in draws for part in (w[:, 1:].T.ravel(), w[:, 0])])

    def layers(self, parameters: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return views of each layer's weights (runs, m, n) and biases (runs, 1, n)."""
        shapes = [shape for m, n in pairwise(self.sizes) for shape in ((m, n), (1, n))]
        flat = torch.split(parameters, [m * n for m, n in shapes], dim=1)
        parts = [part.view(-1, *shape) for part, shape in zip(flat, shapes, strict=True)]
        return list(zip(parts[::2], parts[1::2], strict=True))

    def __call__(self, parameters: Tensor, rows: Tensor) -> Pass:
        inputs, outputs = [rows], list[Tensor]()
        for weights, biases in self.layers(parameters):
            if outputs:
                last = outputs[-1]
                inputs.append((layer_norm(last, last.shape[-1:]) if self.norm else last).relu())
            outputs.append(torch.bmm(inputs[-1], weights).add_(biases))
        return Pass(inputs, outputs)


@dataclass(frozen=True)
class Transitions:
    """Every tensor starts with (runs, rows). A pair is an input of the network and a head."""

    input: Tensor
    head: Tensor
    reward: Tensor
    continuation: Tensor  # 0 where the episode ended
    next_inputs: Tensor  # (runs, rows, candidates, inputs): the pairs that a backup may use
    next_heads: Tensor  # (runs, rows, candidates); one input may serve them all

    def take(self, runs: Tensor, rows: Tensor) -> "Transitions":
        """Return the rows (len(runs), n) of these runs' logs."""
        places = (runs[:, None] * self.head.shape[1] + rows).ravel()
        columns = (getattr(self, field.name).flatten(0, 1) for field in fields(self))
        return Transitions(*(c.index_select(0, places).unflatten(0, rows.shape) for c in columns))


def head_count(critic: Critic) -> int:
    return (ARCHITECTURES[critic.architecture].heads and TASKS[critic.task].levels) or 1


def encode(critic: Critic, logs: Sequence[Experience]) -> Transitions:
    task = TASKS[critic.task]

    def pairs(observation: Matrix, pushes: Matrix) -> tuple[Array, Array]:
        if head_count(critic) > 1:
            return observation[:, None], task.level(pushes)
        action = np.eye(task.levels)[task.level(pushes)] if task.levels else pushes[..., None]
        repeated = np.repeat(observation[:, None], pushes.shape[1], axis=1)
        return np.concatenate([repeated, action], axis=2), np.zeros(pushes.shape, np.intp)

    def columns(log: Experience) -> tuple[Array, ...]:
        inputs, heads = pairs(log.observation, log.push[:, None])
        every = np.tile(np.linspace(-1, 1, task.levels or GRID), (len(heads), 1))
        candidates = every if ARCHITECTURES[critic.architecture].greedy else log.next_push[:, None]
        following = pairs(log.next_observation, candidates)
        return inputs[:, 0], heads[:, 0], log.reward, 1.0 - log.terminated, *following

    stacks = (torch.from_numpy(np.stack(c)) for c in zip(*map(columns, logs), strict=True))
    return Transitions(*(s.float() if s.is_floating_point() else s for s in stacks))


def values(forward: Pass, head: Tensor) -> Tensor:
    """Return Q (runs, rows) of the pairs whose inputs made this pass."""
    return forward.heads.gather(2, head[..., None])[..., 0]


def next_values(network: Network, parameters: Tensor, batch: Transitions) -> Tensor:
    """Return Q (runs, rows, candidates) of the next pairs. A backup takes the largest."""
    heads = network(parameters, batch.next_inputs.flatten(1, 2)).heads
    heads = heads.view(*batch.next_inputs.shape[:3], -1).expand(*batch.next_heads.shape, -1)
    return heads.gather(3, batch.next_heads[..., None])[..., 0]


def read_signals(
    network: Network,
    parameters: Tensor,
    target: Tensor,
    batch: Transitions,
    discount: float,
    bound: float,
) -> Signals:
    """Read one run's warning signals: `risk`, and the baselines max|Q| and SEEM.

    As in DQN, the target network picks the next action.
    """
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
