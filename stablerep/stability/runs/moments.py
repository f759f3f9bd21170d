"""How one minibatch update changes the mean of a quadratic form eᵀXe in the error e = z − z*.

Apart from additive noise, X becomes E[(I − ηÂ)ᵀX(I − ηÂ)] = X − η(L(X) − ηN(X)), where

    L(X) = AᵀX + XA,    N(X) = AᵀXA + Cov(AₓᵀXAₓ)/B    (Hu and Syed, 2019).

N needs one pass over the transitions, and one Schur form of A serves every L⁻¹.
"""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dsygst

from stablerep.linalg.arrays import Array, Features, Matrix, Sparse, Vector, narrowed
from stablerep.linalg.inertia import Verdict, dominates, positive_definite
from stablerep.linalg.schur import triangular_lyapunov
from stablerep.linalg.tolerances import rounding
from stablerep.stability.algorithms.base import OneStep
from stablerep.stability.projection.transitions import Transitions

SPARSE_ENTRIES = 1 << 21  # of the dense product of some sparse rows with X, which bounds the memory
LOOKUP = 25  # looking up one entry of X takes about as long as this many multiplications
STRIP = 128  # rows that are computed at once, of a product that is symmetric or triangular
NARROW = 32  # with no more columns than this, symmetry saves less than it costs to use


class Factors(NamedTuple):
    """The terms of Aₓ for some transitions, with a row for each."""

    pushes: list[Features]
    probes: list[Features]
    reward: Vector
    weights: Vector
    reward_std: Vector


