"""Models with penalties, unavailable actions, and episodes with γ = 1."""

import itertools

import numpy as np
import pytest

import stablerep
from stablerep import InputError, Problem, load_problem
from stablerep.methods import METHODS
from stablerep.problems.sampling import empirical
from tests.support import cases
from tests.support.models import GREEDY, bandit, random_model


@pytest.mark.parametrize("penalty", [-1e10, -1e30, np.finfo(float).min, -np.inf])
def test_a_penalty_does_not_make_other_actions_tie(penalty):
    assert bandit(1, 0, penalty).policy.tolist() == [[1, 0, 0]]
    assert bandit(1, 1 + 1e-12, penalty).policy.tolist() == [[0.5, 0.5, 0]]


@pytest.mark.parametrize("penalty", [-1e10, -1e13, -np.inf])
def test_a_penalty_does_not_widen_the_band_of_the_policy_error(penalty):
    problem = bandit(1, 0, penalty)
    assert stablerep.errors(problem, np.eye(3)).policy_error == 0
    assert stablerep.errors(problem, [[1, 0], [1, 0], [0, 1]]).policy_error == 0.5


def test_a_penalised_state_does_not_widen_the_band_of_the_others():
    moves = np.eye(2)[[[0, 0], [1, 1]]]
    problem = Problem.from_arrays(moves, [[1, 0], [-1e12] * 2], layout="sas", **GREEDY)
    assert stablerep.errors(problem, np.eye(2)[[0, 0, 1, 1]]).policy_error == 0.25


def test_a_penalty_does_not_end_the_search_for_the_best_policy():
    # Action 0 pays now, action 1 leads to a state that pays more, and action 2 is forbidden.
    moves = np.eye(2)[[[0, 1, 0], [1, 1, 1]]]
    problem = Problem.from_arrays(moves, [[1, 0, -1e20], [2, 2, -1e20]], **GREEDY)
    assert problem.policy.tolist() == [[0, 1, 0], [0.5, 0.5, 0]]


def test_no_target_data_or_maximum_uses_an_unavailable_action():
    problem = bandit(-1, -2, -np.inf, target={"epsilon": 0.2}, data={"uniform_mix": 0.5})
    assert problem.policy[0] == pytest.approx([0.9, 0.1, 0])
    assert problem.xi.tolist() == [0.5, 0.5, 0]
    assert problem.values == pytest.approx([-1 - 9.9, -2 - 9.9, 0])


def test_a_state_behind_an_unavailable_action_is_out_of_reach():
    moves = np.eye(2)[[[0, 1], [1, 1]]]
    problem = Problem.from_arrays(moves, [[0, -np.inf], [5, 5]], start=[1, 0], layout="sas")
    assert problem.available.tolist() == [[True, False]]


def test_a_reward_per_move_bars_an_action_only_by_a_move_that_can_happen():
    moves = np.array([[[1, 0], [0.5, 0.5], [0, 0]], [[0, 1], [0, 1], [1, 0]]])
    paid = np.where(moves > 0, 2.0, -np.inf)
    paid[0, 1, 1] = -np.inf
    problem = Problem.from_arrays(moves, paid)
    assert problem.reward.tolist() == [2, 0, 0, 2, 2, 2]
    assert problem.available.tolist() == [[True, False, False], [True] * 3]


@pytest.mark.parametrize(
    ("rewards", "keys", "message"),
    [
        ((1, -np.inf), {"pi": [[0.5, 0.5]]}, "takes action 1 in state 0, where it is unavailable"),
        ((1, -np.inf), {"xi": [[0.5, 0.5]]}, "xi.*state 0, action 1"),
        ((-np.inf, -np.inf), {}, "state 0 has no available action"),
        ((1, np.inf), {}, "r is inf at state 0, action 1"),
        ((1, 2), {"available": [[1, 0.5]]}, "true or false"),
    ],
)
def test_what_contradicts_an_unavailable_action_is_refused(rewards, keys, message):
    with pytest.raises(InputError, match=message):
        bandit(*rewards, **keys)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "pvf"])
@pytest.mark.parametrize(("discount", "ending"), [(0.9, 0), (1, 0.2)])
def test_methods_see_only_the_chain_of_available_pairs(method, discount, ending):
    moves, rewards = random_model(1, 6, ending=ending)
    stops = np.full(rewards.shape, ending)
    problem = Problem.from_arrays(moves, rewards, termination=stops, discount=discount)
    kept = problem.available.ravel()
    assert not kept.all()
    chain = cases.dense(problem)[kept][:, kept]
    arrays = {"xi": problem.xi[kept], "termination": np.maximum(1 - chain.sum(axis=1), 0)}
    small = Problem.from_arrays(chain, problem.reward[kept], discount=discount, **arrays)
    whole, part = (stablerep.features(p, method, 1) for p in (problem, small))
    assert problem.xi @ whole**2 > 0
    if method != "random":
        expected = cases.projector(small, part)
        assert cases.projector(small, whole[kept]) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("method", ["schur", "svd", "laplacian"])
