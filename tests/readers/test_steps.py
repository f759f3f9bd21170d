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


@pytest.mark.parametrize("frame", [PLAIN, WHOLE])
def test_rewards_may_be_true_and_false(from_log, frame):
    won = frame.assign(reward=frame.reward > 1)
    expected = facts(won.astype({"reward": int}))
    assert facts(won) == expected
    assert from_log(won.to_csv().replace("True", "TRUE")).reward.tolist() == expected[2]


def test_a_true_reward_on_the_last_state_is_not_lost():
    with pytest.raises(InputError, match="move its reward"):
        load_problem(PLAIN.assign(action=["go", "go", None] * 2, reward=True))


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


def rollouts(lengths=((4, 6), (7, 3), (5, 5)), **marks):
    """Each environment counts its own episodes, and visits states of its own."""
    rows = [
        (env, episode, k, sum(own[:episode]) + k, f"{env}/{k}", "go", 1.0, k == length - 1)
        for env, own in enumerate(lengths)
        for episode, length in enumerate(own)
        for k in range(length)
    ]
    names = ["env", "episode", "k", "tick", "state", "action", "reward", "truncated"]
    frame = pd.DataFrame(rows, columns=names).sort_values(["tick", "env"], ignore_index=True)
    return frame.drop(columns="tick").assign(**marks)


SHARED = rollouts()
APART = SHARED.assign(episode=SHARED.env.astype(str) + "/" + SHARED.episode.astype(str))


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "frame",
    [
        SHARED,
        rollouts(truncated=False),
        rollouts([(4, 4)] * 2),
        rollouts(truncated=False).sort_values("episode", kind="stable", ignore_index=True),
        rollouts(truncated=False, env=lambda f: f.env.map("worker {}".format)),
        rollouts(truncated=False, step=range(30)),
        rollouts([(4, 4)] * 2).rename(columns={"truncated": "terminated"}),
    ],
)
def test_environments_that_share_episode_labels_are_refused(tmp_path, saved, frame):
    with pytest.raises(InputError, match=r"`env` take turns.*several environments"):
        load_problem(SAVED[saved](frame.drop(columns="k"), tmp_path))


def test_a_repeated_step_names_the_column_that_may_explain_it():
    with pytest.raises(InputError, match=r"step already. The unread column env may"):
        load_problem(SHARED, columns={"step": "k"})


def test_labels_of_their_own_part_the_environments():
    problem = load_problem(APART.drop(columns="k"))
    moves = problem.transitions[problem.xi > 0].tocoo()
    for state, following in zip(problem.states[problem.xi > 0], moves.col, strict=True):
        assert problem.states[following] == f"{state[:2]}{int(state[2:]) + 1}"
    assert "one environment" not in "".join(problem.notes)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("unit", [1, 4, 0.02])
@pytest.mark.parametrize("share", [1, 0.9])
def test_shuffled_steps_name_the_column_that_orders_them(tmp_path, saved, unit, share):
    frame = APART.assign(k=unit * APART.k).sample(frac=share, random_state=0, ignore_index=True)
    with pytest.raises(InputError, match=r"`k` seems to number the steps.*{step: k}"):
        load_problem(SAVED[saved](frame, tmp_path))
    ordered = frame.sort_values(["episode", "k"]).rename(columns={"k": "step"})
    assert facts(frame, columns={"step": "k"}) == facts(ordered)


@pytest.mark.parametrize(
    "cells",
    [
        [3, 3, 2, 2, 2, 1],  # lives, or environments one after another
        [5, 4, 3, 2, 1, 0],  # steps that are left, or the newest row first
        [0.3, 0.1, 0.75, 0.2, 0.9, 0.44],  # values, or shuffled times
        ["x", None, "inf", "y", "y", "x"],
        [[1, 2]] * 6,
    ],
)
def test_a_column_that_shows_no_clear_pattern_gets_a_note(cells):
    assert facts(ONE.assign(extra=cells)) == facts(ONE)
    assert "unread column extra may number" in "".join(load_problem(ONE.assign(extra=cells)).notes)


def test_steps_numbered_in_each_episode_leave_no_doubt():
    frame = APART.rename(columns={"k": "step"}).assign(player=APART.k % 2)
    assert "may number" not in "".join(load_problem(frame).notes)


def test_a_row_may_stop_short_of_an_unread_column(from_log):
    text = PLAIN.to_csv(index=False)
    assert from_log(text.replace("\n", ",why,why\n", 1)).xi.tolist() == from_log(text).xi.tolist()
