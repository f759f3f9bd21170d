"""How well each signal warns, and how well each remedy works, with bootstrap intervals.

Runs that train on one log are not independent, so the bootstrap draws whole logs. Every statistic
takes the weights (draws, runs) that this gives, and returns one value for each draw.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stablerep.arrays import Array, Mask, Matrix, Vector
from stablerep.experiments.deep.spec import Spec
from stablerep.pipeline.frames import Frame, Row, groups, where
from stablerep.seeds import generator

SIGNALS = ("risk", "value_ratio", "seem")
LOG = ["task", "behaviour", "seed"]
RUN = [*LOG, "architecture", "target"]
DRAWS = 2_000
FALSE_ALARMS = 0.25  # lead times are compared where this share of the other runs ever alarms
WORST_ERROR = 10.0  # what a diverged run counts as, and the most that any does


def resample(rows: Frame) -> Matrix:
    """Return how often each row is drawn (1 + DRAWS, rows). The first draw is the data itself."""
    names = rows[LOG].tolist()
    logs = sorted(set(names))
    counts = np.ones((1 + DRAWS, len(logs)))
    if logs:
        counts[1:] = generator(0, "bootstrap").multinomial(len(logs), counts[0] / len(logs), DRAWS)
    return counts[:, [logs.index(name) for name in names]]


def interval(draws: Array) -> tuple[Array, Array, Array]:
    """Return the estimate and its 95% percentile interval, over the draws in which it exists."""
    exists = draws[1:][np.isfinite(draws[1:]).reshape(DRAWS, -1).all(axis=1)]
    low, high = np.quantile(exists, (0.025, 0.975), axis=0) if len(exists) else (draws[0],) * 2
    return draws[0], low, high


@np.errstate(invalid="ignore")
def mean(counts: Matrix, values: Array, among: Mask) -> Array:
    """Return the mean of `values` (runs, ...) among some runs, or NaN where none is drawn."""
    shares = counts[:, among] / counts[:, among].sum(axis=1, keepdims=True)
    return (
        shares @ values[among] if among.any() else np.full((len(counts), *values.shape[1:]), np.nan)
    )


def auc(counts: Matrix, score: Vector, positive: Mask) -> Vector:
    """Return the chance that a positive run outscores a negative one. A tie counts as half."""
    wins = (1 + np.sign(score[:, None] - score)) / 2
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
    alarms = score[:, None] >= _thresholds(score)
    return at_false_alarms(mean(counts, alarms, ~positive), mean(counts, alarms, positive), shares)


def _thresholds(score: Array) -> Vector:
    return np.append(np.inf, np.unique(score)[::-1])


@dataclass(frozen=True)
class Watched:
    """Runs that are read at every check until they diverge."""

    readings: Frame

    @cached_property
    def runs(self) -> list[Frame]:
        places: dict[object, list[int]] = {}
        for place, name in enumerate(self.readings[RUN].tolist()):
            places.setdefault(name, []).append(place)
        return [self.readings[rows] for rows in places.values()]

    @cached_property
    def first(self) -> Frame:
        return np.array([run[0] for run in self.runs], self.readings.dtype)

    @cached_property
    def counts(self) -> Matrix:
        return resample(self.first)

    def alarms(self, signal: str, thresholds: Vector) -> tuple[Matrix, Matrix]:
        """Return, for each draw and threshold, the false alarm rate and the mean lead time.

        A false alarm is one at any check of a run that never diverges. Lead time is the steps
        from the first alarm to divergence, and 0 for a run that diverges with no alarm.
        """
        ever, lead = np.zeros((2, len(self.runs), len(thresholds)))
        for place, run in enumerate(self.runs):
            over = run[signal][:, None] >= thresholds
            ever[place] = over.any(axis=0)
            lead[place] = np.where(over, (run["diverged_at"] - run["step"])[:, None], 0).max(axis=0)
        positive = diverges(self.first)
        return mean(self.counts, ever, ~positive), mean(self.counts, lead, positive)

    def lead(self, signal: str, shares: Vector) -> Matrix:
        return at_false_alarms(*self.alarms(signal, _thresholds(self.readings[signal])), shares)


def diverges(rows: Frame) -> Mask:
    found: Mask = ~np.isnan(rows["diverged_at"])
    return found


def judged(readings: Frame, step: int) -> Frame:
    """Return the readings at a step of the runs whose values have been possible until then."""
    rows = where(readings, step=step)
    return rows[~(rows["impossible_at"] <= step)]


def log_errors(rows: Frame) -> Vector:
    found: Vector = np.log(np.fmin(rows["error"], WORST_ERROR))
    return found


def warning_scores(readings: Frame, spec: Spec, threshold: float) -> Iterator[Row]:
    held = where(readings, split="held-out")
    now = judged(held, spec.judged_at)
    new = np.array([task not in spec.tuning.tasks for task in now["task"]], bool)
    subsets = {
        "held-out": now,
        "new tasks": now[new],
        "new seeds": now[~new],
        **groups(now, "task"),
        **groups(now, "architecture"),
        **{f"step {step}": judged(held, step) for step in spec.checks if step != spec.judged_at},
        "tuning": judged(where(readings, split="tuning"), spec.judged_at),
    }
    for name, rows in subsets.items():
        counts, positive, clear = resample(rows), diverges(rows), rows["status"] == "clear"
        areas = {signal: auc(counts, rows[signal], positive) for signal in SIGNALS}
        measures = {
            **{f"auc of {signal}": area for signal, area in areas.items()},
            **{f"auc of risk less {other}": areas["risk"] - areas[other] for other in SIGNALS[1:]},
            "diverging and clear": mean(counts, clear, positive),
            "others clear": mean(counts, clear, ~positive),
            "diverging of flagged": mean(counts, positive, ~clear),
            "diverging of clear": mean(counts, positive, clear),
        }
        yield from _rows(name, rows, measures)

    watched = Watched(held)
    false, lead = watched.alarms("risk", np.array([threshold]))
    measures = {"others ever flagged": false[:, 0], "lead of status": lead[:, 0]}
    for signal in SIGNALS:
        measures[f"lead of {signal}"] = watched.lead(signal, np.array([FALSE_ALARMS]))[:, 0]
    yield from _rows("every check", watched.first, measures)


def remedy_scores(runs: Frame) -> Iterator[Row]:
    for name, rows in groups(where(runs, split="held-out"), "remedy").items():
        counts, every = resample(rows), np.ones(len(rows), bool)
        measures = {
            "diverged": mean(counts, diverges(rows), every),
            "error": np.exp(mean(counts, log_errors(rows), every)),
        }
        yield from _rows(f"remedy {name}", rows, measures)


def _rows(subset: str, runs: Frame, measures: dict[str, Vector]) -> Iterator[Row]:
    common = {"subset": subset, "runs": len(runs), "diverging": int(diverges(runs).sum())}
    for measure, draws in measures.items():
        value, low, high = map(float, interval(draws))
        yield common | {"measure": measure, "value": value, "low": low, "high": high}
