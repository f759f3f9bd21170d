"""`last_layer` reads any module that ends in a Linear, and leaves it as it was."""

import copy
import random

import numpy as np
import pytest
import torch
from d3rlpy.models.torch import DiscreteMeanQFunction
from torch import nn

import stablerep
from stablerep import InputError, check
from stablerep.integrations.torch import last_layer

STATES = np.random.default_rng(0).normal(size=(20, 3))
ACTIONS = np.arange(20) % 4


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def mlp(outputs, *middle, bias=True):
    return nn.Sequential(nn.Linear(3, 8), *middle, nn.ReLU(), nn.Linear(8, outputs, bias=bias))


class Declared(nn.Module):
    """Its head is declared first, and called by keyword. It has a spare one, and dict inputs."""

    def __init__(self):
        super().__init__()
        self.head, self.body, self.spare = nn.Linear(8, 1), nn.Linear(5, 8), nn.Linear(8, 2)
        self.embedding = nn.Embedding(4, 2)

    def forward(self, observation, action):
        hidden = self.body(torch.cat([observation["state"], self.embedding(action)], 1)).tanh()
        return self.head(input=hidden).squeeze(-1)


class Dueling(nn.Module):
    def __init__(self):
        super().__init__()
        self.value, self.advantage = mlp(1), mlp(4)

    def forward(self, state):
        return self.value(state) + self.advantage(state)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("outputs", "action"),
    [(1, None), (4, 2), (4, ACTIONS), (4, torch.tensor(ACTIONS)[:, None].float())],
)
def test_features_times_weights_are_q(outputs, action, bias):
    net = mlp(outputs, bias=bias)
    phi, weights = last_layer(net, STATES, action=action)
    heads = np.ravel(np.asarray(0 if action is None else action)).astype(int)
    q = net(torch.tensor(STATES).float()).detach().numpy()[np.arange(20), heads]
    assert phi.shape == (20, outputs * (8 + bias))
    np.testing.assert_allclose(phi @ weights, q, atol=1e-6)


def test_the_last_layer_is_the_last_to_run():
    net = Declared()
    phi, weights = last_layer(net, {"state": STATES}, ACTIONS)
    q = net({"state": torch.tensor(STATES).float()}, torch.tensor(ACTIONS))
    np.testing.assert_allclose(phi @ weights, q.detach(), atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_any_precision_reaches_check(dtype):
    net = mlp(1).to(dtype)
    (phi, weights), (next_phi, _) = last_layer(net, STATES), last_layer(net, STATES[::-1])
    q = net(torch.tensor(STATES, dtype=dtype)).abs().max().item()
    assert abs(phi @ weights.astype(float)).max() == pytest.approx(
        q, rel=4 * torch.finfo(dtype).eps
    )
    assert check(phi, next_phi, discount=0).verdict == "stable"


@pytest.mark.parametrize("action", [1, 7], ids=["read", "refused"])
def test_the_module_and_the_generators_are_left_as_they_were(action):
    net = mlp(4, nn.BatchNorm1d(8), nn.Dropout(), nn.BatchNorm1d(8))
    net[3].eval()
    net(torch.tensor(STATES).float()).sum().backward()

    def draw(*_):
        torch.rand(1), np.random.rand(), random.random()  # noqa: NPY002

    net[-1].register_forward_pre_hook(draw)

    def state():
        parts = [(m.training, [*m._forward_pre_hooks], [*m._forward_hooks]) for m in net.modules()]
        tensors = [*net.state_dict().values(), *(p.grad for p in net.parameters())]
        numpy = np.random.get_state()  # noqa: NPY002
        tensors += [torch.get_rng_state(), numpy[1]]
        return parts, [t.tolist() for t in tensors], numpy[2], random.getstate()

    before = copy.deepcopy(state())
    if action == 1:
        assert np.array_equal(*(last_layer(net, STATES, action=action)[0] for _ in range(2)))
    else:
        with pytest.raises(InputError, match="0 to 3"):
            last_layer(net, STATES, action=action)
    assert state() == before


def test_later_training_does_not_change_what_was_returned():
    net = mlp(1, bias=False)
    _, weights = last_layer(net, STATES)
    nn.init.zeros_(net[-1].weight)
    assert weights.all()


@pytest.mark.parametrize(
    ("make", "action", "message"),
    [
        (lambda: mlp(4), None, "4 heads"),
        (lambda: mlp(4), [0, 1], "20 rows"),
        (lambda: mlp(4), -1, "0 to 3"),
        (lambda: mlp(1), STATES[:, 0], "continuous"),
        (lambda: nn.Sequential(mlp(1), nn.Tanh()), None, "last Linear"),
        (Dueling, 0, "Dueling"),
        (nn.ReLU, None, "no torch.nn.Linear"),
        (lambda: mlp(1).forward, None, "Pass a torch.nn.Module"),
    ],
)
def test_what_does_not_fit_is_refused(make, action, message):
    with pytest.raises(InputError, match=message):
        last_layer(make(), STATES, action=action)


class Autocast(nn.Sequential):
    def forward(self, states):
        with torch.autocast("cpu", torch.bfloat16):
            return super().forward(states).float()


@pytest.mark.parametrize("kind", ["compiled", "compiled inside", "autocast", "d3rlpy"])
def test_wrapped_critics_are_read(kind):
    torch.manual_seed(0)
    layers, states = [nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2)], torch.randn(20, 3)
    net = {
        "compiled": lambda: torch.compile(nn.Sequential(*layers), backend="eager"),
        "compiled inside": lambda: nn.Sequential(
            torch.compile(nn.Sequential(*layers), backend="eager")
        ),
        "autocast": lambda: Autocast(*layers),
        "d3rlpy": lambda: DiscreteMeanQFunction(nn.Sequential(*layers[:2]), 8, 2),
    }[kind]()
    with torch.no_grad():
        q = net(states).q_value if kind == "d3rlpy" else net(states)
    phi, weights = last_layer(net, states, action=1)
    # Autocast rounds the weights and Q to the 8 bits of bfloat16.
    np.testing.assert_allclose(phi @ weights, q[:, 1], atol=2**-7 if kind == "autocast" else 1e-6)


def test_the_guard_takes_tensors_as_training_has_them():
    guard, q = stablerep.Guard(0.5), torch.tensor([[1.0], [3.0]], requires_grad=True)
    guard.observe(torch.ones(2, 1), torch.tensor([False, True]))
    assert guard.check((q, 2 * q.bfloat16())).excess == 2
