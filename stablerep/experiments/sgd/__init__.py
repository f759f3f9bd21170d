"""`sgd`: features learned by gradient descent, scored over training (Appendix C.4)."""

import math
from functools import partial

import numpy as np

from stablerep.experiments.sgd import compute, figures
from stablerep.learning.recipes import PAPER_RECIPES
from stablerep.pipeline.claims import SEEDS, Claim, Finding, NotRunError, Runs, require_values
from stablerep.pipeline.frames import count, median, where
from stablerep.pipeline.stage import Plot, Stage
from stablerep.pipeline.text import number, share


def _learns(method: str, runs: Runs) -> Finding:
    saved = runs.single("")
    final = where(saved.table, method=method, step=saved.spec.steps)
    known = where(saved.tables["sgd.reference"], method=method)
    random, aim = where(known, basis="random"), known[known["basis"] != "random"]
    if len(final) < SEEDS or not len(aim):
        raise NotRunError(f"`stablerep sgd`, with {SEEDS} seeds or more")
    stable = count(final, whitened_verdict="stable")
    # A run that diverged is worse than any other, and is not left out.
    learned = float(np.median(np.nan_to_num(final["invariance_error"], nan=np.inf)))
    start, end = median(random["invariance_error"]), median(aim["invariance_error"])
    require_values(start, end)
    closed = (start - learned) / (start - end) if start > end else math.nan
    ours, exact = (number(median(rows["policy_error"]), ".2f") for rows in (final, aim))
    return Finding(
        [10 * stable >= 9 * len(final), closed >= 0.5],
        f"{stable} of {len(final)} stable; median invariance error {learned:.2f} closes "
        f"{number(closed, '.0%')} of the gap from {start:.2f} to {end:.2f}; policy error {ours} "
        f"(exact basis {exact}); TD error {share(median(final['relative_td_error']))} of ‖Q‖",
    )


CLAIMS = [
    Claim(
        f"Gradient descent finds nearly invariant, stable features: {method.title()} objective",
        "whitened stable for 9 of 10 seeds; closes half the gap in invariance error from random "
        "features to the exact basis",
        partial(_learns, method),
    )
    for method in PAPER_RECIPES
]
PLOTS = {
    "figure4": Plot(figures.figure4, "Figure 4. The paper's two gradient recipes."),
    "recipes": Plot(figures.recipes, "Those, and two that learn from a log alone.", "recipes"),
    "ablation": Plot(figures.recipes, folder="ablation"),
}
PAPER = compute.Spec().model_dump(
    include={"d": True, "batch": True, "steps": True, "recipes": set(PAPER_RECIPES)}
)
STAGE = Stage(
    "sgd", compute.Spec, compute.run, compute.TABLES, PLOTS, CLAIMS, required=lambda folder: PAPER
)
