"""Families of random problems. `problem.seed` draws one, and `problem.options` gives its sizes."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import scipy.ndimage
import scipy.sparse
from pydantic import Field

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Indices, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.problems.continuous import mountain_car, pendulum, puddle_world
from stablerep.problems.grids import grid_model
from stablerep.problems.model import Model
from stablerep.problems.planning import distances
from stablerep.problems.policies import HORIZON
from stablerep.settings import Block, Chance, ProblemSettings, Whole, validate

Count = Annotated[Whole, Field(ge=1, le=limits.PAIRS)]
MAZE_DRAWS = 100
MOST_MOVES = 50_000_000  # drawing and solving take about 50 bytes for each


class Maze(Block):
    size: Annotated[Whole, Field(ge=2, le=1_000)] = 9
    walls: Chance = 0.25


class Garnet(Block):
    states: Count = 50
    actions: Count = 4
    branching: Annotated[Whole, Field(ge=1, le=50)] = 2


class Chain(Block):
    states: Annotated[Count, Field(ge=2)] = 40
    success: Chance = 0.9


def maze(settings: ProblemSettings) -> Model:
    """A map with random walls, cut to the start's component. The goal is farthest from it."""
    own = validate(Maze, settings.options, "problem.options.")
    rng = generator(settings.seed, "maze")
    for _ in range(MAZE_DRAWS):
        parts = scipy.ndimage.label(rng.random((own.size, own.size)) >= own.walls)[0]
        start = tuple(rng.integers(own.size, size=2))
        if parts[start] and 2 * (floor := parts == parts[start]).sum() >= floor.size:
            break
    else:
        raise InputError("these mazes fall apart into small pieces. Lower problem.options.walls.")
    marks = np.where(floor, ".", "#")
    marks[start] = "S"
    # Each cell of the floor is joined to those below it and to its right.
    line, same = scipy.sparse.eye_array(own.size, k=1), scipy.sparse.eye_array(own.size)
    joins = (scipy.sparse.kron(line, same) + scipy.sparse.kron(same, line)).tocsr()
    cells = np.flatnonzero(floor)
    steps = distances((joins + joins.T)[cells][:, cells], marks.flat[cells] == "S")
    marks.flat[cells[steps.argmax()]] = "G"
    return grid_model("\n".join(map("".join, marks)), settings)


def garnet(settings: ProblemSettings) -> Model:
    """Each pair leads to a few random states, and a tenth of the states pay between 1 and 2."""
    own = validate(Garnet, settings.options, "problem.options.")
    rng = generator(settings.seed, "garnet")
    pairs, branches = own.states * own.actions, min(own.branching, own.states)
    limits.require("garnet, pairs", pairs, limits.PAIRS, "Lower its states or actions.")
    limits.require("garnet, moves", pairs * branches, MOST_MOVES, "Lower its states or branching.")
    ends = np.array([rng.choice(own.states, branches, replace=False) for _ in range(pairs)])
    reward, paying = np.zeros(own.states), max(1, own.states // 10)
    reward[rng.choice(own.states, paying, replace=False)] = rng.uniform(1, 2, paying)
    return _model(ends, rng.dirichlet(np.ones(branches), pairs), reward, np.arange(own.actions))


def chain(settings: ProblemSettings) -> Model:
    """States in a line, of which two pay 1. A move that fails goes the other way."""
    own = validate(Chain, settings.options, "problem.options.")
    rng = generator(settings.seed, "chain")
    limits.require("chain, pairs", 2 * own.states, limits.PAIRS, "Lower its states.")
    ends = np.clip(np.arange(own.states)[:, None, None] + [[-1, 1], [1, -1]], 0, own.states - 1)
    reward = np.zeros(own.states)
    reward[rng.choice(own.states, 2, replace=False)] = 1.0
    chances = np.tile([own.success, 1 - own.success], (2 * own.states, 1))
    moves = ends.reshape(-1, 2).astype(np.intp)
    model = _model(moves, chances, reward, np.array(["left", "right"]))
    return replace(model, observations=model.states[:, None])


FAMILIES = {"maze": maze, "garnet": garnet, "chain": chain}
FAMILIES |= {"mountain-car": mountain_car, "pendulum": pendulum, "puddle-world": puddle_world}


def _model(ends: Indices, chances: Matrix, reward: Vector, actions: Array) -> Model:
    """Return the model in which pair i leads to state ends[i, j] with chances[i, j]."""
    places = np.repeat(np.arange(len(ends)), ends.shape[1]), ends.ravel()
    moves = scipy.sparse.csr_array((chances.ravel(), places), shape=(len(ends), len(reward)))
    moves.eliminate_zeros()
    states = np.arange(len(reward))
    return Model(moves, np.repeat(reward, len(actions)), states, actions, horizon=HORIZON)
