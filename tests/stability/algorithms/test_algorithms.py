"""Traces, emphasis, state features and remedies, against plain dense formulas."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from stablerep import (
    InputError,
    Monitor,
    NoRepairError,
    Problem,
    check,
    errors,
    features,
    load_problem,
    repair,
    stabilise,
)
from tests.support import cases


def plain(problem, phi, trace=0.0, emphatic=False, discount=None, decay=0.0):
    """Return the margin, and the relative error of the fixed point."""
    moves, eye, xi = cases.dense(problem), np.eye(problem.size), problem.xi
    values = np.linalg.solve(eye - problem.discount * moves, problem.reward)
    discount = discount or problem.discount
    if emphatic:
        xi = trace * xi + (1 - trace) * np.linalg.solve(eye - discount * moves.T, xi)
    left = phi.T @ np.diag(xi) @ np.linalg.inv(eye - discount * trace * moves)
    matrix = left @ (eye - discount * moves) @ phi + decay * np.eye(phi.shape[1])
    miss = values - phi @ np.linalg.solve(matrix, left @ problem.reward)
    return np.linalg.eigvals(matrix).real.min(), np.sqrt(
        problem.xi @ miss**2 / (problem.xi @ values**2 or 1)
    )


def random_cases(count):
    for seed in range(count):
        problem = cases.random_problem(seed, episodic=seed % 2)
        yield problem, cases.random_features(seed, problem, 1 + seed % 5)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["td", "emphatic"])
def test_traces_and_emphasis_agree_with_the_formulas(algorithm):
    seen = set()
    for (problem, phi), trace in itertools.product(random_cases(30), (0, 0.3, 0.9, 1)):
        found = check(phi, problem=problem, algorithm=algorithm, trace=trace).finding
        margin, error = plain(problem, phi, trace, algorithm == "emphatic")
        assert (found.margin, found.relative_td_error) == pytest.approx((margin, error))
        assert found.verdict == ("stable" if margin > 0 else "unstable")
        seen.add(found.verdict)
    assert seen == ({"stable"} if algorithm == "emphatic" else {"stable", "unstable"})


def test_no_trace_is_td_0_and_a_full_one_is_the_projection():
    for problem, phi in random_cases(10):
        none, full = (check(phi, problem=problem, trace=trace) for trace in (0, 1))
        assert (none.finding.verdict, none.finding.margin) == (full.verdict, full.margin)
        assert none.finding.relative_td_error == full.relative_td_error
        least = errors(problem, phi).projection_error / np.sqrt(problem.xi @ problem.values**2)
        assert full.finding.relative_td_error == pytest.approx(least)


def test_the_two_state_chain_is_stable_from_94_99ths():
    problem = load_problem("tsitsiklis-van-roy")

    def finding(**how):
        return check([1, 2], problem=problem, **how).finding

    assert finding(trace=0.5).margin == pytest.approx(-0.440594, abs=1e-6)
    assert finding(algorithm="emphatic").margin == pytest.approx(3.49)
    verdicts = [finding(trace=94 / 99 + shift).verdict for shift in (-1e-9, 0, 1e-9)]
    assert verdicts == ["unstable", "undecided", "stable"]
    assert {r.name: r.value for r in check([1, 2], problem=problem).remedies}["trace"] == 0.95


def test_traces_that_are_never_cut_would_bring_the_successor_basis_to_under_one_percent(rooms):
    phi, uncut = features(rooms, "successor-svd", 10), replace(rooms, horizon=None)
    for how, margin, error in (
        ({}, -0.012523, 0.599),
        ({"trace": 0.9}, 0.108345, 0.0061),
        ({"algorithm": "emphatic"}, 1.01843, 0.00099),
    ):
        found = check(phi, problem=uncut, **how).finding
        assert found.margin == pytest.approx(margin, rel=5e-5)
        assert found.relative_td_error == pytest.approx(error, rel=5e-3)
    margins = [check(phi, problem=uncut, trace=t).finding.margin for t in (0.5, 0.78898, 0.789)]
    assert margins[0] == pytest.approx(-0.0443, abs=1e-4)
    assert margins[1] < 0 < margins[2]
    assert {r.name: r.value for r in check(phi, problem=uncut).remedies}["trace"] == 0.79


@pytest.mark.slow
def test_the_collision_task_has_its_published_errors():
    # Ghiassian and Sutton (2021): the data turn back half the time in the last four states.
    moves = np.zeros((8, 2, 8))
    moves[:, 0] = np.eye(8, k=1)
    visits = np.array([2, 4, 6, 8, 8, 4, 2, 1])[:, None] * np.repeat([[1, 0], [0.5, 0.5]], 4, 0)
    problem = Problem.from_arrays(
        moves,
        np.outer(np.eye(8)[7], [1, 0]),
        pi=[[1, 0]] * 8,
        xi=visits,
        gamma=0.9,
        termination=1 - moves.sum(axis=2),
    )
    scale, rng, found = (
        np.sqrt(visits.sum(axis=1) @ 0.81 ** np.arange(8)[::-1] / 35),
        np.random.default_rng(0),
        [],
    )
    for _ in range(DRAWS := 300):
        phi = rng.permuted(np.tile([1, 1, 1, 0, 0, 0], (8, 1)), axis=1)
        ways = {}, {"algorithm": "emphatic"}, {"trace": 1}
        found.append(
            [scale * check(phi, problem=problem, **how).finding.relative_td_error for how in ways]
        )
    # The expected values are themselves means of 2,000 draws.
    noise = np.std(found, axis=0) * np.sqrt(1 / DRAWS + 1 / 2_000)
    assert (np.abs(np.mean(found, axis=0) - [0.317, 0.110, 0.071]) < 3 * noise).all()


@pytest.mark.parametrize("how", [{"algorithm": "emphatic"}, {"trace": 1}, {"trace": 0.5}])
def test_without_coverage_traces_and_emphasis_are_undecided_and_no_remedy(how):
    found = check([1, 2], problem=cases.chain([[0, 1], [0, 1]], xi=[1, 0], discount=0.99), **how)
    assert (found.verdict, found.finding.verdict, found.finding.margin) == (
        "unstable",
        "undecided",
        None,
    )
    assert "state 1" in found.finding.evidence
    assert {remedy.name for remedy in found.remedies} == {"discount", "weight-decay"}


def test_unvisited_pairs_that_the_target_never_reaches_do_no_harm():
    problem = cases.chain([[0, 1, 0], [0, 1, 0], [1, 0, 0]], xi=[1, 1, 0], discount=0.99)
    found = check([1, 2, 1e9], problem=problem, algorithm="emphatic").finding
    assert (found.verdict, found.margin) == ("stable", pytest.approx(3.49))


def test_state_features_mean_td_for_v_with_importance_ratios():
    for problem, phi in random_cases(20):
        phi, visits = phi[:6], problem.xi.reshape(6, 2).sum(axis=1)
        moves = np.einsum(
            "sa,sat->st", problem.policy, problem.transitions.toarray().reshape(6, 2, 6)
        )
        found, left = check(phi, problem=problem), phi.T @ np.diag(visits)
        matrix = left @ (phi - problem.discount * moves @ phi)
        assert found.margin == pytest.approx(np.linalg.eigvals(matrix).real.min())
        assert matrix @ found.weights == pytest.approx(left @ (problem.choices @ problem.reward))
        assert check(repair(problem, phi), problem=problem).verdict == "stable"


def test_state_features_need_the_data_to_take_the_targets_actions():
    problem = Problem.from_arrays(
        np.full((2, 3, 2), 0.5),
        np.ones((2, 3)),
        pi=[[0, 0, 1]] * 2,
        xi=[[1, 1, 1], [1, 1, 0]],
        layout="sas",
    )
    found = check(np.eye(2), problem=problem)
    assert {found.verdict, found.whitened_verdict, found.fqe_verdict, found.finding.verdict} == {
        "undecided"
    }
    assert (found.weights, found.positive_definite, found.relative_td_error) == (None,) * 3
    assert "state 1, action 2" in found.notes[0]
    for call in (
        lambda: repair(problem, np.eye(2)),
        lambda: stabilise(np.eye(2), problem=problem, reduce=True),
    ):
        with pytest.raises(NoRepairError, match="state 1, action 2"):
            call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:dropped")
def test_every_remedy_is_stable_and_states_its_price():
    seen = Counter()
    for problem, phi in random_cases(80):
        found = check(phi, problem=problem)
        assert found.verdict == "unstable" or not found.remedies
        # TDC keeps the fixed point, so it is worth taking exactly if that beats predicting 0.
        worth = found.verdict == "unstable" and found.relative_td_error < 1
        assert ("tdc" in [remedy.name for remedy in found.remedies]) == worth
        prices = [(bool(r.caveat), round(r.relative_td_error, 5)) for r in found.remedies]
        assert prices == sorted(prices)
        for remedy in found.remedies:
            value, changed, how = remedy.value, phi, {}
            if remedy.name in ("whiten", "reduce"):
                changed = phi @ stabilise(phi, problem=problem, reduce=True)
            elif remedy.name == "extend":
                changed = repair(problem, phi)
            elif remedy.name == "reweight":
                how = {"emphatic": True}  # which has the same A, but for a factor
            elif remedy.name == "tdc":
                assert remedy.relative_td_error == found.relative_td_error
                assert (
                    check(phi, problem=problem, algorithm="tdc", step_ratio=value).finding.margin
                    > 0
                )
                continue
            else:
                how = {remedy.name.removeprefix("weight-"): True if value is None else value}
            margin, error = plain(problem, changed, **how)
            assert (margin > 0, remedy.relative_td_error) == (True, pytest.approx(error))
            assert how or value in (None, changed.shape[1])
            if remedy.name == "trace":
                assert plain(problem, phi, value - 0.01)[0] < 0
                assert all(plain(problem, phi, t)[0] > 0 for t in np.linspace(value, 1, 37))
            assert error < 1
            seen[remedy.name] += 1
    assert len(seen) == 8


def test_from_data_remedies_have_no_price_and_need_no_model(rooms):
    found = check(**cases.as_rows(rooms, features(rooms, "successor-svd", 10)), discount=0.99)
    remedies = found.to_dict()["remedies"]
    assert {remedy["name"]: remedy["value"] for remedy in remedies} == {
        "reduce": 6,
        "discount": pytest.approx(1 - 2 * (1 - found.critical_discount), abs=1e-3),
        "weight-decay": pytest.approx(-2 * found.margin, rel=0.01),
        "tdc": 1,
    }
    assert {(remedy["relative_td_error"], remedy["run"]) for remedy in remedies} == {(None, None)}
    assert [remedy["name"] for remedy in remedies if remedy["caveat"]] == ["tdc"]


def test_a_fixed_point_that_the_rewards_cannot_explain_gets_a_note():
    # θ* = 1.5/(2.5 − 3γ), so the values reach 3/(2.5 − 3γ), where r = 1 allows 1/(1 − γ).
    rows = {"phi": [[1], [2]], "next_phi": [[2], [2]], "reward": [1, 1]}
    for discount, impossible in ((0.5, False), (0.83, True)):
        monitor, problem = (
            Monitor(discount),
            cases.chain([[0, 1], [0, 1]], [1, 1], [1, 1], discount),
        )
        monitor.update(**rows)
        for found in (
            check(**rows, discount=discount),
            check([1, 2], problem=problem),
            monitor.check(),
        ):
            assert any("impossible values" in note for note in found.notes) == impossible
    assert "reach 300" in check(**rows, discount=0.83, weight=[5, 5]).notes[0]


def test_a_bad_trace_or_algorithm_says_what_to_give(cli):
    phi = np.ones((2, 1))
    for how, message in (
        ({"trace": 1.5}, r"in \[0, 1\]"),
        ({"trace": np.nan}, r"in \[0, 1\]"),
        ({"trace": 0.5}, "need a model"),
        ({"algorithm": "emphatic"}, "need a model"),
        ({"algorithm": "fqe", "trace": 0.5}, "no traces"),
        ({"algorithm": "qlearning"}, "Did you mean 'q-learning'"),
    ):
        with pytest.raises(InputError, match=message):
            check(phi, phi, discount=0.9, **how)
    assert "--trace" in cli("check", "--problem", "baird", "--trace", -1, code=2).err
    assert cli("check", "--problem", "baird", "--trace", 0.95).out.startswith("TD(0.95):")
