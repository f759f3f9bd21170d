"""The largest step, the noise and the updates, against brute force and known values."""

import json
import pickle
import re

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

from stablerep import InputError, Monitor, check, features, limits, load_problem, priorities
from stablerep.problems.batch import Batch
from stablerep.stability.algorithms.td import TD
from stablerep.stability.projection.data import DataSource
from stablerep.stability.projection.project import project
from stablerep.stability.projection.transitions import Transitions
from stablerep.stability.runs import moments, steps
from stablerep.stability.runs.moments import SecondMoment
from tests.support import brute, cases, wide


def stable_cases(count, **how):
    """Yield problems with features of pairs or of states, and their runs."""
    for seed in range(count):
        problem = cases.random_problem(seed, episodic=seed % 2, discount=0.9)
        phi, batch = cases.random_features(seed, problem, 1 + seed % 4), (1, 7, 512)[seed % 3]
        phi = phi[:6] if seed % 5 == 0 else phi
        found = check(phi, problem=problem, batch_size=batch, **how)
        if found.finding.verdict == "stable":
            yield problem, phi, found.run


def assert_agrees(run, rows, discount, step_ratio=None):
    exact = brute.Moments(rows, discount, run.batch_size, step_ratio=step_ratio)
    most = run.max_step_size
    if not step_ratio:  # regression on a frozen target is TD(0) with a discount of 0
        frozen = brute.Moments(rows, 0.0, run.batch_size)
        drift, spread = (
            (part.T @ np.eye(len(frozen.gram)).ravel()).reshape(frozen.gram.shape)
            for part in (frozen.drift, frozen.spread)
        )
        most = min(most, 1 / scipy.linalg.eigvalsh(spread, drift).max())  # ‖e‖² falls up to here
        assert run.step_size <= (1 + 1e-9) * frozen.largest_step / 2
    assert run.max_step_size < exact.largest_step < run.min_diverging_step_size
    assert run.max_step_size == pytest.approx(exact.largest_step, rel=1e-3)
    assert run.noise == pytest.approx(exact.noise(run.step_size), rel=1e-4)
    assert run.noise <= 0.1
    assert run.step_size == pytest.approx(most / 2) or run.noise == pytest.approx(0.1)
    assert run.step_size <= run.max_step_size / 2
    assert exact.distance(run.step_size, run.updates) < 0.2
    assert exact.distance(run.step_size, run.updates // 30) > 0.05


@pytest.mark.parametrize(
    ("method", "d", "largest"),
    [
        ("schur", 10, (0.071967, 1.0305)),
        ("svd", 10, (5.4739e-5, 0.0017502)),
        ("orthogonal-krylov", 21, (2.3454e-5, 7.5009e-4)),
        ("successor-svd", 10, (0.0041227, 0.083134)),
    ],
)
def test_the_largest_steps_on_four_rooms(rooms, method, d, largest):
    phi, how = features(rooms, method, d), {}
    if method == "successor-svd":
        how["priority"] = priorities(rooms)
    for batch, expected in zip((1, 32), largest, strict=True):
        run = check(phi, problem=rooms, batch_size=batch, **how).run
        assert run.max_step_size == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("batch", "largest"), [(1, 0.4), (32, 7.9012)])
def test_the_two_state_chain_has_its_closed_form(batch, largest):
    # Aₓ is −0.6 or 0.8, so η < 2·0.1/(0.01 + 0.49/B).
    run = check(
        [1, 2], problem=load_problem("tsitsiklis-van-roy", discount=0.8), batch_size=batch
    ).run
    assert run.max_step_size == pytest.approx(0.2 / (0.01 + 0.49 / batch), rel=1e-5)
    assert run.max_step_size == pytest.approx(largest, rel=1e-5)
    # On a frozen target Aₓ is 1 or 4, so η < 2·2.5/(6.25 + 2.25/B).
    advised = min(run.max_step_size, 5 / (6.25 + 2.25 / batch)) / 2
    assert (run.verdict, run.noise, run.step_size) == ("stable", None, pytest.approx(advised))
    assert (1 - 0.1 * run.step_size) ** run.updates < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [None, 0.5, 3.0])
