"""The guard on images, where a library's LayerNorm recipe may do nothing or be refused."""

import numpy as np
import pytest
from d3rlpy.algos import DQNConfig
from d3rlpy.dataset import MDPDataset
from d3rlpy.logging import NoopAdapterFactory
from stable_baselines3 import DQN
from stable_baselines3.common.envs import FakeImageEnv
from torch import nn

from stablerep.integrations import d3rlpy, sb3
from stablerep.integrations.torch import LayerNormReLU


def advises_layer_norm(callback):
    return any("LayerNorm" in line for line in callback.guard.advice())


@pytest.mark.parametrize("options", [{}, {"net_arch": [8]}])
def test_sb3_is_advised_layer_norm_only_if_the_recipe_adds_it(options):
    def model(**more):
        return DQN("CnnPolicy", FakeImageEnv(36, 36), buffer_size=8, policy_kwargs=options | more)

    callback = sb3.GuardCallback()
    model().learn(4, callback=callback)
    followed = model(activation_fn=LayerNormReLU).q_net.modules()
    assert advises_layer_norm(callback) == any(isinstance(m, nn.LayerNorm) for m in followed)


@pytest.mark.parametrize(("shape", "advised"), [((3,), True), ((1, 36, 36), False)])
def test_d3rlpy_is_advised_a_vector_encoder_only_for_vectors(shape, advised):
    ended = np.arange(8) == 7
    data = MDPDataset(np.ones((8, *shape), np.float32), np.arange(8) % 2, 1.0 * ended, ended)
    callback, quiet = d3rlpy.GuardCallback(data, every=1, rows=4), NoopAdapterFactory()
    DQNConfig(batch_size=4).create().fit(data, 1, 1, callback=callback, logger_adapter=quiet)
    assert advises_layer_norm(callback) == advised
