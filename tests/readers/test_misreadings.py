"""Inputs that are easy to misread. Each gives its right result, from Python and from a command."""

import gzip
import json
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io

from stablerep import InputError, check, errors, features, limits, load_problem, one_hot, repair
from tests.support.models import random_model
from tests.support.tables import WRITERS

CODES = {"stable": 0, "unstable": 3, "undecided": 4}


def write(name, text):
    Path(name).write_text(text.replace(" / ", "\n") + "\n")
    return name


def flags(keys):
    return [word for k, v in keys.items() for word in ("--set", f"problem.{k}={json.dumps(v)}")]


@pytest.fixture
def judged(cli):
    """Return Python's result, once the command has given the same."""

    def run(source, phi=None, **keys):
        problem = load_problem(source, **keys)
        np.save("phi.npy", phi := np.eye(problem.size) if phi is None else phi)
        found = check(phi, problem=problem)
        words = "check", "phi.npy", "--problem", source, *flags(keys), "--json", "--quick"
        printed = cli(*words, code=CODES[found.verdict]).json
        assert printed["margin"] == pytest.approx(found.margin)
        assert printed["weights"] == pytest.approx(found.weights)
        return found

    return run


@pytest.fixture
def refused(cli):
    """Require that both refuse, and give this name. Return the command's message."""

    def run(name, source, phi=((1.0,),), **keys):
        with pytest.raises(InputError, match=name):
            check(phi, problem=load_problem(source, **keys))
        np.save("phi.npy", phi)
        message = cli("check", "phi.npy", "--problem", source, *flags(keys), code=2).err
        assert name in message
        return message

    return run


@pytest.mark.parametrize("rest", ["100", "0 / 1,2,home,,100"])
def test_the_last_reward_of_an_episode_is_kept(judged, refused, rest):
    rows = f"1,0,ill,treat,0 / 1,1,better,treat,{rest}"
    log = write("log.csv", f"episode,step,state,action,reward / {rows}")
    refused("endings", log)
    assert judged(log, discount=0.9, endings="terminated").weights == pytest.approx([100, 90])


def test_steps_of_several_lengths(judged, refused):
    text = "state,action,reward,next_state,{} / a,go,1,b,{} / b,go,0,a,1"
    refused("time_diff", write("log.csv", text.format("time_diff", 3)))
    found = judged(write("log.csv", text.format("continuation", 0.81)), discount=0.9)
    assert found.weights[0] == pytest.approx(1 / (1 - 0.9**4))


@pytest.mark.parametrize("time", ["{}", "2024-05-0{}"])
def test_a_log_with_its_newest_row_first(judged, refused, time):
    rows = [
        f"1,{time.format(k)},{s},go,{int(k > 1)},false"
        for k, s in zip((3, 2, 1), "bba", strict=True)
    ]
    log = write("log.csv", " / ".join(["episode,time,state,action,reward,truncated", *rows]))
    refused("time", log)
    assert judged(log, [1.0, 2.0], order="time").margin == pytest.approx(-0.47)


def test_dates_in_order_need_no_setting_but_a_comment_does(judged, refused):
    rows = '1,a,go,0,no,"slow, at first",2024-05-01 / 1,b,go,1,yes,,2024-05-09'
    log = write("log.csv", f"episode,state,action,reward,terminated,comment,day / {rows}")
    refused("comment", log)
    assert judged(log, ignore=["comment"]).weights == pytest.approx([0.99, 1])


def test_done_in_words_is_refused(refused):
    text = "state,action,reward,next_state,done / a,go,1,b,no / b,go,1,a,yes"
    refused("done", write("log.csv", text))


def line(size, chance=1.0, ring=False):
    moves = (1 - chance) * np.eye(size) + chance * np.roll(np.eye(size), 1, axis=1)
    moves[-1] *= ring
    ending = 1 - moves.sum(axis=1)
    np.savez("line.npz", P=moves, r=np.ones(size), termination=ending, start=np.eye(size)[0])
    return "line.npz", np.arange(1.0, size + 1)


def test_episodes_run_to_their_end(judged):
    assert judged(*line(120)).margin == pytest.approx(108.497, abs=5e-4)
    assert judged(*line(120), data={"horizon": 50}).margin == pytest.approx(-16.66)
    assert judged(*line(20, chance=0.1)).verdict == "stable"


def test_a_ring_needs_a_horizon(judged, refused):
    refused("data.horizon", *line(120, ring=True))
    found = judged(*line(120, ring=True), data={"horizon": 1_200})
    assert found.margin == pytest.approx(107.507, abs=5e-4)


