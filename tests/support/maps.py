"""Maps and models of any size, for tests and benchmarks."""

import numpy as np
import scipy.sparse


def four_rooms(side):
    """Return a side × side map of four equal rooms, with the start and goal in opposite ones."""
    cells, middle, quarter = np.full((side, side), "."), side // 2, side // 4
    cells[[0, middle, -1], :] = cells[:, [0, middle, -1]] = "#"
    cells[middle, [quarter, -quarter - 1]] = cells[[quarter, -quarter - 1], middle] = "."
    cells[-quarter - 1, quarter], cells[1, -2] = "S", "G"
    return "".join("".join(row) + "\n" for row in cells)


def open_grid(side):
    """Return a map with no walls, which is symmetric about the line from start to goal."""
    return (
        "S" + "." * (side - 1) + "\n" + ("." * side + "\n") * (side - 2) + "." * (side - 1) + "G\n"
    )


def random_model(pairs, successors=3, actions=4, seed=0):
    """Return P (sparse) and r of a model in which each pair leads to a few states at random."""
    rng, states = np.random.default_rng(seed), pairs // actions
    places = np.repeat(np.arange(pairs), successors), rng.integers(states, size=pairs * successors)
    chances = rng.dirichlet(np.ones(successors), pairs).ravel()
    return scipy.sparse.csr_array((chances, places), shape=(pairs, states)), rng.normal(size=pairs)
