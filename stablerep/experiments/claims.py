"""The empirical claims of Section 5, each judged from saved artifacts.

The paper gives no thresholds. These are ours, and were fixed before the runs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stablerep.experiments.td import agreeing
from stablerep.pipeline.saved import Rows, Saved
from stablerep.pipeline.text import number, share
from stablerep.representations import TABLE_1

D_MAX = 40
SEEDS = 10  # the fewest from which a claim about medians is judged
SAME = 1e-6  # two errors are equal within this share of ‖Q‖, or of a policy error of 1
PRINTED = 1e-9  # what the ten digits of a CSV can show


class NotRunError(Exception):
    """The artifacts lack what a claim needs."""


@dataclass(frozen=True)
class Artifacts:
    exact: Saved | None
    full: Saved | None  # `exact` with d up to n
    samples: Saved | None
    sgd: Saved | None
    td: Saved | None
    baird: Saved | None


@dataclass(frozen=True)
class Finding:
    parts: list[bool]  # one for each part of the criterion
    measured: str

    @property
    def status(self) -> str:
        return "holds" if all(self.parts) else "partly" if any(self.parts) else "fails"


@dataclass(frozen=True)
class Claim:
    text: str
    criterion: str
    judge: Callable[[Artifacts], Finding]


def _profile(saved: Saved | None, method: str, top: int | None, command: str) -> Rows:
    """Return a method's rows for every d up to `top`, or up to n."""
    if saved is not None:
        top = top or saved.problem["pairs"]
        rows = saved.table.where(method=method).within("d", 1, top)
        if len(rows) == top and rows["rank"].all():
            return rows
    raise NotRunError(f"`{command}`")


def _first(artifacts: Artifacts, method: str) -> Rows:
    return _profile(artifacts.exact, method, D_MAX, "stablerep exact")


def _whole(artifacts: Artifacts, method: str) -> Rows:
    return _profile(artifacts.full, method, None, "stablerep exact pipelines/full.yaml")


def _known(*values: float) -> None:
    """Refuse to judge a claim by a value that the artifacts do not hold."""
    if np.isnan(values).any():
        raise NotRunError("values that are empty in the artifacts")


def _count(rows: Rows, verdict: str) -> int:
    return len(rows.where(verdict=verdict))


def _always_stable(artifacts: Artifacts) -> Finding:
    parts, words = [], []
    for method in ("schur", "safe-laplacian"):
        rows = _whole(artifacts, method)
        lapses = {
            r["d"] for r in rows.rows + _first(artifacts, method).rows if r["verdict"] != "stable"
        }
        parts.append(not lapses)
        stable, largest = len(rows) - len(lapses), rows["rank"].max()
        words.append(f"{method} stable at {stable} of {len(rows)}, up to rank {largest:.0f}")
    return Finding(parts, "; ".join(words))


def _schur_is_accurate(artifacts: Artifacts) -> Finding:
    first, last = _first(artifacts, "schur"), _whole(artifacts, "schur").rows[-1]
    worst, final = first.within("d", 5, D_MAX)["policy_error"].max(), last["relative_td_error"]
    _known(worst, final)
    return Finding(
        [worst <= 0.25, final < 1e-6],
        f"policy error at most {worst:.3f}; TD error {final:.1e} of ‖Q‖ at d = {last['d']:.0f}, "
        f"but {share(first.rows[-1]['relative_td_error'])} of ‖Q‖ at d = {D_MAX}",
    )


def _safe_laplacian_never_recovers(artifacts: Artifacts) -> Finding:
    last = _whole(artifacts, "safe-laplacian").rows[-1]
    _known(error := last["relative_td_error"])
    return Finding(
        [error > 0.1], f"TD error {share(error)} of ‖Q‖ with all {last['rank']:.0f} features"
    )


def _successor_is_accurate_but_unstable(artifacts: Artifacts) -> Finding:
    rows = _first(artifacts, "successor-svd")
    worst, unstable = rows["policy_error"].max(), _count(rows, "unstable")
    _known(worst)
    return Finding(
        [worst <= 0.05, unstable > D_MAX / 2],
        f"policy error at most {worst:.3f}; unstable at {unstable} of {D_MAX}; median TD error "
        f"{share(rows.median('relative_td_error'))} of ‖Q‖",
    )


