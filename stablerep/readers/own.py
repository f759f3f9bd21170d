"""A problem from the user's own function, which may draw it at random."""

from dataclasses import replace

import numpy as np

from stablerep.exceptions import InputError
from stablerep.linalg.seeds import generator
from stablerep.linalg.tolerances import EPS, TIE
from stablerep.problems.model import Model
from stablerep.problems.policies import visits
from stablerep.problems.problem import Problem
from stablerep.settings import DataSettings, ProblemSettings, Target
from stablerep.usercode import OwnFunction


def own_problem(family: OwnFunction, settings: ProblemSettings) -> Problem:
    """Return `family(rng, **options)` for the instance `seed`, under the other settings."""
    settings.refuse_foreign_keys("function")
    with family.reported(f"the family {family} failed", settings.seed):
        problem = replace(family, params=settings.options)(generator(settings.seed, "family"))
        if not isinstance(problem, Problem):
            raise InputError(
                f"it returned a {type(problem).__name__}. Return a Problem, as Problem.from_arrays "
                "and load_problem do."
            )
    return changed(replace(problem, name=family.name), settings)


def changed(problem: Problem, settings: ProblemSettings) -> Problem:
    """Return a problem with the `discount`, `target.file` and `data` that are set."""
    if (settings.discount, settings.target, settings.data) == (None, Target(), DataSettings()):
        return problem
    if settings.target != Target(file=settings.target.file):
        raise InputError(
            f"problem.target.epsilon and ties cannot change {problem.name}, which has its target. "
            "Set them where you build it, and pass their values as `options`."
        )
    shared = "start discount log horizon edges episodes observations example"
    model = Model(
        problem.transitions,
        problem.reward,
        problem.states,
        problem.actions,
        policy=problem.policy,
        grid=problem.layout,
        unavailable=~problem.available,
        behaviour=problem.behaviour,
        **{name: getattr(problem, name) for name in shared.split()},
    )
    try:  # only a ξ that comes from episodes can follow another behaviour or horizon
        walked = np.allclose(visits(model, model.behaviour, None)[0], problem.xi, TIE, EPS**2)
    except InputError:
        walked = False
    if problem.log or not walked:
        model = replace(model, xi=problem.xi, behaviour=None)
    found = Problem.from_model(model, settings, problem.name)
    origin = {name: getattr(problem, name) for name in ("fitted", "target_discount")}
    return found if settings.target.file else replace(found, **origin)
