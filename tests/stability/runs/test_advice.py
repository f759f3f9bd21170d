"""Advice, followed in plain sampled loops, and the remedies that carry it."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import scipy.sparse

from stablerep import InputError, Run, check, features, load_problem, priorities, repair, stabilise
from stablerep.cli.wording import explain
from stablerep.stability.algorithms.td import TD
from tests.benchmarks import remedies, targets
from tests.support import brute, cases, followers


@pytest.mark.slow
def test_the_first_advice_works_on_random_problems_maps_and_tasks():
    found = [followers.outcome(seed, most=10_000, repeats=4) for seed in range(45)]
    endings = Counter(ending for *_, ending in found)
    assert endings["diverged"] == endings["far"] == endings["no advice"] == 0
    assert endings["near"] >= 20
    followed = {(kind, remedy is None) for kind, remedy, ending in found if ending == "near"}
    assert {kind for kind, _ in followed} == {"random", "map", "gym"}
    assert {plain for _, plain in followed} == {True, False}


def unstable_cases(count):
    baird = load_problem("baird")  # whose span is stable
    baird, phi = replace(baird, reward=np.arange(7.0)), baird.example.features[:, 1:]
    yield baird, phi, check(phi, problem=baird, batch_size=16)
    for seed in range(count):
        problem = cases.random_problem(seed, episodic=seed % 2)
        phi = cases.random_features(seed, problem, 2 + seed % 3)
        phi = phi[:6] if seed % 4 == 0 else phi
        if (found := check(phi, problem=problem, batch_size=16)).verdict == "unstable":
            yield problem, phi, found


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:dropped")
def test_each_remedy_carries_the_run_after_its_change_or_a_caveat():
    seen = set()
    for problem, phi, found in unstable_cases(70):
        for remedy in found.remedies:
            assert remedy.run or remedy.name in ("emphatic", "trace")
            if not remedy.run:
                assert remedy.caveat
                continue
            changed, priority, how = phi, 1.0, {"discount": problem.discount}
            if remedy.name in ("whiten", "reduce"):
                changed = phi @ stabilise(phi, problem=problem, reduce=True)
            elif remedy.name == "extend":
                changed = repair(problem, phi)
            elif remedy.name == "reweight":
                priority = priorities(problem, of_states=len(phi) == 6)
            else:
                key = {"tdc": "step_ratio", "weight-decay": "decay"}.get(remedy.name, remedy.name)
                how[key] = remedy.value
            exact = brute.Moments(brute.table(problem, changed, priority), batch=16, **how)
            run = remedy.run
            assert run.max_step_size == pytest.approx(exact.largest_step, rel=1e-3)
            assert run.noise == pytest.approx(exact.noise(run.step_size), rel=1e-3)
            assert bool(remedy.caveat) == (run.updates > 1e9)
            seen.add(remedy.name)
        order = [(bool(r.caveat), round(r.relative_td_error, 5)) for r in found.remedies]
        assert order == sorted(order)
    assert seen == {"whiten", "reweight", "tdc", "extend", "reduce", "discount", "weight-decay"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:dropped")
def test_remedies_from_rows_have_the_runs_that_they_have_with_a_model():
    seen = set()
    for problem, phi, modelled in unstable_cases(40):
        if len(phi) == problem.size:
            rows, runs = brute.table(problem, phi), {r.name: r.run for r in modelled.remedies}
            keys = {"reward": rows.reward, "weight": rows.chance, "discount": problem.discount}
            for remedy in check(rows.phi, rows.next_phi, batch_size=16, **keys).remedies:
                if remedy.name in ("discount", "weight-decay"):  # whose values need no model
                    how = {"discount": problem.discount, remedy.name.split("-")[-1]: remedy.value}
                    exact, run = brute.Moments(rows, batch=16, **how), remedy.run
                    assert run.max_step_size == pytest.approx(exact.largest_step, rel=1e-3)
                    assert exact.distance(run.step_size, run.updates) < 0.2
                elif remedy.name in runs:
                    expected = brute.numbers(runs[remedy.name])
                    assert brute.numbers(remedy.run) == pytest.approx(expected, rel=2e-3)
                else:
                    continue  # the model shows that it does not beat predicting 0
                seen.add(remedy.name)
    assert seen == {"whiten", "tdc", "reduce", "discount", "weight-decay"}


@pytest.mark.slow
def test_reweighting_brings_the_successor_basis_to_a_tenth_of_a_percent(rooms):
    phi = features(rooms, "successor-svd", 10)
    best, *others = check(phi, problem=rooms, batch_size=32).remedies
    assert (best.name, best.caveat) == ("reweight", "")
    assert best.relative_td_error == pytest.approx(0.00099, rel=5e-3)
    assert followers.follow(rooms, phi, best.run, np.random.default_rng(0), "reweight") < 0.15
    doubtful = {"trace": "variance", "tdc": "updates", "extend": "target network"}
    for listed in (others, check(phi, problem=rooms).remedies):
        assert "emphatic" not in [remedy.name for remedy in listed]
        assert {r.name for r in listed if r.caveat} == set(doubtful)
        assert all(doubtful[r.name] in r.caveat for r in listed if r.caveat)


@pytest.mark.parametrize("rewards", [{}, {"reward": [1]}])
def test_from_data_the_decay_is_doubled_and_the_horizon_halved(cli, rewards):
    # A = 1 − 1.25γ, so the critical discount is 0.8, and at γ = 0.9 the critical decay is 0.125.
    found = check([[1.0]], [[1.25]], discount=0.9, **rewards).remedies
    listed = {remedy.name: remedy.value for remedy in found if "shrinks" in remedy.note}
    assert listed == pytest.approx({"discount": 0.6, "weight-decay": 0.25}, abs=1.1e-3)
    assert not any(remedy.caveat for remedy in found)
    np.savez("rows.npz", phi=[[1.0]], next_phi=[[1.25]], **rewards)
    assert cli("check", "rows.npz", "--discount", 0.9, code=3).out.count("shrinks") == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", remedies.NAMES)
def test_with_a_model_the_decay_and_the_discount_are_about_the_most_accurate(name):
    problems = islice(remedies.unstable_problems(), 20)
    best, modelled, from_data = np.transpose([remedies.outcome(*case, name) for case in problems])
    assert np.median(modelled) < 1.1 * np.median(best)
    assert modelled.max() <= 1
    assert np.isfinite(from_data).all()
    assert np.median(from_data) < 1


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_size_of_the_rewards_changes_no_remedy(scale):
    problem, phi = next(remedies.unstable_problems())
    plain, scaled = (
        check(phi, problem=replace(problem, reward=size * problem.reward)).remedies
        for size in (1, scale)
    )
    assert {r.name: r.value for r in scaled} == {r.name: r.value for r in plain}


def test_a_remedy_that_does_not_beat_predicting_0_is_left_out(cli):
    # Q = (1, −1), to which the feature is orthogonal under ξ. So only another feature can help.
    np.savez("m.npz", P=[[0, 1], [0, 1]], r=[1.99, -0.01], xi=[2, 1], gamma=0.99)
    np.save("phi.npy", [[1], [2]])
    found = cli("check", "phi.npy", "--problem", "m.npz", "--json", code=3).json["remedies"]
    assert {remedy["name"] for remedy in found} == {"extend"}


def test_text_says_so_if_no_remedy_is_worth_taking():
    problem = cases.random_problem(270)
    found = check(cases.random_features(270, problem, 1), problem=problem)
    assert (found.verdict, found.remedies) == ("unstable", ())
    assert "other features" in " ".join(explain(found, TD(), None, quick=False, advised=True))


def test_the_advised_step_is_safe_with_a_target_network():
    ones = np.ones((100, 1))
    run = check(ones, ones, reward=np.ones(100), discount=0.9, batch_size=32).run
    assert run.step_size <= 1
    rows = brute.Table(ones, ones, np.ones(100), np.full(100, 0.01), np.ones(100))
    steps, periods = (
        np.array([run.step_size] * 3 + [run.max_step_size / 2]),
        np.array([1, 2, 10, 2]),
    )
    diverged = targets.diverges(rows, 0.9, 32, steps, periods, 1_000, size=10)
    assert diverged.tolist() == [False, False, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_the_advised_step_is_safe_with_a_target_network_on_each_kind_of_problem(seed):
    found = (targets.outcome(own, updates=(2_000, 2_000)) for own in range(seed, 100, 5))
    assert next(filter(None, found))[1] == ["bounded"] * 3


@pytest.mark.parametrize("algorithm", ["td", "tdc"])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csr_array])
def test_updates_under_priorities_suffice_where_the_data_are(algorithm, kind):
    # Two absorbing states, of which the replay all but ignores the one that has most of the data.
    problem = replace(cases.chain(np.eye(2), xi=[0.9, 0.1]), reward=np.ones(2), discount=0.5)
    how = {"priority": [1e-4, 1], "algorithm": algorithm, "batch_size": 32}
    run = check(kind(np.eye(2)), problem=problem, **how).run
    rows = brute.table(problem, np.eye(2), np.array(how["priority"]))
    exact = brute.Moments(rows, 0.5, 32, step_ratio=1.0 if algorithm == "tdc" else None)
    exact.gram[:2, :2] = np.diag(problem.xi)
    assert exact.distance(run.step_size, run.updates) < 0.15
    assert exact.distance(run.step_size, run.updates // 10) > 0.15


@pytest.mark.parametrize("of_states", [False, True])
def test_priorities_make_any_features_definite(of_states):
    for seed in range(10):
        problem = cases.random_problem(seed, episodic=seed % 2)
        priority, moves, xi = (
            priorities(problem, of_states=of_states),
            cases.dense(problem),
            problem.xi,
        )
        if of_states:
            moves, xi = problem.chain.toarray(), xi.reshape(6, 2).sum(axis=1)
        emphasis = np.linalg.solve(np.eye(len(xi)) - problem.discount * moves.T, xi)
        assert priority == pytest.approx(np.repeat(emphasis / xi, 1 + of_states))
        phi = cases.random_features(seed, problem)[: len(xi)]
        found = check(phi, problem=problem, priority=priority)
        assert found.positive_definite
        emphatic = check(phi, problem=problem, algorithm="emphatic").finding
        assert found.relative_td_error == pytest.approx(emphatic.relative_td_error)


def test_priorities_need_data_wherever_the_target_leads(cli):
    with pytest.raises(InputError, match="state 1"):
        priorities(cases.chain([[0, 1], [0, 1]], xi=[1, 0]))
    np.savez("model.npz", P=[[0, 1], [0, 1]], r=[0, 1], xi=[1, 0])
    np.save("phi.npy", [[1], [2]])
    flags = "repair", "phi.npy", "out.npz", "--reweight"
    assert "state 1" in cli(*flags, "--problem", "model.npz", code=3).err
    assert "--problem" in cli(*flags, "--discount", 0.9, code=2).err


@pytest.mark.parametrize("priority", [[1, 2, 3], [1, -1], [1, np.nan], [0, 0]])
def test_bad_priorities_are_refused(priority):
    with pytest.raises(InputError, match="priority"):
        check([1, 2], problem=load_problem("kolter"), priority=priority)


@pytest.mark.parametrize("of_states", [False, True])
def test_check_reads_back_what_repair_reweights_in_any_order_of_rows(cli, of_states):
    problem, phi, found = next(
        c for c in unstable_cases(70) if len(c[1]) == (6 if of_states else 12)
    )
    arrays = {"pi": problem.policy, "xi": problem.xi.reshape(6, 2), "gamma": problem.discount}
    moves = problem.transitions.toarray().reshape(6, 2, 6)
    np.savez(
        "m.npz",
        P=moves,
        r=problem.reward.reshape(6, 2),
        termination=(1 - moves.sum(2)).clip(0),
        **arrays,
    )
    np.save("phi.npy", phi)
    cli("repair", "phi.npy", "out.npz", "--problem", "m.npz", "--reweight")
    saved, remedy = dict(np.load("out.npz")), {r.name: r for r in found.remedies}["reweight"]
    assert (saved["phi"] == phi).all()
    shares = saved["priority"] / priorities(problem, of_states=of_states)
    assert shares == pytest.approx(np.full(12, shares[0]))
    turned = {
        key: rows.reshape(len(phi), -1)[::-1].reshape(rows.shape) for key, rows in saved.items()
    }
    np.savez("turned.npz", **turned)
    cli("repair", "turned.npz", "again.npz", "--problem", "m.npz")
    for name in ("out.npz", "turned.npz", "again.npz"):
        after = cli("check", name, "--problem", "m.npz", "--batch-size", 16, "--json").json
        assert after["relative_td_error"] == pytest.approx(remedy.relative_td_error)
        assert brute.numbers(Run(**after["run"])) == pytest.approx(
            brute.numbers(remedy.run), rel=1e-3
        )


@pytest.mark.parametrize("row", [[0.6, 0.8], [0.3, 0.7, 0.0]])
def test_the_step_after_weight_decay_is_safe_outside_the_row_space(row):
    phi = np.array([row])
    found = check(phi, 2 * phi, discount=0.9, reward=[1.0], batch_size=32)
    remedy = {r.name: r for r in found.remedies}["weight-decay"]
    rows = brute.Table(phi, 2 * phi, np.ones(1), np.ones(1), np.ones(1))
    exact, run = brute.Moments(rows, 0.9, 32, decay=remedy.value), remedy.run
    assert run.max_step_size < exact.largest_step < run.min_diverging_step_size
    theta = np.zeros(len(row))
    for _ in range(run.updates):
        theta += run.step_size * (phi[0] * (1 + 0.8 * phi[0] @ theta) - remedy.value * theta)
    assert theta == pytest.approx(exact.fixed, rel=0.1)