def _krylov_bases_differ_in_stability(artifacts: Artifacts) -> Finding:
    whitened, raw = _first(artifacts, "orthogonal-krylov"), _first(artifacts, "krylov")
    own = artifacts.exact.side_table("raw").within("d", 1, 20) if artifacts.exact else Rows([])
    other = whitened.within("d", 1, 20)
    if artifacts.exact is None or len(own) != len(other):
        raise NotRunError("`stablerep exact`")
    scale = artifacts.exact.problem["value_norm"]
    units = {"policy_error": 1.0, "projection_error": scale, "td_error": scale}
    gap = np.max([np.abs(own[column] - other[column]) / unit for column, unit in units.items()])
    _known(gap)
    stable = _count(whitened, "stable"), _count(raw, "stable")
    return Finding(
        # An undecided raw basis is not known to be unstable.
        [stable[0] >= 0.9 * D_MAX, D_MAX - _count(raw, "unstable") <= 0.1 * D_MAX, gap <= SAME],
        f"stable at {stable[0]} and at {stable[1]} of {D_MAX}; errors agree within "
        f"{np.maximum(gap, PRINTED):.0e} (of ‖Q‖, for the value errors)",
    )


def transitions_needed(rows: Rows, error: float) -> tuple[float, float]:
    """Bound where the median falls to `error` for good.

    Within the sizes that were tried both bounds are the log-log interpolation.
    """
    transitions, (median,) = rows.quantiles("subspace_error", "transitions", [0.5])
    above = np.flatnonzero(median > error)
    if not len(above):
        return 1.0, float(transitions.min(initial=math.inf))
    if above[-1] == len(median) - 1:
        return float(transitions[-1]), math.inf
    pair = [above[-1] + 1, above[-1]]
    logs = np.log(np.maximum(median[pair], np.finfo(np.float64).tiny))
    needed = float(np.exp(np.interp(np.log(error), logs, np.log(transitions[pair]))))
    return needed, needed


def _schur_needs_more_data(artifacts: Artifacts) -> Finding:
    rivals = ("svd", "successor-svd", "laplacian", "safe-laplacian")
    table = artifacts.samples.table.where(d=10) if artifacts.samples else Rows([])
    rows = {method: table.where(method=method) for method in ("schur", *rivals)}
    seeds = min(len(own.distinct("seed")) for own in rows.values())
    if seeds < SEEDS:
        raise NotRunError(f"`stablerep samples`, with {SEEDS} seeds or more")
    schur = transitions_needed(rows["schur"], 0.1)
    bounds = {rival: transitions_needed(rows[rival], 0.1) for rival in rivals}
    ratios = {rival: (schur[0] / high, schur[1] / low) for rival, (low, high) in bounds.items()}
    if any(low < 10 <= high for low, high in ratios.values()):
        raise NotRunError("`stablerep samples` over a wider range of transitions")
    early = {m: own.where(transitions=50_000).median("subspace_error") for m, own in rows.items()}
    return Finding(
        [low >= 10 for low, _ in ratios.values()],
        f"over {seeds} seeds, Schur needs {_span(schur, '.1e')} transitions: "
        + ", ".join(f"{_span(ratio, '.1f')}× {rival}" for rival, ratio in ratios.items())
        + ". At 50,000 the median errors are "
        + ", ".join(f"{method} {number(error, '.1f')}" for method, error in early.items())
        + f", against a ceiling of {math.sqrt(20):.1f}",
    )


def _span(bounds: tuple[float, float], style: str) -> str:
    low, high = (format(bound, style) for bound in bounds)
    return low if low == high else f"over {low}" if high == "inf" else f"{low} to {high}"


