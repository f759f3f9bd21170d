"""A survey from Python: grids, families, merging, and the same rows by every route."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stablerep
from stablerep import InputError, Problem, Survey, check, features, load_problem

MINE = """\
import numpy as np
from stablerep import Problem


def ring(rng, states=6):
    turn = np.roll(np.eye(states), 1, axis=1)
    moves = np.stack([turn, turn.T], axis=1)
    return Problem.from_arrays(moves, rng.normal(size=states), gamma=0.9, start=np.eye(states)[0])


def learn(data, d, rng, scale=1.0, rows=50):
    batch, phi = data.sample(rows), scale * np.random.normal(size=(data.size, d))
    phi[batch.pair, 0] += batch.reward + rng.normal()
    yield 1, phi
"""
exec(MINE, NAMES := {"__name__": "__main__"})  # as in a notebook
ring, learn = NAMES["ring"], NAMES["learn"]
SMALL = {"d": [2, 3], "transitions": [None, 500], "instances": 3, "quiet": True, "jobs": 1}
PROBLEMS = {"chain": {"options": {"states": 5}}, "ring": {"source": ring}}


def grid(*scales):
    return [{"use": learn, "name": "L", "params": {"scale": [*scales], "rows": 20}}]


def run(**keys):
    return stablerep.survey(**{"problems": PROBLEMS, "methods": ["schur"], **SMALL, **keys})


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.runs, second.runs, check_exact=True)
    pd.testing.assert_frame_equal(first.summary, second.summary, check_exact=True)


@pytest.mark.slow
def test_the_function_the_command_two_jobs_and_dask_give_the_same_rows(cli):
    from distributed import LocalCluster

    found = run(learners=grid(0.1, 1), baseline="schur")
    assert not [*Path().iterdir()]
    assert_same(found, run(learners=grid(0.1, 1), jobs=2))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 3}
    with LocalCluster(n_workers=1, **options) as cluster:
        assert_same(found, run(learners=grid(0.1, 1), scheduler=cluster.scheduler_address))
    Path("mine.py").write_text(MINE)
    Path("s.yaml").write_text(
        "problems: {chain: {options: {states: 5}}, ring: {source: 'mine.py:ring'}}\n"
        "methods: schur\nd: [2, 3]\ntransitions: [null, 500]\ninstances: 3\n"
        "learners: [{use: 'mine.py:learn', name: L, params: {scale: [1e-1, 1], rows: 20}}]"
    )
    cli("survey", "s.yaml", "--baseline", "schur")
    for path in found.save("saved"):
        if path.suffix not in (".json", ".png"):  # these name the spec
            assert path.read_bytes() == Path("outputs", path.relative_to("saved")).read_bytes()
    assert_same(found, Survey.load("saved"))
    pd.testing.assert_frame_equal(
        found.compare("schur"), pd.read_csv("saved/survey.pairs.csv"), check_dtype=False
    )
    assert {*found.runs.method} == {"schur", "L (scale=0.1)", "L (scale=1)"}
    assert '{"rows": 20, "scale": 0.1}' in {*found.runs.params}


@pytest.mark.slow
def test_parts_that_are_merged_or_added_equal_the_whole(cli):
    whole, first = run(learners=grid(0.1, 1)), run(learners=grid(1))
    first.save("a")
    run(learners=grid(0.1)).save("b")  # with the baseline again
    assert_same(whole, Survey.load("a", "b"))
    assert_same(whole, first.add(learners=grid(0.1), jobs=1))
    assert_same(whole, Survey.load("a").add(learners=grid(0.1), problems=PROBLEMS, jobs=1))
    for name in PROBLEMS:
        run(learners=grid(0.1, 1), problems={name: PROBLEMS[name]}).save(name)
    Survey.load(*PROBLEMS).save("both")
    assert_same(whole, Survey.load("both"))
    with pytest.raises(InputError, match="<ring>"):
        Survey.load("a").add(methods=["svd"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"problems": {"ring": {"source": ring, "options": {"states": 7}}}},
            "ring.*options.states",
        ),
        ({"problems": {"ring": lambda rng: ring(np.random.default_rng(0))}}, "named ring"),
        ({"methods": [{"use": "svd", "name": "schur"}]}, "named schur"),
    ],
)
def test_other_things_of_the_same_name_are_not_merged(cli, keys, words):
    run().save("a")
    run(**keys).save("b")
    with pytest.raises(InputError, match=words):
        Survey.load("a", "b")


def noise(problem, d, k=0, seen=None):
    (seen or []).append(1)
    return k + len(seen or []) + np.random.default_rng(d).normal(size=(problem.size, d))


@pytest.mark.slow
def test_add_loses_no_row_and_can_be_repeated():
    def listed(*values):
        return [{"use": noise, "params": {"k": [*values], "seen": [[1]]}}]

    found = run(methods=listed(1, 2), problems=["chain"]).add(methods=listed(2, 3), jobs=1)
    found = found.add(d=4, instances=2, jobs=1).add(d=4, jobs=1)
    assert_same(found, run(methods=listed(1, 2, 3), problems=["chain"], d=[2, 3, 4]))


@pytest.mark.parametrize(
    ("before", "keys"),
    [
        ({"use": noise, "params": {"k": 1}}, {"methods": [{"use": noise, "params": {"k": 2}}]}),
        (partial(noise, k=1), {"methods": [partial(noise, k=2)]}),
        ({"use": "svd", "name": "noise"}, {"methods": [noise]}),
    ],
)
def test_add_refuses_another_entrant_of_the_same_name(before, keys):
    with pytest.raises(InputError, match="two entrants are named noise"):
        run(methods=[before], instances=1).add(d=4, **keys)


def test_an_entrant_whose_code_has_changed_keeps_only_its_new_runs(capsys):
    first = run(methods=[lambda problem, d: noise(problem, d), "schur"], instances=1)
    found = first.add(methods=[lambda problem, d: noise(problem, d, 1)], d=2, jobs=1)
    assert found.runs.groupby("method").d.max().to_dict() == {"lambda": 2, "schur": 3}
    assert "lambda" in capsys.readouterr().err


def test_unequal_data_and_sizes_get_headings_of_their_own():
    found = run(transitions=500, instances=1).add(methods="svd", d=2, transitions=None)
    names = [tick.get_text() for tick in found.plot().axes[0].get_yticklabels()]
    assert names == ["methods, 500 transitions", "Schur", "methods, true model, d = 2", "SVD"]
    assert len(found.plot(transitions=500).axes[0].get_yticklabels()) == 2


def test_wins_can_be_counted_on_new_rewards():
    found = run(methods=["values", "two-sided"], problems=["garnet"], d=8, transitions=None)
    assert found.compare("two-sided").wins.item() == 1
    assert found.compare("two-sided", "transfer_error").wins.item() == 0


def test_a_recipe_takes_its_keys_and_its_steps():
    params = {"step_size": np.array([0.5, 1.0]), "steps": 20}
    found = run(methods=[], learners={"use": "orthogonal-schur", "params": params}, instances=1)
    errors = found.runs.pivot_table("margin", ["problem", "d"], "method")
    assert [*errors] == [f"orthogonal-schur (step_size={size})" for size in (0.5, 1)]
    assert errors.diff(axis=1).iloc[:, 1].abs().min() > 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"learners": [{"use": learn, "params": {"scal": 1}}]}, "learn: unknown parameter 'scal'"),
        ({"methods": [lambda problem, d, width: 0]}, "lambda: params.width"),
        ({"methods": [lambda *_: 0, lambda *_: 1]}, "two entrants are named lambda"),
        ({"methods": [np.ones(3)]}, "methods"),
        (
            {"learners": [{"use": learn, "params": {"scale": range(99), "rows": range(99)}}]},
            "learn.*1,000",
        ),
        ({"learners": grid(*range(999)), "instances": 1_000}, "runs of the survey"),
        ({"baseline": "svd"}, "baseline.*'svd'"),
        ({"problems": {"p": lambda rng: np.eye(2)}}, "family lambda.*ndarray"),
        ({"problems": {"p": {"source": ring, "options": {"size": 1}}}}, "family ring.*'size'"),
        ({"problems": {"p": {"source": ring, "slip": 0.1}}}, "slip"),
        ({"problems": {"p": {"source": ring, "target": {"epsilon": 0.5}}}}, "epsilon.*ring"),
        ({"learner": [learn]}, "'learners'"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_bad_input_names_the_entrant_and_the_key(keys, words):
    with pytest.raises(InputError, match=words):
        run(**keys)


@pytest.mark.parametrize("method", [learn, "deflated-krylov", "orthogonal-schur"])
def test_features_are_those_that_a_survey_of_the_problem_judges(method):
    problem, kind = load_problem("garnet"), "methods" if method == "deflated-krylov" else "learners"
    keys = {"methods": [], kind: [method], "learning": {"steps": 50}}
    found = run(problems={"p": problem}, d=3, transitions=500, seeds=2, **keys).runs
    for row in found.itertuples():
        phi = features(problem, method, 3, transitions=500, seed=row.seed, steps=50)
        assert check(phi, problem=problem).margin == pytest.approx(row.margin)
    assert found.margin.nunique() == 2


def test_a_learner_trains_on_the_problem_itself_without_a_log(rooms):
    phi = features(rooms, learn, 3, params={"rows": 10})
    assert phi.T @ (rooms.xi[:, None] * phi) == pytest.approx(np.eye(3))


def test_the_global_generator_is_left_as_it_was():
    before = np.random.get_state()[1]  # noqa: NPY002
    run(learners=[learn], instances=1)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


@pytest.mark.parametrize("source", ["chain", ring])
def test_the_behaviour_follows_the_target_with_the_chance_target_mix(source):
    plain, mixed = (load_problem(source, data={"target_mix": mix}) for mix in (0, 0.75))
    assert mixed.policy == pytest.approx(plain.policy)
    assert mixed.behaviour == pytest.approx(0.25 * plain.behaviour + 0.75 * plain.policy)
    chain = np.einsum(
        "sa,sat->st", mixed.behaviour, mixed.transitions.toarray().reshape(*mixed.policy.shape, -1)
    )
    start = np.full(len(chain), 1 / len(chain)) if mixed.start is None else mixed.start
    visits = np.mean([start @ np.linalg.matrix_power(chain, k) for k in range(50)], axis=0)
    assert mixed.xi.reshape(len(chain), -1).sum(axis=1) == pytest.approx(visits)


def test_a_given_xi_cannot_follow_the_target():
    fixed = Problem.from_arrays(np.full((2, 3, 2), 0.5), np.eye(2, 3), xi=np.arange(6.0))
    with pytest.raises(InputError, match="target_mix"):
        run(problems={"p": {"source": fixed, "data": {"target_mix": 0.5}}})


def test_a_learner_sees_observations_the_policy_and_its_whole_log():
    seen = []

    def looks(data, d):
        seen.append(data)
        yield 1, np.repeat(data.observations + 1.0, len(data.policy.T), axis=0)

    found = run(
        problems={"chain": {}, "garnet": {}}, methods=[], learners=[looks], instances=1, d=2
    )
    assert found.runs.status.tolist() == ["ok", "undefined"]
    data, problem = seen[0], load_problem("chain")
    assert (data.observations.ravel() == np.arange(40)).all()
    assert (data.policy == problem.policy).all()
    assert [len(column) for column in data.log] == [500] * 4
    assert {*data.sample(20_000).pair} == {*data.log.pair}
    assert (problem.P[data.log.pair, data.log.next_pair] > 0).all()


@pytest.mark.slow
def test_the_figures_show_the_summary_at_true_places():
    found = run(methods=["schur", "svd", "pvf"], transitions=[None, 300, 7000], instances=6)
    cells = found.summary.query("problem == 'chain' and method == 'schur' and d == 3")
    panel = found.plot().axes[0]
    own, new = (line.get_xdata()[1] for line in panel.lines[:2])  # rows are sorted by name
    assert [own, new] == pytest.approx(
        cells[["median_error", "median_transfer_error"]].iloc[-1].tolist()
    )
    assert [text.get_text() for text in panel.texts] == ["undefined"]
    assert panel.lines[-1].get_xdata()[0] == pytest.approx(cells.transfer_limit.iloc[-1])
    (line, _) = found.plot("survey-data", show=["schur"]).axes[0].lines
    assert line.get_xydata() == pytest.approx(cells[["transitions", "median_error"]][:2].to_numpy())
    with pytest.raises(InputError, match="show"):
        found.plot("survey-data", show=["shur"])
