"""Families with continuous dynamics on a grid, so that networks must generalise but Q is exact.

A step leads to the four grid points around where it lands, with bilinear weights.
"""

from typing import Annotated

import numpy as np
import scipy.sparse
from pydantic import Field

from stablerep.linalg.arrays import Array, Mask, Matrix, Sparse, Vector
from stablerep.linalg.seeds import generator
from stablerep.problems.model import Model
from stablerep.problems.policies import HORIZON
from stablerep.settings import Block, ProblemSettings, Real, Whole, validate

Size = Annotated[Whole, Field(ge=2, le=1_000)]
SIDE = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])  # up, right, down and left


class Powered(Block):
    size: Size = 64
    power: Annotated[Real, Field(gt=0)] | None = None  # scales the force; drawn if None


class Puddles(Block):
    size: Size = 64
    centres: Annotated[list[tuple[Real, Real]], Field(min_length=1)] | None = None


def mountain_car(settings: ProblemSettings) -> Model:
    """Four steps of Mountain Car (Moore, 1990) as in Gymnasium. It ends once x reaches 0.5."""
    size, power = _size_and_power(settings, "mountain-car")
    axes = np.linspace(-1.2, 0.5, size), np.linspace(-0.07, 0.07, size)
    x, v = (points := _points(axes)).T[:, :, None]
    force, ended = 0.001 * power * np.array([-1, 0, 1]), np.zeros((len(x), 3), dtype=bool)
    for _ in range(4):
        v = np.clip(v + force - 0.0025 * np.cos(3 * x), -0.07, 0.07)
        x = np.clip(x + v, -1.2, 0.6)
        v = np.where((x == -1.2) & (v < 0), 0.0, v)
        ended |= x >= 0.5
    moves = _bilinear(axes, x, v, ended)
    return _model(moves, np.full(x.size, -1.0), ["left", "coast", "right"], points)


def pendulum(settings: ProblemSettings) -> Model:
    """Two steps of Gymnasium's Pendulum, with its reward before the first."""
    size, power = _size_and_power(settings, "pendulum")
    axes = np.linspace(-np.pi, np.pi, size, endpoint=False), np.linspace(-8, 8, size)
    angle, v = _points(axes).T[:, :, None]
    seen, torque = np.hstack([np.cos(angle), np.sin(angle), v]), 2 * power * np.array([-1, 0, 1])
    reward = -(angle**2 + 0.1 * v**2 + 0.001 * torque**2)
    for _ in range(2):
        v = np.clip(v + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
        angle = angle + 0.05 * v
    moves = _bilinear(axes, angle, v, np.zeros(v.shape, dtype=bool), wraps=True)
    return _model(moves, reward.ravel(), ["left", "none", "right"], seen)


def puddle_world(settings: ProblemSettings) -> Model:
    """Moves of 0.05 and a gust of 0.015 in the unit square, to its top right past three puddles."""
    own = validate(Puddles, settings.options, "problem.options.")
    drawn = generator(settings.seed, "puddle-world").uniform(0.15, 0.85, (3, 2))
    points = _points(axes := (np.linspace(0, 1, own.size),) * 2)
    distances = np.linalg.norm(points[:, None] - np.array(own.centres or drawn), axis=2)
    reward = -1 - 40 * np.maximum(0.15 - distances.min(axis=1), 0)
    ended = np.repeat(points.sum(axis=1, keepdims=True) >= 1.9, len(SIDE), axis=1)
    landings = (np.clip(points[:, None] + 0.05 * SIDE + 0.015 * gust, 0, 1) for gust in SIDE)
    moves = sum(_bilinear(axes, own[..., 0], own[..., 1], ended) for own in landings) / len(SIDE)
    return _model(moves, np.repeat(reward, len(SIDE)), ["up", "right", "down", "left"], points)


def _size_and_power(settings: ProblemSettings, name: str) -> tuple[int, float]:
    own = validate(Powered, settings.options, "problem.options.")
    return own.size, own.power or generator(settings.seed, name).uniform(0.8, 1.25)


def _points(axes: tuple[Vector, ...]) -> Matrix:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def _bilinear(
    axes: tuple[Vector, ...], x: Matrix, y: Matrix, ended: Mask, wraps: bool = False
) -> Sparse:
    """Return the moves (n, S) of pairs that land at (x, y), each (S, A). The x axis may wrap."""
    size, corners = len(axes[0]), []
    for axis, values, circular in zip(axes, (x, y), (wraps, False), strict=True):
        places = (values.ravel() - axis[0]) / (axis[1] - axis[0])
        places = places if circular else np.clip(places, 0, size - 1)
        below = np.floor(places)
        weights = np.stack([1 + below - places, places - below])
        corners.append((np.stack([below, below + 1]).astype(np.intp) % size, weights))
    (rows, across), (columns, along) = corners
    chances, states = across[:, None] * along * ~ended.ravel(), rows[:, None] * size + columns
    pairs = np.broadcast_to(np.arange(x.size), states.shape)
    entries = chances.ravel(), (pairs.ravel(), states.ravel())
    moves = scipy.sparse.csr_array(entries, shape=(x.size, size**2))
    moves.eliminate_zeros()
    return moves


def _model(moves: Sparse, reward: Vector, actions: list[str], seen: Array) -> Model:
    states = np.arange(len(seen))
    return Model(moves, reward, states, np.array(actions), horizon=HORIZON, observations=seen)
