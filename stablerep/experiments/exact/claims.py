"""The claims of Section 5 about exact representations."""

import numpy as np

from stablerep.pipeline.claims import Claim, Finding, NotRunError, Runs, require_values
from stablerep.pipeline.frames import Frame, count, groups, median, where
from stablerep.pipeline.text import markdown, plain, share

D_MAX = 40
SAME = 1e-6  # two errors are equal within this share of ‖Q‖, or of a policy error of 1
PRINTED = 1e-9  # what the ten digits of a CSV can show


def _profile(runs: Runs, method: str, folder: str = "") -> Frame:
    """Return a method's rows for every d up to 40, or from the folder `full` up to n."""
    saved = runs.single(folder)
    top = saved.problem.pairs if saved and folder else D_MAX
    rows = where(saved.table[saved.table["d"] <= top], method=method)
    if len(rows) == top and rows["rank"].all():
        return rows
    raise NotRunError("`stablerep exact pipelines/full.yaml`" if folder else "`stablerep exact`")


def _always_stable(runs: Runs) -> Finding:
    parts, words = [], []
    for method in ("schur", "safe-laplacian"):
        rows = _profile(runs, method, "full")
        both = np.append(rows, _profile(runs, method))
        lapses = set(both["d"][both["verdict"] != "stable"])
        parts.append(not lapses)
        stable, largest = len(rows) - len(lapses), rows["rank"].max()
        words.append(f"{method} stable at {stable} of {len(rows)}, up to rank {largest:.0f}")
    return Finding(parts, "; ".join(words))


def _schur_is_accurate(runs: Runs) -> Finding:
    first, last = _profile(runs, "schur"), _profile(runs, "schur", "full")[-1]
    worst, final = first["policy_error"][4:].max(), last["relative_td_error"]
    require_values(worst, final)
    return Finding(
        [worst <= 0.25, final < 1e-6],
        f"policy error at most {worst:.3f}; TD error {final:.1e} of ‖Q‖ at d = {last['d']:.0f}, "
        f"but {share(first[-1]['relative_td_error'])} of ‖Q‖ at d = {D_MAX}",
    )


def _safe_laplacian_never_recovers(runs: Runs) -> Finding:
    last = _profile(runs, "safe-laplacian", "full")[-1]
    require_values(error := last["relative_td_error"])
    return Finding(
        [error > 0.1], f"TD error {share(error)} of ‖Q‖ with all {last['rank']:.0f} features"
    )


def _successor_is_accurate_but_unstable(runs: Runs) -> Finding:
    rows = _profile(runs, "successor-svd")
    worst, unstable = rows["policy_error"].max(), count(rows, verdict="unstable")
    require_values(worst)
    return Finding(
        [worst <= 0.05, unstable > D_MAX / 2],
        f"policy error at most {worst:.3f}; unstable at {unstable} of {D_MAX}; median TD error "
        f"{share(median(rows['relative_td_error']))} of ‖Q‖",
    )


def _krylov_bases_differ_in_stability(runs: Runs) -> Finding:
    whitened, raw = _profile(runs, "orthogonal-krylov"), _profile(runs, "krylov")
    own, other = runs.single("").tables["exact.raw"][:20], whitened[:20]
    if len(own) != len(other):
        raise NotRunError("`stablerep exact`")
    scale = runs.single("").problem.value_norm
    units = {"policy_error": 1.0, "projection_error": scale, "td_error": scale}
    gap = np.max([np.abs(own[column] - other[column]) / unit for column, unit in units.items()])
    require_values(gap)
    stable = count(whitened, verdict="stable"), count(raw, verdict="stable")
    return Finding(
        # An undecided raw basis is not known to be unstable.
        [stable[0] >= 0.9 * D_MAX, count(raw, verdict="unstable") >= 0.9 * D_MAX, gap <= SAME],
        f"stable at {stable[0]} and at {stable[1]} of {D_MAX}; errors agree within "
        f"{np.maximum(gap, PRINTED):.0e} (of ‖Q‖, for the value errors)",
    )


def sensitivity(runs: Runs) -> str:
    if not (sweep := runs.sweep("sensitivity")):
        return ""
    methods = list(groups(sweep[0].table, "method"))
    table = [[", ".join(key.rpartition(".")[2] for key in sweep[0].point), *methods]]
    for saved in sweep:
        counts = (_stable_count(where(saved.table, method=method)) for method in methods)
        table.append([", ".join(map(str, saved.point.values())), *counts])
    return (
        "## Sensitivity\n\nFor how many d each method is stable, of the first "
        f"{len(groups(sweep[0].table, 'd'))}, under each reading of the paper.\n\n"
        + markdown([[*map(plain, row)] for row in table])
    )


def _stable_count(rows: Frame) -> str:
    stable, undecided = (count(rows, verdict=verdict) for verdict in ("stable", "undecided"))
    counts = f"{stable}, and {undecided} undecided" if undecided else str(stable)
    return counts if len(rows) else "not run"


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
)
