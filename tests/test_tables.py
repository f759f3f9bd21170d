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


SHORT = "state,action,reward,next_state,terminated\na,left,-1,b,false\nb,right,-1,end,true\n"


def short_log(tmp_path, text=SHORT, **keys):
    (tmp_path / "log.csv").write_text(text)
    return load_problem(tmp_path / "log.csv", **{"discount": 0.9, "target": {"epsilon": 0}} | keys)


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


def with_column(name, *cells, text=SHORT):
    return "".join(f"{a},{b}\n" for a, b in zip(text.split(), (name, *cells), strict=True))


@pytest.mark.parametrize("name", ["mask", "Not Done", "discount", "continuation"])
@pytest.mark.parametrize("cells", [("1", "0"), ("True", "False")])
def test_a_mask_in_a_log_ends_episodes(tmp_path, name, cells):
    problem = short_log(tmp_path, with_column(name, *cells, text=SHORT.replace("terminated", "x")))
    assert problem.states.tolist() == ["a", "b"]
    assert "50% of rows end" in problem.notes[0]


def test_a_constant_column_is_the_logs_discount_unless_one_is_set(tmp_path):
    assert short_log(tmp_path, with_column("gamma", 0.5, 0.5), discount=None).discount == 0.5
    assert short_log(tmp_path, with_column("gamma", 0.5, 0.5)).discount == 0.9
    assert short_log(tmp_path, with_column("gamma", 1, 1), discount=None).discount == 1


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (("mask", 0, 1), "`mask` is 0 at line 2, which contradicts `terminated`"),
        (("discount", 0.9, 0), "`discount` is 0.9 at line 2, not 0 or 1"),
        (("weight", 3, 1), "`weight` is ambiguous.*`count`"),
        (("n_steps", 3, 1), "`n_steps`.*`continuation`"),
    ],
)
def test_a_column_that_may_change_the_answer_is_not_ignored(tmp_path, column, message):
    with pytest.raises(InputError, match=message):
        short_log(tmp_path, with_column(*column))


def test_a_name_that_only_resembles_one_that_matters_is_no_obstacle(tmp_path):
    names = "step_count,terminal_observation,discounted_return"
    text = with_column(names, "0,x,1", "1,y,1", text=SHORT.replace("terminated", "truncated"))
    assert "ignored 3 columns" in short_log(tmp_path, text).notes[0]


def test_every_other_column_is_named(tmp_path, from_log):
    problem = short_log(tmp_path, with_column("t,done,propensity,seed", "0,0,1,7", "1,1,1,7"))
    assert "ignored 4 columns (done, t, propensity, seed)" in problem.notes[0]
    policy = with_column("why", "x", "y", "z", text=POLICY)
    assert "policy.csv: ignored column why." in "".join(from_log(LOG, policy).notes)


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


def read_table(tmp_path, text, problem=None):
    (tmp_path / "phi.csv").write_text(text)
    notes, problem = [], problem or load_problem("tsitsiklis-van-roy")
    return read_features(tmp_path / "phi.csv", problem, notes.append).tolist(), " ".join(notes)


@pytest.mark.parametrize("index", ["", "index", "Unnamed: 0", "id"])
def test_a_frame_that_was_sorted_is_put_back_in_order(tmp_path, index):
    assert read_table(tmp_path, f"{index},f\n1,2\n0,1\n")[0] == [[1], [2]]
    found, notes = read_table(tmp_path, f"{index},f\n3,8\n0,5\n2,7\n1,6\n", short_log(tmp_path))
    assert found == [[5], [6], [7], [8]]
    assert "order of its index" in notes


@pytest.mark.parametrize("text", [",index,f\n0,1,2\n1,0,1\n", ",f\n70,2\n5,1\n"])
def test_an_index_that_leaves_the_order_in_doubt_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="order of the rows is in doubt"):
        read_table(tmp_path, text)


def test_an_unnamed_index_may_hold_the_labels(tmp_path):
    problem = short_log(tmp_path)
    index = pd.MultiIndex.from_product([["b", "a"], ["right", "left"]])
    text = pd.DataFrame({"f": [8, 7, 6, 5]}, index).to_csv()
    assert read_table(tmp_path, text, problem)[0] == [[5], [6], [7], [8]]
    assert read_table(tmp_path, ",f\nb,6\na,5\n", problem)[0] == [[5], [6]]


def test_a_column_that_counts_the_rows_is_noted(tmp_path):
    found, notes = read_table(tmp_path, "idx,f\n0,1\n1,2\n")
    assert found == [[0, 1], [1, 2]]
    assert "idx counts the rows" in notes
    assert read_table(tmp_path, "f\n1\n2\n") == ([[1], [2]], "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f,g\n1.5,2\n3,\n", "line 3: g is empty"),
        ("1.5,2\n3,\n", "line 2: column 2 is empty"),
        ("f,g\n1.5,\n3,4\n", "line 2: g is empty"),
        ("0,\n3,4\n", "line 1: column 2 is empty"),
        ("f,g\n1.5,2\n3,4\n5,6,7\n", "line 4: 3 cells"),
        ("f,g\n1.5,2\n3\n", "line 3: 1 cells"),
        ("f,g\n1.5,2\n3,4\nthe end\n", "line 4: 1 cells"),
        ("state,f\nname,metres\n1,2\n0,1\n", "line 2: f is 'metres'"),
    ],
)
def test_a_fault_in_a_feature_table_is_named_where_it_is(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path, text)


@pytest.mark.parametrize("text", ["state,f\nb,6\na,5\n", "5\n6\n", "0\n5\n6\n", "f\n5\n6\n"])
def test_a_table_may_hold_one_row_per_state(tmp_path, text):
    assert read_table(tmp_path, text, short_log(tmp_path))[0] == [[5], [6]]


