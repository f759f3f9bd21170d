"""Models from the transition tables of Gymnasium environments, checked against a trial run."""

import copy
import math
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np

from stablerep import limits
from stablerep.exceptions import InputError
from stablerep.linalg.arrays import Vector, numbers
from stablerep.linalg.tolerances import ROW_SUM
from stablerep.problems.matrices import edge_model, without_placeholders
from stablerep.problems.model import Log, Model

# Wrappers that change no transition. A time limit truncates, which does not stop bootstrapping.
OBSERVERS = (
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics", "Monitor"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)
LIBRARIES = ("gymnasium", "gym", "stable_baselines3")  # whose classes of those names are meant
TRIAL_STEPS, TRIAL_EPISODE = 2_000, 200
HOOKS = ("step", "reset", "reward", "observation", "action")
MISMATCH = "so the table does not describe the environment"

Edge = tuple[float, Any, float, bool]  # chance, next state, reward, terminated
Outcomes = dict[Any, dict[Any, list[Edge]]]  # by state and action


def registered_model(source: str, options: Mapping[str, Any]) -> Model:
    """Read `gym:ID`, which must be the same problem for every command."""
    first, second = (_make(source[4:].strip(), options) for _ in range(2))
    if _outcomes(first.unwrapped, source) != _outcomes(second.unwrapped, source):
        raise InputError(
            f"{source} draws a new table each time that it is made, so each command would judge "
            "another problem. Fix it in problem.options: for FrozenLake, give the map as `desc`."
        )
    return gym_model(first, source)


def _make(name: str, options: Mapping[str, Any]) -> Any:
    """Return the registered environment, configured by `options`."""
    if find_spec("gymnasium") is None:
        raise InputError(f"gym:{name} needs Gymnasium (the extra `gym`): pip install gymnasium.")
    import gymnasium

    for key, value in options.items():
        if isinstance(value, str) and value.strip().lower() in ("false", "no", "off", "0"):
            raise InputError(
                f"problem.options.{key} is the text {value!r}, which counts as true. Give false "
                "itself, without quotes."
            )
    try:
        with warnings.catch_warnings(record=True):  # they repeat the error, in colour codes
            return gymnasium.make(name, **options)
    except Exception as error:  # an environment may reject its options in any way
        given = f" with problem.options {dict(options)}" if options else ""
        raise InputError(f"gym:{name}{given}: {type(error).__name__}: {error}") from None


def gym_model(environment: Any, name: str) -> Model:
    """Read `P`, in which each pair lists (chance, next state, reward, terminated)."""
    core = environment.unwrapped
    table = _outcomes(core, name)
    time_limit = _inspect_wrappers(environment, name)
    states = _ordered(table)
    space: Any = getattr(core, "action_space", None)
    declared = range(space.start, space.start + space.n) if hasattr(space, "start") else ()
    actions = _ordered({*declared, *(action for state in table for action in table[state])})
    limits.require(f"{name}, pairs", len(states) * len(actions), limits.PAIRS, "Use a smaller one.")
    rows, columns = ({key: k for k, key in enumerate(keys)} for keys in (states, actions))
    edges = []
    for state, by_action in table.items():
        for action, outcomes in by_action.items():
            for chance, successor, reward, ended in outcomes:
                if not (0 <= chance < math.inf and reward < math.inf) or not (
                    ended or not chance or successor in rows
                ):
                    raise InputError(
                        f"{name}: state {state}, action {action} lists {chance:g} as its chance of "
                        f"state {successor} and reward {reward:g}. An outcome needs a "
                        "probability, a state that the table has, and a finite reward."
                    )
                pair = rows[state] * len(actions) + columns[action]
                row = rows.get(successor, -1) if isinstance(successor, Hashable) else -1
                edges.append((pair, reward, row, ended, chance))
    pairs, rewards, entered, stops, chances = map(np.array, zip(*edges, strict=True))
    labels = (
        np.array(keys if all(isinstance(k, Integral) for k in keys) else [*map(str, keys)])
        for keys in (states, actions)
    )
    hint = " As it is, the table does not describe the environment."
    edge_list = Log(pairs, rewards, np.where(stops, len(states), entered), chances)
    if (start := _start(core, states, name)) is None:  # with a start, end states are unreachable
        edge_list = without_placeholders(edge_list, entered, len(actions))
    model = edge_model(edge_list, next(labels), next(labels), f"{name}: the table", hint, start)
    never = set() if start is None else {s for s, p in zip(states, start, strict=True) if not p}
    notes = [*model.notes, *_trial(core, table, name, never)]
    if start is None:
        notes.append(
            f"{name} has no initial_state_distrib: every state is an equally likely start."
        )
    return replace(model, notes=tuple(notes), horizon=time_limit)


def _outcomes(core: Any, name: str) -> Outcomes:
    """Return the table as dictionaries, whether it is kept in those or in lists."""

    def items(level: Any, space: str) -> Any:
        first = int(getattr(getattr(core, space, None), "start", 0))
        return level.items() if isinstance(level, Mapping) else enumerate(level, first)

    try:
        table = {
            state: {
                action: [(float(p), to, float(r), bool(end)) for p, to, r, end in outcomes]
                for action, outcomes in items(by_action, "action_space")
            }
            for state, by_action in items(core.P, "observation_space")
        }
    except (AttributeError, TypeError, ValueError):
        table = {}
    if not any(outcomes for by_action in table.values() for outcomes in by_action.values()):
        raise InputError(
            f"{name} has no transition table, in which P[state][action] lists (chance, next state, "
            "reward, terminated). Use one that has (FrozenLake, CliffWalking, Taxi), or record a "
            ".csv log."
        )
    return table


def _ordered(keys: Any) -> list[Any]:
    try:
        return sorted(keys)
    except TypeError:
        return sorted(keys, key=str)


def _start(core: Any, states: list[Any], name: str) -> Vector | None:
    given = getattr(core, "initial_state_distrib", getattr(core, "isd", None))
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = [given.get(state, 0.0) for state in states]
    start = numbers(given, f"{name}: initial_state_distrib").astype(np.float64)
    if start.shape != (len(states),) or not (start.min() >= 0 and abs(start.sum() - 1) <= ROW_SUM):
        raise InputError(
            f"{name}: initial_state_distrib has shape {start.shape} and sums to {start.sum():.6g}. "
            f"It must give a probability to each of the {len(states):,} states."
        )
    return start


def _inspect_wrappers(environment: Any, name: str) -> int | None:
    """Return the shortest time limit. Refuse what changes the environment but not its table."""
    core, time_limits = environment.unwrapped, []
    if getattr(core, "fickle_passenger", False):  # too rare an event for a trial to meet
        raise InputError(
            f"{name}: fickle_passenger makes moves that P does not list, {MISMATCH}. Turn it off, "
            "or record a .csv log."
        )
    while environment is not core:
        # The classes that define these methods, and the hooks that Gymnasium's own versions call.
        authors = [own for own in type(environment).__mro__ if vars(own).keys() & HOOKS]
        if vars(environment).keys() & HOOKS or not all(
            own.__module__.partition(".")[0] in LIBRARIES
            and own.__name__ in ("Env", "Wrapper", *OBSERVERS)
            for own in authors
        ):
            raise InputError(
                f"{name}: the wrapper {type(environment).__name__} can change rewards, actions or "
                f"states, {MISMATCH}. Record a .csv log, or pass env.unwrapped to leave it out."
            )
        time_limits.append(vars(environment).get("_max_episode_steps"))
        environment = environment.env
    return min(filter(None, time_limits), default=None)


def _trial(core: Any, table: Outcomes, name: str, never: set[Any]) -> list[str]:
    """Run a copy of the environment. Refuse a step that P lacks, or a start in `never`."""
    rng, state, ended = np.random.default_rng(0), None, True
    try:
        trial = copy.deepcopy(core, {id(core.P): core.P})
        trial.render_mode = None
        for step in range(TRIAL_STEPS):
            if ended or not step % TRIAL_EPISODE or not any(table[state].values()):
                state, ended = trial.reset(seed=None if step else 0)[0], False
                if state in never:
                    raise InputError(
                        f"{name}: an episode began in state {state}, to which "
                        "initial_state_distrib gives no chance. Set it to what reset draws from."
                    )
                continue
            offered = [action for action, outcomes in table[state].items() if outcomes]
            action = offered[rng.integers(len(offered))]
            successor, reward, ended, truncated, _ = trial.step(action)
            if not ended and successor not in table:
                raise KeyError(successor)  # observations are not the table's states
            if not any(
                math.isclose(paid, reward, rel_tol=ROW_SUM)  # float32 rewards pass
                for chance, to, paid, end in table[state][action]
                if chance and end == ended and (end or to == successor)
            ):
                raise InputError(
                    f"{name}: action {action} in state {state} led to state {successor} with "
                    f"reward {reward}, which P does not list, {MISMATCH}. Record a .csv log."
                )
            state, ended = successor, ended or truncated
    except InputError:
        raise
    except Exception as error:  # the table can be used even if the user's code does not run
        return [f"{name} could not be run to compare it with its table ({error!r})."]
    return []
