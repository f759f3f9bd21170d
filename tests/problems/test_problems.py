"""Grids, arrays and samples."""

import io
import zipfile

import numpy as np
import pytest
import scipy.sparse

from stablerep import InputError, Problem, check, features, load_problem
from stablerep.problems.sampling import empirical
from tests.support import cases

ROOM = "#####\n#S..#\n#.#G#\n#####\n"


@pytest.fixture
def from_map(tmp_path):
    def load(text, **settings):
        (tmp_path / "map.txt").write_bytes(text.encode())
        return load_problem(tmp_path / "map.txt", **settings)

    return load


def test_four_rooms_is_the_papers_problem(rooms):
    assert rooms.policy.shape == (104, 4)
    assert rooms.describe(int(rooms.reward.argmax())) == "state (1, 11), action up"
    uniform = rooms.transitions.toarray().reshape(104, 4, 104).mean(axis=1)
    start = (rooms.states == "(9, 3)").astype(float)
    visits = sum(start @ np.linalg.matrix_power(uniform, t) for t in range(50))
    assert rooms.xi == pytest.approx(np.repeat(visits, 4) / 200, rel=1e-12)
    assert rooms.values == pytest.approx(rooms.reward + 0.99 * cases.dense(rooms) @ rooms.values)


@pytest.mark.parametrize("seed", range(5))
def test_the_target_is_greedy_for_the_optimal_values(seed):
    source = cases.random_problem(seed, states=7, actions=3)
    problem = Problem.from_arrays(source.transitions, source.reward, discount=0.9)
    q = np.zeros(problem.size)
    for _ in range(400):
        q = problem.reward + 0.9 * problem.transitions @ q.reshape(-1, 3).max(axis=1)
    assert problem.policy == pytest.approx(
        0.9 * np.eye(3)[q.reshape(-1, 3).argmax(axis=1)] + 0.1 / 3
    )


def test_ties_are_shared_or_go_to_the_first_action(from_map):
    assert from_map("S.\n.G", target={"epsilon": 0}).policy[0] == pytest.approx([0, 0.5, 0.5, 0])
    first = from_map("S.\n.G", target={"epsilon": 0, "ties": "first"})
    assert first.policy[0] == pytest.approx([0, 1, 0, 0])


def test_values_far_from_the_goal_still_rank_actions(from_map):
    corridor = from_map(
        "S" + "." * 300 + "G", discount=0.5, target={"epsilon": 0}, data={"horizon": 50}
    )
    assert (corridor.policy[:-1, 1] == 1).all()


@pytest.mark.parametrize(
    ("goal", "after"),
    [
        ("continue", [0, 1, 0]),
        ("absorb", [0, 0, 1]),
        ("restart", [1, 0, 0]),
        ("terminate", [0, 0, 0]),
    ],
)
def test_what_follows_a_step_left_from_the_goal(from_map, goal, after):
    problem = from_map("S.G", goal=goal)
    assert problem.transitions.toarray()[11] == pytest.approx(after)
    assert problem.reward.tolist() == [0] * 8 + [1] * 4
    assert problem.xi.sum() == pytest.approx(1)


def test_slip_and_uniform_mix(from_map):
    problem = from_map("S.G", slip=0.4, data={"horizon": 1, "uniform_mix": 0.3})
    assert problem.transitions.toarray()[5] == pytest.approx([0.1, 0.2, 0.7])
    assert problem.xi == pytest.approx(0.7 * np.repeat([0.25, 0, 0], 4) + 0.3 / 12)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ROOM.replace("\n", "\r\n"),
        ROOM.replace(".", " ").lower(),
        "\n" + "".join(f"  {line}  \n\n" for line in ROOM.split()),
    ],
)
def test_maps_as_people_type_them(from_map, text):
    clean, messy = from_map(ROOM), from_map(text)
    assert messy.states.tolist() == clean.states.tolist()
    assert messy.values.tolist() == clean.values.tolist()


def test_a_walled_off_room_is_dropped_with_a_note(from_map):
    problem = from_map("S.G#..\n...#..")
    assert len(problem.states) == 6
    assert "dropped 4 of 10 states" in problem.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nS.#G", "line 2, column 4"),
        ("###", "only walls"),
        ("S..\n..\n..G", "line 2, column 3: the map is ragged"),
        ("S..\n.x.\n..G", "line 2, column 2: 'x'"),
        ("  \n", "empty"),
    ],
)
def test_a_bad_map_is_refused_with_its_cause(from_map, text, message):
    with pytest.raises(InputError, match=message):
        from_map(text)


def test_a_map_without_start_or_goal_gives_the_random_walk(from_map):
    problem = from_map(".....\n..#..")
    assert problem.start == pytest.approx(1 / 9)
    assert not problem.reward.any()
    phi = features(problem, "laplacian", 2)
    eigenvalues, vectors = np.linalg.eigh(problem.chain.toarray())
    assert eigenvalues[-2:] == pytest.approx([0.9534, 1], abs=5e-5)
    by_state = problem.choices @ phi
    assert vectors[:, -2:] @ (vectors[:, -2:].T @ by_state) == pytest.approx(by_state, abs=1e-9)


