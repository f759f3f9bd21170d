"""Leave out the unavailable pairs, which have ξ = 0, for the methods that divide by ξ."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse

from stablerep.methods.basis import Basis, Request
from stablerep.problems.problem import Problem

Method = Callable[[Problem, Request], Basis]


def on_available(method: Method) -> Method:
    """Run a method on the chain of available pairs, which P never leaves. Other rows are zero."""

    def restricted(problem: Problem, request: Request) -> Basis:
        if problem.available.all():
            return method(problem, request)
        pairs = np.flatnonzero(problem.available)
        chain = Problem(
            scipy.sparse.csr_array(problem.transitions[pairs] @ problem.choices[:, pairs]),
            np.ones((len(pairs), 1)),
            problem.reward[pairs],
            problem.xi[pairs],
            problem.discount,
            np.array([problem.describe(pair).removeprefix("state ") for pair in pairs.tolist()]),
            np.arange(1),
        )
        basis = method(chain, replace(request, size=min(request.size, len(pairs))))
        columns = np.zeros((problem.size, basis.columns.shape[1]))
        columns[pairs] = basis.columns
        exhausted = f"only {len(pairs):,} pairs are available"
        full = columns.shape[1] == len(pairs)
        return replace(basis, columns=columns, exhausted=exhausted if full else basis.exhausted)

    return restricted
