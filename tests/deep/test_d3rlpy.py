"""`HealthEvaluator` against d3rlpy itself."""

import math

import d3rlpy
import numpy as np
import pytest
import torch
from d3rlpy import algos, ope
from d3rlpy import preprocessing as scalers
from d3rlpy.models import QRQFunctionFactory

from stablerep import InputError
from stablerep.integrations.d3rlpy import HealthEvaluator
from tests.deep.tasks import SMALL, dataset

pytestmark = pytest.mark.filterwarnings("error:stablerep could not judge")

ROWS = 128
CASES = ["dqn", "double-dqn", "discrete-fqe", "td3+bc", "fqe"]


def make(case, **options):
    d3rlpy.seed(0)
    data = dataset(discrete := case not in ("td3+bc", "fqe"))
    shared = {
        "gamma": 0.9,
        "batch_size": 16,
        "n_critics": 2,
        "observation_scaler": scalers.StandardObservationScaler(),
        "reward_scaler": scalers.MultiplyRewardScaler(0.1),
    } | ({} if discrete else {"action_scaler": scalers.MinMaxActionScaler()})
    if discrete:
        config = algos.DoubleDQNConfig if case == "double-dqn" else algos.DQNConfig
        algo = config(encoder_factory=SMALL, learning_rate=0.01, **shared | options).create()
    else:
        encoders = {"actor_encoder_factory": SMALL, "critic_encoder_factory": SMALL}
        algo = algos.TD3PlusBCConfig(**encoders, **shared | options).create()
    if "fqe" in case:
        fit(algo, data)
        kind = ope.DiscreteFQE if discrete else ope.FQE
        algo = kind(algo, ope.FQEConfig(encoder_factory=SMALL, **shared))
    return algo, data


def fit(algo, data, evaluator=None):
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    return algo.fit(data, 15, 5, evaluators=evaluator and {"stablerep": evaluator}, **quiet)


def parameters(algo):
    return {name: net.state_dict() for name, net in algo.impl.modules.get_torch_modules().items()}


@pytest.mark.parametrize("case", CASES)
def test_watching_changes_no_parameter(case):
    alone, data = make(case)
    fit(alone, data)
    algo, data = make(case)
    epochs = fit(algo, data, evaluator := HealthEvaluator(rows=ROWS))
    torch.testing.assert_close(parameters(algo), parameters(alone), rtol=0, atol=0)
    logged = [(5 * epoch, metrics["stablerep"]) for epoch, metrics in epochs]
    assert logged == [(step, found.risk) for step, found in evaluator.history]


@pytest.mark.parametrize("case", CASES)
def test_features_times_weights_are_the_librarys_q(case):
    algo, data = make(case)
    fit(algo, data)
    # The evaluator puts the generators back, so the next draw is the one that it saw.
    sample, batch = (
        HealthEvaluator(rows=ROWS).sample(algo, data),
        data.sample_transition_batch(ROWS),
    )
    q = np.mean([twin.phi @ twin.weights for twin in sample.twins], axis=0)
    assert len(sample.twins) == 2
    np.testing.assert_allclose(q, algo.predict_value(batch.observations, batch.actions), atol=1e-5)
    np.testing.assert_allclose(sample.reward, 0.1 * batch.rewards.ravel(), rtol=1e-6)
    assert sample.largest_reward == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_the_next_features_are_those_of_the_librarys_backup(case, monkeypatch):
    with torch.enable_grad():
        algo, data = make(case)
        fit(algo, data)
    sample, backed_up = HealthEvaluator(rows=ROWS).sample(algo, data), []

    class Seen(Exception):
        pass

    def spy(observations, actions, **_):
        backed_up.append(algo.impl.predict_value(observations, actions))
        raise Seen

    for owner in (algo, getattr(algo, "algo", algo)):
        owner.impl.modules.set_eval()
        monkeypatch.setattr(type(owner.impl.modules), "set_train", lambda _: None)
    monkeypatch.setattr(algo.impl._targ_q_func_forwarder, "compute_target", spy)
    with pytest.raises(Seen):
        algo.update(data.sample_transition_batch(ROWS))
    next_q = np.mean([twin.next_phi @ twin.weights for twin in sample.twins], axis=0)
    np.testing.assert_allclose(next_q, backed_up[0], atol=1e-5)


def test_returns_of_several_steps_keep_the_bound_on_values():
    (algo, _), data = make("dqn", n_critics=1), dataset(True, steps=3, reward=1.0)
    fit(algo, data, evaluator := HealthEvaluator(rows=ROWS))
    sample = evaluator.sample(algo, data)
    assert set(sample.continuation.round(6)) == {1, 0.9, 0.81}
    np.testing.assert_allclose(sample.reward, 1 - 0.9 * sample.continuation, rtol=1e-5)
    largest = np.abs(sample.twins[0].phi @ sample.twins[0].weights).max()
    assert evaluator.history[-1][1].value_ratio == pytest.approx(largest / 1, rel=1e-4)


def test_only_a_true_ending_stops_the_bootstrap():
    algo, data = make("dqn")
    fit(algo, data)
    sample, batch = (
        HealthEvaluator(rows=ROWS).sample(algo, data),
        data.sample_transition_batch(ROWS),
    )
    ends = [episode.observations[-1, 0] for episode in data.episodes[::2]]
    assert sample.terminated.any()
    np.testing.assert_array_equal(sample.terminated, np.isin(batch.observations[:, 0], ends))


@pytest.mark.parametrize("twin", [0, 1])
def test_the_worse_twin_is_reported(twin):
    algo, data = make("td3+bc")
    fit(algo, data)
    torch.nn.init.constant_(algo.impl.modules.q_funcs[twin]._fc.bias, 1e4)
    assert (evaluator := HealthEvaluator())(algo, data) > 1_000
    assert evaluator.history[-1][1].status == "diverged"


def test_a_failure_to_judge_is_a_warning():
    algo, data = make("dqn")
    algo.build_with_dataset(data)
    for critic in algo.impl.modules.q_funcs:
        critic._fc = torch.nn.Sequential(critic._fc, torch.nn.Tanh())
    with pytest.warns(UserWarning, match="could not judge"):
        epochs = fit(algo, data, HealthEvaluator())
    assert [math.isnan(metrics["stablerep"]) for _, metrics in epochs] == [True] * 3


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (algos.DiscreteCQLConfig(), "not DiscreteCQL"),
        (algos.DQNConfig(q_func_factory=QRQFunctionFactory()), "not QRQFunctionFactory"),
        (algos.DQNConfig(gamma=1.0), "value_bound"),
    ],
)
def test_what_cannot_be_watched_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        HealthEvaluator(config.create())
    with pytest.raises(InputError, match=message):
        HealthEvaluator()(config.create(), dataset(True))
