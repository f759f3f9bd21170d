"""The target policy, given or by default, and the behaviour with its visits (Appendix C.1)."""

from collections.abc import Iterator

import numpy as np

from stablerep.exceptions import InputError, some
from stablerep.linalg.arrays import Array, Mask, Matrix, Sparse, Vector
from stablerep.linalg.resolvent import Resolvent
from stablerep.linalg.tolerances import LONGEST_EPISODE, TIE
from stablerep.problems import planning
from stablerep.problems.matrices import near_one
from stablerep.problems.model import Log, Model
from stablerep.problems.planning import choice_matrix, steps_to_end, uniform
from stablerep.problems.policy_files import policy_name
from stablerep.settings import Target, setting

HORIZON = 50  # the steps of the paper's episodes
NEAR_ONE = 100 * TIE  # at a discount this near 1, the tolerance for ties hides real differences
SHORT_LOG = 100  # rows; in a log this short, even a few states may each occur only once


def default_policy(model: Model, target: Target, discount: float) -> Matrix:
    """Return the ε-greedy optimal policy. An action that a log never took has no part in it."""
    if model.log and len(model.actions) > 1:
        _require_repeats(np.bincount(model.log.pairs // len(model.actions), model.log.counts))
    if len(model.actions) > 1 and 0 < 1 - discount < NEAR_ONE:
        raise InputError(
            f"problem.discount is within {NEAR_ONE:.0e} of 1, where worse actions tie with the "
            f"best. Lower it, make it 1, or give {setting('target.file', 'policy.csv')}."
        )
    allowed = model.log.taken(model.available.shape) if model.log else model.available
    return best_policy(model, allowed, target, discount)


def best_policy(model: Model, allowed: Mask, target: Target, discount: float) -> Matrix:
    """Return the ε-greedy optimal policy among the `allowed` actions (S, A)."""
    greedy = planning.optimal_actions(
        model.transitions, model.reward, discount, allowed, model.states
    )
    if target.ties == "first":
        if discount == 1:  # a step that goes nowhere can tie with the best, and never end
            steps = steps_to_end(model.transitions, choice_matrix(uniform(greedy)))
            onward = greedy & (
                planning.progress(model.transitions, steps).reshape(greedy.shape) > 0
            )
            greedy = np.where(onward.any(axis=1, keepdims=True), onward, greedy)
        greedy &= greedy.cumsum(axis=1) == 1
    return planning.epsilon_greedy(greedy, allowed, target.epsilon)


def _require_repeats(visits: Array) -> None:
    """Where a state occurs once, its best logged action is just the one that was taken."""
    if visits.sum() > SHORT_LOG and (once := np.isclose(visits, 1).sum()) > visits.sum() / 2:
        raise InputError(
            f"{once:,} of the log's {visits.sum():,.0f} rows are in states that occur once, so the "
            "default target would copy the behaviour. Give the target with "
            f"{setting('target.file', 'policy.csv')}, or check a batch of features instead."
        )


def visits(
    model: Model, behaviour: Matrix | None, steps: int | None, mixed: bool = False
) -> tuple[Vector, int | None]:
    """Return ξ, and the steps after which the episodes that give it are cut, if they are.

    Without a `behaviour` (S, A), the policy is uniform on the available actions. `mixed` says
    that other data will cover what these episodes do not reach.
    """
    if model.xi is not None:
        return model.xi, None
    odds = model.available if behaviour is None else behaviour
    if model.occupancy is None:
        total, steps = _state_visits(
            model, choice_matrix(uniform(odds)), steps or model.horizon, mixed
        )
    else:
        total, steps = model.occupancy, None
    return np.ravel(odds * (total / (total.sum() * odds.sum(axis=1)))[:, None]), steps


def _state_visits(
    model: Model, choices: Sparse, steps: int | None, mixed: bool
) -> tuple[Vector, int | None]:
    """Return Σₜ (Cᵀ)ᵗ·start for the behaviour's chain C, over `steps` or over whole episodes."""
    chain, mass = choices @ model.transitions, model.start_distribution
    total = np.zeros(len(mass))
    if steps is None:
        depths = planning.distances(chain, mass)
        reached, steps = np.isfinite(depths), HORIZON
        ends = (
            not model.grid and np.isfinite(steps_to_end(model.transitions, choices)[reached]).all()
        )
        if ends and (whole := _whole_episodes(chain[reached][:, reached], mass[reached])).any():
            total[reached] = whole
            return total, None
        if (far := reached & (depths >= steps)).any() and not mixed:
            raise InputError(
                f"the behaviour's episodes would be cut after {steps} steps, which never reach "
                f"{some(model.states[far], 'state')}. Say how long they last, as in "
                f"{setting('data.horizon', 10 * int(depths[far].max() + 1))}, or give every pair "
                f"data with {setting('data.uniform_mix', 1)}."
            )
    forward = chain.T.tocsr()
    for _ in range(steps):
        total += mass
        mass = forward @ mass
    return total, steps


def _whole_episodes(chain: Sparse, start: Vector) -> Vector:
    """Return (I − Cᵀ)⁻¹·start, or zeros if episodes last so long that rounding would decide it."""
    try:
        total = Resolvent(chain, 1.0).solve(start, transpose=True)
    except RuntimeError:  # singular to working precision
        return 0 * start
    return total if total.min() >= 0 and total.sum() < LONGEST_EPISODE else 0 * start


def log_notes(model: Model, log: Log, policy: Matrix, target: Target) -> Iterator[str]:
    """Say where the target goes beyond what a log holds."""
    origin = policy_name(target.file, "the given array")
    if not target.file:
        origin = (
            f"ε-greedy (ε = {target.epsilon:g}) on the log's empirical model, among each state's "
            "logged actions"
        )
    assert model.xi is not None
    arrivals, logged = model.xi @ model.transitions, model.xi.reshape(policy.shape) > 0
    share = arrivals @ (policy * ~logged).sum(axis=1)
    yield (
        f"the target policy is {origin}; {share:.1%} of its next pairs are unlogged. "
        "Errors are measured in the log's own model, which can be far from the task."
    )
    if len(apart := np.flatnonzero(~(log.taken(policy.shape) & (policy > 0)).any(axis=1))):
        yield (
            f"in {some(model.states[apart], 'state')} the target takes none of the logged actions, "
            f"so their rewards count for nothing: state {model.states[apart[0]]} has only "
            f"{some(model.actions[logged[apart[0]]], 'action', 10)}."
        )


def given_policy(model: Model, chances: Matrix, name: str, kept: Mask) -> tuple[Matrix, list[str]]:
    """Return a policy's rows for the `kept` states, each summing to one exactly, and notes.

    A blank row is uniform, where the choice changes no value.
    """
    states, blank, notes = model.states, (np.nansum(chances, axis=1) == 0) | ~model.ongoing, []
    # A misspelt state, which a note on the file names, is the likely cause of a refusal.
    hint, needed = "".join(f"\n{own}" for own in model.notes if own.startswith(f"{name}:")), kept
    if model.log:
        needed = np.isin(np.arange(len(kept)), model.log.pairs // len(model.actions))
    if (blank & needed).any():
        if len(missing := np.flatnonzero(blank & needed & ~model.indifferent())):
            fault = "has no row for" if np.isnan(chances[missing[0]]).all() else "sums to 0 at"
            raise InputError(
                f"{name} {fault} {some(states[missing], 'state')}. Give chances that sum to 1 in "
                f"every state whose actions differ.{hint}"
            )
        notes.append(
            f"{name} chooses nothing in {some(states[blank & needed], 'state')}, where all "
            "actions are alike, so it is taken to be uniform there."
        )
    policy = np.where(blank[:, None], uniform(model.available), np.nan_to_num(chances))
    if len(barred := np.argwhere((policy > 0) & ~model.available & needed[:, None])):
        state, action = barred[0]
        raise InputError(
            f"{name} takes action {model.actions[action]} in state {states[state]}, where it is "
            "unavailable. Give it probability 0."
        )
    totals = near_one(policy.sum(axis=1), name, lambda s: f"state {states[s]}", hint)
    return (policy / totals[:, None])[kept], notes
