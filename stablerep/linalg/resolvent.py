"""Solves with I − γC for a substochastic C: by LU where it fills in little, else by iteration.

Both routes are accurate in each entry, and not only in norm. Values shrink as γ^distance from a
reward, and the greedy policy far from it is read from their leading digits.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree
from scipy.sparse.linalg import LinearOperator, bicgstab, gcrotmk, splu

from stablerep import limits
from stablerep.exceptions import NoConvergenceError
from stablerep.linalg.arrays import Indices, Matrix, Operator, Sparse, Vector
from stablerep.linalg.tolerances import EPS, rounding

# Factoring takes about as long as front³ / (DENSE_SPEED · nonzeros) steps of an iteration.
DENSE_SPEED = 5
USUAL_PRODUCTS = 100  # of one iterative solve on a random graph
PLAIN_PRODUCTS = 600  # a round that needs more than this turns the preconditioner on
PRODUCTS = 20_000  # of one solve, before it gives up
REDUCTION = 1e-8  # of the residual, in one round of refinement: two rounds reach rounding
PANEL = 4  # columns factored together: on large grids, a third faster than SuperLU's default
UNDERFLOW = np.finfo(np.float64).tiny / EPS  # below this, a residual cannot be formed
HEADROOM = 128  # b is scaled up to about 2¹²⁸, so that the residual of a tiny x does not underflow

SMALL = 1_000  # nodes: even a dense matrix of this order is factored in a tenth of a second
HUBS = 100


class Resolvent:
    """(I − γC)⁻¹. The discount may be 1 if every episode ends.

    It iterates until that has cost as much as the LU factors are expected to, and then factors.
    """

    def __init__(self, chain: Sparse, discount: float) -> None:
        size = chain.shape[0]
        self.matrix = scipy.sparse.csr_array(scipy.sparse.eye_array(size) - discount * chain)
        self.front = front(self.matrix)
        self._products = 0
        self._slow = False

    def prefers_factors(self, solves: int = 1) -> bool:
        """Tell whether factoring is cheaper than iterating, with this many solves to come."""
        products = self._products + solves * USUAL_PRODUCTS
        cheaper = self.front**3 <= DENSE_SPEED * self.matrix.nnz * products
        fits = self.front <= limits.FRONT
        return fills_little(self.matrix.shape[0], self.front) or (cheaper and fits)

    def solve(self, right: Matrix, transpose: bool = False) -> Matrix:
        """Return x with (I − γC)x = b, or with the transpose, for b of shape (S,) or (S, d).

        Raises `NoConvergenceError` if the factors are too large and the iteration fails.
        """
        columns = right.reshape(len(right), -1)
        if "_factors" not in vars(self) and not self.prefers_factors(columns.shape[1]):
            matrix = self.matrix.T.tocsr() if transpose else self.matrix
            try:
                solved = [self._refine(matrix, column, transpose) for column in columns.T]
                return np.stack(solved, axis=1).reshape(right.shape)
            except NoConvergenceError:
                if self.front > limits.FRONT:
                    raise
        result: Matrix = self._factors.solve(right, trans="T" if transpose else "N")
        return result

    @cached_property
    def _factors(self) -> Any:
        return _factor(self.matrix)

    @cached_property
    def _forest(self) -> Any:
        """Factor the part of the matrix on its heaviest spanning forest, which has no fill.

        Each product carries a value only one step through the graph. This preconditioner (Vaidya's)
        carries it along a whole corridor, or a whole path of a nearly deterministic policy.
        """
        forest = minimum_spanning_tree(scipy.sparse.triu(self.matrix + self.matrix.T, 1)) != 0
        kept = forest + forest.T + scipy.sparse.eye_array(forest.shape[0], dtype=bool)
        return _factor(self.matrix.multiply(kept))

    def _refine(self, matrix: Sparse, right: Vector, transpose: bool) -> Vector:
        """Correct x until |b − Ax| ≤ u(|b| + |A||x|) in every row, for u at rounding level.

        Then x is exact for an A and a b whose entries are each within a relative u of the given
        ones (Oettli and Prager, 1964).
        """
        sizes, tolerance = abs(matrix), rounding(int(np.diff(matrix.indptr).max())) / 4
        shift = HEADROOM - np.frexp(np.abs(right).max())[1]
        right, solution, start = np.ldexp(right, shift), np.zeros(len(right)), self._products
        while True:
            residual = right - matrix @ solution
            allowed = tolerance * (np.abs(right) + sizes @ np.abs(solution)) + UNDERFLOW
            if (np.abs(residual) <= allowed).all():
                return np.asarray(np.ldexp(solution, -shift))
            if self._products - start > PRODUCTS or self.prefers_factors(0):
                raise NoConvergenceError(
                    f"a linear solve on {len(right):,} states did not reach rounding level in "
                    f"{PRODUCTS:,} matrix-vector products, and its LU factors would be too large. "
                    "Lower the discount, or use a smaller model."
                )
            # Leave out rows that pass, or their rounding would swamp the rows with small values.
            residual[np.abs(residual) <= allowed / 2] = 0.0
            peak = np.abs(residual).max()
            solution += peak * self._correction(matrix, residual / peak, transpose)

    def _correction(self, matrix: Sparse, residual: Vector, transpose: bool) -> Vector:
        """Solve roughly by BiCGSTAB or, once that fails, by GCROT, whose residual never grows."""

        def product(vector: Vector) -> Vector:
            self._products += 1
            result: Vector = matrix @ vector
            return result

        def operator(apply: Operator) -> Any:
            return LinearOperator(matrix.shape, apply, dtype=np.float64)

        step: Vector
        if not self._slow:
            with np.errstate(all="ignore"):
                step, _ = bicgstab(
                    operator(product), residual, rtol=REDUCTION, maxiter=PLAIN_PRODUCTS // 2
                )
                left = np.linalg.norm(residual - product(step)) / np.linalg.norm(residual)
            if left <= REDUCTION**0.5:
                return step
            self._slow = True
        forest = operator(lambda v: self._forest.solve(v, trans="T" if transpose else "N"))
        step, _ = gcrotmk(operator(product), residual, rtol=REDUCTION, maxiter=50, M=forest)
        return step


def _factor(matrix: Sparse) -> Any:
    """Factor a diagonally dominant matrix, which needs no pivoting.

    Without pivoting the factors keep their signs, so small values stay accurate.
    """
    options = {"SymmetricMode": True}
    return splu(
        matrix.tocsc(),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0.0,
        panel_size=PANEL,
        options=options,
    )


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
