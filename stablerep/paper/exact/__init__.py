"""`exact`: stability and error of each method at each d, from the true model (Appendix C.2)."""

from stablerep.paper.exact import claims, compute, figures, overview
from stablerep.pipeline.stage import Plot, Stage

PLOTS = {
    "figure1": Plot(overview.figure1, "Figure 1. The problem and its data distribution."),
    "figure2": Plot(figures.figure2, "Figure 2. Stability and policy error of the exact bases."),
    "errors": Plot(figures.errors, "The two other errors of Appendix C.2."),
    "sensitivity": Plot(figures.sweep, "Stability under each reading.", "sensitivity", swept=True),
    "sweep": Plot(figures.sweep, swept=True),
}
STAGE = Stage(
    "exact",
    compute.ExactSpec,
    compute.run,
    compute.TABLES,
    PLOTS,
    claims.CLAIMS,
    claims.sensitivity,
)
