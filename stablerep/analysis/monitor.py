"""Verdicts from data that come batch by batch."""

from functools import reduce

from numpy.typing import ArrayLike

from stablerep import limits
from stablerep.analysis.bootstrap import Blocks, checked_resamples
from stablerep.analysis.check import Check, diagnose
from stablerep.exceptions import InputError
from stablerep.problems.batch import Batch, checked_discount
from stablerep.projection.data import project_moments
from stablerep.projection.moments import RunningQR
from stablerep.projection.projection import checked_rank_tol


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
        self.bootstrap, self.seed = checked_resamples(bootstrap, seed), seed
        # Batches cannot be read again if sums turn out too coarse, so every digit is kept.
        self._held: RunningQR | Blocks | None = None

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
        """Add rows (N, d), `next_phi` under the target policy. A refused batch adds nothing.

        An episode may span batches. The result has `weights` only if every batch has a `reward`.
        """
        columns = {"reward": reward, "terminated": terminated, "weight": weight, "episode": episode}
        batch = Batch.of(phi=phi, next_phi=next_phi, continuation=continuation, **columns)
        held = self._held or RunningQR.empty(batch.width)
        labelled = episode is not None and batch.width <= limits.BOOTSTRAP_COLUMNS
        if not self._held and (
            checked_resamples(self.bootstrap, self.seed, batch.width) or labelled
        ):
            held = Blocks(batch.width, labelled)
        self._require_width(batch.width)
        for chunk in batch.chunks():
            held = held.with_rows(chunk)
        self._held = held

    def merge(self, other: "Monitor") -> "Monitor":
        """Add the rows of another monitor, which is left as it was, and return this one.

        Rows with the same `episode` count as one episode, whichever monitor they came to.
        """
        if not isinstance(other, Monitor):
            raise InputError(f"a Monitor merges with another, not with {type(other).__name__}.")
        for name in ("discount", "rank_tol"):
            if (ours := getattr(self, name)) != (theirs := getattr(other, name)):
                raise InputError(f"the monitors differ in {name}: {ours} and {theirs}.")
        parts = [monitor._held for monitor in (self, other) if monitor._held]
        blocks = [part for part in parts if isinstance(part, Blocks)]
        if other._held:
            self._require_width(other._held.width)
        if len(blocks) == len(parts):
            self._held = reduce(Blocks.plus, blocks) if blocks else None
        elif self.bootstrap:
            raise InputError("the other monitor kept no blocks. Give every monitor `bootstrap`.")
        else:
            self._held = reduce(RunningQR.plus, map(_factor, parts))
        return self

    def check(
        self, *, algorithm: str = "td", bootstrap: int | None = None, seed: int | None = None
    ) -> Check:
        """Judge a replay of all rows so far. `bootstrap` and `seed` default to the monitor's."""
        if self._held is None:
            raise InputError("the monitor has no rows yet. Call update first.")
        seed = self.seed if seed is None else seed
        bootstrap = self.bootstrap if bootstrap is None else bootstrap
        blocks = self._held if isinstance(self._held, Blocks) else None
        if checked_resamples(bootstrap, seed, self._held.width) and not blocks:
            raise InputError(
                "this monitor kept no blocks to resample. Make it with `bootstrap`, or give "
                "`episode` with every batch."
            )
        projection = project_moments(_factor(self._held), self.discount, self.rank_tol)
        return diagnose(projection, algorithm, bootstrap, seed, blocks)

    def _require_width(self, width: int) -> None:
        if self._held and self._held.width != width:
            raise InputError(
                f"phi has {width} columns, but earlier batches had {self._held.width}. "
                "Use a new Monitor for other features."
            )


def _factor(held: RunningQR | Blocks) -> RunningQR:
    return held.total() if isinstance(held, Blocks) else held
