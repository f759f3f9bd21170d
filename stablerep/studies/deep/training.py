"""Train critics on logs by semi-gradient TD with Adam, side by side, and see which diverge.

An auxiliary loss acts on a critic's features φ(s, a), the inputs of its last layer. It takes the
forward pass at the logged pairs, a function that gives the forward pass at the next pairs (by the
critic, or by a frozen copy), and the minibatch. It returns one loss for each run. The first head is
Q, and a loss may use the others for its own predictions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from stablerep.guard.health import DIVERGED
from stablerep.linalg.seeds import generator
from stablerep.studies.deep.network import (
    Network,
    Pass,
    Transitions,
    encode,
    head_count,
    next_values,
    read_signals,
    values,
)
from stablerep.studies.deep.spec import ARCHITECTURES, STRIDE, Critic, Member, Progress, Regimen
from stablerep.studies.deep.tasks import collect, returns

Ahead: TypeAlias = Callable[[bool], Pass]  # frozen or not -> the pass at the next pairs

REFRESH = 100  # steps between copies to the frozen network

BATCH = 32
ROWS = 1_024  # transitions on which the values and signals are measured
MEAN_DECAY, SQUARE_DECAY, ADAM_FLOOR = 0.9, 0.999, 1e-8  # PyTorch's defaults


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


class Ensemble:
    """The runs that are still training. Row i of every tensor belongs to run `alive[i]`."""

    def __init__(self, critic: Critic, network: Network, runs: Sequence[Member], start: Tensor):
        self.network, self.loss = network, LOSSES.get(critic.auxiliary or "")
        self.steps, self.alive = 0, torch.arange(len(runs))
        self.parameters, self.target, self.frozen = start, start.clone(), start.clone()
        self.mean, self.square = torch.zeros_like(start), torch.zeros_like(start)
        self.period, self.rate, self.step_size, self.weight = (
            torch.tensor([[float(getattr(run, name))] for run in runs])
            for name in ("period", "rate", "step_size", "weight")
        )

    def keep(self, rows: Tensor) -> None:
        vars(self).update({k: v[rows] for k, v in vars(self).items() if isinstance(v, Tensor)})

    def step(self, batch: Transitions, discount: float) -> None:
        live = self.parameters.detach().requires_grad_()
        following = next_values(self.network, self.target, batch).amax(2)
        backup = batch.reward + discount * batch.continuation * following
        here = self.network(live, batch.input)
        loss = (values(here, batch.head) - backup).square().mean(1)
        if self.loss:

            def ahead(frozen: bool) -> Pass:
                return self.network(self.frozen if frozen else live, batch.next_inputs[:, :, 0])

            loss = loss + self.weight[:, 0] * self.loss(here, ahead, batch)
        (gradient,) = torch.autograd.grad(loss.sum(), live)

        # torch.optim.Adam has one step size for a whole tensor, and these differ by row.
        self.steps += 1
        self.mean.lerp_(gradient, 1 - MEAN_DECAY)
        self.square.lerp_(gradient.square_(), 1 - SQUARE_DECAY)
        root = (1 - SQUARE_DECAY**self.steps) ** 0.5
        scale = torch.sqrt(self.square, out=gradient).add_(ADAM_FLOOR * root).div_(self.step_size)
        self.parameters.addcdiv_(self.mean, scale, value=root / (MEAN_DECAY**self.steps - 1))

        self.target.lerp_(self.parameters, self.rate * (self.steps % self.period == 0))
        if self.steps % REFRESH == 0:
            self.frozen.copy_(self.parameters)


@contextmanager
def _one_quick_thread() -> Iterator[None]:
    """Use one thread, and flush to 0 the slow subnormal numbers that Adam's moments decay to."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@_one_quick_thread()
def train(schedule: Regimen, runs: Sequence[Member], critic: Critic) -> list[Progress]:
    """Train each run until the last step, or until its values have diverged.

    A run's initial weights and minibatches depend only on its task, widths, behaviour and seed, so
    runs that differ only in a remedy are paired. Runs with no checks are scored against returns.
    """
    names = [(critic.task, run.behaviour, run.seed, schedule.transitions) for run in runs]
    data = encode(critic, [collect(*name) for name in names])
    bounds = data.reward.abs().amax(1).double() / (1 - schedule.discount)
    shape = ARCHITECTURES[critic.architecture]
    outputs = head_count(critic) + (shape.widths[-1] if critic.auxiliary in PREDICTIVE else 0)
    network = Network((data.input.shape[2], *shape.widths, outputs), shape.norm)

    def streams(purpose: str) -> list[np.random.Generator]:
        return [generator(r.seed, purpose, critic.task, r.behaviour, *shape.widths) for r in runs]

    start = torch.tensor(np.stack([network.initial(rng) for rng in streams("start")])).float()
    ensemble, draws = Ensemble(critic, network, runs, start), streams("minibatches")
    outcomes = [Progress() for _ in runs]
    first = torch.arange(min(ROWS, schedule.transitions))

    for step in range(STRIDE, schedule.steps + 1, STRIDE):
        alive = ensemble.alive
        rows = [draws[i].integers(schedule.transitions, size=(STRIDE, BATCH)) for i in alive]
        for minibatch in torch.from_numpy(np.stack(rows, axis=1)):
            ensemble.step(data.take(alive, minibatch), schedule.discount)

        batch = data.take(alive, first.expand(len(alive), -1))
        q = values(network(ensemble.parameters, batch.input), batch.head)
        ratios = q.abs().amax(1) / bounds[alive]
        for row, run in enumerate(alive.tolist()):
            outcome, own = outcomes[run], slice(row, row + 1)
            if not ratios[row] <= 1:
                outcome.impossible_at = outcome.impossible_at or step
            if not ratios[row] <= DIVERGED:
                outcome.diverged_at = step
            elif step in schedule.checks:
                outcome.readings[step] = read_signals(
                    network,
                    ensemble.parameters[own],
                    ensemble.target[own],
                    data.take(alive[own], first[None]),
                    schedule.discount,
                    float(bounds[run]),
                )
            elif step == schedule.steps and not schedule.checks:
                truth = returns(*names[run], schedule.discount)
                miss = q[row, : len(truth)].numpy() - truth
                outcome.error = float(np.linalg.norm(miss) / np.linalg.norm(truth))
            outcome.value_ratio = float(ratios[row])
        ensemble.keep(ratios <= DIVERGED)
        if not len(ensemble.alive):
            break
    return outcomes
