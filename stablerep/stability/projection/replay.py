"""Replay with priorities, which gives TD(0) the mean weighting of emphatic TD without a trace.

For m = (I − γPᵀ)⁻¹ξ, the matrix diag(m)(I − γP) has no positive entry off its diagonal, its rows
have non-negative sums, and its columns sum to ξ. So it is positive definite, and so is A.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Vector, numbers
from stablerep.problems.problem import Problem
from stablerep.stability.projection.backup import Backup
from stablerep.stability.projection.behaviour import Behaviour


def priorities(problem: Problem, *, of_states: bool = False) -> Vector:
    """Return a priority for each pair, (n,), under which TD(0) is stable for any features.

    Replay each transition in proportion to its pair's priority m/ξ, for m = (I − γPᵀ)⁻¹ξ, and do
    not correct for that with importance weights. The fixed point is that of emphatic TD. A pair
    without data has the priority 0.

    For features of states, set `of_states`. Then m is over states, all of a state's actions share
    one priority, and the ratios π/μ stay as they are.

    Raises `InputError` if the target policy leads to a pair that the data never visit.
    """
    if not isinstance(problem, Problem):
        raise InputError("priorities need a model or a tabular log. Give load_problem's result.")
    backup = Backup(Behaviour(replace(problem, horizon=None), of_states), emphatic=True)
    if backup.obstacle:
        raise InputError(f"no priorities: {backup.obstacle} More data is needed there.")
    xi = backup.problem.xi
    ratios = np.divide(backup.emphasis, xi, out=np.zeros_like(xi), where=xi > 0)
    return np.repeat(ratios, problem.size // len(ratios))


def prioritised(problem: Problem, priority: ArrayLike) -> Problem:
    """Return the problem whose ξ is in proportion to the old one times the priorities."""
    given = numbers(priority, "priority").astype(np.float64)
    if given.shape not in ((problem.size,), problem.policy.shape):
        raise InputError(
            f"priority has shape {given.shape}, but {problem.name} has {problem.size:,} pairs. "
            "Give one number for each."
        )
    if len(bad := np.flatnonzero(~(np.isfinite(given) & (given >= 0)))):
        raise InputError(
            f"priority is {given.flat[bad[0]]} at {problem.describe(int(bad[0]))}. It must be "
            "finite and not negative."
        )
    if not (weights := problem.xi * given.ravel()).any():
        raise InputError("priority is 0 on every visited pair, so nothing would be replayed.")
    return replace(problem, xi=weights / weights.sum(), horizon=None)
