"""Logs, policy files and feature tables, as people save them."""

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, load_problem
from stablerep.readers.feature_files import read_features

LOG = """state,action,reward,next_state,terminated,truncated
0,left,0.5,5,false,false
0,right,0,94,false,false
5,left,1.25,0,true,false
5,right,2,0,false,true
5,right,4,0,false,false
"""
POLICY = "state,action,probability\n0,left,1\n5,left,0.25\n5,right,0.75\n"


@pytest.fixture
def from_log(tmp_path):
    def load(text, policy=None):
        (tmp_path / "log.csv").write_bytes(text.encode())
        (tmp_path / "policy.csv").write_bytes((policy or "").encode())
        target = {"file": tmp_path / "policy.csv"} if policy else {}
        return load_problem(tmp_path / "log.csv", target=target)

    return load


def test_a_log_gives_its_empirical_model(from_log):
    problem = from_log(LOG, POLICY)
    assert problem.states.tolist() == ["0", "5", "94"]
    assert problem.weights == pytest.approx([0.2, 0.2, 0.2, 0.4, 0, 0])
    assert problem.reward == pytest.approx([0.5, 0, 1.25, 3, 0, 0])
    assert problem.policy[1] == pytest.approx([0.25, 0.75])
    # Only the terminated step stops bootstrapping, and the unlogged pairs stay put.
    expected = [[0, 1, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]]
    assert problem.transitions.toarray().tolist() == expected
    assert "no data from state 94" in problem.notes[0]
    assert "policy.csv; 20.0% of its next pairs are unlogged" in problem.notes[1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace(",", ";").replace(".", ","),
        LOG.replace(",", "\t"),
        LOG.replace(",", ", "),
        LOG.replace("state", "State").replace("next_", "Next ").replace("true", "TRUE"),
        "My log, run 3\n\n" + LOG.replace("\n", "\n,,,,,\n\n"),
        "".join(f"x{k},{line},\n" for k, line in enumerate(LOG.split())),
        LOG.replace(",0,true", ",,true").replace(",94,", ",94.0,"),
        LOG + LOG,
    ],
)
def test_a_log_as_people_save_it(from_log, text):
    clean, messy = from_log(LOG), from_log(text)
    assert messy.states.tolist() == clean.states.tolist()
    assert messy.values.tolist() == clean.values.tolist()
    assert messy.weights.tolist() == clean.weights.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("terminated,truncated", "done,x"), "`done`.*`terminated`.*`truncated`"),
        (LOG.replace("terminated", "Is Terminal"), "`is_terminal` is ambiguous"),
        (LOG.replace("reward", "r"), "no column reward"),
        (LOG.replace("1.25", "lots"), "line 4: reward is 'lots'"),
        (LOG.replace("1.25", "nan"), "line 4: reward is 'nan'"),
        (LOG.replace(",", ";").replace("0.5", "1").replace("1.25", "1,250"), "ambiguous"),
        (LOG.replace("1.25", "1,25"), "line 4: 7 cells"),
        (LOG.replace("true", "maybe", 1), "line 4: terminated is 'maybe'"),
        (LOG.replace("0,right", ",right"), "line 3: state is empty"),
        (LOG.replace("94", "9\0"), "line 3.*NUL"),
        (LOG.split()[0], "no rows"),
    ],
)
def test_a_bad_log_is_refused_with_its_place(from_log, text, message):
    with pytest.raises(InputError, match=message):
        from_log(text)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (POLICY.replace("0.75", "0.5"), "sums to 0.75 at state 5"),
        (POLICY.replace("0,left,1\n", ""), "no row for state 0"),
        (POLICY.replace("5,right", "55,right"), "ignored state 55"),
        (POLICY + "0,left,1\n", "line 5.*already"),
    ],
)
def test_a_bad_policy_is_refused(from_log, policy, message):
    with pytest.raises(InputError, match=message):
        from_log(LOG, policy)


def test_counts_weigh_rows_and_labels_sort_as_numbers_or_text(from_log):
    problem = from_log("state,action,reward,next_state,count\n10,b,1,9,3\n9,a,0,10,1\n")
    assert problem.states.tolist() == ["9", "10"]
    assert problem.weights.tolist() == [0.25, 0, 0, 0.75]


def test_labels_that_look_alike_are_merged_or_noted(from_log):
    problem = from_log("state,action,reward,next_state\n\u00e9,go,1,e\u0301\n\u00e9,Go,0,\u00e9\n")
    assert problem.states.tolist() == ["\u00e9"]
    assert "'Go' and 'go' are read as different actions" in problem.notes[0]


def test_a_state_entered_only_on_termination_is_dropped(from_log):
    problem = from_log("state,action,reward,next_state,terminated\na,go,1,end,1\n")
    assert problem.states.tolist() == ["a"]
    assert "dropped state end" in problem.notes[0]


def test_a_policy_file_beats_the_models_own(tmp_path):
    np.savez(tmp_path / "m.npz", P=np.ones((1, 2, 1)), r=np.ones((1, 2)), pi=[[1.0, 0.0]])
    (tmp_path / "p.csv").write_text("state,action,probability\n0,1,1\n")
    problem = load_problem(tmp_path / "m.npz", target={"file": tmp_path / "p.csv"})
    assert problem.policy.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_csv(path),
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.to_csv(path, header=True, sep=";", decimal=","),
        lambda frame, path: frame.add_prefix("f").to_csv(path, sep="\t", encoding="utf-8-sig"),
        lambda frame, path: frame.add_prefix("f").assign(remark="ok").to_csv(path),
        lambda frame, path: np.savetxt(path, frame, header="my features"),
        lambda frame, path: frame.add_prefix("f").assign(ID=range(7)).to_csv(path, index=False),
        lambda frame, path: np.savetxt(
            path,
            np.c_[range(7), frame][::-1],
            fmt=["%d"] + ["%.17g"] * frame.shape[1],
            header=" ".join(["states", *frame.add_prefix("f")]),
        ),
        lambda frame, path: frame.assign(state=range(7), action=0)[::-1].to_csv(path, index=False),
    ],
)
@pytest.mark.parametrize("width", [1, 2, 8])
def test_a_feature_table_as_people_save_it(tmp_path, write, width):
    baird, phi = load_problem("baird"), np.random.default_rng(0).normal(size=(7, width))
    write(pd.DataFrame(phi), tmp_path / "phi.csv")
    assert read_features(tmp_path / "phi.csv", baird, print).tolist() == phi.tolist()


def test_one_column_with_decimal_commas_is_ambiguous(tmp_path):
    (tmp_path / "phi.csv").write_text("1,05\n2,5\n")
    with pytest.raises(InputError, match="line 1: 1,05 reads as one number and as two"):
        read_features(tmp_path / "phi.csv", load_problem("kolter"), print)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action,f\nright,1.5\nleft,2.5\n", "both a state and an action, or neither"),
        ("state,f\na,1.5\na,2.5\n", "both a state and an action, or neither"),
        ("state,action,f\n", "no row of numbers"),
    ],
)
def test_an_incomplete_feature_table_is_refused(tmp_path, from_log, text, message):
    problem = from_log("state,action,reward,next_state\na,left,1,a\na,right,0,a\n")
    (tmp_path / "phi.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_features(tmp_path / "phi.csv", problem, print)
