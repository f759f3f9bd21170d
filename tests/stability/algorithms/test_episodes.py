"""Traces and emphasis on a problem's own episodes, against dense formulas and real episodes."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import scipy.sparse

from stablerep import Problem, check, features, load_problem
from stablerep.linalg.stationary import perron_root
from stablerep.stability.algorithms import find_algorithm
from stablerep.stability.simulation.trial import Schedule, Trial
from tests.support import cases

WAYS = [("td", 0.7), ("td", 1.0), ("emphatic", 0.0), ("emphatic", 0.4), ("retrace", 0.9)]


def episodic(seed, horizon=6, discount=0.9):
    rng, ending = np.random.default_rng(seed), np.full((4, 2), 0.1 * (seed % 2))
    return Problem.from_arrays(
        rng.dirichlet(np.full(4, 0.5), (4, 2)) * (1 - ending[..., None]),
        rng.normal(size=(4, 2)),
        pi=rng.dirichlet([2, 2], 4),
        behaviour=rng.dirichlet([5, 5], 4),
        start=rng.dirichlet(np.ones(4)),
        termination=ending,
        discount=discount,
        layout="sas",
        data={"horizon": horizon},
    )


def plain(problem, phi, algorithm, trace):
    """Return A and b by the recursion over the steps of an episode, on pairs or on states."""
    moves, mu, pi = (
        problem.transitions.toarray().reshape(4, 2, 4),
        problem.behaviour,
        problem.policy,
    )
    rows = "sat,tb->satb" if len(phi) == 8 else "sat,sa->st"
    carried = np.minimum(pi, mu) if algorithm == "retrace" else pi
    target, carry, taken = (
        np.einsum(rows, moves, p).reshape(len(phi), -1) for p in (pi, carried, mu)
    )
    mass, reward = (problem.start[:, None] * mu).ravel(), problem.reward
    if len(phi) == 4:
        mass, reward = problem.start, problem.choices @ reward
    follow_on, traces, total, steps, gamma = 0 * mass, 0 * phi, 0, 0, problem.discount
    for _ in range(problem.horizon):
        follow_on = mass + gamma * target.T @ follow_on
        emphasis = trace * mass + (1 - trace) * follow_on if algorithm == "emphatic" else mass
        traces = gamma * trace * carry.T @ traces + emphasis[:, None] * phi
        total, steps, mass = total + traces, steps + mass.sum(), mass @ taken
    values = np.linalg.solve(np.eye(len(phi)) - gamma * target, reward)
    return total.T @ (phi - gamma * target @ phi) / steps, total.T @ reward / steps, values


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "trace"), WAYS)
def test_findings_agree_with_the_recursion(algorithm, trace):
    for seed in range(18):
        problem = episodic(seed, (1, 6, 400)[seed % 3], 0.7 if seed % 3 == 2 else 0.95)
        phi = cases.random_features(seed, problem, 2)[: 8 if seed < 12 else 4]
        matrix, vector, values = plain(problem, phi, algorithm, trace)
        found = check(phi, problem=problem, algorithm=algorithm, trace=trace).finding
        xi, miss = (
            problem.xi.reshape(len(phi), -1).sum(1),
            values - phi @ np.linalg.solve(matrix, vector),
        )
        assert found.margin == pytest.approx(np.linalg.eigvals(matrix).real.min())
        assert found.relative_td_error == pytest.approx(np.sqrt(xi @ miss**2 / (xi @ values**2)))
        assert found.verdict == ("stable" if found.margin > 0 else "unstable")
        assert f"{problem.horizon} steps" in found.evidence


@pytest.mark.parametrize(
    ("how", "margin", "error", "growth"),
    [
        ({}, -0.0125226, 0.599, None),
        ({"algorithm": "emphatic"}, -38.1774, 0.0043, 0.99**2 * 1.8145),
        ({"trace": 0.9}, 0.0228992, 0.0133, 0.891**2 * 1.8145),
        ({"algorithm": "retrace", "trace": 1}, -0.0468709, 0.111, None),
    ],
)
def test_the_successor_basis_on_the_papers_episodes(rooms, how, margin, error, growth):
    found = check(features(rooms, "successor-svd", 10), problem=rooms, **how).finding
    assert found.margin == pytest.approx(margin, rel=1e-5)
    assert found.relative_td_error == pytest.approx(error, rel=0.01)
    assert found.verdict == ("stable" if margin > 0 else "unstable")
    assert ("explodes" in found.caveat) == bool(growth)
    assert not growth or f"by {growth:.4g}," in found.evidence


@pytest.mark.parametrize(("algorithm", "trace"), WAYS)
def test_real_episodes_have_that_mean_update(algorithm, trace):
    problem, theta, rng = episodic(0, horizon=4), np.ones(2), np.random.default_rng(0)
    trial = Trial(problem, cases.random_features(0, problem, 2))
    chosen = find_algorithm(algorithm, trace=trace)

    def drift(of, how=(algorithm, trace)):
        matrix, vector, _ = plain(of, trial.features, *how)
        return vector - matrix @ theta

    matrix, vector = chosen.mean_update(trial)
    assert vector - matrix @ theta == pytest.approx(drift(problem))
    *_, end = islice(chosen.iterates(trial, theta, Schedule(1e-9, 50_000, 0), rng), 16)
    error = np.linalg.norm((end - theta) / 16e-9 - drift(problem))
    assert error < 0.05 * np.linalg.norm(drift(problem) - drift(problem, ("td", 0)))


def test_without_episodes_the_assumption_is_stated_and_checked(rooms):
    phi, how = features(rooms, "successor-svd", 10), {"algorithm": "emphatic"}
    mixed = load_problem("four-rooms", data={"uniform_mix": 1e-12})
    for problem in (mixed, replace(rooms, xi=np.roll(rooms.xi, 4))):
        found = check(phi, problem=problem, **how).finding
        assert (found.verdict, "by itself" in found.evidence) == ("stable", True)
        assert "cannot carry" in found.caveat
    assert check(phi, problem=mixed, **how).finding.margin == pytest.approx(1.01843, rel=1e-5)
    on_policy = cases.chain(cases.shift(3), xi=[1, 1, 1])
    assert check([1, 2, 3], problem=on_policy, **how).finding.caveat == ""


def test_retrace_that_is_never_cut_has_the_closed_form_and_needs_no_coverage():
    problem = cases.random_problem(1)
    xi = problem.xi * (np.arange(12) != 3)
    problem, phi = replace(problem, xi=xi / xi.sum()), cases.random_features(1, problem)
    carry = cases.dense(replace(problem, policy=np.minimum(problem.policy, problem.behaviour)))
    differences = phi - 0.95 * cases.dense(problem) @ phi
    matrix = phi.T * problem.xi @ np.linalg.solve(np.eye(12) - 0.95 * 0.8 * carry, differences)
    found = check(phi, problem=problem, algorithm="retrace", trace=0.8).finding
    assert found.margin == pytest.approx(np.linalg.eigvals(matrix).real.min())
    assert check(phi, problem=problem, trace=0.8).finding.verdict == "undecided"


def test_short_episodes_need_no_data_past_their_last_step():
    problem = load_problem("four-rooms", data={"horizon": 3})
    phi = cases.random_features(0, problem)
    found = check(phi, problem=problem, trace=0.9).finding
    matrix, _ = find_algorithm("td", trace=0.9).mean_update(Trial(problem, phi))
    assert (problem.xi == 0).any()
    assert found.margin == pytest.approx(np.linalg.eigvals(matrix).real.min())


def test_the_power_iteration_finds_the_radius_of_a_periodic_matrix():
    blocks = np.random.default_rng(0).random((2, 200, 200)) * [[[1]], [[4]]]
    matrix = np.block([[0 * blocks[0], blocks[0]], [blocks[1], 0 * blocks[0]]]) / 100
    expected = np.abs(np.linalg.eigvals(matrix)).max()
    assert perron_root(scipy.sparse.csr_array(matrix)) == pytest.approx(expected, rel=1e-8)
