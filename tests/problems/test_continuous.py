"""The families with observations follow their continuous dynamics."""

from itertools import product

import gymnasium
import numpy as np
import pytest

from stablerep import InputError, load_problem

FAMILIES = "mountain-car", "pendulum", "puddle-world"
CENTRES = [(0.3, 0.7), (0.5, 0.5), (0.7, 0.3)]
SIZE = 16


def assert_bilinear(problem, pair, offsets, spacing):
    """A pair's next states, which have these offsets from its landing, have bilinear weights."""
    weights = np.maximum(1 - np.abs(offsets) / spacing, 0).prod(axis=1)
    assert np.abs(problem.transitions[[pair]].toarray()[0] - weights).max() < 1e-9


@pytest.mark.parametrize(
    ("family", "options", "pairs", "mean", "deviation"),
    [
        ("mountain-car", {"power": 1}, 12_288, "-15.144", "5.614"),
        ("pendulum", {"power": 1}, 12_288, "-93.78", "28.82"),
        ("puddle-world", {"centres": CENTRES}, 16_384, "-22.27", "8.153"),
    ],
)
def test_q_has_the_moments_that_a_separate_implementation_found(
    family, options, pairs, mean, deviation
):
    problem = load_problem(family, options=options)
    level = problem.xi @ problem.values
    spread = np.sqrt(problem.xi @ (problem.values - level) ** 2)
    assert problem.size == pairs
    for found, digits in ((level, mean), (spread, deviation)):
        assert f"{found:.{len(digits.partition('.')[2])}f}" == digits


@pytest.mark.parametrize("power", [1, 1.2])
def test_a_step_of_mountain_car_is_four_of_gymnasiums(power):
    problem = load_problem("mountain-car", options={"size": SIZE, "power": power})
    env, points, endings = gymnasium.make("MountainCar-v0").unwrapped, problem.observations, 0
    env.force *= power
    assert points.shape == (SIZE**2, 2)
    for pair, (point, action) in enumerate(product(points, range(3))):
        env.state = tuple(point)
        _, rewards, ended, *_ = zip(*(env.step(action) for _ in range(4)), strict=True)
        assert problem.reward[pair] == rewards[0]
        if any(ended):
            endings += 1
            assert problem.transitions[[pair]].nnz == 0
        else:
            assert_bilinear(problem, pair, points - env.state, np.array([1.7, 0.14]) / (SIZE - 1))
    assert 0 < endings < problem.size / 4


@pytest.mark.parametrize("power", [1, 1.2])
def test_a_step_of_pendulum_is_two_of_gymnasiums(power):
    problem = load_problem("pendulum", options={"size": SIZE, "power": power})
    env, (cos, sin, speeds) = gymnasium.make("Pendulum-v1").unwrapped, problem.observations.T
    env.max_torque *= power
    points = np.column_stack([np.arctan2(sin, cos), speeds])
    for pair, (point, torque) in enumerate(product(points, (-2 * power, 0, 2 * power))):
        env.state = point
        assert env._get_obs() == pytest.approx(problem.observations[pair // 3], abs=1e-6)
        rewards = [env.step(np.array([torque]))[1] for _ in range(2)]
        assert problem.reward[pair] == pytest.approx(rewards[0])
        offsets = points - env.state
        offsets[:, 0] = (offsets[:, 0] + np.pi) % (2 * np.pi) - np.pi
        assert_bilinear(problem, pair, offsets, np.array([2 * np.pi / SIZE, 16 / (SIZE - 1)]))


def test_puddle_world_moves_with_a_gust_and_pays_by_depth():
    # Points are 0.005 apart, so every landing is one of them.
    problem = load_problem("puddle-world", options={"size": 201, "centres": CENTRES}, discount=0.5)

    def step(x, y, action):
        pair = 4 * np.abs(problem.observations - (x, y)).sum(axis=1).argmin() + action
        row = problem.transitions[[pair]].toarray()[0].round(9)
        landings = map(tuple, problem.observations[row > 0].round(9))
        return problem.reward[pair], dict(zip(landings, row[row > 0], strict=True))

    around = [(0.535, 0.5), (0.55, 0.485), (0.55, 0.515), (0.565, 0.5)]
    assert step(0.5, 0.5, 1) == (pytest.approx(-1 - 40 * 0.15), dict.fromkeys(around, 0.25))
    assert step(0.3, 0.8, 0)[0] == pytest.approx(-1 - 40 * 0.05)
    assert step(0, 0, 2) == (-1, {(0, 0): 0.75, (0.015, 0): 0.25})
    assert step(0.96, 0.95, 3) == (-1, {})


@pytest.mark.parametrize("family", FAMILIES)
def test_the_seed_draws_the_instance(family):
    first, again, other = (load_problem(family, seed=s, options={"size": 8}) for s in (1, 1, 2))
    assert np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values, other.values)


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [("mountain-car", "power", 0), ("pendulum", "size", 1), ("puddle-world", "centres", [])],
)
def test_a_bad_option_is_named(family, key, value):
    with pytest.raises(InputError, match=key):
        load_problem(family, options={key: value})
