"""Many small critics in one array, which a few batched products update, and their logs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from stablerep.linalg.arrays import Array, Matrix, Vector
from stablerep.studies.deep.runs import ARCHITECTURES, Critic
from stablerep.studies.deep.tasks import TASKS, Experience

GRID = 3  # a max over a continuous push tries this many, evenly spaced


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
