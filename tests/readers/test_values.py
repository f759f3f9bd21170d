"""A log gives its right value, or a refusal whose advice leads to it."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from stablerep import InputError, Problem, check, load_problem, value
from tests.support.tables import log_file

WHOLE = "state,action,reward,next_state,terminated"


def worth(source, **keys):
    return value(load_problem(source, **{"discount": 0.9} | keys)).estimate


def refused(name, source, **keys):
    with pytest.raises(InputError, match=name):
        worth(source, **keys)


@pytest.mark.parametrize(
    ("counter", "steps", "keys", "name"),
    [
        ("step", (0, 1, 0, 1), {}, "step"),
        ("time", (0, 1, 2, 3), {"order": "time"}, "episode"),
        ("time", (0, 1, 0, 1), {"order": "time"}, "episode"),
        ("t", (0, 1, 0, 1), {}, "episode"),
    ],
)
def test_joined_logs_need_episodes_of_their_own(tmp_path, counter, steps, keys, name):
    def joined(second):
        rows = "0,{1},a,go,0,b,false / 0,{2},b,go,10,x,true / "
        rows += "{0},{3},c,go,0,d,false / {0},{4},d,go,0,x,true"
        return log_file(tmp_path, f"episode,{counter},{WHOLE} / {rows.format(second, *steps)}")

    refused(name, joined(0), **keys)
    assert check(np.ones(4), problem=load_problem(joined(0), **keys)).value is None
    assert worth(joined(1), **keys) == pytest.approx(4.5)


def test_a_text_column_may_be_the_episode(tmp_path):
    log = log_file(tmp_path, f"episode_id,{WHOLE} / P0,a,go,10,b,false / P0,b,go,10,x,true")
    refused("episode: episode_id", log)
    assert worth(log, columns={"episode": "episode_id"}) == pytest.approx(19)
    assert worth(log, ignore="episode_id") == pytest.approx(14.5)


def test_a_text_column_may_tell_environments_apart(tmp_path):
    rows = "A,0,a,go,1 / B,0,c,go,0 / A,0,b,go,1 / B,0,d,go,0"
    log, keys = (
        log_file(tmp_path, f"env,episode,state,action,reward / {rows}"),
        {"endings": "terminated"},
    )
    refused(r"episode: \[env, episode\]", log, **keys)
    assert worth(log, columns={"episode": ["env", "episode"]}, **keys) == pytest.approx(0.95)


def test_times_do_not_join_environments_but_a_remark_on_each_row_is_skipped(tmp_path):
    text = "env,time,episode,state,action,reward / A,1,0,a,go,1 / B,2,0,c,go,0 / {},3,0,b,go,1"
    keys = {"endings": "terminated", "order": "time"}
    refused("env", log := log_file(tmp_path, text.format("A")), **keys)
    assert worth(log, columns={"episode": ["env", "episode"]}, **keys) == pytest.approx(0.95)
    assert worth(log_file(tmp_path, text.format("C")), **keys) == pytest.approx(1.81)


@pytest.mark.parametrize("names", [("May", "June"), ("T1", "T2"), ("1-1", "1-2")])
def test_a_short_label_is_no_date(tmp_path, names):
    text = "env,episode,state,action,reward / {},0,a,go,1 / {},0,c,go,0".format(*names)
    refused("env", log_file(tmp_path, text), endings="terminated")


def test_environments_that_are_sorted_together_have_no_value(tmp_path):
    rows = "A,0,1,a,go,1,b / B,0,2,c,go,0,d / A,0,3,b,go,1,b / B,0,4,d,go,0,d"
    log = log_file(tmp_path, f"env,episode,time,state,action,reward,next_state / {rows}")
    refused("env", log, order="time")
    assert worth(log, order="time", columns={"episode": ["env", "episode"]}) == pytest.approx(5)


def test_an_episode_does_not_go_on_into_a_second_file(tmp_path):
    part = "episode,state,action,reward / 0,a,go,0 / 0,b,go,10"
    refused("line 5", log_file(tmp_path, f"{part} / {part}"), endings="terminated")


def test_a_mask_that_may_be_inverted_is_refused(tmp_path):
    rows = "a,go,1,a,0 / a,go,1,a,0 / a,go,1,a,1"
    refused(
        "terminated", log := log_file(tmp_path, f"state,action,reward,next_state,mask / {rows}")
    )
    assert worth(log, columns={"terminated": "mask"}) == pytest.approx(1 / 0.4)
    assert worth(log, columns={"not_done": "mask"}) == pytest.approx(1 / 0.7)


def test_an_episode_that_lost_its_first_step_has_no_value(tmp_path):
    text = "episode,step,state,action,reward / 1,0,a,go,5 / 1,2,b,go,0 / 1,3,c,go,1"
    refused("line 2", log_file(tmp_path, text), endings="terminated")


@pytest.mark.parametrize(
    ("late", "early"),
    [
        ("2024-01-13 11:00:00 UTC", "2024-01-13 09:00:00 UTC"),
        ('"2024-01-13 09:00:00,250"', '"2024-01-13 09:00:00,000"'),
        ("2024/01/13 01:00 PM", "2024/01/13 09:00 AM"),
        ("2024-02-01 09:00:00.5", "2024-01-02 09:00:00"),
        ("2024-01-13T09:00:00-05:00", "2024-01-13T11:00:00+01:00"),
        ("01.02.2024 09:00", "13.01.2024 09:00"),
        ("Sat Jan 13 11:00:00 2024", "Sat Jan 13 09:00:00 2024"),
    ],
)
def test_dates_are_whatever_pandas_reads(tmp_path, late, early):
    text = f"episode,time,state,action,reward / 1,{late},b,go,1 / 1,{early},a,go,0"
    refused("order=time", log := log_file(tmp_path, text), endings="terminated")
    assert worth(log, endings="terminated", order="time") == pytest.approx(0.9)


def test_text_that_is_no_date_cannot_sort(tmp_path):
    text = "episode,when,state,action,reward / 1,later,b,go,1 / 1,first,a,go,0"
    for keys in ({}, {"order": "when"}):
        refused("when", log_file(tmp_path, text), endings="terminated", **keys)


@pytest.fixture
def book():
    made = openpyxl.Workbook()
    for row in (WHOLE.split(","), ["a", "go", 0, "b", False], ["b", "go", 1, "a", True]):
        made.active.append(row)
    return made


def saved(book, folder):
    book.save(path := folder / "log.xlsx")
    return path


@pytest.mark.parametrize("fault", ["#N/A", "#DIV/0!", "=1=1", "merged"])
@pytest.mark.parametrize(("column", "name"), [("E", "terminated"), ("C", "reward"), ("A", "state")])
def test_a_cell_without_a_value_is_refused(tmp_path, book, fault, column, name):
    if fault == "merged":
        book.active.merge_cells(f"{column}2:{column}3")
    else:
        book.active[f"{column}3"] = fault
    refused(f"row 3: {name}", saved(book, tmp_path))


def test_such_cells_do_not_matter_where_they_are_not_read(tmp_path, book):
    sheet = book.active
    sheet["F1"], sheet["F2"], sheet["F3"] = "total", "=SUM(C2:C3)", "#N/A"
    sheet.insert_rows(1)
    sheet["A1"] = "A title"
    sheet.merge_cells("A1:E1")
    assert worth(saved(book, tmp_path), ignore="total") == pytest.approx(0.95)


def test_only_one_visible_table_is_read(tmp_path, book):
    book.create_sheet("notes").append(["reward", "is in dollars"])
    (old := book.create_sheet("old")).append([*WHOLE.split(","), "count"])
    old.append(["a", "go", 7, "a", True, 1])
    refused("old", saved(book, tmp_path))
    old.sheet_state = "hidden"
    assert worth(saved(book, tmp_path)) == pytest.approx(0.95)


@pytest.mark.parametrize("name", ["r", "xi", "pi"])
def test_matlab_flattens_by_action_so_a_flat_array_is_refused(tmp_path, name):
    arrays = {"P": np.full((3, 3, 2), 1 / 3), "r": np.arange(6.0).reshape(3, 2)}
    arrays |= {"xi": np.ones((3, 2)), "pi": np.tile([1.0, 0.0], (3, 1))}
    scipy.io.savemat(path := tmp_path / "model.mat", arrays)
    assert worth(path) == pytest.approx(20)
    scipy.io.savemat(path, arrays | {name: arrays[name].reshape(-1, 1, order="F")})
    refused(r"\(S, A\)", path)


def test_matlab_axes_that_are_open_are_refused(tmp_path):
    moves = np.random.default_rng(0).dirichlet(np.ones(2), (2, 2))
    arrays, path = {"P": moves.reshape(4, 2, order="F"), "r": np.eye(2)}, tmp_path / "model.mat"
    scipy.io.savemat(path, arrays)
    refused("layout", path)
    expected = Problem.from_arrays(moves, np.eye(2), layout="sas").values
    assert load_problem(path, layout="ass").values == pytest.approx(expected)
    cells = np.empty(2, object)
    cells[:] = moves[:, 0], moves[:, 1]
    scipy.io.savemat(path, {"P": cells, "r": np.arange(8.0).reshape(2, 2, 2)})
    refused(r"\(S, A\)", path)


@pytest.mark.parametrize("kind", ["row", "column"])
def test_vectors_from_matlab_are_vectors(cli, kind):
    def margins(arrays, *words):
        np.savez("own.npz", **arrays)
        scipy.io.savemat("own.mat", arrays, oned_as=kind)
        return {
            cli("check", f"own.{end}", *words, "--json").json["margin"] for end in ("npz", "mat")
        }

    log = log_file(".", f"{WHOLE} / aa,0,0,b,false / b,0,1,aa,true")
    labelled = {"phi": np.array([1.0, 2.0]), "state": ["b", "aa"], "action": [0, 0]}
    assert len(margins(labelled, "--problem", log)) == 1
    batch = {"phi": np.eye(3), "next_phi": np.eye(3, k=1), "reward": [0, 0, 1], "gamma": 0.9}
    assert len(margins(batch | {"terminated": [False, False, True], "mask": [1, 1, 0]})) == 1


@pytest.mark.parametrize("form", ["npy", "npz", "mat", "array", "list", "alone"])
def test_a_policy_may_be_an_array(tmp_path, form):
    log = log_file(tmp_path, "state,action,reward,next_state / 0,0,0,0 / 0,1,1,0")
    np.save(tmp_path / "pi.npy", chances := np.array([[0.25, 0.75]]))
    np.savez(tmp_path / "pi.npz", pi=chances)
    scipy.io.savemat(tmp_path / "pi.mat", {"pi": chances})
    given = {"array": chances, "list": chances.tolist()}.get(form, tmp_path / f"pi.{form}")
    assert worth(log, target=chances if form == "alone" else {"file": given}) == pytest.approx(7.5)


@pytest.mark.parametrize(
    "rows", ["1,0,0,1 / 1,1,1,1", "0,1,0,0 / 0,2,1,0", "0,go,0,0 / 0,wait,1,0"]
)
def test_an_array_needs_labels_that_count_from_zero(tmp_path, rows):
    log = log_file(tmp_path, f"state,action,reward,next_state / {rows}")
    refused("count from 0", log, target=[[0.25, 0.75]])


def test_a_model_takes_arrays_in_the_order_of_its_pairs(rooms):
    given = load_problem(target=rooms.policy, data={"policy": rooms.behaviour})
    assert given.values == pytest.approx(rooms.values)
    assert given.xi == pytest.approx(rooms.xi)
    assert load_problem("chain", target=np.tile([1, 0], (40, 1))).policy[:, 0].all()


def test_a_log_may_be_arrays(tmp_path):
    arrays = {"state": [0, 1], "action": [0, 0], "reward": [1, 0], "next_state": [1, 0]}
    np.savez(path := tmp_path / "log.npz", **arrays)
    assert worth(path) == worth(arrays) == pytest.approx(5)
    cells = {"state": np.eye(2), "next_state": np.eye(2)[::-1], "gamma": 0.5}
    assert worth(arrays | cells, discount=None) == pytest.approx(1)
    refused("length", arrays | {"state": [0, 1, 0]})
    refused("length", arrays | {"reward": [1]})
    refused("seeds", arrays | {"seeds": [1, 2, 3]})
    assert worth(arrays | {"seeds": [1, 2, 3]}, ignore="seeds") == pytest.approx(5)


def test_one_step_needs_no_next_state(tmp_path):
    log = log_file(tmp_path, "state,action,reward,terminated / u,x,1,true / u,x,0,true")
    assert worth(log) == 0.5
    bare = pd.read_csv(log).drop(columns="terminated")
    assert worth(bare, discount=0) == worth(bare.assign(episode=[1, 2]), discount=0) == 0.5
    refused("episode", bare)


@pytest.mark.parametrize("text", ["", "\n \n", WHOLE])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_empty_log_is_called_empty(tmp_path, text, suffix):
    (book := openpyxl.Workbook()).active.append(text.strip().split(","))
    refused("is empty", log_file(tmp_path, text) if suffix == "csv" else saved(book, tmp_path))


@pytest.mark.slow
def test_labels_may_be_missing_for_longer_than_pandas_reads_at_once(tmp_path):
    log = log_file(tmp_path, f"{WHOLE} / a,go,1,b,false{' / b,go,0,,true' * 300_000}")
    assert load_problem(log).values.tolist() == [1, 0]


def episodes(count, *rows, header):
    """Return a log in which every episode has these rows."""
    return pd.DataFrame([(k, *row) for k in range(count) for row in rows], columns=header.split())


@pytest.mark.parametrize("words", [("running", "terminated"), (None, "x")])
def test_endings_in_words_are_not_skipped(words):
    rows = ("a", "go", 0, "b", words[0]), ("b", "go", 1, "a", words[1])
    log = episodes(2, *rows, header="episode state action reward next_state status")
    refused("status.*terminated", log)
    assert worth(log.assign(terminated=log.status == words[1])) == pytest.approx(0.9)
    assert worth(log, ignore="status") == pytest.approx(0.9 / 0.19)
    assert worth(log.assign(status=["2024-01-01", "2024-01-02"] * 2)) == pytest.approx(0.9 / 0.19)


def test_a_joined_log_that_lacks_the_endings_is_not_read_as_going_on(tmp_path):
    rows = "a,go,0,b,{0} / b,go,1,a,true / a,go,0,b, / b,go,1,a,{1}"
    refused("terminated is empty", log_file(tmp_path, f"{WHOLE} / {rows.format('false', '')}"))
    assert worth(log_file(tmp_path, f"{WHOLE} / {rows.format('', 'true')}")) == pytest.approx(0.95)


def test_a_clock_with_gaps_is_refused_with_advice_that_links_no_rows_across_them(tmp_path):
    rows = "0,0,a,go,0 / 0,1,b,go,1 / 1,0,a,go,0 / 1,1,b,go,0 / 1,3,c,go,7"
    log = log_file(tmp_path, f"episode,t,state,action,reward / {rows}")
    refused("step: t", log, endings="terminated")
    assert worth(log, endings="terminated", columns={"step": "t"}) == pytest.approx(0.9)


def test_first_rows_that_were_filled_with_zeros_name_the_alignment():
    rows = (0, 0, 0, False), (0, 1, 1, False), (1, 1, 1, True)
    log = episodes(10, *rows, header="episode state action reward terminated")
    refused("alignment=arrival", log)
    assert worth(log, alignment="arrival") == pytest.approx(1 / 0.55)
    assert load_problem(log, alignment="steps").size == 4


def test_an_episode_without_its_first_step_has_no_start(tmp_path):
    def log(second):
        rows = f"0,0,a,go,0,b,false / 0,1,b,go,1,x,true / 1,{second},b,go,1,x,true"
        return log_file(tmp_path, f"episode,step,{WHOLE} / {rows}")

    refused("first steps are missing", log(1))
    assert worth(log(0)) == worth(log(2)) == pytest.approx(0.95)


def test_a_policy_array_is_not_shifted_against_states_that_count_from_one(tmp_path):
    log = log_file(tmp_path, f"{WHOLE} / 1,0,0,2,true / 1,1,1,2,true")
    refused("count from 1", log, target=np.eye(2)[::-1])


def test_episodes_that_are_named_only_once_are_named_as_the_fault(tmp_path):
    log = log_file(tmp_path, f"episode,{WHOLE} / 1,a,go,0,b,false / ,b,go,1,x,true")
    refused("episode is empty", log)
