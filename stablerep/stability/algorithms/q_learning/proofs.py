"""Proofs that F(θ) = γΦᵀΞT max_a(Φθ) − ΦᵀΞΦθ is stable, for all greedy policies at once.

That each policy's own A is stable would prove nothing, since switching between stable systems can
diverge. Each proof allows for rounding.
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from stablerep.linalg.arrays import Matrix
from stablerep.linalg.inertia import Verdict, dominates
from stablerep.stability.projection.choices import Choices
from stablerep.stability.projection.operator import ProjectedOperator, given
from stablerep.stability.projection.projection import Projection

# Sweeps in search of a weighted norm. A table needs one, or at γ = 1 about one for each step.
SWEEPS, SWEPT_ENTRIES = 5_000, 500_000_000


def prove(choices: Choices, projection: Projection) -> str | None:
    """Return the first proof that holds, in words."""
    return next((words for holds, words in PROOFS if holds(choices, projection)), None)


def _rows_dominate(choices: Choices, projection: Projection) -> bool:
    """Find u > 0 with Gᵢᵢuᵢ > Σ_{j≠i}|Gᵢⱼ|uⱼ + γ Σ_s |pull_si| max_a |φ(s, a)|·u for all live i.

    Then the largest |θᵢ|/uᵢ shrinks. This covers tables and aggregation, however they are scaled.
    """
    live, slack = projection.svd.live, 4 * choices.unit
    gram, options = choices.gram[np.ix_(live, live)], np.abs(choices.options[:, :, live])
    coupling = (
        np.abs(gram - np.diag(gram.diagonal())) + slack * choices.gram_terms[np.ix_(live, live)]
    )
    pull = (choices.discount * np.abs(choices.pull) + slack * choices.pull_terms)[:, live]
    # The reciprocal of a column's typical entry, which is exact for a column of one value.
    sums = choices.pull_terms.sum(axis=0)[live]
    scale = start = np.where(sums > 0, sums / gram.diagonal(), 1 / projection.svd.scales)
    for _ in range(min(SWEEPS, 1 + SWEPT_ENTRIES // (options.size + gram.size))):
        pushed = (coupling @ scale + (options @ scale).max(axis=1) @ pull) / gram.diagonal()
        if (pushed < scale).all():
            return True
        if (pushed >= scale).all() or (pushed > start / slack).any():
            return False
        scale = start + pushed
    return False


def _no_choice(choices: Choices, projection: Projection) -> bool:
    alike = bool((choices.options == choices.options[:, :1]).all())
    return alike and projection.verdict(given) is Verdict.STABLE


def _one_direction(choices: Choices, projection: Projection) -> bool:
    """With one feature, F(1) < 0 < F(−1) decides."""
    if projection.rank > 1 or projection.neighbours:
        return False
    direction = projection.operator.row_space[:, 0]
    for theta in (direction, -direction):
        matrix, error = choices.linear(choices.values(theta).argmax(axis=1))
        if not _definite(matrix, error, projection, projection.operator):
            return False
    return True


def _energy_falls(choices: Choices, projection: Projection) -> bool:
    """Prove θᵀF(θ) < 0 for every θ ≠ 0 of the row space (Melo, Meyn and Ribeiro, 2008)."""
    operators = projection.operator, *projection.neighbours
    return any(
        all(_definite(form, error, projection, operator) for operator in operators)
        for form, error in _lower_bounds(choices, projection.operator)
    )


def _lower_bounds(choices: Choices, operator: ProjectedOperator) -> Iterator[tuple[Matrix, Matrix]]:
    """Yield matrices, with their rounding, whose definiteness gives θᵀF(θ) < 0.

    The first bounds max_a (φₐ·θ)² by the sum over actions. The second is tight where a state's
    actions are alike: with δₐ = φₐ − φ̄, max_a φₐ·θ is within √((1 − 1/A) Σₐ (δₐ·θ)²) of φ̄·θ, and
    the product of two norms is at most (t‖·‖² + ‖·‖²/t)/2 for any t > 0.
    """
    gram, discount, (_, actions, width) = choices.gram, choices.discount, choices.options.shape
    root, mean = np.sqrt(choices.reach)[:, None], choices.options.mean(axis=1)
    squares = actions * (root * choices.sizes).T @ (root * choices.sizes)
    rows = (root[:, None] * choices.options).reshape(-1, width)
    unit = choices.unit * actions
    yield gram - discount**2 * (rows.T @ rows), unit * (choices.gram_terms + squares)

    rows = (root[:, None] * (choices.options - mean[:, None])).reshape(-1, width)
    spread = (1 - 1 / actions) * (rows.T @ rows)
    ratio = np.linalg.eigvalsh(operator.transform.T @ spread @ operator.transform)[-1]
    t = float(np.sqrt(max(ratio, np.sqrt(unit))))
    form = gram - discount * (choices.pull.T @ mean + (t * gram + spread / t) / 2)
    terms = (1 + t) * choices.gram_terms + choices.pull_terms.T @ choices.sizes + 4 * squares / t
    yield form, unit * terms


def _definite(
    matrix: Matrix, error: Matrix, projection: Projection, operator: ProjectedOperator
) -> bool:
    """Prove a (d, d) matrix positive definite on the row space."""
    svd = projection.svd
    block = np.ix_(svd.live, svd.live)
    if operator.rank == len(svd.scales):
        return dominates(matrix[block], error[block])
    # The computed row space is tilted by the noise in Φ over its least singular value.
    noise = max(svd.unit, float(svd.singular[operator.rank :].max(initial=0.0)))
    tilt = noise * svd.scales.max() / scipy.linalg.svdvals(operator.triangle)[-1]
    space, moved = operator.row_space, tilt * (2 + tilt) * np.linalg.norm(matrix[block])
    lowered = space.T @ matrix @ space - moved * np.eye(operator.rank)
    return dominates(lowered, 2 * np.abs(space.T) @ error @ np.abs(space))


PROOFS: tuple[tuple[Callable[[Choices, Projection], bool], str], ...] = (
    (_rows_dominate, "each weight's own decay outweighs all that pushes it (row dominance)"),
    (_no_choice, "the update is that of TD(0), which is stable, since no next state has a choice"),
    (_one_direction, "the one direction of the weights shrinks, whichever its sign"),
    (_energy_falls, "the norm of the weights falls, by a bound on the largest next value"),
)
