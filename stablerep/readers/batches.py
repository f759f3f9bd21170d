"""Transitions saved as an `.npz` file or a folder of arrays, which are read in chunks."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, numbers
from stablerep.problems.batch import COLUMNS, Batch
from stablerep.problems.matrices import one_discount
from stablerep.readers.files import StoredArray, open_arrays
from stablerep.readers.masks import is_mask, mask_note, witnesses
from stablerep.readers.tables import column_name
from stablerep.readers.unread import (
    DISCOUNTS,
    ENDINGS,
    IN_BATCHES,
    MASKS,
    unread_file_notes,
    unread_notes,
)

MASK_STEPS = 1 << 16  # read at a time
ACTION_MASKS = re.compile(r"(.*_)?(actions?_masks?|(avail(able)?|legal|valid)(_actions)?)")
NOT_A_MASK = (
    "Such values may or may not include γ. Save them without γ as `continuation`, so that row i "
    "bootstraps with γ · continuation[i]."
)


class NotABatchError(InputError):
    """The file holds no transitions, though it may hold features."""


@dataclass(frozen=True)
class BatchFile:
    batch: Batch
    discount: float | None  # the file's own
    notes: list[str]  # on how its arrays are read, and which are not


@contextmanager
def open_batch(path: Path) -> Iterator[BatchFile]:
    """Yield what a file holds. Letter case and spacing in the names of arrays do not matter."""
    with open_arrays(path) as stored:
        unread: dict[str, Any] = {column_name(name): array for name, array in stored.items()}
        if len(unread) < len(stored):
            raise InputError(f"{path} has an array twice: {', '.join(stored)}. Keep one spelling.")
        if missing := [name for name in ("phi", "next_phi") if name not in unread]:
            raise NotABatchError(f"{path} has no {missing[0]}")
        names = [name for name in ("phi", "next_phi", *COLUMNS) if name in unread]
        read = {name: _sliceable(unread.pop(name)) for name in names}
        batch, discount, notes = Batch(**read), _take_discount(path, unread, read["phi"]), []
        unread.pop("truncated", None)  # a truncated step bootstraps like any other
        if masks := [*filter(is_mask, unread)]:
            if batch.continuation is not None:
                raise InputError(
                    f"{path} has both `continuation` and `{masks[0]}`. Keep only the first, with "
                    "0 wherever an episode ended."
                )
            arrays = {name: _sliceable(unread.pop(name)) for name in masks}
            notes.append(_mask_note(path, batch, arrays, read | unread))
            batch = replace(batch, continuation=arrays[masks[0]])
            names.append("terminated")  # the mask gives the endings, so a `done` may be ignored
        if batch.per_action and (name := next(filter(ACTION_MASKS.fullmatch, unread), None)):
            raise InputError(
                f"{path}: `{name}` is not read, and would change the maximum over next actions. "
                "In next_phi, copy an allowed action's row over each barred one. Remove the mask."
            )
        notes += unread_notes(path, "array", list(unread), names, IN_BATCHES)
        wanted = [name for name in COLUMNS if name not in names]
        wanted += [] if "terminated" in names else [MASKS, ENDINGS]
        notes += unread_file_notes(path, stored, "|".join(wanted))
        yield BatchFile(batch, discount, notes)


def _sliceable(array: Any) -> Any:
    """Leave a plain array on disk, to be read in chunks. Read any other at once."""
    return array if isinstance(array, StoredArray) and not array.dtype.hasobject else array.read()


def _take_discount(path: Path, unread: dict[str, Any], phi: Any) -> float | None:
    """Remove and return the discount, if the file has it as one number."""
    found = set()
    for name in [name for name in DISCOUNTS if isinstance(unread.get(name), StoredArray)]:
        if math.prod(unread[name].shape) == 1:
            value = numbers(unread[name].read(), f"{path}: `{name}`")
            # In a batch of one row, an array that holds 0 or 1 is that row's mask, and not γ.
            if not (value.ndim and math.prod(phi.shape[:-1]) == 1 and value.item() in (0, 1)):
                found.add(one_discount(value, f"{path}: `{name}`"))
                del unread[name]
    if len(found) > 1:
        raise InputError(f"{path} holds the discounts {sorted(found)}. Keep one.")
    return found.pop() if found else None


def _mask_note(path: Path, batch: Batch, masks: dict[str, Any], others: Mapping[str, Any]) -> str:
    rows = batch.phi.shape[:-1]

    def per_row(array: Any) -> bool:
        shaped = isinstance(array, StoredArray) and array.shape in (rows, (*rows, 1))
        return shaped and array.dtype.kind in "biuf"

    def chunk(step: int) -> dict[str, Array]:
        return {name: array[step : step + MASK_STEPS].ravel() for name, array in arrays.items()}

    for name, mask in masks.items():
        if not per_row(mask):
            raise InputError(
                f"{path}: `{name}` is read as continuation, so it must hold one number for each "
                f"row, in shape {rows}. If it is something else, rename or remove it."
            )
    arrays = masks | {name: others[name] for name in witnesses(others) if per_row(others[name])}
    return mask_note(path, map(chunk, range(0, rows[0], MASK_STEPS)), "row {}".format, NOT_A_MASK)
