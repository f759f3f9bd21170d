"""Edge lists and files of arrays, as models are published."""

import numpy as np
import pytest
import scipy.sparse

from stablerep import InputError, Problem, check, load_problem
from tests.support import cases
from tests.support.models import bandit

EDGES = "state,action,next_state,probability,reward\na,go,a,0.9,0\na,go,b,0.1,0\nb,go,b,1,1\n"


@pytest.fixture
def from_table(tmp_path):
    def load(text, **settings):
        (tmp_path / "edges.csv").write_text(text)
        return load_problem(tmp_path / "edges.csv", **{"discount": 0.9} | settings)

    return load


def test_an_edge_list_is_a_model_whose_data_come_from_the_settings(from_table):
    problem = from_table(EDGES, data={"horizon": 2})
    assert problem.values == pytest.approx([0.9 / 0.19, 10])
    assert problem.xi == pytest.approx([(0.5 + 0.45) / 2, (0.5 + 0.55) / 2])
    assert problem.log is None


def test_an_edge_list_may_leave_out_actions_and_final_states(from_table):
    problem = from_table(EDGES + "a,quit,z,1,-1\nb,quit,z,1,-inf\n", discount=0.5)
    assert problem.available.tolist() == [[True, True], [True, False]]
    assert problem.values[1:] == pytest.approx([-1, 2, 0])
    assert "episodes end in state z" in problem.notes[-1]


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
