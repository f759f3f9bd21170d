"""Fitted Q evaluation, which a target network approximates: stable exactly when ρ(γΠP) < 1."""

import numpy as np

from stablerep.algorithms.finding import Finding
from stablerep.linalg.inertia import Verdict
from stablerep.projection.operator import ProjectedOperator
from stablerep.projection.projection import Projection


def contracts(operator: ProjectedOperator) -> Verdict:
    return operator.contraction


def fqe(projection: Projection, _trace: float) -> Finding:
    """The margin is 1 − ρ(γΠP). The fixed point is that of TD(0)."""
    if projection.obstacle:
        return Finding("fqe", Verdict.UNDECIDED, projection.obstacle)
    verdict, operator, witness = projection.verdict(contracts), projection.operator, None
    radius = float(np.abs(1 - operator.whitened.eigenvalues).max())
    if verdict is Verdict.UNSTABLE:
        values, vectors = np.linalg.eig(operator.induced)
        witness = (operator.transform @ vectors[:, np.abs(values).argmax()]).real
        witness /= np.linalg.norm(witness)
    evidence = f"each fit multiplies the slowest error by ρ(γΠP) = {radius:.6g}"
    evidence += ", but rounding could move that across 1." if verdict == "undecided" else "."
    return Finding("fqe", verdict, evidence, 1 - radius, projection.relative_error, witness)
