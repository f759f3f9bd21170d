"""Gradients, optimisers, replay, and what the recipes learn."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from stablerep import Problem, check, errors, features, load_problem
from stablerep.linalg.seeds import generator
from stablerep.methods.krylov import reward_powers
from stablerep.methods.learned import recipes
from stablerep.methods.learned.learners import learn
from stablerep.methods.learned.optimisers import Adam, Sgd
from stablerep.methods.learned.recipes import RECIPES
from stablerep.methods.learned.replay import Replay
from stablerep.methods.learned.training import Budget, initial_parameters, normalise, regression
from stablerep.problems.sampling import outcomes
from tests.support import cases

D, BATCH = 3, 16
PROBLEM = cases.random_problem(0, states=4, episodic=True)
ROLLOUTS = RECIPES["krylov"].model_copy(update={"targets": "rollouts"})
TARGETS = {n: recipes.targets(PROBLEM, RECIPES[n], D) for n in ("schur", "bootstrapped-krylov")}
TARGETS["krylov"] = recipes.targets(PROBLEM, RECIPES["krylov"], D)
TARGETS["rollouts"] = recipes.targets(PROBLEM, ROLLOUTS, D)


def draw(count, balanced=False):
    return Replay(outcomes(PROBLEM), PROBLEM.size, balanced, np.random.default_rng(0)).draw(count)


@pytest.mark.parametrize("biases", [0, 2])
@pytest.mark.parametrize("penalty", [0.0, 0.3])
def test_gradients_match_finite_differences(penalty, biases):
    rng, batch, size = np.random.default_rng(1), draw(BATCH), PROBLEM.size
    table, wanted = rng.normal(size=(size + D + biases, D)), rng.normal(size=(BATCH, D))

    def loss(parameters):
        outer, inner = parameters[-2:] if biases else (0, 0)
        phi = np.eye(size)[batch.pairs] @ parameters[:size] + inner
        others = [(phi[i] @ phi[j]) ** 2 for i in range(BATCH) for j in range(BATCH) if i != j]
        orthogonality = np.mean(others) - 2 * np.mean(np.sum(phi**2, axis=1)) + D
        f = phi @ parameters[size : size + D] + outer
        return np.sum((f - wanted) ** 2) / BATCH + penalty * orthogonality

    rows = np.r_[batch.pairs, size : len(table)][None]
    gradient, stepped = np.empty((*rows.shape, D)), table.copy()
    (value,) = regression(table[rows], wanted[None], 1 / BATCH, penalty, gradient)
    Sgd(stepped).step(rows, gradient, np.ones(1))
    nudges = 1e-6 * np.eye(table.size).reshape(-1, *table.shape)
    numerical = [(loss(table + nudge) - loss(table - nudge)) / 2e-6 for nudge in nudges]
    assert (table - stepped).ravel() == pytest.approx(numerical, abs=1e-6)
    assert value == pytest.approx(loss(table))


@pytest.mark.parametrize("biases", [False, True])
def test_the_training_loop_is_the_papers_schur_recipe_written_plainly(biases):
    changes = {"biases": biases, "target_period": 5, "step_size": 0.1}
    recipe, size = RECIPES["schur"].model_copy(update=changes), PROBLEM.size
    replay = Replay(outcomes(PROBLEM), size, False, generator(0, "sgd", "schur"))
    table, head = np.split(initial_parameters(replay, recipe, D)[: size + D], [size])
    inner, outer = np.zeros((2, D))
    for _ in range(4):
        log = replay.draw(5 * BATCH)
        following = np.vstack([PROBLEM.choices @ (table + inner), np.zeros(D)])[log.next_states]
        for pairs, wanted in zip(np.split(log.pairs, 5), np.split(following, 5), strict=True):
            phi = table[pairs] + inner
            slope = 0.1 * 2 * (phi @ head + outer - wanted) / (BATCH * D)
            back = slope @ head.T
            table, head = table - np.eye(size)[pairs].T @ back, head - phi.T @ slope
            inner, outer = inner - biases * back.sum(0), outer - biases * slope.sum(0)
        norms = np.sqrt(PROBLEM.xi @ (table + inner) ** 2)
        table, inner, head = table / norms, inner / norms, norms[:, None] * head
    *_, last = learn(PROBLEM, "schur", recipe, Budget(D, BATCH, 20, 1), [0])
    assert last.features[0] == pytest.approx(table + inner, abs=1e-12)


@pytest.mark.parametrize("objective", TARGETS)
def test_targets_have_the_right_expectation(objective):
    rng, batch = np.random.default_rng(1), draw(160_000, balanced=True)
    phi, head = rng.normal(size=(PROBLEM.size, D)), rng.normal(size=(D, D))
    biases = rng.normal(size=(2, D))
    f = phi @ head + biases[0]
    expected = {
        "schur": PROBLEM.step(phi),
        "bootstrapped-krylov": np.column_stack([PROBLEM.reward, PROBLEM.step(f)[:, :-1]]),
    }.get(objective, reward_powers(PROBLEM, D))
    wanted = TARGETS[objective](np.vstack([phi, head, biases]), batch, rng)
    for pair in range(PROBLEM.size):
        own = wanted[batch.pairs == pair]
        assert len(own) == 20_000
        assert own.mean(axis=0) == pytest.approx(
            expected[pair], abs=5 * wanted.std() / np.sqrt(len(own))
        )


def test_logged_replay_follows_xi():
    shares = np.bincount(draw(200_000).pairs) / 200_000
    assert shares == pytest.approx(PROBLEM.xi, abs=5 * 0.5 / np.sqrt(200_000))


def test_adam_equals_the_textbook_on_dense_gradients():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, 3))
    plain, first, second, adam = table.copy(), 0, 0, Adam(table)
    for t in range(1, 700):
        rows = np.minimum(rng.geometric(0.2, (1, 6)), 39)
        gradient, dense = rng.normal(size=(1, 6, 3)) * [1, 1e-4, 1e-9], np.zeros_like(plain)
        np.add.at(dense, rows[0], gradient[0])
        first, second = 0.9 * first + 0.1 * dense, 0.999 * second + 0.001 * dense**2
        plain -= 0.01 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
        adam.step(rows, gradient, np.array([0.01]))
    assert table == pytest.approx(plain, abs=1e-12)


def test_a_rowwise_step_of_one_lands_on_the_mean_target():
    table, rows, gradient = (
        np.array([[5.0], [7.0], [1.0]]),
        np.array([[0, 0, 1, 2]]),
        np.empty((1, 4, 1)),
    )
    regression(table[rows], np.array([[[1.0], [2.0], [3.0]]]), 0.25, 0.0, gradient)
    Sgd(table, 2 * 0.25).step(rows, gradient, np.ones(1))
    assert table[:2, 0] == pytest.approx([1.5, 3])


@pytest.mark.parametrize("kind", ["norms", "qr"])
def test_normalising_factors_the_features(kind):
    phi = cases.random_features(0, PROBLEM)
    q, r = normalise(phi, PROBLEM.xi, kind)
    gram = q.T @ np.diag(PROBLEM.xi) @ q
    assert q @ r == pytest.approx(phi)
    assert (gram if kind == "qr" else np.diag(np.diag(gram))) == pytest.approx(np.eye(D))


@pytest.mark.parametrize("name", RECIPES)
def test_a_seed_gives_the_same_bits_in_any_company(rooms, name):
    budget = Budget(steps=300, records=2)
    *_, together = learn(rooms, name, RECIPES[name], budget, range(3))
    *_, alone = learn(rooms, name, RECIPES[name], budget, [2])
    assert np.array_equal(together.features[2], alone.features[0])
    assert together.loss[2] == alone.loss[0]
    assert not np.array_equal(together.features[1], alone.features[0])


@pytest.mark.parametrize("name", RECIPES)
def test_only_the_papers_krylov_recipe_learns_from_more_than_the_log(name):
    other = cases.random_problem(1, states=4, episodic=True)
    logged = replace(PROBLEM, log=outcomes(PROBLEM))
    swapped = replace(logged, transitions=other.transitions, reward=other.reward)
    relogged = replace(logged, log=outcomes(other))
    recipe = RECIPES[name].model_copy(update={"step_size": 0.01})
    own, with_other_model, with_other_log = (
        [*learn(problem, name, recipe, Budget(D, BATCH, 300, 1), [0])][-1].features
        for problem in (logged, swapped, relogged)
    )
    assert np.isfinite(own).all()
    assert np.array_equal(own, with_other_model) == (name != "krylov")
    assert not np.array_equal(own, with_other_log)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "aim"), [("orthogonal-schur", "schur"), ("bootstrapped-krylov", "orthogonal-krylov")]
)
def test_our_recipes_find_the_exact_span_of_a_small_grid(tmp_path, name, aim):
    (tmp_path / "map.txt").write_text("S...\n.#.G\n")
    problem = load_problem(tmp_path / "map.txt")
    learned = features(problem, name, 3, steps=8_000)
    exact = cases.projector(problem, features(problem, aim, 3))
    assert cases.projector(problem, learned) == pytest.approx(exact, abs=0.01)
    assert learned.T @ np.diag(problem.xi) @ learned == pytest.approx(np.eye(3))
    assert check(learned, problem=problem).verdict == "stable"


@pytest.mark.slow
def test_orthogonal_schur_copes_with_many_pairs_and_a_run_that_ends_mid_pass():
    states = np.arange(2_000)
    following = np.where(states >= 8, states // 2, (states + 1) % 4 + 4 * (states // 4))
    moves = scipy.sparse.eye_array(2_000, format="csr")[following]
    problem = Problem.from_arrays(moves, states % 2, xi=np.ones(2_000))
    *_, last = learn(problem, "it", RECIPES["orthogonal-schur"], Budget(8, 8, 10_105, 1), [0])
    assert errors(problem, last.features[0]).invariance_error < 1e-8


def test_a_csv_problem_is_learned_from_its_own_rows(tmp_path):
    (tmp_path / "log.csv").write_text("state,action,reward,next_state\na,x,1,b\nb,x,0,c\nc,x,0,a\n")
    problem = load_problem(tmp_path / "log.csv")
    tiny = RECIPES["bootstrapped-krylov"].model_copy(update={"log_size": 1})  # which must not apply
    *_, last = learn(problem, "own", tiny, Budget(d=3, steps=1_000), [0])
    assert errors(problem, last.features[0]).relative_td_error < 1e-9
