"""Tables of transitions: a log of observed ones, or an edge list of their probabilities."""

from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import scipy.sparse

from stablerep import limits
from stablerep.exceptions import InputError, some
from stablerep.files.schema import DISCOUNTS, DONES, MASKS, Schema
from stablerep.files.table_files import Sheet
from stablerep.files.tables import Table, as_number, ordered, read_table
from stablerep.linalg.arrays import Array, Indices
from stablerep.problems.matrices import edge_model, without_placeholders
from stablerep.problems.model import Episodes, Log, Model
from stablerep.problems.policy_files import policy_table, require_places
from stablerep.readers.alignments import STEPWISE, Steps, read_steps
from stablerep.readers.steps import CLOCKS, FIRST, LAST
from stablerep.settings import ProblemSettings, setting

COLUMNS = ("state", "action", "reward")
OPTIONAL = (
    *("next_state", "terminated", "truncated", "continuation", "count", "probability"),
    *("episode", "step", "propensity", *CLOCKS, *MASKS, *DONES),  # `propensity` is not read
)


def read_transitions(source: Sheet, settings: ProblemSettings) -> Model:
    """Return the model in an edge list, which has a `probability` column, or in a log."""
    table, notes = read_table(source, schema := _schema(settings))
    discount = _take_discount(table, notes)
    steps = read_steps(table, schema, settings.discount == 0, notes)
    path, is_log, ended = table.path, "probability" not in table, steps.continuation == 0
    if not is_log and ("count" in table or (steps.continuation % 1).any()):
        raise InputError(
            f"{path} has both `probability`, which makes it a model, and what only a log can have: "
            "a `count`, or a `continuation` between 0 and 1. Keep one."
        )
    share = "count" if is_log else "probability"
    counts = table.numbers(share, 0.0) if share in table else np.ones(len(ended))
    if not counts.any():
        raise InputError(f"{path}: every {share} is zero. Give some rows a positive {share}.")

    origins, moves = steps.origins, table.labels("action")
    del table  # a long one takes more memory than all that follows
    states = ordered(origins.distinct() | steps.arrivals.distinct(~ended))
    actions = ordered(moves.distinct())
    if is_log and settings.target.file:  # which may take actions that the log never does
        policy, _ = policy_table(settings.target.file, "target", settings)
        planned = policy.labels("action")
        fresh = planned.distinct(planned.positions(actions, any_case=True) < 0)
        actions = ordered(moves.distinct() | fresh)
        if "0" not in states:  # so they may count from 1, as the highest label then shows
            require_places(settings.target.file, policy, "state", steps.arrivals.distinct())
    what = f"{path}, {len(states):,} states × {len(actions):,} actions"
    remedy = "For continuous states, check features from data instead."
    limits.require(what, len(states) * len(actions), limits.PAIRS, remedy)
    for labels in () if settings.exact_labels else (states, actions):
        _refuse_lookalikes(path, labels)
    pairs = origins.positions(states) * len(actions) + moves.positions(actions)
    entered = steps.arrivals.positions(states)
    if len(final := ordered(steps.arrivals.distinct(entered < 0))):
        notes.append(f"dropped {some(final, 'state')}, entered only on termination.")
    rows = Log(pairs, steps.rewards, np.where(ended, len(states), entered), counts)
    if is_log:
        model = _log_model(rows, steps, states, actions)
    else:
        model = _edge_list_model(path, rows, entered, states, actions)
    return replace(model, discount=discount, notes=(*notes, *model.notes))


def _schema(settings: ProblemSettings) -> Schema:
    """Return a log's names. Those that mark an episode's ends are ours under an alignment."""
    order = {"order": [settings.order]} if settings.order else {}
    shared = ["probability"] if settings.target.file or settings.data.policy else []
    optional, marks, columns = [*OPTIONAL, *order], [*(FIRST | LAST)], settings.columns | order
    if settings.rows_are_states:
        optional += marks
    if "terminated" not in columns and settings.rows_are_states:  # as RLDS names it
        columns, shared = columns | {"terminated": ["is_terminal"]}, [*shared, "terminated"]
    keys = settings.model_copy(update={"columns": columns})
    why = "is read only under problem.alignment. Ignore it only if every row is a step."
    vague = dict.fromkeys(marks, why)
    vague["is_terminal"] = "is read as `terminated` under problem.alignment. Otherwise map it."
    advice = {"next_state": STEPWISE}
    return Schema(COLUMNS, optional, keys, shared, advice=advice, vague=vague)


