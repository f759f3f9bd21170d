"""However a log's columns are renamed, reordered or added to, it is read rightly or refused."""

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, load_problem
from tests.support.tables import WRITERS

TEXT = {
    "comment": lambda rng, size: rng.choice(["fine", "see notes; later", 'a "b", c', None], size),
    "day": lambda rng, size: pd.Timestamp("2024") + pd.to_timedelta(np.arange(size), "D"),
}
VALUES = {
    "weight": lambda rng, size: rng.random(size).round(3),
    "lives": lambda rng, size: rng.integers(3, size=size),
    "over": lambda rng, size: rng.random(size) < 0.5,
    "alive": lambda rng, size: rng.choice(["yes", "no"], size),
    "path": lambda rng, size: rng.integers(9, size=(size, 2)).tolist(),
}
THEIRS = {"state": "obs", "action": "move", "reward": "gain", "next_state": "after"}
THEIRS |= {"terminated": "done", "episode": "run", "step": "k", "count": "times"}


def random_log(rng):
    lengths, labels = rng.integers(2, 6, size=4), [[3, 20, 100], [*"abc"]][rng.integers(2)]
    steps = np.concatenate([*map(np.arange, lengths)])
    log = pd.DataFrame({"episode": np.repeat(range(4), lengths), "step": steps})
    log["state"], log["action"] = rng.choice(labels, len(log)), rng.choice(["up", "on"], len(log))
    log["reward"], log["count"] = rng.normal(size=len(log)).round(4), rng.integers(1, 4, len(log))
    log["terminated"] = np.roll(steps == 0, -1)
    return log.assign(next_state=np.roll(log.state, -1))


def assert_same(found, clean):
    for name in ("states", "actions"):
        assert getattr(found, name).tolist() == getattr(clean, name).tolist()
    for name in ("xi", "reward", "values"):
        assert getattr(found, name) == pytest.approx(getattr(clean, name))


@pytest.mark.parametrize("suffix", [*WRITERS, "frame"])
@pytest.mark.parametrize("seed", range(20))
def test_a_log_gives_the_clean_problem_or_a_refusal_that_names_the_column(tmp_path, seed, suffix):
    rng = np.random.default_rng(seed)
    clean = load_problem(log := random_log(rng))
    log = log.drop(columns=[[], ["next_state"], ["next_state", "step"]][rng.integers(3)])
    added = {n: make(rng, len(log)) for n, make in (TEXT | VALUES).items() if rng.random() < 0.25}
    renamed = {ours: THEIRS[ours] for ours in log if rng.random() < 0.15}
    log = log.assign(**added).rename(columns=renamed)
    log = log[rng.permutation(log.columns)].rename(columns=[str, str.upper][rng.integers(2)])
    source = log if suffix == "frame" else WRITERS[suffix](log, tmp_path)

    ignore = [name for name in added if name in VALUES]
    by_place = not {"step", "k", "next_state", "after"} & {*map(str.lower, log)}
    remarks = ["comment"] * (by_place and "comment" in added)
    assert_same(load_problem(source, columns=renamed, ignore=ignore + remarks), clean)
    try:
        found, refusal = load_problem(source, ignore=remarks), None
    except InputError as error:
        refusal = str(error)
    if refusal is None:
        assert not ignore
        assert_same(found, clean)
    else:
        assert ignore or renamed
        assert all(f"--ignore {name}" in refusal for name in ignore)
        assert not renamed or any(theirs in refusal for theirs in renamed.values())
