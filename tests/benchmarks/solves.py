"""Q on a random graph and on a grid, against the SciPy solver that suits each, and the other."""

import time
from dataclasses import replace

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import bicgstab, splu

from stablerep import Problem
from stablerep.problems.grids import grid_model
from stablerep.settings import ProblemSettings
from tests.benchmarks.peers import race, row
from tests.support.maps import four_rooms, random_model


def by_factors(matrix, right):
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve(right)


def by_iteration(matrix, right):
    return bicgstab(matrix, right, rtol=1e-13)[0]


def compare(name, problem, solver, solve):
    def plain():
        chain = problem.choices @ problem.transitions
        matrix = scipy.sparse.eye_array(chain.shape[0]) - problem.discount * chain
        values = solve(matrix, problem.choices @ problem.reward)
        return problem.reward + problem.discount * (problem.transitions @ values)

    (ours, mine), (peer, theirs) = race(
        lambda: replace(problem).values, plain, rounds=3, clock=time.process_time
    )
    gap = np.abs(mine - theirs).max() / np.abs(theirs).max()
    assert gap < 1e-10
    row(f"Q, {name} of {problem.size:,} pairs; {solver}", ours, peer, f"within {gap:.0e}")


def run():
    small, large = (Problem.from_arrays(*random_model(pairs)) for pairs in (16_000, 100_000))
    compare("random model", small, "sparse LU", by_factors)
    compare("random model", large, "BiCGSTAB", by_iteration)
    settings = ProblemSettings()
    grid = Problem.from_model(grid_model(four_rooms(161), settings), settings, "grid")
    compare("grid", grid, "sparse LU", by_factors)
