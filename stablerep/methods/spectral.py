"""Eigenvectors and singular vectors in the Ξ inner product (Appendix A.1).

Each is the Euclidean decomposition of P̃ = Ξ^½ P Ξ^−½, with its vectors divided by √ξ. Since P
factors through the states, P̃ = L Rᵀ for L and R of shape (n, S), where R has orthonormal columns.
So P̃ and P̃ᵀ vanish outside a space of at most 2S dimensions, in which the dense path works.
"""

from dataclasses import replace
from functools import wraps

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import splu

from stablerep import limits
from stablerep.exceptions import NoConvergenceError, NotDefinedError
from stablerep.linalg.arrays import Matrix, Operator, Sparse, Vector
from stablerep.linalg.geometry import complement, graded_qr
from stablerep.linalg.lanczos import leading_eigenpairs
from stablerep.linalg.resolvent import Resolvent, fills_little, front
from stablerep.linalg.tolerances import TIE
from stablerep.methods.basis import Basis, BuiltIn, Request, ties
from stablerep.problems.problem import Problem

# The dense successor vectors err by eps·‖P̃‖, and ‖P̃‖ grows as 1/√(min ξ), which can swamp a tiny
# margin. Past this norm they get one step of subspace iteration, which is accurate entrywise.
REFINE_ABOVE = 100.0

MOST_UNSAFE = 32  # the most eigenvalues above 1/γ that Lanczos will compute and then discard


def on_available(method: BuiltIn) -> BuiltIn:
    """Run a method on the chain of available pairs, which P never leaves. Other rows are zero.

    The methods here divide by ξ, which is 0 on the unavailable pairs.
    """

    @wraps(method)
    def restricted(problem: Problem, request: Request) -> Basis:
        if problem.available.all():
            return method(problem, request)
        pairs = np.flatnonzero(problem.available)
        chain = Problem(
            scipy.sparse.csr_array(problem.transitions[pairs] @ problem.choices[:, pairs]),
            np.ones((len(pairs), 1)),
            problem.reward[pairs],
            problem.xi[pairs],
            problem.discount,
            np.array([problem.describe(pair).removeprefix("state ") for pair in pairs.tolist()]),
            np.arange(1),
        )
        basis = method(chain, replace(request, size=min(request.size, len(pairs))))
        columns = np.zeros((problem.size, basis.columns.shape[1]))
        columns[pairs] = basis.columns
        exhausted = f"only {len(pairs):,} pairs are available"
        full = columns.shape[1] == len(pairs)
        return replace(basis, columns=columns, exhausted=exhausted if full else basis.exhausted)

    return restricted


@on_available
def pvf(problem: Problem, request: Request) -> Basis:
    """Proto-value functions: the top eigenvectors of a P that is self-adjoint under Ξ."""
    flow = scipy.sparse.diags_array(problem.xi) @ problem.transitions @ problem.choices
    if (abs(flow - flow.T) - TIE * (flow + flow.T)).max() > 0:
        raise NotDefinedError(
            "needs a reversible chain with on-policy data, but here ΞP is not symmetric. "
            "Use laplacian, which generalises it."
        )
    return laplacian(problem, request)


@on_available
def laplacian(problem: Problem, request: Request) -> Basis:
    """The top eigenvectors of K = (P + Ξ⁻¹PᵀΞ) / 2 (Section 4.3)."""
    return _symmetrised(problem, request, np.inf)


@on_available
def safe_laplacian(problem: Problem, request: Request) -> Basis:
    """The top eigenvectors of K among those with eigenvalue below 1/γ (Proposition 4.3)."""
    if problem.discount == 0:
        return laplacian(problem, request)
    # Leave out eigenvalues that tie with 1/γ, but keep the eigenvalue 1 of on-policy data.
    excess = 1 / problem.discount - 1
    gap = min(TIE * (1 + excess), excess / 2) or TIE  # but not at γ = 1
    return _symmetrised(problem, request, 1 + excess - gap)


