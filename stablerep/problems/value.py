"""The target policy's value, and how far a log pins it down."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit
from tqdm import tqdm

from stablerep.exceptions import InputError, whole
from stablerep.linalg.arrays import Matrix, Sparse, Vector
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import TIE
from stablerep.problems.matrices import scale_rows
from stablerep.problems.model import Log, Model
from stablerep.problems.planning import action_values, choice_matrix, steps_to_end
from stablerep.problems.policies import NEAR_ONE, best_policy
from stablerep.problems.problem import Problem
from stablerep.problems.resamples import Units
from stablerep.settings import setting

RESAMPLES, TAIL = 200, 0.025
FEW_REWARDS = 5  # from this many unusual rewards on, their count is near enough to normal
SPLITS = 10  # of a log into halves, each of which judges the policy that is fitted to the other


@dataclass(frozen=True)
class Value:
    """The target policy's mean discounted return from the start states, with a 95% interval."""

    estimate: float
    low: float
    high: float
    notes: tuple[str, ...] = ()  # what the estimate and the interval assume
    start: str = ""  # where the average starts, in words
    unlogged_share: float = 0.0  # E[γᵀ], where T is the first step on a pair that the log lacks
    optimism: float = 0.0  # what the estimate gains from a target that is fitted to the same log


def value(problem: Problem, *, seed: int = 0, quiet: bool = False) -> Value:
    """Return the value of the target policy. For a model, `low` and `high` equal the `estimate`.

    A log starts in its episodes' first states or, without episodes, in its states as logged. The
    estimate is that of its own model. The interval comes from 200 resamples of its episodes, and of
    its rows if it has few episodes, drawn by `seed`. In each, the unlogged pairs take the least and
    the greatest value that the log's rewards allow, which at γ = 1 can be infinite. For the default
    target, `low` is less by the `optimism`. `quiet` hides the progress bar.

    Raises `InputError` if the states in which a log's episodes start are in doubt.
    """
    if not isinstance(problem, Problem):
        raise InputError("value needs a model or a tabular log. Give load_problem's result.")
    rng, values = generator(whole("seed", seed, 0), "value"), problem.choices @ problem.values
    if not (log := problem.log):
        exact = float(np.average(values, weights=problem.start))
        alike = problem.start is None or np.ptp(problem.start) == 0
        where = "every state alike" if alike else "the model's start states"
        return Value(exact, exact, exact, start=where)
    if problem.episodes and problem.episodes.doubt:
        raise InputError(problem.episodes.doubt)
    units = Units.of(problem, log)
    start = units[0].start(units[0].weights)
    estimate, notes = float(start @ values), []
    share = float(start @ _paid_and_reach(problem, log, log.counts, problem.choices)[1])
    rounds = len(units) * RESAMPLES + (2 * SPLITS if problem.fitted else 0)
    with tqdm(desc="Resampling", total=rounds, leave=False, delay=2, disable=quiet or None) as bar:
        lows, highs = zip(*(_interval(problem, log, own, rng, bar) for own in units), strict=True)
        optimism = _optimism(problem, log, units[-1], rng, bar)
    low, high = min(*lows, estimate) - optimism, max(*highs, estimate)
    if share > 0:
        least, most = _returns(problem, log)
        notes.append(
            f"{100 * share:.3g}% of the target's discounted future rests on unlogged pairs. The "
            "estimate takes them to stay put with reward 0, and the interval to be worth from "
            f"{least:.4g} to {most:.4g}, as the logged rewards allow."
        )
    if not log.rewards.any() or log.counts.sum() < 2:
        low, high = -np.inf, np.inf
        notes.append("the log has one row or no reward, so it sets no bound on the value.")
    elif np.ptp(log.rewards) == 0 and np.isclose(low, high, TIE, 0):
        least = estimate * TAIL ** (1 / log.counts.sum())  # Clopper and Pearson, if 0 can occur
        low, high = min(low, least), max(high, least)
    if optimism:
        notes.append(
            "the default target was fitted to this log, which raises the estimate by about "
            f"{optimism:.3g}. The interval allows for that. To judge your own policy, add "
            f"{setting('target.file', 'policy.csv')}."
        )
    where = "the episodes' first states" if problem.episodes else "the states of all logged rows"
    return Value(estimate, low, high, tuple(notes), where, share, optimism)


