"""`HealthCallback` against Stable-Baselines3 itself."""

import math

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from stablerep import InputError
from stablerep.integrations.sb3 import HealthCallback

pytestmark = pytest.mark.filterwarnings("error:stablerep could not judge")

ROWS = 128
CASES = {
    "dqn": (DQN, {}),
    "dqn-3-steps": (DQN, {"n_steps": 3}),
    "sac": (SAC, {}),
    "sac-sde": (SAC, {"use_sde": True}),
    "td3": (TD3, {}),
    "td3-3-steps": (TD3, {"n_steps": 3}),
    "ddpg": (DDPG, {}),
}


def make(kind, env=None, **options):
    env = env or ("CartPole-v1" if kind is DQN else "Pendulum-v1")
    small = {"policy_kwargs": {"net_arch": [16, 16]}, "batch_size": 16, "buffer_size": 1_000}
    return kind("MlpPolicy", env, **small | {"seed": 0, "train_freq": 4} | options)


def watched(model, steps=200, **options):
    callback = HealthCallback(50, rows=ROWS, **options)
    model.learn(steps, callback=callback)
    return callback


def same_draw(model, callback):
    """The callback puts the generators back, so the next draws are the ones that it saw."""
    sample = callback.sample()
    return sample, model.replay_buffer.sample(ROWS, env=model.get_vec_normalize_env())


@pytest.mark.parametrize("case", CASES)
def test_watching_changes_no_parameter(case):
    kind, options = CASES[case]
    alone = make(kind, **options).learn(200).policy.state_dict()
    callback = watched(model := make(kind, **options))
    assert [step for step, _ in callback.history] == [150, 200]
    torch.testing.assert_close(model.policy.state_dict(), alone, rtol=0, atol=0)


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_features_times_weights_are_the_librarys_q(case):
    kind, options = CASES[case]
    task = "CartPole-v1" if kind is DQN else "Pendulum-v1"
    with torch.enable_grad():
        model = make(kind, VecNormalize(make_vec_env(task, 2)), **options)
        sample, batch = same_draw(model, watched(model))
    after = batch.next_observations
    if kind is DQN:
        here = [model.q_net(batch.observations).gather(1, batch.actions)]
        ahead = [model.q_net(after).gather(1, model.q_net_target(after).argmax(1, keepdim=True))]
    else:
        if kind is SAC:
            following = model.actor.action_log_prob(after)[0]
        else:
            noise = batch.actions.clone().normal_(0, model.target_policy_noise)
            noise = noise.clamp(-model.target_noise_clip, model.target_noise_clip)
            following = (model.actor_target(after) + noise).clamp(-1, 1)
        here, ahead = (
            model.critic(batch.observations, batch.actions),
            model.critic(after, following),
        )
    for twin, q, next_q in zip(sample.twins, here, ahead, strict=True):
        np.testing.assert_allclose(twin.phi @ twin.weights, q.ravel(), atol=1e-5)
        np.testing.assert_allclose(twin.next_phi @ twin.weights, next_q.ravel(), atol=1e-5)
    np.testing.assert_array_equal(sample.reward, batch.rewards.ravel())


def test_a_time_limit_bootstraps_and_shortens_the_return():
    # No pole falls within five steps, and each step pays 1.
    model = make(DQN, gymnasium.make("CartPole-v1", max_episode_steps=5), n_steps=3, gamma=0.9)
    callback = watched(model, 220)  # so that the last look follows the last update
    sample = callback.sample()
    assert not sample.terminated.any()
    assert set(sample.continuation.round(6)) == {1, 0.9, 0.81}
    np.testing.assert_allclose(sample.reward, 10 * (1 - 0.9 * sample.continuation), rtol=1e-5)
    largest = np.abs(sample.twins[0].phi @ sample.twins[0].weights).max()
    assert callback.history[-1][1].value_ratio == pytest.approx(largest / 10, rel=1e-4)


def test_a_fall_ends_the_episode():
    sample, batch = same_draw(model := make(DQN), watched(model))
    position, _, angle, _ = batch.next_observations.abs().numpy().T
    assert sample.terminated.any()
    np.testing.assert_array_equal(sample.terminated, (position > 2.4) | (angle > math.radians(12)))


