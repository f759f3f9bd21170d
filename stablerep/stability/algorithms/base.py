"""What every algorithm is asked, and what it answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Features, Matrix, Vector
from stablerep.linalg.inertia import Verdict
from stablerep.stability.projection.operator import ProjectedOperator
from stablerep.stability.projection.project import System
from stablerep.stability.simulation.trial import (
    Schedule,
    Trajectory,
    Trial,
    expected_td,
    td_update,
    watch,
)

Observed: TypeAlias = Literal["shrank", "grew", "mixed"]

# From rows φ and φ′ to a (push, probe) for each block of z. A push is itself a list of blocks.
Terms: TypeAlias = Callable[[Features, Features], Sequence[tuple[list[Features], Features]]]


@dataclass(frozen=True, eq=False)
class Finding:
    """The answer for one algorithm. What does not apply to it is None."""

    algorithm: str
    verdict: Verdict
    evidence: str
    margin: float | None = None  # positive if stable
    relative_td_error: float | None = None  # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ at its fixed point; needs a model
    witness: Vector | None = field(default=None, repr=False)  # weights (d,) that diverge
    observed: Observed | None = None  # if Q-learning is undecided, what its runs did; no proof
    caveat: str = ""  # why a sampled run should not rely on a stable verdict


@dataclass(frozen=True, eq=False)
class OneStep:
    """An update z ← z + η(b̂ − Âz), whose Â is the mean of independent matrices Aₓ.

    z is θ on the operator's row space, and then any further blocks of that size.
    Each transition has Aₓz = Σᵢ pushᵢ (probeᵢ · zᵢ) + decay · z, and bₓ = push₀ · r.
    """

    operator: ProjectedOperator
    matrix: Matrix  # A, the mean of Aₓ
    error: Matrix  # bounds its rounding
    terms: Terms
    decay: float = 0.0

    @property
    def blocks(self) -> int:
        return len(self.matrix) // self.operator.rank

    @property
    def fixed_point(self) -> Vector:
        """The θ of TD(0) with this decay, or 0 without rewards. The other blocks settle at 0."""
        operator = self.operator
        if operator.projected_reward is None:
            return np.zeros(operator.rank)
        matrix = self.matrix[: operator.rank, : operator.rank]
        return np.asarray(np.linalg.solve(matrix, operator.triangle @ operator.projected_reward))

    @property
    def decay_limit(self) -> float:
        """The step from which decay alone makes the weights outside the row space diverge.

        Each update multiplies them by 1 − η·decay. Rounding puts some there even from θ = 0.
        """
        dimension, rank = self.operator.row_space.shape
        return 2 / self.decay if self.decay and rank < dimension else math.inf

    def decayed(self, decay: float) -> "OneStep":
        """Return the same update with weight decay."""
        return replace(self, matrix=self.matrix + decay * np.eye(len(self.matrix)), decay=decay)


def parameter(default: float, valid: Callable[[float], bool], wanted: str) -> Any:
    """Declare a number that the user may set. `wanted` puts `valid` in words."""
    return field(default=default, metadata={"valid": valid, "wanted": wanted})


@dataclass(frozen=True)
class Algorithm(ABC):
    """An algorithm with its parameters, which are its fields.

    `judge` gives its verdict. `mean_update` and `iterates` run it, and share no code with
    `judge`, so that the `td` stage can test one against the other.
    """

    name: ClassVar[str]
    label: ClassVar[str]  # its title, with a place for each parameter
    scope: ClassVar[str]  # what its verdict does and does not cover
    per_action: ClassVar[bool] = False  # from data, it takes next features for each action

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, rule = getattr(self, entry.name), entry.metadata
            if isinstance(value, bool) or not isinstance(value, Real) or not rule["valid"](value):
                raise InputError(f"`{entry.name}` is {value!r}. Give {rule['wanted']}.")
            object.__setattr__(self, entry.name, float(value))

    @property
    def title(self) -> str:
        return self.label.format(**vars(self))

    @property
    def batch(self) -> Literal["step", "fit", "streams"]:
        """What a batch is: transitions for one step, transitions for a whole fit, or streams."""
        return "step"

    @property
    def blocks(self) -> int:
        """How many sets of d weights `one_step` updates, or 0 if the algorithm has no `run`."""
        return 0

    def one_step(self, operator: ProjectedOperator) -> OneStep:
        """Return the update for one transition, if it is linear and carries nothing over."""
        raise NotImplementedError

    @abstractmethod
    def judge(self, system: System) -> Finding:
        """Return the verdict, given the TD(0) system of the features."""

    def mean_update(self, trial: Trial) -> tuple[Matrix, Vector]:
        """Return A and b of the expected update θ ← θ + η(b − Aθ). By default, those of TD(0)."""
        return td_update(trial)

    @abstractmethod
    def iterates(
        self, trial: Trial, theta: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Iterator[Vector]:
        """Yield θ after each sampled update, without end."""

    def expected(self, trial: Trial) -> Trajectory:
        return expected_td(self.mean_update(trial)[0])

    def sampled(
        self, trial: Trial, start: Vector, schedule: Schedule, rng: np.random.Generator
    ) -> Trajectory:
        fixed = np.linalg.lstsq(*self.mean_update(trial))[0][: len(start)]
        return watch(trial, start, fixed, self.iterates(trial, start, schedule, rng), schedule)
