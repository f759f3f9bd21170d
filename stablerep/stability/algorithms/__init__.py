"""The table of algorithms, by name."""

from dataclasses import fields
from typing import Any

from stablerep.exceptions import InputError, suggest
from stablerep.stability.algorithms.base import Algorithm
from stablerep.stability.algorithms.fqe import FittedQ
from stablerep.stability.algorithms.q_learning import QLearning
from stablerep.stability.algorithms.td import TD, Emphatic, Retrace
from stablerep.stability.algorithms.tdc import TDC

ALGORITHMS: dict[str, type[Algorithm]] = {
    "td": TD,
    "fqe": FittedQ,
    "emphatic": Emphatic,
    "retrace": Retrace,
    "tdc": TDC,
    "q-learning": QLearning,
}

# The parameters of them all, with their defaults.
PARAMETERS = {entry.name: entry.default for kind in ALGORITHMS.values() for entry in fields(kind)}


def find_algorithm(name: str, **parameters: Any) -> Algorithm:
    """Return the algorithm of that name. Another's parameter may be given only at its default."""
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise InputError(f"unknown algorithm '{name}'. {suggest(str(name), ALGORITHMS)}")
    own = {}
    for key, value in parameters.items():
        if key not in PARAMETERS:
            raise TypeError(f"unexpected keyword argument '{key}'. {suggest(key, PARAMETERS)}")
        if hasattr(ALGORITHMS[name], key):
            own[key] = value
        elif value != PARAMETERS[key]:
            takers = " or ".join(other for other, kind in ALGORITHMS.items() if hasattr(kind, key))
            raise InputError(
                f"{name} has no {key.replace('_', ' ')}s. Leave out `{key}`, or choose {takers}."
            )
    return ALGORITHMS[name](**own)
