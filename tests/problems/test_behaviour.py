"""A behaviour policy gives ξ, the ratios of state features, and the episodes of the data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, Problem, check, load_problem

# Action a leads to state a, and the target always takes 1.
ARRAYS = {"P": np.eye(2)[[[0, 1], [0, 1]]], "r": np.zeros((2, 2)), "pi": [1, 1], "gamma": 0.8}
MU = np.array([[0.9, 0.1], [0.9, 0.1]])
STATES = np.array([0.5 + 49 * 0.9, 0.5 + 49 * 0.1]) / 50


def model(**changes):
    return Problem.from_arrays(**ARRAYS | changes, layout="sas")


def write_policy(path, chances, states, actions):
    index = pd.MultiIndex.from_product([states, actions], names=["state", "action"])
    pd.DataFrame({"probability": np.ravel(chances)}, index).to_csv(path)
    return path


@pytest.mark.parametrize("name", ["behaviour", "behavior"])
def test_the_behaviour_decides_the_verdict(tmp_path, name):
    np.savez(tmp_path / "m.npz", **ARRAYS, **{name: MU})
    for problem in (model(**{name: MU}), load_problem(tmp_path / "m.npz", layout="sas")):
        found = check([1, 2], problem=problem)
        assert (found.verdict, found.margin) == ("unstable", pytest.approx(-0.4488))
        assert problem.xi == pytest.approx((STATES[:, None] * MU).ravel())
        assert (problem.behaviour, problem.horizon) == (pytest.approx(MU), 50)
    assert check([1, 2], problem=model()).verdict == "stable"


def test_state_features_need_the_behaviour_to_cover_the_target():
    assert check([1, 2], problem=model(behaviour=[0, 0])).verdict == "undecided"


def test_xi_over_states_is_shared_among_actions_by_the_behaviour():
    assert model(xi=[3, 1]).xi.tolist() == [3 / 8, 3 / 8, 1 / 8, 1 / 8]
    problem = model(xi=[[3], [1]], behaviour=MU)
    assert (problem.xi, problem.horizon) == (pytest.approx([0.675, 0.075, 0.225, 0.025]), None)
    assert model(xi=[1, 1], r=[[0, 0], [-np.inf, 0]]).xi.tolist() == [0.25, 0.25, 0, 0.5]


def test_with_one_action_a_vector_holds_chances():
    assert Problem.from_arrays(np.eye(2), [0, 0], pi=[1, 1]).policy.tolist() == [[1], [1]]


def test_xi_over_pairs_leaves_the_behaviour_unused(tmp_path):
    file = write_policy(tmp_path / "mu.csv", MU, [0, 1], [0, 1])
    for keys in ({"behaviour": MU}, {"data": {"policy": file}}):
        problem = model(xi=np.ones((2, 2)), **keys)
        assert problem.xi.tolist() == [0.25] * 4
        assert "is unused" in problem.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"behaviour": [0.9, 0.1]}, r"behaviour is 0.9 at state 0.*shape \(2, 2\)"),
        ({"pi": [1, 2]}, "pi.*state 1"),
        ({"pi": [1, -1]}, "pi sums to 0 at state 1"),
        ({"behaviour": MU / 2}, "behaviour sums to 0.5 at state 0"),
        ({"behaviour": MU, "r": [[-np.inf, 0], [0, 0]]}, "behaviour takes action 0 in state 0"),
        ({"behaviour": MU, "behavior": MU}, "Give one of them"),
    ],
)
def test_a_bad_policy_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        model(**changes)


@pytest.mark.parametrize("others", [{}, {"xi": [1, 1]}])
@pytest.mark.parametrize("name", ["behavior_policy", "pi_b"])
def test_an_array_that_may_be_the_behaviour_is_not_ignored(tmp_path, name, others):
    np.savez(file := tmp_path / "m.npz", **ARRAYS, **{name: MU}, **others)
    with pytest.raises(InputError, match=name):
        load_problem(file, layout="sas")
    for key in ("behaviour", "behavior"):
        assert load_problem(file, layout="sas", columns={key: name}).behaviour == pytest.approx(MU)


def test_columns_may_name_only_one_behaviour(tmp_path):
    np.savez(file := tmp_path / "m.npz", **ARRAYS, one=MU, two=MU)
    with pytest.raises(InputError, match="behavior"):
        load_problem(file, layout="sas", columns={"behaviour": "one", "behavior": "two"})


@pytest.mark.parametrize(
    ("source", "keys"), [("four-rooms", {"goal": "terminate"}), ("gym:FrozenLake-v1", {})]
)
def test_a_policy_file_gives_the_visits_of_its_episodes(tmp_path, source, keys):
    plain = load_problem(source, **keys)
    mu = np.random.default_rng(0).dirichlet(np.ones(4), len(plain.states))
    file = write_policy(tmp_path / "mu.csv", mu, plain.states, plain.actions)
    problem = load_problem(source, data={"policy": file, "horizon": 30}, **keys)
    mass, total = problem.start, 0
    for _ in range(problem.horizon):
        total = total + (pairs := (mass[:, None] * mu).ravel())
        mass = pairs @ plain.transitions
    assert problem.horizon == 30
    assert problem.xi == pytest.approx(total / total.sum())
    assert problem.policy.tolist() == plain.policy.tolist()


@pytest.mark.slow
def test_a_spec_finds_its_policy_file_and_the_report_leaves_the_run_out(cli, rooms):
    Path("specs").mkdir()
    write_policy("specs/mu.csv", rooms.policy, rooms.states, rooms.actions)
    Path("specs/s.yaml").write_text("problem: {data: {policy: mu.csv}}")
    cli("exact", "specs/s.yaml", "--method", "svd", "--d-max", 2)
    assert "problem.data.policy" in cli("report").err