class SecondMoment:
    """L⁻¹ and N, for one update and one batch size.

    Dense rows are turned to the row space once, so that small directions keep their digits. Sparse
    rows stay as they are, and X is turned to them.
    """

    def __init__(self, update: OneStep, transitions: Iterable[Transitions], batch: int) -> None:
        self.update, self.batch, space = update, batch, update.operator.row_space
        self.factors: list[Factors] = []
        self.squares = np.zeros(len(space))  # Σ w (φ² + φ′²)·‖push‖², before any turning
        self.diagonal = np.zeros(len(update.matrix))  # of E[AₓᵀAₓ], if the rows are dense
        for rows in transitions:
            self.sparse = scipy.sparse.issparse(rows.phi)
            given = rows.phi, rows.next_phi
            sides = [narrowed(side) if self.sparse else side @ space for side in given]
            blocks, probes = zip(*update.terms(*sides), strict=True)
            pushes = [_joined(push) for push in blocks]
            self.factors.append(
                Factors(pushes, list(probes), rows.reward, rows.weights, rows.reward_std)
            )
            lengths = [rows.weights * _row_dots(push, push) for push in pushes]
            self.squares += sum(sum(lengths) @ side**2 for side in given)
            if not self.sparse:
                self.diagonal += np.hstack([w @ p**2 for w, p in zip(lengths, probes, strict=True)])
        self.rows = sum(len(part.weights) for part in self.factors)
        self.basis = np.kron(np.eye(update.blocks), space) if self.sparse else None
        self.root = np.kron(np.eye(update.blocks), update.operator.triangle)  # of ΦᵀΞΦ, by block
        self.form, self.vectors = scipy.linalg.schur(update.matrix)
        self.turn, self.upper = self.vectors.T @ self.root, np.tri(self.size, dtype=bool).T

    @property
    def size(self) -> int:
        return len(self.root)

    @property
    def cost(self) -> int:
        """About how many multiplications one L⁻¹ and one N take."""
        return self.size**2 * (15 * self.size + (0 if self.sparse else self.rows)) + 100 * self.rows

    def solve(self, side: Matrix) -> Matrix:
        """Return X with L(X) = T·side·Tᵀ, for the triangle T that whitens the features."""
        solution = triangular_lyapunov(self.form, _congruent(self.turn, side))
        solution = _congruent(self.vectors, solution)
        return np.asarray((solution + solution.T) / 2)

    def whitened(self, form: Matrix) -> Matrix:
        """Return T⁻¹·form·T⁻ᵀ."""
        # LAPACK fills one half, and divides by a lower triangle, which T is in reverse order.
        half = dsygst(form[::-1, ::-1], self.root[::-1, ::-1], lower=True)[0][::-1, ::-1]
        return np.asarray(np.where(self.upper, half, half.T))

    def noise(self, form: Matrix) -> Matrix:
        """Return N(X)."""
        matrix, decay = self.update.matrix, self.update.decay
        mean = _congruent(matrix.T, form)
        undecayed = _congruent(matrix.T - decay * np.eye(self.size), form) if decay else mean
        return mean + (self._fourth_moment(form) - undecayed) / self.batch

    def regression_step(self) -> float:
        """Return a step up to which regression on a frozen target is stable in mean square.

        That update has Aₓ = φφᵀ and A = C = ΦᵀΞΦ. If N(I) ≼ kC, the mean of ‖e‖² falls at every
        update for η < 2/k. Weight decay w adds at most 2w to k.
        """
        fourth = sum(
            _weighted_gram(part.weights * _row_dots(phi, phi), phi)
            for part in self.factors
            for phi in part.pushes
        )
        spread = self.whitened(self._turned_back(fourth)) / self.batch
        spread += (1 - 1 / self.batch) * self.root.T @ self.root
        return 2 / (float(np.linalg.eigvalsh(spread)[-1]) + 2 * self.update.decay)

    @cached_property
    def reward_unit(self) -> float:
        """A power of two near the largest reward. In this unit, no square overflows."""
        peak = max((np.abs(part.reward) + part.reward_std).max(initial=0) for part in self.factors)
        return math.ldexp(0.5, math.frexp(peak)[1])

    @property
    def rewarded(self) -> bool:
        """Whether θ* ≠ 0: whether more of the rewards lies in the span than rounding would."""
        if (projected := self.update.operator.projected_reward) is None:
            return False
        size = math.sqrt(sum(self._squared_errors(part, 0.0).sum() for part in self.factors))
        return bool(np.linalg.norm(projected / self.reward_unit) > rounding(self.rows) * size)

    def forcing(self, theta: Vector) -> Matrix:
        """Return E[ggᵀ]/B, where g = bₓ − Aₓz* is what one transition does at the fixed point.

        θ* and g are both in units of `reward_unit`.
        """
        weights = self.update.operator.row_space @ theta if self.sparse else theta
        total = sum(
            _weighted_gram(self._squared_errors(part, part.probes[0] @ weights), part.pushes[0])
            for part in self.factors
        )
        mean = self.update.decay * np.pad(theta, (0, self.size - len(theta)))
        return np.asarray((self._turned_back(total) - np.outer(mean, mean)) / self.batch)

    def certify(
        self, form: Matrix, step_size: float, known: tuple[Matrix, Matrix] | None = None
    ) -> Verdict:
        """Apply the inertia theorem, with room for rounding. X is only a witness.

        If L(X) − ηN(X) ≻ 0, the mean of eᵀXe falls at each update. If X ≻ 0 that bounds the mean
        square. If not, it falls without end from some start, so the mean square is unbounded.
        `known` saves the pass over the transitions. It is N(X), and the sizes that take the place
        of |X| in the bounds on its rounding.
        """
        noise, sizes = known or (self.noise(form), np.abs(form))
        matrix, unit = self.update.matrix, rounding(self.size)
        error = self.update.error + unit * np.abs(matrix)
        slack = 2 * error.T @ (sizes + 2 * step_size * sizes @ np.abs(matrix))
        slack += step_size / self.batch * np.linalg.norm(sizes) * self._fourth_error
        if not dominates(2 * matrix.T @ form - step_size * noise, slack):
            return Verdict.UNDECIDED
        definite = positive_definite(form, unit * sizes)
        return {True: Verdict.STABLE, False: Verdict.UNSTABLE, None: Verdict.UNDECIDED}[definite]

    def _squared_errors(self, part: Factors, predicted: Vector | float) -> Vector:
        """Return each transition's mean of (r − predicted)², times its weight."""
        reward, std = part.reward / self.reward_unit, part.reward_std / self.reward_unit
        return part.weights * ((reward - predicted) ** 2 + std**2)

    def _fourth_moment(self, form: Matrix) -> Matrix:
        """Return E[AₓᵀXAₓ] without decay. Block (i, j) is E[(pushᵢᵀ X pushⱼ) probeᵢ probeⱼᵀ]."""
        form = form if self.basis is None else _congruent(self.basis, form)
        count = self.update.blocks
        blocks: list[list[Matrix]] = [[form] * count for _ in range(count)]
        for i, j in combinations_with_replacement(range(count), 2):
            total: Features = sum(
                _weighted_gram(
                    part.weights * _forms(part.pushes[i], form, part.pushes[j]),
                    part.probes[i],
                    part.probes[j],
                )
                for part in self.factors
            )
            blocks[i][j] = total.toarray() if self.sparse else total
            blocks[j][i] = blocks[i][j].T
        return self._turned_back(blocks[0][0] if count == 1 else np.block(blocks))

    @cached_property
    def _fourth_error(self) -> Matrix:
        """Bound its rounding for ‖X‖ = 1, by Cauchy–Schwarz over the transitions."""
        update = self.update
        terms = np.tile(
            np.sqrt(2 * self.squares) @ np.abs(update.operator.row_space), update.blocks
        )
        # With dense rows, one side of each product is already of its final size.
        sizes = terms if self.sparse else np.sqrt(self.diagonal)
        return np.outer(4 * (rounding(self.rows) + rounding(self.size)) * terms, sizes)

    def _turned_back(self, total: Features) -> Matrix:
        return np.asarray(total if self.basis is None else _congruent(self.basis.T, total))


