"""Estimate how much a sparse LU factorisation would fill in, from its graph in linear time."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from stablerep.linalg.arrays import Indices, Sparse

SMALL = 1_000  # nodes: even a dense matrix of this order is factored in a tenth of a second
HUBS = 100


def front(matrix: Sparse) -> int:
    """Estimate the order of the largest dense block in the LU factors, which cost about its cube.

    That block is a separator of the graph, and so is every level of a breadth-first search. The
    widest level has about √n nodes on a plane grid, and a fixed share of n on a random graph. The
    estimate is that width once hubs are set aside, or twice the number of independent cycles if
    that is less.
    """
    size: int = matrix.shape[0]
    if size <= SMALL:
        return size
    links = scipy.sparse.csr_array(matrix != 0)
    links += links.T
    # A hub, such as a state that every other can fall into, or the ends of a rare shortcut, would
    # widen every level. Elimination leaves them until last, where each adds one row.
    degrees = np.diff(links.indptr)
    hubs = degrees > min(np.sqrt(size), np.partition(degrees, -HUBS)[-HUBS])
    links.data &= ~(hubs[links.indices] | np.repeat(hubs, degrees))
    links.eliminate_zeros()
    links = scipy.sparse.csr_matrix((np.ones(links.nnz), links.indices, links.indptr), links.shape)
    # The graph is symmetric, so its strong components are its components.
    count, parts = connected_components(links, connection="strong")
    # Trees are wide, but they and paths cause no fill. Each cycle leaves at most two nodes.
    edges = (links.nnz - np.count_nonzero(links.diagonal())) // 2
    cycles = edges - len(parts) + count
    return min(size, int(hubs.sum() + min(2 * cycles + 1, _widest_level(links, parts))))


def fills_little(size: int, order: int) -> bool:
    """Tell whether a matrix with a front of this order factors as cheaply as a plane grid."""
    return size <= SMALL or order <= 3 * size**0.5 + 2 * HUBS


def _widest_level(links: Sparse, parts: Indices) -> float:
    """Return the 3-norm of the components' widest levels, since their cubes add up to the cost."""
    _, roots, sizes = np.unique(parts, return_index=True, return_counts=True)
    depths = dijkstra(links, indices=roots, min_only=True)
    offsets = np.cumsum(sizes) - sizes
    levels = np.bincount(offsets[parts] + depths.astype(np.intp))
    return float(np.linalg.norm(np.maximum.reduceat(levels, offsets), 3))
