"""Orthonormal bases of Krylov spaces."""

import numpy as np

from stablerep.arrays import Matrix, Operator, Vector
from stablerep.linalg.geometry import norm, reject
from stablerep.tolerances import BREAKDOWN


def arnoldi(apply: Operator, weights: Vector, start: Vector, count: int) -> Matrix:
    """Return a Ξ-orthonormal basis of span{v, Pv, …, P^(count−1) v}, nested by degree.

    It has fewer columns if the space becomes invariant first.
    """
    basis = np.empty((len(start), count), order="F")
    vector, scale = start, norm(weights, start)
    for k in range(count):
        fresh = reject(weights, basis[:, :k], vector)
        length = norm(weights, fresh)
        if length <= BREAKDOWN * scale:
            return basis[:, :k]
        basis[:, k] = fresh / length
        vector = apply(basis[:, k])
        # Pv can be pure cancellation, so measure it against P|v| and not against itself.
        scale = norm(weights, apply(np.abs(basis[:, k])))
    return basis
