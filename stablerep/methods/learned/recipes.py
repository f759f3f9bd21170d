"""A recipe is the settings of a training run, which say what the network is asked to predict.

Each objective is a squared error to a target. A target function takes the target network's rows,
some transitions and a generator, and returns one row of d targets for each transition.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from stablerep.linalg.arrays import Matrix, Sparse, Vector
from stablerep.methods.krylov import reward_powers
from stablerep.problems.model import Log
from stablerep.problems.planning import choice_matrix
from stablerep.problems.problem import Problem
from stablerep.settings import AnyCase, Block, Real, Whole

Targets: TypeAlias = Callable[[Matrix, Log, np.random.Generator], Matrix]


class Recipe(Block):
    objective: Annotated[
        Literal["schur", "krylov", "bootstrapped-krylov", "deflated-krylov"], AnyCase
    ]
    optimiser: Annotated[Literal["sgd", "rowwise", "adam"], AnyCase] = "adam"
    step_size: Annotated[Real, Field(gt=0)] = 1e-3
    # `cosine-if-noisy` anneals only if some logged pair has more than one outcome to average.
    schedule: Annotated[Literal["constant", "cosine", "cosine-if-noisy"], AnyCase] = "constant"
    # Steps between updates of the target network, which is also when `norms` and `qr` apply.
    # None is long enough for two passes over the pairs, and at least 100.
    target_period: Annotated[Whole, Field(ge=1)] | None = 10_000
    replay: Annotated[Literal["logged", "balanced"], AnyCase] = "logged"
    orthogonality: Annotated[Literal["none", "norms", "qr", "penalty"], AnyCase] = "none"
    penalty: Annotated[Real, Field(ge=0)] = 1e-3
    head: Annotated[Literal["learned", "identity"], AnyCase] = "learned"
    biases: bool = False  # in both layers, starting at zero
    # Transitions in the fixed log. None draws every minibatch afresh, as the paper does.
    log_size: Annotated[Whole, Field(ge=1, le=10**15)] | None = None
    targets: Annotated[Literal["expected", "rollouts"], AnyCase] = "expected"  # of `krylov`

    @model_validator(mode="after")
    def _biases_are_learned(self) -> Self:
        if self.biases and self.head == "identity":
            raise ValueError("biases need a learned head")
        return self


RECIPES = {
    "schur": Recipe(objective="schur", optimiser="sgd", step_size=4.0, orthogonality="norms"),
    "krylov": Recipe(objective="krylov"),
    "bootstrapped-krylov": Recipe(
        objective="bootstrapped-krylov",
        step_size=3e-3,
        schedule="cosine",
        target_period=100,
        replay="balanced",
        log_size=2_000_000,
    ),
    "orthogonal-schur": Recipe(
        objective="schur",
        optimiser="rowwise",
        step_size=1.0,
        schedule="cosine-if-noisy",
        head="identity",
        target_period=None,
        replay="balanced",
        orthogonality="qr",
        log_size=2_000_000,
    ),
}
RECIPES["deflated-krylov"] = RECIPES["orthogonal-schur"].model_copy(
    update={"objective": "deflated-krylov"}
)
PAPER_RECIPES = ("schur", "krylov")


def targets(problem: Problem, recipe: Recipe, d: int) -> Targets:
    """Return a recipe's target function. Only the paper's `krylov` objective gets the model."""
    if recipe.objective != "krylov":
        return partial(FROM_A_LOG[recipe.objective], choice_matrix(problem.policy))
    if recipe.targets == "rollouts":
        return partial(rollout_rewards, problem.transitions @ problem.choices, problem.reward)
    powers = np.ascontiguousarray(reward_powers(problem, d))  # the expectations P^(i−1) r
    return lambda _, batch, __: powers.take(batch.pairs, 0)


def next_features(choices: Sparse, network: Matrix, batch: Log, _: object) -> Matrix:
    """The Schur objective: E_π φ(s′, a′). Fitting it is one step of orthogonal iteration."""
    return _at_next_state(choices @ network[: choices.shape[1]], batch)


def next_heads(choices: Sparse, network: Matrix, batch: Log, _: object) -> Matrix:
    """Bootstrapped Krylov: head 1 predicts r, and head i + 1 predicts E_π f_i(s′, a′).

    Its fixed point is f_i = P^(i−1) r, and it needs one-step transitions only.
    """
    features, head, biases = np.split(network, np.cumsum([choices.shape[1], network.shape[1]]))
    values = choices @ features @ np.roll(head, 1, axis=1)
    shifted = _at_next_state(values + np.roll(biases[0], 1) if len(biases) else values, batch)
    shifted[:, 0] = batch.rewards
    return shifted


def next_deflated(choices: Sparse, network: Matrix, batch: Log, _: object) -> Matrix:
    """Deflated Krylov: column 0 predicts 1, column 1 r, and column j + 1 E_π φ_j(s′, a′).

    With a QR at each target update, a period is one sweep of Arnoldi's method.
    """
    shifted = np.roll(next_features(choices, network, batch, _), 1, axis=1)
    shifted[:, 0], shifted[:, 1:2] = 1.0, batch.rewards[:, None]
    return shifted


FROM_A_LOG = {
    "schur": next_features,
    "bootstrapped-krylov": next_heads,
    "deflated-krylov": next_deflated,
}


def rollout_rewards(
    chain: Sparse, reward: Vector, network: Matrix, batch: Log, rng: np.random.Generator
) -> Matrix:
    """The rewards of one rollout of a substochastic n × n chain, in which n means "ended"."""
    size, path = len(reward), [batch.pairs]
    edges = np.concatenate([[0.0], np.cumsum(chain.data)])
    starts, successors = np.append(chain.indptr, chain.nnz), np.append(chain.indices, size)
    while len(path) < network.shape[1]:
        points = edges[starts[path[-1]]] + rng.random(len(batch.pairs))
        entry = np.searchsorted(edges, points, "right") - 1
        path.append(np.where(entry < starts[path[-1] + 1], successors[entry], size))
    return np.append(reward, 0.0)[np.stack(path, axis=1)]


def _at_next_state(table: Matrix, batch: Log) -> Matrix:
    """Look up a function of states, which is zero once the episode has ended."""
    return np.vstack([table, np.zeros(table.shape[1])]).take(batch.next_states, 0)