def logged_value(problem: Problem, seed: int, quiet: bool) -> Value | None:
    """Return the value for `check`, which gives one only for a log whose starts are known."""
    known = problem.log and not (problem.episodes and problem.episodes.doubt)
    return value(problem, seed=seed, quiet=quiet) if known else None


def value_bounds(problem: Problem, log: Log, counts: Vector, mean: Matrix | None = None) -> Matrix:
    """Return the least and the greatest Q, (2, n), if the log's rows have these counts.

    Pairs with no count take the ends of the range that holds 0 and each r/(1 − γc), as the guard's
    does. `mean` (n,) or (k, n) first averages Q over pairs.
    """
    paid, reach = _paid_and_reach(problem, log, counts, mean)
    with np.errstate(invalid="ignore"):
        ends = _returns(problem, log)
        return np.array([paid + np.where(reach > 0, reach * end, 0.0) for end in ends])


def _paid_and_reach(
    problem: Problem, log: Log, counts: Vector, mean: Matrix | None, choices: Sparse | None = None
) -> Matrix:
    """Return the return before the first pair with no count, and the discounted chance of one."""
    model, discount = _recounted(problem, log, counts), problem.discount
    known, choices = np.asarray(model.xi) > 0, problem.choices if choices is None else choices
    if discount == 1:  # a resample can lose every way out of a cycle
        steps = steps_to_end(scale_rows(model.transitions, known), choices)
        known &= np.repeat(np.isfinite(steps), len(problem.actions))
    sides = np.column_stack([model.reward * known, ~known])
    moves = model.transitions if known.all() else scale_rows(model.transitions, known)
    solved = action_values(moves, choices, sides, discount)
    return np.asarray(solved if mean is None else mean @ solved).T


def _recounted(problem: Problem, log: Log, counts: Vector) -> Model:
    return replace(log, counts=counts).take(counts > 0).model(problem.states, problem.actions)


def _returns(problem: Problem, log: Log) -> tuple[float, float]:
    carried = problem.discount * (log.next_states < len(problem.states))
    with np.errstate(all="ignore"):
        returns = np.where(log.rewards != 0, log.rewards / (1 - carried), 0.0)
    return returns.min(initial=0.0), returns.max(initial=0.0)


def _interval(
    problem: Problem, log: Log, units: Units, rng: np.random.Generator, bar: "tqdm[Any]"
) -> tuple[float, float]:
    """Return the expanded percentile interval (Hesterberg, 2015) of the resamples' bounds.

    Its tails are Student's for the number of units. If all rows but a few pay the same, it holds
    every resample, which is near the exact interval for so small a Poisson count.
    """
    ends = []
    for _ in range(RESAMPLES):
        counts, start = units.resample(rng)
        ends.append(value_bounds(problem, log, counts, start @ problem.choices))
        bar.update()
    by_reward = np.bincount(np.unique(log.rewards, return_inverse=True)[1], log.counts)
    rare, size = 0 < by_reward.sum() - by_reward.max() < FEW_REWARDS, max(units.sizes.sum(), 2)
    tail = 0 if rare else ndtr(stdtrit(size - 1, TAIL) * np.sqrt(size / (size - 1)))
    outer = int(tail * (RESAMPLES - 1))
    lows, highs = np.sort(ends, axis=0).T
    return float(lows[outer]), float(highs[-1 - outer])


def _optimism(
    problem: Problem, log: Log, units: Units, rng: np.random.Generator, bar: "tqdm[Any]"
) -> float:
    """Return how much better the target does on half of the log than a policy fitted to the rest.

    That policy had less data, so this errs on the large side.
    """
    if not problem.fitted or problem.known.sum(axis=1).max() == 1:
        return 0.0
    discount = min(problem.target_discount or 0.0, 1 - NEAR_ONE)  # half a log may never end
    start, gains = units.start(units.weights), []
    for _ in range(SPLITS):
        halves = units.halves(rng)
        for fitting, judging in (halves, halves[::-1]) if all(map(np.any, halves)) else ():
            model = _recounted(problem, log, fitting)
            allowed = log.take(fitting > 0).taken(problem.policy.shape) & problem.known
            rival = choice_matrix(best_policy(model, allowed, problem.fitted, discount))
            own, other = (
                _paid_and_reach(problem, log, judging, start @ choices, choices)[0]
                for choices in (problem.choices, rival)
            )
            gains.append(own - other)
            bar.update()
    return max(float(np.mean(gains or 0.0)), 0.0)
