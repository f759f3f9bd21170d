"""`exact`: stability and error of each method at each d, from the true model (Appendix C.2).

Here are the claims of Section 5 about exact representations, under each reading of the problem.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from stablerep.methods import TABLE_1
from stablerep.paper.claims import Claim, Judge, Judgement, NotRunError, require_values
from stablerep.paper.exact import compute, figures
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.intervals import Interval
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Plot, Saved, Stage
from stablerep.pipeline.text import markdown, share

D_MAX = 40
WIDEST_STEP = 16  # between the sizes past D_MAX, under readings other than ours
SMALL_D = 10, D_MAX  # two readings of "small": the d of Figure 3, and about a tenth of n
READINGS = list(product(("continue", "absorb", "restart", "terminate"), ("uniform", "first")))
SAME = 1e-6  # two errors are equal within this share of ‖Q‖, or of a policy error of 1
PRINTED = 1e-9  # the smallest relative difference that the ten digits of a CSV can show


class Reading(NamedTuple):
    """The artifacts for one rule at the goal and one for ties. The first in READINGS is ours."""

    runs: Runs
    goal: str
    ties: str

    @property
    def ours(self) -> bool:
        return (self.goal, self.ties) == READINGS[0]

    @property
    def settings(self) -> dict[str, str]:
        return {"problem.goal": self.goal, "problem.target.ties": self.ties}

    def run(self, method: str, whole: bool = False) -> Saved:
        """Return a run that has a method's rows for every d up to 40, or for its sizes up to n."""
        for saved in self.runs.having(self.settings):
            top, step = (saved.problem.pairs, saved.spec.d_step) if whole else (D_MAX, 1)
            rows = where(saved.table[saved.table["d"] <= top], method=method)
            complete = np.array_equal(rows["d"][::-1], range(top, 0, -step)) and rows["rank"].all()
            if complete and step <= (1 if self.ours else WIDEST_STEP):
                return saved
        ours, others = (" full", " full-sensitivity") if whole else ("", " sensitivity")
        raise NotRunError(f"`stablerep exact{ours if self.ours else others}`")

    def profile(self, method: str, whole: bool = False) -> pd.DataFrame:
        """Return those rows."""
        rows = where(self.run(method, whole).table, method=method).reset_index(drop=True)
        return rows if whole else rows[:D_MAX]


def _share(rows: pd.DataFrame, verdict: str) -> Interval:
    """Bound the share of bases with this verdict, given that an undecided one could have either."""
    sure, undecided = count(rows, verdict=verdict), count(rows, verdict="undecided")
    return Interval(sure / len(rows), (sure + undecided) / len(rows))


def _tally(rows: pd.DataFrame, verdict: str) -> str:
    undecided = count(rows, verdict="undecided")
    doubt = f" ({undecided} undecided)" if undecided else ""
    return f"{count(rows, verdict=verdict)} of {len(rows)}{doubt}"


def _always_stable(reading: Reading) -> Judgement:
    parts, tallies = [], []
    for method in ("schur", "safe-laplacian"):
        first, whole = reading.profile(method), reading.profile(method, whole=True)
        rows = pd.concat([first, whole[whole["d"] > D_MAX]])
        parts.append(_share(rows, "stable").at_least(1))
        tallies.append(_tally(rows, "stable"))
    schur, safe = tallies
    return Judgement(
        parts,
        f"schur stable at {schur}; safe-laplacian stable at {safe}",
        f"The Schur basis is stable at {schur} sizes, and the safe Laplacian at {safe}.",
    )


def _schur_is_accurate(reading: Reading) -> Judgement:
    first, last = reading.profile("schur"), reading.profile("schur", whole=True).iloc[-1]
    worst, final = first["policy_error"][4:].max(skipna=False), last["relative_td_error"]
    require_values(worst, final)
    return Judgement(
        [worst <= 0.25, final < 1e-6],
        f"policy error at most {worst:.3f}; TD error under {max(final, PRINTED):.0e} of ‖Q‖ at "
        f"d = {last['d']:.0f}, and {share(first.iloc[-1]['relative_td_error'])} at d = {D_MAX}",
        f"Its policy error is at most {worst:.2f}. Its TD error is "
        f"{share(first.iloc[-1]['relative_td_error'])} of ‖Q‖ at d = {D_MAX}, and under "
        f"{max(final, PRINTED):.0e} at d = {last['d']:.0f}.",
    )


def _safe_laplacian_never_recovers(reading: Reading) -> Judgement:
    last = reading.profile("safe-laplacian", whole=True).iloc[-1]
    require_values(error := last["relative_td_error"])
    words = f"{share(error)} of ‖Q‖ with all {last['rank']:.0f} features"
    return Judgement([error > 0.1], f"TD error {words}", f"Its TD error is {words}.")


