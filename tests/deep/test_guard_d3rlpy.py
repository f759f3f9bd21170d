"""`GuardCallback` against d3rlpy itself."""

import dataclasses
import math
import re
from ast import literal_eval
from copy import deepcopy

import d3rlpy
import gymnasium
import numpy as np
import pytest
import torch
from d3rlpy import algos, ope
from d3rlpy import preprocessing as scalers
from d3rlpy.dataset import MDPDataset, MixedReplayBuffer, create_fifo_replay_buffer
from d3rlpy.models import IQNQFunctionFactory, QRQFunctionFactory, VectorEncoderFactory

from stablerep import Diverging, InputError
from stablerep.integrations.d3rlpy import D3rlpyLearner, GuardCallback
from tests.deep.tasks import SMALL, Chain, dataset

pytestmark = pytest.mark.filterwarnings("error:stablerep could not judge")

QUIET = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
PLAIN = VectorEncoderFactory([32, 32])
DISCRETE = "DQN DoubleDQN NFQ DiscreteBCQ DiscreteCQL DiscreteSAC DiscreteFQE"
CONTINUOUS = """DDPG TD3 SAC AWAC BCQ BEAR CQL CalQL CRR IQL PLAS PLASWithPerturbation PRDC ReBRAC
    TD3PlusBC FQE TACR"""
NAMES = [*DISCRETE.split(), *CONTINUOUS.split()]


def make(name, encoder=PLAIN, **options):
    d3rlpy.seed(0)
    config = ope.FQEConfig if "FQE" in name else getattr(algos, f"{name}Config")
    fields = [field.name for field in dataclasses.fields(config)]
    small = {"batch_size": 16, "n_critics": 2, "warmup_steps": 0, "n_action_samples": 2}
    small |= {field: encoder for field in fields if field.endswith("encoder_factory")}
    config = config(**{key: small[key] for key in fields if key in small} | options)
    if "FQE" not in name:
        return config.create()
    policy = make("DQN" if name == "DiscreteFQE" else "TD3")
    policy.build_with_dataset(dataset(name == "DiscreteFQE"))
    return getattr(ope, name)(policy, config)


def fit(algo, data, steps=6, **options):
    return algo.fit(data, steps, steps, **QUIET, **options)


def guarded(algo, data, steps=6, **options):
    fit(algo, data, steps, callback=(callback := GuardCallback(data, every=steps, **options)))
    return callback.guard.history[-1][1]


def state(algo):
    parts = algo.impl.modules.create_checkpointer("cpu").modules
    states = {name: part.state_dict() for name, part in parts.items()}
    return deepcopy({k: v["optim"]["state"] if "optim" in v else v for k, v in states.items()})


def spoil(algo, value=1e6):
    torch.nn.init.constant_(algo.impl.modules.q_funcs[-1]._fc.bias, value)


def chain(discrete, length=10, rewards=None):
    """Random actions on a chain whose only reward is a final 1."""
    rng, place = np.random.default_rng(0), np.arange(20 * length) % length
    actions = rng.integers(2, size=len(place)) if discrete else rng.uniform(-1, 1, (len(place), 1))
    ended = place == length - 1
    return MDPDataset(
        place[:, None] / length, actions, ended * 1.0 if rewards is None else rewards, ended
    )


def test_every_algorithm_with_a_q_function_is_tested():
    names = {name.removesuffix("Config") for name in dir(algos) if name.endswith("Config")}
    others = {"BC", "RandomPolicy", "DecisionTransformer", "Transformer", "TQLearning"}
    assert {name.removeprefix("Discrete") for name in names - set(NAMES)} <= others


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_guarding_changes_no_parameter(name):
    data, encoder = dataset(name in DISCRETE.split()), PLAIN if name == "TACR" else SMALL
    fit(alone := make(name, encoder), data)
    fit(
        algo := make(name, encoder),
        data,
        callback=(guard := GuardCallback(data, "restore", every=2)),
    )
    assert [(step, seen.status) for step, seen in guard.guard.history] == [
        (step, "in-range") for step in (2, 4, 6)
    ]
    torch.testing.assert_close(state(algo), state(alone), rtol=0, atol=0)


@pytest.mark.parametrize("name", NAMES)
def test_one_twin_that_blows_up_is_restored(name):
    data, states = dataset(name in DISCRETE.split()), {}
    guard = GuardCallback(data, "restore", every=2)

    def callback(algo, epoch, step):
        states[step] = state(algo)
        if step == 4:
            spoil(algo)
        guard(algo, epoch, step)

    with pytest.raises(Diverging, match=r"(?s)step 4.*step 2.*learning_rate="):
        fit(algo := make(name), data, callback=callback)
    torch.testing.assert_close(state(algo), states[2], rtol=0, atol=0)
    assert guard.guard.history[-1][1].q_max > 0.9e6


