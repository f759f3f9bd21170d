"""Run each algorithm, and say what happened from the iterates alone. No eigenvalue is computed."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from stablerep.analysis.simulation.batches import sampled_fits, sampled_td
from stablerep.analysis.simulation.expected import expected_fits, expected_td_0
from stablerep.analysis.simulation.q_learning import expected_q_learning, sampled_q_learning
from stablerep.analysis.simulation.run import Run, Schedule, Trial
from stablerep.analysis.simulation.traces import expected_traces, sampled_traces
from stablerep.arrays import Vector


class Simulator(NamedTuple):
    expected: Callable[[Trial], Run]
    sampled: Callable[[Trial, Vector, Schedule, np.random.Generator], Run]  # from a start
    # What a batch is: transitions for one step, transitions for a whole fit, or streams.
    batch: Literal["step", "fit", "streams"] = "step"


def _with_traces(emphatic: bool) -> Simulator:
    expected = partial(expected_traces, emphatic=emphatic)
    return Simulator(expected, partial(sampled_traces, emphatic=emphatic), "streams")


# By the names in ALGORITHMS.
SIMULATORS = {
    "td": _with_traces(emphatic=False),
    "fqe": Simulator(expected_fits, sampled_fits, "fit"),
    "emphatic": _with_traces(emphatic=True),
    "q-learning": Simulator(expected_q_learning, sampled_q_learning),
}
# TD(0) carries nothing from step to step, so its batches can be drawn as counts.
TD_0 = Simulator(expected_td_0, sampled_td)


def find_simulator(algorithm: str, trace: float) -> Simulator:
    return TD_0 if (algorithm, trace) == ("td", 0) else SIMULATORS[algorithm]
