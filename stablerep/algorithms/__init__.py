"""One file for each algorithm, and the table of their names."""

from numbers import Real

from stablerep.algorithms import emphatic, fqe, q_learning, td
from stablerep.algorithms.finding import Algorithm
from stablerep.exceptions import InputError, suggest

ALGORITHMS = {
    "td": Algorithm(
        "TD({trace:g})",
        "expected updates on fixed features; not Adam, max-backups or a moving network.",
        td.td,
        traces=True,
    ),
    "fqe": Algorithm(
        "Fitted Q",
        "exact least-squares fits on fixed features; not max-backups or a moving network.",
        fqe.fqe,
    ),
    "emphatic": Algorithm(
        "Emphatic TD({trace:g})",
        "expected updates on fixed features; not their variance, Adam or a moving network.",
        emphatic.emphatic,
        traces=True,
    ),
    "q-learning": Algorithm(
        "Q-learning",
        "expected max-backups on fixed features and fixed data; not a target network or Adam.",
        q_learning.q_learning,
        per_action=True,
    ),
}


def find_algorithm(name: str, trace: float) -> Algorithm:
    """Return the algorithm of that name, if it can be run with that λ."""
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise InputError(f"unknown algorithm '{name}'. {suggest(str(name), ALGORITHMS)}")
    if isinstance(trace, bool) or not isinstance(trace, Real) or not 0 <= float(trace) <= 1:
        raise InputError(f"`trace` is {trace!r}. Give a number λ in [0, 1].")
    if trace and not ALGORITHMS[name].traces:
        takers = " or ".join(name for name, algorithm in ALGORITHMS.items() if algorithm.traces)
        raise InputError(f"{name} has no traces. Leave out `trace`, or choose {takers}.")
    return ALGORITHMS[name]
