"""Random features: the baseline that every method should beat."""

from stablerep.linalg.geometry import orthonormalise
from stablerep.methods.basis import UNSEEN, Basis, Request
from stablerep.problems.problem import Problem


def random(problem: Problem, request: Request) -> Basis:
    """Gaussian features, Ξ-orthonormalised. A column does not depend on how many follow it."""
    columns = request.rng.standard_normal((request.size, problem.size)).T
    return Basis(orthonormalise(problem.xi, columns), UNSEEN)
