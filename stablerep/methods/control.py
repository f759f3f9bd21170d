"""Two controls: features that know nothing, and one that knows the answer for its model."""

from stablerep.exceptions import NotDefinedError
from stablerep.linalg.geometry import norm, orthonormalise
from stablerep.methods.basis import UNSEEN, Basis, Request
from stablerep.problems.problem import Problem


def random(problem: Problem, request: Request) -> Basis:
    """Gaussian features, Ξ-orthonormalised. A column does not depend on how many follow it."""
    columns = request.rng.standard_normal((request.size, problem.size)).T
    return Basis(orthonormalise(problem.xi, columns), UNSEEN)


def values(problem: Problem, request: Request) -> Basis:
    """The Q of the model, as the one feature. Anyone with a small model could just solve it."""
    if not (size := norm(problem.xi, problem.values)):
        raise NotDefinedError("is Q itself, but Q is zero on every visited pair.")
    return Basis(problem.values[:, None] / size, "it has one feature")
