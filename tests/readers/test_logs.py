"""Logs and policy files, as people save them."""

import numpy as np
import pytest

from stablerep import InputError, check, load_problem
from tests.support.tables import SHORT, short_log, with_column

LOG = """state,action,reward,next_state,terminated,truncated
0,left,0.5,5,false,false
0,right,0,94,false,false
5,left,1.25,0,true,false
5,right,2,0,false,true
5,right,4,0,false,false
"""
UNMARKED = "state,action,reward,next_state\na,left,-1,b\nb,right,-1,end\n"
POLICY = "state,action,probability\n0,left,1\n5,left,0.25\n5,right,0.75\n"


def test_a_log_gives_its_empirical_model(from_log):
    problem = from_log(LOG, POLICY)
    assert problem.states.tolist() == ["0", "5", "94"]
    assert problem.xi == pytest.approx([0.2, 0.2, 0.2, 0.4, 0, 0])
    assert problem.reward == pytest.approx([0.5, 0, 1.25, 3, 0, 0])
    assert problem.policy[1] == pytest.approx([0.25, 0.75])
    # Only the terminated step stops bootstrapping, and the unlogged pairs stay put.
    expected = [[0, 1, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 1]]
    assert problem.transitions.toarray().tolist() == expected
    assert "state 94" in problem.notes[0]
    assert "20.0%" in problem.notes[1]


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
    assert messy.xi.tolist() == clean.xi.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.replace("terminated,truncated", "done,x"), "{terminated: done}"),
        (LOG.replace("terminated", "Is Terminal"), "is_terminal"),
        (LOG.replace("reward", "r"), "no column reward"),
        (LOG.replace("1.25", "lots"), "line 4: reward is 'lots'"),
        (LOG.replace("1.25", "nan"), "line 4: reward is 'nan'"),
        (LOG.replace(",", ";").replace("0.5", "1").replace("1.25", "1,250"), "ambiguous"),
        (LOG.replace(",", ";").replace(".", ",").replace("1,25", "1.200,5"), "reward"),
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
        (POLICY.replace("0,left,1\n", ""), "state 0"),
        (POLICY.replace("5,right", "55,right"), "state 55"),
        (POLICY + "0,left,1\n", "line 5.*already"),
    ],
)
def test_a_bad_policy_is_refused(from_log, policy, message):
    with pytest.raises(InputError, match=message):
        from_log(LOG, policy)


def test_counts_weigh_rows_and_labels_sort_as_numbers_or_text(from_log):
    problem = from_log("state,action,reward,next_state,count\n10,b,1,9,3\n9,a,0,10,1\n")
    assert problem.states.tolist() == ["9", "10"]
    assert problem.xi.tolist() == [0.25, 0, 0, 0.75]


@pytest.mark.parametrize("twins", [("go", "Go"), ("7", "007"), ("1.5", "1.50")])
def test_labels_that_look_alike_are_merged_or_refused(tmp_path, twins):
    text = "state,action,reward,next_state\n\u00e9,{},1,e\u0301\n\u00e9,{},0,\u00e9\n".format(
        *twins
    )
    with pytest.raises(InputError, match="exact_labels"):
        short_log(tmp_path, text)
    problem = short_log(tmp_path, text, exact_labels=True)
    assert (problem.states.tolist(), {*problem.actions}) == (["\u00e9"], {*twins})


def test_a_state_entered_only_on_termination_is_dropped(from_log):
    problem = from_log("state,action,reward,next_state,terminated\na,go,1,end,1\n")
    assert problem.states.tolist() == ["a"]
    assert "dropped state end" in problem.notes[0]


def test_a_policy_file_beats_the_models_own(tmp_path):
    np.savez(tmp_path / "m.npz", P=np.ones((1, 2, 1)), r=np.ones((1, 2)), pi=[[1.0, 0.0]])
    (tmp_path / "p.csv").write_text("state,action,probability\n0,1,1\n")
    problem = load_problem(tmp_path / "m.npz", target={"file": tmp_path / "p.csv"})
    assert problem.policy.tolist() == [[0, 1]]


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_the_default_target_takes_only_logged_actions(tmp_path, epsilon):
    problem = short_log(tmp_path, target={"epsilon": epsilon})
    assert problem.policy.tolist() == [[1, 0], [0, 1]]
    assert problem.values[0] == pytest.approx(-1.9)
    assert short_log(tmp_path, discount=1).values[0] == -2


def test_a_state_that_is_never_acted_in_stays_put(tmp_path):
    problem = short_log(tmp_path, SHORT.replace("true", "false"))
    assert problem.transitions.toarray()[4:].tolist() == [[0, 0, 1]] * 2
    assert problem.values[0] == pytest.approx(-1.9)


@pytest.mark.parametrize("name", ["mask", "Not Done", "discount", "continuation"])
@pytest.mark.parametrize("cells", [("1", "0"), ("True", "False")])
def test_a_mask_in_a_log_ends_episodes(tmp_path, name, cells):
    problem = short_log(tmp_path, with_column(name, *cells, text=UNMARKED))
    assert problem.states.tolist() == ["a", "b"]


def test_a_constant_column_is_the_logs_discount_unless_one_is_set(tmp_path):
    assert short_log(tmp_path, with_column("gamma", 0.5, 0.5), discount=None).discount == 0.5
    assert short_log(tmp_path, with_column("gamma", 0.5, 0.5)).discount == 0.9
    assert short_log(tmp_path, with_column("gamma", 1, 1), discount=None).discount == 1


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (("mask", 0, 1), "`mask`.*line 2"),
        (("discount", 0.9, 0), "`discount`.*line 2"),
        (("continuation", 1.5, 1), "line 2: continuation"),
    ],
)
def test_a_column_that_may_change_the_answer_is_not_ignored(tmp_path, column, message):
    with pytest.raises(InputError, match=message):
        short_log(tmp_path, with_column(*column))