def test_states_that_never_repeat_have_no_default_target(judged, refused):
    rng = np.random.default_rng(0)
    states, actions = rng.random(201), rng.integers(2, size=200)
    log = pd.DataFrame({"state": states[:-1], "action": actions, "next_state": states[1:]})
    log.assign(reward=1).to_csv("log.csv")
    refused("target.file", "log.csv")
    log[["state", "action"]].to_csv("policy.csv")
    found = judged("log.csv", np.ones(402), target={"file": "policy.csv"})
    assert found.margin == pytest.approx(0.01)


def test_rows_that_fit_both_states_and_pairs(cli, judged, refused):
    rows = "0,go,1,1,0 / 0,quit,2,1,0 / 1,go,1,1,1 / 1,quit,3,1,0"
    edges = write("edges.csv", f"state,action,next_state,probability,reward / {rows}")
    problem, phi = load_problem(edges), np.array([1.0, 2, 0, 0])
    refused("problem.kept", edges, phi)
    for use in (errors, repair):
        with pytest.raises(InputError, match="reshape"):
            use(problem, phi)
    assert judged(edges, phi.reshape(2, 2, -1)).margin == pytest.approx(0.625)
    assert judged(edges, phi[problem.kept]).margin == pytest.approx(-0.04175)
    ours = repair(problem, features(problem, "orthogonal-krylov", 2))
    assert check(ours, problem=problem).verdict == "stable"
    cli("features", "ours.npz", "--method", "schur", "-d", 2, "--problem", edges)
    cli("repair", "ours.npz", "again.npz", "--problem", edges)
    cli("check", "again.npz", "--problem", edges)


def test_text_with_the_digits_of_float32_is_no_more_precise(cli, rooms):
    mixing = np.random.default_rng(1).normal(size=(10, 40)).astype("f4")
    phi = features(rooms, "orthogonal-krylov", 10).astype("f4") @ mixing
    pd.DataFrame(phi).to_csv("phi.csv")
    pd.DataFrame(phi).add_prefix("f").to_parquet("phi.parquet")
    found = check(pd.read_csv("phi.csv", index_col=0), problem=rooms)
    assert (found.verdict, found.rank) == ("undecided", 10)
    words = "--problem", "four-rooms", "--json", "--quick"
    assert cli("check", "phi.csv", *words, code=4).json["rank"] == 10
    assert cli("check", "phi.csv", *words, "--rank-tol", 2e-6).json["rank"] == 10
    assert cli("check", "phi.parquet", *words).json["rank"] == 10


def test_tile_indices_are_not_taken_for_values(cli, judged, refused):
    tiles = np.array([[0, 3], [1, 2]])
    refused("one_hot", "kolter", tiles)
    assert judged("kolter", one_hot(tiles, 4).toarray()).rank == judged("kolter", 1.0 * tiles).rank
    np.savez("batch.npz", phi=tiles, next_phi=tiles)
    assert "one_hot" in cli("check", "batch.npz", "--discount", 0.9, code=2).err
    table = write("phi.csv", "state,first,second / 0,0,3 / 1,1,2")
    assert "one_hot" in cli("check", table, "--problem", "kolter", code=2).err


def test_the_columns_taken_as_features_are_named_and_may_be_ignored(cli):
    table = write("phi.csv", "state,f,visits / 0,1.0,70 / 1,2.0,30")
    words = "check", table, "--problem", "tsitsiklis-van-roy", "--json"
    assert "(f, visits)" in cli(*words).err
    assert cli(*words, "--ignore", "visits", code=3).json["margin"] == pytest.approx(2.5 - 2.97)


def test_a_policy_of_two_columns(judged):
    rows = "a,go,1,b / b,go,0,a / a,stay,5,a / b,stay,5,b"
    log = write("log.csv", f"state,action,reward,next_state / {rows}")
    target = {"file": write("policy.csv", "state,action / a,go / b,go")}
    assert judged(log, discount=0.9, target=target).weights[0] == pytest.approx(1 / 0.19)


@pytest.mark.parametrize("cells", [("0,0", "0,1"), ("1,11", "11,1")])
def test_a_label_of_two_columns(judged, cells):
    log = write("log.csv", "x,y,action,reward,nx,ny / {0},go,1,{1} / {1},go,0,{0}".format(*cells))
    found = judged(log, discount=0.9, columns={"state": ["x", "y"], "next_state": ["nx", "ny"]})
    assert found.weights == pytest.approx([1 / 0.19, 0.9 / 0.19])


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx"])
def test_a_log_in_json_lines_or_excel(judged, suffix):
    text = "state,action,reward,next_state,terminated / 0,go,1,1,false / 1,go,2.5,,true"
    path = WRITERS[suffix](pd.read_csv(write("log.csv", text)), ".")
    assert judged(path).weights == pytest.approx([1 + 0.99 * 2.5, 2.5])


