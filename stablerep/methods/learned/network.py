"""The one trunk and the one loop that turn a loss into a learner. This needs PyTorch."""

import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial, wraps
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from stablerep.exceptions import InputError, whole
from stablerep.methods.learned.learners import Data
from stablerep.methods.learned.observations import standardised

Records: TypeAlias = Iterator[tuple[int, Tensor]]

BETAS = 0.9, 0.95  # of Adam: a short memory of the gradients' size suits targets that move
SCALE_DRAWS = 2**16  # transitions that give the scale and the range of rewards
CHUNK = 2**9  # states in one pass without gradients: few enough to stay in the cache


@dataclass(frozen=True)
class NetworkBatch:
    """What a loss gets at each step, for B independent transitions.

    - `phi` (B, d): the features, with gradients.
    - `next_phi` (B, d): the target network's next features, averaged over π, and 0 at an ending.
    - `online_next_phi()` (B, d): the same with gradients, at one next action drawn from π.
    - `observation` (B, k): flat and standardised.
    - `reward` (B,): scaled to a root mean square of 1. `reward_range` is its max less its min.
    - `M` (d, d) and `w` (d,): heads that are trained too. `target_w` is the target network's w.
    - `memory`: whatever the loss keeps from step to step. An `nn.Module` that it puts there at the
      first step is trained too.
    """

    phi: Tensor
    next_phi: Tensor
    online_next_phi: Callable[[], Tensor]
    observation: Tensor
    reward: Tensor
    reward_range: float
    discount: float
    M: Tensor
    w: Tensor
    target_w: Tensor
    memory: dict[str, Any]


def network(loss: Callable[..., Tensor]) -> Callable[..., Records]:
    """Make a learner of `loss(batch, **params)`, which returns a scalar for a `NetworkBatch`.

    The learner takes the loss's own parameters, and `steps`, `batch`, `rate`, `width` and `period`.
    It takes `steps` Adam steps on `batch` transitions each, at a rate that falls from `rate` to 0
    on a cosine. The trunk has two layers of `width` with LayerNorm and ReLU, and d outputs for each
    action. The target network and the rate are refreshed every `period` steps.
    """
    data, d, _, *shared = inspect.signature(train).parameters.values()
    _, *own = inspect.signature(loss).parameters.values()

    @wraps(loss)
    def learner(data: Data, d: int, **params: Any) -> Records:
        settings = {p.name: params.pop(p.name) for p in shared if p.name in params}
        yield from train(data, d, partial(loss, **params), **settings)

    # A survey checks its `params` against this, before any work.
    keywords = (p.replace(kind=max(p.kind, p.KEYWORD_ONLY)) for p in (*shared, *own))
    vars(learner)["__signature__"] = inspect.Signature([data, d, *keywords])
    return learner


def trunk(inputs: int, width: int, outputs: int) -> nn.Module:
    first = nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU(inplace=True)
    second = nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU(inplace=True)
    return nn.Sequential(*first, *second, nn.Linear(width, outputs))


def train(
    data: Data,
    d: int,
    loss: Callable[[NetworkBatch], Tensor],
    steps: int = 4_000,
    batch: int = 256,
    rate: float = 1e-2,
    width: int = 64,
    period: int = 100,
) -> Records:
    """Yield every pair's features (n, d) after training, or NaN if the loss is not finite."""
    steps, batch, period = whole("steps", steps), whole("batch", batch, 2), whole("period", period)
    if not (isinstance(rate, Real) and float(rate) >= 0):  # 0 leaves the network as drawn
        raise InputError(f"rate is {rate!r}. It must be a number, at least 0.")
    floats = partial(torch.tensor, dtype=torch.get_default_dtype())
    seen, policy, actions = floats(standardised(data)), floats(data.policy), data.policy.shape[1]
    rewards = data.sample(SCALE_DRAWS).reward
    scale = math.sqrt(np.mean(rewards**2)) or 1.0
    net = trunk(seen.shape[1], whole("width", width), actions * d)
    M, w = nn.Parameter(torch.eye(d)), nn.Parameter(torch.randn(d) / math.sqrt(d))
    memory: dict[str, Any] = {}
    make = partial(
        NetworkBatch, reward_range=np.ptp(rewards) / scale, discount=data.discount, memory=memory
    )
    firsts = actions * torch.arange(batch)

    @cache
    def optimiser() -> torch.optim.Adam:
        heads = nn.ModuleList(own for own in memory.values() if isinstance(own, nn.Module))
        return torch.optim.Adam(
            [*net.parameters(), M, w, *heads.parameters()], rate, BETAS, fused=True
        )

    def features(pairs: Tensor) -> Tensor:
        outputs: Tensor = net(seen.index_select(0, pairs // actions))
        return outputs.view(-1, d).index_select(0, firsts + pairs % actions)

    def following(pairs: Tensor, continuation: Tensor) -> Tensor:
        return continuation[:, None] * features(pairs)

    def table(states: Tensor) -> Tensor:
        with torch.no_grad():
            outputs = [net(seen[part]) for part in torch.split(states, CHUNK)]
        return torch.cat(outputs).view(-1, actions, d)

    for first in range(0, steps, period):
        # One pass gives a whole period's targets, so the target network needs no copy.
        drawn = data.sample(min(period, steps - first) * batch)
        pair, next_pair = torch.tensor(drawn.pair), torch.tensor(drawn.next_pair)
        reward, going_on = floats(drawn.reward / scale), floats(drawn.continuation)
        states, places = (next_pair // actions).unique(return_inverse=True)
        means = (policy[states, :, None] * table(states)).sum(dim=1)
        next_phi, target_w = going_on[:, None] * means[places], w.detach().clone()
        pace = rate * (1 + math.cos(math.pi * first / steps)) / 2
        columns = pair, next_phi, next_pair, going_on, reward
        batches = zip(*(torch.split(column, batch) for column in columns), strict=True)
        for now, target, later, live, r in batches:
            online, x = partial(following, later, live), seen.index_select(0, now // actions)
            value = loss(make(features(now), target, online, x, r, M=M, w=w, target_w=target_w))
            if not (isinstance(value, Tensor) and value.numel() == 1):
                raise InputError("a loss must return a tensor that holds one number.")
            (adam := optimiser()).param_groups[0]["lr"] = pace
            adam.zero_grad()
            torch.autograd.backward(value)
            adam.step()
        if not value.isfinite():
            yield first, torch.full((data.size, d), torch.nan)
            return
    yield steps, table(torch.arange(len(seen))).view(-1, d)
