"""`two-sided` against `successor-svd` at d = 16, in CPU time and in peak memory.

Usage: python -m tests.benchmarks.two_sided, which adds a grid of a million pairs
"""

import multiprocessing
import resource
import time
import warnings

from stablerep import Problem, check, features, load_problem
from stablerep.problems.grids import grid_model
from stablerep.settings import ProblemSettings
from tests.benchmarks.growth import RSS_UNIT
from tests.benchmarks.peers import race, row
from tests.support.maps import four_rooms

METHODS, D = ("two-sided", "successor-svd"), 16


def compare(name, problem, rounds):
    warnings.simplefilter("ignore")
    sides = (lambda method=method: features(problem, method, D) for method in METHODS)
    (ours, phi), (peer, _) = race(*sides, rounds, time.process_time)
    assert check(phi, problem=problem).verdict == "stable"
    row(f"`two-sided`, {name}, d = {D}; `successor-svd`", ours, peer, "stable")


def grid(side):
    settings = ProblemSettings(data={"uniform_mix": 0.1})
    return Problem.from_model(grid_model(four_rooms(side), settings), settings, "grid")


def peak(problem, method):
    warnings.simplefilter("ignore")
    features(problem, method, D)
    return RSS_UNIT * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def run():
    compare("four rooms", load_problem(), 200)


if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        for side, rounds in ((161, 2), (501, 1)):
            problem = grid(side)
            compare(f"{problem.size:,} pairs", problem, rounds)
            peaks = (f"{own} {pool.apply(peak, (problem, own)):.2f} GB" for own in METHODS)
            print(f"| its peak memory | | | | {', '.join(peaks)} |", flush=True)
