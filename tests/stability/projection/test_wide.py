"""Sparse and wide features get the answers of the plain route."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from stablerep import InputError, Monitor, check, errors, limits, repair, stabilise
from stablerep.stability.projection import moments
from tests.support import cases, hazards, wide


def same(found, expected, but=()):
    found, expected = found.to_dict(), expected.to_dict()
    for key in set(expected) - {"finding", "remedies", "notes", *but}:
        value = expected[key]
        close = isinstance(value, float | list)
        assert found[key] == (pytest.approx(value, rel=1e-6, abs=1e-9) if close else value), key
    assert [r["name"] for r in found["remedies"]] == [r["name"] for r in expected["remedies"]]


def tiled(pull, rows=1_500):
    phi, next_phi = wide.tile_coding(rows, 4, 4, 2, pull)
    rng = np.random.default_rng(1)
    columns = {
        "reward": rng.random(rows),
        "weight": rng.random(rows),
        "terminated": rng.random(rows) < 0.01,
    }
    return phi, next_phi, columns if pull else {}


@pytest.mark.parametrize(("pull", "verdict"), [(0, "stable"), (3, "unstable")])
@pytest.mark.parametrize(
    "kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, scipy.sparse.lil_array]
)
def test_tile_coding_is_judged_from_sums_as_its_dense_rows_are(monkeypatch, pull, verdict, kind):
    phi, next_phi, columns = tiled(pull)
    expected = check(phi.toarray(), next_phi.toarray(), discount=0.99, **columns)
    assert (expected.verdict, expected.rank < expected.dimension) == (verdict, True)
    monkeypatch.delattr(moments.RunningQR, "with_rows")
    same(check(kind(phi.astype(bool)), kind(next_phi), discount=0.99, **columns), expected)
    monitors = [Monitor(0.99), Monitor(0.99)]
    for k, rows in enumerate(np.array_split(np.arange(1_500), 9)):
        monitors[k % 2].update(
            kind(phi[rows]), next_phi[rows].toarray(), **{n: c[rows] for n, c in columns.items()}
        )
    same(
        monitors[0].merge(pickle.loads(pickle.dumps(monitors[1]))).check(),
        expected,
        but=["diverging_pairs"],
    )


@pytest.mark.slow
def test_sparse_resamples_are_judged_as_dense_ones():
    phi, next_phi, columns = tiled(1)
    shares = [
        check(
            *sides, discount=0.99, bootstrap=12, episode=np.arange(1_500) // 50, **columns
        ).stable_share
        for sides in ((phi, next_phi), (phi.toarray(), next_phi.toarray()))
    ]
    assert 0 < shares[0] == shares[1] < 1


@pytest.mark.slow
def test_sparse_hazards_get_no_wrong_verdict():
    counts, wrong = hazards.compare(range(300), scipy.sparse.csr_array)
    assert wrong == []
    assert counts["verdict", 0, "undecided"] == 0 < counts["verdict", 0, "right"]


def test_columns_that_sums_cannot_tell_apart_are_read_again_or_undecided():
    phi = scipy.sparse.csr_array([[1, 1], [1e-8, -1e-8]])
    next_phi, monitor = scipy.sparse.csr_array([[0, 0], [2e-8, -2e-8]]), Monitor(0.9)
    monitor.update(phi, next_phi)
    assert (check(phi, next_phi, discount=0.9).verdict, monitor.check().verdict) == (
        "unstable",
        "undecided",
    )
    assert any("dependent" in note for note in monitor.check().notes)


@pytest.mark.slow
def test_sparse_features_with_a_model_get_the_dense_answers():
    seen = set()
    for seed in range(40):
        problem, rng = cases.random_problem(seed), np.random.default_rng(seed)
        phi = np.hstack([np.eye(3)[rng.integers(3, size=12)] for _ in range(3)]) * rng.integers(
            1, 4, (12, 1)
        )
        found = check(sparse := scipy.sparse.csc_array(phi), problem=problem)
        same(found, check(phi, problem=problem))
        for how in ({"trace": 0.5}, {"algorithm": "emphatic"}, {"algorithm": "q-learning"}):
            ours, theirs = (check(f, problem=problem, **how).finding for f in (sparse, phi))
            assert (ours.verdict, ours.margin) == (
                theirs.verdict,
                theirs.margin and pytest.approx(theirs.margin),
            )
        assert errors(problem, sparse).td_error == pytest.approx(errors(problem, phi).td_error)
        assert check(repair(problem, sparse), problem=problem).verdict == "stable"
        seen.add(found.verdict)
    assert seen == {"stable", "unstable"}


def test_sparse_rows_are_never_made_dense():
    phi, next_phi = wide.tile_coding(100_000, 4, 6, 3)
    tracemalloc.start()
    assert check(phi, next_phi, discount=0.99).verdict == "stable"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(phi.shape) / 3


def test_sparse_files_and_the_quick_flag(cli, tmp_path):
    phi, next_phi, columns = tiled(3)
    for name, column in columns.items():
        np.save(f"{name}.npy", column)
    scipy.sparse.save_npz("phi.npz", phi.tocoo())
    scipy.sparse.save_npz("next_phi.npz", next_phi)
    found = cli("check", ".", "--discount", 0.99, "--json", "--quick", code=3).json
    assert found["margin"] == pytest.approx(check(phi, next_phi, discount=0.99, **columns).margin)
    assert (found["critical_discount"], found["remedies"]) == (None, None)
    assert "Remedies:" not in cli("check", ".", "--discount", 0.99, "--quick", code=3).out
    scipy.sparse.save_npz("table.npz", scipy.sparse.eye_array(7, format="csr"))
    assert cli("check", "table.npz", "--problem", "baird", "--json").json["rank"] == 7


def test_a_bad_sparse_entry_is_named_unless_its_row_ends():
    phi = scipy.sparse.csr_array(np.eye(3))
    next_phi = scipy.sparse.csr_array([[0, 1, 0], [0, 0, 1], [0, np.nan, 0]])
    with pytest.raises(InputError, match=r"next_phi.*row 2, column 1"):
        check(phi, next_phi, discount=0.9)
    assert check(phi, next_phi, discount=0.9, terminated=[0, 0, 1]).verdict == "stable"
    assert np.isnan(next_phi[2, 1])
    with pytest.raises(InputError, match="16,384"):
        check(*[scipy.sparse.eye_array(20_000)] * 2, discount=0.9)


@pytest.fixture
def certificates(monkeypatch):
    """Send every sparse batch the way of those past the limit of the decompositions."""
    monkeypatch.setattr(limits, "COLUMNS", 0)


@pytest.mark.slow
def test_certificates_give_no_wrong_verdict(certificates):
    counts, wrong = hazards.compare(range(450), scipy.sparse.csr_array)
    assert wrong == []
    assert counts["verdict", 0, "right"] > 2 * counts["verdict", 0, "undecided"] > 0


@pytest.mark.parametrize("pull", [0, 3])
def test_certificates_decide_tile_coding(request, cli, pull):
    phi, next_phi, columns = tiled(pull)
    expected = check(phi, next_phi, discount=0.99, **columns)
    request.getfixturevalue("certificates")
    found = check(phi, next_phi, discount=0.99, **columns)
    assert (found.verdict, found.rank, found.diverging_pairs) == (
        expected.verdict,
        expected.rank,
        expected.diverging_pairs,
    )
    assert found.uncovered_share == pytest.approx(expected.uncovered_share, abs=1e-12)
    assert found.margin == (pytest.approx(expected.margin) if pull else None)
    for name, column in columns.items():
        np.save(f"{name}.npy", column)
    scipy.sparse.save_npz("phi.npz", phi)
    scipy.sparse.save_npz("next_phi.npz", next_phi)
    assert (
        "certificates"
        in cli("check", ".", "--discount", 0.99, "--plot", "s.png", code=3 * bool(pull)).err
    )
    for call in (
        lambda: stabilise(phi, next_phi, discount=0.99),
        lambda: check(phi, next_phi, discount=0.99, algorithm="fqe"),
    ):
        with pytest.raises(InputError, match="fewer features"):
            call()
