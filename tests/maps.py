"""Maps of any size, for tests and benchmarks."""

import numpy as np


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
