"""Wide features as users have them: a ReLU layer, and tile coding."""

import numpy as np
import scipy.sparse


def relu(rows, width, drift=0.1, seed=0):
    """Features of a noisy linear system that drifts away from the data, in float32."""
    rng = np.random.default_rng(seed)
    layer, states = rng.standard_normal((32, width)), rng.standard_normal((rows, 32))
    following = 0.9 * states + 0.5 * rng.standard_normal(states.shape) + drift
    return tuple(np.maximum(side @ layer, 0).astype(np.float32) for side in (states, following))


def tiles(points, tilings, side, actions, chosen):
    """Offset grids of side² tiles on the unit square, with one block of columns per action."""
    offsets = np.arange(tilings)[:, None] * [1, 3] % tilings / tilings
    cells = (points[:, None] * (side - 1) + offsets).astype(int)
    columns = ((chosen[:, None] * tilings + np.arange(tilings)) * side + cells[..., 0]) * side
    entries = (
        np.ones(columns.size),
        (columns + cells[..., 1]).ravel(),
        np.arange(0, columns.size + 1, tilings),
    )
    return scipy.sparse.csr_array(entries, shape=(len(points), actions * tilings * side**2))


def tile_coding(rows, tilings=8, side=8, actions=3, pull=0.0, seed=0):
    """A random walk with random actions. With a `pull`, the target heads for rare corners."""
    rng = np.random.default_rng(seed)
    chosen = rng.integers(actions, size=rows + 1)
    points = np.abs(np.cumsum(0.1 * rng.standard_normal((rows + 1, 2)), axis=0) % 2 - 1)
    if not pull:
        whole = tiles(points, tilings, side, actions, chosen)
        return whole[:-1], whole[1:]
    points = 0.5 + (points - 0.5) * rng.random((rows + 1, 1)) ** 0.5
    following = np.clip(
        points + pull * (points - 0.5) + 0.02 * rng.standard_normal(points.shape), 0, 1
    )
    return tuple(
        tiles(p[:-1], tilings, side, actions, a[:-1])
        for p, a in ((points, chosen), (following, 0 * chosen))
    )


def drifting_tiles(rows, tilings=8, side=14):
    """Uniform points that move by (0.03, 0.01) and wrap. A is stable, but not definite."""
    points, action = np.random.default_rng(0).random((rows, 2)), np.zeros(rows, int)
    return tuple(
        tiles(p, tilings, side, 1, action) for p in (points, np.add(points, [0.03, 0.01]) % 1)
    )
