"""The rates of the study. Returns alone decide which runs are healthy and which have failed."""

from pandas import DataFrame, Series

from stablerep.pipeline.columns import Row, where
from stablerep.pipeline.intervals import median_interval, share_interval


def summarise(runs: DataFrame) -> list[Row]:
    """Return each share and median, with its 95% interval over runs."""
    runs = runs.assign(succeeded=runs.progress >= 1)
    plain, scores = where(runs, remedy="none"), []
    subsets = {
        "healthy": where(plain, settings="sound", succeeded=True),
        "failed": where(plain, settings="unsound", succeeded=False),
        "sound, fell short": where(plain, settings="sound", succeeded=False),
        "unsound, succeeded": where(plain, settings="unsound", succeeded=True),
    }
    for name, rows in subsets.items():
        first = (rows.diverging_at / rows.steps).dropna()
        scores += _share(name, "diverging", rows.diverging_at.notna())
        scores += _median(name, "first diverging, in the run", first)

    # Remedies are compared on the failed runs that were advised all of them.
    tried = runs[runs.remedy != "none"]
    common = tried[
        tried.groupby(["setup", "seed"]).remedy.transform("size") == tried.remedy.nunique()
    ]
    for (remedy, mode), rows in common.groupby(["remedy", "mode"], sort=False):
        scores += _share(f"{remedy}, {mode}", "succeeded", rows.succeeded)
        scores += _median(f"{remedy}, {mode}", "progress", rows.progress)
        scores += _share(f"{remedy}, {mode}", "diverging", rows.diverging_at.notna())
    return scores


def _share(subset: str, measure: str, hits: Series) -> list[Row]:
    low, high = share_interval(int(hits.sum()), len(hits))
    return _row(subset, measure, hits.mean(), low, high, len(hits))


def _median(subset: str, measure: str, values: Series) -> list[Row]:
    return _row(subset, measure, values.median(), *median_interval(values.to_numpy()), len(values))


def _row(subset: str, measure: str, value: float, low: float, high: float, runs: int) -> list[Row]:
    row = {"subset": subset, "measure": measure, "value": value, "low": low, "high": high}
    return [row | {"runs": runs}] if runs else []
