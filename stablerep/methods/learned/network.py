"""The network f(s, a) = φ(s, a)·W of Appendix C.4, for several seeds at once.

Inputs are one-hot, so the first layer is a table with one row φ(s, a) per pair. The d rows of the
output layer W, the head, are stored below it. If the layers have biases, two more rows follow: the
bias of f, then that of φ. A minibatch thus touches some rows of one array, which is all that an
optimiser needs to know.
"""

import numpy as np

from stablerep.linalg.arrays import Matrix, Stack, Vector


def regression(
    rows: Stack, targets: Stack, weight: float, penalty: float, gradient: Stack
) -> Vector:
    """Return each seed's weight · Σ ‖f − y‖² + penalty · ‖E[φφᵀ] − I‖², over a minibatch.

    `rows` holds the batch's rows of the table, then the head and biases. The gradient with respect
    to each of them is written to `gradient`.
    """
    seeds, batch, d = targets.shape
    features, head = rows[:, :batch], rows[:, batch : batch + d]
    if biases := rows.shape[1] > batch + d:
        features, targets = features + rows[:, -1, None], targets - rows[:, -2, None]
    residuals = features @ head
    residuals -= targets
    scaled = (2 * weight) * residuals
    np.matmul(scaled, head.mT, out=gradient[:, :batch])
    np.matmul(features.mT, scaled, out=gradient[:, batch : batch + d])
    flat = residuals.reshape(seeds, -1)
    loss: Vector = weight * np.vecdot(flat, flat)
    if penalty:
        value, slope = orthogonality_penalty(features)
        loss += penalty * value
        gradient[:, :batch] += penalty * slope
    if biases:
        ones = np.ones(batch)
        gradient[:, -2], gradient[:, -1] = ones @ scaled, ones @ gradient[:, :batch]
    return loss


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
