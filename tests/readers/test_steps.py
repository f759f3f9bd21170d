"""Logs with one row for each step."""

import pandas as pd
import pytest

from stablerep import InputError, load_problem

STEPS = pd.DataFrame(
    [
        (1, 0, "a", "go", 0.5, False),
        (1, 1, "b", "go", 1.0, False),
        (1, 2, "c", "stop", 2.0, True),
        (2, 0, "b", "go", 3.0, False),
        (2, 1, "a", "stop", 4.0, False),
        (2, 2, "c", "go", 5.0, False),
    ],
    columns=["episode", "step", "state", "action", "reward", "terminated"],
)
WHOLE = STEPS.assign(next_state=["b", "c", "", "a", "c", "a"])
PLAIN = STEPS.drop(columns="step")
CLOCKED = STEPS.rename(columns={"step": "t"})


def facts(frame):
    problem = load_problem(frame, discount=0.9)
    return [a.tolist() for a in (problem.states, problem.xi, problem.reward, problem.P.toarray())]


@pytest.mark.parametrize(
    "frame",
    [
        STEPS,
        PLAIN,
        CLOCKED,
        STEPS.sort_values("reward", ascending=False),
        STEPS.assign(step=4 * STEPS.step + 100).set_index(["episode", "step"]),
        PLAIN.iloc[[0, 3, 1, 4, 2, 5]],
        PLAIN.assign(episode=["x"] * 3 + ["y"] * 3),
        PLAIN.assign(not_done=~PLAIN.terminated).drop(columns="terminated"),
        pd.concat([PLAIN.assign(truncated=PLAIN.reward == 5)] * 2),
    ],
)
def test_the_next_state_is_that_of_the_episodes_next_row(frame):
    assert facts(frame) == facts(WHOLE[:5])


def test_a_last_row_that_does_not_end_is_left_out_with_a_note(from_log):
    notes = from_log(PLAIN.to_csv(index=False)).notes
    assert "Left out 1 of 6 rows" in notes[0]
    assert "first: line 7" in notes[0]


def test_a_row_before_a_missing_step_is_left_out():
    assert facts(STEPS.drop(index=1)) == facts(WHOLE.iloc[[2, 3, 4]])


@pytest.mark.parametrize("marked", ["the step", "the state", "both"])
def test_a_row_with_no_action_holds_the_last_state(marked):
    last = pd.DataFrame({"episode": [1, 2], "step": 3, "state": ["exit", "a"]})
    steps = STEPS.assign(terminated=STEPS.terminated & (marked != "the state"))
    last["terminated"] = [marked != "the step", False]
    assert facts(pd.concat([steps.assign(truncated=steps.reward == 5), last])) == facts(WHOLE)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (PLAIN[::-1], "goes on after it has ended"),
        (PLAIN.assign(terminated=PLAIN.reward >= 2), "goes on after it has ended"),
        (pd.concat([PLAIN] * 2), "row 9: episode is '2'. Its rows are far apart"),
        (pd.concat([STEPS] * 2), "has that step already"),
        (CLOCKED.iloc[[0, 1, 2, 5, 4, 3]], "t is '1'. It does not follow on.*{step: t}"),
        (CLOCKED.drop(index=1), "t is '2'. It does not follow on"),
        (PLAIN.assign(episode=range(6), terminated=False), "no row has a next one"),
        (PLAIN.assign(episode=[1, None, None, 2, None, None]), "row 1: episode is empty"),
        (PLAIN.assign(action=["go", None, *["go"] * 4]), "row 1: action is empty"),
        (PLAIN.assign(action=["go", "go", None] * 2), "row 2: action is empty.*its reward"),
        (PLAIN.assign(state=["a", None, *["a"] * 4]), "row 1: state is empty"),
        (PLAIN.assign(next_obs="a"), "problem.columns to {next_state: next_obs}"),
        (PLAIN.rename(columns={"terminated": "done"}), "`done` is ambiguous"),
        (PLAIN.drop(columns="episode"), "no column next_state.*`episode`"),
        (PLAIN.assign(probability=1), "no column next_state"),
    ],
)
def test_steps_that_are_in_doubt_are_refused(frame, message):
    with pytest.raises(InputError, match=message):
        load_problem(frame)


def test_a_next_state_column_makes_the_order_of_rows_free():
    assert facts(WHOLE.assign(episode=0, step=0)[::-1]) == facts(WHOLE)


ONE = PLAIN.assign(episode=1, terminated=False)
SAVED = {
    "frame": lambda frame, path: frame,
    "csv": lambda frame, path: frame.to_csv(path := path / "log.csv") or path,
    "parquet": lambda frame, path: frame.to_parquet(path := path / "log.parquet") or path,
    "read back": lambda frame, path: pd.read_csv(SAVED["csv"](frame, path)),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("frame", [ONE.sort_values("state"), ONE[::-1], ONE[ONE.state != "c"]])
def test_an_index_shows_that_steps_were_sorted_or_filtered(tmp_path, saved, frame):
    with pytest.raises(InputError, match=r"rows were sorted or filtered.*reset the index"):
        load_problem(SAVED[saved](frame, tmp_path))
    assert load_problem(SAVED[saved](frame.reset_index(drop=True), tmp_path)).log


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "index", [[0] * 6, [0, 1, 2] * 2, [7, 8, 9, 2, 3, 4], range(0, 12, 2), [*"uvwxyz"]]
)
def test_an_index_that_casts_no_doubt_changes_nothing(tmp_path, saved, index):
    assert facts(SAVED[saved](PLAIN.set_axis(index), tmp_path)) == facts(PLAIN)


def test_a_column_that_counts_steps_overrides_the_index():
    assert facts(CLOCKED.set_axis([5, 0, 3, 4, 2, 1])) == facts(PLAIN)
    with pytest.raises(InputError, match="If it holds dates, rename or remove it"):
        load_problem(CLOCKED.assign(t=pd.date_range("2020", periods=6)))
