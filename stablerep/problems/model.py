"""A decision process as a source gives it, before the target policy and the data are settled."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from stablerep.arrays import Array, Mask, Matrix, Sparse, Vector
from stablerep.problems.problem import Example, Layout, Log, choice_matrix


@dataclass(frozen=True, eq=False)
class Model:
    """Fields mean what they do in `Problem`. What is None comes from the spec."""

    transitions: Sparse
    reward: Vector
    states: Array
    actions: Array
    start: Vector | None = None
    policy: Matrix | None = None
    weights: Vector | None = None
    discount: float | None = None
    notes: tuple[str, ...] = ()
    layout: Layout | None = None
    example: Example | None = None
    log: Log | None = None

    @property
    def start_distribution(self) -> Vector:
        size = len(self.states)
        return np.full(size, 1 / size) if self.start is None else self.start

    def uniform_chain(self) -> Sparse:
        """Return the S × S chain of the uniform policy."""
        uniform = np.full((len(self.states), len(self.actions)), 1 / len(self.actions))
        return choice_matrix(uniform) @ self.transitions

    def reachable(self) -> Mask:
        """Return which states some policy can reach from the start."""
        chain = scipy.sparse.csr_matrix(self.uniform_chain())
        sources = np.flatnonzero(self.start_distribution)
        steps = dijkstra(chain, indices=sources, unweighted=True, min_only=True)
        reached: Mask = np.isfinite(steps)
        return reached

    def visits(self, horizon: int) -> Vector:
        """Return ξ for `horizon` steps of the uniform policy from the start (Appendix C.1)."""
        forward = self.uniform_chain().T.tocsr()
        mass, total = self.start_distribution, np.zeros(len(self.states))
        for _ in range(horizon):
            total += mass
            mass = forward @ mass
        return np.repeat(total / (total.sum() * len(self.actions)), len(self.actions))

    def restrict(self, kept: Mask) -> "Model":
        """Keep a closed set of states that holds the start."""
        pairs = np.repeat(kept, len(self.actions))
        return replace(
            self,
            transitions=self.transitions[pairs][:, kept],
            reward=self.reward[pairs],
            states=self.states[kept],
            start=self.start_distribution[kept],
            policy=None if self.policy is None else self.policy[kept],
            layout=self.layout and replace(self.layout, cells=self.layout.cells[kept]),
        )
