"""`Guard` against the values of small chains, and what it announces."""

import logging
import math
import pickle

import numpy as np
import pytest

from stablerep import Guard, InputError
from stablerep.guard.advice import Knob, RunSettings


def guarding(reward=1.0, terminated=True, discount=0.99, **options):
    guard = Guard(discount)
    guard.observe(reward, terminated, **options)
    return guard


@pytest.mark.parametrize(
    ("reward", "terminated", "options", "allowed"),
    [
        ([0, 1], [False, True], {}, (0, 1)),
        ([-1, 0], [False, True], {}, (-100, 0)),
        ([1, -3, 500], [0, 0, 1], {}, (-300, 500)),
        ([0, 1], None, {"continuation": [1, 0]}, (0, 1)),
        (1 + 0.99 + 0.99**2, False, {"continuation": 0.99**2}, (0, 100)),
        ([0, 1], [False, True], {"bonus": [0.5, -0.1]}, (-10, 50)),
        ([0, -2, 1], [0, 1, 1], {"discount": 1}, (-2, 1)),
        (np.ones((4, 1)), np.zeros(4), {"discount": 0}, (0, 1)),
    ],
)
def test_the_range_is_what_the_rewards_can_add_up_to(reward, terminated, options, allowed):
    seen = guarding(reward, terminated, **options).check([0.0])
    assert (seen.low, seen.high) == pytest.approx(allowed)
    assert (seen.status, seen.excess, seen.notes) == ("in-range", 0, ())


@pytest.mark.parametrize("seed", range(20))
def test_the_true_values_of_any_chain_are_in_range(seed):
    rng = np.random.default_rng(seed)
    reward, continuation = rng.normal(rng.normal(), size=8), rng.choice([0, 0.5, 1], 8)
    moves = continuation[:, None] * rng.dirichlet(np.full(8, 0.1), 8)
    guard = Guard(0.9)
    for row in range(8):
        guard.observe(reward[row], continuation=continuation[row])
    assert guard.check(np.linalg.solve(np.eye(8) - 0.9 * moves, reward)).excess < 1e-12


@pytest.mark.parametrize(
    ("reward", "q", "excess", "status"),
    [
        (10, 10.9, 0.09, "in-range"),
        (10, -2, 0.2, "out-of-range"),
        (10, 30, 2, "out-of-range"),
        (10, 31, 2.1, "diverging"),
        (-10, 21, 2.1, "diverging"),
        (1e-3, -0.5, 0.5, "out-of-range"),
        (10, math.nan, math.inf, "diverging"),
        (10, -math.inf, math.inf, "diverging"),
    ],
)
def test_excess_is_measured_in_widths_of_the_range(reward, q, excess, status):
    seen = guarding(reward).check([[0, q]])
    assert (seen.excess, seen.status) == (pytest.approx(excess), status)
    assert ("target network" in str(seen)) == (status == "diverging")


def test_each_worsening_and_each_further_tenfold_is_announced_once(caplog):
    caplog.set_level(logging.INFO, "stablerep")
    guard = guarding()
    for q in (1, 1.5, 1, 2, 4, 1, 30, 32, 100, 400, math.nan, math.inf):
        guard.check(q)
    announced = [(record.args[0], record.levelname) for record in caplog.records]
    assert announced == [(1, "INFO"), *((step, "WARNING") for step in (4, 7, 9, 10))]
    assert [step for step, _ in guard.history] == list(range(12))


@pytest.mark.parametrize("bad", [math.nan, -math.inf])
def test_a_reward_that_is_not_finite_is_named_and_not_forgotten(bad):
    guard = guarding([1, bad])
    guard.observe(1, True)
    seen = guard.check(0.5)
    assert (seen.status, seen.high) == ("diverging", 1)
    assert f"reward is {bad}" in str(seen)
    assert "LayerNorm" not in str(seen)


def test_a_given_range_replaces_that_of_the_rewards():
    guard = Guard(1, value_range=(-5, 5))
    guard.observe(100, False)
    guard.allow(100)
    seen = guard.check(10)
    assert (seen.low, seen.high, seen.excess) == (-5, 5, 0.5)


def test_a_guard_can_be_saved_with_a_checkpoint():
    (guard := guarding()).check(0.5)
    loaded = pickle.loads(pickle.dumps(guard))
    assert loaded.check(40) == guard.check(40)
    assert loaded.history == guard.history


