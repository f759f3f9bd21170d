"""`GuardCallback` against Stable-Baselines3 and sb3-contrib themselves."""

import math
import re
import warnings
from ast import literal_eval
from copy import deepcopy

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from sb3_contrib import QRDQN, TQC, CrossQ
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, EveryNTimesteps
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from stablerep import InputError
from stablerep.integrations.sb3 import GuardCallback, SB3Learner
from stablerep.integrations.torch import LayerNormReLU
from tests.deep.tasks import Chain

pytestmark = pytest.mark.filterwarnings("error:stablerep could not judge")

KINDS = [DQN, QRDQN, DDPG, TD3, SAC, TQC, CrossQ]


def make(kind=DQN, env=None, policy=None, **options):
    env = env or ("CartPole-v1" if kind in (DQN, QRDQN) else "Pendulum-v1")
    small = {"batch_size": 16, "buffer_size": 1_000, "seed": 0, "train_freq": 4}
    policy = {"net_arch": [16, 16]} | (policy or {})
    return kind("MlpPolicy", env, policy_kwargs=policy, **small | options)


def guarded(model, steps=200, **options):
    model.learn(steps, callback=(callback := GuardCallback(every=10, **options)))
    return callback.guard.history[-1][1]


def statuses(callback):
    return [found.status for _, found in callback.guard.history]


def last_linear(model, twin=-1):
    if hasattr(model, "critic"):
        net = model.critic.q_networks[twin]
    else:
        net = model.quantile_net if isinstance(model, QRDQN) else model.q_net
    return [layer for layer in net.modules() if isinstance(layer, torch.nn.Linear)][-1]


def state(model):
    tensors = {name: part.get("state", part) for name, part in model.get_parameters().items()}
    temperature = getattr(model, "log_ent_coef", None)
    moments = getattr(model.get_vec_normalize_env(), "obs_rms", None)
    return deepcopy([tensors, temperature, moments and moments.mean])


