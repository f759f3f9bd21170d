"""`health` against closed forms, and against `check` on the same rows."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array

from stablerep import InputError, check, health

# Tsitsiklis and Van Roy: A = 2.5 − 3γ and ΦᵀΞΦ = 2.5.
PHI, NEXT = np.array([[1.0], [2.0]]), np.array([[2.0], [2.0]])


def sample(seed, rows=60, width=5):
    rng = np.random.default_rng(seed)
    phi = rng.normal(size=(rows, width))
    return phi, 2 * phi @ rng.normal(size=(width, width)) / width**0.5, rng.normal(size=width)


@pytest.mark.parametrize(
    ("discount", "largest", "status", "risk"),
    [
        (0.8, 0.5, "clear", 0),
        (0.8, 1.5, "clear", 0),
        (0.9, 0.5, "clear", 0.08 * 0.5),
        (0.8, 5, "at-risk", 3),
        (0.8, 11, "diverged", 9),
        (0.9, 11, "diverged", 0.08 * 11 + 9),
    ],
)
def test_the_two_state_chain(discount, largest, status, risk):
    weights = [-largest * 3 / (1 - discount) / 2]
    found = health(PHI, NEXT, weights, discount=discount, reward=[1, -3])
    assert (found.status, found.rank, found.dimension) == (status, 1, 1)
    assert found.growth_rate == pytest.approx((3 * discount - 2.5) / 2.5)
    assert found.value_ratio == pytest.approx(largest)
    assert found.risk == pytest.approx(risk)
    assert ("LayerNorm" in str(found)) == (status != "clear")
    assert "stable" not in str(found)


@pytest.mark.parametrize("seed", range(5))
def test_growth_is_the_margin_of_check_beside_the_fastest_mode(seed):
    phi, next_phi, weights = sample(seed)
    rows = {"terminated": np.arange(60) % 7 == 0, "continuation": np.linspace(0, 1, 60)}
    margin = check(phi, next_phi, discount=0.9, **rows).margin
    found = health(phi, next_phi, weights, discount=0.9, **rows)
    assert found.growth_rate == pytest.approx(-margin * 60 / np.linalg.norm(phi, 2) ** 2)


@pytest.mark.parametrize("width", [5, 12, 5_000], ids=["narrow", "redundant", "past-the-rows"])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_rotating_rescaling_or_padding_the_features_changes_nothing(width, scale):
    phi, next_phi, weights = sample(0)
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(width, 5)))[0]
    wide, next_wide = ((scale * rows @ basis.T).astype(np.float32) for rows in (phi, next_phi))
    next_wide[0] = np.nan
    rest = {"discount": 0.9, "value_bound": 10, "terminated": np.arange(60) == 0}
    found = health(wide, next_wide, basis @ weights / scale, **rest)
    assert found.risk == pytest.approx(health(phi, next_phi, weights, **rest).risk, rel=1e-5)
    assert (found.rank, found.dimension) == (5, width)
    assert ("more rows" in str(found)) == ("collapsed" in str(found)) == (width == 5_000)


@pytest.mark.parametrize("width", [5, 80])
def test_vector_environments_are_rows(width):
    phi, next_phi, weights = sample(0, width=width)
    reward = np.arange(60.0)
    stacked = phi.reshape(20, 3, -1), next_phi.reshape(20, 3, -1)
    found = health(*stacked, weights, discount=0.9, reward=reward.reshape(20, 3))
    assert found.risk == pytest.approx(
        health(phi, next_phi, weights, discount=0.9, reward=reward).risk
    )


def test_a_return_of_several_steps_bounds_values_as_one_step_does():
    found = health(PHI, NEXT, [5], discount=0.9, reward=[1, 2.71], continuation=[1, 0.81])
    assert found.value_ratio == pytest.approx(1)


def test_either_way_of_ending_an_episode_gives_the_same():
    ways = {"terminated": [False, True]}, {"continuation": [1, 0]}
    first, second = (health(PHI, NEXT, [5], discount=0.9, reward=[0, 1], **way) for way in ways)
    assert first == second
    assert first.value_ratio == pytest.approx(1)


@pytest.mark.parametrize(
    "rest",
    [{"discount": 0.5}, {"discount": 0.5, "reward": [0, 0]}, {"discount": 1, "reward": [1, 1]}],
    ids=["no-rewards", "none-seen-yet", "undiscounted"],
)
def test_values_with_no_bound_are_not_called_diverged(rest):
    found = health(PHI, NEXT, [1e9], **rest)
    assert found.status != "diverged"
    assert math.isnan(found.value_ratio)
    assert "value_bound" in str(found)
    assert health(PHI, NEXT, [1e9], value_bound=100, **rest).status == "diverged"


@pytest.mark.parametrize(
    ("phi", "weight"), [(PHI, np.nan), (PHI * np.inf, 0), (PHI * 1e200, 1e200)]
)
def test_values_that_overflowed_have_diverged(phi, weight):
    found = health(phi, NEXT, [weight], discount=0.9)
    assert (found.status, found.risk) == ("diverged", math.inf)


@pytest.mark.parametrize(
    ("reward", "status", "excess"), [((0, 1), "diverged", 149), ((-1, 0), "at-risk", 1.5)]
)
def test_values_that_the_signs_and_endings_of_rewards_rule_out(reward, status, excess):
    # a → b → end, with a feature for each.
    rows = {"discount": 0.99, "reward": reward, "terminated": [False, True]}
    found = health(np.eye(2), np.eye(2, k=1), [150, 150], **rows)
    assert (found.status, found.excess) == (status, pytest.approx(excess))
    assert (found.value_ratio, found.risk) == (pytest.approx(1.5), 0)
    for given in ({"value_bound": 200}, {"value_range": (0, 200)}):
        assert health(np.eye(2), np.eye(2, k=1), [150, 150], **rows, **given).status == "clear"


def test_a_range_may_be_open_on_one_side():
    found = health(PHI, NEXT, [50], discount=1, value_range=(-math.inf, 0))
    assert (found.status, found.excess) == ("diverged", 100)


def test_directions_that_half_precision_hides_get_a_note():
    noise = 0.05 * np.random.default_rng(0).normal(size=200)
    phi, next_phi = (np.column_stack([np.full(200, 100), k * noise]) for k in (1, 2))
    half, single = (
        health(phi.astype(kind), next_phi.astype(kind), [0, 0], discount=0.99)
        for kind in (np.float16, np.float32)
    )
    assert (half.rank, single.rank, single.risk > 0) == (1, 2, True)
    assert "float32" in str(half)
    assert "float32" not in str(single)


def test_values_spoilt_by_a_reward_name_it():
    found = health(PHI, NEXT, [np.nan], discount=0.9, reward=[1, -np.inf])
    assert found.status == "diverged"
    assert "-inf" in str(found)
    assert "LayerNorm" not in str(found)


def test_a_dead_layer_is_a_symptom_and_no_error():
    found = health(0 * PHI, 0 * NEXT, [1], discount=0.9, reward=[1, 1])
    assert (found.rank, found.growth_rate) == (0, 0)
    assert "collapsed" in str(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [1, 2]}, "weights"),
        ({"weights": [[1], [2]]}, "weights"),
        ({"phi": [1, 2]}, "phi"),
        ({"phi": np.zeros((0, 1))}, "phi"),
        ({"next_phi": NEXT[:1]}, "next_phi"),
        ({"next_phi": np.stack([NEXT, NEXT, NEXT], axis=1)}, "next_phi"),
        ({"phi": csr_array(PHI), "next_phi": csr_array(NEXT)}, "sparse"),
        ({"value_range": (1, 0)}, "value_range"),
        ({"next_phi": NEXT * np.nan}, "next_phi.*row 0"),
        ({"reward": [1, np.nan]}, "reward.*row 1"),
        ({"reward": [1, 2, 3]}, "reward"),
        ({"terminated": [0, 2]}, "terminated"),
        ({"continuation": [1, 2]}, "continuation"),
        ({"discount": 1.5}, "discount"),
        *(({"value_bound": bad}, "value_bound") for bad in (0, math.inf, "9", True, [1, 2])),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        health(**{"phi": PHI, "next_phi": NEXT, "weights": [1], "discount": 0.9} | change)


@pytest.mark.slow
def test_neither_health_nor_the_figures_import_an_extra():
    code = (
        "import sys, stablerep, stablerep.studies.guard; stablerep.Guard;"
        "print(*{'torch', 'gymnasium', 'stable_baselines3', 'd3rlpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