@pytest.mark.parametrize(
    "cells", [(3, 1), ("yes", "no"), ("NA", 0.5), ("50%", "7%"), ('"[1, 2]"', "[3]"), ("", "TRUE")]
)
def test_an_unknown_column_of_values_is_refused_until_it_is_ignored(tmp_path, cells):
    text = SHORT.replace("ted\n", "ted,Odd One\n").replace("false", f"false,{cells[0]}")
    text = text.replace("true", f"true,{cells[1]}")
    with pytest.raises(InputError, match="--ignore odd_one"):
        short_log(tmp_path, text)
    assert short_log(tmp_path, text, ignore="Odd One").values[0] == pytest.approx(-1.9)


@pytest.mark.parametrize("cells", [("F", "M"), ("fine", 5), ("", ""), ("2024-01-02", "1/2/24")])
def test_an_unknown_column_of_text_or_dates_is_skipped(tmp_path, cells):
    assert short_log(tmp_path, with_column("other", *cells)).values[0] == pytest.approx(-1.9)


def test_a_column_of_ours_may_be_ignored_too(tmp_path):
    problem = short_log(tmp_path, with_column("count", 9, 1), ignore=["count"])
    assert problem.xi.tolist() == [0.5, 0, 0, 0.5]


def test_every_column_that_is_passed_over_is_named(tmp_path, from_log):
    text = with_column("t,done,propensity,seed,why", "0,0,1,7,x", "1,1,1,7,y")
    assert "(seed, why)" in short_log(tmp_path, text, ignore=["seed"]).notes[0]
    policy = with_column("why", "x", "y", "z", text=POLICY)
    assert "column why" in "".join(from_log(LOG, policy).notes)


def test_a_row_that_lacks_a_cell_is_not_shifted(tmp_path):
    with pytest.raises(InputError, match="line 3"):
        short_log(tmp_path, "state,action,reward,next_state,terminated\n0,0,1,1,0\n1,0,0,0\n")


def test_an_edge_list_has_no_steps_of_other_lengths(tmp_path):
    with pytest.raises(InputError, match="continuation"):
        short_log(tmp_path, with_column("probability,continuation", "1,0.5", "1,1"))


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (('"6 inch', "x", "y"), 2),
        (("x", "y", '"6 inch'), 4),
        (('"6 inch', "x", '"7 inch'), 2),
        (('"6 inch', '7 inch"', "y"), 2),
        (('"6 inch', '"quoted, well"', "y"), 2),
    ],
)
def test_an_open_quote_hides_no_rows(tmp_path, cells, line):
    text = with_column("note", *cells, text=SHORT + "a,left,0,a,false")
    with pytest.raises(InputError, match=f"line {line}: an open quote"):
        short_log(tmp_path, text)


@pytest.mark.parametrize(
    "cell", ['6" nail', '"6"" nail"', '"two,\nlines"', '"6" nails', "x" * 200_000], ids=range(5)
)
def test_a_remark_may_be_long_or_hold_quotes_and_lines(tmp_path, cell):
    assert short_log(tmp_path, with_column("note", cell, "")).values[0] == pytest.approx(-1.9)


def test_an_edge_list_may_not_list_actions_and_mark_them_unavailable(tmp_path):
    with pytest.raises(InputError, match="available"):
        short_log(tmp_path, with_column("probability,available", "1,1", "1,0"))


def test_a_column_without_a_name_is_unknown_unless_it_is_empty(tmp_path):
    with pytest.raises(InputError, match="column_6"):
        short_log(tmp_path, with_column("", "", 1))
    assert "ignored" not in "".join(short_log(tmp_path, with_column("", "", "")).notes)


def test_a_log_and_a_policy_from_savetxt(tmp_path):
    log, policy = tmp_path / "log.csv", tmp_path / "policy.csv"
    np.savetxt(log, [[0, 0, -1, 1, 0], [1, 1, -1, 2, 1]], delimiter=",", header=SHORT.split()[0])
    np.savetxt(policy, [[0, 0, 1], [1, 1, 1]], delimiter=",", header=POLICY.split()[0])
    problem = load_problem(log, discount=0.9, target={"file": policy})
    assert problem.states.tolist() == problem.actions.tolist() == ["0", "1"]
    assert problem.values[0] == pytest.approx(-1.9)


def test_a_target_that_takes_none_of_a_states_logged_actions_is_noted(from_log):
    log = "state,action,reward,next_state\n0,0,0,1\n0,1,0,1\n1,-1,1,9\n"
    policy = "state,action,probability\n0,0,1\n1,0,0.5\n1,1,0.5\n"
    note = from_log(log, policy).notes[-1]
    assert "state 1" in note
    assert "action -1" in note
    assert "takes none" not in "".join(from_log(log).notes)


@pytest.mark.parametrize(("unlogged", "verdict"), [(1, "stable"), (5, "unstable")])
def test_q_learning_names_the_unlogged_action_that_can_flip_it(from_log, unlogged, verdict):
    problem = from_log("state,action,reward,next_state\na,x,0,b\na,y,0,a\nb,x,0,b\nb,x,0,b\n")
    found = check([1, 1, 1, unlogged], problem=problem, algorithm="q-learning")
    assert found.finding.verdict == verdict
    assert "75%" in found.notes[0]
    assert "state b, action y" in found.notes[0]
