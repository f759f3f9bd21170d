"""The user's own method: a function `(problem, d)` that returns features."""

import copy
import inspect
from typing import Any

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Matrix, dense, sparse_or_numbers
from stablerep.linalg.seeds import generator
from stablerep.methods.basis import Basis
from stablerep.problems.problem import Problem
from stablerep.stability.projection.model import fit_rows
from stablerep.stability.projection.project import project_model
from stablerep.usercode import OwnFunction


def own_basis(method: OwnFunction, problem: Problem, d: int, seed: int) -> Basis:
    """Call a function for d features. Return them unchanged, with a basis of their span."""
    with method.reported(f"{method} failed at d = {d}", seed):
        # Pass a copy, so that the function cannot alter the problem that it is judged on.
        returned = method(copy.deepcopy(problem), d, rng=generator(seed, "own", d))
        features = shaped(returned, problem, d)
        features = np.asarray(fit_rows(problem, features)) if features.size else features
        visible = features[problem.xi > 0].any()
        span = project_model(problem, features).basis if visible else np.empty((problem.size, 0))
    width, rank = features.shape[1], span.shape[1]
    short = f"its {width} columns have rank {rank} on the data"
    return Basis(span, short if rank < width else "it returned no more", raw=features, nested=False)


def shaped(returned: Any, problem: Problem, d: int) -> Matrix:
    """Return a copy of what the user's code gave, as (n, d) or narrower."""
    if returned is None:
        raise InputError("it returned None. Return the features.")
    if inspect.isgenerator(returned):
        raise InputError(
            "it yields, as a learner does. Give it to sgd, or among a survey's `learners`."
        )
    if hasattr(returned, "detach"):  # a PyTorch tensor, which may carry a gradient
        returned = returned.detach().cpu()
    given = dense(sparse_or_numbers(returned, "its result"), "a method")
    features = given[:, None] if given.ndim == 1 else given
    if features.ndim != 2 or len(features) != problem.size or features.shape[1] > d:
        raise InputError(
            f"its result has shape {given.shape}. Return shape ({problem.size}, {d}), with a row "
            "for each state-action pair, or fewer columns."
        )
    # The rank cut follows the precision of floats, so they keep their type.
    return np.array(features, features.dtype if features.dtype.kind == "f" else np.float64)
