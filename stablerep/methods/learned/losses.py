"""The `net-*` learners. Each is its source's loss on our trunk, and not its source's whole system.

φ′ is the target network's features of the next pair under π, and M and w are linear heads.
"""

import math

import torch
from torch import Tensor

from stablerep.methods.learned.network import NetworkBatch, network

LEAST_GAP = 1e-3  # stands for 1 − γ in scales and spacings, where γ is nearer to 1
RIDGE = 1e-6  # keeps log det finite on a batch whose features are dependent


@network
def fqe(b: NetworkBatch) -> Tensor:
    """(w·φ − r − γw′·φ′)²: fitted Q evaluation (Le, Voloshin and Yue, 2019)."""
    return _squared(b.phi @ b.w - b.reward - b.discount * b.next_phi @ b.target_w)


@network
def schur(b: NetworkBatch, penalty: float = 1.0) -> Tensor:
    """‖Mφ − φ′‖² + penalty·‖ΦᵀΞΦ − I‖² (Ghosh and Bellemare, 2020, Section 5)."""
    one, other = (_excess(half, half) for half in b.phi.chunk(2))
    return _squared(b.phi @ b.M.T - b.next_phi) + penalty * (one * other).sum()


@network
def krylov(b: NetworkBatch) -> Tensor:
    """(φ₀ − r)² + Σ (φⱼ₊₁ − φ′ⱼ)²: the Krylov basis of Ghosh and Bellemare (2020), bootstrapped."""
    return _squared(b.phi - torch.column_stack([b.reward, b.next_phi[:, :-1]]))


@network
def horizons(b: NetworkBatch) -> Tensor:
    """Σ (φⱼ − √(1 − γⱼ)·r − γⱼφ′ⱼ)²: values at many discounts (Fedus et al., 2019).

    The 1 − γⱼ are spaced geometrically from 1 − γ to 1.
    """
    gaps = max(1 - b.discount, LEAST_GAP) ** torch.linspace(1, 0, b.phi.shape[1])
    discounts = 1 - gaps
    discounts[0] = b.discount
    return _squared(b.phi - (gaps.sqrt() * b.reward[:, None] + discounts * b.next_phi))


@network
def pvn(b: NetworkBatch) -> Tensor:
    """Σ (φⱼ − √(1 − γ)·cⱼ − γφ′ⱼ)²: proto-value networks (Farebrother et al., 2023).

    cⱼ indicates a fixed random set of observations, in which a random cosine is positive.
    """
    if not b.memory:
        k, d = b.observation.shape[1], b.phi.shape[1]
        b.memory.update(waves=2 * torch.randn(k, d) / math.sqrt(k), phases=math.tau * torch.rand(d))
    inside = torch.cos(b.observation @ b.memory["waves"] + b.memory["phases"]) > 0
    scale = math.sqrt(max(1 - b.discount, LEAST_GAP))
    return _squared(b.phi - (scale * inside + b.discount * b.next_phi))


@network
def bcrl(b: NetworkBatch, design: float = 1e-6) -> Tensor:
    """‖Mφ − γφ′‖² + (w·φ − r)² − design·log det ΦᵀΞΦ: Bellman completeness (Chang et al., 2022).

    Their code also differentiates φ′, which biases the loss where the next pair is random.
    """
    phi = b.phi.double()  # float32 would lose the ridge
    covariance = phi.T @ phi / len(phi) + RIDGE * torch.eye(phi.shape[1])
    complete = _squared(b.phi @ b.M.T - b.discount * b.next_phi) + _squared(b.phi @ b.w - b.reward)
    return complete - design * covariance.logdet()


@network
def ksme(b: NetworkBatch) -> Tensor:
    """(φᵢ·φⱼ − 1 + ½|rᵢ − rⱼ| − γφ′ᵢ·φ′ⱼ)², for rewards that span [−1, 1] (Castro et al., 2023).

    Pavse et al. (2024) use it for stability. Rows i and j come from the two halves of the batch.
    """
    (phi_i, phi_j), (next_i, next_j), (r_i, r_j) = (
        own.chunk(2) for own in (b.phi, b.next_phi, b.reward / (b.reward_range / 2 or 1))
    )
    target = 1 - (r_i[:, None] - r_j).abs() / 2 + b.discount * next_i @ next_j.T
    return (phi_i @ phi_j.T - target).square().mean()


@network
def allo(b: NetworkBatch, barrier: float = 2.0, ascent: float = 0.01) -> Tensor:
    """‖φ − φ(next)‖² + Σ βᵢⱼcᵢⱼ + b Σ cᵢⱼ² over i ≥ j (Gomez, Bowling and Machado, 2024).

    Here cᵢⱼ = ⟨φᵢ, stop(φⱼ)⟩_Ξ − δᵢⱼ. At each step, β moves from 0 by `ascent`·b·c, and b grows
    from `barrier` by `ascent` times the mean c².
    """
    one, other = (_excess(half, half.detach()).tril() for half in b.phi.chunk(2))
    c, c_squared = (one + other) / 2, one * other
    beta, weight = b.memory.get("beta", 0.0), b.memory.get("b", barrier)
    b.memory["beta"] = beta + ascent * weight * c.detach()
    b.memory["b"] = weight + ascent * c_squared.detach().relu().mean()
    return _squared(b.phi - b.online_next_phi()) + torch.sum(beta * c + weight * c_squared)


def _squared(errors: Tensor) -> Tensor:
    """Return the mean, over a batch, of the squared norm of a row."""
    return errors.square().sum() / len(errors)


def _excess(left: Tensor, right: Tensor) -> Tensor:
    """Estimate ΦᵀΞΦ − I. The product of two independent estimates is unbiased for its square."""
    return left.T @ right / len(left) - torch.eye(left.shape[1])
