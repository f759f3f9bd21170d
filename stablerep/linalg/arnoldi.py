"""Orthonormal bases of Krylov spaces."""

import numpy as np

from stablerep.arrays import Matrix, Operator, Vector
from stablerep.linalg.geometry import norm, reject
from stablerep.tolerances import BREAKDOWN


def arnoldi(apply: Operator, xi: Vector, start: Vector, count: int) -> tuple[Matrix, Vector]:
    """Return a Ξ-orthonormal basis of span{v, Pv, …, P^(count−1) v}, and each new part's length.

    The basis is nested by degree, and has fewer columns if the space becomes invariant first.
    """
    basis, lengths = np.empty((len(start), count), order="F"), np.empty(count)
    vector = start
    for k in range(count):
        fresh = reject(xi, basis[:, :k], vector)
        lengths[k] = norm(xi, fresh)
        # Pv can be pure cancellation, so measure it against P|v| and not against itself.
        if lengths[k] <= BREAKDOWN * norm(xi, apply(np.abs(basis[:, k - 1])) if k else start):
            return basis[:, :k], lengths[:k]
        basis[:, k] = fresh / lengths[k]
        vector = apply(basis[:, k])
    return basis, lengths