class Spoil(BaseCallback):
    """Record the state before each rollout, and blow the critic up at one step."""

    def __init__(self, step):
        super().__init__()
        self.step, self.states = step, {}

    def _on_rollout_start(self):
        self.states[self.model.num_timesteps] = state(self.model)

    def _on_step(self):
        if self.num_timesteps == self.step:
            torch.nn.init.constant_(last_linear(self.model).bias, 1e6)
        return True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [*((kind, {}) for kind in KINDS), (SAC, {"use_sde": True}), (TD3, {"n_steps": 3})],
)
def test_guarding_changes_no_parameter(kind, options):
    alone = state(make(kind, **options).learn(200))
    # No value is in this range, so the critic's first parameters are swapped in at each check.
    for settings in ({"on_divergence": "restore"}, {"value_range": (50, 51)}):
        callback = GuardCallback(every=10, **settings)
        model = make(kind, **options).learn(200, callback=callback)
        assert [step for step, _ in callback.guard.history] == [140, 180, 200]
        torch.testing.assert_close(state(model), alone, rtol=0, atol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_values_are_the_means_of_quantiles_and_the_extremes_of_twins(kind):
    model = make(kind, learning_rate=0.0)
    actor_critic = hasattr(model, "critic")
    for twin, mean in ((0, -7.0), (-1, 9.0)):
        layer = last_linear(model, twin)
        spread = torch.linspace(-50, 50, layer.out_features) if kind is TQC else 0
        if kind is QRDQN:
            spread = torch.linspace(-50, 50, layer.out_features // 2).repeat_interleave(2)
        layer.weight.data.zero_()
        layer.bias.data[:] = mean + spread
    seen = guarded(model)
    lowest = -7 if actor_critic and kind is not DDPG else 9
    assert (seen.q_min, seen.q_max) == pytest.approx((lowest, 9), abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_restore_stops_and_puts_back_the_last_state_in_range(kind, caplog):
    task = "CartPole-v1" if kind in (DQN, QRDQN) else "Pendulum-v1"
    model, spoil = make(kind, VecNormalize(make_vec_env(task, 1))), Spoil(150)
    model.learn(400, callback=[spoil, callback := GuardCallback("restore", every=10)])
    assert statuses(callback) == ["in-range", "diverging"]
    assert model.num_timesteps == 181
    assert "step 140" in caplog.text
    torch.testing.assert_close(state(model), spoil.states[140], rtol=0, atol=0)
    model.learn(100, callback=callback, reset_num_timesteps=False)
    assert statuses(callback)[2:] == ["in-range"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", [DQN, SAC])
def test_a_compiled_policy_is_restored(kind):
    model, spoil = make(kind), Spoil(150)
    model.policy = torch.compile(model.policy)
    model.learn(400, callback=[spoil, GuardCallback("restore", every=10)])
    torch.testing.assert_close(state(model), spoil.states[140], rtol=0, atol=0)


def test_tiny_rewards_do_not_send_a_restored_model_back_to_its_start():
    model, spoil = make(DQN, Chain(lambda _: 1e-9), learning_rate=0.01), Spoil(590)
    model.target_update_interval = 1_000
    for parameter in model.policy.parameters():
        parameter.data *= 0.1
    model.learn(700, callback=[spoil, callback := GuardCallback("restore", every=10)])
    assert statuses(callback)[-2:] == ["out-of-range", "diverging"]
    torch.testing.assert_close(state(model), spoil.states[580], rtol=0, atol=0)


def test_training_goes_on_after_a_bad_reward_has_passed_through_vec_normalize():
    env = make_vec_env(lambda: Chain(lambda count: math.nan if count == 153 else 1.0))
    model, callback = make(DQN, VecNormalize(env)), GuardCallback("restore", every=10)
    assert model.learn(200, callback=callback).num_timesteps == 153
    assert model.learn(200, callback=callback, reset_num_timesteps=False).num_timesteps > 350
    assert statuses(callback)[-1] == "in-range"


def test_a_policy_delay_slows_the_target():
    settings = SB3Learner(make(TD3, tau=0.02, policy_delay=8), None).settings()
    assert (settings.lag, settings.slower_target) == (400, None)


@pytest.mark.parametrize(("action", "steps"), [("warn", 400), ("stop", 181)])
def test_the_other_actions_leave_the_parameters(action, steps, caplog):
    model = make().learn(400, callback=[Spoil(150), GuardCallback(action, every=10)])
    assert model.num_timesteps == steps
    assert last_linear(model).bias.min() > 1e5
    assert caplog.text.count("diverging (excess") == 1


@pytest.mark.slow
def test_a_real_blow_up_is_caught_early_and_its_advice_prevents_it():
    hasty = {"learning_rate": 3e-3, "target_update_interval": 1, "seed": 0}
    model = DQN("MlpPolicy", "CartPole-v1", **hasty)
    model.learn(4_000, callback=(callback := GuardCallback("stop")))
    assert model.num_timesteps < 2_000
    advice = callback.guard.history[-1][1].notes[1]
    name, value = re.search(r"to (\w+)=(\d+)", advice).groups()
    model = DQN("MlpPolicy", "CartPole-v1", **hasty | {name: int(value)})
    model.learn(4_000, callback=callback)
    assert set(statuses(callback)) == {"in-range"}


@pytest.mark.parametrize(
    ("kind", "options", "said", "unsaid"),
    [
        (DQN, {"target_update_interval": 1}, "target_update_interval=800", "tau"),
        (DQN, {}, "already", "Slow the"),
        (TD3, {"tau": 0.5}, "tau=0.005", "interval"),
        (TD3, {"gradient_steps": 8}, "gradient_steps=-1", "Slow the"),
        (TD3, {"gradient_steps": -1}, "steps is 1.", "Lower it"),
        (SAC, {"tau": 1.0, "target_update_interval": 9}, "to tau=0.005", "already"),
        (SAC, {"tau": 0.01, "target_update_interval": 2, "gradient_steps": 4}, "already", "Slow"),
        (TD3, {"learning_rate": lambda left: 0.01 * left}, "to learning_rate=0.001", "Lower it"),
        (CrossQ, {}, "LayerNormReLU", "target"),
        (SAC, {"policy": {"activation_fn": LayerNormReLU}}, "steps is 0.25", "LayerNorm"),
    ],
)
def test_advice_is_in_the_models_own_settings(kind, options, said, unsaid):
    model = make(kind, **options)
    torch.nn.init.constant_(last_linear(model).bias, 1e6)
    assert said in str(seen := guarded(model, 120))
    assert unsaid not in str(seen)


@pytest.mark.slow
def test_a_period_that_changes_nothing_is_not_advised():
    # The target stands still through each burst, so these two periods give the same run.
    bursts, callback = {"train_freq": 200, "gradient_steps": 200}, GuardCallback()
    short, long = (
        state(make(target_update_interval=period, **bursts).learn(400, callback=callback))
        for period in (200, 10)
    )
    torch.testing.assert_close(short, long, rtol=0, atol=0)
    assert "already" in " ".join(callback.guard.advice())


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_follows_the_advice_is_not_given_it_again(kind):
    fast = {"target_update_interval": 1} if kind in (DQN, QRDQN) else {"tau": 1.0}
    options = {"gradient_steps": 8} | ({} if kind is CrossQ else fast)
    make(kind, **options).learn(104, callback=(callback := GuardCallback()))
    advised = re.findall(r"(?:to|set) (\w+)=([-\d.e]+\d)", " ".join(callback.guard.advice()))
    options |= {name: literal_eval(value) for name, value in advised}
    make(kind, policy={"activation_fn": LayerNormReLU}, **options).learn(104, callback=callback)
    assert not re.search("Slow the|LayerNorm|Lower it", " ".join(callback.guard.advice()))


@pytest.mark.parametrize("action", ["stop", "restore"])
def test_a_second_stop_comes_with_its_reason_too(action, caplog):
    model, callback = make(), GuardCallback(action, every=10)
    for _ in range(2):
        model.learn(400, callback=[Spoil(150), callback])
    assert caplog.text.count("stopped training") == caplog.text.count("LayerNormReLU") == 2


def test_a_check_that_keeps_failing_warns_once():
    model = make(DQN, Chain(lambda count: float(count > 150)), gamma=1)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        guarded(model, 400)
    assert model.num_timesteps == 400
    assert sum("value_range" in str(warning.message) for warning in shown) == 1


@pytest.mark.parametrize(
    ("env", "options", "high"),
    [
        (lambda: Chain(), {}, 1),
        (lambda: Chain(), {"n_steps": 3}, 1),
        (lambda: make_vec_env(Chain, 3), {}, 1),
        (lambda: gymnasium.wrappers.TimeLimit(Chain(lambda _: 1.0), 1), {}, 100),
        # A rare reward counts, though no sample holds it and the buffer soon forgets it.
        (lambda: Chain(lambda count: 7.0 * (count == 3)), {"buffer_size": 20}, 700),
    ],
)
def test_the_range_follows_endings_and_every_reward(env, options, high):
    seen = guarded(make(DQN, env(), **options), rows=1)
    assert (seen.low, seen.high) == pytest.approx((0, high), rel=1e-4)


def test_the_range_is_of_normalised_rewards():
    env = VecNormalize(make_vec_env(lambda: Chain(lambda count: 1e4 * (count % 10 == 0)), 2))
    assert guarded(make(DQN, env)).high == pytest.approx(env.normalize_reward(np.array(1e4)), 0.1)


@pytest.mark.parametrize("kind", [SAC, TQC, CrossQ])
@pytest.mark.parametrize("temperature", [10.0, "auto_10"])
def test_values_that_entropy_explains_are_in_range(kind, temperature):
    env, fast = Chain(lambda _: 0.0, discrete=False), {"learning_rate": 0.02, "train_freq": 1}
    model = make(kind, env, gamma=0.5, ent_coef=temperature, **fast)
    model.learn(220, callback=(callback := GuardCallback(every=20)))
    assert max(seen.q_max for _, seen in callback.guard.history) > 2
    assert "diverging" not in statuses(callback)
    assert callback.guard.range.high == pytest.approx(10 * math.log(2) / 0.5, rel=0.2)


def test_hindsight_replay_with_dict_observations():
    options = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 1_000, "seed": 0}
    seen = guarded(DQN("MultiInputPolicy", BitFlippingEnv(4), **options))
    assert (seen.low, seen.high) == pytest.approx((-100, 0))


def test_an_untrained_critic_on_large_inputs_raises_no_alarm():
    seen = guarded(make(DQN, Chain(scale=100)))
    assert max(-seen.q_min, seen.q_max) > 10
    assert seen.status != "diverging"


@pytest.mark.parametrize("bad", [math.nan, -math.inf])
def test_a_reward_that_is_not_finite_is_named(bad, caplog):
    model = make(DQN, Chain(lambda count: bad if count == 150 else 1.0))
    model.learn(200, callback=(callback := GuardCallback(every=10)))
    assert statuses(callback)[-1] == "diverging"
    assert f"reward is {bad}" in caplog.text
    assert "LayerNorm" not in caplog.text


@pytest.mark.parametrize(("bad_at", "stop_at"), [(150, 150), (1, 2)])
def test_such_a_reward_stops_training_before_it_is_learned(bad_at, stop_at):
    model = make(SAC, Chain(lambda count: math.nan if count == bad_at else 1.0, discrete=False))
    guarded(model, on_divergence="stop")
    assert model.num_timesteps == stop_at
    assert all(parameter.isfinite().all() for parameter in model.policy.parameters())


@pytest.mark.parametrize(("bad_at", "steps"), [(150, 200), (1, 1)])
def test_training_goes_on_unless_such_a_reward_is_still_in_the_buffer(bad_at, steps):
    model = make(DQN, Chain(lambda count: math.nan if count == bad_at else 1.0))
    model.learn(200, callback=(callback := GuardCallback("stop", every=10)))
    assert model.learn(200, callback=callback).num_timesteps == steps


def test_a_resumed_model_is_not_judged_by_its_empty_buffer(tmp_path):
    model = make(DQN, Chain(lambda count: 100.0 * (count % 10 == 0)), learning_rate=0.1)
    model.target_update_interval = 20
    assert guarded(model, 1_000).q_max > 50
    model.save(tmp_path / "model")
    model = DQN.load(tmp_path / "model", Chain(lambda _: 0.0), learning_rate=1e-4)
    model.learn(400, callback=[callback := GuardCallback(every=20), Spoil(370)])
    history = callback.guard.history
    assert all((found.status == "diverging") == (step >= 370) for step, found in history)
    assert history[0][0] < 370 < history[-1][0]


def test_a_second_model_starts_afresh(caplog):
    make(DQN, Chain(lambda _: 1e6)).learn(400, callback=(callback := GuardCallback(every=50)))
    make(DQN, Chain()).learn(200, callback=[Spoil(101), callback])
    assert set(statuses(callback)) == {"diverging"}
    assert len(caplog.records) == 1


def test_a_parent_callback_does_not_silence_it():
    model = make().learn(
        400, callback=[Spoil(150), EveryNTimesteps(60, GuardCallback("stop", every=1))]
    )
    assert model.num_timesteps == 180


def test_results_reach_the_logger(tmp_path):
    (model := make()).set_logger(configure(str(tmp_path), ["csv"]))
    seen, last = guarded(model), pd.read_csv(tmp_path / "progress.csv").iloc[-1]
    assert (last["guard/status"], last["guard/q_max"]) == (seen.status, pytest.approx(seen.q_max))


def test_a_discount_of_one_needs_a_range_unless_rewards_are_final():
    assert guarded(make(DQN, Chain(), gamma=1)).high == 1
    assert guarded(make(gamma=1), value_range=(0, 500)).high == 500
    with pytest.raises(InputError, match="value_range"):
        guarded(make(gamma=1))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: guarded(PPO("MlpPolicy", "CartPole-v1")), "PPO"),
        (lambda: GuardCallback("restor"), "'restore'"),
        (lambda: GuardCallback(every=0), "every"),
        (lambda: GuardCallback(value_range=5), "value_range"),
    ],
)
def test_what_cannot_be_guarded_is_refused(use, message):
    with pytest.raises(InputError, match=message):
        use()