def test_a_full_basis_spans_the_available_pairs(method):
    problem = Problem.from_arrays(*random_model(1, 8))
    phi = stablerep.features(problem, method, int(problem.available.sum()))
    assert stablerep.errors(problem, phi).relative_td_error < 1e-10


@pytest.mark.parametrize("known_policy", [False, True])
def test_an_estimated_model_keeps_its_unavailable_actions(known_policy):
    problem = Problem.from_arrays(*random_model(1))
    estimate = empirical(problem, 10**13, known_policy, np.random.default_rng(0))
    assert estimate.available.ravel().tolist() == problem.available.ravel().tolist()
    assert cases.dense(estimate) == pytest.approx(cases.dense(problem), abs=1e-4)


def test_an_episodic_problem_needs_no_discount(tmp_path):
    np.savez(tmp_path / "m.npz", P=[[0, 1], [0, 0]], r=[1, 1], termination=[0, 1], gamma=1)
    problem = load_problem(tmp_path / "m.npz")
    assert problem.values.tolist() == [2, 1]
    assert stablerep.check(np.eye(2), problem=problem).weights == pytest.approx([2, 1])


@pytest.mark.parametrize("seed", range(20))
def test_undiscounted_planning_finds_the_best_policy_that_ends(seed):
    rng = np.random.default_rng(seed)
    outcomes = np.eye(5)[rng.integers(5, size=(2, 4, 2))].mean(axis=0)  # the last is the end
    outcomes[np.arange(4), rng.integers(2, size=4), np.arange(1, 5)] += 1
    outcomes /= outcomes.sum(axis=2, keepdims=True)
    moves, stops = outcomes[..., :4], outcomes[..., 4]
    rewards = 5 * rng.normal(size=(4, 2)) * (stops == 1) - rng.integers(2, size=(4, 2))
    best = np.full(4, -np.inf)
    for choice in itertools.product(range(2), repeat=4):
        chain, paid = moves[range(4), choice], rewards[range(4), choice]
        if np.abs(np.linalg.eigvals(chain)).max() < 1 - 1e-9:
            best = np.maximum(best, np.linalg.solve(np.eye(4) - chain, paid))
    problem = Problem.from_arrays(moves, rewards, termination=stops, **GREEDY | {"discount": 1})
    assert problem.choices @ problem.values == pytest.approx(best)


@pytest.mark.parametrize(
    ("rewards", "keys", "under"),
    [
        ((0, 1), {}, "the best policy"),
        ((0, -1), {"pi": [[0, 1]]}, "the target policy"),
        ((-np.inf, -1), {}, "any policy"),
    ],
)
def test_an_episode_that_may_never_end_is_refused(rewards, keys, under):
    with pytest.raises(InputError, match=f"state 0.*{under}"):
        Problem.from_arrays([[[0], [1]]], [rewards], termination=[[1, 0]], gamma=1, **keys)


def test_what_needs_a_discount_says_so():
    problem = load_problem(discount=1, goal="terminate")
    with pytest.raises(InputError, match="discount"):
        stablerep.invariance_bounds(problem)
    with pytest.raises(InputError, match="discount"):
        empirical(problem, 10, False, np.random.default_rng(0))


def test_a_discount_raised_to_one_is_checked_too(rooms):
    with pytest.raises(InputError, match=r"from state \(1, 1\) an episode never ends"):
        stablerep.check(np.ones(rooms.size), problem=rooms, discount=1)


def test_an_episode_too_long_for_float64_is_refused():
    lock = np.eye(60, k=1) / 2 + np.eye(60)[[0] * 60] / 2  # it takes 60 successes in a row
    with pytest.raises(InputError, match="lasts over 1e\\+12 steps"):
        Problem.from_arrays(lock, np.ones(60), termination=1 - lock.sum(axis=1), gamma=1)


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_policy_may_choose_nothing_where_all_actions_are_alike(blank):
    moves, policy = np.eye(2)[[[0, 1, 1], [1, 1, 1]]], [[0, 1, 0], [blank] * 3]
    problem = Problem.from_arrays(moves, [[0, 1, 0], [0, 0, 0]], pi=policy)
    assert problem.policy[1] == pytest.approx(1 / 3)
    assert "state 1" in problem.notes[0]
    with pytest.raises(InputError, match="pi sums to 0 at state 1"):
        Problem.from_arrays(moves, [[0, 1, 0], [0, 0, 1]], pi=policy)