@pytest.mark.parametrize("name", ["DQN", "TD3"])
@pytest.mark.parametrize("factory", [{}, QRQFunctionFactory(), IQNQFunctionFactory(n_quantiles=32)])
def test_values_and_rewards_are_those_after_the_scalers(name, factory):
    options = {"q_func_factory": factory} if factory else {}
    options |= {} if name == "DQN" else {"action_scaler": scalers.MinMaxActionScaler()}
    options["observation_scaler"] = scalers.StandardObservationScaler()
    options["reward_scaler"] = scalers.MultiplyRewardScaler(-0.1)
    algo, data = make(name, n_critics=1, gamma=0.9, **options), dataset(name == "DQN", 3, 1.0)
    seen = guarded(algo, data)
    batch = data.sample_transition_batch(128)  # the guard's own draw, which it put back
    q = algo.predict_value(batch.observations, batch.actions)
    assert (seen.q_min, seen.q_max) == pytest.approx((q.min(), q.max()), abs=1e-5)
    assert (seen.low, seen.high) == pytest.approx((-1, 0), abs=1e-5)


FAST = {"critic_learning_rate": 0.01, "tau": 0.5}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("DiscreteCQL", {"learning_rate": 1e-3, "target_update_interval": 5, "alpha": 4.0}),
        ("DiscreteSAC", {"critic_learning_rate": 0.01, "target_update_interval": 5}),
        ("SAC", FAST),
        ("AWAC", FAST),
        ("CQL", FAST | {"soft_q_backup": True}),
        ("ReBRAC", FAST | {"critic_beta": 1.0}),
    ],
)
def test_values_that_a_bonus_or_a_penalty_explains_raise_no_alarm(name, options):
    data = chain(name in DISCRETE.split(), 50)
    if name == "DiscreteCQL":  # its penalty pulls a rare action and a common one apart
        for episode in data.episodes[1:]:
            episode.actions[:] = 0
    seen = guarded(make(name, **options), data, 200)
    assert max(seen.q_max - 1, -seen.q_min) > 1  # a whole width outside the rewards' [0, 1]
    assert seen.status == "in-range"


@pytest.mark.parametrize(
    ("name", "options", "said", "unsaid"),
    [
        ("DQN", {"target_update_interval": 1}, "=1 to target_update_interval=200", "ratio"),
        ("IQL", {"tau": 1.0}, "tau=1 to tau=0.005", "interval"),
        ("CRR", {}, "=100 to target_update_interval=200", "tau"),
        ("TD3", {}, "critic_encoder_factory", "Slow the"),
        ("DQN", {"encoder": VectorEncoderFactory(use_layer_norm=True)}, "6.25e-06", "LayerNorm"),
    ],
)
def test_advice_is_in_the_algorithms_own_settings(name, options, said, unsaid):
    algo, data = make(name, **options), dataset(name == "DQN")
    algo.build_with_dataset(data)
    spoil(algo)
    assert said in str(seen := guarded(algo, data))
    assert unsaid not in str(seen)


@pytest.mark.parametrize("name", NAMES)
def test_an_algorithm_that_follows_the_advice_is_not_given_it_again(name):
    def advice(**options):
        fit(make(name, **options), data, 1, callback=(callback := GuardCallback(data)))
        return " ".join(callback.guard.advice())

    data = dataset(name in DISCRETE.split())
    first = advice()
    options = {key: literal_eval(v) for key, v in re.findall(r"to (\w+)=([-\d.e]+\d)", first)}
    options[re.search(r"set (\w+) to", first)[1]] = VectorEncoderFactory([8], use_layer_norm=True)
    assert not re.search("Slow the|LayerNorm", advice(**options))


@pytest.mark.parametrize("name", ["TD3", "TD3PlusBC", "ReBRAC", "PRDC", "BCQ", "CRR"])
def test_the_lag_counts_the_updates_between_moves_of_the_target(name):
    soft = {"target_update_type": "soft"} if name == "CRR" else {}
    algo, data, sums = make(name, tau=0.02, update_actor_interval=8, **soft), dataset(False), set()

    def record(algo, epoch, step):
        sums.add(algo.impl.modules.targ_q_funcs[0]._fc.weight.double().sum().item())

    fit(algo, data, 16, callback=record)
    assert len(sums) == (16 if name in ("BCQ", "CRR") else 2)
    assert D3rlpyLearner(algo, data, None).settings().lag == 16 / len(sums) / 0.02