def test_runs_agree_with_brute_force(ratio):
    how, seen = {"algorithm": "tdc", "step_ratio": ratio} if ratio else {}, 0
    for problem, phi, run in stable_cases(36, **how):
        rows, seen = brute.table(problem, phi), seen + 1
        assert_agrees(run, rows, 0.9, ratio)
    assert seen >= 15


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["td", "tdc"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_weighted_rows_with_dependent_columns_have_the_run_of_their_model(kind, algorithm):
    for problem, phi, expected in stable_cases(12, algorithm=algorithm):
        if len(phi) == problem.size:
            # Splitting each column in two equal halves of its length changes no update.
            wider = np.column_stack([0.6 * phi, 0.8 * phi, 0 * phi])
            rows = brute.table(problem, wider)
            keys = {"algorithm": algorithm, "batch_size": expected.batch_size}
            sides = kind(rows.phi), kind(rows.next_phi)
            for found in (
                check(*sides, discount=0.9, reward=rows.reward, weight=5 * rows.chance, **keys),
                check(kind(wider), problem=problem, **keys),
            ):
                assert brute.numbers(found.run) == pytest.approx(brute.numbers(expected), rel=2e-3)


@pytest.mark.slow
def test_a_given_step_is_judged_in_mean_square():
    for problem, phi, advised in stable_cases(15):
        exact = brute.Moments(brute.table(problem, phi), 0.9, advised.batch_size)
        for share, verdict in (
            (0.3, "stable"),
            (0.999, "stable"),
            (1.001, "unstable"),
            (1e6, "unstable"),
        ):
            step = share * exact.largest_step
            run = check(phi, problem=problem, batch_size=advised.batch_size, step_size=step).run
            grows = np.abs(np.linalg.eigvals(exact.one_update(step))).max() > 1
            assert (run.verdict, run.step_size, grows) == (verdict, step, verdict == "unstable")
            assert run.noise == (None if grows else pytest.approx(exact.noise(step), rel=1e-3))


def test_the_largest_step_itself_is_undecided():
    problem = load_problem("tsitsiklis-van-roy", discount=0.8)
    steps = 0.4 * (1 - 1e-9), 0.4, 0.4 * (1 + 1e-9)
    found = [check([1, 2], problem=problem, batch_size=1, step_size=step).run for step in steps]
    assert [run.verdict for run in found] == ["stable", "undecided", "unstable"]


@pytest.mark.parametrize("moves", [np.eye(5), np.eye(5, k=1), np.zeros((5, 5))])
def test_the_bracket_closes_on_reducible_problems(moves):
    weight, phi = np.array([1.0, 1, 1, 2, 5]), np.eye(5)
    run = check(phi, moves, discount=0.5, weight=weight, reward=np.ones(5), batch_size=4).run
    rows = brute.Table(phi, moves, np.ones(5), weight / 10, np.ones(5))
    assert_agrees(run, rows, 0.5)


def test_a_search_that_stops_early_still_brackets_the_step(monkeypatch):
    monkeypatch.setattr(steps, "WORK", 0)
    widths = []
    for problem, phi, run in stable_cases(24):
        exact = brute.Moments(brute.table(problem, phi), 0.9, run.batch_size)
        assert run.max_step_size < exact.largest_step < run.min_diverging_step_size
        assert run.noise == pytest.approx(exact.noise(run.step_size), rel=0.01)
        widths.append(run.min_diverging_step_size / run.max_step_size)
    assert 1.001 < max(widths) < 1.1


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_steps_scale_inversely_with_the_square_of_the_features(scale):
    problem, phi, run = next(stable_cases(5))
    scaled = check(scale * phi, problem=problem, batch_size=run.batch_size).run
    assert scale**2 * scaled.step_size == pytest.approx(run.step_size, rel=1e-4)
    assert scaled.updates == pytest.approx(run.updates, rel=0.07)


def test_sparse_tiles_have_the_run_of_dense_ones():
    sides, reward = wide.tile_coding(1_500, 4, 4, 2), np.random.default_rng(0).random(1_500)
    sparse, dense = (
        check(*rows, discount=0.9, reward=reward, batch_size=16).run
        for rows in (sides, [side.toarray() for side in sides])
    )
    assert brute.numbers(sparse) == pytest.approx(brute.numbers(dense), rel=2e-3)


@pytest.mark.parametrize("algorithm", ["td", "tdc"])
@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
def test_the_routes_for_many_features_give_the_same_run(monkeypatch, kind, algorithm):
    rng = np.random.default_rng(0)
    phi = rng.normal(size=(200, 7)) * (rng.random((200, 7)) < 0.4)  # some rows are empty
    # Turning the columns gives A complex eigenvalues, whose 2 × 2 blocks straddle the strips.
    sides = kind(phi), kind(np.roll(phi, 1, axis=1))
    keys = {"discount": 0.8, "reward": rng.random(200), "batch_size": 4, "algorithm": algorithm}
    expected = check(*sides, **keys).run
    for name, value in (("STRIP", 1), ("NARROW", 0), ("LOOKUP", 0), ("SPARSE_ENTRIES", 500)):
        monkeypatch.setattr(moments, name, value)
    monkeypatch.setattr("stablerep.stability.runs.run.STRIP", 1)
    monkeypatch.setattr(steps, "LARGE", 0)
    assert brute.numbers(check(*sides, **keys).run) == pytest.approx(brute.numbers(expected))


def test_a_sum_that_cancels_is_no_proof_and_the_transitions_are_read_again():
    phi, next_phi = np.array([[1.0], [2.0]]), np.array([[2.0], [2.0]])
    rows = Transitions(phi, next_phi, np.zeros(2), np.full(2, 0.5), np.zeros(2))
    system = project(DataSource.of(Batch.of(phi=phi, next_phi=next_phi), 0.8))
    moment = SecondMoment(TD().one_step(system.operator), [rows], 1)
    form = np.eye(1)
    assert moment.certify(form, 0.3, (moment.noise(form), form)) == "stable"
    assert moment.certify(form, 0.3, (moment.noise(form), 1e16 * form)) == "undecided"
    forms = steps.Forms(moment, form)
    forms.noises[0] *= 10  # which spoils the first attempt at a proof, but not the second
    assert forms.bracket[0] == pytest.approx(0.4, rel=1e-5)


def test_rewards_that_cancel_have_no_noise_to_speak_of():
    run = check(
        np.ones((3, 1)), np.ones((3, 1)), discount=0.5, reward=[0.1, 0.2, -0.3], batch_size=2
    ).run
    assert (run.noise, run.step_size) == (None, pytest.approx(1, rel=1e-5))


def test_an_expected_update_that_is_not_stable_has_no_step():
    for discount, verdict in ((0.9, "unstable"), (5 / 6, "undecided")):
        problem = load_problem("tsitsiklis-van-roy", discount=discount)
        run = check([1, 2], problem=problem, batch_size=8, step_size=1e-9).run
        assert (run.verdict, run.max_step_size, run.noise, run.updates) == (verdict, *[None] * 3)


def test_a_run_is_computed_from_a_copy_of_the_rows_and_pickles():
    phi, next_phi = np.array([[1.0], [2.0]]), np.array([[2.0], [2.0]])
    found = check(phi, next_phi, discount=0.8, batch_size=1)
    phi[:], next_phi[:] = 7, 0
    assert pickle.loads(pickle.dumps(found)).run.max_step_size == pytest.approx(0.4, rel=1e-5)
    assert json.loads(json.dumps(found.to_dict()))["run"]["batch_size"] == 1
    assert check(phi, next_phi, discount=0.8).run is None


def test_where_there_is_no_run_a_note_says_why(monkeypatch):
    problem, eye, monitor = cases.random_problem(0), np.eye(12), Monitor(0.9)
    monitor.update(eye, eye)
    found = {"Monitor": monitor.check(batch_size=4)}
    for size in (1e-90, 1e90):
        found[f"Rescale|{size}"] = check(size * eye, size * eye, discount=0.9, batch_size=4)
    for how in ({"algorithm": "fqe"}, {"algorithm": "emphatic"}, {"trace": 0.5}):
        found[f"TDC|{how}"] = check(eye, problem=problem, batch_size=4, **how)
    monkeypatch.setattr(limits, "RUN_COLUMNS", 20)
    found["20"] = check(eye, eye, discount=0.9, batch_size=4, algorithm="tdc")
    monkeypatch.setattr(limits, "RUN_ENTRIES", 100)
    found["sample"] = check(eye, eye, discount=0.9, batch_size=4)
    for words, result in found.items():
        assert result.run is None
        assert any(words.partition("|")[0] in note for note in result.notes), words


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"batch_size": True}, "batch_size"),
        ({"step_size": 0.1}, "batch_size"),
        ({"batch_size": 1, "step_size": np.nan}, "step_size"),
        ({"batch_size": 1, "step_size": -1}, "step_size"),
        ({"step_ratio": 2}, "tdc"),
        ({"algorithm": "tdc", "step_ratio": 0}, "step_ratio"),
        ({"algorithm": "tdc", "step_ratio": 1e300}, "step_ratio"),
        ({"batch_size": 1, "step_size": 10**400}, "step_size"),
        ({"priority": [1, 1]}, "`weight`"),
    ],
)
def test_a_bad_request_says_what_to_give(how, words):
    with pytest.raises(InputError, match=words):
        check(np.eye(2), np.eye(2), discount=0.9, **how)


