"""Sum a survey's runs up with 95% intervals, alone and in pairs with a baseline.

The independent units of a cell are its instances or, if the problem has only one, its seeds.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from pandas import DataFrame, Series

from stablerep.benchmark.entrants import shown
from stablerep.benchmark.runs import OWN_MODEL
from stablerep.benchmark.spec import SurveySpec
from stablerep.exceptions import InputError, suggest
from stablerep.linalg.tolerances import TIE
from stablerep.methods.basis import NOT_UNIQUE
from stablerep.pipeline.columns import Columns, Row
from stablerep.pipeline.intervals import median_interval, share_interval
from stablerep.pipeline.status import Status

CELL = ["problem", "kind", "method", "d", "transitions"]
SHARES = ["stable", "solved"]
# Each median, by its column in the summary. `median_error` is that of the spec's `measure`.
MEDIANS = {f"median_{name}_error": f"{name}_error" for name in ("normalised", "transfer", "policy")}
MEDIANS |= {"median_projection_error": "normalised_projection_error"}
MEDIANS |= {"median_updates": "updates", "transfer_limit": "transfer_limit"}
UNSPOILT = "median_projection_error", "transfer_limit"  # these do not need TD to converge
_ENDS = " ".join(f"{m} {m}_low {m}_high" for m in (*SHARES, "median_error", *MEDIANS))
_KEYS = " ".join(CELL)
SUMMARY = Columns(
    f"{_KEYS} status runs units failed undefined {_ENDS} note",
    _KEYS,
    "problem kind method status note",
)
PAIRS = Columns(
    f"{_KEYS} baseline pairs wins wins_low wins_high note",
    _KEYS,
    "problem kind method baseline note",
)
SAME = 1e-6  # two errors tie within this share of their size, or within `TIE` of each other


def summarise(runs: DataFrame, measure: str, tolerance: float) -> DataFrame:
    """Return a row for each cell. TD never reaches an unstable fixed point, so its error is ∞.

    A run that failed is infinitely wrong too, but has no verdict, and so no part in `stable`.
    """
    rows = _scored(runs, {"median_error": measure} | MEDIANS)
    rows["solved"] = (rows["median_error"] <= tolerance).where(rows["median_error"].notna()) * 1.0
    rows["stable"] = (runs["verdict"] == "stable").where(runs["status"] == Status.OK) * 1.0
    tallies = {"runs": 1, **{own: runs["status"] == own for own in ("failed", "undefined")}}
    marks = {own: runs["note"].fillna("").str.contains(own) for own in (NOT_UNIQUE, OWN_MODEL)}
    rows = rows.astype(dict.fromkeys(SHARES, float)).assign(**tallies, **marks)
    rules = dict.fromkeys(["median_error", *MEDIANS], "median") | dict.fromkeys(SHARES, "mean")
    by_unit = rows.groupby([*CELL, "unit"], sort=False, dropna=False)
    units = by_unit.agg(rules | dict.fromkeys([*tallies, *marks], "sum")).reset_index()
    columns = {name: units[name].to_numpy() for name in units}
    cells = units.groupby(CELL, sort=False, dropna=False).ngroup()
    found = []
    for places in cells.groupby(cells).indices.values():
        own = {name: values[places] for name, values in columns.items()}
        row = {name: own[name][0] for name in CELL} | {n: int(own[n].sum()) for n in tallies}
        worst = Status.FAILED if row["failed"] else Status.UNDEFINED
        row["status"] = worst if row["failed"] + row["undefined"] == row["runs"] else Status.OK
        row |= {"units": len(places), "note": "; ".join(m for m in marks if own[m].any())}
        for name in rules if row["status"] != Status.UNDEFINED else ["transfer_limit"]:
            row |= _estimate(name, own[name][~np.isnan(own[name])])
        found.append(row)
    return SUMMARY.sorted(SUMMARY.frame(found))


def _scored(runs: DataFrame, columns: dict[str, str]) -> DataFrame:
    """Return each run's cell, unit and errors. An error that no stable run has does not exist."""
    several = runs.groupby("problem")["instance"].transform("max") > 0
    rows = runs[CELL].assign(unit=runs["instance"].where(several, runs["seed"]), seeded=~several)
    stable, cells = runs["verdict"] == "stable", rows.groupby(CELL, dropna=False).ngroup()
    for name, column in columns.items():
        values = runs[column].astype(float)
        absent = stable.groupby(cells).transform("any") & values.isna().groupby(cells).transform(
            "all"
        )
        values = values if name in UNSPOILT else values.where(stable)
        rows[name] = values if column == "transfer_limit" else values.fillna(np.inf).mask(absent)
    return rows


