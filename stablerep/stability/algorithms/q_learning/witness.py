"""Search for a ray along which Q-learning diverges: F(θ) = cθ with c > 0."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from stablerep.linalg.arrays import Indices, Matrix, Vector
from stablerep.linalg.inertia import discs
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import TIE
from stablerep.stability.projection.choices import Choices
from stablerep.stability.projection.operator import ProjectedOperator

STEPS = 400
STARTS, POLICIES = (8, 48), (8, 300)  # the least and the most
# Between those, each of the two parts of the search makes about this many multiplications.
WORK = 10**10
# In units of 1/‖ΦᵀΞΦ‖. Long steps, which are implicit in that matrix, reach slow directions.
STEP_SIZES = (0.3, 1.0, 10.0, 1e3)


@dataclass(frozen=True)
class Ray:
    theta: Vector  # of unit length
    rate: float  # c
    strict: bool  # no two different options tie for the best


def search(choices: Choices, operator: ProjectedOperator) -> tuple[Ray | None, Vector, int]:
    """Return the fastest ray that was found, how much each run grew, and the policies tried.

    F is followed on the unit sphere from several starts. Each greedy policy reached gives the
    rightmost eigenvector of its own F, and that gives a ray or another policy to try.
    """
    width = len(choices.gram)
    starts = int(np.clip(WORK // (STEPS * max(1, choices.options.size)), *STARTS))
    budget = int(np.clip(WORK // (width**2 * (20 * width + 2 * len(choices.pull))), *POLICIES))
    ends, growth = _follow(choices, operator, starts)
    queue, tried, rays = deque(ends.T), set[bytes](), []
    while queue and len(tried) < budget:
        actions = choices.values(queue.popleft()).argmax(axis=1)
        if actions.tobytes() in tried:
            continue
        tried.add(actions.tobytes())
        matrix, error = choices.linear(actions)
        values, vectors, radii = discs(-matrix, error)
        top = int(values.real.argmax())
        if values[top].real <= radii[top]:
            continue
        theta = vectors[:, top].real / np.linalg.norm(vectors[:, top].real)
        # A ray through directions that the rank cut left out is no part of the verdict.
        counted = np.linalg.norm(operator.row_space.T @ theta) > 0.5
        for signed in (theta, -theta):
            ray = (
                None if values[top].imag else _verified(choices, signed, values[top].real, actions)
            )
            if ray is None:
                queue.appendleft(signed)
            elif counted:
                rays.append(ray)
    return max(rays, key=lambda ray: (ray.strict, ray.rate), default=None), growth, len(tried)


def _follow(choices: Choices, operator: ProjectedOperator, starts: int) -> tuple[Matrix, Vector]:
    """Return where runs on the unit sphere end, (d, starts), those that grow fastest first.

    With them comes the log of the factor by which the values grew in the second half of each run
    with long steps. The others end before their slow modes have moved.
    """
    rotation, singular, _ = np.linalg.svd(operator.triangle)
    axes, rates = operator.row_space @ rotation, singular[:, None] ** 2  # of ΦᵀΞΦ
    coordinates = generator(0, "witness").standard_normal((operator.rank, starts))
    coordinates[:, ::3] /= singular[:, None]  # so that every direction has a share of the values
    steps = np.resize(STEP_SIZES, starts) / rates[0]
    lengths, sizes = np.empty((2, STEPS, starts))
    for step in range(STEPS):
        pushed = axes.T @ choices.update(axes @ coordinates)
        coordinates += steps * pushed / (1 + steps * rates)
        lengths[step] = np.linalg.norm(coordinates, axis=0) + np.finfo(np.float64).tiny
        coordinates /= lengths[step]
        sizes[step] = np.linalg.norm(singular[:, None] * coordinates, axis=0)
    growth = (coordinates * (axes.T @ choices.update(axes @ coordinates))).sum(axis=0)
    ends: Matrix = axes @ coordinates[:, np.argsort(-growth, kind="stable")]
    with np.errstate(all="ignore"):  # a run may reach 0
        grown = np.log(lengths[STEPS // 2 + 1 :]).sum(axis=0) + np.log(
            sizes[-1] / sizes[STEPS // 2]
        )
    return ends, grown[steps * rates[0] > 2]


def _verified(choices: Choices, theta: Vector, rate: float, actions: Indices) -> Ray | None:
    """Check afresh that the actions are greedy for θ, to rounding, and that F(θ) = cθ."""
    values, rows = choices.values(theta), np.arange(len(actions))
    gaps, sizes = values[rows, actions][:, None] - values, (choices.sizes @ np.abs(theta))[:, None]
    residual = np.linalg.norm(choices.update(theta) - rate * theta)
    if (gaps < -choices.unit * sizes).any() or residual > np.sqrt(TIE) * rate:
        return None
    differences = np.abs(choices.options - choices.options[rows, actions][:, None]).max(axis=2)
    alike = differences <= TIE * choices.sizes.max(axis=1, keepdims=True)
    return Ray(theta, float(rate), strict=bool((alike | (gaps > TIE * sizes)).all()))