def test_the_advice_quotes_the_rate_that_a_loaded_optimiser_has(tmp_path):
    fit(saved := make("DQN", learning_rate=0.01), data := chain(True))
    saved.save_model(str(tmp_path / "model.pt"))
    (algo := make("DQN", learning_rate=0.001)).build_with_dataset(data)
    algo.load_model(str(tmp_path / "model.pt"))
    spoil(algo)
    assert "learning_rate=0.01 to learning_rate=0.001" in str(guarded(algo, data))


def online(algo, env, steps, mixed_with=None, **options):
    buffer = create_fifo_replay_buffer(50, env=env)
    buffer = MixedReplayBuffer(buffer, mixed_with, 0.5) if mixed_with else buffer
    callback = GuardCallback(buffer, every=10, rows=8)
    algo.fit_online(env, buffer, n_steps=steps, callback=callback, **QUIET, **options)
    return callback.guard.history


@pytest.mark.parametrize("mixed", [False, True])
def test_online_every_reward_counts_and_no_parameter_changes(mixed):
    def run(train):
        env = Chain(lambda count: {33: -3.0, 60: 500.0}.get(count, 0.0))
        algo = make("DQN")
        return train(algo, env), state(algo)

    def alone(algo, env):
        buffer = create_fifo_replay_buffer(50, env=env)
        buffer = MixedReplayBuffer(buffer, chain(True), 0.5) if mixed else buffer
        algo.fit_online(env, buffer, n_steps=80, update_start_step=5, **QUIET)

    history, after = run(
        lambda algo, env: online(algo, env, 80, chain(True) if mixed else None, update_start_step=5)
    )
    assert (history[-1][1].low, history[-1][1].high) == pytest.approx((-300, 500))
    torch.testing.assert_close(after, run(alone)[1], rtol=0, atol=0)


def test_online_advice_counts_the_updates_per_step():
    algo, env = make("DQN"), gymnasium.make("CartPole-v1")
    algo.build_with_env(env)
    spoil(algo)
    history = online(algo, env, 40, update_interval=2, n_updates=6)
    assert re.search(r"\b3\..*n_updates", str(history[-1][1]))


def test_fine_tuning_online_is_not_judged_by_the_new_buffer(tmp_path):
    fit(algo := make("DQN"), chain(True))
    spoil(algo, 80)
    algo.save(tmp_path / "algo.d3")
    history = online(d3rlpy.load_learnable(str(tmp_path / "algo.d3")), Chain(), 40)
    assert {seen.status for _, seen in history} == {"in-range"}


@pytest.mark.parametrize("bad", [math.nan, -math.inf])
def test_a_reward_that_is_not_finite_is_named(bad):
    data = chain(True, rewards=np.where(np.arange(200) == 5, bad, 0))
    with pytest.raises(Diverging, match=f"reward is {bad}"):
        guarded(make("DQN"), data, on_divergence="stop")


def test_such_a_reward_in_the_dataset_is_named_before_it_crashes_the_library():
    data = chain(False, rewards=np.where(np.arange(200) == 5, math.nan, 0))
    with pytest.raises(Diverging, match=r"(?s)at step 1\b.*reward is nan"):
        fit(make("SAC"), data, 200, callback=GuardCallback(data, "stop"))


def test_a_second_algorithm_starts_afresh_and_reaches_the_logger():
    guard = GuardCallback(data := chain(True), every=6)
    fit(make("DQN", reward_scaler=scalers.MultiplyRewardScaler(1e6)), data, callback=guard)
    (algo := make("DQN")).build_with_dataset(data)
    spoil(algo, 100)
    ((_, logged),) = fit(algo, data, callback=guard, evaluators={"excess": guard.excess})
    assert [seen.status for _, seen in guard.guard.history] == ["diverging"]
    assert logged["excess"] == pytest.approx(99, abs=1)


def test_what_cannot_be_guarded_is_refused():
    with pytest.raises(InputError, match="BC"):
        guarded(make("BC"), chain(False))
    with pytest.raises(InputError, match="ReplayBuffer"):
        GuardCallback("restore")
    unused = GuardCallback(create_fifo_replay_buffer(50, env=Chain()), every=1)
    with pytest.raises(InputError, match="fit_online"):
        make("DQN").fit_online(Chain(), n_steps=40, callback=unused, **QUIET)
