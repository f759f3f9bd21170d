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


def facts(frame, **keys):
    problem = load_problem(frame, discount=0.9, **keys)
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
    assert "1 of 6" in notes[0]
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
        (PLAIN[::-1].reset_index(drop=True), "row 4: episode"),
        (PLAIN.assign(terminated=PLAIN.reward >= 2), "row 4: episode"),
        (pd.concat([PLAIN] * 2, ignore_index=True), "row 9: episode"),
        (pd.concat([STEPS] * 2), "row 6: step"),
        (CLOCKED.iloc[[0, 1, 2, 5, 4, 3]], "row 4: t"),
        (CLOCKED.drop(index=1), "row 1: t"),
        (PLAIN.assign(episode=range(6), terminated=False), "next"),
        (PLAIN.assign(episode=[1, None, None, 2, None, None]), "row 1: episode"),
        (PLAIN.assign(action=["go", None, *["go"] * 4]), "row 1: action"),
        (PLAIN.assign(action=["go", "go", None] * 2, state=["a", "b", None] * 2), "row 2: reward"),
        (PLAIN.assign(state=["a", None, *["a"] * 4]), "row 1: state"),
        (PLAIN.rename(columns={"terminated": "done"}), "{terminated: done}"),
        (PLAIN.drop(columns="episode"), "`episode`"),
        (PLAIN.assign(probability=1), "next_state"),
    ],
)
def test_steps_that_are_in_doubt_are_refused(frame, message):
    with pytest.raises(InputError, match=message):
        load_problem(frame)


@pytest.mark.parametrize("frame", [PLAIN, WHOLE])
def test_rewards_may_be_true_and_false(from_log, frame):
    won = frame.assign(reward=frame.reward > 1)
    expected = facts(won.astype({"reward": int}))
    assert facts(won) == expected
    assert from_log(won.to_csv().replace("True", "TRUE")).reward.tolist() == expected[2]


def test_a_next_state_column_makes_the_order_of_rows_free():
    for unread in (0, None, "x"):
        assert facts(WHOLE.assign(episode=unread, step=unread)[::-1]) == facts(WHOLE)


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
    with pytest.raises(InputError, match="index"):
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
    assert facts(CLOCKED.assign(t=pd.date_range("2020", periods=6))) == facts(PLAIN)


def test_environments_that_share_episode_labels_are_told_apart_by_a_second_column():
    shared = PLAIN.assign(env=PLAIN.episode, episode=0).iloc[[0, 3, 1, 4, 2, 5]]
    with pytest.raises(InputError, match="env"):
        load_problem(shared)
    assert facts(shared, columns={"episode": ["env", "episode"]}) == facts(PLAIN)


DAYS = pd.Series(pd.to_datetime(["2023-12-30", "2024-01-13", "2024-02-01"] * 2))
FORMS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S+02:00"]


@pytest.mark.parametrize("times", [DAYS, *map(DAYS.dt.strftime, FORMS)])
def test_dates_must_not_fall_unless_they_sort_the_rows(times):
    dated = PLAIN.assign(seen=times)
    assert facts(dated) == facts(PLAIN)
    mixed = dated.iloc[[0, 1, 2, 5, 3, 4]].reset_index(drop=True)
    with pytest.raises(InputError, match="row 4: seen"):
        load_problem(mixed)
    assert facts(mixed, order="seen") == facts(PLAIN)


@pytest.mark.parametrize(
    "times", [["01/02/2024", "02/01/2024", "03/03/2024"], [1, 1, 2], [1, None, 2]]
)
def test_an_order_that_is_in_doubt_is_refused(times):
    with pytest.raises(InputError, match="seen"):
        load_problem(PLAIN.assign(seen=times * 2), order="seen")


def test_an_order_may_have_gaps():
    assert facts(PLAIN.assign(hour=[0, 0.5, 40] * 2)[::-1], order="hour") == facts(PLAIN)


def test_endings_say_what_a_column_would():
    bare, last = PLAIN.drop(columns="terminated"), STEPS.step == 2
    for kind in ("terminated", "truncated"):
        assert facts(bare, endings=kind) == facts(bare.assign(**{kind: last}))
    assert facts(bare.assign(truncated=bare.reward == 5), endings="terminated") == facts(PLAIN)
    with pytest.raises(InputError, match="endings"):
        load_problem(bare.assign(discount=1))
    for marked in (PLAIN, WHOLE.drop(columns="terminated")[3:]):
        with pytest.raises(InputError, match="endings"):
            load_problem(marked, endings="terminated")


@pytest.mark.parametrize(
    "frame", [PLAIN, STEPS[::-1], WHOLE[:5][::-1], WHOLE[:5].drop(columns="step")]
)
def test_a_log_keeps_its_episodes_and_their_first_states(frame):
    problem = load_problem(frame)
    counts, log = problem.episodes.counts, problem.log
    returns = dict(zip(problem.states[problem.episodes.starts], counts @ log.rewards, strict=True))
    assert returns == {"a": 0.5 + 1 + 2, "b": 3 + 4}
    assert counts.sum(axis=0).tolist() == log.counts.tolist()


def test_episodes_follow_counts_and_continuation():
    problem = load_problem(WHOLE.assign(count=[1, 0, 1, 2, 1, 1], continuation=0.25))
    assert (problem.episodes.counts @ problem.log.rewards).tolist() == [0.5 + 2, 6 + 4 + 5]


def test_rows_in_no_known_order_make_no_episodes():
    assert load_problem(WHOLE.drop(columns="step")[::-1]).episodes.starts is None
    assert load_problem(WHOLE.drop(columns="episode")).episodes is None


def test_a_row_may_stop_short_of_an_unread_column(from_log):
    text = PLAIN.to_csv(index=False)
    assert from_log(text.replace("\n", ",why,why\n", 1)).xi.tolist() == from_log(text).xi.tolist()
