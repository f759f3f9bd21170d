"""`sgd`: features learned by gradient descent, scored over training (Appendix C.4)."""

from functools import partial
from typing import Any

import numpy as np

from stablerep.methods.learned.recipes import RECIPES
from stablerep.paper.claims import SEEDS, Claim, Judgement, NotRunError, require_values
from stablerep.paper.sgd import compute, figures
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.intervals import Interval, median_interval, share_interval
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.stage import Plot, Stage
from stablerep.pipeline.text import number, share

# Each reading's changes to the paper's recipes, and the shipped spec that runs it.
READINGS: dict[str, tuple[dict[str, Any], str]] = {
    "no biases": ({}, "figure4"),
    "biases": ({"biases": True}, "biases"),
}
# Section 5 asks for uncorrelated features, and Appendix C.4 gives the Krylov loss no such term.
KRYLOV_READINGS = READINGS | {"orthogonality penalty": ({"orthogonality": "penalty"}, "penalty")}


def _learns(method: str, changes: dict[str, Any], spec: str, runs: Runs) -> Judgement:
    budget = compute.SgdSpec().model_dump(include={"d", "batch", "steps"})
    for saved in runs.having(budget | {f"recipes.{method}": dict(RECIPES[method]) | changes}):
        final = where(saved.table, method=method, step=saved.spec.steps)
        known = where(saved.tables["sgd.reference"], method=method)
        random, aim = where(known, basis="random"), known[known["basis"] != "random"]
        if min(len(final), len(random)) >= SEEDS and len(aim):
            break
    else:
        raise NotRunError(f"`stablerep sgd {spec}`")
    stable = count(final, whitened_verdict="stable")
    untrained = count(saved.table, method=method, step=0, whitened_verdict="stable")
    steps = where(saved.table, method=method, whitened_verdict="stable").groupby("step").size()
    best = max(steps[steps.index > 0], default=0)
    chance = share_interval(stable, len(final))
    # A run that diverged counts as worse than any other, instead of being left out.
    learned = final["invariance_error"].fillna(np.inf)
    start, (end,) = random["invariance_error"], aim["invariance_error"]
    require_values(*start, end)

    def closed(error: float, initial: float) -> float:
        return float((initial - error) / (initial - end)) if initial > end else -np.inf

    after, before = median_interval(learned), median_interval(start)
    gain = Interval(closed(after.high, before.low), closed(after.low, before.high))
    middle, ours, (exact,) = learned.median(), final["policy_error"].median(), aim["policy_error"]
    # Features that were stable before training do not show that the loss makes them so.
    earned = stable > untrained or None
    return Judgement(
        [chance.at_least(0.9), earned, gain.at_least(0.5)],
        f"{stable} of {len(final)} stable once whitened {chance:.0%} ({untrained} before training; "
        f"{best} at the best of {saved.spec.records} later records; "
        f"{count(final, verdict='stable')} unwhitened); median invariance error {middle:.2f} "
        f"closes {closed(middle, start.median()):.0%} {gain:.0%} of the gap from "
        f"{start.median():.2f} to {end:.2f}; policy error {number(ours, '.2f')} (exact basis "
        f"{number(exact, '.2f')}); TD error {share(final['relative_td_error'].median())} of ‖Q‖",
        f"Training closes {closed(middle, start.median()):.0%} of the gap in invariance error. "
        f"Whitened, {stable} of {len(final)} seeds are stable at the last step, and {untrained} "
        "were before it.",
    )


CLAIMS = [
    Claim(
        f"the {method.capitalize()} network",
        f"A network that predicts {aim} learns approximately invariant, stable features",
        "5, Figure 4",
        "the whitened features are stable for at least 90% of seeds, and the median invariance "
        "error closes at least half of the gap between random features and the exact basis. The "
        "first part is inconclusive unless fewer seeds were stable before training",
        {name: partial(_learns, method, *reading) for name, reading in readings.items()},
    )
    for method, aim, readings in (
        ("schur", "its next features (Schur)", READINGS),
        ("krylov", "rewards (Krylov)", KRYLOV_READINGS),
    )
]
PLOTS = {
    "figure4": Plot(figures.figure4),
    "recipes": Plot(figures.recipes, "recipes"),
    "ablation": Plot(figures.recipes, "ablation"),
}
STAGE = Stage("sgd", compute.SgdSpec, compute.run, compute.TABLES, PLOTS, ("sgd.npz",))