def _congruent(outer: Array, form: Features) -> Matrix:
    """Return outer·form·outerᵀ for a symmetric form. Strips below the diagonal are copied."""
    half, whole = outer @ form, np.empty((len(outer),) * 2)
    for first in range(0, len(outer), STRIP):
        strip = half[first : first + STRIP] @ outer[first:].T
        whole[first:, first : first + STRIP], whole[first : first + STRIP, first:] = strip.T, strip
    return whole


def _joined(blocks: list[Features]) -> Features:
    if scipy.sparse.issparse(blocks[0]):
        return scipy.sparse.hstack(blocks, format="csr")
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _row_dots(left: Features, right: Features) -> Vector:
    if scipy.sparse.issparse(left):
        return np.asarray(left.multiply(right).sum(axis=1))
    return np.asarray(np.vecdot(left, right))


def _forms(left: Features, form: Matrix, right: Features) -> Vector:
    """Return leftₓᵀ X rightₓ for each row."""
    if scipy.sparse.issparse(left):
        length = max(1, SPARSE_ENTRIES // len(form))
        parts = (slice(first, first + length) for first in range(0, left.shape[0], length))
        return np.concatenate([_sparse_forms(left[rows], form, right[rows]) for rows in parts])
    if left is right:  # X is symmetric, so its triangle serves at half the cost
        half = 2 * form - np.diag(form.diagonal())
        return _row_dots(right, dtrmm(1.0, half, left.T).T)
    return _row_dots(right, left @ form)


def _sparse_forms(left: Sparse, form: Matrix, right: Sparse) -> Vector:
    """Return the same for a few sparse rows. Short ones look up only the entries that they meet."""
    counts = np.diff(right.indptr).astype(np.int64)
    if LOOKUP * (counts @ np.diff(left.indptr)) >= left.nnz * len(form):
        return _row_dots(right, left @ form)
    pairs = left[owners := np.repeat(np.arange(len(counts)), counts)]
    places = np.repeat(right.indices * len(form), np.diff(pairs.indptr)) + pairs.indices
    lookup = scipy.sparse.csr_array((pairs.data, places, pairs.indptr), (len(owners), form.size))
    return np.bincount(owners, right.data * (lookup @ form.ravel()), len(counts)).astype(float)


def _weighted_gram(weights: Vector, left: Features, right: Features | None = None) -> Features:
    """Return Σ weightₓ leftₓ rightₓᵀ."""
    right = left if right is None else right
    if scipy.sparse.issparse(left):
        return left.T @ (scipy.sparse.diags_array(weights) @ right)
    if right is not left or left.shape[1] <= NARROW:
        return left.T @ (weights[:, None] * right)
    # As a difference of two products of a matrix with itself, which take half the time.
    total = np.zeros((left.shape[1],) * 2)
    for sign in (1, -1):
        rows = left[chosen := sign * weights > 0]
        rows *= np.sqrt(sign * weights[chosen])[:, None]
        total += sign * (rows.T @ rows)
    return total
