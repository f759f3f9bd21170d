"""Many small critics in one array, so that a few batched products update them all."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from stablerep.linalg.arrays import Vector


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
