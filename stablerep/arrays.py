"""Array types, and the notation used throughout.

S states and A actions make n = S·A pairs, in row order s·A + a. P (n × n) moves from pair to pair
under the target policy π, ξ is the data distribution over pairs and Ξ = diag(ξ). Features Φ are
(n, d), and Π is the Ξ-orthogonal projection onto their span. Section, theorem and equation numbers
refer to Ghosh and Bellemare, "Representations for Stable Off-Policy Reinforcement Learning" (2020).
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Stack: TypeAlias = NDArray[np.float64]  # one matrix per seed, along the first axis
Complex: TypeAlias = NDArray[np.complex128]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a SciPy sparse array; SciPy ships no types
Operator: TypeAlias = Callable[[Matrix], Matrix]
