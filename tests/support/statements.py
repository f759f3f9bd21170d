"""The paper's statements, each as the condition or the quantity that it is about.

These are dense and literal, for small problems with ξ > 0. They share no shortcut with the
verdicts, so that tests can reach each answer by two routes.
docs/internals/theory.md is their index.
"""

import numpy as np
import scipy.linalg

from stablerep import limits
from stablerep.exceptions import NotDefinedError
from stablerep.linalg.arrays import Complex, Matrix, Vector
from stablerep.linalg.geometry import inner, norm, orthonormalise, reject
from stablerep.problems.problem import Problem


def transition_matrix(problem: Problem) -> Matrix:
    """Return P, of shape (n, n)."""
    limits.require("pairs", problem.size, limits.DENSE_PAIRS, "Use a smaller problem.")
    matrix: Matrix = (problem.transitions @ problem.choices).toarray()
    return matrix


def safe_step_size(iteration_matrix: Matrix) -> float:
    """Proposition 3.1: η = min Re λ / |λ|², which gives ρ(I − ηA) < 1 if it is positive."""
    values = np.linalg.eigvals(iteration_matrix)
    return float((values.real / np.abs(values) ** 2).min())


def induced_spectrum(problem: Problem, basis: Matrix) -> Complex:
    """Return Spec(ΠPΠ) on the span of a Ξ-orthonormal basis (Theorem 4.1)."""
    induced = inner(problem.xi, basis, problem.step(basis))
    return np.linalg.eigvals(induced).astype(np.complex128)


def orthogonal_condition(problem: Problem, basis: Matrix) -> bool:
    """Proposition 3.2: a Ξ-orthonormal basis is stable iff Re Spec(ΠPΠ) < 1/γ."""
    return bool(problem.discount * induced_spectrum(problem, basis).real.max() < 1)


def svd_condition(problem: Problem, d: int, as_printed: bool = False) -> bool:
    """Proposition 3.3: the SVD basis is stable iff Re Spec(P̂) < 1/γ, for P̂ of rank d.

    The paper prints ρ(P̂) < 1/γ, which is sufficient but not necessary.
    """
    singular, overlap = _truncated_svd(_whitened(problem), d)
    values = np.linalg.eigvals(singular[:, None] * overlap)
    return bool(problem.discount * (np.abs(values) if as_printed else values.real).max() < 1)


def successor_condition(problem: Problem, d: int, as_printed: bool = False) -> bool:
    """Proposition 3.4: the successor SVD is stable iff Ψ̂⁺ has d eigenvalues in ℂ₊.

    The paper prints the condition for Ψ̂ in place of its pseudoinverse, which is wrong unless Ψ̂ is
    normal on its range: it can call an unstable basis stable.
    """
    successor = scipy.linalg.inv(np.eye(problem.size) - problem.discount * _whitened(problem))
    singular, overlap = _truncated_svd(successor, d)
    core = singular[:, None] * overlap if as_printed else overlap.T / singular
    return bool(np.linalg.eigvals(core).real.min() > 0)


def iteration_rate(problem: Problem, d: int) -> float:
    """Proposition 4.1: |λ_{d+1} / λ_d|, by which orthogonal iteration contracts at each step."""
    moduli = np.sort(np.abs(np.linalg.eigvals(transition_matrix(problem))))[::-1]
    return float(moduli[d] / moduli[d - 1])


def krylov_invariance(problem: Problem, d: int) -> float:
    """Proposition 4.2: ε = ‖(I − Π)Pv‖ / ‖v‖, for v = (I − Π_{d−1}) P^(d−1) r."""
    weights, matrix = problem.xi, transition_matrix(problem)
    powers = np.column_stack([np.linalg.matrix_power(matrix, i) @ problem.reward for i in range(d)])
    basis = orthonormalise(weights, powers)
    newest = reject(weights, basis[:, :-1], powers[:, -1])
    return norm(weights, reject(weights, basis, matrix @ newest)) / norm(weights, newest)


def growth_range(problem: Problem, features: Matrix) -> tuple[float, float]:
    """Return the least and greatest γ⟨v, Pv⟩_Ξ / ‖v‖²_Ξ over the span (Definition 4.4)."""
    basis = orthonormalise(problem.xi, features)
    induced = inner(problem.xi, basis, problem.step(basis))
    values = problem.discount * np.linalg.eigvalsh((induced + induced.T) / 2)
    return float(values[0]), float(values[-1])


def definite_condition(problem: Problem, features: Matrix) -> bool:
    """Theorem 4.3: features whose span lies in S_PD are stable, however they are parametrised."""
    return growth_range(problem, features)[1] < 1


def unsafe_count(problem: Problem) -> int:
    """Proposition 4.3: d* − 1, the number of eigenvalues of K that are not below 1/γ."""
    whitened = _whitened(problem)
    return int(np.sum(problem.discount * np.linalg.eigvalsh((whitened + whitened.T) / 2) >= 1))


def _whitened(problem: Problem) -> Matrix:
    if not problem.xi.all():
        raise NotDefinedError("the paper's statements need ξ > 0. Set problem.data.uniform_mix.")
    root = np.sqrt(problem.xi)
    return root[:, None] * transition_matrix(problem) / root


def _truncated_svd(matrix: Matrix, d: int) -> tuple[Vector, Matrix]:
    """Return Σ₁ and V₁ᵀU₁. By cyclicity U₁Σ₁V₁ᵀ has the nonzero eigenvalues of Σ₁V₁ᵀU₁."""
    left, singular, right = np.linalg.svd(matrix)
    return singular[:d], right[:d] @ left[:, :d]
