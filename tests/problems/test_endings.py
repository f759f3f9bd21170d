"""A state where episodes end has no data, no value and no need of features, however it is spelt."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, Problem, check, load_problem
from tests.support.environments import Tabular

COLUMNS = ["state", "action", "next_state", "reward"]
EDGES = pd.DataFrame(
    [("a", "go", "b", 0), ("b", "go", "b", 1), ("a", "quit", "end", 0), ("b", "quit", "end", 0)],
    columns=COLUMNS,
).assign(probability=1)
MARKED = EDGES.assign(terminated=EDGES.next_state == "end")
# As Gymnasium's tables have it.
LOOPS = pd.DataFrame([("end", a, "end", 0, 1, True) for a in ("go", "quit")], columns=[*MARKED])
MOVES = np.array([[[0, 1, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 1]], [[0, 0, 0], [0, 0, 0]]], float)
REWARDS = np.array([[0, 0], [1, 0], [0, 0]], float)
TABLE = {s: {0: [(1, 1, s, False)], 1: [(1, 2, 0, False)]} for s in (0, 1)} | {2: {}}
SPELLINGS = {
    "no rows": lambda **keys: load_problem(EDGES, **keys),
    "placeholder rows": lambda **keys: load_problem(pd.concat([MARKED, LOOPS]), **keys),
    "absorbing rows": lambda **keys: load_problem(
        pd.concat([MARKED, LOOPS.assign(terminated=False)]), **keys
    ),
    "rows to nowhere": lambda **keys: load_problem(
        pd.concat([MARKED, LOOPS.assign(next_state="")]), **keys
    ),
    "zero rows": lambda **keys: Problem.from_arrays(MOVES, REWARDS, **keys),
    "no actions": lambda **keys: Problem.from_arrays(
        MOVES, REWARDS, available=MOVES.any(axis=2), pi=None, **keys
    ),
    "paid by move": lambda **keys: Problem.from_arrays(MOVES, MOVES * REWARDS[..., None], **keys),
    "gym": lambda **keys: load_problem(Tabular(TABLE, 2), **keys),
}
# From a uniform start, a has ½ and b has ½ + ½ + ¼ + … = 3/2, and π goes with 0.95.
MARGIN = 1 / 8 * (1 - 0.99 * 0.95 * 2) + 3 / 8 * 2 * (2 - 0.99 * 0.95 * 2)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("at_the_end", [[], [2, 2], [np.nan, np.nan]])
def test_the_end_state_is_neither_trained_on_nor_bootstrapped_from(spelling, at_the_end):
    problem = SPELLINGS[spelling]()
    assert check([1, 0, 2, 0, *at_the_end], problem=problem).margin == pytest.approx(MARGIN)
    assert sum("episodes end in state" in note for note in problem.notes) == 1
    assert (problem.horizon, problem.start.tolist()) == (None, [0.5, 0.5])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("keys", [{"data": {"uniform_mix": 0.5}}, {"target": {"epsilon": 0.5}}])
def test_every_spelling_is_the_problem_with_a_terminated_column(spelling, keys):
    found, marked = SPELLINGS[spelling](**keys), load_problem(MARKED, **keys)
    for name in ("xi", "policy", "behaviour", "values"):
        assert getattr(found, name) == pytest.approx(getattr(marked, name))


@pytest.mark.parametrize("rows", ["", "end,go,2\nend,quit,2\n"])
def test_an_end_state_cannot_hide_a_divergence(cli, rows):
    EDGES.to_csv("edges.csv", index=False)
    MARKED.to_csv("marked.csv", index=False)
    Path("phi.csv").write_text(f"state,action,f\na,go,1\nb,go,2\na,quit,0\nb,quit,0\n{rows}")
    flags = "--set", "problem.target.epsilon=0", "--json"
    for source in ("edges.csv", "marked.csv"):
        found = cli("check", "phi.csv", "--problem", source, *flags, code=3).json
        assert found["margin"] == pytest.approx(1 / 8 * (1 - 1.98) + 3 / 8 * 2 * (2 - 1.98))


def test_the_step_into_an_end_state_keeps_its_reward_and_needs_no_discount():
    moves = np.eye(3, k=1)[:, None]
    assert Problem.from_arrays(moves, 5 * moves, gamma=1).values.tolist() == [10, 5]


def test_what_the_arrays_say_of_an_end_state_is_left_out():
    keys = {"pi": [0, 1, 7], "behaviour": [[0.5, 0.5], [1, 0], [3, 3]], "xi": [1, 1, 6]}
    problem = Problem.from_arrays(MOVES, REWARDS, **keys)
    assert (problem.policy.tolist(), problem.xi.tolist()) == (
        [[1, 0], [0, 1]],
        [0.25, 0.25, 0.5, 0],
    )
    assert Problem.from_arrays(MOVES, REWARDS, xi=np.ones((3, 2))).xi.tolist() == [0.25] * 4


def test_a_policy_file_may_say_anything_of_an_end_state(tmp_path):
    (file := tmp_path / "pi.csv").write_text("state,action,probability\na,go,1\nb,quit,1\nend,-,1")
    assert load_problem(EDGES, target={"file": file}).policy.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"r": [0, 0, 1]}, "state 2, action 0"),
        ({"start": [0, 0, 1]}, "start"),
        ({"xi": [0, 0, 1]}, "xi"),
        ({"P": MOVES * [[1], [0]]}, "P sums to 0 at state 0, action 1"),
        ({"P": 0 * MOVES, "r": 0 * REWARDS}, "every state"),
    ],
)
def test_an_ending_that_is_in_doubt_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Problem.from_arrays(**{"P": MOVES, "r": REWARDS} | changes)


def test_a_last_step_is_not_an_end_state():
    problem = Problem.from_arrays(MOVES, REWARDS, termination=1 - MOVES.sum(axis=2))
    assert problem.xi[4:].all()
    assert "state 2" in problem.notes[0]
    for edges in (pd.concat([MARKED, LOOPS.assign(reward=1)]), pd.concat([EDGES, LOOPS])):
        assert load_problem(edges).states.tolist() == ["a", "b", "end"]


@pytest.mark.parametrize("kind", ["edge list", "log", "steps"])
@pytest.mark.parametrize("terminated", [False, True])
def test_a_state_that_looks_like_an_end_but_is_trained_on_is_noted(kind, terminated):
    table = pd.concat([EDGES, LOOPS.assign(terminated=terminated)], ignore_index=True)
    if kind != "edge list":
        table = table.drop(columns="probability")
    if kind == "steps":  # the last state has a row of its own, with a dummy action
        table = table.iloc[[0, 1, 3, 4, 4][: 5 - terminated]].drop(columns="next_state")
        table = table.assign(episode=0).reset_index(drop=True)
    assert "state end" in load_problem(table).notes[-1]


def test_following_the_note_on_an_absorbing_state_gives_the_episodic_problem():
    absorbing = MOVES.copy()
    absorbing[2, :, 2] = 1
    assert "97.3%" in Problem.from_arrays(absorbing, REWARDS).notes[0]
    assert not any("no action pays" in n for n in Problem.from_arrays(MOVES, REWARDS).notes)


def test_rows_that_restart_from_an_end_state_are_noted():
    edges = pd.concat([MARKED, LOOPS.assign(next_state="a", terminated=False)])
    assert "state end" in load_problem(edges).notes[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_chance_that_rounding_leaves_below_zero_is_zero(dtype):
    moves = np.random.default_rng(0).dirichlet(np.ones(7), (7, 3)).astype(dtype)
    ending = 1 - moves.sum(axis=2)
    assert ending.min() < 0
    problem = Problem.from_arrays(moves, np.ones((7, 3)), termination=ending, gamma=0.5)
    assert problem.values == pytest.approx(2)


def test_rounding_is_forgiven_in_every_array_of_chances_and_xi_sets_its_own_scale():
    rest = 1 - 0.9 - 0.1
    keys = {"pi": [[rest, 1]] * 3, "start": [1, rest, 0], "xi": [1e9, 1e9 * rest, 0]}
    problem = Problem.from_arrays(MOVES + rest * MOVES[..., ::-1] * (MOVES == 0), REWARDS, **keys)
    assert min(problem.policy.min(), problem.xi.min(), problem.P.min(), problem.start.min()) == 0
    with pytest.raises(InputError, match="xi is -1e-09 at state 1"):
        Problem.from_arrays(MOVES, REWARDS, xi=[1e-9, -1e-9, 0])