def _gradient_descent(method: str) -> Callable[[Artifacts], Finding]:
    def judge(artifacts: Artifacts) -> Finding:
        saved = artifacts.sgd
        final = saved.table.where(method=method, step=saved.spec["steps"]) if saved else Rows([])
        known = saved.side_table("reference").where(method=method) if saved else Rows([])
        aim = Rows([row for row in known.rows if row["basis"] != "random"])
        if len(final) < SEEDS or not len(aim):
            raise NotRunError(f"`stablerep sgd`, with {SEEDS} seeds or more")
        stable = len(final.where(whitened_verdict="stable"))
        # A run that diverged is worse than any other, and is not left out.
        learned = float(np.median(np.nan_to_num(final["invariance_error"], nan=np.inf)))
        start, end = (
            rows.median("invariance_error") for rows in (known.where(basis="random"), aim)
        )
        _known(start, end)
        closed = (start - learned) / (start - end) if start > end else math.nan
        return Finding(
            [10 * stable >= 9 * len(final), closed >= 0.5],
            f"{stable} of {len(final)} stable; median invariance error {learned:.2f} closes "
            f"{number(closed, '.0%')} of the gap from {start:.2f} to {end:.2f}; policy error "
            f"{number(final.median('policy_error'), '.2f')} (exact basis "
            f"{number(aim.median('policy_error'), '.2f')}); TD error "
            f"{share(final.median('relative_td_error'))} of ‖Q‖",
        )

    return judge


def _theory_matches_practice(artifacts: Artifacts) -> Finding:
    own = artifacts.td.table if artifacts.td else Rows([])
    covered = {(row["method"], row["d"]) for row in own.where(update="expected").rows}
    wanted = {(method, d) for method in TABLE_1 if method != "pvf" for d in range(1, D_MAX + 1)}
    if not (wanted <= covered and own.where(update="sampled")):
        raise NotRunError("`stablerep td`, with its default methods and sizes")
    places = {"": own} | ({" on Baird's example": artifacts.baird.table} if artifacts.baird else {})
    parts, words = {"expected": True, "sampled": True}, []
    for place, rows in places.items():
        for update in parts:
            runs = rows.where(update=update)
            parts[update] &= len(agreeing(runs)) == len(runs)
            words.append(f"{len(agreeing(runs))} of {len(runs)} {update} runs{place}")
    return Finding(list(parts.values()), ", ".join(words) + " agree")


_LEARNED = (
    "whitened stable for 9 of 10 seeds; closes half the gap in invariance error from random "
    "features to the exact basis"
)
CLAIMS = (
    Claim("Schur and the safe Laplacian are stable", "at every d", _always_stable),
    Claim(
        "Schur has low error, and is fully expressive with enough features",
        "policy error at most 0.25 for 5 ≤ d ≤ 40; TD error below 1e-6 of ‖Q‖ at d = n",
        _schur_is_accurate,
    ),
    Claim(
        "The safe Laplacian never recovers",
        "TD error above 10% of ‖Q‖ with all of its features",
        _safe_laplacian_never_recovers,
    ),
    Claim(
        "The successor SVD is accurate, but unstable",
        "policy error at most 0.05, and unstable for over half of d ≤ 40",
        _successor_is_accurate_but_unstable,
    ),
    Claim(
        "The two Krylov bases differ in stability alone",
        "stable for at least 90%, and at most 10%, of d ≤ 40; equal errors (within 1e-6) for "
        "d ≤ 20, with the raw basis scored from its own columns",
        _krylov_bases_differ_in_stability,
    ),
    Claim(
        "Schur needs ten times more data",
        "to reach median error 0.1 at d = 10, against each SVD and Laplacian method",
        _schur_needs_more_data,
    ),
    Claim(
        "Gradient descent finds nearly invariant, stable features: Schur objective",
        _LEARNED,
        _gradient_descent("schur"),
    ),
    Claim(
        "Gradient descent finds nearly invariant, stable features: Krylov objective",
        _LEARNED,
        _gradient_descent("krylov"),
    ),
    Claim(
        "Theory matches practice",
        "every TD outcome agrees with its verdict",
        _theory_matches_practice,
    ),
)
