"""Transitions saved as an `.npz` file or a folder of arrays, which are read in chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stablerep.exceptions import InputError
from stablerep.files.arrays import StoredArray, open_arrays, select
from stablerep.files.schema import DISCOUNTS, DONES, MASKS, Schema, column_name, read_mask
from stablerep.linalg.arrays import numbers
from stablerep.problems.batch import COLUMNS, Batch
from stablerep.problems.matrices import one_discount
from stablerep.settings import ProblemSettings

SIDES = ("phi", "next_phi")
OPTIONAL = (*COLUMNS, "truncated", *MASKS, *DONES)  # a truncated step bootstraps like any other


class NotABatchError(InputError):
    """The file holds no transitions, though it may hold features."""


class BatchFile(NamedTuple):
    batch: Batch
    discount: float | None  # the file's own
    notes: list[str]  # on how its arrays are read, and which are not


@contextmanager
def open_batch(path: Path, ignore: list[str]) -> Iterator[BatchFile]:
    """Yield what a file holds. Letter case and spacing in the names of arrays do not matter."""
    with open_arrays(path) as stored:
        if missing := [name for name in SIDES if name not in map(column_name, stored)]:
            raise NotABatchError(f"{path} has no {missing[0]}")
        schema = Schema(SIDES, OPTIONAL, ProblemSettings(ignore=ignore), mappable=False)
        ours, notes = select(path, stored, schema)
        fields = {name: _sliceable(ours[name]) for name in (*SIDES, *COLUMNS) if name in ours}
        rows = (batch := Batch(**fields)).phi.shape[:-1]
        others = MASKS if "terminated" in ours else (*MASKS, *DONES)
        arrays = {n: numbers(ours[n].read(), f"{path}: `{n}`") for n in others if n in ours}
        discounts = set()  # what is not one number for each row can only be γ
        for name in [name for name in arrays if arrays[name].shape not in (rows, (*rows, 1))]:
            if name not in DISCOUNTS or arrays[name].size != 1:
                raise InputError(f"{path}: `{name}` must hold one number for each row, {rows}.")
            discounts.add(one_discount(arrays.pop(name), f"{path}: `{name}`"))
        if len(discounts) > 1:
            raise InputError(f"{path} holds the discounts {sorted(discounts)}. Keep one.")
        if arrays and "terminated" in ours:
            arrays["terminated"] = ours["terminated"].read()
        mask, said = read_mask(path, {n: a.ravel() for n, a in arrays.items()}, "row {}".format)
        if mask is not None:
            if batch.continuation is not None:
                raise InputError(f"{path} has both `continuation` and a mask. Keep their product.")
            batch = replace(batch, continuation=mask.reshape(rows))
        yield BatchFile(batch, min(discounts, default=None), said + notes)


def _sliceable(array: Any) -> Any:
    """Leave a plain array on disk, to be read in chunks. Read any other at once."""
    return array if isinstance(array, StoredArray) and not array.dtype.hasobject else array.read()