def _estimate(name: str, values: np.ndarray) -> Row:
    if not len(values):
        return {}
    if name in SHARES:
        middle, (low, high) = values.mean(), share_interval(values.sum(), len(values))
    else:
        middle, (low, high) = np.median(values), median_interval(values)
    # One unit has no spread to measure, and with the true model it may have none at all.
    ends = {f"{name}_low": max(low, 0.0), f"{name}_high": high} if len(values) > 1 else {}
    return {name: float(middle)} | ends


def titles(rows: DataFrame) -> Series:
    """Return the name of each row's entrant."""
    return Series([*map(shown, rows["kind"], rows["method"])], rows.index, dtype=object)


def require_entrant(key: str, name: str, names: Iterable[str]) -> None:
    if name not in (names := dict.fromkeys(names)):
        raise InputError(f"{key}: the survey has no entrant '{name}'. {suggest(name, names)}")


def compare(runs: DataFrame, spec: SurveySpec) -> DataFrame:
    """Return, for each cell, the share of its units on which it has less error than the baseline.

    Ties count as half. A run with no result loses, but a cell that has no result at all, on
    either side, makes no pairs.
    """
    if not (baseline := spec.baseline):
        raise InputError("there is no baseline. Name an entrant, as in compare('schur').")
    require_entrant("baseline", baseline, titles(runs))
    rows = _scored(runs, {"error": spec.measure}).assign(title=titles(runs), note=runs["note"])
    ran = (runs["status"] == Status.OK).groupby([runs[k] for k in CELL], dropna=False)
    rows = rows[ran.transform("any") & rows["error"].notna()]
    return PAIRS.sorted(PAIRS.frame(_pairs(rows.fillna({"transitions": 0, "note": ""}), baseline)))


def _pairs(rows: DataFrame, baseline: str) -> Iterator[Row]:
    errors = rows.groupby([*CELL, "title", "unit"], sort=False)["error"].median()
    cells = {
        key: own.droplevel([*CELL, "title"])
        for key, own in errors.groupby([*CELL, "title"], sort=False)
    }
    rivals = {(p, d, t): own for (p, _, _, d, t, title), own in cells.items() if title == baseline}
    fixed = {*rows["problem"][rows["seeded"]]}
    logs = {*rows["problem"][rows["note"].str.contains(OWN_MODEL)]}
    for (problem, kind, method, d, transitions, title), ours in cells.items():
        if title == baseline or (theirs := rivals.get((problem, d, transitions))) is None:
            continue
        if problem in fixed and not transitions and 1 in (len(ours), len(theirs)):
            ours, theirs = np.broadcast_arrays(ours, theirs)  # one side draws nothing
        else:
            ours, theirs = ours.align(theirs, join="inner")
        if count := len(ours):
            tied = np.isclose(ours, theirs, rtol=SAME, atol=TIE)
            wins = float(np.where(tied, 0.5, ours < theirs).sum())
            row = dict(zip(CELL, (problem, kind, method, d, transitions or None), strict=True))
            row |= {"baseline": baseline, "pairs": count, "wins": wins / count}
            ends = zip(("wins_low", "wins_high"), share_interval(wins, count), strict=True)
            yield row | dict(ends) | {"note": OWN_MODEL if problem in logs else ""}
