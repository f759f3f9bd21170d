"""One set of episodes has one value, however it is aligned and whatever holds it."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

from stablerep import InputError, load_problem, value
from tests.support.tables import WRITERS, log_file

POLICY = np.array([[0.25, 0.75], [0.5, 0.5], [1.0, 0.0], [0.6, 0.4]])


def episodes(rng):
    """Return each episode's states, actions and rewards, and whether it terminates."""
    sizes = rng.integers(1, 8, size=25)
    return [
        (
            rng.integers(4, size=n + 1),
            rng.integers(2, size=n),
            rng.integers(-4, 5, n) / 2,
            k % 3 > 0,
        )
        for k, n in enumerate(sizes)
    ]


def counted(played):
    """The value of the episodes' own model, by a dense solve."""
    moves, paid, visits = np.zeros((4, 2, 4)), np.zeros((4, 2)), np.zeros((4, 2))
    for states, actions, rewards, ends in played:
        np.add.at(visits, (states[:-1], actions), 1)
        np.add.at(paid, (states[:-1], actions), rewards)
        np.add.at(
            moves, (states[:-1], actions, states[1:]), np.r_[np.ones(len(actions) - 1), 1 - ends]
        )
    chain = np.einsum("sa,sat->st", POLICY / visits, moves)
    values = np.linalg.solve(np.eye(4) - 0.9 * chain, (POLICY * paid / visits).sum(axis=1))
    return np.mean([values[states[0]] for states, *_ in played])


def columns(form, states, actions, rewards, ends):
    step = np.arange(len(states))
    last, closing = step == len(actions), step == len(actions) - 1
    kind = np.where(last, 2, step > 0)
    after = {"state": states, "action": np.r_[actions, 0], "reward": np.r_[rewards, 0]}
    before = {"state": states, "action": np.r_[np.nan, actions], "reward": np.r_[np.nan, rewards]}
    return {
        "transitions": {"state": states[:-1], "action": actions, "reward": rewards}
        | {"next_state": states[1:], "terminated": closing[:-1] & ends},
        "outcome": after | {"action": np.r_[actions, np.nan], "terminated": last & ends},
        "minari": after | {"terminated": closing & ends, "truncated": closing & (not ends)},
        "rlds": after
        | {
            "is_first": step == 0,
            "is_last": last,
            "is_terminal": last & ends,
            "discount": 1 - last,
        },
        "masked": after | {"discount": 1.0 - (last | closing & ends)},
        "dice": after
        | {"reward": np.r_[rewards, 9], "step_type": kind, "discount": 1.0 - (last & ends)},
        "dm_env": before
        | {"step_type": np.array(["FIRST", "MID", "LAST"])[kind]}
        | {"discount": np.where(step == 0, np.nan, 1.0 - (last & ends))},
        "padded": {"state": states, "action": np.r_[0, actions], "reward": np.r_[0, rewards]}
        | {"step": step, "terminated": last & ends},
    }[form]


def as_arrays(frame):
    return {name: np.array(column.tolist()) for name, column in frame.items()}


def as_folder(frame, folder):
    for name, array in as_arrays(frame).items():
        np.save(folder / name, array)
    return folder


FORMS = dict.fromkeys(("transitions", "outcome"), "steps")
FORMS |= dict.fromkeys(("minari", "rlds", "masked", "dice"), "final-row")
FORMS |= dict.fromkeys(("dm_env", "padded"), "arrival")
CONTAINERS = WRITERS | {
    "frame": lambda frame, _: frame,
    "dict": lambda frame, _: as_arrays(frame),
    "npz": lambda frame, at: np.savez(path := at / "log.npz", **as_arrays(frame)) or path,
    "mat": lambda frame, at: scipy.io.savemat(path := at / "log.mat", as_arrays(frame)) or path,
    "folder": as_folder,
}


def table(form, played):
    parts = [pd.DataFrame(columns(form, *own)).assign(episode=k) for k, own in enumerate(played)]
    return pd.concat(parts, ignore_index=True)


def estimate(source, **keys):
    problem = load_problem(source, discount=0.9, **keys)
    return (problem.choices @ problem.values)[problem.episodes.starts].mean()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("form", FORMS)
