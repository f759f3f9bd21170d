"""Compare regenerated outputs with the committed ones: `python -m tests.reproduction NEW OLD`.

Rounding differs from one CPU to the next. Exact results must agree closely all the same. Where
rounding grows until it changes a seed's result, the seeds must agree as a distribution.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, ks_2samp

from stablerep.paper.claims import SEEDS

NOT_REGENERATED = (
    "ablation",
    "transfer",
    "wider",
    "harder",
    "off-policy",
    "networks",
    "guard",
)  # by CI
STUDIES = ("studies", "survey", "control", "q-learning", "recipes", "rooms")
RELATIVE, ABSOLUTE = 1e-3, 1e-6
FAINT_MARGIN = 1e-12
POLICY_ERROR = 0.02  # one greedy action that flips at a near-tie moves it by 0.01
CALM_STEPS = 2_000  # two BLAS kernels part by under 1e-8 here, and by 4e-3 at twice this
FALSE_ALARMS = 1e-3  # per table, at most, if the seeds of the two runs were independent
ERRORS = ["policy_error", "projection_error", "td_error", "invariance_error"]
OUTCOMES = ["converged", "diverged", "inconclusive", "over-budget", "no-step"]


def close(new, old, columns):
    """Yield a fault for each column in which some row differs."""
    for column in columns:
        same = (new[column] == old[column]) | (new[column].isna() & old[column].isna())
        if old[column].dtype.kind in "iuf":
            allowed = np.maximum(RELATIVE * old[column].abs(), ABSOLUTE)
            allowed = POLICY_ERROR if column == "policy_error" else allowed
            same |= (new[column] - old[column]).abs() <= allowed
        elif column == "verdict":  # a margin at the level of rounding may or may not be decided
            undecided = (new.verdict == "undecided") | (old.verdict == "undecided")
            same |= undecided & ~(old.margin.abs() >= FAINT_MARGIN)
        if len(rows := same.index[~same]):
            found, wanted = new[column][rows[0]], old[column][rows[0]]
            yield f"{column} differs in {len(rows)} rows; {rows[0]} has {found}, not {wanted}"


def alike(new, old, by, columns):
    """Yield a fault for each group and column whose values come from another distribution."""
    pairs = zip(new.groupby(by), old.groupby(by), strict=True)
    chances = {
        (group, column): p_value(ours[column], theirs[column])
        for (group, ours), (_, theirs) in pairs
        for column in columns
    }
    for (group, column), chance in chances.items():
        if chance < FALSE_ALARMS / len(chances):
            yield f"{column} of {group} has another distribution (p = {chance:.0e})"


def p_value(new, old):
    if new.dtype == bool:
        return fisher_exact([[side.sum(), (~side).sum()] for side in (new, old)]).pvalue
    # Rounded, so that values that are equal but for rounding tie. A failed run is the worst.
    return ks_2samp(*(side.round(6).fillna(np.inf) for side in (new, old))).pvalue


def exact(new, old):
    yield from close(new, old, ["verdict"])
    # Where eigenvalues tie at the cut, the span is not unique.
    unique = ~(new.note.astype(str).str.contains("tie") | old.note.astype(str).str.contains("tie"))
    yield from close(new[unique], old[unique], ["rank", "margin", *ERRORS])


def samples(new, old):
    yield from alike(new, old, ["method", "transitions", "d"], ["subspace_error"])


def sgd(new, old):
    steps = old.index.get_level_values("step")
    early, last = steps <= CALM_STEPS, steps == steps.max()
    yield from close(new[early], old[early], ["loss", "projection_error", "invariance_error"])
    new, old = (rows[last].eval("stable = whitened_verdict == 'stable'") for rows in (new, old))
    yield from alike(new, old, "method", ["loss", "invariance_error", "policy_error", "stable"])


def td(new, old):
    sampled = old.index.get_level_values("update") == "sampled"
    yield from close(new, old, ["verdict", "margin"])
    # At a margin that rounding could flip, a run may or may not settle within its horizon.
    clear = ~sampled & ~(old.margin.abs() < FAINT_MARGIN) & (old.verdict == new.verdict)
    yield from close(new[clear], old[clear], ["outcome"])
    settled = new[sampled].query("outcome in ['converged', 'diverged'] and verdict != 'undecided'")
    against = ((settled.verdict == "stable") != (settled.outcome == "converged")).sum()
    # The few sampled runs of other algorithms may diverge from variance alone.
    if against > 0.1 * len(settled) and sampled.sum() >= SEEDS:
        yield f"{against} sampled runs contradict their verdict"
    ends = [pd.get_dummies(pd.Categorical(rows.outcome[sampled], OUTCOMES)) for rows in (new, old)]
    yield from alike(*(end.assign(update="sampled") for end in ends), "update", OUTCOMES)


def costs(new, old):
    """How near a step is proved to its limit depends on rounding, and the updates are on a grid."""
    both = new.transitions.notna() & old.transitions.notna()
    if (new.transitions.notna() != old.transitions.notna()).any():
        yield "other bases have a run"
    for column, allowed in (("max_step_size", 0.01), ("step_size", 0.01), ("transitions", 0.07)):
        if (apart := (new[column] / old[column] - 1)[both].abs() > allowed).any():
            yield f"{column} differs in {apart.sum()} rows, first {apart.idxmax()}"


def control(new, old):
    """One greedy action that rounding flips changes every later iteration, so some rows may."""
    same = (new.verdict == old.verdict) & (new.relative_return - old.relative_return).abs().le(0.02)
    if same.mean() < 0.9 or not same.xs(2, level="iteration").all():
        yield f"{(~same).sum()} rows differ, first {same.idxmin()}"
    proved = new.query("features == 'refreshed' and method in ['schur', 'safe-laplacian']")
    if (proved.verdict != "stable").any():
        yield "refreshed features that are stable in theory are not"


def q_verdicts(new, old):
    changed = new.q_verdict != old.q_verdict
    decided = (new.q_verdict != "undecided") & (old.q_verdict != "undecided")
    if changed.mean() > 0.1 or (changed & decided).any():
        yield f"{changed.sum()} verdicts differ, first {changed.idxmax()}"


def survey(new, old):
    """An estimated model has ties, and training is chaotic, so rounding may change such a run."""
    new, old = (
        rows.eval("solved = verdict == 'stable' and normalised_error <= 0.1") for rows in (new, old)
    )
    # At a tie rounding picks the span, and so its verdict, but every Schur span is stable.
    tied = old.eval("method != 'schur'") & old.note.fillna("").str.contains("tie at the cut")
    fixed = ~tied & (old.index.get_level_values("transitions") == 0)
    yield from close(new[fixed], old[fixed], ["solved", "verdict", "status", "transfer_limit"])
    if (changed := (new.verdict != old.verdict) | (new.solved != old.solved)).mean() > 0.05:
        yield f"{changed.sum()} runs differ, first {changed.idxmax()}"


# For each table, the columns that name a row, and how it is compared.
RULES = {
    "exact.csv": ("method d", exact),
    "exact.raw.csv": ("method d", lambda new, old: close(new, old, ERRORS)),
    "samples.csv": ("method transitions d seed", samples),
    "sgd.csv": ("method seed step", sgd),
    "sgd.reference.csv": ("method basis seed", lambda new, old: close(new, old, ERRORS)),
    "td.csv": ("method d update", td),
    "td.costs.csv": ("method d", costs),
    "survey.csv": ("problem instance kind method d transitions seed", survey),
    "control.csv": ("method d features iteration", control),
    "control.verdicts.csv": ("method d", q_verdicts),
}


def table_faults(new, old):
    keys, rule = RULES[old.name]
    new, old = (
        pd.read_csv(path).fillna({"transitions": 0} if rule is survey else {})
        for path in (new, old)
    )
    new, old = (rows.set_index(keys.split()).sort_index() for rows in (new, old))
    if rule is survey and new.index.isin(old.index).all():  # CI regenerates a part of it
        old = old.loc[new.index]
    return list(rule(new, old)) if new.index.equals(old.index) else ["the rows differ"]


def algorithm_faults(new):
    for folder in ("algorithms", "traces"):
        rows = pd.concat(map(pd.read_csv, (new / "studies" / folder).glob("td-*/td.csv")))
        rows = rows.query("update == 'expected' and verdict != 'undecided'")
        ended = rows.query("outcome != 'inconclusive'")
        if ((ended.verdict == "stable") != (ended.outcome == "converged")).any():
            yield f"{folder}: a run contradicts its verdict"
        if len(ended) < 0.9 * len(rows):
            yield f"{folder}: only {len(ended)} of {len(rows)} runs confirm their verdict"


def claims(page):
    """Return the cells of each row of a page's table of claims."""
    table = page.read_text(encoding="utf-8").partition("| claim |")[2]
    return [line.strip("| ").split(" | ") for line in table.split("\n\n")[0].splitlines()[2:]]


