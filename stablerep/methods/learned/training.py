"""The network f(s, a) = φ(s, a)·W of Appendix C.4, and the loop that trains it for every recipe.

Inputs are one-hot, so the first layer is a table with one row φ(s, a) per pair. The d rows of the
output layer W, the head, are stored below it. If the layers have biases, two more rows follow: the
bias of f, then that of φ. A minibatch thus touches some rows of one array, which is all that an
optimiser needs to know.

The loop sees logs and a target function, and never a model. Seeds are trained side by side to share
the cost of each NumPy call. Results do not depend on which seeds are batched together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stablerep.linalg.arrays import Matrix, Stack, Vector
from stablerep.methods.learned.optimisers import Adam, Sgd
from stablerep.methods.learned.recipes import Recipe, Targets
from stablerep.methods.learned.replay import Replay
from stablerep.problems.model import Log

SHORTEST_PERIOD = 100
DRAWN_TOGETHER = 3_200  # transitions per seed whose targets are looked up in one go


def regression(
    rows: Stack, targets: Stack, weight: float, penalty: float, gradient: Stack
) -> Vector:
    """Return each seed's weight · Σ ‖f − y‖² + penalty · ‖E[φφᵀ] − I‖², over a minibatch.

    `rows` holds the batch's rows of the table, then the head and biases. The gradient with respect
    to each of them is written to `gradient`.
    """
    seeds, batch, d = targets.shape
    features, head = rows[:, :batch], rows[:, batch : batch + d]
    if biases := rows.shape[1] > batch + d:
        features, targets = features + rows[:, -1, None], targets - rows[:, -2, None]
    residuals = features @ head
    residuals -= targets
    scaled = (2 * weight) * residuals
    np.matmul(scaled, head.mT, out=gradient[:, :batch])
    np.matmul(features.mT, scaled, out=gradient[:, batch : batch + d])
    flat = residuals.reshape(seeds, -1)
    loss: Vector = weight * np.vecdot(flat, flat)
    if penalty:
        value, slope = orthogonality_penalty(features)
        loss += penalty * value
        gradient[:, :batch] += penalty * slope
    if biases:
        ones = np.ones(batch)
        gradient[:, -2], gradient[:, -1] = ones @ scaled, ones @ gradient[:, :batch]
    return loss


def orthogonality_penalty(features: Stack) -> tuple[Vector, Stack]:
    """Estimate ‖E[φφᵀ] − I‖²_F (Wu et al., 2018) from a minibatch, and give its gradient.

    The square of a mean needs two independent samples, so a row is never paired with itself.
    """
    _, batch, width = features.shape
    products = (features @ features.mT) * (1 - np.eye(batch))
    pairs = batch * (batch - 1)
    value = (products**2).sum(axis=(1, 2)) / pairs - 2 * (features**2).sum(axis=(1, 2)) / batch
    return value + width, (4 / pairs) * (products @ features) - (4 / batch) * features


def normalise(features: Matrix, distribution: Vector, orthogonality: str) -> tuple[Matrix, Matrix]:
    """Return Q and R with Φ = QR, where Q has unit columns (`norms`) or is orthonormal (`qr`)."""
    if orthogonality == "norms":
        norms = np.sqrt(distribution @ features**2)
        return features / norms, np.diag(norms)
    root = np.sqrt(distribution)[:, None]
    q, r = np.linalg.qr(root * features)
    signs = np.where(np.diag(r) < 0, -1.0, 1.0)  # so that Q stays near Φ
    return np.divide(q * signs, root, out=np.zeros_like(q), where=root > 0), signs[:, None] * r


@dataclass(frozen=True)
class Budget:
    d: int = 21
    batch: int = 32
    steps: int = 100_000
    records: int = 50  # snapshots after the initial one, evenly spaced


@dataclass(frozen=True)
class Snapshot:
    step: int
    features: Stack  # (seeds, n, d); not finite for a seed that has diverged
    loss: Vector  # per seed: the mean minibatch loss since the last snapshot; NaN at step 0


def initial_parameters(replay: Replay, recipe: Recipe, d: int) -> Matrix:
    """Draw normal features, of unit norm for Schur and else N(0, 1/n), and a N(0, 1/d) head."""
    size, rng = len(replay.distribution), replay.rng
    features, head = rng.standard_normal((size, d)), rng.standard_normal((d, d)) / np.sqrt(d)
    # A pair that is never replayed gets no gradient, and its noise would pass for signal.
    features[replay.distribution == 0] = 0.0
    features /= np.sqrt(replay.distribution @ features**2 if recipe.objective == "schur" else size)
    biases = np.zeros((2 if recipe.biases else 0, d))
    return np.vstack([features, head if recipe.head == "learned" else np.eye(d), biases])


class Training:
    """One network on `size` pairs for each log and generator."""

    def __init__(
        self,
        logs: Sequence[Log],
        size: int,
        targets: Targets,
        recipe: Recipe,
        budget: Budget,
        rngs: Sequence[np.random.Generator],
    ) -> None:
        self.targets, self.recipe, self.budget = targets, recipe, budget
        balanced = recipe.replay == "balanced"
        self.replays = [Replay(log, size, balanced, g) for log, g in zip(logs, rngs, strict=True)]
        tables = [initial_parameters(replay, recipe, budget.d) for replay in self.replays]
        self.size, self.network = size, np.stack(tables)
        self.table, self.frozen = self.network.reshape(-1, budget.d), self.network.copy()
        # Summed over features, the Schur loss overflows at the paper's step size of 4.
        self.weight = 1 / (budget.batch * (budget.d if recipe.objective == "schur" else 1))
        table, curvature = self.table, 2 * self.weight if recipe.optimiser == "rowwise" else None
        self.optimiser = Adam(table) if recipe.optimiser == "adam" else Sgd(table, curvature)

    def snapshots(self) -> Iterator[Snapshot]:
        """Train to the end of the budget, yielding the features at the start and at each record."""
        recipe, budget, seeds, size = self.recipe, self.budget, len(self.replays), self.size
        yield Snapshot(0, self.network[:, :size].copy(), np.full(seeds, np.nan))
        period = recipe.target_period or max(SHORTEST_PERIOD, -(-2 * size // budget.batch))
        step, longest = 0, max(1, DRAWN_TOGETHER // budget.batch)
        marks = {-(-budget.steps * k // budget.records) for k in range(1, budget.records + 1)}
        for mark in sorted(marks):
            total, since = np.zeros(seeds), step
            with np.errstate(all="ignore"):  # divergence is a result, which the snapshots show
                while step < mark:
                    count = min(longest, period - step % period, mark - step)
                    total += self._advance(step, count)
                    step += count
                    if step % period == 0:
                        self._refresh()
            # Under an identity head, between target updates some rows hold Φ and others PΦ.
            shown = self.frozen if recipe.head == "identity" and step >= period else self.network
            yield Snapshot(step, shown[:, :size].copy(), total / (step - since))

    def _advance(self, step: int, count: int) -> Vector:
        """Take `count` steps against the present target network; return each seed's summed loss."""
        recipe, batch, d = self.recipe, self.budget.batch, self.budget.d
        seeds, height, _ = self.network.shape
        shared = np.arange(self.size, height)  # the rows that every minibatch touches
        rows = np.empty((count, seeds, batch + len(shared)), dtype=np.intp)
        wanted = np.empty((count, seeds, batch, d))
        for k, replay in enumerate(self.replays):
            drawn = replay.draw(count * batch)
            values = self.targets(self.frozen[k], drawn, replay.rng)
            wanted[:, k] = values.reshape(count, batch, d)
            rows[:, k, :batch] = k * height + drawn.pairs.reshape(count, batch)
            rows[:, k, batch:] = k * height + shared

        gradient, loss = np.empty((*rows.shape[1:], d)), np.zeros(seeds)
        step_sizes = self._step_sizes(step, count)
        penalty = recipe.penalty if recipe.orthogonality == "penalty" else 0.0
        for t in range(count):
            touched = self.table.take(rows[t], 0)
            loss += regression(touched, wanted[t], self.weight, penalty, gradient)
            if recipe.head == "identity":
                gradient[:, batch:] = 0.0
            self.optimiser.step(rows[t], gradient, step_sizes[t])
        if recipe.biases:  # φ is the table plus its bias, so the bias can move into the table
            self.network[:, : self.size] += self.network[:, -1, None]
            self.network[:, -1] = 0.0
        return loss

    def _step_sizes(self, step: int, count: int) -> Matrix:
        """Return the next `count` step sizes of each seed."""
        cosine, if_noisy = (self.recipe.schedule == s for s in ("cosine", "cosine-if-noisy"))
        annealed = [cosine or (if_noisy and replay.noisy) for replay in self.replays]
        progress = np.outer(np.arange(step, step + count) / self.budget.steps, annealed)
        sizes: Matrix = self.recipe.step_size * (1 + np.cos(np.pi * progress)) / 2
        return sizes

    def _refresh(self) -> None:
        """Renormalise the features, and update the target network."""
        if (kind := self.recipe.orthogonality) in ("norms", "qr"):
            for parameters, replay in zip(self.network, self.replays, strict=True):
                features, head = parameters[: self.size], parameters[self.size :][: self.budget.d]
                features[:], factor = normalise(features, replay.distribution, kind)
                if self.recipe.head == "learned":
                    head[:] = factor @ head  # so that f is unchanged
        self.frozen[:] = self.network
