"""Compare regenerated outputs with the committed ones: `python -m tests.reproduction NEW OLD`.

Rounding differs from one CPU to the next, so this asks for agreement and not for equal bytes.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

FIGURES = "figure1 figure2 errors figure3 figure4 td baird sensitivity recipes control q-learning"
INVARIANCE_BANDS = {"schur": (0.1, 0.8), "krylov": (0.7, 1.15)}


def exact_faults(new, old):
    new, old = (pd.read_csv(f / "exact.csv", index_col=["method", "d"]) for f in (new, old))
    if not new.index.equals(old.index):
        yield "exact.csv: the rows differ"
        return
    agree = {column: new[column] == old[column] for column in ("rank", "verdict")}
    agree["policy_error"] = (new.policy_error - old.policy_error).abs() <= 0.02
    for column in ("margin", "projection_error", "td_error", "invariance_error"):
        agree[column] = (new[column] - old[column]).abs() <= np.maximum(
            1e-3 * old[column].abs(), 1e-6
        )
    for column, same in agree.items():
        for row in same.index[~same]:
            yield f"exact.csv: {column} of {row} is {new[column][row]}, not {old[column][row]}"


def samples_faults(new):
    rows = pd.read_csv(new / "samples.csv").query("d == 10 and transitions == 1e10")
    medians = rows.groupby("method").subspace_error.median()
    if not medians["schur"] > 3 * medians.drop("schur").max():
        yield f"samples.csv: Schur's error is not 3 times the others' ({medians.to_dict()})"


def final_rows(folder):
    return pd.read_csv(folder / "sgd.csv").query("step == step.max()").set_index("method")


def sgd_faults(new):
    for method, (low, high) in INVARIANCE_BANDS.items():
        median = final_rows(new).invariance_error[method].median(skipna=False)
        if not low <= median <= high:
            yield f"sgd.csv: {method} has invariance error {median}, outside {low} to {high}"
    ours = {
        "bootstrapped-krylov": ("policy_error", 0.1),
        "orthogonal-schur": ("invariance_error", 0.12),
    }
    for method, (column, most) in ours.items():
        rows = final_rows(new / "recipes").loc[method]
        if set(rows.whitened_verdict) != {"stable"} or not rows[column].median() <= most:
            yield f"recipes/sgd.csv: {method} is not always stable with median {column} ≤ {most}"


def algorithm_faults(new):
    for folder in ("algorithms", "traces"):
        rows = pd.concat(map(pd.read_csv, (new / folder).glob("td-*/td.csv")))
        rows = rows.query("update == 'expected' and verdict != 'undecided'")
        ended = rows.query("outcome != 'inconclusive'")
        if ((ended.verdict == "stable") != (ended.outcome == "converged")).any():
            yield f"{folder}: a run contradicts its verdict"
        if len(ended) < 0.9 * len(rows):
            yield f"{folder}: only {len(ended)} of {len(rows)} runs confirm their verdict"


def control_faults(new, old):
    """One greedy action that rounding flips changes every later iteration, so some rows may."""
    keys = ["method", "d", "features", "iteration"]
    now, before = (pd.read_csv(f / "control.csv", index_col=keys) for f in (new, old))
    found, known = (pd.read_csv(f / "control.verdicts.csv", index_col=keys[:2]) for f in (new, old))
    if not (now.index.equals(before.index) and found.index.equals(known.index)):
        yield "control: the rows differ"
        return
    same = (now.verdict == before.verdict) & (
        (now.relative_return - before.relative_return).abs() <= 0.02
    )
    if same.mean() < 0.9 or not same.xs(2, level="iteration").all():
        yield f"control.csv: {(~same).sum()} rows differ, first {same.idxmin()}"
    proved = now.query("features == 'refreshed' and method in ['schur', 'safe-laplacian']")
    if (proved.verdict != "stable").any():
        yield "control.csv: refreshed features that are stable in theory are not"
    changed = found.q_verdict != known.q_verdict
    decided = (found.q_verdict != "undecided") & (known.q_verdict != "undecided")
    if changed.mean() > 0.1 or (changed & decided).any():
        yield f"control.verdicts.csv: {changed.sum()} verdicts differ, first {changed.idxmax()}"


def statuses(folder):
    """Return each claim of a report, with its status."""
    table = (folder / "report.md").read_text(encoding="utf-8").partition("| claim |")[2]
    rows = [line.strip("| ").split(" | ") for line in table.split("\n\n")[0].splitlines()[2:]]
    return {row[0]: row[-1] for row in rows}


def faults(new, old):
    yield from exact_faults(new, old)
    yield from samples_faults(new)
    yield from sgd_faults(new)
    yield from algorithm_faults(new)
    yield from control_faults(new, old)
    before, after = statuses(old), statuses(new)
    for claim in before | after:
        if before.get(claim) != after.get(claim):
            yield f"report.md: '{claim}' was {before.get(claim)}, and is now {after.get(claim)}"
    for name in FIGURES.split():
        if not (new / "figures" / f"{name}.png").exists():
            yield f"figures/{name}.png is missing"


if __name__ == "__main__":
    fresh, committed = (Path(folder).resolve() for folder in sys.argv[1:])
    if fresh == committed:
        sys.exit("Regenerate into another folder first: make figures verify OUT=DIR")
    if found := list(faults(fresh, committed)):
        sys.exit("\n".join(found))
    print("The regenerated outputs agree with the committed ones.")
