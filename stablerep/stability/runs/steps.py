"""Which steps keep the mean square bounded: those under 1/ρ(L⁻¹N), bracketed by two proofs.

The form X(η) that solves L(X) − ηN(X) = ΦᵀΞΦ is positive definite under that step and indefinite
just over it, so it is the witness on both sides. It is also what the noise and the number of
updates are read from. One Krylov space of NL⁻¹ approximates it for every η at once.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.blas import daxpy

from stablerep.linalg.arnoldi import arnoldi, ritz_values
from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.inertia import LARGE, Verdict
from stablerep.linalg.tolerances import BREAKDOWN, rounding
from stablerep.stability.runs.moments import SecondMoment

# Each end of the bracket is the estimate times e^±w, for the first of these w that is proved.
WIDTHS = (1e-6, 1e-5, 1e-4, 2e-4, 5e-4, 2e-3, 0.01, 0.02, 0.03, 0.045, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0)
# The search aims for the narrowest, but after this many multiplications it settles for 10%.
WORK, WIDE_ENOUGH = 2e10, 0.045
VECTORS, VECTOR_ENTRIES = 150, 10**8  # the most that a Krylov space may hold
# Shares of the right side by which a solution may miss it: as a witness, and at least for a number.
WITNESS, NUMBER = 0.8, 0.01


class Forms:
    """X(η) for one whitened right side, by Arnoldi's method. The right side I judges steps."""

    def __init__(self, moment: SecondMoment, side: Matrix) -> None:
        self.moment, self.scale = moment, float(np.linalg.norm(side))
        most = min(VECTORS, VECTOR_ENTRIES // side.size)
        self.sides, self.hessenberg = np.empty((most + 1, side.size)), np.zeros((most + 1, most))
        self.sides[0], self.known = side.ravel() / self.scale, 1
        self.forms: list[Matrix] = []  # L⁻¹ of each side but the last
        self.noises: list[Matrix] = []  # N of each form
        self.grow()

    def grow(self) -> bool:
        """Add a sixth as many vectors again, and tell whether any could be added."""
        count, shape = len(self.forms), (self.moment.size,) * 2
        if count in (self.known, self.hessenberg.shape[1]):  # the space is invariant, or full
            return False

        def apply(side: Vector) -> Vector:
            self.forms.append(self.moment.solve(side.reshape(shape)))
            self.noises.append(self.moment.noise(self.forms[-1]))
            return self.moment.whitened(self.noises[-1]).ravel()

        def size(_: Vector) -> float:
            return float(np.abs(self.hessenberg[:, len(self.forms) - 1]).max())

        end = min(self.hessenberg.shape[1], count + 1 + count // 6)
        self.known = arnoldi(
            apply, self.sides[: end + 1], self.hessenberg[:, :end], count, None, size
        )
        last = self.sides[self.known - 1].reshape(shape)
        values = ritz_values(last.dot, len(last)) if len(last) > LARGE else np.linalg.eigvalsh(last)
        self._reach = np.abs(values).max()
        return True

    @property
    def cheap(self) -> bool:
        return len(self.forms) * self.moment.cost < WORK

    @property
    def pole(self) -> float:
        """The estimate of 1/ρ."""
        count = len(self.forms)
        return 1 / float(np.abs(np.linalg.eigvals(self.hessenberg[:count, :count]).real).max())

    def coefficients(self, step_size: float) -> Vector:
        count = len(self.forms)
        matrix = np.eye(count) - step_size * self.hessenberg[:count, :count]
        try:
            return np.linalg.solve(matrix, self.scale * np.eye(count)[0])
        except np.linalg.LinAlgError:  # A is singular to rounding, and the witness will fail
            return np.asarray(np.linalg.lstsq(matrix, self.scale * np.eye(count)[0])[0])

    def miss(self, step_size: float) -> float:
        """Return the spectral norm of what X(η) leaves of the right side."""
        count, last = len(self.forms), self.coefficients(step_size)[-1]
        return float(abs(step_size * self.hessenberg[count, count - 1] * last) * self._reach)

    def refine(self, step_size: float) -> None:
        """Grow until X(η) is accurate: to rounding if that is cheap, and else to 1%."""
        while self.miss(step_size) > (BREAKDOWN if self.cheap else NUMBER) and self.grow():
            pass

    def at(self, step_size: float) -> Matrix:
        return _combined(self.coefficients(step_size), self.forms)

    @cached_property
    def bracket(self) -> tuple[float, float]:
        """The largest step that is proved safe, or 0, and the least that is proved not, or ∞."""
        while True:
            pole, aim = self.pole, WIDTHS[0] if self.cheap else WIDE_ENOUGH
            if all(any(self._steps(pole, side, aim)) for side in (-1, 1)) or not self.grow():
                break
        safe, unsafe = self._end(pole, -1, Verdict.STABLE), self._end(pole, 1, Verdict.UNSTABLE)
        limit, room = self.moment.update.decay_limit, math.exp(WIDTHS[0])
        return min(safe or 0.0, limit / room), min(unsafe or math.inf, limit * room)

    def verdict(self, step_size: float) -> Verdict:
        """Judge a step in mean square."""
        safe, unsafe = self.bracket
        if safe < step_size < unsafe:
            return self._certify(step_size)
        return Verdict.STABLE if step_size <= safe else Verdict.UNSTABLE

    def _steps(self, pole: float, side: int, widest: float = math.inf) -> Iterator[float]:
        """Yield the steps on one side of the pole at which a proof is in reach, nearest first."""
        steps = (pole * math.exp(side * width) for width in WIDTHS if width <= widest)
        return (step for step in steps if self.miss(step) < WITNESS)

    def _end(self, pole: float, side: int, wanted: Verdict) -> float | None:
        return next((s for s in self._steps(pole, side) if self._certify(s) is wanted), None)

    def _certify(self, step_size: float) -> Verdict:
        """Take N(X) from the N of each form, unless their sum cancels too much for a proof."""
        shares, moment = self.coefficients(step_size), self.moment
        form, noise = _combined(shares, self.forms), _combined(shares, self.noises)
        room = 1 + rounding(len(shares)) / rounding(moment.size)  # for these sums' own rounding
        sizes = _combined(room * np.abs(shares), [np.abs(term) for term in self.forms])
        verdict = moment.certify(form, step_size, (noise, sizes))
        return moment.certify(form, step_size) if verdict is Verdict.UNDECIDED else verdict


def _combined(shares: Vector, terms: list[Matrix]) -> Matrix:
    total = np.zeros(terms[0].size)
    for share, term in zip(shares, terms, strict=True):
        total = daxpy(term.ravel(), total, a=share)
    return total.reshape(terms[0].shape)