def test_the_rows_of_unavailable_pairs_may_be_left_out(tmp_path):
    problem = short_log(tmp_path, with_column("probability", 1, 1))
    found, _ = read_table(tmp_path, "state,action,f\nb,Right,6\na,Left,5\n", problem)
    assert found == [[5], [0], [0], [6]]


def test_labels_may_be_bytes_and_other_arrays_are_named(tmp_path):
    problem, notes = short_log(tmp_path, SHORT.replace("\na,", "\né,")), []
    states = np.strings.encode(["é", "b"], "utf-8")
    np.savez(tmp_path / "f.npz", phi=[[6], [5]], states=states, config=np.array([{}]))
    assert read_features(tmp_path / "f.npz", problem, notes.append).tolist() == [[5], [6]]
    assert "ignored array config" in notes[0]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Done?", "`terminated`"),
        ("Terminated (y/n)", "`terminated`"),
        ("done_bool", "`terminated`"),
        ("not_done_yet", "`not_done`"),
        ("Prob.", "`probability`"),
        ("P(s'|s)", "`probability`"),
        ("next_state_prob", "`probability`"),
        ("num_visits", "`count`"),
        ("discount_t", "`discount`"),
        ("target_prob", "problem.target.file"),
    ],
)
def test_a_name_that_matters_is_known_however_it_is_dressed(tmp_path, name, advice):
    with pytest.raises(InputError, match=f"is ambiguous.*{advice}"):
        short_log(tmp_path, with_column(name, 1, 0, text=SHORT.replace("terminated", "x")))


def test_an_edge_list_may_not_list_actions_and_mark_them_unavailable(tmp_path):
    with pytest.raises(InputError, match=r"`available` is ambiguous.*leave out the rows"):
        short_log(tmp_path, with_column("probability,available", "1,1", "1,0"))


def test_a_column_without_a_name_is_noted_unless_it_is_empty(tmp_path):
    assert "ignored column 6 (unnamed)" in short_log(tmp_path, with_column("", "", 1)).notes[0]
    assert "ignored" not in "".join(short_log(tmp_path, with_column("", "", "")).notes)


def test_a_log_and_a_policy_from_savetxt(tmp_path):
    log, policy = tmp_path / "log.csv", tmp_path / "policy.csv"
    np.savetxt(log, [[0, 0, -1, 1, 0], [1, 1, -1, 2, 1]], delimiter=",", header=SHORT.split()[0])
    np.savetxt(policy, [[0, 0, 1], [1, 1, 1]], delimiter=",", header=POLICY.split()[0])
    problem = load_problem(log, discount=0.9, target={"file": policy})
    assert problem.states.tolist() == problem.actions.tolist() == ["0", "1"]
    assert problem.values[0] == pytest.approx(-1.9)


@pytest.mark.parametrize("header", [True, False])
def test_one_hot_columns_from_a_frame_are_features(tmp_path, header):
    frame = pd.get_dummies(pd.Series(["x", "y"]))
    assert read_table(tmp_path, frame.to_csv(index=False, header=header))[0] == [[1, 0], [0, 1]]
    found, notes = read_table(tmp_path, frame.assign(f=[0.5, 3]).to_csv(header=True))
    assert found == [[1, 0, 0.5], [0, 1, 3]]
    assert "true and false in 2 columns (x, y)" in notes


@pytest.mark.parametrize("cell", ["50%", '"1,234.5"', "$5", "np.float64(2.0)", "#DIV/0!"])
def test_a_column_of_formatted_numbers_is_not_taken_for_remarks(tmp_path, cell):
    with pytest.raises(InputError, match="line 2: g is"):
        read_table(tmp_path, f"f,g\n1.5,{cell}\n2,{cell}\n")


def test_a_column_of_dates_is_a_remark(tmp_path):
    assert read_table(tmp_path, "f,g\n1.5,01.02.2020\n2,01.02.2020\n")[0] == [[1.5], [2]]


@pytest.mark.parametrize("header", ["state,action,f,,g", "state,action,1,2,0.5", "room,move,f,g,h"])
def test_labels_order_the_rows_under_any_header(tmp_path, header):
    rows = "b,right,8,1,1\nb,left,7,1,1\na,right,6,1,1\na,left,5,1,1\n"
    found, _ = read_table(tmp_path, f"{header}\n{rows}", short_log(tmp_path))
    assert found == [[k, 1, 1] for k in (5, 6, 7, 8)]


@pytest.mark.parametrize("names", [("s", "a"), ("state_id", "action_id")])
def test_misnamed_labels_do_not_become_features(tmp_path, names):
    with pytest.raises(InputError, match="Name it `state`"):
        read_table(tmp_path, ",".join(names) + ",f\n1,0,2\n0,0,1\n")
    np.savez(tmp_path / "f.npz", phi=[[2], [1]], **dict(zip(names, ([1, 0], [0, 0]), strict=True)))
    with pytest.raises(InputError, match="Name it `state`"):
        read_features(tmp_path / "f.npz", load_problem("kolter"), print)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("1,1,8\n1,0,7\n0,1,6\n0,0,5\n", "column 1 and column 2 list the states and actions"),
        ("f,weight\n5,0.1\n6,0.2\n7,0.3\n8,0.4\n", "weight is read as a feature"),
        (',f\n"(1, 1)",8\n"(1, 0)",7\n"(0, 1)",6\n"(0, 0)",5\n', "in the order of the file"),
    ],
)
def test_a_column_that_may_not_be_what_it_is_read_as_is_noted(tmp_path, text, note):
    problem = short_log(tmp_path, "state,action,reward,next_state\n0,0,0,1\n1,1,1,0\n")
    assert note in read_table(tmp_path, text, problem)[1]