def statuses(folder):
    return {row[0].partition(" (Section")[0]: row[-1] for row in claims(folder / "report.md")}


def faults(new, old):
    """Compare the paper's outputs and, if any of them were regenerated, the studies'."""
    studies = any(new.glob("studies*"))
    for path in sorted([*old.rglob("*.csv"), *old.rglob("*.png")]):
        name = path.relative_to(old)
        skipped = NOT_REGENERATED if studies else NOT_REGENERATED + STUDIES
        if any(part.startswith(skipped) for part in name.parts):
            continue
        if not (new / name).exists():
            yield f"{name}: it is missing"
        elif name.name in RULES:
            yield from (f"{name}: {fault}" for fault in table_faults(new / name, path))
    if studies:
        yield from algorithm_faults(new)
    before, after = (
        pd.read_csv(folder / "report.csv", index_col=["claim", "reading"]).status.to_dict()
        for folder in (old, new)
    )
    for reading in before | after:
        # An interval that ends near its threshold may cross it; the tables' tests judge that.
        was, now = before.get(reading, "not run"), after.get(reading, "not run")
        if was != now and ("inconclusive" not in (was, now) or "not run" in (was, now)):
            yield f"report.csv: {reading} was '{was}', and is now '{now}'"


if __name__ == "__main__":
    fresh, committed = (Path(folder).resolve() for folder in sys.argv[1:])
    if fresh == committed:
        sys.exit("Regenerate into another folder first: make figures verify OUT=DIR")
    if found := list(faults(fresh, committed)):
        sys.exit("\n".join(found))
    print("The regenerated outputs agree with the committed ones.")