@pytest.mark.parametrize("twin", [0, 1])
@pytest.mark.parametrize("bias", [1e6, math.nan])
def test_the_worse_twin_is_reported(twin, bias, caplog):
    model = make(TD3, gradient_steps=0)
    torch.nn.init.constant_(model.critic.q_networks[twin][-1].bias, bias)
    assert [found.status for _, found in watched(model).history] == ["diverged"] * 2
    assert caplog.text.count("diverged (risk") == 1


def test_values_that_entropy_explains_have_not_diverged():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda r: 1e-6 * r)
    model = make(SAC, env, gamma=0.5, ent_coef=10.0, learning_rate=0.01, train_freq=1)
    callback = watched(model, 250)
    sample = callback.sample()
    largest = np.abs(sample.twins[0].phi @ sample.twins[0].weights).max()
    assert largest > 1_000 * sample.largest_reward / 0.5
    assert 0.1 < callback.history[-1][1].value_ratio < 1.5


def test_results_reach_the_logger_with_several_environments(tmp_path):
    model = make(DQN, make_vec_env("CartPole-v1", 3))
    model.set_logger(configure(str(tmp_path), ["csv"]))
    callback = watched(model, 240)
    model.logger.dump()
    assert [step for step, _ in callback.history] == [102, 150, 201, 240]
    last = pd.read_csv(tmp_path / "progress.csv").iloc[-1]
    assert last["health/status"] == callback.history[-1][1].status
    assert last["health/risk"] == pytest.approx(callback.history[-1][1].risk)


def test_dict_observations_are_read():
    env = gymnasium.make("CartPole-v1")
    space = gymnasium.spaces.Dict(cart=env.observation_space)
    env = gymnasium.wrappers.TransformObservation(env, lambda seen: {"cart": seen}, space)
    model = DQN("MultiInputPolicy", env, buffer_size=1_000, seed=0)
    assert watched(model).history[-1][1].dimension == 2 * 65


def test_a_failure_to_judge_is_a_warning():
    model = make(DQN)
    model.q_net.q_net.append(torch.nn.Tanh())
    with pytest.warns(UserWarning, match="could not judge .*last Linear"):
        assert watched(model).history == []
    assert model.num_timesteps == 200


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: PPO("MlpPolicy", "CartPole-v1"), "not PPO"),
        (lambda: make(DQN, gamma=1), "value_bound"),
    ],
)
def test_what_cannot_be_watched_is_refused_before_the_first_step(build, message):
    with pytest.raises(InputError, match=message):
        watched(model := build())
    assert model.num_timesteps == 0


def test_a_given_bound_allows_a_discount_of_one():
    assert watched(make(DQN, gamma=1), value_bound=500).history[-1][1].value_ratio < 0.01


@pytest.mark.parametrize(
    "options", [{"every": 0}, {"every": 2.5}, {"rows": -1}, {"value_bound": 0}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        HealthCallback(**options)


def statuses(steps, **options):
    callback = HealthCallback(every=1_000)
    DQN("MlpPolicy", "CartPole-v1", **options).learn(steps, callback=callback)
    return [found.status for _, found in callback.history]


def test_a_dqn_that_blows_up_ends_diverged():
    found = statuses(5_000, learning_rate=0.01, gamma=0.999, target_update_interval=1, seed=0)
    assert found[-1] == "diverged"


@pytest.mark.parametrize("seed", range(5))
def test_a_healthy_dqn_is_never_called_diverged(seed):
    found = statuses(10_000, learning_rate=1e-3, target_update_interval=250, seed=seed)
    assert len(found) == 10
    assert "diverged" not in found


def test_an_untrained_networks_outputs_are_not_divergence_however_small_the_rewards():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: 1e-4)
    assert all(found.value_ratio < 2 for _, found in watched(make(DQN, env, gamma=0.9)).history)


def test_the_last_look_reaches_the_log(tmp_path):
    (model := make(DQN)).set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(200, callback=(callback := HealthCallback(rows=ROWS)))
    logged = pd.read_csv(tmp_path / "progress.csv")["health/status"].dropna()
    assert logged.tolist() == [callback.history[-1][1].status]
