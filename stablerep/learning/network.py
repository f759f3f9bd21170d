"""The network f(s, a) = φ(s, a)·W of Appendix C.4, for several seeds at once.

Inputs are one-hot, so the first layer is a table with one row φ(s, a) per pair. The d rows of the
output layer W are stored below it. A minibatch then touches some rows of one array, and an
optimiser needs to know nothing else.
"""

import numpy as np

from stablerep.arrays import Matrix, Stack, Vector


def regression(rows: Stack, targets: Stack, weight: float, gradient: Stack) -> Stack:
    """Differentiate weight · Σ ‖φW − y‖² over a minibatch, and return its residuals.

    `rows` is (seeds, B + d, d): the batch's features, then W. `gradient` is filled to match.
    """
    batch = targets.shape[1]
    features, head = rows[:, :batch], rows[:, batch:]
    residuals = features @ head
    residuals -= targets
    scaled = (2 * weight) * residuals
    np.matmul(scaled, head.mT, out=gradient[:, :batch])
    np.matmul(features.mT, scaled, out=gradient[:, batch:])
    return residuals


def orthogonality_penalty(features: Stack) -> tuple[Vector, Stack]:
    """Estimate ‖E[φφᵀ] − I‖²_F (Wu et al., 2018) from a minibatch, and give its gradient.

    The square of a mean needs two independent samples, so a row is never paired with itself.
    """
    _, batch, width = features.shape
    products = (features @ features.mT) * (1 - np.eye(batch))
    pairs = batch * (batch - 1)
    value = (products**2).sum(axis=(1, 2)) / pairs - 2 * (features**2).sum(axis=(1, 2)) / batch
    return value + width, (4 / pairs) * (products @ features) - (4 / batch) * features


def normalise(features: Matrix, distribution: Vector, orthogonality: str) -> tuple[Matrix, Matrix]:
    """Return Q and R with Φ = QR, where Q has unit columns (`norms`) or is orthonormal (`qr`)."""
    if orthogonality == "norms":
        norms = np.sqrt(distribution @ features**2)
        return features / norms, np.diag(norms)
    root = np.sqrt(distribution)[:, None]
    q, r = np.linalg.qr(root * features)
    signs = np.where(np.diag(r) < 0, -1.0, 1.0)  # so that Q stays near Φ
    return np.divide(q * signs, root, out=np.zeros_like(q), where=root > 0), signs[:, None] * r
