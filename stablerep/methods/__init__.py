"""Representations from the model: one function per method, and the table of their names."""

from collections.abc import Container, Iterable
from pathlib import Path
from typing import TypeAlias

from stablerep import limits
from stablerep.exceptions import InputError, NotDefinedError, suggest
from stablerep.linalg.seeds import generator
from stablerep.methods import control, invariant, krylov, spectral, two_sided
from stablerep.methods.basis import Basis, BuiltIn, Request
from stablerep.methods.own import own_basis
from stablerep.problems.problem import Problem
from stablerep.usercode import NAMED, OwnFunction

METHODS: dict[str, BuiltIn] = {
    "pvf": spectral.pvf,
    "laplacian": spectral.laplacian,
    "safe-laplacian": spectral.safe_laplacian,
    "svd": spectral.svd,
    "successor-svd": spectral.successor_svd,
    "schur": invariant.schur,
    "krylov": krylov.krylov,
    "orthogonal-krylov": krylov.orthogonal_krylov,
    "bebf": krylov.bebf,
    "orthogonal-iteration": invariant.orthogonal_iteration,
    "random": control.random,
    "deflated-krylov": krylov.deflated_krylov,
    "two-sided": two_sided.two_sided,
    "values": control.values,
}
TABLE_1 = tuple(METHODS)[:8]
SOLVERS = ("auto", "dense", "sparse")

# `auto` is dense up to these sizes, where a dense decomposition takes a few seconds at most.
AUTO_DENSE_STATES = 1_000
AUTO_DENSE_PAIRS = 6_000


AnyMethod: TypeAlias = str | OwnFunction
# Each basis, with the values of d that it is for.
Bases: TypeAlias = list[tuple[Basis, list[int]]]


def method_name(text: str, known: Iterable[str] = METHODS) -> str:
    """Return a built-in name in lower case, or the user's own as it is. Nothing is loaded."""
    if (text := text.strip()).lower() in known:
        return text.lower()
    if not (":" in text or text.lower().endswith(".py")):
        raise InputError(f"unknown method '{text}'. {suggest(text, known)}")
    if not (NAMED.fullmatch(text) and text.isprintable()):
        raise InputError(f"Write {text!r} as FILE.py:FUNCTION or MODULE:FUNCTION.")
    if text[0] in "=+-@":
        raise InputError(f"A spreadsheet would take '{text}' for a formula. Write './{text}'.")
    return text


def find_method(name: str, folder: Path = Path(), known: Container[str] = METHODS) -> AnyMethod:
    """Return a built-in method's name, or load the user's own method, which runs its file."""
    return name if name in known else OwnFunction.find(name, folder)


def is_random(method: AnyMethod) -> bool:
    """Tell whether a method's span depends on the seed."""
    if isinstance(method, str):
        return method in ("random", "orthogonal-iteration")
    return method.takes_rng


def bases(
    problem: Problem,
    method: AnyMethod,
    sizes: Iterable[int],
    solver: str = "auto",
    seed: int = 0,
    audit: bool = True,
) -> Bases:
    """Return a method's bases for these d ≤ n: one for each set of d that are nested."""
    sizes = sorted(sizes)
    if isinstance(method, str):
        found = []
        while sizes:
            basis = decompose(problem, method, sizes[-1], solver, seed, audit, tuple(sizes[:-1]))
            served = [d for d in sizes if basis.sizes is None or d in basis.sizes or d == sizes[-1]]
            found.append((basis, served))
            sizes = [d for d in sizes if d not in served]
        return found[::-1]
    limits.require("d", sizes[-1], limits.COLUMNS, "Ask for fewer features.")
    entries = problem.size * sum(sizes)
    limits.require(f"{method}, entries for all d", entries, limits.ARRAY_ENTRIES, "Lower d_max.")
    return [(own_basis(method, problem, d, seed), [d]) for d in sizes]


def use_sparse(problem: Problem, size: int, solver: str) -> bool:
    """Tell whether to take the sparse path for `size` columns. Refuse sizes past the limits."""
    if solver not in SOLVERS:
        raise InputError(f"unknown solver '{solver}'. {suggest(solver, SOLVERS)}")
    limits.require_basis(problem.size, size)
    if solver == "dense":
        limits.require("pairs", problem.size, limits.DENSE_PAIRS, "Set solver to sparse or auto.")
    if solver != "auto":
        return solver == "sparse"
    states = len(problem.states)
    if problem.size <= limits.DENSE_PAIRS and 8 * size > states:
        return False  # iterating pays only for a small share of the spectrum
    return states > AUTO_DENSE_STATES or problem.size > AUTO_DENSE_PAIRS


def decompose(
    problem: Problem,
    method: str,
    d: int,
    solver: str = "auto",
    seed: int = 0,
    audit: bool = True,
    smaller: tuple[int, ...] = (),
) -> Basis:
    """Return a built-in method's basis for min(d, n), which is nested unless it has `sizes`."""
    size = min(d, problem.size)
    sparse, rng = use_sparse(problem, size, solver), generator(seed, method)
    request = Request(size, sparse, rng, audit, smaller)
    try:
        return METHODS[method](problem, request)
    except NotDefinedError as error:
        raise NotDefinedError(f"{method} {error}") from None