@on_available
def svd(problem: Problem, request: Request) -> Basis:
    """The top left singular vectors of P (Section 3.4), which are those of L."""
    left, _ = _factors(problem)
    count = request.size + 1
    if request.sparse and 2 * count < left.shape[1]:
        _, right = _shifted_eigenpairs(left.T @ left, count, request.rng)
        vectors, values, _ = scipy.linalg.svd(left @ right, full_matrices=False)
    else:
        vectors, values, _ = scipy.linalg.svd(left.toarray(), full_matrices=False)
        values, vectors = _top(values, vectors, None, 0.0, count)
    return _basis(problem, request.size, values, vectors, "singular values")


@on_available
def successor_svd(problem: Problem, request: Request) -> Basis:
    """The top left singular vectors of Ψ = (I − γP)⁻¹ (Section 3.4)."""
    left, right = _factors(problem)
    count, discount = request.size + 1, problem.discount
    if request.sparse and 2 * count < problem.size:
        forward, backward = _successor(problem)
        squares, vectors = leading_eigenpairs(
            lambda vector: forward(backward(vector)), problem.size, count, request.rng
        )
        values = np.sqrt(squares)
    else:
        # These are the bottom right singular vectors of I − γP̃, so nothing is inverted.
        frame, core = _compress(left, right)
        _, inverses, rows = scipy.linalg.svd(np.eye(len(core)) - discount * core)
        values = 1 / np.maximum(inverses[::-1], np.finfo(np.float64).tiny)
        values, vectors = _top(values, rows[::-1].T, frame, 1.0, count)
        if inverses[0] > REFINE_ABOVE:
            for product in reversed(_successor(problem)):
                vectors = graded_qr(product(vectors))[0]
    return _basis(problem, request.size, values, vectors, "singular values")


def _successor(problem: Problem) -> tuple[Operator, Operator]:
    """Return Ψ̃ and its transpose. Ψ = I + γ T (I − γC)⁻¹ Π needs solves on the states only."""
    states, root = Resolvent(problem.chain, problem.discount), np.sqrt(problem.xi)
    lift = scipy.sparse.diags_array(problem.discount * root) @ problem.transitions
    lower = problem.choices @ scipy.sparse.diags_array(1 / root)
    return (
        lambda vectors: vectors + lift @ states.solve(lower @ vectors),
        lambda vectors: vectors + lower.T @ states.solve(lift.T @ vectors, transpose=True),
    )


def _symmetrised(problem: Problem, request: Request, ceiling: float) -> Basis:
    left, right = _factors(problem)
    count = request.size + 1
    found = None
    if request.sparse and 2 * count < problem.size:
        product = left @ right.T
        found = _sparse_below((product + product.T) / 2, ceiling, count, request.rng)
    if found:
        values, vectors = found
    else:
        frame, core = _compress(left, right)
        values, inside = scipy.linalg.eigh((core + core.T) / 2, driver="evd")
        unsafe = int(np.sum(values >= ceiling))
        values, vectors = _top(values[::-1], inside[:, ::-1], frame, 0.0, unsafe + count)
        values, vectors = values[unsafe:], vectors[:, unsafe:]
    return _basis(problem, request.size, values, vectors, "eigenvalues")


def _sparse_below(
    matrix: Sparse, ceiling: float, count: int, rng: np.random.Generator
) -> tuple[Vector, Matrix] | None:
    """Return the largest eigenpairs below the ceiling, or None if the dense path is cheaper.

    They are the top eigenpairs of (ceiling·I − K)⁻¹. That matrix is indefinite, so it has to be
    factored. If its factors would be too large, Lanczos works down from the top of K's spectrum.
    """
    size = matrix.shape[0]
    if ceiling > abs(matrix).sum(axis=1).max():
        return _shifted_eigenpairs(matrix, count, rng)
    order = front(matrix)
    if size <= limits.DENSE_PAIRS and not fills_little(size, order) and 4 * order > size:
        return None
    if order > limits.FRONT:
        return _past_unsafe(matrix, ceiling, count, rng)
    factors = splu((ceiling * scipy.sparse.eye_array(size) - matrix).tocsc())
    inverses, vectors = leading_eigenpairs(factors.solve, size, count, rng)
    return ceiling - 1 / inverses[inverses > 0], vectors[:, inverses > 0]


