"""Array types and their checks, and the notation used throughout.

S states and A actions make n = S·A pairs, in row order s·A + a. P (n × n) moves from pair to pair
under the target policy π, ξ is the data distribution over pairs and Ξ = diag(ξ). Features Φ are
(n, d), and Π is the Ξ-orthogonal projection onto their span. Section, theorem and equation numbers
refer to Ghosh and Bellemare, "Representations for Stable Off-Policy Reinforcement Learning" (2020).
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array, issparse, safely_cast_index_arrays

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.tolerances import EPS

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Stack: TypeAlias = NDArray[np.float64]  # one matrix per seed, along the first axis
Complex: TypeAlias = NDArray[np.complex128]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a SciPy sparse array; SciPy ships no types
Features: TypeAlias = Any  # rows of features: a NumPy array, or a SciPy array in CSR format
Operator: TypeAlias = Callable[[Matrix], Matrix]


def numbers(values: object, name: str) -> Array:
    """Return `values` as an array of real numbers, in its own precision."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        reason = "its rows differ in length." if "inhomogeneous" in str(error) else error
        raise InputError(f"{name} is not an array of numbers: {reason}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype} values. It must hold real numbers.")
    return array


def narrowed(table: Sparse) -> Sparse:
    """Return a CSR table with 32-bit indices, which make large products faster."""
    parts = table.data, *safely_cast_index_arrays(table, np.int32)
    return csr_array(parts, shape=table.shape)


def summed(table: Sparse) -> Sparse:
    """Merge a boolean table's repeated entries, so that two trues make 1, as in SciPy, not 2."""
    if table.dtype == bool:
        table = coo_array(table, copy=True)
        table.sum_duplicates()
    return table


def sparse_or_numbers(values: Any, name: str) -> Features:
    """Return `values` as `numbers` does, but leave a sparse matrix sparse."""
    if not issparse(values):
        return numbers(values, name)
    numbers(np.zeros(0, values.dtype), name)
    if values.ndim != 2:
        return dense(values, name)
    # SciPy sums repeated entries in their own type, and in place.
    values = summed(values)
    rows = csr_array(values.astype(np.float64) if values.dtype.kind != "f" else values, copy=True)
    rows.sum_duplicates()
    return rows


def densifiable(features: Features) -> bool:
    return not issparse(features) or math.prod(features.shape) <= limits.DENSIFIED_ENTRIES


def dense(features: Features, use: str) -> Array:
    """Return features as a NumPy array. Refuse sparse ones that are too large, naming the `use`."""
    if issparse(features):
        what = f"{use} needs the sparse features as a dense array. Its entries"
        remedy = "Use fewer rows or features."
        limits.require(what, math.prod(features.shape), limits.DENSIFIED_ENTRIES, remedy)
        features = features.toarray()
    return np.asarray(features)


def require_finite(array: Features, name: str, first_row: int = 0) -> None:
    """Refuse NaN and infinity, naming the place."""
    if not np.isfinite(values := array.data if issparse(array) else array).all():
        place = np.argwhere(~np.isfinite(values))[0]
        value = values[tuple(place)]
        if issparse(array):
            place = np.array([axis[place[0]] for axis in array.tocoo().coords])
        where = f"row {place[0] + first_row}" + (f", column {place[-1]}" if len(place) > 1 else "")
        raise InputError(f"{name} is {value} at {where}. Every value must be finite.")


def precision_of(dtype: np.dtype[Any]) -> float:
    """Return the spacing of a dtype's numbers at 1. Integers are exact."""
    return max(float(np.finfo(dtype.type).eps), EPS) if dtype.kind == "f" else EPS


def has_float32_digits(values: Array) -> bool:
    """Tell whether these numbers are float32's, widened or printed.

    Whole numbers, and short ones such as 0.25 or 1e-8, are no evidence of rounding.
    """
    own = values[np.abs(values) < np.finfo(np.float32).max]
    own = own[own != np.round(own)][:10_000]
    single = own.astype(np.float32)
    printed = np.isclose(single.astype(str).astype(np.float64), own, rtol=1e-12, atol=0)
    return bool((printed | (single == own)).all()) and any(float(f"{x:.4g}") != x for x in own)


def half_precision(values: Array) -> tuple[str, float] | None:
    """Return the name and the spacing of a 16-bit format that these numbers were widened from.

    The format must hold them all exactly, and some must need nearly all of its digits. Whole
    numbers are no evidence, and are left out.
    """
    fractions = np.frexp(values[np.isfinite(values) & (values != np.round(values))])[0]
    for name, bits in (("bfloat16", 8), ("float16", 11)):
        if (fractions * 2.0 ** (bits - 2) % 1).any() and not (fractions * 2.0**bits % 1).any():
            return name, 2.0 ** (1 - bits)
    return None