@pytest.mark.parametrize("count", [8, 10, 12])
def test_slow_modes_that_hold_little_of_the_values_do_not_lengthen_the_run(count):
    x = np.random.default_rng(0).random(2_000)
    phi, next_phi = (
        np.exp(-(((y[:, None] - np.linspace(0, 1, count)) / 0.3) ** 2)) for y in (x, 1 - x)
    )
    run = check(phi, next_phi, reward=x, discount=0.9, batch_size=32).run
    exact = brute.Moments(brute.Table(phi, next_phi, x, np.full(2_000, 1 / 2_000), x**0), 0.9, 32)
    assert exact.distance(run.step_size, run.updates) < 0.15
    assert exact.distance(run.step_size, run.updates // 10) > 0.15


@pytest.mark.parametrize("batch", [1, 32])
def test_without_rewards_the_updates_suffice_for_any_reward_along_a_corridor(batch):
    size = 20
    phi, next_phi, ones = np.eye(size), np.eye(size, k=1), np.ones(size)
    run = check(phi, next_phi, discount=0.99, batch_size=batch).run
    for reward in (phi[-1], -ones):
        exact = brute.Moments(brute.Table(phi, next_phi, reward, ones / size, ones), 0.99, batch)
        assert exact.distance(run.step_size, run.updates) < 0.15
        assert exact.distance(run.step_size, run.updates // 30) > 0.15


def test_whitening_gives_a_step_where_rounding_hides_the_slowest_mode(cli):
    phi = np.random.default_rng(0).normal(size=(200, 2)) @ [[1, 1], [0, 1e-9]]
    np.savez("batch.npz", phi=phi, next_phi=0 * phi, reward=phi[:, 1])
    out = cli("check", "batch.npz", "--discount", 0.9, "--batch-size", 32).out
    assert "`transform`" in out
    white = phi @ check(phi, 0 * phi, discount=0.9).transform
    assert check(white, 0 * white, discount=0.9, batch_size=32).run.verdict == "stable"


def test_a_given_step_sets_the_exit_code(cli):
    chain = "check", "--problem", "tsitsiklis-van-roy", "--batch-size", 1
    stable = *chain, "--discount", 0.8
    assert "0.39 is stable" in cli(*stable, "--step-size", 0.39).out
    assert "0.4004 is unstable" in cli(*stable, "--step-size", 0.4004, code=3).out
    assert cli(*stable, "--step-size", 0.41, "--json", code=3).json["verdict"] == "stable"
    assert "no `run`" in cli(*stable, "--step-size", 0.1, "--algorithm", "fqe", code=4).err
    cli(*chain, "--step-size", 0.1, "--algorithm", "fqe", code=3)
    assert "--batch-size" in cli("check", "--problem", "baird", "--step-size", 1, code=2).err


def test_text_gives_the_usual_batch_unasked_if_there_is_a_model(cli):
    stable = "check", "--problem", "tsitsiklis-van-roy", "--discount", 0.8
    text = cli(*stable).out
    assert {"32", "0.396", "7.9", "7.91"} <= set(re.findall(r"\d+(?:\.\d+)?", text))
    assert "target network" in text.partition("Scope")[2]
    assert "expected TD(0)" not in text
    assert cli(*stable, "--json").json["run"] is None
    np.savez("rows.npz", phi=[[1], [2]], next_phi=[[2], [2]])
    assert "--batch-size" in cli("check", "rows.npz", "--discount", 0.8).out


@pytest.mark.parametrize("rewards", [{}, {"reward": [0, 0]}, {"reward": [1, 3]}])
def test_text_says_that_the_noise_is_unknown_only_without_rewards(cli, rewards):
    np.savez("rows.npz", phi=[[1], [2]], next_phi=[[2], [2]], **rewards)
    text = cli("check", "rows.npz", "--discount", 0.8, "--batch-size", 1).out
    assert ("`reward`" in text) == (not rewards)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_size_of_the_rewards_changes_no_run(scale):
    phi, next_phi, reward = [[1.0], [2.0]], [[2.0], [2.0]], np.array([1.0, 3.0])
    plain, scaled = (
        check(phi, next_phi, discount=0.5, reward=size * reward, batch_size=2).run
        for size in (1, scale)
    )
    assert brute.numbers(scaled) == pytest.approx(brute.numbers(plain))


@pytest.mark.parametrize("of_states", [False, True])
def test_a_log_has_the_run_of_its_own_rows_with_their_noisy_rewards(tmp_path, of_states):
    rng = np.random.default_rng(0)
    state, action, following = rng.integers([3, 2, 3], size=(300, 3)).T
    reward, ended = following + rng.normal(0, 5, 300), rng.random(300) < 0.1
    header, path = "state,action,reward,next_state,terminated", tmp_path / "log.csv"
    columns = np.column_stack([state, action, reward, following, ended])
    np.savetxt(path, columns, "%.17g", ",", header=header, comments="")
    problem = load_problem(path, discount=0.9)
    if of_states:
        phi, here, there = np.eye(3), state, np.eye(3)
        ratio = (problem.policy / problem.behaviour)[state, action]
    else:
        phi, here, there, ratio = np.eye(6), 2 * state + action, problem.choices.toarray(), 1.0
    next_phi, chance = there[following] * ~ended[:, None], np.full(300, 1 / 300)
    rows = brute.Table(phi[here], next_phi, reward, chance, ratio * np.ones(300))
    assert_agrees(check(phi, problem=problem, batch_size=8).run, rows, 0.9)


def test_the_smallest_float_is_a_stable_step():
    run = check([[1], [2]], [[2], [2]], discount=0.8, batch_size=1, step_size=5e-324).run
    assert (run.verdict, run.updates > 1e300) == ("stable", True)


def test_a_singular_krylov_system_gives_a_witness_that_proves_nothing():
    phi, next_phi = np.array([[1.0], [2.0]]), np.array([[2.0], [2.0]])
    rows = Transitions(phi, next_phi, np.zeros(2), np.full(2, 0.5), np.zeros(2))
    update = TD().one_step(
        project(DataSource.of(Batch.of(phi=phi, next_phi=next_phi), 0.8)).operator
    )
    forms = steps.Forms(SecondMoment(update, [rows], 1), np.eye(1))
    forms.hessenberg[0, 0] = 4.0
    assert forms.moment.certify(forms.at(0.25), 0.25) == "undecided"
