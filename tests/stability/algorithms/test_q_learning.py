"""Q-learning: witnesses diverge, proofs hold, and the rest is undecided."""

import numpy as np
import pytest

from stablerep import InputError, Monitor, Problem, check, features, stabilise
from stablerep.problems.sampling import outcomes
from stablerep.stability.algorithms.q_learning import QLearning
from stablerep.stability.simulation.trial import Trial
from tests.support import q_runs


def judge(phi, problem):
    return check(phi, problem=problem, algorithm="q-learning").finding


def one_state(rewards=(0, 0), discount=0.99):
    chances = [[0.9, 0.1] if np.isfinite(rewards[1]) else [1, 0]]
    return Problem.from_arrays(
        [[[1], [1]]], [rewards], pi=chances, xi=chances, gamma=discount, layout="sas"
    )


@pytest.mark.slow
def test_verdicts_are_borne_out_by_runs_and_tables_are_always_proved():
    results = [q_runs.confirm(seed) for seed in range(70)]
    assert all(borne_out for *_, borne_out in results)
    assert {verdict for kind, verdict, _ in results if kind in ("table", "aggregation")} == {
        "stable"
    }
    assert {verdict for _, verdict, _ in results} == {"stable", "unstable", "undecided"}


def test_one_feature_is_decided_by_two_signs():
    # F(1) = γ · 1.1 · 2 − 1.3, where TD(0) has A = 1.3 − γ · 1.1².
    found = check([1, 2], problem=one_state(), algorithm="q-learning")
    assert (found.verdict, found.margin) == ("stable", pytest.approx(0.1021))
    assert (found.finding.verdict, found.finding.witness.tolist()) == ("unstable", [1])
    assert found.finding.margin == pytest.approx(-0.878)
    assert judge([-1, -2], one_state()).witness.tolist() == [-1]
    for discount, verdict in ((0.59, "stable"), (13 / 22, "undecided"), (0.6, "unstable")):
        assert judge([1, 2], one_state(discount=discount)).verdict == verdict
        assert judge([[1.0, 3], [2, 6]], one_state(discount=discount)).verdict == verdict


def test_no_maximum_takes_an_unavailable_action():
    assert judge([1, 2], one_state((0, -np.inf))).verdict == "stable"


@pytest.mark.parametrize(
    ("method", "d", "least"), [("successor-svd", 5, 0.142), ("schur", 21, 0.193)]
)
def test_features_that_are_stable_for_td_can_diverge_under_control(rooms, method, d, least):
    found = check(phi := features(rooms, method, d), problem=rooms, algorithm="q-learning")
    theta, rate = found.finding.witness, -found.finding.margin
    assert (found.verdict, found.finding.verdict) == ("stable", "unstable")
    assert rate >= least
    assert q_runs.update(rooms, phi, theta[:, None])[:, 0] == pytest.approx(rate * theta, abs=1e-10)


@pytest.mark.slow
def test_svd_is_proved_stable_and_no_witness_is_found_for_orthogonal_krylov(rooms):
    svd = features(rooms, "svd", 40)
    assert all(judge(svd[:, :d], rooms).verdict == "stable" for d in range(1, 41))
    assert q_runs.run(rooms, svd, np.random.default_rng(0).normal(size=(40, 8)), 0.0)[0].max() < 1
    found = judge(features(rooms, "orthogonal-krylov", 28), rooms)
    assert (found.verdict, found.witness) == ("undecided", None)
    assert "starts" in found.evidence


def test_a_table_is_proved_stable_with_unvisited_pairs_and_without_discount():
    moves = np.zeros((3, 2, 3))
    moves[0, :, 1] = moves[1, :, 2] = 1
    ending, visits = 1 - moves.sum(axis=2), [[1, 1], [1, 0], [1, 1]]
    problem = Problem.from_arrays(
        moves, np.ones((3, 2)), termination=ending, xi=visits, gamma=1, layout="sas"
    )
    assert "row dominance" in judge(np.eye(6), problem).evidence


def test_switching_between_stable_policies_is_not_called_stable():
    # Each action alone gives a stable A, but the greedy choice makes θ = (1, 1) grow.
    phi, options = np.eye(2), np.array([[[0, 3], [0, 0]], [[0, 0], [3, 0]]])
    assert all(check(phi, options[:, a], discount=0.9).verdict == "stable" for a in (0, 1))
    found = check(phi, options, discount=0.9, algorithm="q-learning").finding
    assert (found.verdict, found.margin) == ("unstable", pytest.approx(0.5 - 1.35))


@pytest.mark.parametrize("seed", range(14))
def test_a_whole_table_as_rows_gets_the_models_answer(seed):
    _, problem, phi = q_runs.draw(seed)
    table, states = outcomes(problem), len(problem.states)
    options = phi.reshape(*problem.policy.shape, -1)[table.next_states % states]
    rows = {"terminated": table.next_states == states, "weight": 3 * table.counts}
    data = check(
        phi[table.pairs], options, discount=problem.discount, algorithm="q-learning", **rows
    )
    model = judge(phi, problem)
    assert (data.finding.verdict, data.finding.margin) == (
        model.verdict,
        model.margin and pytest.approx(model.margin),
    )


def test_what_is_missing_for_q_learning_is_named(rooms):
    phi, options, monitor = np.ones((4, 2)), np.ones((4, 3, 2)), Monitor(0.9)
    monitor.update(phi, phi)
    for call, message in (
        (lambda: check(phi, phi, discount=0.9, algorithm="q-learning"), r"shape \(N, A, d\)"),
        (lambda: check(phi, options, discount=0.9), "q-learning"),
        (lambda: stabilise(phi, options, discount=0.9), "q-learning"),
        (lambda: monitor.update(phi, options), "q-learning"),
        (lambda: monitor.check(algorithm="q-learning"), "keeps no rows"),
        (lambda: judge(np.ones((104, 1)), rooms), "per pair"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_the_finding_sets_the_exit_code(cli):
    np.savez("b.npz", phi=[[1], [2]], next_phi=[[[1], [2]]] * 2, weight=[0.9, 0.1])
    words = "check", "b.npz", "--discount", 0.7, "--algorithm", "Q-learning"
    found = cli(*words, "--json", code=3).json
    assert (found["verdict"], found["finding"]["witness"]) == ("stable", [1])
    assert cli(*words, code=3).out.startswith("Q-learning:")


@pytest.mark.slow
def test_an_undecided_verdict_says_what_real_runs_do():
    seen = set()
    for _, problem, phi in map(q_runs.draw, range(60)):
        found = check(phi, problem=problem, algorithm="q-learning").finding
        assert (found.observed is None) == (found.verdict != "undecided")
        if found.observed:
            assert "no proof" in found.evidence
            seen.add((found.observed, QLearning().expected(Trial(problem, phi)).outcome))
    assert ("shrank", "converged") in seen
    assert not {("shrank", "diverged"), ("grew", "converged")} & seen


def test_divergence_that_spirals_is_observed_though_it_has_no_ray():
    # Both actions turn the weights and stretch them, so no direction is kept.
    turn = np.array([[1.3, 1.0], [-1.0, 1.3]])
    next_phi = np.stack([turn, 1.001 * turn], axis=1)
    found = check(np.eye(2), next_phi, discount=0.9, algorithm="q-learning").finding
    assert (found.verdict, found.observed) == ("undecided", "grew")
