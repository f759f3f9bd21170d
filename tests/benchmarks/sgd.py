"""Both paper recipes for 10 seeds, against JAX with `jit` and `lax.scan`, in float64.

JAX is handed our initial weights and minibatches ready-made, and its compile time is not counted.
Our time includes drawing the minibatches, and scoring the first and last features.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from stablerep import errors, load_problem
from stablerep.linalg.seeds import generator
from stablerep.methods.krylov import reward_powers
from stablerep.methods.learned.recipes import RECIPES
from stablerep.methods.learned.replay import Replay
from stablerep.methods.learned.training import DRAWN_TOGETHER, Budget, initial_parameters
from stablerep.paper.sgd.compute import SEEDS_TOGETHER, train_seeds
from stablerep.pipeline.runner import Runner, Work
from stablerep.problems.sampling import outcomes
from tests.benchmarks.peers import race, row

jax.config.update("jax_enable_x64", True)
SEEDS, BUDGET = range(10), Budget(records=1)
EARLY = {"schur": 20_000, "krylov": 1_000}  # steps over which rounding has not yet grown


def inputs(problem, name, seed, steps):
    """Repeat the draws that our run of this seed makes."""
    rng = generator(seed, "sgd", name)
    replay = Replay(outcomes(problem), problem.size, False, rng)
    table = initial_parameters(replay, RECIPES[name], BUDGET.d)
    draws = [replay.draw(DRAWN_TOGETHER) for _ in range(steps * BUDGET.batch // DRAWN_TOGETHER)]
    batches = [np.concatenate([getattr(d, key) for d in draws]) for key in ("pairs", "next_states")]
    shape = -1, min(steps, RECIPES[name].target_period), BUDGET.batch
    return (table[: problem.size], table[problem.size :]), *(b.reshape(shape) for b in batches)


def trainers(problem):
    xi, policy = jnp.asarray(problem.xi), jnp.asarray(problem.policy)
    powers = jnp.asarray(reward_powers(problem, BUDGET.d))

    def squares(parameters, pairs, targets):
        return (parameters[0][pairs] @ parameters[1] - targets) ** 2

    def schur(parameters, pairs, states):
        def period(parameters, batches):
            frozen = jnp.einsum("sa,sad->sd", policy, parameters[0].reshape(*policy.shape, -1))

            def step(parameters, batch):
                slope = jax.grad(lambda p: squares(p, batch[0], frozen[batch[1]]).mean())(
                    parameters
                )
                return jax.tree.map(lambda p, g: p - 4 * g, parameters, slope), None

            phi, head = jax.lax.scan(step, parameters, batches)[0]
            norms = jnp.sqrt(xi @ phi**2)
            return (phi / norms, norms[:, None] * head), None

        return jax.lax.scan(period, parameters, (pairs, states))[0][0]

    def krylov(parameters, pairs, _):
        def step(state, batch):
            parameters, first, second, t = state
            slope = jax.grad(lambda p: squares(p, batch, powers[batch]).sum(1).mean())(parameters)
            first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, slope)
            second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, slope)

            def move(p, m, v):
                return p - 1e-3 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)

            return (jax.tree.map(move, parameters, first, second), first, second, t + 1), None

        zeros = jax.tree.map(jnp.zeros_like, parameters)
        batches = pairs.reshape(-1, BUDGET.batch)
        return jax.lax.scan(step, (parameters, zeros, zeros, 1.0), batches)[0][0][0]

    return {"schur": schur, "krylov": krylov}


def short_run_gap(problem, name, train):
    """Compare features early on. Adam on this loss is chaotic, so rounding later parts two runs."""
    steps = EARLY[name]
    (found,) = train_seeds(problem, name, RECIPES[name], Budget(steps=steps, records=1), [0])
    theirs = np.asarray(jax.jit(train)(*inputs(problem, name, 0, steps)))
    return np.abs(found.features - theirs).max() / np.abs(theirs).max()


def timings(problem, name, train):
    """Return our seconds, and JAX's with vmap, in a loop, and with one thread per core."""
    each = [jax.device_put(inputs(problem, name, seed, BUDGET.steps)) for seed in SEEDS]
    stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *each)
    single = jax.jit(train).lower(*each[0]).compile()
    mapped = jax.jit(jax.vmap(train)).lower(*stacked).compile()
    work = Work(train_seeds, (problem, name, RECIPES[name], BUDGET), SEEDS, SEEDS_TOGETHER)

    def in_threads(count):
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda one: np.asarray(single(*one)), each))

    (ours, runs), (vmapped, theirs) = race(
        lambda: Runner(jobs=None).run([work])[0], lambda: np.asarray(mapped(*stacked)), 3
    )
    (looped, _), (threaded, _) = race(lambda: in_threads(1), lambda: in_threads(os.cpu_count()), 1)
    medians = [
        np.median([errors(problem, phi).invariance_error for phi in side])
        for side in ([found.features for found in runs], theirs)
    ]
    assert abs(medians[0] - medians[1]) < 0.1
    return ours, vmapped, looped, threaded, medians


def run():
    problem, totals, words = load_problem(), np.zeros(3), []
    for name, train in trainers(problem).items():
        gap = short_run_gap(problem, name, train)
        assert gap < 1e-6, (name, gap)
        ours, vmapped, looped, threaded, medians = timings(problem, name, train)
        totals += ours, min(vmapped, looped), min(vmapped, looped, threaded)
        words.append(
            f"`{name}`: features within {gap:.0e} early on, and final invariance error "
            f"{medians[0]:.2f} against {medians[1]:.2f}"
        )
    row("`sgd`; JAX", totals[0], totals[1], "; ".join(words))
    row("`sgd`; JAX with a thread per core", totals[0], totals[2], "the same runs")