@pytest.mark.parametrize("goal", ["continue", "terminate"])
def test_a_map_that_is_longer_than_the_horizon_is_refused(from_map, goal):
    with pytest.raises(InputError, match=r"data\.horizon.*data\.uniform_mix"):
        from_map(f"S{'.' * 58}G", goal=goal)
    assert from_map("S.G", goal=goal).horizon == 50
    assert load_problem("maze", options={"size": 40}).horizon == 50


def test_a_long_map_is_stable_with_data_everywhere(from_map):
    problem = from_map(f"S{'.' * 58}G", data={"uniform_mix": 1})
    found = check(np.minimum(np.arange(60.0) + 1, 12), problem=problem)
    assert (found.verdict, found.margin) == ("stable", pytest.approx(0.2848, abs=5e-5))


def test_a_discount_that_hides_the_best_action_is_refused(from_map):
    with pytest.raises(InputError, match=r"target\.file"):
        from_map("S.G", discount=1 - 1e-9)


def test_the_values_of_a_filled_chain_are_accurate_in_each_entry():
    moves = np.tril(np.ones((300, 300)), 1) * 1e-6 + np.eye(300, k=1)
    problem = Problem.from_arrays(moves / moves.sum(1)[:, None], np.eye(300)[-1], gamma=0.5)
    assert problem.values == pytest.approx(problem.solve(problem.reward, 0.5), rel=1e-9, abs=0)


THIRDS = np.full((3, 2, 3), 1 / 3)


def test_float32_thirds_are_accepted():
    problem = Problem.from_arrays(THIRDS.astype(np.float32), np.ones((3, 2)))
    assert problem.values == pytest.approx(100, rel=1e-12)


@pytest.mark.parametrize(
    ("value", "message"),
    [(1 / 3 - 0.1, "sums to 0.9 at"), (-0.25, "is -0.25 at"), (np.nan, "is nan at")],
)
def test_a_bad_row_is_refused_with_its_place(value, message):
    moves = THIRDS.copy()
    moves[2, 1, 0] = value
    with pytest.raises(InputError, match=f"{message} state 2, action 1"):
        Problem.from_arrays(moves, np.ones((3, 2)))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": np.full((3, 3, 3), 1 / 3), "r": np.ones((3, 3))}, r"problem\.layout"),
        ({"P": np.ones((2, 3))}, r"shape \(2, 3\)"),
        ({"r": np.ones((2, 3))}, r"r has shape \(2, 3\)"),
        ({"pi": np.ones((3, 2))}, "pi sums to 2 at state 0"),
        ({"xi": np.zeros(6)}, "zero everywhere"),
        ({"gamma": 1.5}, r"gamma is 1\.5"),
        ({"gamma": 1.0}, "from state 0 an episode never ends"),
        ({"r": np.array([{}] * 6)}, "pickled"),
    ],
)
def test_a_bad_model_file_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "m.npz", **{"P": THIRDS, "r": np.ones((3, 2))} | arrays)
    with pytest.raises(InputError, match=message):
        load_problem(tmp_path / "m.npz")


def test_a_huge_array_is_refused_from_its_header(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 4, 10**5)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("P.npy", header.getvalue())
    with pytest.raises(InputError, match="past the limit"):
        load_problem(tmp_path / "m.npz")


def test_both_axis_orders_and_sparse_input_give_one_problem(tmp_path):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2, 4))
    np.savez(
        tmp_path / "m.npz", p=moves.swapaxes(0, 1), R=rewards.swapaxes(0, 1), gamma=np.float32(0.8)
    )
    swapped = load_problem(tmp_path / "m.npz")
    expected = (moves * rewards).sum(axis=2)
    sparse = Problem.from_arrays(
        scipy.sparse.csr_array(moves.reshape(8, 4)), expected, discount=0.8
    )
    assert swapped.discount == 0.8
    assert swapped.values == pytest.approx(sparse.values)
    assert Problem.from_arrays(moves, rewards, discount=0.8).values == pytest.approx(sparse.values)


def test_termination_is_missing_mass():
    problem = Problem.from_arrays([[0.5]], [1.0], termination=[0.5], discount=0.9)
    assert problem.values == pytest.approx([1 / (1 - 0.45)])


def test_a_key_that_the_source_would_ignore_is_refused():
    with pytest.raises(InputError, match=r"problem\.slip applies to"):
        load_problem("baird", slip=0.1)


@pytest.mark.parametrize("known_policy", [False, True])
def test_the_empirical_model_tends_to_the_true_one(known_policy):
    problem = cases.random_problem(3, episodic=True)
    estimate = empirical(problem, 10**13, known_policy, np.random.default_rng(0))
    assert cases.dense(estimate) == pytest.approx(cases.dense(problem), abs=1e-4)


@pytest.mark.parametrize("known_policy", [False, True])
def test_an_unseen_pair_stays_put_and_follows_the_policy(rooms, known_policy):
    estimate = cases.dense(empirical(rooms, 1, known_policy, np.random.default_rng(0)))
    goal = int(rooms.reward.argmax())
    assert estimate[goal, goal : goal + 4] == pytest.approx(rooms.policy[goal // 4])
    assert estimate.sum(axis=1) == pytest.approx(1)
