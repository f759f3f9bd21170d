"""Verdicts from data that come batch by batch."""

from functools import reduce

from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.exceptions import InputError, whole
from stablerep.linalg.arrays import Array
from stablerep.problems.batch import Batch, checked_discount
from stablerep.stability.algorithms import find_algorithm
from stablerep.stability.analysis.bootstrap import BLOCKS, RESAMPLES, Blocks, require_width
from stablerep.stability.analysis.diagnosis import Check, diagnose
from stablerep.stability.projection.data import DataSource, require_ending
from stablerep.stability.projection.project import project
from stablerep.stability.projection.projection import checked_rank_tol
from stablerep.stability.runs.run import Minibatch


class Monitor:
    """Accumulate transitions batch by batch in O(d²) memory, and judge them at any time.

    The verdict is for fixed features: use a new monitor for each snapshot of a network. Monitors
    pickle and merge, so workers can each fill one. The arguments are those of `check`. With
    `bootstrap` or episodes, up to 64 blocks of rows are kept apart, at 64 times the memory.
    """

    def __init__(
        self, discount: float, *, rank_tol: float | None = None, bootstrap: int = 0, seed: int = 0
    ) -> None:
        self.discount, self.rank_tol = checked_discount(discount), checked_rank_tol(rank_tol)
        self.bootstrap, self.seed = (
            whole("bootstrap", bootstrap or 0, 0, RESAMPLES),
            seed,
        )
        # Batches cannot be read again if sums turn out too coarse, so dense rows are kept as QR.
        self._blocks: Blocks | None = None
        self._sample: Array | None = None  # the first rows, for notes on what the features hold

    def update(
        self,
        phi: ArrayLike,
        next_phi: ArrayLike,
        *,
        reward: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        continuation: ArrayLike | None = None,
        episode: ArrayLike | None = None,
    ) -> None:
        """Add rows (N, d), dense or sparse, with `next_phi` under the target policy.

        A refused batch adds nothing. An episode may span batches. The result has `weights` only if
        every batch has a `reward`.
        """
        columns = {"reward": reward, "terminated": terminated, "weight": weight, "episode": episode}
        batch = Batch.of(phi=phi, next_phi=next_phi, continuation=continuation, **columns)
        batch.require_one_next_action()
        labelled = episode is not None and batch.width <= limits.BOOTSTRAP_COLUMNS
        if self.bootstrap:
            require_width(batch.width)
        empty = Blocks(
            batch.width, labelled, batch.sparse, BLOCKS if self.bootstrap or labelled else 1
        )
        self._blocks = reduce(Blocks.with_rows, batch.chunks(), self._fitting(empty))
        if self._sample is None:
            self._sample = batch.sample()

    def merge(self, other: "Monitor") -> "Monitor":
        """Add the rows of another monitor, which is left as it was, and return this one.

        Rows with the same `episode` count as one episode, whichever monitor they came to.
        """
        if not isinstance(other, Monitor):
            raise InputError(f"a Monitor merges with another, not with {type(other).__name__}.")
        for name in ("discount", "rank_tol"):
            if (ours := getattr(self, name)) != (other_value := getattr(other, name)):
                raise InputError(f"the monitors differ in {name}: {ours} and {other_value}.")
        if theirs := other._blocks:
            if self.bootstrap and theirs.most == 1:
                raise InputError("the other monitor kept no blocks. Give each one `bootstrap`.")
            self._blocks = self._fitting(theirs).plus(theirs) if self._blocks else theirs
            self._sample = other._sample if self._sample is None else self._sample
        return self

    def check(
        self,
        *,
        algorithm: str = "td",
        trace: float = 0.0,
        bootstrap: int | None = None,
        seed: int | None = None,
        batch_size: int | None = None,
        step_size: float | None = None,
        **parameters: float,
    ) -> Check:
        """Judge a replay of all rows so far. `bootstrap` and `seed` default to the monitor's.

        A monitor keeps no rows, so the result has no `run`, whatever the `batch_size`.
        """
        if not (blocks := self._blocks):
            raise InputError("the monitor has no rows yet. Call update first.")
        seed = self.seed if seed is None else seed
        bootstrap = self.bootstrap if bootstrap is None else bootstrap
        if bootstrap and blocks.most == 1:
            raise InputError(
                "this monitor kept no blocks. Make it with `bootstrap`, or give `episode` with "
                "every batch, also to any monitor that is merged in."
            )
        chosen = find_algorithm(algorithm, trace=trace, **parameters)
        source = DataSource(blocks.total(), self.discount, sample=self._sample)
        require_ending(source.totals, self.discount)
        minibatch = Minibatch.of(batch_size, step_size)
        system = project(source, self.rank_tol)
        return diagnose(system, chosen, minibatch, bootstrap, seed, blocks=blocks)

    def _fitting(self, new: Blocks) -> Blocks:
        """Return the blocks so far, which must be as wide as the new ones, or else those."""
        if self._blocks and self._blocks.width != new.width:
            raise InputError(
                f"phi has {new.width} columns, but earlier batches had {self._blocks.width}. "
                "Use a new Monitor for other features."
            )
        return self._blocks or new
