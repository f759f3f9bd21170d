"""Opening `.npy` and `.npz` files. Sizes are checked first, and nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, Never

import numpy as np
import scipy.sparse
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Array, Sparse

_DAMAGE = (
    KeyError,
    ValueError,
    EOFError,
    NotImplementedError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
# The members of a file from scipy.sparse.save_npz, of which the first three are in every format.
SPARSE_PARTS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")


class StoredArray:
    """An array in `.npy` format that is read only as far as it is asked for."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self.name = stream, name
        with _reading(self.name):
            first = read_magic(stream) == (1, 0)
            header = read_array_header_1_0(stream) if first else read_array_header_2_0(stream)
        self.shape, self._fortran, self.dtype = header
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
        if self.dtype.hasobject:
            raise InputError(
                f"{self.name} holds pickled Python objects, which are never loaded. Save it as a "
                "plain array, or with scipy.sparse.save_npz if it is sparse."
            )
        with _reading(self.name):
            self._stream.seek(self._offset + first * self.dtype.itemsize)
            return np.frombuffer(self._stream.read(count * self.dtype.itemsize), self.dtype, count)


class StoredSparse:
    """A matrix from `scipy.sparse.save_npz`, which is read whole when it is asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Sparse:
        with _reading(self._path), zipfile.ZipFile(self._path) as archive:
            entries = max((member.file_size // 8 for member in archive.infolist()), default=0)
        limits.require(
            f"{self._path}, entries", entries, limits.ARRAY_ENTRIES, "Use a smaller one."
        )
        with _reading(self._path):
            matrix = scipy.sparse.load_npz(self._path)
            if hasattr(matrix, "check_format"):  # SciPy's loops trust the indices
                matrix.check_format(full_check=True)
        return matrix


class Unreadable(NamedTuple):
    """A file of a folder that cannot be read. That is an error only if its array is needed."""

    reason: str

    def read(self) -> Never:
        raise InputError(self.reason)


Stored = StoredArray | StoredSparse | Unreadable


@contextmanager
def open_arrays(path: Path, unnamed: str = "phi") -> Iterator[dict[str, Stored]]:
    """Open an `.npz` file, a folder of arrays, or one array, which is given the name `unnamed`.

    A file from `scipy.sparse.save_npz` is one array.
    """
    with ExitStack() as stack:
        with _reading(path):
            stored = _open_folder(path, stack) if path.is_dir() else _open(path, unnamed, stack)
        yield stored


def _open_folder(path: Path, stack: ExitStack) -> dict[str, Stored]:
    stored: dict[str, Stored] = {}
    for file in sorted(path.iterdir()):
        if not (_is_array(file.name) or _is_array(file.name, ".npz")):
            continue
        try:
            with _reading(file):
                arrays = _open(file, file.stem, stack)
        except InputError as error:
            arrays = {file.stem: Unreadable(str(error))}
        if file.stem in stored:
            both = " and ".join(f.name for f in sorted(path.iterdir()) if f.stem == file.stem)
            stored[file.stem] = Unreadable(f"{path} has both {both}. Keep one.")
        elif len(arrays) == 1 or isinstance(arrays.get(file.stem), StoredSparse):
            stored[file.stem] = next(iter(arrays.values()))
        else:
            found = f"{file} holds the arrays {', '.join(arrays)}"
            stored[file.stem] = Unreadable(f"{found}. In a folder, give each a file of its own.")
    return stored


def _open(path: Path, unnamed: str, stack: ExitStack) -> dict[str, Stored]:
    if path.suffix.lower() == ".npy":
        return {unnamed: StoredArray(stack.enter_context(path.open("rb")), str(path))}
    foreign = InputError(
        f"{path} is in a format that is not read. Save its arrays with numpy.savez."
    )
    with path.open("rb") as file:  # an empty file, or a zip file that is cut short, is damaged
        if not b"PK".startswith(file.read(2)):
            raise foreign
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = {
        name[:-4]: StoredArray(stack.enter_context(archive.open(name)), f"{path}/{name}")
        for name in archive.namelist()
        if _is_array(name)
    }
    if archive.namelist() and not members:  # PyTorch and Excel write zip files too
        raise foreign
    if not members.keys() >= {*SPARSE_PARTS[:3]}:
        return {**members}
    others = {k: v for k, v in members.items() if k not in (*SPARSE_PARTS, "_is_array")}
    return {unnamed: StoredSparse(path), **others}


def _is_array(name: str, suffix: str = ".npy") -> bool:
    """macOS leaves a hidden `._name` beside each file that it copies or zips."""
    return name.lower().endswith(suffix) and not Path(name).name.startswith(".")


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
    except _DAMAGE as error:
        raise InputError(
            f"{name} is damaged or not in NumPy's format ({error}). Use numpy.save or numpy.savez."
        ) from None