def _past_unsafe(
    matrix: Sparse, ceiling: float, count: int, rng: np.random.Generator
) -> tuple[Vector, Matrix]:
    """Compute the eigenpairs at or above the ceiling too, if they are few, and drop them."""
    values, vectors = _shifted_eigenpairs(matrix, count + MOST_UNSAFE, rng)
    unsafe = int(np.sum(values >= ceiling))
    if unsafe > MOST_UNSAFE:
        raise NoConvergenceError(
            f"over {MOST_UNSAFE} eigenvalues are not below 1/γ, and the LU factors that would "
            "skip them are too large on this graph. Use schur or orthogonal-krylov."
        )
    return values[unsafe : unsafe + count], vectors[:, unsafe : unsafe + count]


def _shifted_eigenpairs(
    matrix: Sparse, count: int, rng: np.random.Generator
) -> tuple[Vector, Matrix]:
    """Run Lanczos on M + I, since its relative tolerance cannot be met at an eigenvalue of 0."""
    shifted = matrix + scipy.sparse.eye_array(matrix.shape[0])
    values, vectors = leading_eigenpairs(shifted.dot, matrix.shape[0], count, rng)
    return values - 1, vectors


def _factors(problem: Problem) -> tuple[Sparse, Sparse]:
    """Return sparse L and R with P̃ = L Rᵀ and RᵀR = I."""
    unvisited = np.flatnonzero(problem.xi == 0)
    if len(unvisited):
        raise NotDefinedError(
            f"needs data on every pair, but {len(unvisited):,} of {problem.size:,} have none "
            f"(first: {problem.describe(int(unvisited[0]))}). "
            "Collect more, or set problem.data.uniform_mix."
        )
    diagonal, root = scipy.sparse.diags_array, np.sqrt(problem.xi)
    right = diagonal(1 / root) @ problem.choices.T  # its columns share no row
    lengths = np.sqrt(right.power(2).sum(axis=0))
    return diagonal(root) @ problem.transitions @ diagonal(lengths), right @ diagonal(1 / lengths)


def _compress(left: Sparse, right: Sparse) -> tuple[Matrix | None, Matrix]:
    """Return an orthonormal frame F that holds the columns of L and R (None for I), and FᵀP̃F."""
    size, states = left.shape
    if 2 * states >= size:
        return None, (left @ right.T).toarray()
    # One reflection per state turns its column of R onto its first action. The other actions'
    # rows are then the complement of R, so only L's part there needs a QR factorisation.
    actions = size // states
    mirrors = right.sum(axis=1).reshape(states, actions, 1) + np.eye(actions, 1)
    reflections = np.eye(actions) - mirrors * mirrors.mT / mirrors[:, :1]
    turned = reflections @ left.toarray().reshape(states, actions, states)
    q, triangle = scipy.linalg.qr(turned[:, 1:].reshape(-1, states), mode="economic")
    beside = reflections[:, :, 1:] @ q.reshape(states, actions - 1, states)
    core = np.zeros((2 * states, 2 * states))
    core[:states, :states], core[states:, :states] = -turned[:, 0], triangle
    return np.hstack([right.toarray(), beside.reshape(size, states)]), core


def _top(
    values: Vector, vectors: Matrix, frame: Matrix | None, outside: float, count: int
) -> tuple[Vector, Matrix]:
    """Return the top `count` pairs, given that the rest of ℝⁿ has the value `outside`."""
    above = int(np.sum(values >= outside))
    if count <= above:
        values, vectors = values[:count], vectors[:, :count]
    vectors = vectors if frame is None else frame @ np.ascontiguousarray(vectors)
    extra = min(count - above, len(vectors) - len(values))
    if extra > 0:
        values = np.concatenate([values[:above], np.full(extra, outside), values[above:]])
        vectors = np.hstack([vectors[:, :above], complement(vectors, extra), vectors[:, above:]])
    return values[:count], vectors[:, :count]


def _basis(problem: Problem, size: int, values: Vector, vectors: Matrix, kind: str) -> Basis:
    """Undo the similarity Ξ^½. Only `safe-laplacian` can run out of vectors."""
    caveats = ties(values, kind, np.maximum(np.abs(values[:-1]), 1))
    columns = vectors[:, :size] / np.sqrt(problem.xi)[:, None]
    return Basis(columns, "the other eigenvalues are not below 1/γ", caveats=caveats)
