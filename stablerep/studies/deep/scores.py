"""How well each signal warns, and how well each remedy works, with bootstrap intervals.

Runs that train on one log are not independent, so the bootstrap draws whole logs. Every statistic
takes the weights (draws, runs) that this gives, and returns one value for each draw.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pandas import DataFrame

from stablerep.linalg.arrays import Array, Mask, Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.pipeline.columns import Row, where
from stablerep.pipeline.intervals import share_interval
from stablerep.studies.deep.spec import DeepSpec

SIGNALS = ("risk", "value_ratio", "seem")
LOG = ["task", "behaviour", "seed"]
RUN = [*LOG, "architecture", "target"]
DRAWS = 2_000
FLAGGED = 2e-8  # the `risk` that flags a run; docs/internals/studies.md says how it was chosen
FALSE_ALARMS = 0.25  # lead times are compared where this share of the other runs ever alarms
WORST_ERROR = 10.0  # errors are capped at this, and a diverged run is given it


def resample(rows: DataFrame) -> Matrix:
    """Return how often each row is drawn (1 + DRAWS, rows). The first draw is the data itself."""
    logs = rows.groupby(LOG)
    counts = np.ones((1 + DRAWS, len(logs)))
    if len(logs):
        counts[1:] = generator(0, "bootstrap").multinomial(len(logs), counts[0] / len(logs), DRAWS)
    return counts[:, logs.ngroup().to_numpy(np.intp)]


def interval(draws: Array) -> tuple[Array, Array, Array]:
    """Return the estimate and its 95% percentile interval, over the draws in which it exists."""
    exists = draws[1:][np.isfinite(draws[1:]).reshape(DRAWS, -1).all(axis=1)]
    low, high = np.quantile(exists, (0.025, 0.975), axis=0) if len(exists) else (draws[0],) * 2
    return draws[0], low, high


@np.errstate(invalid="ignore")
def mean(counts: Matrix, values: Array, among: Mask) -> Array:
    """Return the mean of `values` (runs, ...) among some runs, or NaN where none is drawn."""
    values, among = np.asarray(values), np.asarray(among)
    shares = counts[:, among] / counts[:, among].sum(axis=1, keepdims=True)
    return (
        shares @ values[among] if among.any() else np.full((len(counts), *values.shape[1:]), np.nan)
    )


def auc(counts: Matrix, score: Vector, positive: Mask) -> Vector:
    """Return the chance that a positive run outscores a negative one. A tie counts as half."""
    wins = (1 + np.sign(np.asarray(score)[:, None] - np.asarray(score))) / 2
    against = mean(counts, wins, positive)  # (draws, runs): how often each run is beaten
    with np.errstate(invalid="ignore"):
        found: Vector = (against * counts) @ ~positive / (counts @ ~positive)
    return found


def at_false_alarms(false: Matrix, gain: Matrix, shares: Vector) -> Matrix:
    """Interpolate each draw's curve, given at falling thresholds, at these false alarm rates."""
    missing = np.full(len(shares), np.nan)
    curves = zip(false, gain, strict=True)
    return np.array(
        [missing if np.isnan(x + y).any() else np.interp(shares, x, y) for x, y in curves]
    )


def roc(counts: Matrix, score: Vector, positive: Mask, shares: Vector) -> Matrix:
    """Return the share of the positive runs that is caught, at each false alarm rate."""
    alarms = np.asarray(score)[:, None] >= _thresholds(score)
    return at_false_alarms(mean(counts, alarms, ~positive), mean(counts, alarms, positive), shares)


def _thresholds(score: Array) -> Vector:
    return np.append(np.inf, np.unique(score)[::-1])


