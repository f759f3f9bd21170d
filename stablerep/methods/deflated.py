"""The deflated Krylov basis: k Schur vectors, then d − k Arnoldi vectors that start from r.

The Schur vectors span an invariant subspace, so ΠPΠ is block triangular and only the Arnoldi block
can be unstable. Each larger k shortens that block, and k = d is the Schur basis, which is stable.
"""

from dataclasses import replace
from functools import cache

from stablerep.linalg.inertia import Verdict
from stablerep.methods.basis import Basis, Request
from stablerep.methods.invariant import schur
from stablerep.methods.krylov import reward_space
from stablerep.problems.planning import ending_chances
from stablerep.problems.problem import Problem
from stablerep.stability.algorithms.td import nested_stability


def deflated_krylov(problem: Problem, request: Request) -> Basis:
    """The basis with the least k on which TD(0) is stable, at the largest d that is asked for.

    It is also the basis for any smaller d that has the same k.
    """
    schur_basis, available = cache(lambda: schur(problem, request)), problem.available.ravel()
    endless = not ending_chances(problem.transitions)[available].any()
    unsettled = {request.size, *request.smaller}
    for k in range(1, request.size + 1):
        # If no episode ends, P1 = 1. An eigensolver could return a mixture, as 1 may be double.
        lead = Basis(available[:, None].astype(float)) if k == 1 and endless else schur_basis()
        if lead.rank(k) < k:
            continue
        basis = reward_space(problem, request, lead.columns[:, :k])
        ranks = {d: basis.rank(d) for d in unsettled if d >= k}
        found = nested_stability(problem, basis.columns, {*ranks.values()})
        stable = frozenset(d for d, rank in ranks.items() if found[rank].verdict is Verdict.STABLE)
        if request.size in stable:
            doubts = {rank: lead.caveats[k] for rank in ranks.values() if k in lead.caveats}
            return replace(basis, caveats=basis.caveats | doubts, sizes=stable, variant=f"k={k}")
        unsettled -= stable
    return replace(schur_basis(), sizes=frozenset({request.size}), variant="k=rank")
