"""The summary of `sgd` runs of recipes that the paper does not have."""

from stablerep.methods.learned.recipes import PAPER_RECIPES
from stablerep.pipeline.columns import count, where
from stablerep.pipeline.runs import Runs
from stablerep.pipeline.text import markdown, number, plain, share

HEADER = ["recipe", "d", "stable, whitened", "invariance error", "policy error", "TD error/‖Q‖"]
INTRODUCTION = """\
## Learning features from a log

Each line gives medians over seeds on four rooms, at the end of training. After the `_` in a name
comes the one ingredient that was changed.
"""


def section(runs: Runs) -> str:
    lines = {}
    for saved in runs.having({}):
        if {*saved.spec.methods} <= {*PAPER_RECIPES}:
            continue
        ends = where(saved.table, step=saved.spec.steps)
        for method, rows in ends.groupby("method", sort=False):
            stable = f"{count(rows, whitened_verdict='stable')} of {len(rows)}"
            invariance, policy = rows[["invariance_error", "policy_error"]].median()
            errors = number(invariance, ".2g"), number(policy, ".2f")
            lines[method, saved.spec.d] = [
                stable,
                *errors,
                share(rows["relative_td_error"].median()),
            ]
    table = [[plain(name), str(d), *line] for (name, d), line in sorted(lines.items())]
    return f"{INTRODUCTION}\n{markdown([HEADER, *table])}" if table else ""