def test_values_are_not_judged_before_any_reward(caplog):
    caplog.set_level(logging.INFO, "stablerep")
    assert Guard(0.99).check(np.full(4, 1e9)).status == "no-range"
    assert not caplog.records
    assert Guard(0.9).check(math.nan).status == "diverging"


@pytest.mark.parametrize("unit", [1e-9, 0.01, 0.2])
def test_out_of_range_is_the_same_in_any_units(unit, caplog):
    caplog.set_level(logging.INFO, "stablerep")
    guard = guarding([0, unit], [False, True])
    found = [guard.check(share * unit).status for share in (1.05, -0.05, 1.2, -0.2, 10)]
    assert found == ["in-range"] * 2 + ["out-of-range"] * 3
    assert [record.levelname for record in caplog.records] == ["INFO"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("q", "status"),
    [
        ([50], "diverging"),
        ([-1e9, 0], "in-range"),
        ([-1_000, 50], "in-range"),
        ([-100, 50], "out-of-range"),
        ([-10, 50], "diverging"),
    ],
)
def test_an_open_range_is_as_wide_as_the_values_that_it_holds(sign, q, status):
    guard = Guard(1, value_range=sorted([-sign * math.inf, 0]))
    assert guard.check(sign * np.array(q)).status == status
    (bar,) = guard.plot().axes[0].collections[-1].get_segments()
    assert sorted(sign * bar[:, 1]) == [min(*q, 0), 0]


def test_the_message_tells_what_the_rewards_allow_from_what_was_added():
    guard = guarding()
    assert "initial" not in guard.check(50).notes[0]
    guard.allow(1.574)
    rewards, added = guard.check(50).notes[0].split("initial values")
    assert ("[0, 1]" in rewards, "1.574" in rewards, "[0, 1.574]" in added) == (True, False, True)
    assert "bonus" not in rewards
    rewards, added = guarding(bonus=2).check(50).notes[0].split("bonus")
    assert ("[0, 1]" in rewards, "[0, 3]" in added) == (True, True)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Guard(1.5), "discount"),
        (lambda: Guard(0.9, value_range=(1, 0)), "value_range"),
        (lambda: Guard(0.9, value_range=5), "value_range"),
        (lambda: Guard(0.9, value_range=(-math.inf, math.inf)), "value_range"),
        (lambda: Guard(0.9, value_range=(0, math.nan)), "value_range"),
        (lambda: guarding(1, False, discount=1), "value_range"),
        (lambda: guarding([1, 2], [0, 0, 1]), "terminated"),
        (lambda: guarding(1, 0.5), "terminated"),
        (lambda: guarding(1, continuation=math.nan), "continuation"),
        (lambda: guarding("one"), "reward"),
        (lambda: guarding().check([]), "empty"),
        (lambda: guarding().plot(), "check"),
    ],
)
def test_bad_input_is_refused(use, message):
    with pytest.raises(InputError, match=message):
        use()


@pytest.mark.slow
@pytest.mark.parametrize("last", [2, 1e9, math.nan])
def test_the_plot_shows_the_extremes_that_were_checked(tmp_path, last):
    guard = guarding()
    for step, q in ((10, 0.5), (20, 1), (30, last)):
        guard.check([-q, q], step=step)
    largest = guard.plot(tmp_path / "guard.png").axes[0].lines[0]
    np.testing.assert_array_equal(largest.get_xydata(), [[10, 0.5], [20, 1], [30, last]])
    assert (tmp_path / "guard.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("target", "lag", "expected"),
    [
        (Knob("tau", 1.0), 1, "to tau=0.005"),
        (Knob("period", 10), 2.5, "to period=800"),
        (Knob("tau", 0.005), 200, "already"),
    ],
)
def test_advice_slows_only_a_target_that_is_fast(target, lag, expected):
    advice = " ".join(RunSettings(target, lag, Knob("rate", 0.003), None, None, "").advice())
    assert expected in advice
    assert "to rate=0.0003" in advice
    assert "LayerNorm" not in advice


def test_the_plot_of_a_single_check_shows_the_range():
    guard = guarding(terminated=False)
    guard.check([900.0, 30_000.0], step=200)
    (bar,) = guard.plot().axes[0].collections[-1].get_segments()
    assert bar == pytest.approx(np.array([[200, 0], [200, 100]]))


def test_values_that_diverge_both_ways_do_not_widen_an_open_range():
    guard = Guard(0.99, value_range=(-np.inf, 0))
    assert guard.check(np.linspace(-1e6, 1e6, 101)).status == "diverging"
    assert guard.check(np.linspace(-200, 5, 101)).status == "in-range"
