"""The batched trainer is what it stands for: PyTorch's own layers, Adam and gradients."""

import copy
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from stablerep.studies.deep.network import Network, encode, head_count, read_signals
from stablerep.studies.deep.spec import ARCHITECTURES, Critic, Member, Regimen
from stablerep.studies.deep.tasks import TASKS, collect, returns
from stablerep.studies.deep.training import LOSSES, Ensemble, train

TINY = Path(__file__).with_name("tiny.yaml")
ROWS = 64


def prepared(critic, count=1, extra_heads=0):
    data = encode(critic, [collect(critic.task, "uniform", seed, ROWS) for seed in range(count)])
    shape, rng = ARCHITECTURES[critic.architecture], np.random.default_rng(0)
    sizes = data.input.shape[2], *shape.widths, head_count(critic) + extra_heads
    network = Network(sizes, shape.norm)
    return (
        data,
        network,
        torch.tensor(np.stack([network.initial(rng) for _ in range(count)])).float(),
    )


def as_module(network, parameters):
    layers = []
    for weights, biases in network.layers(parameters[None]):
        if layers:
            norm = nn.LayerNorm(len(weights[0]), elementwise_affine=False)
            layers += [norm, nn.ReLU()] if network.norm else [nn.ReLU()]
        layers.append(nn.Linear(*weights.shape[1:]))
        layers[-1].load_state_dict({"weight": weights[0].T, "bias": biases[0, 0]})
    return nn.Sequential(*layers)


def chosen(net, inputs, heads):
    return net(inputs).expand(*heads.shape, -1).gather(-1, heads[..., None])[..., 0]


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("architecture", ["plain", "greedy", "layer-norm"])
def test_an_ensemble_trains_as_separate_modules_do(task, architecture):
    runs = [Member("", 0), Member("", 1, rate=0.05, step_size=3e-3), Member("", 2, period=3)]
    data, network, start = prepared(critic := Critic(task, architecture), len(runs))
    ensemble = Ensemble(critic, network, runs, start.clone())
    for _ in range(7):
        ensemble.step(data, 0.9)
    for i, run in enumerate(runs):
        net = as_module(network, start[i])
        target, adam = copy.deepcopy(net), torch.optim.Adam(net.parameters(), run.step_size)
        for step in range(1, 8):
            following = chosen(target, data.next_inputs[i], data.next_heads[i]).amax(1).detach()
            backup = data.reward[i] + 0.9 * data.continuation[i] * following
            adam.zero_grad()
            nn.functional.mse_loss(chosen(net, data.input[i], data.head[i]), backup).backward()
            adam.step()
            for old, new in zip(target.parameters(), net.parameters(), strict=True):
                old.data.lerp_(new.data, run.rate * (step % run.period == 0))
        ours = as_module(network, ensemble.parameters[i])
        torch.testing.assert_close(ours(data.input[i]), net(data.input[i]), atol=1e-4, rtol=1e-4)


def test_a_run_that_leaves_takes_only_its_own_state():
    runs = [Member("", 0, step_size=size) for size in (1e-3, 3e-3, 1e-2)]
    data, network, start = prepared(critic := Critic("CartPole-v1", "plain"), 3)
    whole, fewer = (Ensemble(critic, network, runs, start.clone()) for _ in range(2))
    for ensemble in (whole, whole, fewer):
        ensemble.step(data, 0.9)
    fewer.keep(torch.tensor([True, False, True]))
    fewer.step(data.take(fewer.alive, torch.arange(ROWS).expand(2, -1)), 0.9)
    torch.testing.assert_close(fewer.parameters, whole.parameters[[0, 2]])


