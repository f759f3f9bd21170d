"""What every algorithm is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stablerep.arrays import Vector
from stablerep.linalg.inertia import Verdict
from stablerep.projection.projection import Projection


@dataclass(frozen=True, eq=False)
class Finding:
    """The answer for one algorithm. What does not apply to it is None."""

    algorithm: str
    verdict: Verdict
    evidence: str  # one sentence
    margin: float | None = None  # positive if stable
    relative_td_error: float | None = None  # ‖Q − Φθ*‖_Ξ / ‖Q‖_Ξ at its fixed point; needs a model
    witness: Vector | None = field(default=None, repr=False)  # weights (d,) that diverge


@dataclass(frozen=True)
class Algorithm:
    title: str  # with a place for the trace
    scope: str  # what its verdict does and does not cover
    judge: Callable[[Projection, float], Finding]  # from the projection for TD(0), and λ
    traces: bool = False
    per_action: bool = False  # from data, it takes next features for each action
