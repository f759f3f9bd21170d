"""Models as they are published: every format, unavailable actions, and episodes with γ = 1."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import stablerep
from stablerep import InputError, Problem, check, load_problem
from stablerep.problems.sampling import empirical
from stablerep.representations import METHODS
from tests import cases
from tests.test_gym import Tabular

GREEDY = {"discount": 0.9, "target": {"epsilon": 0}}
EDGES = "state,action,next_state,probability,reward\na,go,a,0.9,0\na,go,b,0.1,0\nb,go,b,1,1\n"


def bandit(*rewards, **keys):
    return Problem.from_arrays(np.ones((1, len(rewards), 1)), [rewards], **GREEDY | keys)


@pytest.fixture
def from_table(tmp_path):
    def load(text, **settings):
        (tmp_path / "edges.csv").write_text(text)
        return load_problem(tmp_path / "edges.csv", **{"discount": 0.9} | settings)

    return load


def random_model(seed, states=5, actions=3, ending=0.0):
    """Return sparse P (S, A, S) and r (S, A), in which some actions are unavailable."""
    rng = np.random.default_rng(seed)
    moves = rng.random((states, actions, states)) * (rng.random((states, actions, states)) < 0.4)
    moves[:, :, 0] += 0.1
    moves *= (1 - ending) / moves.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=(states, actions))
    rewards[rng.random(rewards.shape) < 0.3] = -np.inf
    rewards[np.arange(states), np.arange(states) % actions] = rng.normal(size=states)
    return moves, rewards


def in_every_format(folder, moves, rewards, ending, keys):
    states, actions = rewards.shape
    stops, offered = np.full(rewards.shape, ending), np.isfinite(rewards)
    by_action = [scipy.sparse.csr_matrix(moves[:, a]) for a in range(actions)]
    by_pair = scipy.sparse.csr_array(moves.reshape(-1, states))
    for P, layout in [
        (moves, "sas"),
        (moves.transpose(1, 0, 2), "ass"),
        (moves.transpose(0, 2, 1), "ssa"),
        (moves * offered[..., None], "sas"),
        (scipy.sparse.coo_array(moves.transpose(0, 2, 1)), "ssa"),
        (by_action, None),
        (np.array(by_action, dtype=object), None),
        (scipy.sparse.vstack(by_action), "ass"),
        (by_pair, None),
        (by_pair.toarray(), None),
    ]:
        yield Problem.from_arrays(P, rewards, termination=stops, layout=layout, **keys)
    finite = np.where(offered, rewards, 7.0)
    np.savez(folder / "dense.npz", P=moves, R=finite, available=offered, termination=stops)
    yield load_problem(folder / "dense.npz", layout="sas", **keys)

    for name, array in {"r": rewards, "termination": stops}.items():
        np.save(folder / f"{name}.npy", array)
    (folder / "dense.npz").unlink()
    scipy.sparse.save_npz(folder / "P.npz", by_pair.tocsc())
    yield load_problem(folder, **keys)
    np.savez(folder / "both.npz", **np.load(folder / "P.npz"), r=rewards, termination=stops)
    yield load_problem(folder / "both.npz", **keys)

    table = {state: {} for state in range(states)}
    lines = ["state,action,probability,next_state,reward,terminated"]
    for s, a in np.argwhere(offered).tolist():
        table[s][a] = [(p, to, rewards[s, a], False) for to, p in enumerate(moves[s, a]) if p]
        table[s][a].append((ending, 0, rewards[s, a], True))
        lines += [",".join(map(str, (s, a, *outcome))) for outcome in table[s][a]]
    (folder / "edges.csv").write_text("\n".join(lines))
    yield load_problem(folder / "edges.csv", **keys)
    yield load_problem(Tabular(table, actions), **keys)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("states", "discount", "ending"), [(5, 0.9, 0), (3, 0.9, 0), (4, 1, 0.2)])
def test_one_problem_in_every_format_has_one_q_and_one_margin(
    tmp_path, seed, states, discount, ending
):
    moves, rewards = random_model(seed, states, ending=ending)
    offered, q = np.isfinite(rewards), np.zeros(rewards.shape)
    for _ in range(400):
        q = rewards + discount * moves @ q.max(axis=1)
    policy = 0.9 * np.eye(3)[q.argmax(axis=1)] + 0.1 * offered / offered.sum(1, keepdims=True)
    chain = np.einsum("xys,sa->xysa", moves * offered[..., None], policy).reshape(q.size, -1)
    system = np.eye(q.size) - discount * chain
    expected = np.linalg.solve(system, np.where(offered, rewards, 0).ravel())
    xi = (offered / offered.sum(axis=1, keepdims=True)).ravel() / states
    phi = np.random.default_rng(seed).normal(size=(q.size, 2))
    margin = np.linalg.eigvals(phi.T @ (xi[:, None] * system) @ phi).real.min()

    keys = {"discount": discount, "data": {"horizon": 1}}
    problems = list(in_every_format(tmp_path, moves, rewards, ending, keys))
    assert len(problems) == 15
    for problem in problems:
        assert problem.available.tolist() == offered.tolist()
        assert problem.values == pytest.approx(expected, rel=1e-9)
        assert stablerep.check(phi, problem=problem).margin == pytest.approx(margin, rel=1e-9)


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
        ((1, -np.inf), {"xi": [[0.5, 0.5]]}, "xi has mass at state 0, action 1"),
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


def test_an_edge_list_is_a_model_whose_data_come_from_the_settings(from_table):
    problem = from_table(EDGES, data={"horizon": 2})
    assert problem.values == pytest.approx([0.9 / 0.19, 10])
    assert problem.xi == pytest.approx([(0.5 + 0.45) / 2, (0.5 + 0.55) / 2])
    assert problem.log is None


def test_an_edge_list_may_leave_out_actions_and_final_states(from_table):
    problem = from_table(EDGES + "a,quit,z,1,-1\nb,quit,z,1,-inf\n", discount=0.5)
    assert problem.available.tolist() == [[True, True], [True, False], [True, True]]
    assert problem.values[1:] == pytest.approx([-1, 2, 0, 0, 0])
    assert "no action is listed for state z" in problem.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES.replace("0.9", "0.4"), "sums to 0.5 at state a, action go.*`propensity`"),
        (EDGES.replace("a,go,b", "a,Go,b"), "'Go' and 'go' are read as different actions"),
        (EDGES + "b,go,b,1,1\n", "sums to 2 at state b"),
        (EDGES.replace("0.9", "-0.9"), "line 2: probability is '-0.9'"),
        (EDGES.replace("probability", "Prob"), "`prob` is ambiguous.*`probability`"),
        (EDGES.replace("probability", "p"), "`p` is ambiguous.*`probability`"),
        (EDGES.replace("1,1", "1,-inf"), "every action of state b"),
        (EDGES.replace("\n", ",1\n").replace("reward,1", "reward,count"), "both"),
    ],
)
def test_a_bad_edge_list_is_refused(from_table, text, message):
    with pytest.raises(InputError, match=message):
        from_table(text)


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
    with pytest.raises(InputError, match=f"from state 0 an episode never ends under {under}"):
        Problem.from_arrays([[[0], [1]]], [rewards], termination=[[1, 0]], gamma=1, **keys)


def test_what_needs_a_discount_says_so():
    problem = load_problem(discount=1, goal="terminate")
    with pytest.raises(InputError, match="need a discount below 1"):
        stablerep.invariance_bounds(problem)
    with pytest.raises(InputError, match="needs a discount below 1"):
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
    assert "chooses nothing in state 1" in problem.notes[0]
    with pytest.raises(InputError, match="pi sums to 0 at state 1"):
        Problem.from_arrays(moves, [[0, 1, 0], [0, 0, 1]], pi=policy)


def test_rewards_may_be_per_state_or_listed_as_p_is():
    moves = [scipy.sparse.eye_array(3), scipy.sparse.csr_array(cases.shift(3))]
    assert Problem.from_arrays(moves, [1, 2, 3]).reward.tolist() == [1, 1, 2, 2, 3, 3]
    assert Problem.from_arrays(moves, [moves[0], 2 * moves[1]]).reward.tolist() == [1, 2] * 3


def test_a_sparse_matrix_alone_is_a_model_without_rewards(tmp_path):
    scipy.sparse.save_npz(tmp_path / "P.npz", scipy.sparse.csr_array(cases.shift(3)))
    problem = load_problem(tmp_path / "P.npz")
    assert cases.dense(problem).tolist() == cases.shift(3).tolist()
    assert "every reward is 0" in problem.notes[0]


def test_a_damaged_sparse_matrix_is_refused(tmp_path):
    scipy.sparse.save_npz(tmp_path / "P.npz", scipy.sparse.csr_array(cases.shift(3)))
    np.savez(tmp_path / "m.npz", **{**np.load(tmp_path / "P.npz"), "indices": [0, 1, 99]})
    with pytest.raises(InputError, match="damaged"):
        load_problem(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("name", "proper"),
    [
        ("policy", "pi"),
        ("mu", "xi"),
        ("initial_distribution", "start"),
        ("terminal", "termination"),
        ("beta", "gamma"),
        ("action_mask", "available"),
    ],
)
def test_an_array_that_may_change_a_model_is_not_ignored(tmp_path, name, proper):
    np.savez(tmp_path / "m.npz", P=[[1.0]], r=[1.0], **{name: [1]})
    with pytest.raises(InputError, match=f"`{name}` is ambiguous.*Name it `{proper}`"):
        load_problem(tmp_path / "m.npz")


def test_any_other_array_is_named_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "m.npz", P=[[1.0]], r=[1.0], info=np.array([{}]), pi=[[1]], policy=[0])
    assert "ignored 2 arrays (info, policy)" in load_problem(tmp_path / "m.npz").notes[0]


def test_a_list_of_pairs_is_not_taken_for_all_of_them(tmp_path):
    # States with one, two and three actions have as many pairs as if each had two.
    pairs = {"s_indices": [0, 1, 1, 2, 2, 2], "a_indices": [0, 0, 1, 0, 1, 2]}
    np.savez(tmp_path / "m.npz", P=np.eye(3)[pairs["a_indices"]], r=np.arange(6), **pairs)
    with pytest.raises(InputError, match=r"`s_indices`.*a row for every pair"):
        load_problem(tmp_path / "m.npz")


def test_a_policy_in_a_models_folder_is_read_or_refused(tmp_path):
    np.save(tmp_path / "P.npy", np.ones((1, 2, 1)))
    np.save(tmp_path / "r.npy", [[1, 0]])
    (tmp_path / "pi.csv").write_text("state,action,probability\n0,1,1\n")
    with pytest.raises(InputError, match=r"pi\.csv may change the answer"):
        load_problem(tmp_path)
    problem = load_problem(tmp_path, target={"file": tmp_path / "pi.csv"})
    assert (problem.policy.tolist(), problem.notes) == ([[0, 1]], ())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": [[0.5, 1], [0.5, 0]], "r": [1, 0]}, "transpose"),
        ({"P": np.full((3, 3), 0.333), "r": [1, 0, 0]}, "more digits"),
        ({"P": [[1]], "r": [1], "termination": [1]}, "out of P's row"),
        ({"P": np.ones((1, 2, 1)), "r": np.ma.masked_equal([[0, 1]], 1)}, "masked array"),
        ({"P": [scipy.sparse.eye_array(2)] * 2, "r": [np.zeros(2), np.ones(2)]}, "list of vectors"),
    ],
)
def test_a_refusal_names_the_likely_cause(arrays, message):
    with pytest.raises(InputError, match=message):
        Problem.from_arrays(**arrays)


def test_an_edge_that_cannot_happen_bars_no_action(tmp_path):
    rows = "a,go,a,1,1\na,go,b,0,-inf\na,stay,a,1,0\nb,go,b,1,0\n"
    (tmp_path / "m.csv").write_text(f"state,action,next_state,probability,reward\n{rows}")
    problem = load_problem(str(tmp_path / "m.csv"), discount=0.9, target={"epsilon": 0})
    assert (problem.available[0].tolist(), problem.values[0]) == ([True, True], pytest.approx(10))


def test_the_features_of_an_unavailable_pair_may_be_missing():
    problem = bandit(1, 0, -np.inf)
    assert check([1, 2, np.nan], problem=problem).margin == check([1, 2, 0], problem=problem).margin
    with pytest.raises(InputError, match="nan at row 1"):
        check([1, np.nan, 0], problem=problem)


def test_a_model_folder_in_a_spec_is_relative_to_the_spec(cli, tmp_path):
    (folder := tmp_path / "specs" / "model").mkdir(parents=True)
    np.save(folder / "P.npy", [[0, 1], [1, 0]])
    np.save(folder / "r.npy", [1, 0])
    (tmp_path / "specs" / "s.yaml").write_text("problem: {source: model}")
    assert "2 pairs" in cli("exact", "specs/s.yaml", "--method", "schur").out
