"""Opening `.npy`, `.npz` and `.mat` files. Sizes are checked first, and nothing is unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Never

import numpy as np
import scipy.io
import scipy.sparse
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.files.schema import Schema, column_name
from stablerep.linalg.arrays import Array, Sparse

ARRAY_FILES = (".npy", ".npz", ".mat")
EXTRAS = {".parquet": ("pyarrow", "parquet"), ".xlsx": ("openpyxl", "excel")}
# The members of a file from scipy.sparse.save_npz, of which the first three are in every format.
SPARSE_PARTS = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")


class StoredArray:
    """An array in `.npy` format that is read only as far as it is asked for."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self.name = stream, name
        with reading(self.name):
            first = read_magic(stream) == (1, 0)
            header = read_array_header_1_0(stream) if first else read_array_header_2_0(stream)
        self.shape, self._fortran, self.dtype = header
        self._offset = stream.tell()
        self._whole: Array | None = None

    def read(self) -> Array:
        """Return the whole array."""
        entries = math.prod(self.shape)
        _require_entries(self.name, max(entries, entries * self.dtype.itemsize // 8))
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
        with reading(self.name):
            self._stream.seek(self._offset + first * self.dtype.itemsize)
            return np.frombuffer(self._stream.read(count * self.dtype.itemsize), self.dtype, count)


class Deferred(NamedTuple):
    """Any other array or file. If it cannot be read, that is an error only once it is needed."""

    read: Callable[[], Any]
    dtype: np.dtype[Any] = np.dtype(float)


Stored = StoredArray | Deferred


@contextmanager
def open_arrays(path: Path, unnamed: str = "phi") -> Iterator[dict[str, Stored]]:
    """Open an `.npz` or `.mat` file, a folder, or one array, which is given the name `unnamed`.

    A file from `scipy.sparse.save_npz` is one array.
    """
    with ExitStack() as stack:
        with reading(path):
            stored = _open_folder(path, stack) if path.is_dir() else _open(path, unnamed, stack)
        yield stored


def select(
    path: Path, stored: dict[str, Stored], schema: Schema
) -> tuple[dict[str, Stored], list[str]]:
    """Return the arrays that are ours, by our names, and a note on the others."""
    named = {column_name(name): array for name, array in stored.items()}
    if len(named) < len(stored):
        raise InputError(f"{path} has an array twice: {', '.join(stored)}. Keep one spelling.")
    notes = schema.vet(path, "array", named, lambda name: named[name].dtype.kind in "biufcm")
    return {ours: named[theirs[0]] for ours, theirs in schema.places(named).items()}, notes


def _open_folder(path: Path, stack: ExitStack) -> dict[str, Stored]:
    files = [file for file in sorted(path.iterdir()) if file.is_file() and file.name[0] != "."]
    stored: dict[str, Stored] = {}
    for file in (file for file in files if file.suffix.lower() in (".npy", ".npz")):
        try:
            with reading(file):
                arrays = _open(file, file.stem, stack)
            if file.stem in stored:
                raise InputError(f"{path} has both {file.stem}.npy and {file.name}. Keep one.")
            if len(arrays) > 1:
                raise InputError(f"{file} holds {', '.join(arrays)}. Give each a file of its own.")
            (stored[file.stem],) = arrays.values()
        except ValueError as error:
            stored[file.stem] = Deferred(partial(_refuse, str(error)))
    for file in (file for file in files if file.stat().st_size):  # an empty one is only a marker
        reason = f"only NumPy's files are read from a folder. Save {file} as {file.stem}.npy."
        stored.setdefault(file.stem, Deferred(partial(_refuse, reason), np.dtype(object)))
    return stored


def _open(path: Path, unnamed: str, stack: ExitStack) -> dict[str, Stored]:
    if path.suffix.lower() == ".npy":
        return {unnamed: StoredArray(stack.enter_context(path.open("rb")), str(path))}
    if path.suffix.lower() == ".mat":
        return _open_matlab(path)
    foreign = f"{path} is in a format that is not read. Save its arrays with numpy.savez."
    with path.open("rb") as file:  # an empty file, or a zip file that is cut short, is damaged
        if not b"PK".startswith(file.read(2)):
            raise InputError(foreign)
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = {  # macOS leaves a hidden `._name` beside each file that it zips
        name[:-4]: StoredArray(stack.enter_context(archive.open(name)), f"{path}/{name}")
        for name in archive.namelist()
        if name.lower().endswith(".npy") and not Path(name).name.startswith(".")
    }
    if archive.namelist() and not members:  # PyTorch writes zip files too
        raise InputError(foreign)
    if not members.keys() >= {*SPARSE_PARTS[:3]}:
        return {**members}
    _require_entries(path, max(member.file_size // 8 for member in archive.infolist()))
    others = {k: v for k, v in members.items() if k not in (*SPARSE_PARTS, "_is_array")}
    return {unnamed: Deferred(partial(_read_sparse, path)), **others}


def _read_sparse(path: Path) -> Sparse:
    with reading(path):
        matrix = scipy.sparse.load_npz(path)
        if hasattr(matrix, "check_format"):  # SciPy's loops trust the indices
            matrix.check_format(full_check=True)
    return matrix


def _open_matlab(path: Path) -> dict[str, Stored]:
    def read(name: str) -> Any:
        with reading(path):
            array = scipy.io.loadmat(path, variable_names=[name])[name]
            if array.dtype == object:  # a cell array holds labels, or a matrix for each action
                if all(cell.dtype.kind == "U" for cell in array.flat):
                    return np.array(["".join(cell) for cell in array.flat])
                return [*map(scipy.sparse.csr_array, array.flat)]
        # MATLAB gives a vector two axes. Those of these matrices mean something, however short.
        matrix = scipy.sparse.issparse(array) or column_name(name) in ("p", "phi", "next_phi")
        return array.ravel() if array.ndim == 2 and 1 in array.shape and not matrix else array

    if scipy.io.matlab.matfile_version(path)[0] > 1:
        raise InputError(f"{path} is in MATLAB's format 7.3, which is not read. Save it with -v7.")
    stored: dict[str, Stored] = {}
    for name, shape, kind in scipy.io.whosmat(path):
        _require_entries(f"{path}/{name}", math.prod(shape) * (kind != "sparse"))
        plain = kind in ("char", "cell", "struct", "object", "opaque", "function")
        stored[name] = Deferred(partial(read, name), np.dtype(object if plain else float))
    return stored


def _require_entries(name: object, entries: int) -> None:
    limits.require(f"{name}, entries", entries, limits.ARRAY_ENTRIES, "Use a smaller one.")


def _refuse(reason: str) -> Never:
    raise InputError(reason)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn a library's failure to read a file into an `InputError` that names the file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError:
        package, extra = EXTRAS[Path(path).suffix.lower()]
        raise InputError(f"{path} needs the extra `{extra}`: pip install {package}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except Exception as error:  # each library has its own errors for a damaged file
        reason = getattr(error, "strerror", None) or f"it is damaged or in another format ({error})"
        raise InputError(f"cannot read {path}: {reason}.") from None