def test_a_model_from_matlab(judged):
    moves, rewards = random_model(0)
    arrays = {"P": moves.transpose(0, 2, 1), "R": rewards, "gamma": 0.9, "start": np.arange(5)}
    np.savez("model.npz", **arrays)
    scipy.io.savemat("model.mat", arrays | {"author": "me"})
    assert judged("model.mat").weights == pytest.approx(judged("model.npz").weights)


@pytest.mark.parametrize("axes", [(2, 0, 1), (2, 1, 0)])
def test_a_model_whose_first_axis_is_the_next_state(refused, axes):
    np.savez("model.npz", P=random_model(0)[0].transpose(axes), r=np.ones((5, 3)))
    assert "transpose" in refused("first axis", "model.npz")


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize("label", [lambda k: 2**60 + k, lambda k: {"x": 2**60 + k, "y": 1}])
def test_long_and_composite_labels_beside_a_missing_one(judged, suffix, label):
    states = [*map(label, range(3))]
    log = {"state": states, "next_state": [*states[1:], None], "terminated": [False, False, True]}
    table = pa.table(log | {"action": [0] * 3, "reward": [0, 0, 1]})
    pq.write_table(table, "log.parquet")
    write("log.jsonl", "\n".join(map(json.dumps, table.to_pylist())))
    assert judged(f"log.{suffix}").weights == pytest.approx([0.99**2, 0.99, 1])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_float32_label_of_a_million(judged, suffix):
    log = pd.DataFrame({"state": np.float32([1e6]), "action": 0, "reward": 1, "next_state": 10**6})
    assert load_problem(log).states.tolist() == ["1000000"]
    assert judged(WRITERS[suffix](log, ".")).weights == pytest.approx([100])


def test_a_packed_file_past_the_limit_is_never_held(refused, monkeypatch):
    monkeypatch.setattr(limits, "CSV_BYTES", 20_000_000)
    Path("log.csv.gz").write_bytes(gzip.compress(b"a,go,1,b\n" * 3_000_000, 1))
    refused("limit", "log.csv.gz")
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        load_problem("log.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limits.CSV_BYTES / 4


def test_the_flags_in_one_refusal_can_be_pasted(cli):
    rows = "1,a,go,0,61,no / 1,b,go,1,61,yes"
    log = write("log.csv", f"episode,state,action,reward,Age (years),done / {rows}")
    words = ["check", write("phi.csv", "1.0 / 0.5"), "--problem", log]
    message = cli(*words, code=2).err
    for paste in ("--ignore 'age_(years)'", "--set 'problem.columns={terminated: done}'"):
        assert paste in message
        words += shlex.split(paste)
    assert cli(*words, "--json").json["margin"] == pytest.approx((1 - 0.495 + 0.25) / 2)


@pytest.mark.parametrize(
    ("late", "early"),
    [("2024-02", "2024-01"), ("Feb 2024", "Jan 2024"), ("20240201T100000", "20240101T100000")],
)
def test_months_and_compact_dates_are_dates_too(tmp_path, late, early):
    text = f"episode,when,state,action,reward / 1,{late},b,x,1 / 1,{early},a,x,0"
    log, keys = write(tmp_path / "log.csv", text), {"endings": "terminated", "discount": 0.9}
    with pytest.raises(InputError, match="when"):
        load_problem(log, **keys)
    assert load_problem(log, order="when", **keys).values == pytest.approx([0.9, 1])


@pytest.mark.parametrize(
    ("text", "keys", "word"),
    [
        ("episode,state,action,reward / 1,a,x,0 / 1,home,NA,100", {}, "NA"),
        ("episode,at,state,action,reward / 1,23:50,a,x,0 / 1,00:10,b,x,1", {"order": "at"}, "date"),
        (
            'x,y,action,reward,next_state / 0,0,g,0,"[0, 1]" / 0,1,g,1,"[0, 0]"',
            {"columns": {"state": ["x", "y"]}, "endings": None},
            "exact_labels",
        ),
    ],
)
def test_a_cell_that_can_mean_two_things_is_refused(tmp_path, text, keys, word):
    with pytest.raises(InputError, match=word):
        load_problem(write(tmp_path / "log.csv", text), **{"endings": "terminated"} | keys)
