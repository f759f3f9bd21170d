"""The deflated Krylov basis where k = 1, against the orthogonal one, which does no search."""

import time
import warnings

import numpy as np

from stablerep import Problem, features, load_problem
from stablerep.problems.grids import grid_model
from stablerep.settings import ProblemSettings
from tests.benchmarks.peers import race, row
from tests.support.maps import four_rooms


def compare(name, problem, d, rounds):
    (ours, phi), (peer, plain) = race(
        lambda: features(problem, "deflated-krylov", d),
        lambda: features(problem, "orthogonal-krylov", d),
        rounds=rounds,
        clock=time.process_time,
    )
    outside = plain[:, :-1] - phi @ (phi.T @ (problem.xi[:, None] * plain[:, :-1]))
    assert np.allclose(phi[:, 0], 1)
    assert np.sqrt(problem.xi @ outside**2).max() < 1e-6
    agreement = "its span holds the constant and d − 1 Krylov vectors"
    row(f"`deflated-krylov`, {name}, d = {d}; `orthogonal-krylov`", ours, peer, agreement)


def run():
    compare("four rooms", load_problem(), 21, 200)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    settings = ProblemSettings(data={"uniform_mix": 0.1})
    grid = Problem.from_model(grid_model(four_rooms(501), settings), settings, "grid")
    compare(f"{grid.size:,} pairs", grid, 32, 3)
