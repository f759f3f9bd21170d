"""Grid worlds from text maps."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.problems.model import Grid, Model
from stablerep.problems.policies import HORIZON
from stablerep.settings import ProblemSettings

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}

# The map of Sutton, Precup and Singh (1999), with the start and goal of Appendix C.1.
FOUR_ROOMS = """\
#############
#.....#....G#
#.....#.....#
#...........#
#.....#.....#
#.....#.....#
##.####.....#
#.....###.###
#.....#.....#
#..S..#.....#
#...........#
#.....#.....#
#############
"""


def grid_model(text: str, settings: ProblemSettings) -> Model:
    """Return the process on a map's free cells. Any action taken in a goal pays 1."""
    name, slip, actions = settings.source, settings.slip, len(MOVES)
    limits.require(
        f"{name}, pairs", actions * sum(map(text.count, ".SGsg ")), limits.PAIRS, "Shrink it."
    )
    rows, lines, indent = _parse(text, name)
    marks = np.array([list(row) for row in rows])
    cells = np.argwhere(marks != "#")
    starts, goals = (marks[marks != "#"] == mark for mark in "SG")
    if not (size := len(cells)):
        raise InputError(f"{name} has only walls. Mark its floor with '.'.")
    notes = [f"{name} has no S, so every cell is a start."] * (not starts.any())
    notes += [f"{name} has no G, so nothing pays."] * (not goals.any())
    starts |= not starts.any()

    # The padding makes the edge of a map without an outer wall act as one.
    index = np.full((marks.shape[0] + 2, marks.shape[1] + 2), -1)
    index[tuple(cells.T + 1)] = np.arange(size)
    ahead = np.stack([index[tuple((cells + 1 + move).T)] for move in MOVES.values()], axis=1)
    ahead = np.where(ahead < 0, np.arange(size)[:, None], ahead)
    transitions = scipy.sparse.eye_array(size, format="csr")[ahead.ravel()]
    if slip:
        mixing = (1 - slip) * np.eye(actions) + slip / actions
        transitions = scipy.sparse.kron(scipy.sparse.eye_array(size), mixing) @ transitions

    start, reward = starts / starts.sum(), np.repeat(goals, actions).astype(np.float64)
    if settings.goal != "continue":  # a goal's rows are replaced, by nothing if it terminates
        transitions = transitions.multiply(1 - reward[:, None])
        if settings.goal == "absorb":
            transitions += scipy.sparse.kron(scipy.sparse.diags_array(1.0 * goals), [[1]] * actions)
        if settings.goal == "restart":
            transitions += scipy.sparse.kron(reward[:, None], start[None])
    transitions = scipy.sparse.csr_array(transitions)
    transitions.eliminate_zeros()

    labels = np.array([f"({row}, {column})" for row, column in cells.tolist()])
    model = Model(transitions, reward, labels, np.array(list(MOVES)), start, grid=Grid(rows, cells))
    if goals.any() and not (model.reachable() & goals).any():
        row, column = cells[goals][0]
        raise InputError(
            f"{name}, line {lines[row]}, column {indent + column + 1}: the goal is walled off, "
            "and no start can reach it. Open a way from S to G."
        )
    return replace(model, horizon=HORIZON, observations=cells, notes=tuple(notes))


def random_walk() -> Model:
    """Return the lazy walk on the four-room states. It is symmetric, so uniform ξ is on-policy."""
    rooms = grid_model(FOUR_ROOMS, ProblemSettings())
    size = len(rooms.states)
    return replace(
        rooms,
        transitions=(scipy.sparse.eye_array(size, format="csr") + rooms.uniform_chain()) / 2,
        reward=rooms.reward[:: len(MOVES)].copy(),
        actions=np.array(["walk"]),
        xi=np.full(size, 1 / size),
    )


def _parse(text: str, name: str) -> tuple[tuple[str, ...], list[int], int]:
    """Return a map's rows in '#.SG', the line that each came from, and their indentation."""
    lines = {n: line.rstrip() for n, line in enumerate(text.splitlines(), 1) if line.strip()}
    if not lines:
        raise InputError(f"{name} is empty. Draw a map with '#', '.', 'S' and 'G'.")
    indent = min(len(line) - len(line.lstrip()) for line in lines.values())
    for number, line in lines.items():
        if stray := line[indent:].lstrip("#. SGsg"):
            raise InputError(
                f"{name}, line {number}, column {len(line) - len(stray) + 1}: {stray[0]!r} is not "
                "a map symbol. Use '#' for a wall, '.' or a space for floor, 'S' and 'G', and "
                "remove any title or comment."
            )
    widths = [len(line) for line in lines.values()]
    usual = int(np.bincount(widths).argmax())
    for number, width in zip(lines, widths, strict=True):
        if width != usual:
            raise InputError(
                f"{name}, line {number}, column {min(width, usual) + 1}: the map is ragged. This "
                f"row has {width - indent} cells and others have {usual - indent}. Pad it with '#'."
            )
    rows = tuple(line[indent:].upper().replace(" ", ".") for line in lines.values())
    return rows, list(lines), indent
