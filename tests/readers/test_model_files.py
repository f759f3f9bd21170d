"""Edge lists and files of arrays, as models are published."""

import numpy as np
import pytest
import scipy.io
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
    assert "state z" in problem.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES.replace("0.9", "0.4"), "state a, action go"),
        (EDGES.replace("a,go,b", "a,Go,b"), "'Go'"),
        (EDGES + "b,go,b,1,1\n", "sums to 2 at state b"),
        (EDGES.replace("0.9", "-0.9"), "line 2: probability is '-0.9'"),
        (EDGES.replace("probability", "Prob"), "--ignore prob"),
        (EDGES.replace("probability", "p"), "--ignore p"),
        (EDGES.replace("1,1", "1,-inf"), "state b"),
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


def test_unknown_arrays_of_numbers_are_refused_together_until_mapped_or_ignored(tmp_path):
    np.savez(file := tmp_path / "m.npz", P=[[1.0]], r=[1.0], beta=0.5, seed=[True])
    with pytest.raises(InputError, match="--ignore beta --ignore seed"):
        load_problem(file)
    assert load_problem(file, columns={"gamma": "beta"}, ignore="seed").values == pytest.approx([2])


def test_any_other_array_is_named_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "m.npz", P=[[1.0]], r=[1.0], info=np.array([{}]), title="mine")
    assert "(info, title)" in load_problem(tmp_path / "m.npz").notes[0]


def test_a_matlab_model_may_hold_cells_of_matrices_but_no_actions_counted_from_1(tmp_path):
    cells = np.empty(2, dtype=object)
    cells[:] = scipy.sparse.csc_array(np.eye(3)), cases.shift(3)
    scipy.io.savemat(file := tmp_path / "m.mat", {"P": cells, "R": [1, 2, 3], "pi": [0, 1, 0]})
    expected = Problem.from_arrays(list(cells), [1, 2, 3], pi=[0, 1, 0])
    assert load_problem(file).values == pytest.approx(expected.values)
    scipy.io.savemat(file, {"P": cells, "R": [1, 2, 3], "pi": [1, 1, 1]})
    with pytest.raises(InputError, match="MATLAB"):
        load_problem(file)


def test_a_list_of_pairs_is_not_taken_for_all_of_them(tmp_path):
    # States with one, two and three actions have as many pairs as if each had two.
    pairs = {"s_indices": [0, 1, 1, 2, 2, 2], "a_indices": [0, 0, 1, 0, 1, 2]}
    np.savez(tmp_path / "m.npz", P=np.eye(3)[pairs["a_indices"]], r=np.arange(6), **pairs)
    with pytest.raises(InputError, match="s_indices"):
        load_problem(tmp_path / "m.npz")


def test_a_policy_in_a_models_folder_is_read_or_refused(tmp_path):
    np.save(tmp_path / "P.npy", np.ones((1, 2, 1)))
    np.save(tmp_path / "r.npy", [[1, 0]])
    (tmp_path / "pi.csv").write_text("state,action,probability\n0,1,1\n")
    with pytest.raises(InputError, match=r"pi\.csv"):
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
