"""Which remedies are listed, and which a target network undoes."""

import numpy as np
import pytest

from stablerep import Problem, check


def unstable_chains(count):
    rng = np.random.default_rng(0)
    while count:
        moves, xi = rng.dirichlet(np.full(6, 0.1), 6), rng.dirichlet(np.full(6, 0.5))
        problem = Problem.from_arrays(moves, rng.normal(-1, 0.5, 6), xi=xi, gamma=0.99)
        phi = rng.normal(size=(6, 3))
        if (found := check(phi, problem=problem)).verdict == "unstable":
            count -= 1
            yield problem, phi, found


@pytest.mark.slow
def test_a_remedy_has_a_caveat_just_where_fitting_a_frozen_target_diverges():
    seen = set()
    for problem, phi, found in unstable_chains(100):
        weighted = phi.T * problem.xi
        for remedy in found.remedies:
            assert remedy.relative_td_error < 0.99
            if remedy.name in ("discount", "weight-decay", "whiten"):
                discount = remedy.value if remedy.name == "discount" else 0.99
                decay = remedy.value if remedy.name == "weight-decay" else 0.0
                fit = np.linalg.solve(
                    weighted @ phi + decay * np.eye(3), weighted @ problem.step(phi)
                )
                radius = discount * np.abs(np.linalg.eigvals(fit)).max()
                assert ("target network" in remedy.caveat) == (radius > 1)
                assert radius < 1 or f"{radius:.3g}" in remedy.caveat
                seen.add((remedy.name, radius > 1))
    assert {("discount", True), ("discount", False), ("weight-decay", False)} <= seen


def test_an_undecided_verdict_comes_with_its_evidence(cli):
    np.save("phi.npy", [1.0, 2.0])  # the margin, 2.5 − 3γ, is 0
    words = "check", "phi.npy", "--problem", "tsitsiklis-van-roy", "--discount", 5 / 6
    assert cli(*words, "--json", code=4).json["finding"]["evidence"] in cli(*words, code=4).out
