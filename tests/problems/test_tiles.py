"""Features from lists of active tiles."""

import numpy as np
import pandas as pd
import pytest

from stablerep import InputError, check, one_hot

TILES, NEXT_TILES = np.array([[0, 3], [1, 3], [0, 2]]), np.array([[0, 3], [1, 2], [1, 2]])


def test_indices_that_are_stable_as_values_are_unstable_as_tiles():
    assert check(1.0 * TILES, NEXT_TILES, discount=0.9).margin == pytest.approx(0.170, abs=1e-3)
    found = check(one_hot(TILES, 4), one_hot(NEXT_TILES, 4), discount=0.9)
    assert (found.verdict, found.margin) == ("unstable", pytest.approx(-0.0824, abs=1e-4))


@pytest.mark.parametrize("shape", [(20,), (20, 5), (20, 3, 5)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_repeated_indices_add(shape, dtype):
    indices = np.random.default_rng(0).integers(4, size=shape)
    expected = np.eye(300)[indices].sum(axis=-2) if len(shape) > 1 else np.eye(300)[indices]
    given = indices.astype(dtype)
    assert one_hot(given, 300).toarray().tolist() == expected.tolist()
    assert given.tolist() == indices.tolist()


@pytest.mark.parametrize("row", [list, tuple, np.array])
def test_a_column_of_a_frame_may_hold_the_lists(row):
    column = pd.Series([*map(row, TILES)], index=[7, 5, 6])
    for given in (column, column.to_numpy()):
        assert one_hot(given, 4).toarray().tolist() == np.eye(4)[TILES].sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("indices", "size", "message"),
    [
        (TILES, 3, "has 3 in row 0.*from 0 to 2"),
        ([[0], [-1]], 3, "has -1 in row 1"),
        ([[0.5]], 3, "has 0.5 in row 0"),
        ([[np.nan]], 3, "has nan in row 0"),
        ([[True]], 3, "holds bool values"),
        ([[0, 1], [0]], 3, "indices"),
        ([], 3, "has shape"),
        (TILES, 4.0, "size is 4.0"),
        (TILES, 10**30, "size.*past the limit"),
        ([TILES, TILES], 2**62, "size.*past the limit"),
        (pd.Series([[0, 1], [0]]), 3, "rows differ in length"),
    ],
)
def test_what_is_no_list_of_tiles_is_refused(indices, size, message):
    with pytest.raises(InputError, match=message):
        one_hot(indices, size)


def test_only_integers_that_look_like_indices_are_refused(rooms):
    indices = np.random.default_rng(0).integers(9, size=(rooms.size, 4)) + 9 * np.arange(4)
    with pytest.raises(InputError, match="one_hot"):
        check(indices, problem=rooms)
    biased = np.c_[indices, np.full(rooms.size, 50)]
    for values in (one_hot(indices, 36).toarray().astype(int), indices - 9, biased):
        assert check(values, problem=rooms).margin == check(1.0 * values, problem=rooms).margin


def test_a_tile_that_first_changes_late_is_no_constant_column():
    indices = np.c_[np.arange(9_000) // 8_999, 2 + np.arange(9_000) % 3]
    with pytest.raises(InputError, match="one_hot"):
        check(indices, indices, discount=0.9)