@pytest.mark.parametrize("architecture", ["greedy", "layer-norm"])
def test_the_signals_are_those_of_explicit_gradients(architecture):
    data, network, start = prepared(Critic("CartPole-v1", architecture))
    net = as_module(network, start[0]).double()
    following = chosen(net, data.next_inputs[0].double(), data.next_heads[0]).amax(1)
    q = chosen(net, data.input[0].double(), data.head[0])

    def gradients(values, part):
        rows = (torch.autograd.grad(v, [*part.parameters()], retain_graph=True) for v in values)
        return np.array([nn.utils.parameters_to_vector(row).numpy() for row in rows])

    discounts = 0.9 * data.continuation[0].numpy()[:, None]
    here, ahead = gradients(q, net), discounts * gradients(following, net)
    matrix = (ahead - here) @ here.T
    found = read_signals(network, start, start, data, 0.9, 10.0)
    seem = np.linalg.eigvals(matrix).real.max() / np.linalg.norm(matrix)
    assert found.seem == pytest.approx(seem, rel=1e-3, abs=1e-7)

    phi, next_phi = gradients(q, net[-1]), discounts * gradients(following, net[-1])
    growth = np.linalg.eigvals(phi.T @ (next_phi - phi)).real.max() / np.linalg.norm(phi, 2) ** 2
    assert max(found.health.growth_rate, 0) == pytest.approx(growth, rel=1e-3, abs=1e-8)
    assert found.health.value_ratio == pytest.approx(q.abs().max().item() / 10, rel=1e-5)


def test_the_auxiliary_losses_are_their_formulas():
    data, network, start = prepared(Critic("CartPole-v1", "plain"), extra_heads=64)
    here, ahead = network(start, data.input), network(start, data.next_inputs[:, :, 0])
    phi, next_phi, heads, next_heads, going, reward = (
        t[0].numpy()
        for t in (
            here.features,
            ahead.features,
            here.heads,
            ahead.heads,
            data.continuation,
            data.reward,
        )
    )
    sizes = np.sqrt((next_phi**2).mean(axis=0))
    unit = going[:, None] * next_phi / np.where(sizes > 0, sizes, 1)
    powers = np.column_stack([reward, going[:, None] * next_heads[:, 1:64]])
    expected = {
        "dr3": np.mean(going * np.einsum("ij,ij->i", phi, next_phi)),
        "schur": np.mean((heads[:, 1:] - unit) ** 2),
        "krylov": np.mean((heads[:, 1:] - powers) ** 2),
    }
    found = {name: loss(here, lambda _: ahead, data).item() for name, loss in LOSSES.items()}
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", TASKS)
def test_a_logged_state_replays_its_transition(name):
    log, env = collect(name, "uniform", 0, 300), gymnasium.make(name).unwrapped
    seen = []
    for state, push, reward, ended in zip(
        log.state, log.push, log.reward, log.terminated, strict=True
    ):
        env.reset(seed=0)
        env.state = state.copy()
        observation, *outcome = env.step(TASKS[name].action(env, float(push)))[:3]
        assert outcome == [pytest.approx(reward), ended]  # so a time limit is no ending
        seen.append(observation)
    for raw, standardised in zip(np.transpose(seen), log.next_observation.T, strict=True):
        assert np.corrcoef(raw, standardised)[0, 1] == pytest.approx(1)


def test_a_balanced_pole_returns_the_whole_geometric_sum():
    assert np.median(returns("CartPole-v1", "near", 0, 300, 0.9)) == pytest.approx(10, rel=1e-3)


def test_a_critic_learns_the_returns_where_the_data_cover_its_policy():
    (found,) = train(Regimen(600, 1_000, 0.8), [Member("near", 0)], Critic("CartPole-v1", "plain"))
    assert found.diverged_at is None
    assert found.error < 0.05


@pytest.mark.slow
def test_the_stage_runs_from_spec_to_figures(cli):
    summary = cli("deep", TINY).out
    runs, readings, trials = (
        pd.read_csv(f"outputs/deep/deep{part}.csv") for part in ("", ".signals", ".remedies")
    )
    assert runs.split.value_counts().to_dict() == {"held-out": 16, "tuning": 4}
    assert ((runs.value_ratio > 10) == runs.diverged_at.notna()).all()
    assert not (readings.step >= readings.diverged_at).any()
    assert set(trials.query("split == 'tuning'").remedy.value_counts()) == {4}
    assert set(trials.query("split == 'held-out'").groupby("remedy").setting.nunique()) == {1}
    assert (trials.error.isna() == trials.diverged_at.notna()).all()

    again = cli("deep", TINY)
    assert "reused" in again.err
    assert again.out == summary
    assert "deep-warning, deep-remedies" in cli("plot").out