@dataclass(frozen=True)
class Watched:
    """Runs that are read at every check until they diverge."""

    readings: DataFrame

    @cached_property
    def first(self) -> DataFrame:
        return self.readings.drop_duplicates(RUN)

    @cached_property
    def counts(self) -> Matrix:
        return resample(self.first)

    def alarms(self, signal: str, thresholds: Vector) -> tuple[Matrix, Matrix]:
        """Return, for each draw and threshold, the false alarm rate and the mean lead time.

        A false alarm is one at any check of a run that never diverges. Lead time is the steps
        from the first alarm to divergence, and 0 for a run that diverges with no alarm.
        """
        rows = self.readings
        over = DataFrame(rows[[signal]].to_numpy() >= thresholds, rows.index)
        run = rows.groupby(RUN, sort=False).ngroup()
        ever = over.groupby(run).any()
        lead = over.mul(rows["diverged_at"] - rows["step"], axis=0).groupby(run).max()
        positive = diverges(self.first)
        return mean(self.counts, ever, ~positive), mean(self.counts, lead, positive)

    def lead(self, signal: str, shares: Vector) -> Matrix:
        return at_false_alarms(*self.alarms(signal, _thresholds(self.readings[signal])), shares)


def diverges(rows: DataFrame) -> Mask:
    return np.asarray(rows["diverged_at"].notna())


def judged(readings: DataFrame, step: int) -> DataFrame:
    """Return the readings at a step, of runs whose |Q| has stayed within r_max/(1 − γ) so far."""
    rows = where(readings, step=step)
    return rows[~(rows["impossible_at"] <= step)]


def log_errors(rows: DataFrame) -> Vector:
    return np.asarray(np.log(np.fmin(rows["error"], WORST_ERROR)))


def warning_scores(readings: DataFrame, spec: DeepSpec) -> Iterator[Row]:
    held = where(readings, split="held-out")
    now = judged(held, spec.judged_at)
    new = ~now["task"].isin(spec.tuning.tasks)
    subsets = {
        "held-out": now,
        "new tasks": now[new],
        "new seeds": now[~new],
        **dict(iter(now.groupby("task", sort=False))),
        **dict(iter(now.groupby("architecture", sort=False))),
        **{f"step {step}": judged(held, step) for step in spec.checks if step != spec.judged_at},
        "tuning": judged(where(readings, split="tuning"), spec.judged_at),
    }
    for name, rows in subsets.items():
        counts, positive, unflagged = resample(rows), diverges(rows), rows["risk"] < FLAGGED
        areas = {signal: auc(counts, rows[signal], positive) for signal in SIGNALS}
        measures = {
            **{f"auc of {signal}": area for signal, area in areas.items()},
            **{f"auc of risk less {other}": areas["risk"] - areas[other] for other in SIGNALS[1:]},
            "diverging and unflagged": mean(counts, unflagged, positive),
            "others unflagged": mean(counts, unflagged, ~positive),
            "diverging of flagged": mean(counts, positive, ~unflagged),
            "diverging of unflagged": mean(counts, positive, unflagged),
        }
        yield from _rows(name, rows, measures)

    watched = Watched(held)
    false, lead = watched.alarms("risk", np.array([FLAGGED]))
    measures = {"others ever flagged": false[:, 0], "lead of flag": lead[:, 0]}
    for signal in SIGNALS:
        measures[f"lead of {signal}"] = watched.lead(signal, np.array([FALSE_ALARMS]))[:, 0]
    yield from _rows("every check", watched.first, measures)


def remedy_scores(runs: DataFrame) -> Iterator[Row]:
    for name, rows in where(runs, split="held-out").groupby("remedy", sort=False):
        counts, every = resample(rows), np.ones(len(rows), bool)
        measures = {
            "diverged": mean(counts, diverges(rows), every),
            "error": np.exp(mean(counts, log_errors(rows), every)),
        }
        share, error = _rows(f"remedy {name}", rows, measures)
        if share["low"] == share["high"]:  # if all runs end alike, the bootstrap has no width
            logs = rows.groupby(LOG).ngroups
            share["low"], share["high"] = share_interval(round(share["value"] * logs), logs)
        yield from (share, error)


def _rows(subset: str, runs: DataFrame, measures: dict[str, Vector]) -> Iterator[Row]:
    common = {"subset": subset, "runs": len(runs), "diverging": int(diverges(runs).sum())}
    for measure, draws in measures.items():
        value, low, high = map(float, interval(draws))
        yield common | {"measure": measure, "value": value, "low": low, "high": high}
