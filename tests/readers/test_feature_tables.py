"""Feature tables, as people save them."""

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, load_problem
from tests.support.tables import SHORT, WRITERS, read_file, read_table, short_log, with_column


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
    assert read_file(tmp_path / "phi.csv", baird)[0] == phi.tolist()


def test_one_column_with_decimal_commas_is_ambiguous(tmp_path):
    (tmp_path / "phi.csv").write_text("1,05\n2,5\n")
    with pytest.raises(InputError, match="1,05"):
        read_file(tmp_path / "phi.csv", load_problem("kolter"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("action,f\nright,1.5\nleft,2.5\n", "action"),
        ("state,f\na,1.5\na,2.5\n", "action"),
        ("state,action,f\n", "no feature column"),
    ],
)
def test_an_incomplete_feature_table_is_refused(tmp_path, from_log, text, message):
    problem = from_log("state,action,reward,next_state\na,left,1,a\na,right,0,a\n")
    (tmp_path / "phi.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_file(tmp_path / "phi.csv", problem)


@pytest.mark.parametrize("index", ["", "index", "Unnamed: 0", "id"])
def test_a_frame_that_was_sorted_is_put_back_in_order(tmp_path, index):
    assert read_table(tmp_path, f"{index},f\n1,2\n0,1\n")[0] == [[1], [2]]
    found, _ = read_table(tmp_path, f"{index},f\n3,8\n0,5\n2,7\n1,6\n", short_log(tmp_path))
    assert found == [[5], [6], [7], [8]]


@pytest.mark.parametrize("text", [",index,f\n0,1,2\n1,0,1\n", ",f\n70,2\n5,1\n"])
def test_an_index_that_leaves_the_order_in_doubt_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="order"):
        read_table(tmp_path, text)


@pytest.mark.parametrize("names", [(None, None), ("room", "move"), ("id", None)])
def test_labels_under_no_name_or_another_are_refused_until_named(tmp_path, names):
    problem = short_log(tmp_path)
    index = pd.MultiIndex.from_product([["b", "a"], ["right", "left"]], names=names)
    by_pair = pd.DataFrame({"f": [8, 7, 6, 5]}, index)
    for frame in (by_pair, by_pair[::2].droplevel(1)):
        with pytest.raises(InputError, match="`state`"):
            read_table(tmp_path, frame.to_csv(), problem)
    named = by_pair.rename_axis(["state", "action"]).to_csv()
    assert read_table(tmp_path, named, problem)[0] == [[5], [6], [7], [8]]


def test_an_unnamed_index_of_numbered_pairs_is_refused(tmp_path):
    problem = short_log(tmp_path, "state,action,reward,next_state\n0,0,1,1\n1,1,0,0\n")
    with pytest.raises(InputError, match="`state`"):
        read_table(tmp_path, ",,f\n0,1,6\n0,0,5\n1,1,8\n1,0,7\n", problem)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f,g\n1.5,2\n3,\n", "line 3: g is empty"),
        ("1.5,2\n3,\n", "line 2: column_2"),
        ("f,g\n1.5,\n3,4\n", "line 2: g is empty"),
        ("0,\n3,4\n", "line 1: column_2"),
        ("f,g\n1.5,2\n3,4\n5,6,7\n", "line 4: 3 cells"),
        ("f,g\n1.5,2\n3\n", "line 3"),
        ("f,g\n1.5,2\n3,4\nthe end\n", "line 4"),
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
    problem = short_log(tmp_path, SHORT.replace("\na,", "\né,"))
    states = np.strings.encode(["é", "b"], "utf-8")
    np.savez(tmp_path / "f.npz", phi=[[6], [5]], states=states, config=np.array([{}]))
    found, notes = read_file(tmp_path / "f.npz", problem)
    assert found == [[5], [6]]
    assert "config" in notes


@pytest.mark.parametrize("header", [True, False])
def test_one_hot_columns_from_a_frame_are_features(tmp_path, header):
    frame = pd.get_dummies(pd.Series(["x", "y"]))
    assert read_table(tmp_path, frame.to_csv(index=False, header=header))[0] == [[1, 0], [0, 1]]
    found, notes = read_table(tmp_path, frame.assign(f=[0.5, 3]).to_csv(header=True))
    assert found == [[1, 0, 0.5], [0, 1, 3]]
    assert "x, y, f" in notes


@pytest.mark.parametrize("cell", ["50%", '"1,234.5"', "$5", "np.float64(2.0)", "#DIV/0!"])
def test_a_column_of_formatted_numbers_is_not_taken_for_remarks(tmp_path, cell):
    with pytest.raises(InputError, match="line 2: g is"):
        read_table(tmp_path, f"f,g\n1.5,{cell}\n2,{cell}\n")


def test_a_column_of_dates_is_a_remark(tmp_path):
    assert read_table(tmp_path, "f,g\n1.5,01.02.2020\n2,01.02.2020\n")[0] == [[1.5], [2]]


@pytest.mark.parametrize("header", ["state,action,f,,g", "state,action,1,2,0.5"])
def test_labels_order_the_rows_under_any_header(tmp_path, header):
    rows = "b,right,8,1,1\nb,left,7,1,1\na,right,6,1,1\na,left,5,1,1\n"
    found, _ = read_table(tmp_path, f"{header}\n{rows}", short_log(tmp_path))
    assert found == [[k, 1, 1] for k in (5, 6, 7, 8)]


@pytest.mark.parametrize("names", [("s", "a"), ("state_id", "action_id")])
def test_misnamed_labels_do_not_become_features(tmp_path, names):
    with pytest.raises(InputError, match=rf"\b{names[0]}\b"):
        read_table(tmp_path, ",".join(names) + ",f\n1,0,2\n0,0,1\n")
    np.savez(tmp_path / "f.npz", phi=[[2], [1]], **dict(zip(names, ([1, 0], [0, 0]), strict=True)))
    with pytest.raises(InputError, match=rf"\b{names[0]}\b"):
        read_file(tmp_path / "f.npz", load_problem("kolter"))


def test_an_index_of_foreign_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="order"):
        read_table(tmp_path, ",f\nsecond,2\nfirst,1\n")


def test_labels_of_several_columns_order_the_rows(tmp_path):
    columns = {"state": ["x", "y"], "next_state": ["nx", "ny"]}
    log = "x,y,action,reward,nx,ny\n1,11,go,1,11,1\n11,1,go,0,1,11\n"
    problem = short_log(tmp_path, log, columns=columns)
    assert read_table(tmp_path, "x,y,f\n11,1,6\n1,11,5\n", problem, columns=columns)[0] == [
        [5],
        [6],
    ]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl"])
def test_features_in_other_formats(tmp_path, suffix):
    frame = pd.DataFrame({"state": [1, 0], "f": [2.5, 1.5], "g": [0.25, 3], "why": "ok"})
    assert read_file(WRITERS[suffix](frame, tmp_path), load_problem("kolter"))[0] == [
        [1.5, 3],
        [2.5, 0.25],
    ]


def test_a_models_file_may_hold_its_features(cli):
    np.savez("both.npz", P=np.eye(2)[[1, 1]], r=[0, 0], xi=[1, 1], phi=[1.0, 2.0])
    found = cli("check", "both.npz", "--problem", "both.npz", "--json", code=3).json
    assert found["margin"] == pytest.approx(2.5 - 3 * 0.99)
