"""Transitions saved as an `.npz` file or a folder of `.npy` files, which are read in chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stablerep.exceptions import InputError
from stablerep.problems.batch import COLUMNS, Batch
from stablerep.readers.files import open_arrays
from stablerep.readers.logs import refuse_vague_endings
from stablerep.tables import column_name

# Ignoring one of these would change the answer without a word.
MISNAMED = {"rewards": "reward", "weights": "weight", "episodes": "episode"}


class NotABatchError(InputError):
    """The file holds no transitions, though it may hold features."""


@contextmanager
def open_batch(path: Path) -> Iterator[tuple[Batch, list[str]]]:
    """Yield the batch, and notes on what else the file holds."""
    with open_arrays(path) as stored:
        arrays = {column_name(name): array for name, array in stored.items()}
        if missing := [name for name in ("phi", "next_phi") if name not in arrays]:
            raise NotABatchError(f"{path} has no {missing[0]}")
        refuse_vague_endings(path, list(arrays))
        for name in arrays:
            if name in MISNAMED and MISNAMED[name] not in arrays:
                raise InputError(f"{path}: `{name}` would be ignored. Name it `{MISNAMED[name]}`.")
        read = {name: arrays[name] for name in ("phi", "next_phi", *COLUMNS) if name in arrays}
        ignored = [name for name in arrays if name not in read and name != "truncated"]
        yield Batch(**read), [f"{path}: ignored {', '.join(ignored)}."] if ignored else []