def _take_discount(table: Table, notes: list[str]) -> float | None:
    """Remove and return a column that holds γ in every row."""
    for name in (name for name in DISCOUNTS if name in table):
        if len(values := {*map(as_number, table.text(name).distinct())}) == 1:
            value = values.pop() or 0.0
            if 0 < value < 1 or (value == 1 and name == "gamma"):
                notes.append(f"{table.path}: `{name}` is {value} in every row, so it is read as γ.")
                del table.places[name]
                return value
    return None


def _log_model(rows: Log, steps: Steps, states: Array, actions: Array) -> Model:
    """Count the rows. One that goes on with a factor c counts as c steps and 1 − c endings."""
    labels, factors = steps.episodes, steps.continuation
    firsts = rows.take(np.flatnonzero([] if labels is None else np.diff(labels, prepend=-1) > 0))
    starts = firsts.pairs // len(actions) if not steps.doubt else None
    if len(split := np.flatnonzero((factors > 0) & (factors < 1))):
        rows = rows.take(source := np.r_[: len(factors), split])
        rows.next_states[len(factors) :] = len(states)
        rows.counts[len(factors) :] *= 1 - factors[split]
        rows.counts[split] *= factors[split]
        labels = None if labels is None else labels[source]
    log, merged = rows.distinct()
    each = None if labels is None else scipy.sparse.csc_array((rows.counts, (labels, merged)))
    if not (occurred := log.counts > 0).all():
        log, each = log.take(occurred), None if each is None else each[:, occurred]
    doubt = steps.doubt and f"there is no value, since its start is in doubt. {steps.doubt}"
    episodes = None if each is None else Episodes(each, starts, firsts.counts, doubt)
    notes = [doubt] if doubt else []
    if len(idle := np.delete(states, log.pairs // len(actions))):
        notes.append(
            f"no data from {some(idle, 'state')}, so the agent is taken to stay there with "
            "reward 0. If episodes end there, mark the rows that lead there `terminated`."
        )
    return replace(log.model(states, actions), episodes=episodes, notes=tuple(notes))


def _edge_list_model(
    path: Path, rows: Log, entered: Indices, states: Array, actions: Array
) -> Model:
    """`entered` holds each row's next state, even if the row terminates."""
    ended, notes = rows.next_states == len(states), []
    rows = without_placeholders(rows, entered, len(actions))
    final = np.intersect1d(entered[ended], rows.pairs // len(actions))
    if len(final := np.setdiff1d(final, entered[~ended])):
        notes.append(
            f"episodes may start in {some(states[final], 'state')}, entered only on "
            "termination. If they only end there, remove the rows that lead out of there."
        )
    hint = " If this is a log, and that is the logged action's probability, name it `propensity`."
    model = edge_model(rows, states, actions, f"{path}: probability", hint)
    return replace(model, notes=tuple(notes))


def _refuse_lookalikes(path: Path, labels: Array) -> None:
    """Refuse two labels that may be one label spelt in two ways, and one that may be a gap."""
    seen: dict[float | str, str] = {}
    for label in labels.tolist():
        value = as_number(label)
        folded = (
            normalize("NFKC", label).casefold().removesuffix(".").replace(", ", ",").strip("()[]")
        )
        if folded in ("na", "n/a", "nan", "null"):
            raise InputError(
                f"{path} has the label {label!r}. If that is a missing value, leave the cell "
                f"empty. If it is a name, add {setting('exact_labels', True)}."
            )
        key = value if value is not None and abs(value) < 2**53 else folded
        if (first := seen.setdefault(key, label)) != label:
            raise InputError(
                f"{path} has the labels {first!r} and {label!r}. If they are one, spell them "
                f"alike. If they differ, add {setting('exact_labels', True)}."
            )
