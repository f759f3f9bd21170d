"""`exact`: stability and error of each method at each d, from the true model (Appendix C.2)."""

from stablerep.paper.exact import compute, figures, overview
from stablerep.pipeline.stage import Plot, Stage

PLOTS = {
    "figure1": Plot(overview.figure1),
    "figure2": Plot(figures.figure2),
    "errors": Plot(figures.errors),
    "sensitivity": Plot(figures.sweep, "sensitivity", swept=True),
    "sweep": Plot(figures.sweep, swept=True),
}
STAGE = Stage("exact", compute.ExactSpec, compute.run, compute.TABLES, PLOTS)
