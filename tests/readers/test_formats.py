"""One problem, written in every format that is read."""

import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import stablerep
from stablerep import Problem, load_problem
from tests.support.environments import Tabular
from tests.support.models import random_model


def in_every_format(folder, moves, rewards, ending, keys):
    states, actions = rewards.shape
    stops, offered = np.full(rewards.shape, ending), np.isfinite(rewards)
    by_action = [scipy.sparse.csr_matrix(moves[:, a]) for a in range(actions)]
    by_pair = scipy.sparse.csr_array(moves.reshape(-1, states))
    for P, layout in [
        (moves, "sas"),
        (moves.transpose(1, 0, 2), "ass"),
        (moves.transpose(0, 2, 1), "ssa"),
        (moves * offered[..., None], "sas"),
        (scipy.sparse.coo_array(moves.transpose(0, 2, 1)), "ssa"),
        (by_action, None),
        (np.array(by_action, dtype=object), None),
        (scipy.sparse.vstack(by_action), "ass"),
        (by_pair, None),
        (by_pair.toarray(), None),
    ]:
        yield Problem.from_arrays(P, rewards, termination=stops, layout=layout, **keys)
    finite = np.where(offered, rewards, 7.0)
    np.savez(folder / "dense.npz", P=moves, R=finite, available=offered, termination=stops)
    yield load_problem(folder / "dense.npz", layout="sas", **keys)

    for name, array in {"r": rewards, "termination": stops}.items():
        np.save(folder / f"{name}.npy", array)
    (folder / "dense.npz").unlink()
    scipy.sparse.save_npz(folder / "P.npz", by_pair.tocsc())
    yield load_problem(folder, **keys)
    np.savez(folder / "both.npz", **np.load(folder / "P.npz"), r=rewards, termination=stops)
    yield load_problem(folder / "both.npz", **keys)

    table = {state: {} for state in range(states)}
    lines = ["state,action,probability,next_state,reward,terminated"]
    for s, a in np.argwhere(offered).tolist():
        table[s][a] = [(p, to, rewards[s, a], False) for to, p in enumerate(moves[s, a]) if p]
        table[s][a].append((ending, 0, rewards[s, a], True))
        lines += [",".join(map(str, (s, a, *outcome))) for outcome in table[s][a]]
    (folder / "edges.csv").write_text("\n".join(lines))
    yield load_problem(folder / "edges.csv", **keys)
    yield load_problem(Tabular(table, actions), **keys)

    edges = pd.read_csv(folder / "edges.csv")
    yield from in_every_table(folder, edges, keys)

    # The same endings, as moves into a state that has no moves of its own.
    edges["next_state"] = edges.next_state.mask(edges.pop("terminated"), states)
    yield from in_every_table(folder, edges, keys)
    into_end = np.pad(np.dstack([moves, stops]), [(0, 1), (0, 0), (0, 0)])
    yield Problem.from_arrays(into_end, np.pad(rewards, [(0, 1), (0, 0)]), layout="sas", **keys)
    for by_action in table.values():
        for outcomes in by_action.values():
            outcomes[-1] = (ending, states, outcomes[-1][2], False)
    yield load_problem(Tabular(table | {states: {}}, actions), **keys)


def in_every_table(folder, frame, keys):
    yield load_problem(frame, **keys)
    names = {"state": "obs", "action": "act", "reward": "r"}
    frame.to_csv(folder / "table.csv.gz")
    yield load_problem(folder / "table.csv.gz", **keys)
    frame.rename(columns=names).to_parquet(folder / "table.parquet")
    yield load_problem(folder / "table.parquet", columns=names, **keys)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("states", "discount", "ending"), [(5, 0.9, 0), (3, 0.9, 0), (3, 0.9, 0.3), (4, 1, 0.2)]
)
def test_one_problem_in_every_format_has_one_q_and_one_margin(
    tmp_path, seed, states, discount, ending
):
    moves, rewards = random_model(seed, states, ending=ending)
    offered, q = np.isfinite(rewards), np.zeros(rewards.shape)
    for _ in range(400):
        q = rewards + discount * moves @ q.max(axis=1)
    policy = 0.9 * np.eye(3)[q.argmax(axis=1)] + 0.1 * offered / offered.sum(1, keepdims=True)
    chain = np.einsum("xys,sa->xysa", moves * offered[..., None], policy).reshape(q.size, -1)
    system = np.eye(q.size) - discount * chain
    expected = np.linalg.solve(system, np.where(offered, rewards, 0).ravel())
    xi = (offered / offered.sum(axis=1, keepdims=True)).ravel() / states
    phi = np.random.default_rng(seed).normal(size=(q.size, 2))
    margin = np.linalg.eigvals(phi.T @ (xi[:, None] * system) @ phi).real.min()

    keys = {"discount": discount, "data": {"horizon": 1}}
    problems = list(in_every_format(tmp_path, moves, rewards, ending, keys))
    assert len(problems) == 23
    for problem in problems:
        assert problem.available.tolist() == offered.tolist()
        assert problem.P.toarray() == pytest.approx(chain)
        assert problem.values == pytest.approx(expected, rel=1e-9)
        assert stablerep.check(phi, problem=problem).margin == pytest.approx(margin, rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_one_log_in_every_format_is_the_model_of_its_counts(tmp_path, seed):
    rng, rows = np.random.default_rng(seed), []
    for episode in range(40):
        path, ends = rng.integers(3, size=rng.integers(2, 9)), rng.random() < 0.5
        for step, (state, following) in enumerate(itertools.pairwise(path)):
            last = step == len(path) - 2
            row = episode, step, state, rng.integers(2), rng.normal(), following, last and ends
            rows.append((*row, last and not ends))
    names = "episode step state action reward next_state terminated truncated"
    log = pd.DataFrame(rows, columns=names.split())
    whole, steps = log[~log.truncated], log.drop(columns=["next_state", "truncated"])
    counts, paid = np.zeros((3, 2, 4)), whole.groupby(["state", "action"]).reward.mean()
    np.add.at(counts, (whole.state, whole.action, whole.next_state.mask(whole.terminated, 3)), 1)
    visits = counts.sum(axis=2)
    moves, stops = counts[..., :3] / visits[..., None], counts[..., 3] / visits
    model = Problem.from_arrays(moves, paid.to_numpy(), xi=visits, termination=stops)

    for frame in (whole, steps.drop(columns="step"), steps.sample(frac=1, random_state=seed)):
        for problem in in_every_table(tmp_path, frame, {}):
            assert problem.xi == pytest.approx(model.xi)
            assert problem.values == pytest.approx(model.values)