def test_episodes_have_one_value(tmp_path, form, container, seed):
    played = episodes(np.random.default_rng(seed))
    source = CONTAINERS[container](table(form, played), tmp_path)
    assert estimate(source, alignment=FORMS[form], target=POLICY) == pytest.approx(counted(played))


def test_the_interval_is_the_same_in_each_alignment():
    played = episodes(np.random.default_rng(2))
    forms = "transitions", "rlds", "dm_env"
    found = [value(load_problem(table(f, played), alignment=FORMS[f])) for f in forms]
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("form", ["rlds", "dice", "dm_env"])
def test_marks_stand_in_for_episode_labels(form):
    frame = table(form, played := episodes(np.random.default_rng(0)))
    keys = {"alignment": FORMS[form], "target": POLICY}
    assert estimate(frame.drop(columns="episode"), **keys) == pytest.approx(counted(played))
    with pytest.raises(InputError, match="episode"):
        load_problem(frame.assign(episode=0), **keys)


@pytest.mark.parametrize("form", ["minari", "rlds", "masked", "dice", "dm_env"])
def test_the_default_alignment_refuses_the_others_by_name(form):
    with pytest.raises(InputError, match=f"alignment={FORMS[form]}"):
        load_problem(table(form, episodes(np.random.default_rng(0))))


FLAGGED = "episode,state,action,reward,terminated"


@pytest.mark.parametrize(
    ("text", "alignment"),
    [
        (
            "episode,step_type,state,action,reward,discount / 1,0,a,go,0,1 / 1,1,b,go,4,1 / "
            "1,2,end,go,4,0",
            "final-row",
        ),
        (f"{FLAGGED} / 1,a,go,0,false / 1,b,go,4,true / 1,end,go,0,false", "final-row"),
        (f"{FLAGGED} / 1,a,go,0,false / 1,b,go,4,false / 1,end,-1,nan,true", "final-row"),
        (
            "episode,state,action,reward,truncated / 1,a,go,0,0 / 1,b,go,4,1 / 1,end,go,0,0",
            "final-row",
        ),
        (f"{FLAGGED} / 1,a,,,false / 1,b,go,0,false / 1,end,go,4,true", "arrival"),
        (f"{FLAGGED} / 1,a,None,None,None / 1,b,go,0,false / 1,end,go,4,true", "arrival"),
    ],
)
def test_a_refusal_names_the_alignment_that_settles_it(tmp_path, text, alignment):
    with pytest.raises(InputError, match=f"alignment={alignment}") as refusal:
        load_problem(log := log_file(tmp_path, text))
    assert "--ignore" not in str(refusal.value)
    found = value(load_problem(log, discount=0.9, alignment=alignment))
    assert found.estimate == pytest.approx(3.6)


@pytest.mark.parametrize(
    ("rows", "alignment", "word"),
    [
        ("1,a,go,1,false / 1,b,go,4,true", "arrival", "line 2: reward"),
        ("1,a,go,0,false / 1,b,,4,true", "final-row", "line 3: reward"),
        ("1,a,go,0,true / 1,b,go,4,false / 1,c,go,4,false", "final-row", "line 3: episode"),
        ("1,a,,,false / 1,b,go,4,true / 1,c,go,4,false", "arrival", "episode"),
    ],
)
def test_rows_that_contradict_their_alignment_are_refused(tmp_path, rows, alignment, word):
    with pytest.raises(InputError, match=word):
        load_problem(log_file(tmp_path, f"{FLAGGED} / {rows}"), alignment=alignment)


@pytest.mark.parametrize("alignment", ["final-row", "arrival"])
def test_endings_apply_to_each_alignment(tmp_path, alignment):
    text = "episode,state,action,reward / 1,a,go,0 / 1,a,go,1 / 1,a,go,0"
    log, keys = log_file(tmp_path, text), {"alignment": alignment}
    assert estimate(log, endings="truncated", **keys) == pytest.approx(0.5 / 0.1)
    assert estimate(log, endings="terminated", **keys) == pytest.approx(0.5 / 0.55)
    with pytest.raises(InputError, match="endings"):
        load_problem(log, **keys)
