"""Representations from the model: one function per method, and the table of their names."""

from collections.abc import Callable

from stablerep import limits
from stablerep.exceptions import InputError, NotDefinedError, suggest
from stablerep.problems.problem import Problem
from stablerep.representations import control, invariant, krylov, spectral
from stablerep.representations.available import on_available
from stablerep.representations.basis import Basis, Request
from stablerep.seeds import generator

METHODS: dict[str, Callable[[Problem, Request], Basis]] = {
    "pvf": on_available(spectral.pvf),
    "laplacian": on_available(spectral.laplacian),
    "safe-laplacian": on_available(spectral.safe_laplacian),
    "svd": on_available(spectral.svd),
    "successor-svd": on_available(spectral.successor_svd),
    "schur": invariant.schur,
    "krylov": krylov.krylov,
    "orthogonal-krylov": krylov.orthogonal_krylov,
    "bebf": krylov.bebf,
    "orthogonal-iteration": invariant.orthogonal_iteration,
    "random": control.random,
}
TABLE_1 = tuple(METHODS)[:8]
SOLVERS = ("auto", "dense", "sparse")

# `auto` is dense up to these sizes, where a dense decomposition takes a few seconds at most.
AUTO_DENSE_STATES = 1_000
AUTO_DENSE_PAIRS = 6_000


def use_sparse(problem: Problem, size: int, solver: str) -> bool:
    """Choose the path for `size` columns, and refuse work that is past the limits."""
    if solver not in SOLVERS:
        raise InputError(f"unknown solver '{solver}'. {suggest(solver, SOLVERS)}")
    limits.require("d", size, limits.COLUMNS, "Ask for fewer features.")
    limits.require("n × d", problem.size * size, limits.ARRAY_ENTRIES, "Ask for fewer features.")
    if solver == "dense":
        limits.require("pairs", problem.size, limits.DENSE_PAIRS, "Set solver to sparse or auto.")
    if solver != "auto":
        return solver == "sparse"
    states = len(problem.states)
    if problem.size <= limits.DENSE_PAIRS and 8 * size > states:
        return False  # iterating pays only for a small share of the spectrum
    return states > AUTO_DENSE_STATES or problem.size > AUTO_DENSE_PAIRS


def decompose(
    problem: Problem, method: str, d: int, solver: str = "auto", seed: int = 0, audit: bool = True
) -> Basis:
    """Return a method's nested bases for every size up to d, or up to n if that is smaller."""
    if method not in METHODS:
        raise InputError(f"unknown method '{method}'. {suggest(method, METHODS)}")
    size = min(d, problem.size)
    request = Request(size, use_sparse(problem, size, solver), generator(seed, method), audit)
    try:
        return METHODS[method](problem, request)
    except NotDefinedError as error:
        raise NotDefinedError(f"{method} {error}") from None
