"""Opening text, `.npy` and `.npz` files. Sizes are checked first, and nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from stablerep import limits
from stablerep.arrays import Array
from stablerep.exceptions import InputError

_DAMAGE = (ValueError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read_text(path: Path, limit: int) -> str:
    """Return the text of a UTF-8 file of at most `limit` bytes."""
    try:
        limits.require(f"{path}, bytes", path.stat().st_size, limit, "Use a smaller file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start + 1}). Save it as UTF-8."
        ) from None


class StoredArray:
    """An array in `.npy` format that is read only as far as it is asked for."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self.name = stream, name
        with self._reading():
            major, _ = np.lib.format.read_magic(stream)
            old = major == 1
            read = (
                np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            )
            self.shape, self._fortran, self.dtype = read(stream)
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
        with self._reading():
            self._stream.seek(self._offset + first * self.dtype.itemsize)
            return np.frombuffer(self._stream.read(count * self.dtype.itemsize), self.dtype, count)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise InputError(
                f"{self.name} is damaged or not a NumPy array ({error}). Save it with numpy.save."
            ) from None


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str, StoredArray]]:
    """Open an `.npz` file, a folder of `.npy` files, or one `.npy` file (under the name `phi`)."""
    with ExitStack() as stack:
        streams: dict[str, tuple[IO[bytes], str]]
        try:
            if path.is_dir():
                files = sorted(path.glob("*.npy"))
                streams = {f.stem: (stack.enter_context(f.open("rb")), str(f)) for f in files}
            elif path.suffix.lower() == ".npy":
                streams = {"phi": (stack.enter_context(path.open("rb")), str(path))}
            else:
                archive = stack.enter_context(zipfile.ZipFile(path))
                streams = {
                    member[:-4]: (
                        stack.enter_context(archive.open(member)),
                        f"{path}: {member[:-4]}",
                    )
                    for member in archive.namelist()
                    if member.endswith(".npy")
                }
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        except _DAMAGE:
            raise InputError(
                f"{path} is damaged or is not an .npz file. Save it with numpy.savez."
            ) from None
        yield {key: StoredArray(*stream) for key, stream in streams.items()}
