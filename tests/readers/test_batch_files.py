"""Batches as replay buffers save them. Nothing that changes the answer is ignored."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import stablerep

# A = ½(1 − γ) + ½(1 − 3γc), where c is the second row's continuation.
ROWS = {"phi": [[1.0], [1.0]], "next_phi": [[1.0], [3.0]]}


@pytest.fixture
def checked(cli):
    def run(*flags, code=0, **arrays):
        np.savez("batch.npz", **ROWS | arrays)
        words = ["check", "batch.npz", *(flags or ("--discount", 0.9))]
        return cli(*words, code=2).err if code == 2 else cli(*words, "--json", code=code).json

    return run


@pytest.mark.parametrize(
    "name", ["mask", "masks", "discount", "discounts", "not_done", "notDones", "nonterminal"]
)
@pytest.mark.parametrize("mask", [[1.0, 0.0], [[True], [False]]])
def test_a_mask_is_read_as_continuation(checked, name, mask):
    found = checked(**{name: mask})
    assert found["margin"] == pytest.approx(0.55)
    assert "50%" in found["notes"][0]


def test_continuation_scales_each_rows_discount(checked):
    assert checked(code=3)["margin"] == pytest.approx(-0.8)
    assert checked(continuation=[1, 0.1])["margin"] == pytest.approx(0.55 - 0.135)


@pytest.mark.parametrize("ending", [{"terminated": [0, 1]}, {"dones": [1.0, 1.0]}])
def test_a_mask_may_come_with_endings_that_agree(checked, ending):
    assert checked(masks=[1, 0], **ending)["margin"] == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"masks": [0, 1], "terminated": [0, 1]}, "contradicts `terminated`"),
        ({"masks": [1, 1], "terminated": [0, 1]}, "contradicts `terminated`"),
        ({"masks": [0, 1], "dones": [0, 1]}, "contradicts `dones`"),
        ({"masks": [1, 1], "dones": [0, 1]}, "`dones`"),
        ({"masks": [1, 0], "not_done": [1, 1]}, "unlike `masks`"),
        ({"masks": [1, 0], "continuation": [1, 1]}, "`continuation`"),
        ({"dones": [0, 1], "continuation": [0.9, 0.9]}, "`dones`"),
        ({"discounts": [0.9, 0]}, "as `continuation`"),
        ({"discount": [0.9, 0.9]}, "as `continuation`"),
        ({"mask": [1, np.nan]}, "nan at row 1"),
        ({"mask": [[1, 0], [1, 1]]}, "`mask`"),
        ({"mask": np.array([1, {}])}, "pickled"),
        ({"discount": 1.5}, "one number in [0, 1]"),
        ({"discount": 0.5, "gamma": 0.6}, "Keep one"),
        ({"done_mask": [0, 1]}, "--ignore done_mask"),
        ({"n_steps": [1, 3]}, "--ignore n_steps"),
        ({"importance_weights": [1, 3]}, "--ignore importance_weights"),
        ({"rewards": [1, 3]}, "--ignore rewards"),
        (
            {"next_phi": np.ones((2, 3, 1)), "next_action_mask": np.ones((2, 3))},
            "--ignore next_action_mask",
        ),
        ({"Phi": [[1], [2]]}, "an array twice"),
    ],
)
def test_an_array_that_may_change_the_answer_is_not_ignored(checked, arrays, message):
    assert message in " ".join(checked(code=2, **arrays).split())


@pytest.mark.parametrize("arrays", [{"discount": np.float32(0.1)}, {"gamma": [0.1]}])
def test_one_number_is_the_files_discount_and_the_flag_beats_it(checked, arrays):
    assert checked("--quiet", **arrays)["margin"] == pytest.approx(0.8)
    beaten = checked(code=3, **arrays)
    assert beaten["margin"] == pytest.approx(-0.8)
    assert "--discount overrides" in beaten["notes"][0]


def test_in_a_batch_of_one_row_only_a_scalar_is_the_discount(checked):
    row = {"phi": [[1.0]], "next_phi": [[1.0]]}
    assert checked("--quiet", gamma=0.5, **row)["margin"] == pytest.approx(0.5)
    assert checked(discount=[0], **row)["margin"] == pytest.approx(1)
    assert "`gamma`" in checked(code=2, gamma=[0.5], **row)


def test_vector_environments_give_a_row_for_each_step_of_each(checked):
    arrays = {name: np.tile(rows, (5, 1, 1)) for name, rows in ROWS.items()}
    assert arrays["phi"].shape == (5, 2, 1)
    assert checked(masks=np.tile([1, 0], (5, 1)), **arrays)["margin"] == pytest.approx(0.55)


def test_unused_arrays_are_named_and_never_unpickled(checked):
    arrays = {"infos": np.array([{}, {}]), "actions": [0, 1], "episode": [b"\xc3\xa9", b"b"]}
    found = checked("--discount", 0.9, "--ignore", "actions", code=3, **arrays)
    assert "(infos, actions)" in found["notes"][0]


def test_what_macos_leaves_beside_the_arrays_is_passed_over(cli):
    Path("batch").mkdir()
    for name, rows in ROWS.items():
        np.save(f"batch/{name}.npy", rows)
        Path(f"batch/._{name}.npy").write_bytes(b"\0\5\x16\7")
    shutil.move(shutil.make_archive("batch", "zip", "batch"), "batch.npz")
    for path in ("batch", "batch.npz"):
        found = cli("check", path, "--discount", 0.9, "--json", code=3).json
        assert found["margin"] == pytest.approx(-0.8)


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "dia_array"])
def test_a_folder_may_hold_sparse_rows(cli, kind):
    Path("batch").mkdir()
    for name, rows in ROWS.items():
        scipy.sparse.save_npz(f"batch/{name}.npz", getattr(scipy.sparse, kind)(np.array(rows)))
    np.save("batch/masks.npy", [1, 0])
    assert cli("check", "batch", "--discount", 0.9, "--json").json["margin"] == pytest.approx(0.55)


def test_sparse_features_for_a_model(cli):
    scipy.sparse.save_npz("phi.npz", scipy.sparse.csr_array([[1.0], [2.0]]))
    found = cli("check", "phi.npz", "--problem", "tsitsiklis-van-roy", "--json", code=3).json
    assert found["margin"] == pytest.approx(2.5 - 3 * 0.99)


def rank_three(bits):
    rng = np.random.default_rng(0)
    fraction, exponent = np.frexp(rng.normal(size=(400, 3)) @ rng.normal(size=(3, 6)))
    return np.ldexp(np.round(fraction * 2**bits) / 2**bits, exponent).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "bits", "cut"), [("bfloat16", 8, "8e-03"), ("float16", 11, "1e-03")]
)
def test_half_precision_saved_as_float32_is_noticed(checked, name, bits, cut):
    phi = rank_three(bits)
    notes = " ".join(checked(phi=phi, next_phi=phi / 2)["notes"])
    assert f"look like {name} numbers" in notes
    assert f"--rank-tol {cut}" in notes
    assert stablerep.check(phi, phi / 2, discount=0.9, rank_tol=float(cut)).rank == 3


@pytest.mark.parametrize("phi", [rank_three(24), np.array([[200.0, 201], [201, 202]])])
def test_other_features_are_not_taken_for_half_precision(phi):
    assert "float16" not in " ".join(stablerep.check(phi, phi / 2, discount=0.9).notes)


def test_a_folders_other_files_are_named_or_refused(cli):
    Path("batch").mkdir()
    for name, rows in ROWS.items():
        np.save(f"batch/{name}.npy", rows)
    Path("batch/DONE").touch()
    Path("batch/weights.pt").write_text("a network")
    words = "check", "batch", "--discount", 0.9
    assert "weights" in cli(*words, code=3).err
    np.savetxt("batch/masks.csv", [1, 0])
    assert "masks.npy" in cli(*words, code=2).err
    np.save("batch/masks.npy", [1, 0])
    assert cli(*words, "--json").json["margin"] == pytest.approx(0.55)


@pytest.mark.parametrize(
    "table",
    [
        scipy.sparse.coo_array(([True, True], ([0, 0], [0, 0]))),
        scipy.sparse.csr_array(([True, True], [0, 0], [0, 2])),
    ],
)
def test_a_repeated_true_in_a_sparse_array_counts_once(table):
    assert stablerep.check([[True]], table, discount=0.9).margin == pytest.approx(0.1)
    assert stablerep.Problem.from_arrays(table, [1], gamma=0.9).values == pytest.approx([10])
    assert table.nnz == 2


def test_a_folder_may_hold_a_dense_array_as_npz_but_no_array_twice(cli):
    Path("batch").mkdir()
    np.savez_compressed("batch/phi.npz", ROWS["phi"])
    np.save("batch/next_phi.npy", ROWS["next_phi"])
    np.savez("batch/extras.npz", a=[1], b=[2])
    words = "check", "batch", "--discount", 0.9, "--ignore", "extras"
    assert cli(*words, "--json", code=3).json["margin"] == pytest.approx(-0.8)
    scipy.sparse.save_npz("batch/next_phi.npz", scipy.sparse.csr_array(ROWS["phi"]))
    assert "both next_phi.npy and next_phi.npz" in cli(*words, code=2).err
    np.savez("batch/phi.npz", **ROWS)
    assert "phi.npz holds" in cli(*words, code=2).err


def test_a_zip_file_of_another_library_is_not_called_damaged(cli):
    with zipfile.ZipFile("batch.pt", "w") as archive:
        archive.writestr("batch/data.pkl", b"")
    assert "format" in cli("check", "batch.pt", "--discount", 0.9, code=2).err
