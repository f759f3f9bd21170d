"""Opening `.npy` and `.npz` files. Sizes are checked first, and nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from stablerep import limits
from stablerep.arrays import Array
from stablerep.exceptions import InputError

_DAMAGE = (ValueError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile, zlib.error)


class StoredArray:
    """An array in `.npy` format that is read only as far as it is asked for."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self.name = stream, name
        with _reading(self.name):
            first = read_magic(stream) == (1, 0)
            header = read_array_header_1_0(stream) if first else read_array_header_2_0(stream)
        self.shape, self._fortran, self.dtype = header
        if self.dtype.hasobject:
            raise InputError(
                f"{name} holds pickled Python objects, which are never loaded. "
                "Save it as a plain array of numbers."
            )
        self._offset = stream.tell()
        self._whole: Array | None = None

    def read(self) -> Array:
        """Return the whole array."""
        entries = math.prod(self.shape)
        size = max(entries, entries * self.dtype.itemsize // 8)
        limits.require(f"{self.name}, entries", size, limits.ARRAY_ENTRIES, "Use a smaller one.")
        return self._entries(0, entries).reshape(self.shape, order="F" if self._fortran else "C")

    def __getitem__(self, rows: slice) -> Array:
        """Return consecutive rows, without holding the others."""
        start, stop, _ = rows.indices(self.shape[0])
        if self._fortran and len(self.shape) > 1:  # its rows are scattered over the file
            self._whole = self.read() if self._whole is None else self._whole
            return self._whole[rows]
        width = math.prod(self.shape[1:])
        return self._entries(start * width, (stop - start) * width).reshape(-1, *self.shape[1:])

    def _entries(self, first: int, count: int) -> Array:
        with _reading(self.name):
            self._stream.seek(self._offset + first * self.dtype.itemsize)
            return np.frombuffer(self._stream.read(count * self.dtype.itemsize), self.dtype, count)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Open an `.npz` file, a folder of `.npy` files, or one `.npy` file (under the name `phi`)."""
    with ExitStack() as stack:
        files: dict[str, Path | zipfile.Path]
        with _reading(path):
            if path.is_dir():
                files = {file.stem: file for file in sorted(path.glob("*.npy"))}
            elif path.suffix.lower() == ".npy":
                files = {"phi": path}
            else:
                archive = stack.enter_context(zipfile.ZipFile(path))
                members = [name for name in archive.namelist() if name.endswith(".npy")]
                files = {name[:-4]: zipfile.Path(archive, name) for name in members}
            streams = {key: stack.enter_context(file.open("rb")) for key, file in files.items()}
        yield {key: StoredArray(stream, str(files[key])) for key, stream in streams.items()}


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged or not in NumPy's format ({error}). Use numpy.save or numpy.savez."
        ) from None
