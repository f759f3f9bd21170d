"""The shared trunk and loop, through the public interfaces."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import stablerep
from stablerep import InputError, Problem, load_problem
from stablerep.exceptions import NoConvergenceError, NotDefinedError
from stablerep.integrations.torch import network
from stablerep.methods.learned.learners import FUNCTIONS, Data
from tests.support.pages import ROOT, blocks

NETWORKS = [name for name in FUNCTIONS if name.startswith("net-")]
BRIEF = {"steps": 25, "batch": 31, "width": 16, "period": 10}  # no size divides another


def features(problem, learner="net-horizons", transitions=None, seed=0, **params):
    keys = {"transitions": transitions, "seed": seed, "params": BRIEF | params}
    return stablerep.features(problem, learner, 3, **keys)


def survey(*learners, jobs=1, problems=("chain",)):
    keys = {"methods": "values", "d": 3, "transitions": 500, "instances": 2, "quiet": True}
    problems = {name: {} for name in problems}
    return stablerep.survey(problems=problems, learners=learners, jobs=jobs, **keys).runs


def awkward():
    """Images of bytes with a constant pixel, an unavailable action, and endings at γ = 1."""
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(6, 2, 2), dtype=np.uint8)
    images[:, 0, 0] = 7
    keys = {"available": np.arange(12).reshape(6, 2) != 3, "termination": np.full((6, 2), 0.2)}
    moves, rewards = 0.8 * rng.dirichlet(np.ones(6), (6, 2)), rng.normal(size=(6, 2))
    return Problem.from_arrays(moves, rewards, observations=images, gamma=1, **keys)


PROBLEMS = {"maze": load_problem("maze"), "chain": load_problem("chain"), "awkward": awkward()}


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("source", "transitions"), [("maze", None), ("chain", 300), ("awkward", None)]
)
def test_every_network_gives_d_features_of_every_pair(name, source, transitions):
    phi = features(problem := PROBLEMS[source], name, transitions)
    assert phi.shape == (problem.size, 3)
    assert np.isfinite(phi).all()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_where_no_step_pays(name):
    unpaid = replace(PROBLEMS["chain"], reward=np.zeros(80))
    assert np.isfinite(features(unpaid, name)).all()


def test_the_units_of_rewards_and_observations_change_nothing():
    chain = PROBLEMS["chain"]
    scaled = replace(chain, reward=1024 * chain.reward, observations=chain.observations / 64 + 5)
    assert features(scaled) == pytest.approx(features(chain), abs=1e-3)


def test_the_seed_alone_decides_the_features():
    before = torch.get_rng_state()
    first, again, other = (features(PROBLEMS["chain"], "net-pvn", seed=s) for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.slow
def test_the_rows_are_the_same_at_any_jobs():
    @network
    def own(batch):
        return (batch.phi - batch.reward[:, None] - torch.randn(3)).square().mean()

    learners = [{"use": use, "params": BRIEF} for use in (*NETWORKS, own)]
    alone, shared = (survey(*learners, "neighbours", jobs=jobs) for jobs in (1, 2))
    assert {*alone["status"]} == {"ok"}
    pd.testing.assert_frame_equal(alone, shared, check_exact=True)


def test_targets_are_the_mean_under_pi_of_a_network_that_is_frozen_for_a_period():
    problem = load_problem("maze", options={"size": 3}, goal="terminate")
    batches, drawn, data = [], [], Data(problem, 0)
    sample = data.sample
    data.sample = lambda count: drawn.append(sample(count)) or drawn[-1]

    def trained(rate):
        torch.manual_seed(0)
        learner = network(lambda batch: batches.append(batch) or batch.phi.square().mean())
        return next(learner(data, 2, steps=6, period=3, rate=rate))[1].numpy()

    start = trained(0.0).reshape(-1, 4, 2)
    trained(0.01)
    means = (problem.policy[:, :, None] * start).sum(axis=1)
    for rows, period, frozen in ((drawn[-2], batches[6:9], True), (drawn[-1], batches[9:], False)):
        expected = rows.continuation[:, None] * means[rows.next_pair // 4]
        found = torch.cat([batch.next_phi for batch in period])
        assert not rows.continuation.all()
        assert np.allclose(found, expected, atol=1e-5) == frozen


@pytest.mark.parametrize("name", NETWORKS)
def test_training_that_diverges_has_failed(name):
    with pytest.raises(NoConvergenceError, match="diverged"):
        features(PROBLEMS["chain"], name, rate=1e30)


def test_a_survey_tells_failed_from_undefined():
    runs = survey(
        {"use": "net-fqe", "params": BRIEF | {"rate": 1e30}}, problems=("chain", "garnet")
    )
    statuses = runs.query("kind == 'learner'").groupby("problem")["status"].agg(set)
    assert statuses.to_dict() == {"chain": {"failed"}, "garnet": {"undefined"}}
    with pytest.raises(NotDefinedError, match="observations"):
        features(load_problem("garnet"))


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"rat": 1}, "'rate'"),
        ({"penalty": 1}, "penalty"),  # another loss's
        ({"loss": 1}, "loss"),
        ({"batch": 1}, "batch"),
        ({"steps": 2.5}, "steps"),
        ({"rate": -1}, "rate"),
    ],
)
def test_a_bad_parameter_is_named(params, named):
    with pytest.raises(InputError, match=named):
        features(PROBLEMS["chain"], **params)


def test_a_users_loss_gets_its_own_parameters_and_the_same_trunk_and_loop():
    @network
    def powers(batch, shift):
        targets = torch.column_stack([batch.reward, batch.next_phi[:, :-1]]) + shift
        return (batch.phi - targets).square().sum() / len(targets)

    chain = PROBLEMS["chain"]
    assert np.array_equal(features(chain, powers, shift=0), features(chain, "net-krylov"))
    assert not np.allclose(features(chain, powers, shift=1), features(chain, "net-krylov"))
    with pytest.raises(InputError, match="shift"):
        features(chain, powers)


def test_a_fault_in_a_users_loss_cites_its_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from stablerep.integrations.torch import network\n"
        "@network\ndef loss(batch):\n    return batch.psi\n"
    )
    with pytest.raises(InputError, match=r"mine\.py, line 4"):
        features(PROBLEMS["chain"], f"{tmp_path / 'mine.py'}:loss")


@pytest.mark.slow
def test_the_examples_of_the_guide_run():
    names = {"__name__": "guide"}
    for code in blocks("docs/guide/networks.md", "python"):
        exec(code, names)
    runs = names["result"].runs
    assert {*runs["status"]} == {"ok"}
    assert runs["method"].str.startswith("latent").any()


@pytest.mark.slow
def test_the_part_of_the_shipped_spec_runs_and_agrees_with_the_committed_results(cli):
    cli("survey", "networks-part", "--out", "out")
    new, old = (
        stablerep.Survey.load(folder)
        .runs.query("problem == 'mountain-car' and instance == 0 and transitions == 2e4")
        .set_index("method")
        for folder in ("out/studies/networks-part", ROOT / "outputs/studies/networks")
    )
    assert {*new.index} == {*old.index} == {*NETWORKS, "neighbours", "values"}
    assert {*new["status"]} == {"ok"}
    # Training is chaotic, so another CPU gives other networks. The controls train nothing.
    controls = ["values", "neighbours"], "normalised_error"
    assert new.loc[controls].tolist() == pytest.approx(old.loc[controls].tolist(), rel=0.05)
    errors = new["normalised_projection_error"]
    assert errors["net-horizons"] < errors["values"] / 2


def test_steps_and_a_head_of_the_users_own_reach_the_loop():
    weights = []

    @network
    def loss(batch):
        head = batch.memory.setdefault("head", torch.nn.Linear(3, 1))
        weights.append(head.weight.detach().clone())
        return (head(batch.phi)[:, 0] - batch.reward).square().mean()

    stablerep.features(load_problem("chain"), loss, 3, steps=5)
    assert len(weights) == 5
    assert not torch.equal(weights[0], weights[-1])


@pytest.mark.parametrize(
    ("learner", "params", "cause"),
    [(network(lambda batch: 1.0), {}, "one number"), ("net-fqe", {"rate": "1e-3"}, "rate is")],
)
def test_a_mistake_in_a_loss_is_named(learner, params, cause):
    with pytest.raises(InputError, match=cause):
        features(load_problem("chain"), learner, **params)


def test_a_loss_that_is_no_learner_yet_is_told_of_the_decorator():
    with pytest.raises(InputError, match="@network"):
        survey(lambda batch: batch.phi.sum())