def _successor_is_accurate_but_unstable(small: int, reading: Reading) -> Judgement:
    rows = reading.profile("successor-svd")
    require_values(worst := rows["policy_error"].max(skipna=False))
    most = _share(rows[:small], "unstable").at_least((small // 2 + 1) / small)
    counts = ", and ".join(f"{_tally(rows[:d], 'unstable')} with d ≤ {d}" for d in SMALL_D)
    return Judgement(
        [worst <= 0.05, most],
        f"policy error at most {worst:.3f}; unstable at {counts}; median TD error "
        f"{share(rows['relative_td_error'].median())} of ‖Q‖",
        f"Its policy error is at most {worst:.2f}. It is unstable at {counts}.",
    )


def _krylov_bases_differ_in_stability(reading: Reading) -> Judgement:
    whitened, raw = reading.profile("orthogonal-krylov"), reading.profile("krylov")
    saved = reading.run("krylov")
    if len(own := saved.tables["exact.raw"][:20]) < 20:
        raise NotRunError("`stablerep exact`, for the errors of the raw basis")
    scale = saved.problem.value_norm
    units = {"policy_error": 1.0, "projection_error": scale, "td_error": scale}
    gap = np.max([np.abs(own[key] - whitened[key][:20]) / unit for key, unit in units.items()])
    require_values(gap)
    return Judgement(
        [
            _share(whitened, "stable").at_least(0.9),
            _share(raw, "unstable").at_least(0.9),
            gap <= SAME,
        ],
        f"orthogonal stable at {_tally(whitened, 'stable')}, raw unstable at "
        f"{_tally(raw, 'unstable')}; errors agree within {max(gap, PRINTED):.0e}",
        f"The orthogonal basis is stable at {_tally(whitened, 'stable')} sizes, and the raw one "
        f"unstable at {_tally(raw, 'unstable')}. "
        f"Their errors agree within {max(gap, PRINTED):.0e}.",
    )


def each_reading(judge: Callable[[Reading], Judgement], more: str = "") -> dict[str, Judge]:
    def under(goal: str, ties: str, runs: Runs) -> Judgement:
        return judge(Reading(runs, goal, ties))

    return {f"{goal}/{ties}{more}": partial(under, goal, ties) for goal, ties in READINGS}


SECTION = "5, Figure 2"
CLAIMS = (
    Claim(
        "which bases are always stable",
        "The Schur and safe Laplacian bases are consistently stable",
        SECTION,
        "both are stable at every d up to n. Under readings other than ours, only every 16th d is "
        "checked past d = 40",
        each_reading(_always_stable),
    ),
    Claim(
        "the accuracy of the Schur basis",
        "The Schur basis has low error, and with enough features is fully expressive",
        SECTION,
        "the policy error is at most 0.25 for 5 ≤ d ≤ 40, and the TD error is below 1e-6 of ‖Q‖ "
        "at d = n",
        each_reading(_schur_is_accurate),
    ),
    Claim(
        "what the safe Laplacian loses",
        "The safe Laplacian loses accuracy that no more features recover",
        SECTION,
        "with all of its features, the TD error is above 10% of ‖Q‖",
        each_reading(_safe_laplacian_never_recovers),
    ),
    Claim(
        "the successor SVD",
        "The successor SVD has low error, but is unstable for most small d",
        SECTION,
        "the policy error is at most 0.05 for d ≤ 40, and the basis is unstable for over half of "
        "the small d. Small is read both as d ≤ 10 and as d ≤ 40",
        {
            name: judge
            for d in SMALL_D
            for name, judge in each_reading(
                partial(_successor_is_accurate_but_unstable, d), f" with d ≤ {d}"
            ).items()
        },
    ),
    Claim(
        "the two Krylov bases",
        "The Krylov basis and its orthogonalisation have equal errors, but differ in stability",
        SECTION,
        "the orthogonal basis is stable, and the raw one unstable, each for at least 90% of "
        "d ≤ 40. For d ≤ 20 their errors agree within 1e-6 (of ‖Q‖, for value errors), with the "
        "raw basis scored from its own columns",
        each_reading(_krylov_bases_differ_in_stability),
    ),
)


def sensitivity(runs: Runs) -> str:
    """Return a table of how often each method is stable, under each reading that was run."""
    methods, table = [method for method in TABLE_1 if method != "pvf"], []
    for goal, ties in READINGS:
        with suppress(NotRunError):
            profiles = [Reading(runs, goal, ties).profile(method) for method in methods]
            table.append([f"{goal}/{ties}", *map(_stable_count, profiles)])
    if not table:
        return ""
    return (
        f"## Sensitivity\n\nEach cell counts the sizes d, out of {D_MAX}, at which a method is "
        f"stable under one reading of the paper.\n\n{markdown([['reading', *methods], *table])}"
    )


def _stable_count(rows: pd.DataFrame) -> str:
    stable, undecided = (count(rows, verdict=verdict) for verdict in ("stable", "undecided"))
    return f"{stable}, and {undecided} undecided" if undecided else str(stable)


PLOTS = {
    "figure1": Plot(figures.figure1),
    "figure2": Plot(figures.figure2),
    "errors": Plot(figures.errors),
    "sensitivity": Plot(figures.sweep, "sensitivity", swept=True),
    "sweep": Plot(figures.sweep, swept=True),
}
ARCHIVES = "exact.npz", "exact.problem.npz"
STAGE = Stage("exact", compute.ExactSpec, compute.run, compute.TABLES, PLOTS, ARCHIVES)
