"""The target policy's value, and how far a log pins it down."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from stablerep.exceptions import InputError, whole
from stablerep.linalg.arrays import Matrix, Vector
from stablerep.linalg.seeds import generator
from stablerep.problems.matrices import scale_rows
from stablerep.problems.model import Log
from stablerep.problems.planning import action_values, steps_to_end
from stablerep.problems.problem import Problem
from stablerep.settings import setting

RESAMPLES, TAIL = 200, 0.025
FEW_REWARDS, FEW_EPISODES = 10, 20  # with fewer, resamples vary less than fresh logs do
NO_STARTS = (
    "there is no value, since some rows do not lead to the next in their episode, and so its start "
    f"is in doubt. Name the column that sorts each episode, as in {setting('order', 'time')}."
)


@dataclass(frozen=True)
class Value:
    """The target policy's mean discounted return from the start states, with a 95% interval."""

    estimate: float
    low: float
    high: float
    notes: tuple[str, ...] = ()  # why the interval may miss the truth


def value(problem: Problem, *, seed: int = 0, quiet: bool = False) -> Value:
    """Return the value of the target policy. For a model, `low` and `high` equal the `estimate`.

    A log starts in its episodes' first states or, without episodes, in its states as logged. The
    estimate is that of its own model. The interval comes from 200 resamples of its episodes (of its
    rows, if it has no two), drawn by `seed`, under the same target policy. In each, the unlogged
    pairs take the least and the greatest value that the log's rewards allow, which at γ = 1 can be
    infinite. A reward that the log never saw is in no resample. `quiet` hides the progress bar.
    """
    if not isinstance(problem, Problem):
        raise InputError("value needs a model or a tabular log. Give load_problem's result.")
    rng = generator(whole("seed", seed, 0), "value")
    log, episodes, values = problem.log, problem.episodes, problem.choices @ problem.values
    if not log:
        exact = float(np.average(values, weights=problem.start))
        return Value(exact, exact, exact)
    starts = episodes.starts if episodes else log.pairs // len(problem.actions)
    if starts is None:
        raise InputError(NO_STARTS)
    by_episode = episodes is not None and len(starts) > 1
    weights = episodes.repeats if episodes else log.counts
    estimate, ends = float(np.average(values[starts], weights=weights)), []
    for _ in tqdm(range(RESAMPLES), "Resampling", leave=False, delay=2, disable=quiet or None):
        if episodes and by_episode:
            weights = _resample(episodes.repeats, rng)
            counts = (weights / np.where(weights > 0, episodes.repeats, 1)) @ episodes.counts
        else:
            counts = _resample(log.counts, rng)
            weights = weights if episodes else counts
        start = np.bincount(starts, weights, len(values)) / weights.sum()
        ends.append(value_bounds(problem, log, counts, start @ problem.choices))
    lows, highs = np.sort(ends, axis=0).T
    outer, notes = int(TAIL * (RESAMPLES - 1)), []
    by_reward = np.bincount(np.unique(log.rewards, return_inverse=True)[1], log.counts)
    if (rare := round(by_reward.sum() - by_reward.max())) < FEW_REWARDS:
        notes.append(
            f"the number of rows that differ from the commonest reward is {rare}. A reward that "
            "the log never saw is in no resample, so the interval may be far too narrow."
        )
    if episodes and by_episode and (few := episodes.repeats.sum()) < FEW_EPISODES:
        notes.append(f"there are only {few:g} episodes, so the interval may be too narrow.")
    if problem.target_discount is not None:
        notes.append(
            "the default target was fitted to this log, so its value and interval are optimistic. "
            f"Give your own with {setting('target.file', 'policy.csv')}."
        )
    low, high = min(float(lows[outer]), estimate), max(float(highs[-1 - outer]), estimate)
    return Value(estimate, low, high, tuple(notes))


def logged_value(problem: Problem, seed: int, quiet: bool) -> Value | None:
    """Return the value for `check`, which gives one only for a log whose starts are known."""
    known = problem.log and not (problem.episodes and problem.episodes.starts is None)
    return value(problem, seed=seed, quiet=quiet) if known else None


def value_bounds(problem: Problem, log: Log, counts: Vector, mean: Matrix | None = None) -> Matrix:
    """Return the least and the greatest Q, (2, n), if the log's rows have these counts.

    Pairs with no count take the ends of the range that holds 0 and each r/(1 − γc), as the guard's
    does. `mean` (n,) or (k, n) first averages Q over pairs.
    """
    model = replace(log, counts=counts).take(counts > 0).model(problem.states, problem.actions)
    known, discount = np.asarray(model.xi) > 0, problem.discount
    if discount == 1:  # a resample can lose every way out of a cycle
        steps = steps_to_end(scale_rows(model.transitions, known), problem.choices)
        known &= np.repeat(np.isfinite(steps), len(problem.actions))
    sides = np.column_stack([model.reward * known, ~known])
    solved = action_values(scale_rows(model.transitions, known), problem.choices, sides, discount)
    paid, reach = (solved if mean is None else mean @ solved).T
    carried = discount * (log.next_states < len(problem.states))
    with np.errstate(all="ignore"):
        returns = np.where(log.rewards != 0, log.rewards / (1 - carried), 0.0)
        ends = returns.min(initial=0.0), returns.max(initial=0.0)
        return np.array([paid + np.where(reach > 0, reach * end, 0.0) for end in ends])


def _resample(counts: Vector, rng: np.random.Generator) -> Vector:
    size = int(np.clip(round(counts.sum()), 1, 2**62))
    return rng.multinomial(size, counts / counts.sum()).astype(np.float64)
